"""The loop's summaries: when one is due, and the runs that they are written to."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .writer import SummaryWriter, tensorboard_parts


class Reports:
    """Does nothing without a `directory`. Only one that trains discards what a lost run wrote."""

    def __init__(self, directory: str | os.PathLike[str] | None, every: int) -> None:
        self._directory = None if directory is None else os.path.abspath(directory)
        self._every = every
        self._writers: dict[str, SummaryWriter] = {}
        self._has_trained = False
        if directory is not None:
            tensorboard_parts()  # so that it is missed now, and not after the first steps

    def begin(self, step: int) -> None:
        """Training goes on from `step`."""
        self._asked = step
        self._written = step, time.monotonic()

    def rewind(self, step: int) -> None:
        """The steps after `step` were lost."""
        for writer in self._writers.values():
            writer.discard_from(step + 1)

    def claim(self, step: int) -> bool:
        """Whether the step that is about to begin, and will be `step`, should be summarised."""
        if not self._has_trained:
            self._writer("train", step - 1)
            self.rewind(step - 1)
            self._has_trained = True
        latest = max(self._asked, self._written[0])
        if self._directory is None or step // self._every <= latest // self._every:
            return False
        self._asked = step
        return True

    def add_step(self, step: int, loss: float, scalars: Mapping[str, Any]) -> None:
        (last, then), now = self._written, time.monotonic()
        self._written = step, now
        own = {"loss": loss, "steps_per_second": (step - last) / (now - then)}
        self.add("train", step, {**own, **scalars})

    def add(self, run: str, step: int, scalars: Mapping[str, Any]) -> None:
        if writer := self._writer(run, step):
            writer.add_scalars(scalars, step)

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def _writer(self, run: str, step: int) -> SummaryWriter | None:
        if self._directory is not None and run not in self._writers:
            self._writers[run] = SummaryWriter(Path(self._directory, run))
            if self._has_trained:
                self._writers[run].discard_from(step + 1)
        return self._writers.get(run)
