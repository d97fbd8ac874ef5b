"""The loop's checkpoints: when one is due, and the refusal to save a model that has diverged."""

from __future__ import annotations

import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from ....ops import Ops
from ...core import Operand, OpwrightError, Variable
from ...state.collections import Keys
from ...state.saving import kept_checkpoints, latest_checkpoint
from ...state.saving.files import PathLike, storage_errors
from .counters import Position
from .runners import Runner
from .scaffold import saver_of


class DivergedError(OpwrightError, ArithmeticError):
    """The loss or a variable is no longer finite."""


class Checkpoints:
    """The series `model-<step>` in one folder. Does nothing without a `directory`."""

    def __init__(
        self,
        runner: Runner,
        position: Position,
        directory: PathLike | None,
        steps: int | None,
        seconds: float | None,
    ) -> None:
        self._runner = runner
        self._position = position
        self._directory = None if directory is None else Path(directory)
        self._steps = steps
        self._seconds = math.inf if seconds is None or directory is None else seconds
        self._deadline = time.monotonic() + self._seconds
        self.latest: str | None = None
        if self._directory:
            with storage_errors(f"keep checkpoints in {str(directory)!r}"):
                self._directory.mkdir(parents=True, exist_ok=True)
            self._extremes = runner.function(_extremes)
            self.latest = latest_checkpoint(self._directory)

    @property
    def is_behind(self) -> bool:
        return self._directory is not None and self._position.is_unsaved

    def begin(self) -> None:
        """Count the steps to the next checkpoint from here."""
        every = self._steps
        self._due_step = (self._position.step // every + 1) * every if every else math.inf

    def is_due(self, step: int) -> bool:
        return step >= self._due_step or time.monotonic() >= self._deadline

    def save(self) -> None:
        """Unless nothing is new, or no checkpoint could tell which batches are done."""
        position = self._position
        if not self._directory or not position.is_unsaved or position.is_overtaken:
            return
        position.store()
        # A loss is computed before its update, so a finite one does not vouch for the state.
        for (variable, _), extreme in self._extremes().items():
            value = float(extreme)
            if math.isnan(value) or (math.isinf(value) and variable.trainable):
                raise self.diverged(f"the variable {variable.name!r} holds {value}", position.step)
        saver = saver_of(position.env)
        saver.recover_last_checkpoints(kept_checkpoints(self._directory))
        self.latest = saver.save(self._runner.session, self._directory / "model", position.step)
        position.is_unsaved, self._deadline = False, time.monotonic() + self._seconds
        self.begin()

    def diverged(self, symptom: str, step: int) -> DivergedError:
        kept = f"; the last checkpoint is still {self.latest!r}" if self.latest else ""
        return DivergedError(f"training diverged: {symptom} at step {step}{kept}")


def _extremes(tf: Ops) -> dict[tuple[Variable[Any], str], Operand[Any]]:
    """Reductions read a variable in place and pass NaN on, where `is_finite` would fill an array."""
    extremes: dict[tuple[Variable[Any], str], Operand[Any]] = {}
    for variable in tf.scope.env.get_collection(Keys.GLOBAL_VARIABLES):
        if variable.size and variable.dtype.kind not in "biu":
            axes = np.arange(len(variable.shape))
            extremes[variable, "max"] = tf.max(variable, axes)
            if variable.trainable:
                extremes[variable, "min"] = tf.min(variable, axes)
    return extremes
