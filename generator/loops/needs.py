"""Finds where a local value is needed, so that a mask also bounds the loops of what it leaves out."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..ir.arrays import conjuncts
from ..ir.guards import negated
from ..ir.nodes import ARGSORT, REDUCE, SCAN, SELECT, STATES, SUBSCRIPT, Node, in_order
from .masks import bounded_axes
from .stages import Stage
from .values import Value, Values, reads_of


def find_needs(values: Values, stage: Stage) -> dict[Value, list[Node]]:
    """For each member, conditions on its positions. Where one fails, nothing uses the value.

    One may also have a tiled axis that the value lacks, and then has to fail all along the tile.
    """
    common: dict[Value, frozenset[Node]] = {}
    needs: dict[Value, list[Node]] = {}
    unready = set(stage.members)  # a value may be computed before any other that it does not read
    for value in reversed(stage.members):
        given = common.get(value, ()) if value.is_local and not value.is_scan else ()
        axes = _own_axes(value) | stage.tiled.keys() - value.space - {stage.in_order}
        needs[value] = [
            condition
            for condition in in_order(given)
            if condition.axes <= axes
            and bounded_axes(condition)
            and unready.isdisjoint(map(values.source, values.inlined([condition])))
        ]
        for read, conditions in _conditions(values, value, needs[value]):
            common[read] = common.get(read, conditions) & conditions
    return needs


def _own_axes(value: Value) -> frozenset[str]:
    """Those along which a position of the value is the same position of what it reads."""
    node = value.node
    moved = node.value.into if node.op == REDUCE else node.value if node.op == ARGSORT else ()
    return node.axes.difference(moved)


def _conditions(
    values: Values, value: Value, needed: Collection[Node]
) -> Iterable[tuple[Value, frozenset[Node]]]:
    """What holds wherever `value` uses each value that it reads."""
    root = value.node
    if root.op in (SCAN, *STATES):
        return [(read, frozenset()) for read in reads_of(value)]
    holds = {root: frozenset(needed)}
    found = [(read, frozenset[Node]()) for read, moved in value.reads.items() if moved]
    for node in [root, *reversed(values.inlined(root.args))]:
        if node is not root and (read := values.source(node)):
            found.append((read, holds[node]))
            continue
        for k, arg in enumerate(node.args):
            more: Iterable[Node] = ()
            if node.op == SELECT and k > 0:
                test = node.args[0]
                more = conjuncts(test) if k == 1 else negated(test)
            elif node.op == REDUCE:
                # A condition may be computed from what the other conditions leave out.
                more = [each for each in value.mask if k != 1 or bounded_axes(each)]
            here = frozenset() if node.op == SUBSCRIPT and k == 0 else holds[node].union(more)
            holds[arg] = holds.get(arg, here) & here
    return found
