"""All that a trace depends on besides its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...core import ledger_of
from ...core.diversion import innermost_variable_scope, variable_scopes
from .trace import Trace


class Assumptions:
    """The Python values that were read, the variable scope, and the collections."""

    def __init__(self, values_hold: Callable[[Sequence[object]], bool], trace: Trace) -> None:
        self._values_hold = values_hold
        self._env = trace.env
        self._scope = innermost_variable_scope(trace.env)
        self._entered = variable_scopes.get()  # far quicker to ask for again
        self._writes = [
            (
                ledger_of(env).collections.last_writes,
                name,
                ledger_of(env).collections.last_writes.get(name),
            )
            for env, name in trace.collections
        ]

    def hold(self, roots: Sequence[object]) -> bool:
        is_moved = variable_scopes.get() is not self._entered
        if is_moved and innermost_variable_scope(self._env) != self._scope:
            return False
        for writes, name, seen in self._writes:
            if writes.get(name) != seen:
                return False
        return self._values_hold(roots)
