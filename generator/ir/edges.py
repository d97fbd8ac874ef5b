"""Positions that are clamped, mirrored or wrapped at an edge, as a choice between plain ones.

`x[{t: max(arange(t) - 1, 0)}]` then reads whole vectors, and its gradient needs no scatter.
"""

from __future__ import annotations

from collections.abc import Collection

from .affine import affine, minus, plus
from .arrays import positions_of, subscript, substitute
from .elementwise import apply, convert, select
from .nodes import ARANGE, CONST, CONVERT, READ, SELECT, SUBSCRIPT, Axis, Node, reachable
from .subscripts import Tensors

_MOST_BENDS = 2
_PLAIN = {ARANGE, CONVERT, SELECT, "add", "sub", "neg", "min", "max", "abs", "floordiv", "mod"}
_PLAIN |= {"lt", "le", "gt", "ge"}


def split_edges(roots: Collection[Node], tensors: Tensors) -> list[Node]:
    sizes = {axis for shape in tensors.shapes for axis in shape}

    def split(node: Node) -> Node:
        if node.op != SUBSCRIPT or node.type.kind != "float":
            return node
        source, positions = node.args[0], positions_of(node)
        # Along the other axes of a window, each position picks a whole row.
        last = [*positions] if len(positions) == 1 else tensors.laid_out(source.axes)
        if not last or last[-1] not in positions:
            return node
        axis, position = last[-1], positions[last[-1]]
        if not _cannot_wrap(position, sizes | position.axes):
            return node

        def pick(to: Node, bends: int) -> Node | None:
            if _is_straight(to, axis):
                return subscript(source, {**positions, axis: to})
            found = ((each, _sides(each, axis)) for each in reachable([to]) if bends)
            for bend, sides in found:
                if sides:
                    test, *ends = sides
                    a, b = (pick(substitute([to], {bend: e})[0], bends - 1) for e in ends)
                    return a and b and select(test, a, b)
            return None

        return (axis in position.axes and pick(position, _MOST_BENDS)) or node

    return substitute(roots, {}, split)


def _cannot_wrap(position: Node, sizes: set[Axis]) -> bool:
    """Whether it is made of sizes, positions and small numbers, so that it cannot wrap around."""

    def is_modest(node: Node) -> bool:
        if node.op == "mul":
            return any(arg.op == CONST and abs(arg.value) <= 2 for arg in node.args)
        if node.op == CONST:
            return bool(abs(node.value) < 2**16)
        return node.value in sizes and not node.axes if node.op == READ else node.op in _PLAIN

    return all(n.type.name in ("int64", "bool") and is_modest(n) for n in reachable([position]))


def _is_straight(position: Node, axis: Axis) -> bool:
    form = affine(position, axis)
    return bool(form and form.step.op == CONST)


def _sides(node: Node, axis: Axis) -> tuple[Node, Node, Node] | None:
    """If it bends along `axis`: a condition, and what it is where that holds and elsewhere."""
    if axis not in node.axes:
        return None
    if node.op == SELECT:
        return node.args[0], node.args[1], node.args[2]
    if not all(_is_straight(arg, axis) for arg in node.args):
        return None
    builder = node.builder
    zero, size = builder.const(0, node.type), convert(builder.size(axis), node.type)
    if node.op in ("min", "max"):
        a, b = node.args
        return apply("le" if node.op == "min" else "ge", a, b), a, b
    if node.op == "abs":
        return apply("ge", node.args[0], zero), node.args[0], minus(zero, node.args[0])
    form = affine(node.args[0], axis) if node.op == "mod" else None
    if form and form.step.is_const(1) and node.args[1] is size:
        period = apply("max", size, 1)
        moved = plus(builder.arange(axis), apply("mod", form.offset, period))
        return apply("lt", moved, size), moved, minus(moved, size)
    return None
