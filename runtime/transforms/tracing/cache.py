"""The traces that a function keeps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from ...core import Shape, ledger_of
from ...core.diversion import innermost_variable_scope, variable_scopes
from ...core.locks import new_lock
from ...core.shapes import is_compatible
from .replay import Replay
from .trace import Trace

MAX_TRACES = 64  # of one function, or of one method of one object

Shapes = tuple[Shape, ...]


class Entry:
    """A trace, and all that it depends on besides its arguments."""

    def __init__(
        self,
        shapes: Shapes,
        replay: Replay,
        values_hold: Callable[[Sequence[object]], bool],
        trace: Trace,
    ) -> None:
        self.shapes, self.replay = shapes, replay
        self._values_hold = values_hold
        self._env = trace.env
        self._scope = innermost_variable_scope(trace.env)
        self._entered = variable_scopes.get()  # far quicker to ask for again
        read = ((ledger_of(env).collections.last_writes, name) for env, name in trace.collections)
        self._writes = [(writes, name, writes.get(name)) for writes, name in read]

    def holds(self, roots: Sequence[object]) -> bool:
        """Whether the variable scope, the collections and the Python values are as they were."""
        is_moved = variable_scopes.get() is not self._entered
        if is_moved and innermost_variable_scope(self._env) != self._scope:
            return False
        for writes, name, seen in self._writes:
            if writes.get(name) != seen:
                return False
        return self._values_hold(roots)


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
            if entry.shapes == shapes and entry.holds(roots):
                return entry
        for entry in entries:
            is_wider = entry.shapes != shapes and all(map(is_compatible, shapes, entry.shapes))
            if is_wider and entry.holds(roots):
                return entry
        return None

    def other_shapes(self, key: Hashable, roots: Sequence[object]) -> list[Shapes]:
        """Those of the traces that would serve a call, but for its sizes."""
        return [each.shapes for each in self._entries.get(key, ()) if each.holds(roots)]

    def add(self, key: Hashable, entry: Entry) -> None:
        self._entries[key] = (entry, *self._entries.get(key, ()))
        self._order.append(key)
        if len(self._order) > MAX_TRACES:
            oldest = self._order.pop(0)
            self._entries[oldest] = self._entries[oldest][:-1]
            if not self._entries[oldest]:
                del self._entries[oldest]
                self.needs_sizes.discard(oldest)
