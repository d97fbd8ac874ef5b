"""All that a trace depends on besides its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..variables import VariableScope
from .trace import Trace
from .watch import Watch


class Assumptions:
    """The Python values that were read, the variable scope, and the collections."""

    def __init__(self, watch: Watch, trace: Trace) -> None:
        self.watch = watch
        self._env = trace.env
        self._scope = VariableScope.current(trace.env)
        self._writes = [
            (env._collections.last_writes, name, env._collections.last_writes.get(name))
            for env, name in trace.collections
        ]

    def hold(self, roots: Sequence[object]) -> bool:
        scope = VariableScope.current(self._env)
        # Each entry into a scope numbers the names of ops anew, which changes no result.
        if scope is not self._scope and replace(self._scope, name_scope=scope.name_scope) != scope:
            return False
        for writes, name, seen in self._writes:
            if writes.get(name) != seen:
                return False
        return self.watch.holds(roots)
