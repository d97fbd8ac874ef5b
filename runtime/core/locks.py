"""Locks that a forked child can take, although the threads that held them did not come along."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

_Value = TypeVar("_Value")
_locks: WeakSet[Any] = WeakSet()


def new_lock() -> threading.RLock:
    """A reentrant lock. In a forked child it is free, unless the thread that forked holds it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class cached_property(functools.cached_property[_Value]):
    """Python 3.11's takes a lock, which all instances share."""

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        super().__init__(function)
        self.lock = new_lock()


def _free_abandoned_locks() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # as `logging` does for its own


os.register_at_fork(after_in_child=_free_abandoned_locks)
