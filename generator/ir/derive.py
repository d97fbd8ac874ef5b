"""Reverse-mode differentiation. A gradient is an ordinary graph, so it has a gradient in turn."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import TypeAlias

from .arrays import axes_of, carry, in_range, positions_of, reduce, scan, sequences, state
from .builder import Builder, Invalid
from .formulas import formula
from .guards import Term, merged, negated, nonzero, summed, total, widened
from .nodes import (
    AFTER,
    BEFORE,
    CARRY,
    CONVERT,
    LAST,
    READ,
    REDUCE,
    SCAN,
    SELECT,
    SUBSCRIPT,
    Axis,
    Combine,
    Node,
    Scan,
    reachable,
)
from .primitives import PRIMITIVES
from .scatters import solved, term_at
from .subscripts import Tensors, at

Shares: TypeAlias = Iterable[tuple[Node, Term]]  # terms, and the nodes that receive them

_STATES = (BEFORE, AFTER, LAST)
# The product of a term's other factors that are zero: of their number, their sum and the sum of
# their squares. It is 1 or 0, but written so that its first two derivatives are right too.
_OTHER_ZEROS = "1 if n == 0 else s if n == 1 else (s * s - squares) / 2 if n == 2 else 0"


@dataclass
class Differentiator:
    builder: Builder
    tensors: Tensors
    unsummed: frozenset[Axis] = frozenset()  # every gradient keeps these axes, for a driver to sum
    gradient_of: dict[Node, Node] = field(default_factory=dict, init=False)  # for naming them
    active: set[Node] = field(default_factory=set, init=False)
    output_axes: frozenset[Axis] = field(default=frozenset(), init=False)

    def gradients(self, seeds: Sequence[tuple[Node, Term]], targets: Sequence[Node]) -> list[Node]:
        """`seeds` are the results, with their gradients. `targets` are inputs."""
        self.active = _between(targets, [result for result, _ in seeds])
        self.output_axes = frozenset().union(*(term.axes for _, term in seeds))
        sweep = _Sweep(self, self.unsummed, None).run(seeds)
        return [sweep.total_of(target) for target in targets]


def _between(targets: Sequence[Node], results: Sequence[Node]) -> set[Node]:
    """The nodes that lie on a way by which a gradient flows from `results` to `targets`."""
    bodies = {
        held: node.args[k :: len(node.value.carries)]
        for node in reachable(results)
        if node.op == SCAN
        for k, held in enumerate(node.value.carries)
    }
    users: dict[Node, list[Node]] = {result: [] for result in results}
    pending = list(users)
    while pending:
        node = pending.pop()
        for source in bodies.get(node) or _sources(node) if node.type.kind == "float" else ():
            pending += [] if source in users else [source]
            users.setdefault(source, []).append(node)
    found: set[Node] = set()
    pending = [target for target in targets if target in users]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += users[node]
    return found


def _sources(node: Node) -> Sequence[Node]:
    if node.op in _STATES:
        return [node.args[0].value.carries[node.value]]
    if node.op in PRIMITIVES:
        slopes = PRIMITIVES[node.op].derivatives
        return [arg for arg, slope in zip(node.args, slopes, strict=True) if slope != "0"]
    return node.args


class _Sweep:
    """Hands terms back from node to node: through a whole graph, or the body of the scan `loop`."""

    def __init__(self, shared: Differentiator, kept: frozenset[Axis], loop: Node | None) -> None:
        self.shared, self.builder, self.tensors = shared, shared.builder, shared.tensors
        self.kept, self.loop = kept, loop
        self.terms: dict[Node, list[Term]] = {}
        self.states: dict[Node, list[tuple[Node, Term]]] = {}  # by scan, the terms of its states
        self.queue: list[tuple[int, Node]] = []

    def run(self, seeds: Shares) -> _Sweep:
        """Leaves in `terms` what has reached the inputs, the states, and all outside the loop."""
        self.send(seeds)
        while self.queue:
            _, node = heappop(self.queue)
            if node.op == SCAN:
                self.send(self.through_scan(node, self.states.pop(node)))
            elif node.op == SUBSCRIPT:
                for term in self.terms.pop(node):
                    self.send([(node.args[0], self.through_subscript(node, term))])
            else:
                for term in self.gathered(node, self.terms.pop(node)):
                    self.send(self.through(node, term))
        return self

    def send(self, shares: Shares) -> None:
        for node, term in shares:
            if node not in self.shared.active:
                continue
            term = term._replace(value=self.builder.convert(term.value, node.type))
            if node.op in _STATES and self.is_own(node):
                self.enqueue(node.args[0], self.states)
                self.states.setdefault(node.args[0], []).append((node, term))
            else:
                self.enqueue(node, self.terms)
                self.terms.setdefault(node, []).append(term)

    def enqueue(self, node: Node, queued: Collection[Node]) -> None:
        if node not in queued and self.is_own(node):
            heappush(self.queue, (-node.index, node))

    def is_own(self, node: Node) -> bool:
        """What a state only picks from gets its gradient outside the loop, for all steps at once."""
        source = node.args[0] if node.op == SUBSCRIPT else node
        is_inside = not self.loop or not source.carries.isdisjoint(self.loop.value.carries)
        return is_inside and node.op not in (READ, CARRY)

    def extra(self, node: Node, term: Term) -> frozenset[Axis]:
        return term.axes - node.axes - self.kept

    def settled(self, node: Node, terms: Iterable[Term]) -> list[Term]:
        """Each is summed by itself, so that its product and its mask stay in sight."""
        return [summed(self.builder, term, self.extra(node, term)) for term in terms]

    def total_of(self, node: Node) -> Node:
        terms = self.settled(node, self.terms.pop(node, ()))
        return total(self.builder, terms) if terms else self.builder.const(0, node.type)

    def gathered(self, node: Node, terms: list[Term]) -> Iterator[Term]:
        """One term with the axes of `node`, and one for each set of axes whose sum can wait."""
        by_axes: dict[frozenset[Axis], list[Term]] = {}
        for term in terms:
            if not self.can_wait(node, term):
                (term,) = self.settled(node, [term])
            by_axes.setdefault(term.axes, []).append(term)
        for alike in by_axes.values():
            term = merged(self.builder, alike)
            self.shared.gradient_of.setdefault(term.value, node)
            yield term

    def can_wait(self, node: Node, term: Term) -> bool:
        """A ragged range is walked from the side of its bounds, so its sum is made last."""
        extra = self.extra(node, term)
        if (
            not extra
            or self.tensors.can_hold(node.axes)
            or not extra.isdisjoint(axes_of(node.args))
        ):
            return False
        is_rebound = node.op == REDUCE and not extra.isdisjoint(node.value.over)
        return not is_rebound and _is_ragged(term, extra)

    def through(self, node: Node, term: Term) -> Shares:
        builder = self.builder
        if node.op == CONVERT:
            yield node.args[0], term
        elif node.op == SELECT:
            condition, if_true, if_false = node.args
            yield if_true, term.where(widened(builder, condition, if_true))
            yield if_false, term.where(*negated(builder, condition))
        elif node.op == REDUCE:
            yield node.args[0], self.through_reduction(node, term)
        else:
            names = {**dict(zip("ab", node.args, strict=False)), "r": node, "g": term.value}
            for arg, slope in zip(node.args, PRIMITIVES[node.op].derivatives, strict=True):
                if arg not in self.shared.active or slope == "0":
                    continue
                try:
                    value, guard = formula(builder, slope, names), ()
                except Invalid as error:
                    raise Invalid(f"the slope of '{node.op}' {error}") from None
                if value.op == SELECT and value.args[1].is_const(0):
                    value, guard = value.args[2], negated(builder, value.args[0])
                if not value.is_const(0):
                    yield arg, term._replace(value=value).where(*guard)

    def through_reduction(self, node: Node, term: Term) -> Term:
        builder, (element, mask), into = self.builder, node.args[:2], positions_of(node)
        combine, over, _ = node.value

        def reduced(combine: Combine, value: Node) -> Node:
            """As each term sees it."""
            return at(
                builder, reduce(builder, combine, value, over, mask, into), into, self.tensors
            )

        term = term_at(builder, term, into, self.tensors)
        term = term._replace(axes=term.axes | axes_of(node.args) | set(over))
        term = term.where(widened(builder, mask, element))
        term = term.where(*(in_range(builder, position, axis) for axis, position in into.items()))
        if combine == "sum":
            return term
        if combine != "prod":
            is_tied = builder.apply("eq", element, reduced(combine, element))
            ties = reduced("sum", builder.convert(is_tied, node.type))
            return term._replace(value=builder.apply("div", term.value, ties)).where(is_tied)
        is_zero = builder.apply("eq", element, builder.const(0))
        factor = builder.select(is_zero, builder.const(1), element)
        zero = builder.select(is_zero, element, builder.const(0))
        own = builder.convert(is_zero, node.type), zero, builder.apply("mul", zero, zero)
        others = (builder.apply("sub", reduced("sum", value), value) for value in own)
        names = dict(zip(("n", "s", "squares"), others, strict=True))
        names |= {"g": term.value, "product": reduced("prod", factor), "factor": factor}
        value = formula(builder, f"g * (product / factor) * ({_OTHER_ZEROS})", names)
        return term._replace(value=value)

    def through_subscript(self, node: Node, term: Term) -> Term:
        source = node.args[0]
        into = {axis: to for axis, to in positions_of(node).items() if axis in source.axes}
        kept = source.axes.difference(into) | self.kept
        term, left = solved(self.builder, term, into, kept, self.tensors, self.shared.output_axes)
        if not left:
            return term
        over = term.axes - kept - (into.keys() - left.keys())
        if not _is_ragged(term, early := over - axes_of(left.values())):
            term, over = summed(self.builder, term, early), over - early
        return summed(self.builder, term, over, left)

    def through_scan(self, node: Node, shares: list[tuple[Node, Term]]) -> Shares:
        """One reversed scan carries the gradients of the states. The rest is done outside it."""
        builder, loop = self.builder, node.value
        given: dict[tuple[str, int], list[Term]] = {}
        for seen, term in shares:
            given.setdefault((seen.op, seen.value), []).extend(self.settled(seen, [term]))
        # For each state, the gradient that the later steps give to its next value.
        later = {
            k: carry(builder, held.type, held.axes | self.kept)
            for k, held in enumerate(loop.carries)
            if held in self.shared.active
        }

        def is_unguarded(terms: Iterable[Term]) -> bool:
            return any(not term.guard for term in terms)

        def step(used: set[int]) -> _Sweep:
            """Goes back through one step. The states that are `used` in every step need no guard."""
            seeds = []
            for k, held in later.items():
                value = total(builder, [Term(held, held.axes), *given.get((AFTER, k), ())])
                guard = () if k in used else (nonzero(builder, value),)
                seeds.append((node.args[len(loop.carries) + k], Term(value, held.axes, guard)))
            body = _Sweep(self.shared, self.kept | {loop.axis}, node).run(seeds)
            for k in later:
                body.terms.setdefault(loop.carries[k], []).extend(given.get((BEFORE, k), ()))
            return body

        used = {k for k in later if is_unguarded(given.get((AFTER, k), ()))}
        hoped = {k for k in later if is_unguarded(given.get((LAST, k), ()))} - used
        body = step(used | hoped)
        if not all(is_unguarded(body.terms[loop.carries[k]]) for k in hoped):
            body = step(used)

        nexts = [body.total_of(loop.carries[k]) for k in later]
        nexts, leaving = self.outside(
            node, nexts, [(n, t) for n in body.terms for t in body.terms[n]]
        )
        zero = builder.const(0)
        starts = [total(builder, given[LAST, k]) if (LAST, k) in given else zero for k in later]
        back = Scan(loop.axis, not loop.is_reversed, tuple(later.values()))
        backward = scan(builder, back, starts, nexts)
        yield from self.outside(backward, [], leaving)[1]
        for number, k in enumerate(later):
            first = state(builder, LAST, backward, number)
            yield node.args[k], Term(first, first.axes, (nonzero(builder, first),))

    def outside(
        self, loop: Node, values: list[Node], shares: list[tuple[Node, Term]]
    ) -> tuple[list[Node], list[tuple[Node, Term]]]:
        """What was made in the body of the scan `loop`, as it is seen outside."""
        inside = [*values, *(n for to, term in shares for n in (to, term.value, *term.guard))]
        twins = dict(zip(inside, sequences(self.builder, loop, inside), strict=True))
        self.shared.active.update(twins[to] for to, _ in shares)
        return [twins[value] for value in values], [
            (
                twins[to],
                Term(twins[term.value], term.axes).where(*map(twins.__getitem__, term.guard)),
            )
            for to, term in shares
        ]


def _is_ragged(term: Term, axes: frozenset[Axis]) -> bool:
    """Whether data along `axes` bounds the positions of another axis."""
    for part in term.guard:
        if part.op in ("lt", "le", "gt", "ge") and part.args[0].type.kind == "int":
            for bound, position in (part.args, reversed(part.args)):
                data = (node for node in reachable([bound]) if node.op == READ and node.axes)
                if bound.axes & axes and position.axes - bound.axes and any(data):
                    return True
    return False
