"""The loop's place in its data."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sized
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np

from ...core import InvalidArgumentError
from .checksums import Mark
from .interrupts import DeferredInterrupt

Batches = Iterable[Any] | Callable[[int], Iterable[Any]]

_NO_BATCHES = Mark()
_log = logging.getLogger("opwright")


class Cursor:
    """Reads one pass. `mark` stands for the batches that it has counted."""

    def __init__(self, data: Iterable[Any] = (), mark: Mark = _NO_BATCHES) -> None:
        self.stream = iter(data)
        self.held: list[Any] = []  # read, and not yet taken
        self._mark = self._mark_with_taken = mark
        # A list keeps its batches, so their checksums can wait until the position is stored.
        self._is_lazy = type(data) in (list, tuple)
        self._unmarked: list[Any] = []

    @property
    def mark(self) -> Mark:
        self._mark, self._unmarked = self._mark.adding(self._unmarked), []
        return self._mark

    def read_ahead(self, count: int) -> int:
        """Hold `count` batches, or as many as the pass has left, and say how many."""
        if self.held and len(self.held) < count:
            self.held[-1] = _snapshot(self.held[-1])
        for batch in islice(self.stream, max(0, count - len(self.held))):
            # One by one, so that an error in reading loses none.
            self.held.append(batch if len(self.held) + 1 == count else _snapshot(batch))
        return len(self.held)

    def take(self) -> list[Any]:
        taken, self.held = self.held, []
        if not self._is_lazy:  # now, since the step may change them
            self._mark_with_taken = self._mark.adding(taken)
        return taken

    def count(self, taken: list[Any]) -> None:
        if self._is_lazy:
            self._unmarked += taken
        else:
            self._mark = self._mark_with_taken

    def starts_unlike(self, mark: Mark) -> bool:
        return bool(self.read_ahead(1)) and Mark().adding(self.held[:1]).first != mark.first

    def skip(self, count: int, interrupt: DeferredInterrupt) -> None:
        for _ in range(count):
            if interrupt.is_pending or not self.read_ahead(1):
                return
            self.count(self.take())


class Passes:
    """`done` batches of `epoch` have been trained on. Only those very batches are ever skipped."""

    def __init__(self) -> None:
        self.epoch = self.done = 0
        self.cursor = Cursor()  # the last that was opened, where it was left
        self._trained = Cursor()  # the last that gave a step its batches
        # For an asynchronous step, the marks before and after its batch.
        self.unsettled: list[tuple[Mark, Mark]] = []  # since no step was last under way
        self.ahead: dict[int, tuple[Mark, Mark]] = {}  # by position: those that overtook a failure

    @property
    def mark(self) -> Mark:
        """That of this epoch's `done` batches, or if there are none, that of the last epoch."""
        return self._trained.mark

    @property
    def is_overtaken(self) -> bool:
        """Whether the variables hold batches beyond `done`, of which no checkpoint could tell."""
        return any(position >= self.done for position in self.ahead)

    def move_to(self, epoch: int, done: int, mark: Mark) -> None:
        if (epoch, done, mark) != (self.epoch, self.done, self.mark):
            self.epoch, self.done, self._trained = epoch, done, Cursor(mark=mark)

    def advance(self, taken: list[Any], *, is_settled: bool = True) -> None:
        """Count what `cursor.take` gave as done, for good unless its step is still under way."""
        before = None if is_settled else self.cursor.mark
        self.cursor.count(taken)
        self.done, self._trained = self.done + len(taken), self.cursor
        if before is not None:
            self.unsettled.append((before, self.cursor.mark))

    def go_back(self, failed: list[int]) -> None:
        """Return to the first of these unsettled steps, and remember the later ones that landed."""
        if failed:
            first = self.unsettled[failed[0]][0]
            landed = (self.unsettled[at] for at in range(failed[0], 0) if at not in failed)
            self.ahead |= {marks[0].size: marks for marks in landed}
            self.move_to(self.epoch, first.size, first)

    def has_landed(self, taken: list[Any]) -> bool:
        """Whether the next batches overtook a failure, and so must not be applied again."""
        marks = self.ahead.get(self.done)
        return marks is not None and marks[0].adding(taken) == marks[1]

    def resume(self, batches: Batches, interrupt: DeferredInterrupt) -> None:
        """Begin to read this epoch after the batches that are done. Ctrl-C leaves that undone."""
        self._open(batches, self.epoch, may_go_on=self.done > 0)
        if not self.done or self.cursor is self._trained:
            return
        if self.mark.size != self.done:
            _log.warning("nothing says which batches are done; skipping the first %d", self.done)
        if not self._skip_trained(batches, self.epoch, self.done, interrupt):
            _log.warning("epoch %d starts over: its batches or their order differ", self.epoch)
            self.done = 0

    def has_new(self, batches: Batches, interrupt: DeferredInterrupt) -> bool:
        """Whether these are not the newest pass's batches. The cursor is then at the new ones."""
        epoch, count = self._newest_epoch, self.mark.size
        if not count:
            _log.warning("nothing says whether these batches are new; training on none of them")
            return False
        self._open(batches, epoch, may_go_on=True)
        if self.cursor is self._trained or self._skip_trained(batches, epoch, count, interrupt):
            is_whole = not (self.done or interrupt.is_pending)
            return is_whole and self.cursor.read_ahead(1) > 0
        return True

    def seem_new(self, batches: Batches) -> bool:
        """The same, going only by how many they are and by the first."""
        if not self.mark.size:
            return False
        if not self.done and isinstance(batches, Sized) and len(batches) != self.mark.size:
            return True
        self._open(batches, self._newest_epoch, may_go_on=True)
        return self.cursor is not self._trained and self.cursor.starts_unlike(self.mark)

    @property
    def _newest_epoch(self) -> int:
        return self.epoch if self.done else max(0, self.epoch - 1)

    def can_repeat(self, batches: Batches) -> bool:
        return iter(_pass_of(batches, self.epoch)) is not self.cursor.stream

    def _open(self, batches: Batches, epoch: int, *, may_go_on: bool) -> bool:
        """Say whether the pass is read afresh, which an iterator that was read before is not."""
        last, self.cursor = self.cursor, Cursor(_pass_of(batches, epoch))
        if self.cursor.stream is not last.stream:
            return True
        if may_go_on and last is self._trained:
            self.cursor = last
        self.cursor.held = last.held
        return False

    def _skip_trained(
        self, batches: Batches, epoch: int, count: int, interrupt: DeferredInterrupt
    ) -> bool:
        """Move the cursor past the `count` batches of `mark`. If it has others, to its start."""
        mark, cursor = self.mark, self.cursor
        is_known = mark.size == count  # as it is not in a checkpoint of release 0.1
        if is_known and cursor.starts_unlike(mark):
            return False
        cursor.skip(count, interrupt)
        found = cursor.mark.size
        if cursor.mark == mark or (found == count and not is_known):
            self._trained = cursor
        if cursor is self._trained or interrupt.is_pending:
            return True
        if found and self._open(batches, epoch, may_go_on=False):
            return False
        raise InvalidArgumentError(
            f"epoch {epoch} was left after {count} batches, but now has"
            f" {f'only {found}' if found < count else 'others'}, and an iterator cannot be read"
            " again; give a list, or a function of the epoch"
        )


def _pass_of(batches: Batches, epoch: int) -> Iterable[Any]:
    return batches(epoch) if callable(batches) else batches


def _snapshot(feeds: object) -> object:
    """What yielded these may refill their memory for its next batch."""
    if not isinstance(feeds, Mapping):
        return feeds  # the runner refuses it
    return {
        key: np.asarray(value).copy() if hasattr(value, "__array__") else deepcopy(value)
        for key, value in feeds.items()
    }
