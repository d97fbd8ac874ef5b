"""Which elements of a value some result depends on, since what is left out must not raise.

Demand flows backwards from the results, as conjunctions. They stay apart and unreduced for as long
as they can, so that a ragged mask still bounds the loop that checks what lies behind it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce as fold
from typing import NamedTuple, TypeAlias

from . import arrays
from .arrays import all_of, axes_of, conjuncts, positions_of
from .builder import Builder
from .dtypes import BOOL
from .nodes import (
    AFTER,
    ARGSORT,
    BEFORE,
    CARRY,
    LAST,
    REDUCE,
    SCAN,
    SELECT,
    STATES,
    SUBSCRIPT,
    Axis,
    Node,
    Scan,
    reachable,
)

_MAX_ALTERNATIVES = 4


class Demand(NamedTuple):
    """The points of `axes` where all `conditions` hold. Each needs the element that it lies on."""

    conditions: frozenset[Node]
    axes: frozenset[Axis]


class Use(NamedTuple):
    """Where `node` needs its argument number `place`. `value` is that, as seen outside all scans."""

    node: Node
    place: int
    value: Node
    demand: Demand


_Pending: TypeAlias = dict[Node, list[Demand]]


def uses(
    builder: Builder,
    results: Iterable[tuple[Node, Iterable[Axis]]],
    checked: Callable[[Node], Collection[int]],
) -> list[Use]:
    """Of the arguments that are `checked`, inner ones first. A result spreads along its axes."""
    wholes = [(node, Demand(frozenset(), frozenset(axes))) for node, axes in results]
    suspects: set[Node] = set()
    for node in reachable(node for node, _ in wholes):
        if checked(node) or not suspects.isdisjoint(node.args):
            suspects.add(node)
    walk = _Walk(builder, checked, suspects, frozenset(), frozenset())
    for node, demand in wholes:
        walk.add(node, demand)
    return sorted(walk.run(), key=lambda use: use.node.index)


def projected(builder: Builder, demand: Demand, away: Iterable[Axis]) -> Demand:
    """Without the axes `away`: a point counts if it does anywhere along them."""
    away = demand.axes.intersection(away)
    conditions = {each for each in demand.conditions if each.axes.isdisjoint(away)}
    left = set(away)
    while left:
        part = linked(demand, {min(left)}, away)
        left -= part.axes
        if part.conditions:
            conditions.add(_any(builder, part.axes, part.conditions))
        else:
            conditions.update(conjuncts(_is_inhabited(builder, *part.axes)))
    return Demand(frozenset(conditions), demand.axes - away)


def linked(demand: Demand, axes: Iterable[Axis], among: frozenset[Axis]) -> Demand:
    """`axes` with those `among` that conditions tie to them, and these conditions."""
    axes = frozenset(axes)
    while True:
        conditions = frozenset(c for c in demand.conditions if not c.axes.isdisjoint(axes))
        if axes_of(conditions) & among <= axes:
            return Demand(conditions, axes)
        axes |= axes_of(conditions) & among


def _is_inhabited(builder: Builder, axis: Axis) -> Node:
    return builder.apply("gt", builder.size(axis), builder.const(0))


def _any(
    builder: Builder,
    over: Iterable[Axis],
    conditions: Iterable[Node],
    into: Mapping[Axis, Node] | None = None,
) -> Node:
    mask = all_of(builder, conditions)
    return arrays.reduce(builder, "amax", builder.const(True), over, mask, into)


class _Walk:
    """Hands demand on through the whole graph, or through the body of the scan with `carries`."""

    def __init__(
        self,
        builder: Builder,
        checked: Callable[[Node], Collection[int]],
        suspects: set[Node],
        carries: frozenset[Node],
        loops: frozenset[Axis],
    ) -> None:
        self.builder, self.checked, self.suspects = builder, checked, suspects
        self.carries, self.loops = carries, loops  # a body never reduces over its `loops`
        self.pending: _Pending = {}  # in the end: the carries, and what the body takes from outside

    def add(self, node: Node, demand: Demand) -> None:
        if node not in self.suspects and not node.carries:
            return
        known = self.pending.setdefault(node, [])
        if any(_covers(other, demand) for other in known):
            return
        known[:] = [other for other in known if not _covers(demand, other)]
        for other in (other for other in known if other.axes == demand.axes):
            a = all_of(self.builder, other.conditions - demand.conditions)
            b = all_of(self.builder, demand.conditions - other.conditions)
            either = self.builder.apply("or", a, b)
            if either.is_const(True) or len(known) >= _MAX_ALTERNATIVES:
                known.remove(other)
                common = Demand(other.conditions & demand.conditions, demand.axes)
                return self.add(node, _where(common, either))
        known.append(demand)

    def run(self) -> list[Use]:
        found = []
        for node in reversed(reachable(self.pending)):
            if node.op in (CARRY, *STATES) or (self.carries and not self.carries & node.carries):
                continue
            if node.op == SCAN:
                found += self.through_scan(node)
            for demand in self.pending.pop(node, ()):
                for place, own in enumerate(self.of_arguments(node, demand)):
                    self.add(node.args[place], own)
                    if place in self.checked(node):
                        found.append(Use(node, place, node.args[place], own))
        return found

    def of_arguments(self, node: Node, demand: Demand) -> Iterator[Demand]:
        builder = self.builder
        if node.op == SELECT:
            test = node.args[0]
            yield from (demand, _where(demand, test), _where(demand, builder.apply("not", test)))
        elif node.op in ("and", "or"):
            test = node.args[0] if node.op == "and" else builder.apply("not", node.args[0])
            yield from (demand, _where(demand, test))
        elif node.op == SUBSCRIPT:
            yield from (self.of_source(node, demand), *(demand for _ in node.value))
        elif node.op == REDUCE:
            yield from self.of_terms(node, demand)
        elif node.op == ARGSORT:
            rows = projected(builder, demand, node.value)
            yield Demand(rows.conditions, rows.axes | {node.value.axis})
        else:
            yield from (demand for _ in node.args)

    def of_source(self, node: Node, demand: Demand) -> Demand:
        source = node.args[0]
        if source not in self.suspects and not source.carries:
            return demand  # it goes no further
        into = {axis: to for axis, to in positions_of(node).items() if axis in source.axes}
        kept = (source.axes | self.loops) - into.keys()
        demand = projected(self.builder, demand, demand.axes - kept - axes_of(into.values()))
        moving = {each for each in demand.conditions if not each.axes <= kept}
        staying = Demand(demand.conditions - moving, demand.axes & kept | source.axes)
        return _where(staying, _any(self.builder, demand.axes - kept, moving, into))

    def of_terms(self, node: Node, demand: Demand) -> Iterator[Demand]:
        """The term, the mask and the destinations. These count even if there is nowhere to go."""
        builder, into, over = self.builder, positions_of(node), frozenset(node.value.over)
        demand = projected(builder, demand, over - node.axes)
        axes = demand.axes - into.keys() | over
        by_bin = {each for each in demand.conditions if not each.axes.isdisjoint(into)}
        tested = projected(builder, demand, axes_of(by_bin).intersection(into)).conditions
        picked = {
            arrays.subscript(builder, each, {a: to for a, to in into.items() if a in each.axes})
            for each in sorted(by_bin, key=lambda each: each.index)
        }
        yield _where(Demand(demand.conditions - by_bin | picked, axes), node.args[1])
        yield Demand(tested, axes)
        yield from (_where(Demand(tested, axes), node.args[1]) for _ in into)

    def through_scan(self, node: Node) -> list[Use]:
        """A scan the other way carries, for each state, whether anything later needs it."""
        builder, (axis, is_reversed, carries) = self.builder, node.value
        outside = {
            when: [
                self.pending.pop(arrays.state(builder, when, node, k), [])
                for k in range(len(carries))
            ]
            for when in STATES
        }
        if not any(demands for each in outside.values() for demands in each):
            return []
        kept = [held.axes | self.loops for held in carries]
        starts = [self.joined(d, k - {axis}) for d, k in zip(outside[LAST], kept, strict=True)]
        # Those flags have only the axes that they turn out to need.
        shapes = [start.axes | {axis} for start in starts]
        while True:
            flags = tuple(arrays.carry(builder, BOOL, shape) for shape in shapes)
            body = _Walk(
                builder, self.checked, self.suspects, frozenset(carries), self.loops | {axis}
            )
            for k, after in enumerate(node.args[len(carries) :]):
                for demand in (*outside[AFTER][k], Demand(frozenset([flags[k]]), kept[k])):
                    body.add(after, demand)
            found = body.run()
            nexts = [
                self.joined([*body.pending.pop(held, []), *outside[BEFORE][k]], kept[k])
                for k, held in enumerate(carries)
            ]
            grown = [shape | each.axes for shape, each in zip(shapes, nexts, strict=True)]
            if grown == shapes:
                break
            shapes = grown

        nexts = arrays.sequences(builder, node, nexts)
        back = arrays.scan(builder, Scan(axis, not is_reversed, flags), starts, nexts)
        for k, start in enumerate(node.args[: len(carries)]):
            is_needed = arrays.state(builder, LAST, back, k)
            self.add(start, Demand(frozenset([is_needed]), kept[k] - {axis}))
        demands = [use.demand for use in found] + [d for ds in body.pending.values() for d in ds]
        inside = {use.value for use in found}.union(*(demand.conditions for demand in demands))
        seen = _outside(builder, (node, back), sorted(inside, key=lambda each: each.index))

        def moved(demand: Demand) -> Demand:
            return Demand(frozenset(seen[each] for each in demand.conditions), demand.axes)

        for taken, demands in body.pending.items():
            for demand in demands:
                self.add(taken, moved(demand))
        return [use._replace(value=seen[use.value], demand=moved(use.demand)) for use in found]

    def joined(self, demands: Iterable[Demand], kept: frozenset[Axis]) -> Node:
        """Whether any of them holds, at each point of `kept`."""
        builder = self.builder
        each = (all_of(builder, projected(builder, d, d.axes - kept).conditions) for d in demands)
        return fold(lambda a, b: builder.apply("or", a, b), each, builder.const(False))


def _outside(builder: Builder, scans: Iterable[Node], inside: Sequence[Node]) -> dict[Node, Node]:
    seen = inside
    for scan in scans:
        seen = arrays.sequences(builder, scan, seen)
    return dict(zip(inside, seen, strict=True))


def _where(demand: Demand, condition: Node) -> Demand:
    return Demand(demand.conditions.union(conjuncts(condition)), demand.axes)


def _covers(a: Demand, b: Demand) -> bool:
    return a.conditions <= b.conditions and a.axes <= b.axes
