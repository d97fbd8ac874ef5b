"""Tells whether a variable's memory has changed since it was read."""

from __future__ import annotations

from weakref import WeakValueDictionary

import numpy as np

from .dtypes import Array

_MAX_WATCHED_BYTES = 1 << 20  # a table is too large to compare at each lookup


class Version:
    """Counts the changes of one buffer. Each update adds to `count`."""

    __slots__ = ("count", "_is_read", "_owner", "_bytes", "__weakref__")

    def __init__(self) -> None:
        self.count = 0
        self._is_read = False
        self._owner: Array | None = None  # of the buffer, once that is lent
        self._bytes = b""

    def current(self) -> int:
        """`count`, after a look for what others than ops have written."""
        self._is_read = True
        if self._owner is not None and (now := _watched_bytes(self._owner)) != self._bytes:
            self._bytes = now
            self.count += 1
        return self.count

    def lend(self, array: Array) -> None:
        """Hear that code which is not an op can write the buffer, in which `array` lies."""
        if self._owner is None:
            self._owner = owner_of(array)
            lent[id(self._owner)] = self
            if self._is_read:
                self._bytes = _watched_bytes(self._owner)


# By the id of the array that owns it, the memory that an update can reach without its variable.
lent: WeakValueDictionary[int, Version] = WeakValueDictionary()


def lent_version(array: Array) -> Version | None:
    """The version of the buffer that `array` lies in, if that is lent."""
    return lent.get(id(owner_of(array))) if lent else None


def owner_of(array: Array) -> Array:
    """The last array in the chain of views."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _watched_bytes(owner: Array) -> bytes:
    return owner.tobytes() if owner.nbytes <= _MAX_WATCHED_BYTES else b""
