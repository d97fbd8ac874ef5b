"""Sets a model up, and trains and evaluates it."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from reprlib import repr as brief
from typing import Any, NamedTuple, Self

from ...core import FailedPreconditionError, Graph, InvalidArgumentError, Operand, scope_of
from ...execution import Session
from ...execution.session import Feeds
from ...state.collections import Keys, get_or_create_counter
from ...state.integers import as_count
from .checkpoints import Checkpoints
from .counters import Position, get_counters
from .interrupts import DeferredInterrupt
from .loop import Loop
from .means import Means
from .passes import Batches
from .reports import Reports
from .runners import ClusterBase, EagerRunner, GraphRunner, ProcessDiedError, Runner
from .stopping import Reason, Rules

Metrics = Mapping[str, Operand[Any]] | Callable[[Any], Mapping[str, Any]]

_log = logging.getLogger("opwright")


class Result(NamedTuple):
    """Why and where training stopped."""

    reason: Reason
    step: int
    epoch: int
    loss: float | None  # that of the last step, if this call took one
    checkpoint: str | None  # the newest


class Trainer:
    """Initialises a model, or restores it from `checkpoint_dir`, and then trains and evaluates it.

    `model` is a `Graph`, whose `TRAIN_OP` and `UPDATE_OPS` are run with each batch as its feeds;
    `loss` then joins `LOSSES`, whose sum is the loss. Or it is a function that takes one eager step
    on a batch in the current environment, and returns the loss, or a dict of scalars that has
    "loss". Either way each step must advance `global_step()`. The progress bar shows by default
    on a terminal.

    With a `cluster`, a graph's variables live in its shards, and its workers take the steps.
    """

    def __init__(
        self,
        model: Graph | Callable[[Any], Any],
        *,
        loss: Operand[Any] | None = None,
        init_feeds: Feeds | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_steps: int | None = None,
        checkpoint_seconds: float | None = 600,
        summary_dir: str | os.PathLike[str] | None = None,
        summary_steps: int = 100,
        progress: bool | None = None,
        cluster: ClusterBase | None = None,
    ) -> None:
        _check_counts(1, checkpoint_steps=checkpoint_steps, summary_steps=summary_steps)
        if checkpoint_steps and checkpoint_dir is None:
            raise InvalidArgumentError("checkpoint_steps needs a checkpoint_dir")
        self._runner = runner = _runner_of(model, loss, init_feeds, cluster)
        env = model if isinstance(model, Graph) else scope_of().env
        self._position = Position(runner, get_counters(env))
        eval_step = get_or_create_counter(Keys.EVAL_STEP, local=True, env=env)
        self._set_eval_step = runner.setter(eval_step)
        self._checkpoints = Checkpoints(
            runner, self._position, checkpoint_dir, checkpoint_steps, checkpoint_seconds
        )
        self._reports = Reports(summary_dir, summary_steps)
        self._progress = progress
        self._is_closed = False
        runner.start(self.checkpoint)
        self._position.load()

    @property
    def session(self) -> Session:
        """The session that holds a graph's variables."""
        if not isinstance(self._runner, GraphRunner):
            raise FailedPreconditionError("an eager Trainer has no Session")
        return self._runner.session

    @property
    def checkpoint(self) -> str | None:
        """The prefix that was last saved or restored."""
        return self._checkpoints.latest

    def train(
        self,
        batches: Batches,
        *,
        epochs: int | None = None,
        max_steps: int | None = None,
        target_loss: float | None = None,
    ) -> Result:
        """Take steps until a rule or Ctrl-C stops them, and then save. With no rule, make one pass.

        `epochs` and `max_steps` are totals, which count earlier calls and runs. `batches` is one
        pass over the data, or a function from the epoch to that. A pass that was left unfinished
        resumes after the batches that it had done, if it still begins with those.
        """
        self._check_open()
        _check_counts(0, epochs=epochs, max_steps=max_steps)
        self._runner.check_model()
        position, restarts = self._position, Counter[str | None]()
        with DeferredInterrupt() as interrupt:
            rules, reason = Rules(interrupt, epochs, max_steps, target_loss), None
            while reason is None:
                loop = Loop(self._runner, position, self._checkpoints, self._reports)
                try:
                    if restarts:
                        self._restart()
                    reason = loop.run(batches, rules, self._progress)
                except ProcessDiedError as error:
                    restarts[self.checkpoint] += 1
                    if obstacle := self._why_not_resume(batches, restarts[self.checkpoint]):
                        raise ProcessDiedError(f"{error}, and {obstacle}") from error
                    _log.warning("%s; resuming from %r", error, self.checkpoint)
        reason = "interrupted" if interrupt.is_pending else reason
        return Result(reason, position.step, position.epoch, loop.loss, self.checkpoint)

    def evaluate(
        self,
        metrics: Metrics,
        batches: Iterable[Any],
        *,
        max_steps: int | None = None,
        name: str = "eval",
    ) -> dict[str, float]:
        """The mean of all the elements of each metric over `batches`, which `EVAL_STEP` counts.

        `metrics` maps names to a graph's operands, or is a function from a batch to such a mapping.
        A scalar is taken for its batch's mean, and weighs as much as the batch has examples.
        The means are written as summaries of the run `name`.
        """
        self._check_open()
        _check_counts(1, max_steps=max_steps)
        totals = Means()
        self._set_eval_step(0)
        for count, batch in enumerate(islice(batches, max_steps), 1):
            values = self._runner.measure(metrics, batch)
            totals.add(batch, values, metrics if isinstance(metrics, Mapping) else values)
            self._set_eval_step(count)
        means = totals.result()
        self._reports.add(name, self._position.step, means)
        return means

    def close(self) -> None:
        """Close the summary files, and a graph's session."""
        self._is_closed = True
        self._reports.close()
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError("this Trainer is closed")

    def _why_not_resume(self, batches: Batches, attempt: int) -> str | None:
        if self.checkpoint is None:
            return "there is no checkpoint to resume from"
        if attempt > self._runner.max_restarts:
            return f"max_restarts is used up; the last checkpoint is {self.checkpoint!r}"
        if not self._position.can_repeat(batches):
            return f"an iterator of batches cannot be read again to resume {self.checkpoint!r}"
        return None

    def _restart(self) -> None:
        self._runner.close()
        self._runner.start(self.checkpoint)
        self._position.load()
        self._position.ahead.clear()
        self._position.is_unsaved = False
        self._reports.rewind(self._position.step)


def _runner_of(
    model: object, loss: Operand[Any] | None, init_feeds: Feeds | None, cluster: ClusterBase | None
) -> Runner:
    if cluster is not None and not (isinstance(cluster, ClusterBase) and isinstance(model, Graph)):
        raise InvalidArgumentError(
            f"training on a cluster takes a Graph and a Cluster, but got {brief(model)} and"
            f" {brief(cluster)}"
        )
    if isinstance(model, Graph):
        if loss is not None:
            model.add_to_collection(Keys.LOSSES, loss)
        step = get_counters(model).step
        return cluster._runner(step, init_feeds) if cluster else GraphRunner(step, init_feeds)
    env = scope_of().env
    if not callable(model) or not env.is_eager:
        raise InvalidArgumentError(
            "a Trainer takes a Graph, or a step function where the environment is eager,"
            f" but got {brief(model)} in {env!r}"
        )
    if loss is not None or init_feeds is not None:
        raise InvalidArgumentError("loss and init_feeds are for a Graph, not for a step function")
    return EagerRunner(get_counters(env).step, model)


def _check_counts(least: int, **counts: object) -> None:
    for name, count in counts.items():
        if count is not None:
            as_count(count, name, least)
