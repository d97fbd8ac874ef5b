"""When the loop stops."""

from __future__ import annotations

import warnings
from collections.abc import Sized
from math import ceil
from typing import Literal, NamedTuple

from .counters import Position
from .interrupts import DeferredInterrupt
from .passes import Batches

Reason = Literal["epochs", "max_steps", "target_loss", "interrupted"]


class Rules(NamedTuple):
    interrupt: DeferredInterrupt
    epochs: int | None
    max_steps: int | None
    target_loss: float | None

    def reason(self, step: int, epoch: int, loss: float | None) -> Reason | None:
        """The first rule that says to stop."""
        if self.interrupt.is_pending:
            return "interrupted"
        if self.max_steps is not None and step >= self.max_steps:
            return "max_steps"
        if self.epochs is not None and epoch >= self.epochs:
            return "epochs"
        if self.target_loss is not None and loss is not None and loss <= self.target_loss:
            return "target_loss"
        return None

    def for_call(self, position: Position, batches: Batches) -> tuple[Rules, bool]:
        """What the rules mean from here, and whether the first pass had to be opened to tell.

        A total that is reached must not leave new data untrained without a word.
        """
        one_pass = self._replace(epochs=position.epoch + 1)
        has_none = self.epochs is None and self.max_steps is None and self.target_loss is None
        rules = one_pass if has_none or (self.epochs == 1 and position.done) else self
        reached = rules.reason(position.step, position.epoch, None)
        if reached in (None, "interrupted") or 0 in (self.epochs, self.max_steps):
            return rules, False
        if reached == "epochs" and self.epochs == 1:
            if not position.has_new(batches, self.interrupt):
                return rules, False
            position.done = position.cursor.mark.size  # data that has grown begins with old batches
            return one_pass, True
        # No error, since a finished script that shuffles without a seed gets here when it is rerun.
        if position.seem_new(batches):
            total = self.epochs if reached == "epochs" else self.max_steps
            warnings.warn(
                f"nothing was trained: {reached}={total} is a total over all runs, and has been"
                " reached. If these batches are new, give a larger total, or no rule for one pass",
                stacklevel=4,
            )
        return rules, False

    def last_step(self, position: Position, batches: Batches, per_step: int) -> int | None:
        """As far as it can be foreseen."""
        if self.epochs is None or not isinstance(batches, Sized):
            return self.max_steps
        later = (self.epochs - position.epoch - 1) * ceil(len(batches) / per_step)
        last = position.step + max(0, ceil((len(batches) - position.done) / per_step) + later)
        return last if self.max_steps is None else min(self.max_steps, last)
