"""Exponential moving averages of variables and of values."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from reprlib import repr as brief
from traceback import walk_stack
from typing import Any, overload

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Scope,
    ShapeMismatchError,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.dtypes import compute_dtype, dtype_name
from ...core.names import NameTable, check_name
from ...core.operand import build, has_default_name, next_sequence
from ...state.collections import Keys
from ...state.variables import PartitionedVariable, create_variable
from ...state.variables.initializers import Zeros
from ...state.variables.partitioned import parts_of
from .building import FLOAT64, Scalar, cast, checked_scalar, group, sub_scope, widened
from .pairs import Trained, is_float
from .state import create_companion

_PACKAGE = __name__.partition(".")[0]


@dataclass
class _Shadow:
    average: Variable[Any]
    debiasing: tuple[Variable[Any], ...] = ()  # the biased average and the number of updates
    latest: Hashable = None  # which value it last took, without keeping that alive
    caller: Hashable = None  # which lines passed that value
    taken_at: int = 0  # when, in the sequence of ops

    def update(self, scope: Scope, source: Operand[Any], decay: Scalar) -> Any:
        beside = sub_scope(scope, "Update", self.average)
        source = widened(beside, source)
        if not self.debiasing:
            return build(beside, "ApplyMovingAverage", self.average, source, decay)
        biased, step = self.debiasing
        count = build(beside, "AssignAdd", step, 1)
        op = (
            "ApplyRampedMovingAverage"
            if isinstance(decay, Operand)
            else "ApplyDebiasedMovingAverage"
        )
        return build(beside, op, self.average, biased, source, decay, count)

    def is_continued_by(self, value: Operand[Any], caller: Hashable) -> bool:
        """Whether an eager `value` is the last one, or what the same loop has computed since."""
        is_newer = value.as_output().op.sequence > self.taken_at
        return self.latest == _identity(value) or (is_newer and caller == self.caller)


class ExponentialMovingAverage:
    """Keeps shadow variables, each of which follows `shadow -= (1 - decay) * (shadow - x)`.

    With `num_updates`, such as the global step, the decay is at most `(1 + n) / (10 + n)`.
    """

    def __init__(
        self,
        decay: Scalar,
        num_updates: Scalar | None = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = check_name(name)
        bounds = "at least 0 and below 1" if zero_debias else "from 0 to 1"
        self.decay = checked_scalar(decay, f"{name}: decay", bounds)
        if num_updates is not None:
            num_updates = checked_scalar(num_updates, f"{name}: num_updates", "at least 0")
        self.num_updates = num_updates
        self.zero_debias = zero_debias
        # By variable, or by the environment and the name of a value.
        self._shadows: dict[Hashable, _Shadow] = {}

    def compute_for_variables(self, variables: Trained | Iterable[Trained] | None = None) -> Op:
        """The op that updates the averages of `variables`, by default the trainable ones.

        A shadow starts as its variable is when the shadow is initialised, which eagerly is during
        the first call. To start from the first value, as a graph does, call this before training.
        """
        if variables is None:
            variables = filter(is_float, scope_of().env.get_collection(Keys.TRAINABLE_VARIABLES))
        listed = parts_of(variables, self.name)
        scope = self._checked_scope([(variable, variable) for variable in listed])
        for variable in listed:
            if variable not in self._shadows:
                self._shadows[variable] = _Shadow(self._copy_of(variable))
                scope.env.add_to_collection(Keys.MOVING_AVERAGE_VARIABLES, variable)
        return self._update(scope, [(variable, variable) for variable in listed])

    def compute_for_values(self, values: Iterable[Operand[Any]] | Mapping[str, Operand[Any]]) -> Op:
        """The op that updates the averages of `values`, which start at zero.

        A value is known by its key in a mapping, or else by its op's name. Eagerly default names
        repeat, so under those only the loop that began an average may continue it.
        """
        caller = None if isinstance(values, Mapping) else _caller()
        named = list(values.items()) if isinstance(values, Mapping) else self._named(values, caller)
        sources = [((getattr(value, "env", None), name), value) for name, value in named]
        scope = self._checked_scope(sources)
        for key, value in sources:
            if key not in self._shadows:
                self._shadows[key] = self._shadow_of_value(key[1], value)
            shadow = self._shadows[key]
            shadow.latest, shadow.caller = _identity(value), caller
            shadow.taken_at = next_sequence()
        return self._update(scope, sources)

    @overload
    def average(self, source: PartitionedVariable[Any]) -> PartitionedVariable[Any] | None: ...  # type: ignore[overload-overlap]
    @overload
    def average(self, source: Operand[Any] | str) -> Variable[Any] | None: ...
    def average(self, source: Operand[Any] | str) -> Trained | None:
        """The shadow of a variable or a value, or of the value of this name."""
        if isinstance(source, PartitionedVariable):
            parts = [self._shadows[part].average for part in source if part in self._shadows]
            if len(parts) < len(source):
                return None
            name = source.name + parts[0].name.removeprefix(next(iter(source)).name)
            return PartitionedVariable(name, source.shape, source.partitions, parts)
        key: Hashable = source
        if isinstance(source, str):
            key = (scope_of().env, source)
        elif source not in self._shadows and isinstance(source, Operand):
            identity = _identity(source)
            key = next(
                (key for key, each in self._shadows.items() if each.latest == identity), None
            )
        return self._shadows[key].average if key in self._shadows else None

    def average_name(self, source: Operand[Any] | str) -> str | None:
        average = self.average(source)
        return None if average is None else average.name

    def variables_to_restore(self) -> dict[str, Variable[Any]]:
        """For a `Saver` that loads each averaged variable from its shadow, and the rest as saved.

        It covers the current environment. A part is listed under its own name, as any variable is.
        """
        env = scope_of().env
        names = {
            variable: self.average_name(variable) or f"{variable.name}/{self.name}"
            for variable in env.get_collection(Keys.MOVING_AVERAGE_VARIABLES)
        }
        shadows = set(names.values())
        for variable in env.get_collection(Keys.GLOBAL_VARIABLES):
            if variable.name not in shadows:
                names.setdefault(variable, variable.name)
        return {name: variable for variable, name in names.items()}

    def _named(
        self, values: Iterable[Operand[Any]], caller: Hashable
    ) -> list[tuple[str, Operand[Any]]]:
        names, named = NameTable(), []
        for value in [values] if isinstance(values, Operand) else values:
            self._check_operand(value)
            output = value.as_output()
            name = f"{output.op.name}_{output.index}" if output.index else output.op.name
            if value.env.is_eager:
                name = names.reserve(name)
                self._check_same_value(name, value, caller)
            named.append((name, value))
        return named

    def _check_same_value(self, name: str, value: Operand[Any], caller: Hashable) -> None:
        shadow = self._shadows.get((value.env, name))
        if shadow and has_default_name(value.op) and not shadow.is_continued_by(value, caller):
            raise InvalidArgumentError(
                f"{self.name} has an average of another value named {name!r}, and cannot tell"
                " whether this one continues it. Name each value in a mapping, as in"
                " compute_for_values({'loss': loss})"
            )

    def _check_operand(self, value: object) -> None:
        if not isinstance(value, Operand):
            raise InvalidArgumentError(f"{self.name} averages operands, but got {brief(value)}")

    def _checked_scope(self, sources: list[tuple[Any, Operand[Any]]]) -> Scope:
        if not sources:
            raise InvalidArgumentError(f"{self.name} has nothing to average")
        scope, seen = scope_of(sources[0][1]), set()
        for key, source in sources:
            self._check_operand(source)
            scope.env.check_input(source)
            where = f"{self.name}: {source.as_output().name!r}"
            if not is_float(source):
                raise InvalidDataTypeError(
                    f"{where} must be a float, not {dtype_name(source.dtype)}"
                )
            if source.size is None:
                raise InvalidArgumentError(
                    f"{where} needs a known shape, but has {source.symbolic_shape}"
                )
            shadow = self._shadows.get(key)
            if key in seen or (shadow and scope.env.is_graph):
                raise InvalidArgumentError(f"{where} has an average already")
            if shadow and shadow.average.shape != source.shape:
                raise ShapeMismatchError(
                    f"{where} has shape {source.shape}, but its average {shadow.average.shape}"
                )
            seen.add(key)
        return sub_scope(scope, self.name)

    def _copy_of(self, variable: Variable[Any]) -> Variable[Any]:
        def start(*_: object) -> Any:
            return widened(variable.env.current_scope, variable)

        dtype = compute_dtype(variable.dtype)
        return create_companion(variable, self.name, dtype, variable.shape, start)

    def _shadow_of_value(self, name: str, value: Operand[Any]) -> _Shadow:
        scope = value.env.current_scope
        if scope.env.is_graph:  # eagerly that would keep the value, and all that it recorded
            scope = scope.colocate_with([value])

        def zeros(suffix: str, dtype: object, shape: Any) -> Variable[Any]:
            full_name = f"{name}/{self.name}{suffix}"
            return create_variable(scope, full_name, dtype=dtype, shape=shape, initializer=Zeros())

        dtype = compute_dtype(value.dtype)
        shadow = _Shadow(zeros("", dtype, value.shape))
        if self.zero_debias:
            biased = zeros("/biased", dtype, value.shape)
            shadow.debiasing = biased, zeros("/step", "int64", ())
        return shadow

    def _update(self, scope: Scope, sources: list[tuple[Any, Operand[Any]]]) -> Op:
        decay = self.decay
        if self.num_updates is not None:
            scalars = (cast(scope, each, FLOAT64) for each in (decay, self.num_updates))
            decay = build(scope, "MovingAverageDecay", *scalars)
        dtypes = dict.fromkeys(source.dtype for _, source in sources)
        decays = {dtype: cast(scope, decay, compute_dtype(dtype)) for dtype in dtypes}
        with ledger_of(scope.env).step():
            updates = [self._shadows[key].update(scope, x, decays[x.dtype]) for key, x in sources]
        return group(scope, updates, "Finish")


def _caller() -> Hashable:
    """The user's lines that led to our caller, back as far as a traced function."""
    frames = takewhile(
        lambda each: str(each[0].f_globals.get("__name__")).partition(".")[0] != _PACKAGE,
        walk_stack(sys._getframe(2)),
    )
    return tuple((frame.f_code.co_filename, line) for frame, line in frames)


def _identity(value: Operand[Any]) -> Hashable:
    output = value.as_output()
    return output.op.sequence, output.index
