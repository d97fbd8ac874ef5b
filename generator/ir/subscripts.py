"""Moves subscripts towards the tensors, so that nothing large is computed only to be picked from.

`apart[{n: nearest}]` then costs a distance for each neighbour, in its gradient too.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass

from .arrays import (
    argsort,
    compares_floats,
    positions_of,
    rebuild,
    reduce,
    rewrite,
    subscript,
    substitute,
    unused_axis,
)
from .nodes import ARANGE, ARGSORT, REDUCE, SUBSCRIPT, Axis, Node, axes_of, in_order, reachable
from .primitives import cost_of

_CHEAP = 4


@dataclass(frozen=True)
class Tensors:
    """The axes of each tensor of an op, which say what may be stored whole."""

    shapes: tuple[tuple[Axis, ...], ...]
    bounds: tuple[tuple[Axis, Axis], ...] = ()  # an axis, and one that is about as long, or longer

    def can_hold(self, axes: Collection[Axis]) -> bool:
        """Whether a value with `axes` is no larger than one of them."""
        return self.laid_out(axes) is not None

    def laid_out(self, axes: Collection[Axis]) -> tuple[Axis, ...] | None:
        """`axes` in the order of the smallest tensor that is as large as they are."""
        longer = {axis: self._at_least(axis) for axis in sorted(axes)}
        for shape in sorted([(), *self.shapes], key=len):
            placed: dict[Axis, Axis] = {}
            for axis in sorted(longer, key=lambda axis: axis not in shape):
                if place := next((a for a in longer[axis] if a in shape and a not in placed), None):
                    placed[place] = axis
            if len(placed) == len(longer):
                return tuple(placed[place] for place in shape if place in placed)
        return None

    def _at_least(self, axis: Axis) -> list[Axis]:
        """The axes that are as long."""
        found = [axis.rstrip("'")]
        for each in found:
            found += [long for short, long in self.bounds if short == each and long not in found]
        return found


def push_subscripts(roots: Collection[Node], tensors: Tensors) -> list[Node]:
    """They then differ only in rounding, and where a position is out of range."""
    whole: set[Node] = set()

    def pushed(node: Node) -> Node:
        if node.op != SUBSCRIPT:
            return node
        return at(node.args[0], positions_of(node), tensors, whole)

    twins: dict[Node, Node] = {}
    for node in _compared_with_picks(roots, tensors):
        twins = rewrite([node], pushed, twins)
        whole.add(twins[node])
    return substitute(roots, twins, pushed)


def _compared_with_picks(roots: Iterable[Node], tensors: Tensors) -> list[Node]:
    """The large reductions that one comparison sees both whole and through a subscript.

    Computed by itself, `z[{n: label}]` would round differently, and could exceed its own `z`.
    """

    def picked_by(nodes: Iterable[Node]) -> set[Node]:
        sources = reachable(node.args[0] for node in nodes if node.op == SUBSCRIPT)
        return {node for node in sources if _is_large_reduction(node, tensors)}

    nodes, found = reachable(roots), set[Node]()
    for comparison in filter(compares_floats, nodes) if picked_by(nodes) else ():
        direct = reachable([comparison], lambda node: node.op == SUBSCRIPT)
        found |= picked_by(direct).intersection(direct)
    return in_order(found)


def at(
    source: Node,
    positions: Mapping[Axis, Node],
    tensors: Tensors,
    whole: Container[Node] = (),
) -> Node:
    """`source[positions]`, for a source whose own subscripts have been moved.

    The reductions in `whole` are picked from as they are, if a tile can hold what that takes.
    """
    moved = {axis: to for axis, to in positions.items() if to is not source.builder.arange(axis)}

    def is_opened(node: Node) -> bool:
        if node.axes.isdisjoint(moved) or not node.is_elementwise or _is_tie(node, tensors):
            return False
        # Positions and masks stay in sight, where they can become the bounds of loops.
        return node.type.kind != "float" or not tensors.can_hold(node.axes) or _is_cheap(node)

    twins: dict[Node, Node] = {}
    for node in reachable([source], lambda node: not is_opened(node)):
        if is_opened(node):
            twins[node] = rebuild(node, [twins[arg] for arg in node.args])
        else:
            own = {axis: to for axis, to in moved.items() if axis in node.axes}
            twins[node] = _picked(node, own, tensors, whole) if own else node
    return twins[source]


def _picked(node: Node, moved: dict[Axis, Node], tensors: Tensors, whole: Container[Node]) -> Node:
    if node.op == ARANGE:
        return moved[node.value]
    if node.op == SUBSCRIPT:
        inner = {axis: at(to, moved, tensors) for axis, to in positions_of(node).items()}
        return at(node.args[0], moved | inner, tensors, whole)
    if node.op == ARGSORT and moved.keys() == {node.value.result}:
        rank = moved[node.value.result]
        if rank.op == ARANGE and rank.value not in node.axes:
            return argsort(node.args[0], node.value.axis, rank.value)
    is_read = node in whole and tensors.can_hold(moved)
    if _is_large_reduction(node, tensors) and not is_read:
        return _picked_terms(node, moved, tensors)
    return subscript(node, moved)


def _picked_terms(node: Node, moved: dict[Axis, Node], tensors: Tensors) -> Node:
    gained = axes_of(moved.values())
    if not gained.union(moved).isdisjoint(node.value.into):
        return subscript(node, moved)
    taken = gained | axes_of(node.args) | set(node.value.over)
    over = []
    for axis in node.value.over:
        over.append(unused_axis(axis, taken) if axis in gained else axis)
        taken |= {over[-1]}
    moved = moved | dict(zip(node.value.over, map(node.builder.arange, over), strict=True))
    term, mask, *sent = (at(arg, moved, tensors) for arg in node.args)
    into = dict(zip(node.value.into, sent, strict=True))
    return reduce(node.value.combine, term, over, mask, into)


def _is_tie(node: Node, tensors: Tensors) -> bool:
    """Whether it compares a large reduction with what was found from it, such as its maximum.

    That is decided in place, since the reduction would round differently if it were picked.
    """
    if not compares_floats(node) or node.value:  # which marks the guard on a gradient's zeros
        return False
    ends = [n for n in reachable([node], lambda n: not n.is_elementwise) if not n.is_elementwise]
    behind = set(reachable(arg for end in ends for arg in end.args))
    return any(end in behind and _is_large_reduction(end, tensors) for end in ends)


def _is_large_reduction(node: Node, tensors: Tensors) -> bool:
    return node.op == REDUCE and not tensors.can_hold(node.axes)


def _is_cheap(node: Node) -> bool:
    """Whether computing it again at each place that reads it costs less than storing it."""
    cost, pending = 0, [node]
    while pending and cost <= _CHEAP:
        each = pending.pop()
        if each.args and each.axes:
            cost += cost_of(each.op) if each.is_elementwise else _CHEAP
            pending += each.args
    return cost <= _CHEAP
