"""The gradient of a subscript is a scatter. Where it can be, that is solved into a subscript."""

from __future__ import annotations

from collections.abc import Mapping, Set

from .affine import affine, minus
from .arrays import axes_of, conjuncts, in_range, substitute, unused_axis
from .builder import Builder
from .guards import Term
from .nodes import AFTER, ARANGE, BEFORE, CONST, REDUCE, Axis, Node, reachable
from .subscripts import Tensors, at


def solved(
    builder: Builder,
    term: Term,
    into: Mapping[Axis, Node],
    kept: Set[Axis],
    tensors: Tensors,
    preferred: Set[Axis],
) -> tuple[Term, dict[Axis, Node]]:
    """Sends `term` to the positions `into`, by summing over its axes that are not `kept`.

    Gives a term that has gained the axes which could be solved for, and the rest of `into`.
    """
    into, kept = dict(into), set(kept)
    for axis in list(into):
        free = into[axis].axes - kept
        candidates = sorted(free, key=lambda each: (each != axis, each not in preferred, each))
        if free and not _can_solve(builder, term, into[axis], candidates, tensors):
            continue
        unknown = candidates[0] if free else None
        if axis in term.axes and axis != unknown:
            other = unused_axis(axis, term.axes)
            term, into = _moved(builder, term, into, axis, builder.arange(other), tensors)
        position = into.pop(axis)
        if unknown:
            term, into = _solved_for(builder, term, into, unknown, position, axis, tensors)
        else:
            term = term.where(builder.apply("eq", builder.arange(axis), position))
        term = term._replace(axes=term.axes | {axis})
        kept.add(axis)
    return term, into


def _can_solve(
    builder: Builder, term: Term, position: Node, free: list[Axis], tensors: Tensors
) -> bool:
    """Whether solving for the first of `free` gives no more work than the scatter has."""
    forms = [affine(builder, position, axis) for axis in free]
    steps = [form.step.value if form and form.step.op == CONST else 0 for form in forms]
    if not all(steps) or (len(steps) > 1 and any(abs(step) != 1 for step in steps)):
        return False

    def is_at_hand(node: Node) -> bool:
        return free[0] not in node.axes or (
            node.type.kind == "float" and tensors.can_hold(node.axes)
        )

    def is_tied(node: Node) -> bool:
        """A contraction or a scan is fast only in its own order."""
        if node.op in (BEFORE, AFTER):
            return bool(node.args[0].value.axis == free[0])
        return node.op == REDUCE and position.op != ARANGE

    nodes = reachable([term.value, *term.guard], is_at_hand)
    return not any(is_tied(node) for node in nodes if not is_at_hand(node))


def _solved_for(
    builder: Builder,
    term: Term,
    into: dict[Axis, Node],
    unknown: Axis,
    position: Node,
    axis: Axis,
    tensors: Tensors,
) -> tuple[Term, dict[Axis, Node]]:
    """Replaces the axis `unknown` with the place along it where `position` is `arange(axis)`."""
    form, goal = affine(builder, position, unknown), builder.arange(axis)
    assert form
    ends = (goal, form.offset) if form.step.value > 0 else (form.offset, goal)
    solution, stride, exact = minus(builder, *ends), builder.const(abs(form.step.value)), []
    if not stride.is_const(1):
        exact = [builder.apply("eq", builder.apply("mod", solution, stride), builder.const(0))]
        solution = builder.apply("floordiv", solution, stride)
    term, into = _moved(builder, term, into, unknown, solution, tensors)
    if not exact:  # the position, seen from there, is a long way of writing the goal
        known = {at(builder, position, {unknown: solution}, tensors): goal}
        value, *guard = substitute(builder, [term.value, *term.guard], known)
        term = Term(value, term.axes).where(*guard)
    term = term.where(*exact, in_range(builder, solution, unknown))
    certain = conjuncts(in_range(builder, goal, axis))
    return term._replace(guard=tuple(part for part in term.guard if part not in certain)), into


def _moved(
    builder: Builder, term: Term, into: dict[Axis, Node], axis: Axis, to: Node, tensors: Tensors
) -> tuple[Term, dict[Axis, Node]]:
    positions = {name: at(builder, each, {axis: to}, tensors) for name, each in into.items()}
    return term_at(builder, term, {axis: to}, tensors), positions


def term_at(builder: Builder, term: Term, positions: Mapping[Axis, Node], tensors: Tensors) -> Term:
    value, *guard = (at(builder, node, positions, tensors) for node in (term.value, *term.guard))
    return Term(value, term.axes.difference(positions) | axes_of(positions.values())).where(*guard)
