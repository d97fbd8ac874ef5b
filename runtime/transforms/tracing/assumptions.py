"""All that a trace depends on besides its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...state.variables import VariableScope
from ...state.variables.scopes import scope_token
from .trace import Trace


class Assumptions:
    """The Python values that were read, the variable scope, and the collections."""

    def __init__(self, values_hold: Callable[[Sequence[object]], bool], trace: Trace) -> None:
        self._values_hold = values_hold
        self._env = trace.env
        self._scope = VariableScope.current(trace.env)
        self._scope_token = scope_token()
        self._writes = [
            (env._collections.last_writes, name, env._collections.last_writes.get(name))
            for env, name in trace.collections
        ]

    def hold(self, roots: Sequence[object]) -> bool:
        if scope_token() is not self._scope_token:
            scope = VariableScope.current(self._env)
            # Each entry into a scope numbers the names of ops anew, which changes no result.
            if replace(self._scope, name_scope=scope.name_scope) != scope:
                return False
        for writes, name, seen in self._writes:
            if writes.get(name) != seen:
                return False
        return self._values_hold(roots)
