"""What the loop needs of a model, done once for graphs and once for eager functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeVar
from weakref import WeakMethod

import numpy as np

from ....opdefs.summary.summaries import parse_summary
from ....ops import Ops
from ...core import (
    EagerSession,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Operand,
    Variable,
)
from ...execution import Session
from ...execution.session import Feeds
from ...state.collections import Keys
from ...state.saving import Saver
from .scaffold import Scaffold, default_saver, only_element

CACHED_STEPS = 16
_LOSS_TYPES = (Operand, float, np.ndarray, np.generic, int)
_Key = TypeVar("_Key")
_Step = TypeVar("_Step")


class StepResult(NamedTuple):
    loss: float
    step: int  # the global step afterwards
    scalars: dict[str, Any] | None  # the summaries, if they were asked for


class Runner(ABC):
    """The defaults are those of one process, where a step has ended when `step` returns."""

    session: Session | EagerSession
    batches_per_step = 1
    max_restarts = 0  # in a row, after a process has died

    @abstractmethod
    def start(self, checkpoint: str | None) -> None:
        """Restore the variables, or else initialise them."""

    @abstractmethod
    def saver(self) -> Saver: ...

    @abstractmethod
    def repeatable(
        self, build: Callable[[Ops], Mapping[_Key, Any]]
    ) -> Callable[[], dict[_Key, Any]]:
        """A function that gives the values of `build`'s operands, anew at each call."""

    @abstractmethod
    def setter(self, counter: Variable[Any]) -> Callable[[Any], object]: ...

    @abstractmethod
    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        """Begin a step, and give its result if it has ended."""

    @abstractmethod
    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]: ...

    @property
    def in_flight(self) -> int:
        """How many steps have begun and not ended."""
        return 0

    def make_room(self) -> list[StepResult]:
        """Wait until another can begin."""
        return []

    def drain(self) -> list[StepResult]:
        """Wait for them all."""
        return []

    def abandon(self) -> list[int]:
        """Wait for them after an error. Gives those that raised, counted back from the newest."""
        return []

    def check_model(self) -> None:  # noqa: B027
        """Refuse to train if a step would leave out something that the model has gained."""

    def close(self) -> None:  # noqa: B027
        """Free what `start` made."""


class GraphRunner(Runner):
    """A batch is the feeds of one run of `TRAIN_OP` and `UPDATE_OPS`."""

    session: Session

    def __init__(self, graph: Graph, step: Variable[Any], init_feeds: Feeds | None) -> None:
        self._train_ops = graph.get_collection(Keys.TRAIN_OP)
        self._targets = [*self._train_ops, *graph.get_collection(Keys.UPDATE_OPS)]
        self._losses = graph.get_collection(Keys.LOSSES)
        self._step = step
        self._init_feeds = init_feeds
        self._graph = graph
        self._tf = Ops(graph.base_scope.with_sub_scope("Trainer"))

    def start(self, checkpoint: str | None) -> None:
        self._scaffold = Scaffold(self._graph)
        self.session = self._create_session(checkpoint)
        self._step_function = cached_steps(self._make_step_function)

    def close(self) -> None:
        self.session.close()

    def check_model(self) -> None:
        for key in (Keys.TRAIN_OP, Keys.UPDATE_OPS):
            if later := set(self._graph.get_collection(key)).difference(self._targets):
                raise FailedPreconditionError(
                    f"{sorted(op.name for op in later)} joined {key.name!r} after this Trainer was"
                    " made; make the Trainer last"
                )

    def saver(self) -> Saver:
        return self._scaffold.saver

    def repeatable(
        self, build: Callable[[Ops], Mapping[_Key, Any]]
    ) -> Callable[[], dict[_Key, Any]]:
        with self._tf:
            fetches = build(self._tf)
        return lambda: self.session.run(fetches)

    def setter(self, counter: Variable[Any]) -> Callable[[Any], object]:
        value = self._tf.placeholder(counter.dtype, counter.shape)
        assign = self._tf.assign_variable_op(counter, value)
        return lambda count: self.session.run(feeds={value: count}, targets=assign)

    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        (batch,) = batches
        values = self._step_function(feeds_of(batch), summarise)(*batch.values())
        return [self._result(values, summarise)]

    def _create_session(self, checkpoint: str | None) -> Session:
        return self._scaffold.create_session(checkpoint, self._init_feeds)

    def _result(self, values: Sequence[Any], summarise: bool) -> StepResult:
        step, *rest = values
        losses, summaries = rest[: len(self._losses)], rest[len(self._losses) :]
        scalars = parse_summary(summaries[0].item()) if summaries else {}
        return StepResult(sum(map(_total, losses)), int(step), scalars if summarise else None)

    def _make_step_function(self, feeds: tuple[object, ...], summarise: bool) -> Callable[..., Any]:
        if not self._train_ops or not self._losses:
            raise FailedPreconditionError(
                "training needs a TRAIN_OP, from an optimizer, and a loss, from loss= or LOSSES,"
                f" but the graph has {len(self._train_ops)} and {len(self._losses)}"
            )
        summary = self._scaffold.summary_op if summarise else None
        fetches = [self._step, *self._losses, *([] if summary is None else [summary])]
        return self.session.make_callable(fetches, feeds, self._targets)

    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.session.run(_check_metrics(metrics), batch)
        return values


class EagerRunner(Runner):
    """A batch is the argument of the step function."""

    session: EagerSession

    def __init__(
        self, env: EagerSession, step: Variable[Any], function: Callable[[Any], Any]
    ) -> None:
        self.session = env
        self._step = np.asarray(step)  # a live view
        self._function = function
        self._tf = Ops.create(env)

    def start(self, checkpoint: str | None) -> None:
        if checkpoint is not None:
            self.saver().restore(self.session, checkpoint)

    def saver(self) -> Saver:
        # The default is made afresh, since it keeps alive the variables that it finds.
        with self._tf:
            return only_element(self.session, Keys.SAVERS) or default_saver()

    def repeatable(
        self, build: Callable[[Ops], Mapping[_Key, Any]]
    ) -> Callable[[], dict[_Key, Any]]:
        return lambda: {key: np.asarray(value) for key, value in build(self._tf).items()}

    def setter(self, counter: Variable[Any]) -> Callable[[Any], object]:
        return counter.assign

    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        (batch,) = batches
        result = self._function(batch)
        scalars = result if isinstance(result, dict) else {"loss": result}
        loss = scalars.get("loss")
        if not isinstance(loss, _LOSS_TYPES):
            raise InvalidArgumentError(
                "a step function must return its loss, or a dict of scalars that has 'loss',"
                f" but returned {brief(result)}"
            )
        others = {tag: x for tag, x in scalars.items() if tag != "loss"} if summarise else None
        return [StepResult(_total(np.asarray(loss)), int(self._step), others)]

    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]:
        if not callable(metrics):
            raise InvalidArgumentError(
                f"eager metrics must be a function of a batch, but are {brief(metrics)}"
            )
        return _check_metrics(metrics(batch))


def cached_steps(make: Callable[..., _Step]) -> Callable[..., _Step]:
    """Weakly, or the cycle would keep a dropped Trainer's variables and processes alive."""
    method: Any = WeakMethod(make)
    return lru_cache(CACHED_STEPS)(lambda *key: method()(*key))


def feeds_of(batch: object) -> tuple[object, ...]:
    if type(batch) is not dict and not isinstance(batch, Mapping):  # the first is far quicker
        raise InvalidArgumentError(
            f"a graph's batch must map operands to their values, but is {brief(batch)}"
        )
    return tuple(batch)


def _total(loss: np.ndarray[Any, Any]) -> float:
    return float(loss.sum(dtype=float) if loss.ndim else loss)


def _check_metrics(metrics: object) -> Mapping[str, Any]:
    if not isinstance(metrics, Mapping):
        raise InvalidArgumentError(f"metrics must map names to operands, but are {brief(metrics)}")
    return metrics
