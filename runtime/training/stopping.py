"""When the loop stops."""

from __future__ import annotations

from collections.abc import Sized
from math import ceil
from typing import Literal, NamedTuple

from .interrupts import DeferredInterrupt
from .passes import Batches, Passes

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

    def last_step(self, step: int, passes: Passes, batches: Batches, per_step: int) -> int | None:
        """As far as it can be foreseen."""
        if self.epochs is None or not isinstance(batches, Sized):
            return self.max_steps
        later = (self.epochs - passes.epoch - 1) * ceil(len(batches) / per_step)
        last = step + max(0, ceil((len(batches) - passes.done) / per_step) + later)
        return last if self.max_steps is None else min(self.max_steps, last)
