"""An environment's named lists of values. The kinds of key are in `state.kinds`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any

from .journal import Journal


class Collections:
    """Distinct values in the order added, by the names of their keys."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # Each value stands behind a function, which gives None for one that is gone.
        self._lists: dict[str, dict[Hashable, Callable[[], Any]]] = {}
        self.last_writes: dict[str, int] = {}  # a count of each list's changes
        # Hears of each new value, with the collection's name, and may refuse it.
        self.before_add: Callable[[str, Any], None] = lambda name, value: None

    def names(self) -> list[str]:
        return [name for name, entries in self._lists.copy().items() if entries]

    def get(self, name: str) -> list[Any]:
        values = (load() for load in self._lists.get(name, {}).copy().values())
        return [value for value in values if value is not None]

    def add(self, name: str, value: Hashable) -> None:
        identity = weakref.ref(value) if type(value).__weakrefoffset__ else value  # as below
        self._add(name, identity, value)[identity] = lambda: value

    def add_weakly(self, name: str, variable: Hashable) -> None:
        """List a variable for as long as something else keeps it."""
        entries = self._add(name, weakref.ref(variable), variable)
        reference = weakref.ref(variable, lambda dead: entries.pop(dead, None))
        entries.setdefault(reference, reference)

    def add_computed(self, name: str, compute: Callable[[], Any]) -> None:
        """List what `compute` gives each time that the collection is read."""
        self._add(name, compute, compute)[compute] = compute

    def clear(self, name: str) -> None:
        entries = self._entries(name)
        self._journal.on_failure(entries.update, entries.copy())
        entries.clear()

    def _add(self, name: str, identity: Hashable, value: object) -> dict[Hashable, Any]:
        """The entries that `value` may now join."""
        if identity not in self._lists.get(name, ()):
            self.before_add(name, value)
            self._journal.on_failure(lambda: self._entries(name).pop(identity, None))
        return self._entries(name)

    def _entries(self, name: str) -> dict[Hashable, Callable[[], Any]]:
        self.last_writes[name] = self.last_writes.get(name, 0) + 1
        return self._lists.setdefault(name, {})
