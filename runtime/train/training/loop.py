"""Takes steps until a rule stops them."""

from __future__ import annotations

import logging
import math
from contextlib import suppress

from ...core import FailedPreconditionError, InvalidArgumentError
from .checkpoints import Checkpoints
from .counters import Position
from .passes import Batches
from .reports import Reports
from .runners import ProcessDiedError, Runner, StepResult
from .stopping import Reason, Rules

_log = logging.getLogger("opwright")


class Loop:
    """One call of `train`, or what is left of it after a restart."""

    def __init__(
        self, runner: Runner, position: Position, checkpoints: Checkpoints, reports: Reports
    ) -> None:
        self._runner = runner
        self._position = position
        self._checkpoints = checkpoints
        self._reports = reports
        self.loss: float | None = None  # that of the last step

    def run(self, batches: Batches, rules: Rules, progress: bool | None) -> Reason:
        from tqdm import tqdm  # which a cluster's processes need not load

        position = self._position
        position.load()
        self._rules, is_open = rules.for_call(position, batches)
        self._reports.begin(position.step)
        self._checkpoints.begin()
        last = self._rules.last_step(position, batches, self._runner.batches_per_step)
        is_hidden = None if progress is None else not progress
        with tqdm(total=last, initial=position.step, unit="step", disable=is_hidden) as self._bar:
            try:
                reason = self._take_steps(batches, is_open)
            finally:
                position.go_back(self._runner.abandon())
                self._show()
                with suppress(ProcessDiedError):  # the next use meets it again
                    position.store()
        self._checkpoints.save()
        if self._checkpoints.is_behind:
            _log.warning("not saved: later batches overtook one that failed; train on to save")
        return reason

    def _take_steps(self, batches: Batches, is_open: bool) -> Reason:
        position, interrupt = self._position, self._rules.interrupt
        wanted = self._runner.batches_per_step
        while not (reason := self._reason()):
            if not is_open:
                position.resume(batches, interrupt)
                is_open = True
            elif (count := position.cursor.read_ahead(wanted)) < wanted and interrupt.is_pending:
                continue  # Ctrl-C may have ended what fed the data, and not the pass
            elif count:
                self._take_step()
            else:
                self._end_pass()
                is_open = False
        return reason

    def _reason(self) -> Reason | None:
        """Why to stop, if at all. Then no step is left under way."""
        position, in_flight = self._position, self._runner.in_flight
        reason = self._rules.reason(position.step + in_flight, position.epoch, self.loss)
        if reason and in_flight:
            self._record(self._runner.drain())
            if reason == "max_steps":  # a step that ended out of order was counted twice
                return self._reason()
        return reason

    def _end_pass(self) -> None:
        self._record(self._runner.drain())
        if not self._position.done:
            self._checkpoints.save()
            raise InvalidArgumentError(
                f"epoch {self._position.epoch} has no batches; an iterator lasts for one pass,"
                " so for more give a list, or a function of the epoch"
            )
        self._position.next_epoch()

    def _take_step(self) -> None:
        runner, position = self._runner, self._position
        self._record(runner.make_room())
        if not runner.in_flight:
            self._settled_step = position.step  # which any step that is now begun must exceed
            position.unsettled.clear()
        batches = position.cursor.take()
        if position.ahead and position.has_landed(batches):
            position.advance(batches)
            return
        ended = runner.step(batches, self._reports.claim(position.step + runner.in_flight + 1))
        position.advance(batches, is_settled=not runner.in_flight)
        self._record(ended)
        if self._checkpoints.is_due(position.step + runner.in_flight):
            self._record(runner.drain())
            if self._checkpoints.is_due(position.step):
                self._checkpoints.save()

    def _record(self, ended: list[StepResult]) -> None:
        position = self._position
        for loss, step, scalars in ended:
            before = position.step
            position.step, self.loss = max(step, before), loss  # steps may end out of order
            position.is_unsaved = math.isfinite(loss)
            if not position.is_unsaved:
                raise self._checkpoints.diverged(f"the loss is {loss}", step)
            if step <= self._settled_step:
                raise FailedPreconditionError(
                    f"a step took the global step from {self._settled_step} to {step};"
                    " give the optimizer iteration=ow.training.global_step()"
                )
            if scalars is not None:
                self._reports.add_step(position.step, loss, scalars)
            if self._bar.update(position.step - before):
                self._show()

    def _show(self) -> None:
        if self.loss is not None:
            postfix = f"epoch={self._position.epoch}, loss={self.loss:.4g}"
            self._bar.set_postfix_str(postfix, refresh=False)
