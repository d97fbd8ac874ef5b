"""The gradient of a subscript is a scatter. Where it can be, that is solved into a subscript."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import TypeAlias

from .affine import affine, is_small, minus
from .arrays import conjuncts, in_range, positions_of, substitute, unused_axis
from .elementwise import apply
from .guards import Term, summed
from .nodes import AFTER, ARANGE, BEFORE, REDUCE, Axis, Node, axes_of, reachable
from .subscripts import Tensors, at

Positions: TypeAlias = dict[Axis, Node]


def term_at(term: Term, positions: Mapping[Axis, Node], tensors: Tensors) -> Term:
    term = term.mapped(lambda node: at(node, positions, tensors))
    return term._replace(axes=term.axes.difference(positions) | axes_of(positions.values()))


@dataclass(frozen=True)
class Scatters:
    tensors: Tensors
    unsummed: Set[Axis]
    output_axes: Set[Axis]  # solving for one of these leaves a sum over a window, which is short

    def is_solved(self, node: Node, term: Term) -> bool:
        """Whether the gradient `term` of the subscript `node` needs no scatter."""
        into = _destinations(node)
        return all(self._can_solve(term, into[a], self._free(node, into, a)) for a in into)

    def through(self, node: Node, term: Term) -> Term:
        """The share of the source."""
        into = _destinations(node)
        for axis in list(into):
            if self._can_solve(term, into[axis], free := self._free(node, into, axis)):
                term, into = self._solved(term, into, axis, free[0] if free else None)
        over = term.axes - node.args[0].axes.difference(into) - self.unsummed
        return summed(term, over, into) if into else term

    def _free(self, node: Node, into: Positions, axis: Axis) -> list[Axis]:
        """The axes that the position along `axis` could be solved for, the best first."""
        free = into[axis].axes - node.args[0].axes.difference(into) - self.unsummed
        return sorted(free, key=lambda each: (each != axis, each not in self.output_axes, each))

    def _can_solve(self, term: Term, position: Node, free: list[Axis]) -> bool:
        """Whether solving for the first of `free` gives no more work than the scatter has."""
        if not free:
            return True
        forms = [affine(position, axis) for axis in free]
        steps = [form.step.value if form and is_small(form.step) else 0 for form in forms]
        if not all(steps) or (len(steps) > 1 and any(abs(step) != 1 for step in steps)):
            return False

        def is_at_hand(node: Node) -> bool:
            is_stored = node.type.kind == "float" and self.tensors.can_hold(node.axes)
            return is_stored or free[0] not in node.axes

        def computed_again(roots: Iterable[Node]) -> list[Node]:
            return [node for node in reachable(roots, is_at_hand) if not is_at_hand(node)]

        # A scan or a contraction is fast only in its own order, and only then finds its ties.
        nodes = computed_again([term.value, *term.guard])
        if any(n.op in (BEFORE, AFTER) and n.args[0].value.axis == free[0] for n in nodes):
            return False
        fixed = computed_again(term.guard) if position.op == ARANGE else nodes
        return not any(node.op == REDUCE for node in fixed)

    def _solved(
        self, term: Term, into: Positions, axis: Axis, unknown: Axis | None
    ) -> tuple[Term, Positions]:
        """The term gains `axis`, and `unknown` becomes the place that is sent there."""
        builder = term.value.builder
        goal = builder.arange(axis)
        if axis in term.axes and axis != unknown:
            term, into = self._moved(term, into, axis, builder.arange(unused_axis(axis, term.axes)))
        position, into = into[axis], {other: to for other, to in into.items() if other != axis}
        if not unknown:
            term = term._replace(axes=term.axes | {axis})
            return term.where(apply("eq", goal, position)), into

        form = affine(position, unknown)
        assert form
        ends = (goal, form.offset) if form.step.value > 0 else (form.offset, goal)
        solution, stride = minus(*ends), builder.const(abs(form.step.value))
        if stride.is_const(1):
            term, into = self._moved(term, into, unknown, solution)
            # The position, seen from there, is a long way of writing the goal.
            known = {at(position, {unknown: solution}, self.tensors): goal}
            term = term.mapped(lambda node: substitute([node], known)[0])
        else:
            is_met = apply("eq", apply("mod", solution, stride), 0)
            solution = apply("floordiv", solution, stride)
            term, into = self._moved(term, into, unknown, solution)
            term = term.where(is_met)
        certain = conjuncts(in_range(goal, axis))
        certain.append(apply("le", 0, goal))
        guard = term.where(in_range(solution, unknown)).guard
        return term._replace(guard=tuple(part for part in guard if part not in certain)), into

    def _moved(self, term: Term, into: Positions, axis: Axis, to: Node) -> tuple[Term, Positions]:
        moved = {name: at(each, {axis: to}, self.tensors) for name, each in into.items()}
        return term_at(term, {axis: to}, self.tensors), moved


def _destinations(node: Node) -> Positions:
    return {axis: to for axis, to in positions_of(node).items() if axis in node.args[0].axes}
