"""Functions from a value, usually a learning rate, and a step to the value for that step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from ...core import InvalidArgumentError, InvalidDataTypeError, Operand, scope_of
from ...core.dtypes import compute_dtype
from ...core.operand import build_operand
from .building import FLOAT64, Scalar, cast, checked_scalar

Step: TypeAlias = Operand[Any] | int | None
ScheduleLike: TypeAlias = Callable[[Any, Any], Scalar]


class Schedule(ABC):
    """`a >> b` applies `a` first, and `a.compose(b)` applies `b` first."""

    @abstractmethod
    def __call__(self, value: Scalar, step: Step = None) -> Operand[Any]:
        """`value` as it is after `step` steps. A Python number gives float64."""

    def __rshift__(self, other: ScheduleLike) -> ComposedSchedule:
        return ComposedSchedule(self, other)

    def compose(self, other: ScheduleLike) -> ComposedSchedule:
        return ComposedSchedule(other, self)


@dataclass(frozen=True)
class FixedSchedule(Schedule):
    """Leaves the value alone."""

    def __call__(self, value: Scalar, step: Step = None) -> Operand[Any]:
        if isinstance(value, Operand):
            return value
        return build_operand(scope_of(step), "Const", value=value, dtype=FLOAT64)


@dataclass(frozen=True)
class ComposedSchedule(Schedule):
    """Applies `first`, and then `second` to its result."""

    first: ScheduleLike
    second: ScheduleLike

    def __post_init__(self) -> None:
        if not callable(self.first) or not callable(self.second):
            raise InvalidDataTypeError(
                f"only schedules compose, but got {self.first!r} and {self.second!r}"
            )

    def __call__(self, value: Scalar, step: Step = None) -> Operand[Any]:
        return _FIXED(self.second(self.first(value, step), step), step)


_FIXED = FixedSchedule()
_BOUNDS = {
    **dict.fromkeys(["decay_steps", "cycle_steps", "num_train_steps"], "above 0"),
    **dict.fromkeys(["decay_rate", "decay_threshold", "warm_up_factor"], "above 0"),
    "decay_factor": "above 0",
    **dict.fromkeys(["warm_up_steps", "warm_up_offset", "alpha"], "at least 0"),
}


class _OpSchedule(Schedule):
    """One op, whose attributes are the fields."""

    _OP_TYPE: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _BOUNDS:
                checked_scalar(value, f"{type(self).__name__}: {name}", _BOUNDS[name])

    def _attrs(self) -> dict[str, Any]:
        return vars(self)

    def __call__(self, value: Scalar, step: Step = None) -> Operand[Any]:
        if step is None:
            raise InvalidArgumentError(
                f"{type(self).__name__} needs a step; give the optimizer an `iteration`"
            )
        scope = scope_of(value, step)
        if isinstance(value, Operand):
            value = cast(scope, value, compute_dtype(value.dtype))
        else:
            value = FLOAT64.type(value)
        return build_operand(scope, self._OP_TYPE, value, step, **self._attrs())


@dataclass(frozen=True)
class ExponentialDecay(_OpSchedule):
    """Multiplies by `decay_rate` in every `decay_steps` steps; in jumps if `staircase`."""

    decay_rate: float
    decay_steps: int
    staircase: bool = False
    start_step: int = 0

    _OP_TYPE = "ExponentialDecay"


@dataclass(frozen=True)
class LuongExponentialDecay(_OpSchedule):
    """Halves after every tenth of training, counted from its midpoint."""

    num_train_steps: int

    _OP_TYPE = "ExponentialDecay"

    def _attrs(self) -> dict[str, Any]:
        steps = self.num_train_steps
        return vars(ExponentialDecay(0.5, max(steps // 10, 1), True, steps // 2))


@dataclass(frozen=True)
class CosineDecay(_OpSchedule):
    """Falls along half a cosine wave to `alpha` times the value, and stays there."""

    cycle_steps: int
    alpha: float = 0.0
    start_step: int = 0

    _OP_TYPE = "CosineDecay"


@dataclass(frozen=True)
class CycleLinear10xDecay(_OpSchedule):
    """Rises from 0.3 to 3.3 times the value in `cycle_steps`, falls in as many, and repeats."""

    cycle_steps: int
    start_step: int = 0

    _OP_TYPE = "CycleLinear10xDecay"


@dataclass(frozen=True)
class RSqrtDecay(_OpSchedule):
    """Multiplies by `decay_factor / sqrt(max(step / decay_steps, decay_threshold))`."""

    decay_factor: float = 500.0
    decay_threshold: float = 1.0
    decay_steps: int = 1
    start_step: int = 0

    _OP_TYPE = "RsqrtDecay"


@dataclass(frozen=True)
class WarmUpLinearSchedule(_OpSchedule):
    """Rises in a straight line from `warm_up_offset` times the value to all of it."""

    warm_up_steps: int
    warm_up_offset: float = 0.35

    _OP_TYPE = "WarmUpLinear"


@dataclass(frozen=True)
class WarmUpExponentialSchedule(_OpSchedule):
    """Rises by a constant ratio from `warm_up_factor` times the value to all of it."""

    warm_up_steps: int
    warm_up_factor: float = 0.01

    _OP_TYPE = "WarmUpExponential"


def scheduled(schedule: ScheduleLike, value: Scalar, step: Step) -> Scalar:
    """The value for this step. A number that stays fixed remains a number, and costs no op."""
    if isinstance(schedule, FixedSchedule):
        return value
    return checked_scalar(schedule(value, step), f"the result of {schedule!r}")
