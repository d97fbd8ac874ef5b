"""A `for` as a scan: which names are state and which are sequences, in its body and after it."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from ..ir import arrays
from ..ir.dtypes import BOOL, WEAK_INT, DType
from ..ir.elementwise import common_type
from ..ir.nodes import ARANGE, LAST, Axis, Invalid, Node, Scan
from .axes import AxisExpressions
from .values import Names, Shaped, Unusable

MAX_NESTED_LOOPS = 4


class StateType(NamedTuple):
    dtype: DType
    axes: frozenset[Axis]  # without that of its loop

    def holding(self, value: Shaped, axis: Axis) -> StateType:
        return StateType(common_type(self.dtype, value.node.type), self.axes | value.axes - {axis})


def narrowest(value: Shaped) -> Shaped:
    """A plain 0 or 1 may stand for a bool, which any number that it meets widens again."""
    node = value.node
    is_bit = node.type is WEAK_INT and (node.is_const(0) or node.is_const(1))
    return Shaped(value.node.builder.const(node.value, BOOL), value.axes) if is_bit else value


def direction(loop: ast.For, here: AxisExpressions) -> tuple[Axis, bool]:
    """The axis of `loop`, and whether it is reversed."""
    if loop.orelse:
        raise Invalid("a loop has no 'else'")
    if len(here.loops) == MAX_NESTED_LOOPS:
        raise Invalid(f"loops nest at most {MAX_NESTED_LOOPS} deep")
    steps, is_reversed = loop.iter, False
    match steps:
        case ast.Call(ast.Name("reversed"), [inner], []):
            steps, is_reversed = inner, True
    node = here.lower(steps).node
    if node.op != ARANGE:
        message = "a loop runs along an axis; write arange(t) or reversed(arange(t))"
        raise here.mistake(loop.iter, message)
    if any(node.value == axis for axis, _ in here.loops):
        message = f"this is inside a loop along '{node.value}'; name a second axis in 'dims'"
        raise here.mistake(loop.iter, message)
    return node.value, is_reversed


class Loop:
    """`types` has what the states are known to hold from earlier attempts, and may grow."""

    def __init__(
        self, axis: Axis, is_reversed: bool, starts: dict[str, Shaped], types: dict[str, StateType]
    ) -> None:
        self.axis, self.starts, self.types = axis, starts, types
        self.carries: dict[str, Shaped] = {}
        for name, start in starts.items():
            known = types.get(name) or StateType(start.node.type, start.axes)
            types[name] = dtype, axes = known.holding(start, axis)
            carry = arrays.carry(start.node.builder, dtype, axes | {axis})
            self.carries[name] = Shaped(carry, carry.axes)
        self.scan = Scan(axis, is_reversed, tuple(each.node for each in self.carries.values()))

    def grow(self, ends: Names) -> bool:
        """Whether the body gave a state more axes, or a wider type, than it was lowered with."""
        before = dict(self.types)
        for name in self.carries:
            if isinstance(end := ends[name], Shaped):
                self.types[name] = self.types[name].holding(end, self.axis)
        return self.types != before

    def results(self, ends: Names, assigned: Iterable[str]) -> Names:
        """The names after the loop, given their values at the end of its body."""
        after = {name: ends[name] for name in assigned}
        values = {name: end for name, end in after.items() if isinstance(end, Shaped)}
        if not values.keys() >= self.starts.keys():
            lost = next(after[name] for name in self.starts if name not in values)
            return dict.fromkeys(after, lost)
        nexts = [values.pop(name).node for name in self.starts]
        nodes: list[Node] = [value.node for value in values.values()]
        if self.starts:
            scan = arrays.scan(self.scan, [s.node for s in self.starts.values()], nexts)
            nodes = arrays.sequences(scan, nodes)
            for number, name in enumerate(self.starts):
                after[name] = Shaped(arrays.state(LAST, scan, number), self.types[name].axes)
        for (name, value), node in zip(values.items(), nodes, strict=True):
            after[name] = Shaped(node, value.axes | {self.axis})
        return after


def unclear(name: str, axis: Axis) -> Unusable:
    return Unusable(
        f"'{name}' is assigned in a loop, but starts with the axis '{axis}' of that loop; start a "
        f"state from one position, as in e[{{{axis}: 0}}], or use a new name in the body"
    )


def unassigned(name: str) -> Unusable:
    return Unusable(
        f"'{name}' is read before the loop's body assigns it; to carry it from step to step, "
        f"assign it before the loop, as in '{name} = 0'"
    )


def repeated(name: str, axis: Axis) -> str:
    return (
        f"'{name}' is assigned before this loop too, so it is state, and its last value fills all "
        f"of '{axis}'; to keep every step, give the state another name, and write '{name} = h'"
    )
