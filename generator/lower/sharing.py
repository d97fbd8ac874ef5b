"""Instances of a kernel that one function can serve, since it only moves their elements."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..ir.dtypes import BOOL
from ..ir.nodes import CONST, READ, SELECT, SUBSCRIPT, Node
from .program import Instance

_MOVED = {READ: slice(0), CONST: slice(0), SELECT: slice(1, 3), SUBSCRIPT: slice(1)}  # arguments


def served_by(instances: Sequence[Instance]) -> list[int]:
    """For each, the position of the one whose code it runs: the last that is the same in bits."""
    keys = list(map(_key, instances))
    last = {key: position for position, key in enumerate(keys)}
    return [last[key] for key in keys]


def _key(instance: Instance) -> Hashable:
    nodes = instance.nodes
    numbers = {node: number for number, node in enumerate(nodes)}
    typed = {node for fault in instance.faults for node in fault.nodes}
    for node in reversed(nodes):
        if not _is_bits(node):
            typed.add(node)
        places = range(len(node.args))
        moved = () if node in typed else places[_MOVED[node.op]]
        typed.update(node.args[place] for place in places if place not in moved)

    def described(node: Node) -> Hashable:
        value = None if node.op == CONST and node not in typed else repr(node.value)
        dtype = node.type if node in typed else node.type.bits
        return node.op, value, dtype, node.axes, tuple(numbers[arg] for arg in node.args)

    return (
        tuple(dtype.bits for dtype in instance.context.types.values()),
        tuple(map(described, nodes)),
        tuple((name, numbers[node]) for name, node in instance.results.items()),
        tuple((fault.message, *map(numbers.get, fault.nodes)) for fault in instance.faults),
    )


def _is_bits(node: Node) -> bool:
    """Whether its bits follow from those of its arguments. A bool is made 0 or 1 as it is read."""
    is_zero = node.op == CONST and repr(node.value) in ("0", "0.0")
    return node.type is not BOOL and node.op in _MOVED and (node.op != CONST or is_zero)
