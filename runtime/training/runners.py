"""What the loop needs of a model, done once for graphs and once for eager functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from reprlib import repr as brief
from typing import Any, TypeVar

import numpy as np

from ...ops import Ops
from ..collections import Keys
from ..core import (
    EagerSession,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Operand,
    Session,
    Variable,
)
from ..core.session import Feeds
from ..host.summaries import parse_summary
from ..saving import Saver
from ..saving.index import read_index
from .scaffold import Scaffold, default_saver, only_element

Scalars = dict[str, Any]
StepResult = tuple[float, int, Scalars]  # the loss, the step afterwards, and summaries if wanted

_CACHED_STEPS = 16
_LOSS_TYPES = (Operand, float, np.ndarray, np.generic, int)
_Key = TypeVar("_Key")


class GraphRunner:
    """A batch is the feeds of one run of `TRAIN_OP`. All nodes are built before `start`."""

    session: Session

    def __init__(self, graph: Graph, step: Variable[Any], init_feeds: Feeds | None) -> None:
        self._train_ops = graph.get_collection(Keys.TRAIN_OP)
        self._losses = graph.get_collection(Keys.LOSSES)
        self._step = step
        self._init_feeds = init_feeds
        self._graph = graph
        self._tf = Ops(graph.base_scope.with_sub_scope("Trainer"))
        self._step_function = lru_cache(_CACHED_STEPS)(self._make_step_function)

    def start(self, checkpoint: str | None) -> None:
        self._scaffold = Scaffold(self._graph)
        self.session = self._scaffold.create_session(checkpoint, self._init_feeds)

    def close(self) -> None:
        self.session.close()

    def saver(self) -> Saver:
        return self._scaffold.saver

    def repeatable(
        self, build: Callable[[Ops], Mapping[_Key, Any]]
    ) -> Callable[[], dict[_Key, Any]]:
        """A function that gives the values of `build`'s operands, anew at each call."""
        with self._tf:
            fetches = build(self._tf)
        return lambda: self.session.run(fetches)

    def setter(self, counter: Variable[Any]) -> Callable[[int], object]:
        value = self._tf.placeholder(counter.dtype, ())
        assign = self._tf.assign_variable_op(counter, value)
        return lambda count: self.session.run(feeds={value: count}, targets=assign)

    def step(self, batch: Any, summarise: bool) -> StepResult:
        if not isinstance(batch, Mapping):
            raise InvalidArgumentError(
                f"a graph's batch must map operands to their values, but is {brief(batch)}"
            )
        summarise = summarise and self._scaffold.summary_op is not None
        values = self._step_function(tuple(batch), summarise)(*batch.values())
        scalars = parse_summary(values.pop().item()) if summarise else {}
        return sum(map(_total, values[1:])), int(values[0]), scalars

    def _make_step_function(self, feeds: tuple[object, ...], summarise: bool) -> Callable[..., Any]:
        if not self._train_ops or not self._losses:
            raise FailedPreconditionError(
                "training needs a TRAIN_OP, from an optimizer, and a loss, from loss= or LOSSES,"
                f" but the graph has {len(self._train_ops)} and {len(self._losses)}"
            )
        summary = [self._scaffold.summary_op] if summarise else []
        fetches = [self._step, *self._losses, *summary]
        return self.session.make_callable(fetches, feeds, self._train_ops)

    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]:
        values: Mapping[str, Any] = self.session.run(_check_metrics(metrics), batch)
        return values


class EagerRunner:
    """A batch is the argument of the step function."""

    def __init__(
        self, env: EagerSession, step: Variable[Any], function: Callable[[Any], Any]
    ) -> None:
        self.session = env
        self._step = np.asarray(step)  # a live view
        self._function = function
        self._tf = Ops.create(env)
        self._unfinished: str | None = None  # a checkpoint that holds variables yet to be made
        self._unrestored: set[str] = set()  # their names

    def start(self, checkpoint: str | None) -> None:
        if checkpoint is not None:
            self._restore(checkpoint)

    def close(self) -> None:
        """The environment is the caller's."""

    def saver(self) -> Saver:
        # The default is made afresh, since any step may add variables.
        with self._tf:
            return only_element(self.session, Keys.SAVERS) or default_saver()

    def repeatable(
        self, build: Callable[[Ops], Mapping[_Key, Any]]
    ) -> Callable[[], dict[_Key, Any]]:
        return lambda: {key: np.asarray(value) for key, value in build(self._tf).items()}

    def setter(self, counter: Variable[Any]) -> Callable[[int], object]:
        return counter.assign

    def step(self, batch: Any, summarise: bool) -> StepResult:
        if self._unfinished:
            self._rehearse(batch, self._unfinished)
            self._unfinished = None
        result = self._function(batch)
        if self._unrestored and (late := sorted(self._unrestored & self._saved_names())):
            raise FailedPreconditionError(
                f"{late} are in the checkpoint, but were made too late to be restored; make them"
                " before the Trainer, an optimizer's slots with create_slots(variables)"
            )
        scalars = result if isinstance(result, dict) else {"loss": result}
        loss = scalars.get("loss")
        if not isinstance(loss, _LOSS_TYPES):
            raise InvalidArgumentError(
                "a step function must return its loss, or a dict of scalars that has 'loss',"
                f" but returned {brief(result)}"
            )
        others = {tag: x for tag, x in scalars.items() if tag != "loss"} if summarise else {}
        return _total(np.asarray(loss)), int(self._step), others

    def measure(self, metrics: Any, batch: Any) -> Mapping[str, Any]:
        if not callable(metrics):
            raise InvalidArgumentError(
                f"eager metrics must be a function of a batch, but are {brief(metrics)}"
            )
        known = set(self._variables())
        values = metrics(batch)
        if self._unfinished and (added := [v for v in self._variables() if v not in known]):
            Saver(added).restore(self.session, self._unfinished)
            values = metrics(batch)
        return _check_metrics(values)

    def _variables(self) -> list[Variable[Any]]:
        return self.session.get_collection(Keys.GLOBAL_VARIABLES)

    def _saved_names(self) -> set[str]:
        return {
            v.partition_info.full_name if v.partition_info else v.name for v in self._variables()
        }

    def _restore(self, checkpoint: str) -> None:
        self.saver().restore(self.session, checkpoint)
        self._unrestored = read_index(Path(checkpoint)).tensors.keys() - self._saved_names()
        self._unfinished = checkpoint if self._unrestored else None

    def _rehearse(self, batch: Any, checkpoint: str) -> None:
        """Take a step so that it makes its variables, such as slots, and undo it by restoring."""
        # Scalars may have moved on since the restore: the loop's counters, or a learning rate.
        scalars = [variable for variable in self._variables() if variable.rank == 0]
        kept = [*scalars, *self.session.get_collection(Keys.LOCAL_VARIABLES)]
        values = [variable.numpy() for variable in kept]
        try:
            self._function(batch)
        finally:
            self._restore(checkpoint)
            for variable, value in zip(kept, values, strict=True):
                variable.assign(value)


def _total(loss: np.ndarray[Any, Any]) -> float:
    return float(loss.sum(dtype=float) if loss.ndim else loss)


def _check_metrics(metrics: object) -> Mapping[str, Any]:
    if not isinstance(metrics, Mapping):
        raise InvalidArgumentError(f"metrics must map names to operands, but are {brief(metrics)}")
    return metrics


Runner = GraphRunner | EagerRunner
