"""An environment's named lists of values. The kinds of key are in `state.collections`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Element = TypeVar("Element")
Given = TypeVar("Given", contravariant=True)


class Collections:
    """Distinct values in the order added, by the names of their keys."""

    def __init__(self) -> None:
        # Each value stands behind a function, which gives None for one that is gone.
        self._lists: dict[str, dict[Hashable, Callable[[], Any]]] = {}
        self.write_count = 0
        self.last_writes: dict[str, int] = {}  # `write_count` as each list last changed
        # Hears of each new value, with the collection's name, and may refuse it.
        self.before_add: Callable[[str, Any], None] = lambda name, value: None

    def names(self) -> list[str]:
        return [name for name, entries in self._lists.copy().items() if entries]

    def get(self, name: str) -> list[Any]:
        values = (load() for load in self._lists.get(name, {}).copy().values())
        return [value for value in values if value is not None]

    def add(self, name: str, value: Hashable) -> None:
        identity = weakref.ref(value) if type(value).__weakrefoffset__ else value  # as below
        self._announce(name, identity, value)
        self._entries(name)[identity] = lambda: value

    def add_weakly(self, name: str, variable: Hashable) -> None:
        """List a variable for as long as something else keeps it."""
        self._announce(name, weakref.ref(variable), variable)
        entries = self._entries(name)
        reference = weakref.ref(variable, lambda dead: entries.pop(dead, None))
        entries.setdefault(reference, reference)

    def add_computed(self, name: str, compute: Callable[[], Any]) -> None:
        """List what `compute` gives each time that the collection is read."""
        self._entries(name)[compute] = compute

    def clear(self, name: str) -> None:
        self._entries(name).clear()

    @contextmanager
    def restored_on_failure(self) -> Iterator[None]:
        """A block whose changes are undone if it fails."""
        before = {name: entries.copy() for name, entries in self._lists.items()}, self.write_count
        try:
            yield
        except BaseException:
            self._lists, self.write_count = before
            raise

    def _announce(self, name: str, identity: Hashable, value: object) -> None:
        if identity not in self._lists.get(name, ()):
            self.before_add(name, value)

    def _entries(self, name: str) -> dict[Hashable, Callable[[], Any]]:
        self.write_count += 1
        self.last_writes[name] = self.write_count
        return self._lists.setdefault(name, {})
