"""The training and evaluation loops."""

from __future__ import annotations

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral
from reprlib import repr as brief
from typing import Any, NamedTuple, Self, TypeVar

from tqdm import tqdm

from ...cluster import Cluster, ProcessDiedError
from ...core import (
    EagerSession,
    ExecutionEnvironment,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    Operand,
    scope_of,
)
from ...execution import Session
from ...execution.session import Feeds
from ...state.collections import Keys, get_or_create_counter
from .checkpoints import Checkpoints, diverged
from .checksums import Mark
from .cluster_runner import ClusterRunner
from .counters import get_counters
from .interrupts import DeferredInterrupt
from .means import Means
from .passes import Batches, Passes
from .reports import Reports
from .runners import EagerRunner, GraphRunner, Runner, StepResult
from .stopping import Reason, Rules

Metrics = Mapping[str, Operand[Any]] | Callable[[Any], Mapping[str, Any]]

_Value = TypeVar("_Value")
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
        cluster: Cluster | None = None,
    ) -> None:
        _check_counts(1, checkpoint_steps=checkpoint_steps, summary_steps=summary_steps)
        if checkpoint_steps and checkpoint_dir is None:
            raise InvalidArgumentError("checkpoint_steps needs a checkpoint_dir")
        env = model if isinstance(model, Graph) else scope_of().env
        self._runner = runner = _runner_of(model, env, loss, init_feeds, cluster)
        counters = get_counters(env)
        eval_step = get_or_create_counter(Keys.EVAL_STEP, local=True, env=env)
        self._read_counters = runner.repeatable(lambda _: counters._asdict())
        self._set_epoch = runner.setter(counters.epoch)
        self._set_batch = runner.setter(counters.batch)
        self._set_data = runner.setter(counters.data)
        self._set_eval_step = runner.setter(eval_step)
        self._checkpoints = None
        if checkpoint_dir is not None:
            self._checkpoints = Checkpoints(
                runner, checkpoint_dir, checkpoint_steps, checkpoint_seconds
            )
        runner.start(self.checkpoint)
        self._passes = Passes()
        self._load_position()

        self._progress = progress
        self._reports = Reports(summary_dir, summary_steps)
        self._is_unsaved = self._is_closed = False

    @property
    def session(self) -> Session:
        """The session that holds a graph's variables."""
        if not isinstance(self._runner, GraphRunner):
            raise FailedPreconditionError("an eager Trainer has no Session")
        return self._runner.session

    @property
    def checkpoint(self) -> str | None:
        """The prefix that was last saved or restored."""
        return self._checkpoints.latest if self._checkpoints else None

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
        self._loss: float | None = None
        with DeferredInterrupt() as interrupt:
            rules = Rules(interrupt, epochs, max_steps, target_loss)
            reason = self._reliably(batches, lambda: self._run(batches, rules))
        reason = "interrupted" if interrupt.is_pending else reason
        return Result(reason, self._step, self._passes.epoch, self._loss, self.checkpoint)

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
        self._reports.add(name, self._step, means)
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

    def _load_position(self) -> None:
        self._step, epoch, done, mark = (each.tolist() for each in self._read_counters().values())
        self._passes.load(epoch, done, Mark(*mark))

    def _store_position(self) -> None:
        self._set_batch(self._passes.done)
        self._set_data(list(self._passes.mark))

    def _reliably(self, batches: Batches, work: Callable[[], _Value]) -> _Value:
        """Do `work`, and whenever a process dies, do it again from the last checkpoint."""
        attempts: Counter[str | None] = Counter()
        while True:
            try:
                if attempts:
                    self._restart()
                return work()
            except ProcessDiedError as error:
                attempts[self.checkpoint] += 1
                if obstacle := self._why_not_resume(batches, attempts[self.checkpoint]):
                    raise ProcessDiedError(f"{error}, and {obstacle}") from error
                _log.warning("%s; resuming from %r", error, self.checkpoint)

    def _why_not_resume(self, batches: Batches, attempt: int) -> str | None:
        if self.checkpoint is None:
            return "there is no checkpoint to resume from"
        if attempt > self._runner.max_restarts:
            return f"max_restarts is used up; the last checkpoint is {self.checkpoint!r}"
        if not self._passes.can_repeat(batches):
            return f"an iterator of batches cannot be read again to resume {self.checkpoint!r}"
        return None

    def _restart(self) -> None:
        self._runner.close()
        self._runner.start(self.checkpoint)
        self._load_position()
        self._passes.ahead.clear()
        self._reports.rewind(self._step)
        self._loss, self._is_unsaved = None, False

    def _run(self, batches: Batches, rules: Rules) -> Reason:
        self._load_position()
        rules, is_open = rules.for_call(self._step, self._passes, batches)
        self._reports.begin(self._step)
        self._checked_step = self._step  # when a checkpoint was last considered
        last = rules.last_step(self._step, self._passes, batches, self._runner.batches_per_step)
        is_hidden = None if self._progress is None else not self._progress
        with tqdm(total=last, initial=self._step, unit="step", disable=is_hidden) as bar:
            try:
                while not (reason := self._reason(rules, bar)):
                    if not is_open:
                        self._passes.resume(batches, rules.interrupt)
                    is_open = False
                    self._run_pass(rules, bar)
            finally:
                self._passes.go_back(self._runner.abandon())
                self._show(bar)
                with suppress(ProcessDiedError):  # the next use meets it again
                    self._store_position()
        self._save()
        if self._checkpoints and self._is_unsaved:
            _log.warning("not saved: later batches overtook one that failed; train on to save")
        return reason

    def _reason(self, rules: Rules, bar: tqdm[Any]) -> Reason | None:
        """Why to stop, if at all. Then no step is left under way."""
        reason = rules.reason(self._step + self._runner.in_flight, self._passes.epoch, self._loss)
        if reason and self._runner.in_flight:
            self._record(self._runner.drain(), bar)
            if reason == "max_steps":  # a step that ended out of order was counted twice
                return self._reason(rules, bar)
        return reason

    def _run_pass(self, rules: Rules, bar: tqdm[Any]) -> None:
        wanted = self._runner.batches_per_step
        while not self._reason(rules, bar):
            count = self._passes.cursor.read_ahead(wanted)
            if count < wanted and rules.interrupt.is_pending:
                return  # Ctrl-C may have ended what fed the data, and not the pass
            if not count:
                self._record(self._runner.drain(), bar)
                self._end_pass()
                return
            self._take_step(bar)

    def _end_pass(self) -> None:
        passes = self._passes
        if not passes.done:
            self._save()
            raise InvalidArgumentError(
                f"epoch {passes.epoch} has no batches; an iterator lasts for one pass,"
                " so for more give a list, or a function of the epoch"
            )
        passes.epoch, passes.done = passes.epoch + 1, 0
        passes.ahead.clear()
        self._set_epoch(passes.epoch)
        self._is_unsaved = True

    def _take_step(self, bar: tqdm[Any]) -> None:
        runner = self._runner
        self._record(runner.make_room(), bar)
        if not runner.in_flight:
            self._settled_step = self._step  # which any step that is now begun must exceed
            self._passes.unsettled.clear()
        batches = self._passes.cursor.take()
        if self._passes.ahead and self._passes.has_landed(batches):
            self._passes.advance(batches)
            return
        ended = runner.step(batches, self._reports.claim(self._step + runner.in_flight + 1))
        self._passes.advance(batches, is_settled=not runner.in_flight)
        self._record(ended, bar)
        if runner.in_flight and self._is_save_due(self._step + runner.in_flight):
            self._record(runner.drain(), bar)
        if not runner.in_flight and self._is_save_due(self._step):
            self._save()
        self._checked_step = self._step

    def _is_save_due(self, step: int) -> bool:
        return self._checkpoints is not None and self._checkpoints.is_due(self._checked_step, step)

    def _record(self, ended: list[StepResult], bar: tqdm[Any]) -> None:
        for loss, step, scalars in ended:
            before = self._step
            self._step, self._loss = max(step, before), loss  # steps may end out of order
            self._is_unsaved = True
            if not math.isfinite(loss):
                self._is_unsaved = False
                raise diverged(f"the loss is {loss}", step, self.checkpoint)
            if step <= self._settled_step:
                raise FailedPreconditionError(
                    f"a step took the global step from {self._settled_step} to {step};"
                    " give the optimizer iteration=ow.training.global_step()"
                )
            if scalars is not None:
                self._reports.add_step(self._step, loss, scalars)
            if bar.update(self._step - before):
                self._show(bar)

    def _save(self) -> None:
        if self._checkpoints and self._is_unsaved and not self._passes.is_overtaken:
            self._store_position()
            self._checkpoints.save(self._step)
            self._is_unsaved = False

    def _show(self, bar: tqdm[Any]) -> None:
        if self._loss is not None:
            bar.set_postfix_str(f"epoch={self._passes.epoch}, loss={self._loss:.4g}", refresh=False)


def _runner_of(
    model: object,
    env: ExecutionEnvironment,
    loss: Operand[Any] | None,
    init_feeds: Feeds | None,
    cluster: Cluster | None,
) -> Runner:
    if cluster is not None and not (isinstance(cluster, Cluster) and isinstance(model, Graph)):
        raise InvalidArgumentError(
            f"training on a cluster takes a Graph and a Cluster, but got {brief(model)} and"
            f" {brief(cluster)}"
        )
    if isinstance(model, Graph):
        if loss is not None:
            model.add_to_collection(Keys.LOSSES, loss)
        parts = (model, get_counters(model).step, init_feeds)
        return GraphRunner(*parts) if cluster is None else ClusterRunner(*parts, cluster)
    if not callable(model) or not isinstance(env, EagerSession):
        raise InvalidArgumentError(
            "a Trainer takes a Graph, or a step function where the environment is eager,"
            f" but got {brief(model)} in {env!r}"
        )
    if loss is not None or init_feeds is not None:
        raise InvalidArgumentError("loss and init_feeds are for a Graph, not for a step function")
    return EagerRunner(env, get_counters(env).step, model)


def _check_counts(least: int, **counts: object) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and int(count) >= least):
            raise InvalidArgumentError(f"{name} must be an integer from {least}, but is {count!r}")
