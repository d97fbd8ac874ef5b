"""The loop's place in its data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from ..core import InvalidArgumentError
from .interrupts import DeferredInterrupt

Batches = Iterable[Any] | Callable[[int], Iterable[Any]]

_END = object()


class Passes:
    """`done` batches of `epoch` have been trained on."""

    def __init__(self) -> None:
        self.epoch = self.done = 0
        self._stream: Iterator[Any] | None = None  # the last pass's, where it was left
        self._held: list[Any] = []  # read from it, and not yet taken

    def resume(self, batches: Batches, interrupt: DeferredInterrupt) -> None:
        """Begin to read this epoch after its `done` batches. Ctrl-C leaves that undone."""
        stream = self._pass_of(batches)
        if stream is self._stream:
            return
        for skipped in range(self.done):
            is_short = next(stream, _END) is _END
            if interrupt.is_pending:
                return
            if is_short:
                raise InvalidArgumentError(
                    f"epoch {self.epoch} was left after {self.done} batches,"
                    f" but now has only {skipped}"
                )
        self._stream, self._held = stream, []

    def read_ahead(self, count: int) -> int:
        """Hold `count` batches for `take`, or as many as the pass has left, and say how many."""
        for batch in islice(self._stream or (), count - len(self._held)):
            # One by one, so that an error in reading loses none.
            self._held.append(batch if len(self._held) + 1 == count else _snapshot(batch))
        return len(self._held)

    def take(self) -> list[Any]:
        taken, self._held = self._held, []
        return taken

    def can_repeat(self, batches: Batches) -> bool:
        return self._pass_of(batches) is not self._stream

    def _pass_of(self, batches: Batches) -> Iterator[Any]:
        return iter(batches(self.epoch) if callable(batches) else batches)


def _snapshot(feeds: object) -> object:
    """What yielded these may refill their memory for its next batch."""
    if not isinstance(feeds, Mapping):
        return feeds  # the runner refuses it
    return {
        key: np.asarray(value).copy() if hasattr(value, "__array__") else deepcopy(value)
        for key, value in feeds.items()
    }
