"""Keeps training steps whole: against a save or a restore and, if asked, against each other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock, local
from typing import Any
from weakref import WeakSet

from .errors import FailedPreconditionError
from .locks import new_lock

LOCKED_STEPS = "locked_steps"  # the collection of a graph's ops whose runs must take turns


class StepGate:
    """Guards the variables of one `Session` or `EagerSession`.

    Each thread holds a lock of its own for a step, so steps never wait for each other, and a pause
    takes them all.
    """

    def __init__(self) -> None:
        self._thread = local()
        self._locks: WeakSet[Any] = WeakSet()
        self._entrance = new_lock()
        self._turn = new_lock()
        self._is_pausing = False

    def step(self) -> RLock:
        """A block that changes variables. Such blocks may nest, and overlap with other threads'."""
        try:
            lock: Any = self._thread.lock
        except AttributeError:
            with self._entrance:
                lock = self._thread.lock = new_lock()
                self._locks.add(lock)
        if self._is_pausing and not lock._is_owned():
            # Locks are not fair: a busy thread would take its own again before the pause could.
            with self._entrance:
                pass
        return lock  # type: ignore[no-any-return]

    @contextmanager
    def locked_step(self) -> Iterator[None]:
        """A step that no other locked step overlaps."""
        with self.step(), self._turn:
            yield

    @contextmanager
    def paused(self, caller: str) -> Iterator[None]:
        """A block that waits for other threads' steps to end, and during which none begins."""
        own: Any = self.step()
        if own._is_owned():
            raise FailedPreconditionError(
                f"{caller} was called in the middle of this thread's own training step or save,"
                " as from a signal handler or an optimizer's hook; call it between steps"
            )
        with self._entrance, ExitStack() as held:
            self._is_pausing = True
            try:
                for lock in list(self._locks):
                    held.enter_context(lock)
                yield
            finally:
                self._is_pausing = False
