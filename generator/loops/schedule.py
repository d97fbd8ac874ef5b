"""When each value is computed: once a call, once a row, or in which pass over the row."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

from ..ir.nodes import ARANGE, CONST, REDUCE, SELECT, Axis, Node, in_order, reachable
from ..ir.primitives import cost_of
from ..lower.program import Program

MAX_BRANCHES = 3  # each one doubles the loops; further ones are tested inside them
_WORTH_KEEPING = 8  # cheaper values are computed again, rather than stored for a later pass


@dataclass(frozen=True)
class Pass:
    """One loop over a row."""

    reductions: tuple[Node, ...]  # empty in the last pass, which stores the results
    reloaded: frozenset[Node]
    kept: tuple[Node, ...]  # for a later pass


def row_operands(program: Program) -> list[str]:
    """Those with one value for each row. What is written has that even if it has no axes."""
    axis, shapes = program.layout.last_axis, program.layout.shapes
    return [name for name in program.operands if axis and axis not in shapes[name]]


def needs_whole_rows(program: Program) -> bool:
    axis = program.layout.last_axis
    nodes = (node for instance in program.instances for node in instance.nodes)
    is_by_row = (node.op == ARANGE or not (node.is_per_call or axis in node.axes) for node in nodes)
    return bool(row_operands(program)) or any(is_by_row)


def call_values(roots: Sequence[Node]) -> list[Node]:
    """The per-call values that finer ones use, which a prologue hands to the loop."""
    nodes = reachable(roots, stop=lambda node: node.is_per_call)
    return [node for node in nodes if node.is_per_call and node.op != CONST]


def branches(roots: Sequence[Node], axis: Axis | None) -> list[Node]:
    """The per-call conditions that pick a loop, those with the most at stake first."""
    stakes: dict[Node, int] = {}
    for node in reachable(roots):
        if node.op == SELECT and axis in node.axes and node.args[0].is_per_call:
            one, other = (set(per_element([arm], axis)) for arm in node.args[1:])
            stake = sum(cost_of(differing.op) for differing in one ^ other)
            stakes[node.args[0]] = stakes.get(node.args[0], 0) + stake
    chosen = sorted(stakes, key=lambda condition: -stakes[condition])[:MAX_BRANCHES]
    return in_order(chosen)


def passes_for(
    element_results: Sequence[Node], row_results: Sequence[Node], axis: Axis | None
) -> list[Pass]:
    """The passes that compute the given results, for rows along `axis`."""
    nodes = reachable([*element_results, *row_results])
    passes_before: dict[Node, int] = {}
    for node in nodes:
        needed = max((passes_before[arg] for arg in node.args), default=0)
        passes_before[node] = needed + (node.op == REDUCE)
    count = max(passes_before.values(), default=0) + 1
    reductions = [
        tuple(node for node in nodes if node.op == REDUCE and passes_before[node] == k + 1)
        for k in range(count)
    ]

    first_computed: dict[Node, int] = {}
    scratch: set[Node] = set()
    reloads = []
    for k in range(count):
        roots = [node.args[0] for node in reductions[k]] or element_results
        worth_it = {node for node in first_computed if _cost(node, axis, scratch) >= _WORTH_KEEPING}
        body = per_element(roots, axis, worth_it | scratch)
        reloads.append(frozenset(body) & (worth_it | scratch))
        scratch |= reloads[k]
        for node in body:
            first_computed.setdefault(node, k)

    kept = [tuple(n for n in in_order(scratch) if first_computed[n] == k) for k in range(count)]
    return list(map(Pass, reductions, reloads, kept))


def per_element(
    roots: Sequence[Node], axis: Axis | None, given: Container[Node] = ()
) -> list[Node]:
    """The per-element values that `roots` need, when those `given` need no computing."""

    def is_given(node: Node) -> bool:
        return axis not in node.axes or node in given

    return [node for node in reachable(roots, is_given) if axis in node.axes]


def _cost(node: Node, axis: Axis | None, scratch: set[Node]) -> int:
    needed = per_element([node], axis, scratch)
    return sum(cost_of(each.op) for each in needed if each.args and each not in scratch)
