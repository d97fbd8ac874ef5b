"""Makes a block change an environment wholly or not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import local
from typing import Any

_Calls = list[tuple[Callable[..., object], tuple[Any, ...]]]


class Journal(local):
    """Whatever changes an environment says here how to undo that. Each thread has its own notes."""

    _notes: tuple[_Calls, _Calls] | None = None  # for a failure and a success, within a transaction

    def on_failure(self, undo: Callable[..., object], *arguments: object) -> None:
        if self._notes:
            self._notes[0].append((undo, arguments))

    def on_success(self, finish: Callable[..., object], *arguments: object) -> None:
        """Put off what cannot be undone until the outermost transaction has ended."""
        if self._notes:
            self._notes[1].append((finish, arguments))
        else:
            finish(*arguments)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        outer = self._notes
        undos, finishes = self._notes = [], []
        try:
            yield
        except BaseException:
            self._notes = None
            for undo, arguments in reversed(undos):
                undo(*arguments)
            raise
        finally:
            self._notes = outer
        if outer:
            outer[0].extend(undos)
        for finish, arguments in finishes:
            self.on_success(finish, *arguments)
