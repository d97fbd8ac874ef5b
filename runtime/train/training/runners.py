"""What the loop needs of a model, done once for graphs and once for eager functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from ....opdefs.summary.summaries import parse_summary
from ....ops import Ops
from ...core import (
    EagerSession,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Operand,
    OpwrightError,
    Variable,
)
from ...execution import Session
from ...execution.session import Feeds
from ...state.collections import Keys
from .scaffold import Scaffold, Sessions, saver_of

_LOSS_TYPES = (Operand, float, np.ndarray, np.generic, int)


class ProcessDiedError(OpwrightError, ConnectionError):
    """A shard or a worker has died, or has stopped answering."""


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
    def function(self, build: Callable[..., Any], *likes: Variable[Any]) -> Callable[..., Any]:
        """What computes `build(ops, *values)` at each call, for values that fit `likes`."""

    @abstractmethod
    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        """Begin a step, and give its result if it has ended."""

    @abstractmethod
    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]: ...

    def setter(self, counter: Variable[Any]) -> Callable[[Any], object]:
        return self.function(lambda tf, value: tf.assign_variable_op(counter, value), counter)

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
    cluster: Sessions | None = None

    def __init__(self, step: Variable[Any], init_feeds: Feeds | None) -> None:
        graph = step.env
        assert isinstance(graph, Graph)
        self._train_ops = graph.get_collection(Keys.TRAIN_OP)
        self.targets = [*self._train_ops, *graph.get_collection(Keys.UPDATE_OPS)]
        self._losses = graph.get_collection(Keys.LOSSES)
        self._step = step
        self._init_feeds = init_feeds
        self._graph = graph
        self._tf = Ops(graph.base_scope.with_sub_scope("Trainer"))

    def start(self, checkpoint: str | None) -> None:
        scaffold = Scaffold(self._graph)
        self.session = scaffold.create_session(checkpoint, self._init_feeds, cluster=self.cluster)
        self._summaries = [] if scaffold.summary_op is None else [scaffold.summary_op]

    def close(self) -> None:
        self.session.close()

    def check_model(self) -> None:
        for key in (Keys.TRAIN_OP, Keys.UPDATE_OPS):
            if later := set(self._graph.get_collection(key)).difference(self.targets):
                raise FailedPreconditionError(
                    f"{sorted(op.name for op in later)} joined {key.name!r} after this Trainer was"
                    " made; make the Trainer last"
                )

    def function(self, build: Callable[..., Any], *likes: Variable[Any]) -> Callable[..., Any]:
        with self._tf as tf:
            inputs = [tf.placeholder(like.dtype, like.shape) for like in likes]
            fetches = build(tf, *inputs)
        return lambda *values: self.session.run(fetches, dict(zip(inputs, values, strict=True)))

    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        (batch,) = batches
        values = self.session.run(self.fetches(summarise), as_feeds(batch), self.targets)
        return [self.result(values, summarise)]

    def fetches(self, summarise: bool) -> list[Operand[Any]]:
        if not self._train_ops or not self._losses:
            raise FailedPreconditionError(
                "training needs a TRAIN_OP, from an optimizer, and a loss, from loss= or LOSSES,"
                f" but the graph has {len(self._train_ops)} and {len(self._losses)}"
            )
        return [self._step, *self._losses, *(self._summaries if summarise else ())]

    def result(self, values: Sequence[Any], summarise: bool) -> StepResult:
        """From the values of `fetches`."""
        step, *rest = values
        losses, summaries = rest[: len(self._losses)], rest[len(self._losses) :]
        scalars = parse_summary(summaries[0].item()) if summaries else {}
        return StepResult(sum(map(_total, losses)), int(step), scalars if summarise else None)

    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.session.run(_check_metrics(metrics), batch)
        return values


class EagerRunner(Runner):
    """A batch is the argument of the step function."""

    session: EagerSession

    def __init__(self, step: Variable[Any], function: Callable[[Any], Any]) -> None:
        assert isinstance(step.env, EagerSession)
        self.session = step.env
        self._step = np.asarray(step)  # a live view
        self._function = function

    def start(self, checkpoint: str | None) -> None:
        if checkpoint is not None:
            saver_of(self.session).restore(self.session, checkpoint)

    def function(self, build: Callable[..., Any], *likes: Variable[Any]) -> Callable[..., Any]:
        return partial(build, Ops.create(self.session))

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


class ClusterBase(Sessions):
    """What a `Trainer` needs of a cluster."""

    @abstractmethod
    def _runner(self, step: Variable[Any], init_feeds: Feeds | None) -> GraphRunner:
        """One whose sessions are this cluster's, for the graph of the counter `step`."""


def as_feeds(batch: object) -> Feeds:
    if type(batch) is not dict and not isinstance(batch, Mapping):  # the first is far quicker
        raise InvalidArgumentError(
            f"a graph's batch must map operands to their values, but is {brief(batch)}"
        )
    return batch


def _total(loss: np.ndarray[Any, Any]) -> float:
    return float(loss.sum(dtype=float) if loss.ndim else loss)


def _check_metrics(metrics: object) -> Mapping[str, Any]:
    if not isinstance(metrics, Mapping):
        raise InvalidArgumentError(f"metrics must map names to operands, but are {brief(metrics)}")
    return metrics
