"""The errors that a call raises for its values: positions out of range, and integer arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ..ir import arrays
from ..ir.arrays import all_of, positions_of
from ..ir.dtypes import INT64, WEAK_INT
from ..ir.elementwise import apply, convert, select
from ..ir.formulas import formula
from ..ir.liveness import Demand, Use, anywhere, linked, uses
from ..ir.nodes import (
    ARANGE,
    ARGSORT,
    CONST,
    CONVERT,
    LOOPING,
    REDUCE,
    SUBSCRIPT,
    Axis,
    Builder,
    Fault,
    Node,
    reachable,
)
from ..ir.primitives import PRIMITIVES
from .extremes import EXTREME, Extremes

_EXCLUSIVE = {("eq", "ne"), ("eq", "gt"), ("eq", "lt"), ("lt", "ge"), ("lt", "gt")}


def faults_of(
    builder: Builder,
    results: Mapping[str, Node],
    shapes: Mapping[str, Sequence[Axis]],
    lines: Mapping[Node, str],
    *,
    is_nest: bool,
) -> tuple[Fault, ...]:
    """One for each message, causes before their effects.

    `results` are as written, with no subscript moved. `lines` has the spec's line for each
    subscript, `into` and comparison.
    """
    faults: dict[str, Fault] = {}

    def add(message: str, may_happen: Node, happens: Node, *values: Node) -> None:
        if earlier := faults.get(message):
            pairs = zip(earlier.values, values, strict=True)
            values = tuple(select(earlier.happens, *pair) for pair in pairs)
            happens = apply("or", earlier.happens, happens)
            may_happen = apply("or", earlier.may_happen, may_happen)
        if not happens.is_const(False):
            faults[message] = Fault(message, happens, may_happen, values)

    for message, happens in _overflows(results.values()):
        add(message, happens, happens)
    # A row kernel computes each element, so its comparisons may wrap around.
    compared = list(results.values()) if is_nest else []
    extremes = Extremes(compared, (axis for each in shapes.values() for axis in each))
    wholes = ((node, shapes[name]) for name, node in results.items())
    for use in uses(builder, wholes, lambda node: extremes.sides.get(node) or _checked(node)):
        place = f"line {lines[use.node]}: " if use.node in lines else ""
        if use.node in extremes.sides:
            demand = Demand(use.demand.conditions | {extremes.test(use.value)}, use.demand.axes)
            add(place + EXTREME, extremes.suspicion(use.value), anywhere(builder, [demand]))
        elif fault := _integer_fault(use.node):
            message, test = fault[1], formula(fault[0], {"b": use.value})
            if not _rules_out(use.demand, test):
                demand = Demand(use.demand.conditions | {test}, use.demand.axes)
                happens = anywhere(builder, [demand]) if is_nest else _by_element(builder, demand)
                add(message, _suspected(use, test) if is_nest else happens, happens)
        else:
            axis = list(positions_of(use.node))[use.place - _checked(use.node).start]
            if not _is_in_range(use, axis):
                message = f"{place}position {{}} is out of range for axis '{axis}', of size {{}}"
                outside = apply("not", arrays.in_range(use.value, axis))
                add(message, _suspected(use, outside), *_out_of_range(use, axis))
    return tuple(faults.values())


def _checked(node: Node) -> range:
    """Which of its arguments may make it raise."""
    if _integer_fault(node):
        b = node.args[1]
        return range(0) if b.op == CONST and b.value > 0 else range(1, 2)
    first = {SUBSCRIPT: 1, REDUCE: 2}.get(node.op, len(node.args))
    return range(first, len(node.args))


def _integer_fault(node: Node) -> tuple[str, str] | None:
    is_integer = node.op in PRIMITIVES and node.type.kind == "int"
    return PRIMITIVES[node.op].integer_fault if is_integer else None


def _overflows(results: Iterable[Node]) -> Iterable[tuple[str, Node]]:
    """An int option or a dimension adapts to the integers that it meets, but must not wrap."""
    for node in reachable(results):
        if node.op == CONVERT and node.is_per_call and node.type.kind == "int":
            plain = node.args[0]
            if plain.type is WEAK_INT and node.type is not INT64:
                low, high = node.type.limits
                message = f"an option or a dimension does not fit {node.type.name}"
                yield message, apply("lt", plain, low)
                yield message, apply("gt", plain, min(high, INT64.limits[1]))


def _rules_out(demand: Demand, test: Node) -> bool:
    return any(
        (each.op, each.args) == ("not", (test,))
        or (each.args == test.args and (test.op, each.op) in _EXCLUSIVE)
        for each in demand.conditions
    )


def _suspected(use: Use, test: Node) -> Node:
    """Whether `test` holds anywhere, under those conditions that take no further loops."""
    own = set(reachable([use.value]))

    def is_at_hand(condition: Node) -> bool:
        further = (node for node in reachable([condition]) if node not in own)
        return condition.axes <= test.axes and all(n.op not in LOOPING for n in further)

    conditions = frozenset([test, *filter(is_at_hand, use.demand.conditions)])
    return anywhere(test.builder, [Demand(conditions, test.axes)])


def _by_element(builder: Builder, demand: Demand) -> Node:
    """For a row kernel, whose driver visits the positions, and whose reductions have no mask."""

    def unmasked(node: Node) -> Node:
        if node.op != REDUCE or node.args[1].is_const(True):
            return node
        return arrays.reduce("amax", node.args[1], node.value.over)

    return arrays.substitute([all_of(builder, demand.conditions)], {}, unmasked)[0]


def _is_in_range(use: Use, axis: Axis) -> bool:
    """Whether that is plain to see, so that it needs no check."""
    source = use.value
    while source.op == SUBSCRIPT:
        source = source.args[0]
    if source.op == ARANGE and source.value == axis:
        return True
    if source.op == ARGSORT and source.value.axis == axis:
        return True

    def holds(order: str, mirrored: str, bound: Node | int) -> bool:
        forms = (apply(order, use.value, bound), apply(mirrored, bound, use.value))
        return any(form.is_const(True) or form in use.demand.conditions for form in forms)

    return holds("ge", "le", 0) and holds("lt", "gt", source.builder.size(axis))


def _out_of_range(use: Use, axis: Axis) -> tuple[Node, Node, Node]:
    """Whether a position is, one that is, and the size. Only the axes that matter are searched."""
    near = linked(use.demand, use.value.axes, use.demand.axes)
    far = Demand(use.demand.conditions - near.conditions, use.demand.axes - near.axes)
    builder = use.value.builder
    mask, size = all_of(builder, near.conditions), convert(builder.size(axis), INT64)
    least = arrays.reduce("amin", use.value, near.axes, mask)
    greatest = arrays.reduce("amax", use.value, near.axes, mask)
    is_below = apply("lt", least, 0)
    is_outside = apply("or", is_below, apply("ge", greatest, size))
    happens = apply("and", anywhere(builder, [far]), is_outside)
    return happens, select(is_below, least, greatest), size
