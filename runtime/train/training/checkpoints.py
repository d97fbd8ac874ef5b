"""The loop's checkpoints: when one is due, and the refusal to save a model that has diverged."""

from __future__ import annotations

import math
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from ....ops import Ops
from ...core import Operand, OpwrightError, Variable
from ...state.collections import Keys
from ...state.saving import latest_checkpoint
from ...state.saving.files import storage_errors
from ...state.saving.folder import kept_checkpoints
from .runners import Runner


class DivergedError(OpwrightError, ArithmeticError):
    """The loss or a variable is no longer finite."""


class Checkpoints:
    """The series `model-<step>` in one folder."""

    def __init__(
        self,
        runner: Runner,
        directory: str | os.PathLike[str],
        steps: int | None,
        seconds: float | None,
    ) -> None:
        self._runner = runner
        self._directory = Path(directory)
        with storage_errors(f"keep checkpoints in {str(directory)!r}"):
            self._directory.mkdir(parents=True, exist_ok=True)
        self._steps = steps
        self._seconds = math.inf if seconds is None else seconds
        self._deadline = time.monotonic() + self._seconds
        self._extremes = runner.repeatable(_extremes)
        self.latest = latest_checkpoint(self._directory)

    def is_due(self, before: int, step: int) -> bool:
        """Whether to save, now that the global step has gone from `before` to `step`."""
        if self._steps and step // self._steps > before // self._steps:
            return True
        return time.monotonic() >= self._deadline

    def save(self, step: int) -> None:
        # A loss is computed before its update, so a finite one does not vouch for the state.
        for (variable, _), extreme in self._extremes().items():
            value = float(extreme)
            if math.isnan(value) or (math.isinf(value) and variable.trainable):
                raise diverged(f"the variable {variable.name!r} holds {value}", step, self.latest)
        saver = self._runner.saver()
        saver.recover_last_checkpoints(kept_checkpoints(self._directory))
        self.latest = saver.save(self._runner.session, self._directory / "model", step)
        self._deadline = time.monotonic() + self._seconds


def diverged(symptom: str, step: int, checkpoint: str | None) -> DivergedError:
    kept = f"; the last checkpoint is still {checkpoint!r}" if checkpoint else ""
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
