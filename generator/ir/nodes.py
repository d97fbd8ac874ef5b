"""The expression graph. A `Builder` makes the nodes, so equal expressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from .dtypes import DType


class Level(IntEnum):
    """How often a value changes. It spreads to finer levels, never to coarser ones."""

    CALL = 0
    ROW = 1
    ELEMENT = 2

    def __str__(self) -> str:
        return f"per {self.name.lower()}"


# The operations that are not primitives.
CONST = "const"  # `value` is the number
READ = "read"  # `value` names an input, an attribute or a dimension
ARANGE = "arange"  # the position in the row
CONVERT = "convert"
SELECT = "select"  # args: condition, if true, if false


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple[Node, ...] = field(repr=False)
    type: DType
    level: Level
    value: Any
    index: int  # greater than that of every argument

    def is_const(self, value: object) -> bool:
        return self.op == CONST and bool(self.value == value)


def reachable(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The nodes that `roots` need, arguments first. What lies behind `stop` is left out."""
    found = set(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        for arg in () if stop(node) else node.args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda node: node.index)


def names_read(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.op == READ}
