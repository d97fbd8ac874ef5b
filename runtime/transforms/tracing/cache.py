"""The traces that a function keeps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...core import Shape
from ...core.locks import new_lock
from ...core.shape_rules import is_compatible
from .assumptions import Assumptions
from .replay import Replay

MAX_TRACES = 64  # of one function, or of one method of one object

Shapes = tuple[Shape, ...]


class Entry(NamedTuple):
    shapes: Shapes
    assumptions: Assumptions
    replay: Replay


class Cache:
    """A bounded set of traces, by the keys of their arguments. The oldest goes first."""

    def __init__(self) -> None:
        # Newest first. Each tuple is replaced and never changed, so readers hold no lock.
        self._entries: dict[Hashable, tuple[Entry, ...]] = {}
        self._order: list[Hashable] = []
        self.needs_sizes: set[Hashable] = set()  # the keys whose Python uses sizes that vary
        self.trace_count = 0
        self.lock = new_lock()

    def find(self, key: Hashable, shapes: Shapes, roots: Sequence[object]) -> Entry | None:
        entries = self._entries.get(key, ())
        for entry in entries:
            if entry.shapes == shapes and entry.assumptions.hold(roots):
                return entry
        for entry in entries:
            is_wider = entry.shapes != shapes and all(map(is_compatible, shapes, entry.shapes))
            if is_wider and entry.assumptions.hold(roots):
                return entry
        return None

    def other_shapes(self, key: Hashable, roots: Sequence[object]) -> list[Shapes]:
        """Those of the traces that would serve a call, but for its sizes."""
        return [each.shapes for each in self._entries.get(key, ()) if each.assumptions.hold(roots)]

    def add(self, key: Hashable, entry: Entry) -> None:
        self._entries[key] = (entry, *self._entries.get(key, ()))
        self._order.append(key)
        if len(self._order) > MAX_TRACES:
            oldest = self._order.pop(0)
            self._entries[oldest] = self._entries[oldest][:-1]
            if not self._entries[oldest]:
                del self._entries[oldest]
                self.needs_sizes.discard(oldest)
