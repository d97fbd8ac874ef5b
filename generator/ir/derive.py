"""Reverse-mode differentiation. A gradient is an ordinary graph, so it has a gradient in turn."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import TypeAlias

from .arrays import carry, scan, sequences, state
from .elementwise import convert
from .guards import Term, merged, nonzero, summed, total
from .nodes import (
    AFTER,
    BEFORE,
    CARRY,
    LAST,
    READ,
    REDUCE,
    SCAN,
    STATES,
    SUBSCRIPT,
    Axis,
    Builder,
    Node,
    Scan,
    axes_of,
    closure,
    reachable,
)
from .primitives import PRIMITIVES
from .scatters import Scatters
from .shares import shares
from .subscripts import Tensors

Shares: TypeAlias = Iterable[tuple[Node, Term]]  # terms, and the nodes that receive them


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

    def sources(node: Node) -> list[Node]:
        return [each for each in bodies.get(node) or _sources(node) if each.type.kind == "float"]

    users: dict[Node, list[Node]] = {node: [] for node in closure(results, sources)}
    for node in users:
        for source in sources(node):
            users[source].append(node)
    return closure(users.keys() & targets, users.__getitem__)


def _sources(node: Node) -> Sequence[Node]:
    if node.op in STATES:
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
        self.scatters = Scatters(self.tensors, kept, shared.output_axes)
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
                continue
            for term in self.gathered(node, self.terms.pop(node)):
                if node.op == SUBSCRIPT:
                    self.send([(node.args[0], self.scatters.through(node, term))])
                else:
                    self.send(shares(node, term, self.shared.active, self.tensors))
        return self

    def send(self, given: Shares) -> None:
        for node, term in given:
            if node not in self.shared.active:
                continue
            term = term._replace(value=convert(term.value, node.type))
            if node.op in STATES and self.is_own(node):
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
        return [summed(term, self.extra(node, term)) for term in terms]

    def total_of(self, node: Node) -> Node:
        terms = self.settled(node, self.terms.pop(node, ()))
        return total(terms) if terms else self.builder.const(0, node.type)

    def gathered(self, node: Node, terms: list[Term]) -> Iterator[Term]:
        """One term with the axes of `node`, and one for each range whose sum can wait."""
        groups: dict[object, list[Term]] = {}
        for term in terms:
            if not self.can_wait(node, term):
                (term,) = self.settled(node, [term])
            groups.setdefault((term.axes, term.ragged(self.extra(node, term))), []).append(term)
        for alike in groups.values():
            term = merged(alike)
            self.shared.gradient_of.setdefault(term.value, node)
            yield term

    def can_wait(self, node: Node, term: Term) -> bool:
        """A ragged range is walked from the side of its bounds, so its sum is made last.

        The sum for a stencil joins that over its window, and is then one contraction.
        """
        extra, bound = self.extra(node, term), node.value.over if node.op == REDUCE else ()
        if not extra or not extra.isdisjoint(axes_of(node.args).union(bound)):
            return False
        if node.op == SUBSCRIPT and self.scatters.is_solved(node, term):
            return True
        return not self.tensors.can_hold(node.axes) and bool(term.ragged(extra))

    def through_scan(self, node: Node, arrived: Shares) -> Shares:
        """One reversed scan carries the gradients of the states. The rest is done outside it."""
        builder, loop = self.builder, node.value
        given: dict[tuple[str, int], list[Term]] = {}
        for seen, term in arrived:
            given.setdefault((seen.op, seen.value), []).extend(self.settled(seen, [term]))
        # For each state, the gradient that the later steps give to its next value.
        later = {
            k: carry(builder, held.type, held.axes | self.kept)
            for k, held in enumerate(loop.carries)
            if held in self.shared.active
        }
        ends = node.args[len(loop.carries) :]
        self.shared.gradient_of |= {held: ends[k] for k, held in later.items()}

        def is_unguarded(terms: Iterable[Term]) -> bool:
            return any(not term.guard for term in terms)

        def step(used: set[int]) -> _Sweep:
            """Goes back through one step. The states that are `used` in every step need no guard."""
            seeds = []
            for k, held in later.items():
                value = total([Term(held, held.axes), *given.get((AFTER, k), ())])
                guard = () if k in used else (nonzero(value),)
                seeds.append((ends[k], Term(value, held.axes, guard)))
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
        leaving = [(to, term) for to, terms in body.terms.items() for term in terms]
        nexts, leaving = self.outside(node, nexts, leaving)
        zero = builder.const(0)
        starts = [total(given[LAST, k]) if (LAST, k) in given else zero for k in later]
        back = Scan(loop.axis, not loop.is_reversed, tuple(later.values()))
        backward = scan(back, starts, nexts)
        yield from self.outside(backward, [], leaving)[1]
        for number, k in enumerate(later):
            first = state(LAST, backward, number)
            yield node.args[k], Term(first, first.axes, (nonzero(first),))

    def outside(
        self, loop: Node, values: list[Node], sent: list[tuple[Node, Term]]
    ) -> tuple[list[Node], list[tuple[Node, Term]]]:
        """What was made in the body of the scan `loop`, as it is seen outside."""
        inside = [*values, *(node for to, term in sent for node in (to, term.value, *term.guard))]
        twins = dict(zip(inside, sequences(loop, inside), strict=True))
        self.shared.active.update(twins[to] for to, _ in sent)
        moved = [(twins[to], term.mapped(twins.__getitem__)) for to, term in sent]
        return [twins[value] for value in values], moved
