"""What the runs of one session share: its variables' values, and memory to work in."""

from __future__ import annotations

from collections.abc import Iterable

from ..core import FailedPreconditionError, Operation
from ..core.conversion import new_storage
from ..core.dtypes import Array, as_dtype


def not_initialised(name: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"variable {name!r} is not initialised; run its initializer first"
    )


class Arena:
    """Memory that one run at a time works in."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = new_storage((size,), as_dtype("uint8"))
        self.address: int = self._memory.ctypes.data


class State:
    def __init__(self) -> None:
        self.variables: dict[Operation, Array] = {}
        self.finished: set[Operation] = set()  # the initializers that have run
        self.idle_arenas: list[Arena] = []

    def storage(self, handle: Operation) -> Array:
        """The memory of a variable, which must have some."""
        if handle not in self.variables:
            raise not_initialised(handle.name)
        return self.variables[handle]

    def skip(self, initializers: Iterable[Operation]) -> None:
        """Count these as run. A node that they need still runs for what else needs its value."""
        pending = list(initializers)
        while pending:
            node = pending.pop()
            if node.env.is_initializer(node) and node not in self.finished:
                self.finished.add(node)
                pending += (each.op for each in node.inputs if not each.op.op_def.is_update)

    def take_arena(self, size: int) -> Arena:
        try:
            arena = self.idle_arenas.pop()
        except IndexError:
            return Arena(size)
        return arena if arena.size >= size else Arena(max(size, arena.size + arena.size // 4))
