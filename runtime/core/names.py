"""Legal and unique names."""

from __future__ import annotations

import re

from .errors import InvalidArgumentError
from .journal import Journal
from .locks import new_lock

_SEGMENT = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-]*")


def is_valid_op_name(name: object) -> bool:
    return isinstance(name, str) and _SEGMENT.fullmatch(name) is not None


def check_name(name: str, *, allow_slashes: bool = False) -> str:
    segments = name.split("/") if allow_slashes and isinstance(name, str) else [name]
    if not all(map(is_valid_op_name, segments)):
        joined = ", or several such joined by '/'" if allow_slashes else ""
        raise InvalidArgumentError(f"the name {name!r} must match {_SEGMENT.pattern}{joined}")
    return name


class NameTable:
    """The full names in use. `a`, `a_1` ... `a_9` are one entry, so a loop does not grow it."""

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        self._counts: dict[str, int] = {}  # how many of base, base_1, base_2 ... are taken
        self._lock = new_lock()

    def reserve(self, base: str) -> str:
        """Take the first of `base`, `base_1`, `base_2` ... that is free."""
        with self._lock:
            count = self._counts.get(base, 0)
            while self._is_taken(_numbered(base, count)):
                count += 1
            return self._take(base, count)

    def claim(self, name: str) -> None:
        """Take exactly `name`, if it is not taken yet."""
        with self._lock:
            if not self._is_taken(name):
                self._take(name, 0)

    def release(self, base: str, name: str) -> None:
        """Undo the `reserve(base)` that gave `name`, unless another has followed it."""
        with self._lock:
            if _numbered(base, self._counts[base] - 1) == name:
                self._counts[base] -= 1

    def _take(self, base: str, count: int) -> str:
        self._counts[base], name = count + 1, _numbered(base, count)
        if self._journal is not None:
            self._journal.on_failure(self.release, base, name)
        return name

    def _is_taken(self, name: str) -> bool:
        if self._counts.get(name):
            return True
        base, _, suffix = name.rpartition("_")
        is_numbered = suffix.isdecimal() and not suffix.startswith("0")
        return is_numbered and int(suffix) < self._counts.get(base, 0)


def _numbered(base: str, count: int) -> str:
    return f"{base}_{count}" if count else base
