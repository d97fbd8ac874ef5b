"""Which elements of a value some result depends on, since what is left out must not raise.

Demand flows backwards from the results, as conjunctions. They stay apart and unreduced for as long
as they can, so that a ragged mask still bounds the loop that checks what lies behind it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import arrays
from .arrays import all_of, any_of, conjuncts, positions_of
from .dtypes import BOOL
from .elementwise import apply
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
    Builder,
    Node,
    Scan,
    axes_of,
    in_order,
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
    walk = _Walk(builder, checked, suspects)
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
            conditions.update(conjuncts(apply("gt", builder.size(*part.axes), 0)))
    return Demand(frozenset(conditions), demand.axes - away)


def anywhere(builder: Builder, demands: Iterable[Demand], kept: Iterable[Axis] = ()) -> Node:
    """Whether any of them holds, at each point of the axes `kept`."""
    each = (projected(builder, demand, demand.axes.difference(kept)) for demand in demands)
    return any_of(builder, (all_of(builder, demand.conditions) for demand in each))


def linked(demand: Demand, axes: Iterable[Axis], among: frozenset[Axis]) -> Demand:
    """`axes` with those `among` that conditions tie to them, and these conditions."""
    axes = frozenset(axes)
    while True:
        conditions = frozenset(c for c in demand.conditions if not c.axes.isdisjoint(axes))
        if axes_of(conditions) & among <= axes:
            return Demand(conditions, axes)
        axes |= axes_of(conditions) & among


def _any(
    builder: Builder,
    over: Iterable[Axis],
    conditions: Iterable[Node],
    into: Mapping[Axis, Node] | None = None,
) -> Node:
    mask = all_of(builder, conditions)
    return arrays.reduce("amax", builder.const(True), over, mask, into)


@dataclass
class _Walk:
    """Hands demand on through the whole graph, or through the body of the scan with `carries`."""

    builder: Builder
    checked: Callable[[Node], Collection[int]]
    suspects: set[Node]
    carries: frozenset[Node] = frozenset()
    loops: frozenset[Axis] = frozenset()  # which a body never reduces over
    # In the end: the carries, and what the body takes from outside.
    pending: dict[Node, list[Demand]] = field(default_factory=dict)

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
            either = apply("or", a, b)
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
            yield from (demand, _where(demand, test), _where(demand, apply("not", test)))
        elif node.op in ("and", "or"):
            test = node.args[0] if node.op == "and" else apply("not", node.args[0])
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
            arrays.subscript(each, {a: to for a, to in into.items() if a in each.axes})
            for each in in_order(by_bin)
        }
        yield _where(Demand(demand.conditions - by_bin | picked, axes), node.args[1])
        yield Demand(tested, axes)
        yield from (_where(Demand(tested, axes), node.args[1]) for _ in into)

    def through_scan(self, node: Node) -> list[Use]:
        """A scan the other way carries, for each state, whether anything later needs it."""
        builder, (axis, is_reversed, carries) = self.builder, node.value
        outside = {
            when: [self.pending.pop(arrays.state(when, node, k), []) for k in range(len(carries))]
            for when in STATES
        }
        if not any(demands for each in outside.values() for demands in each):
            return []
        kept = [held.axes | self.loops for held in carries]
        starts = [
            anywhere(builder, d, k - {axis}) for d, k in zip(outside[LAST], kept, strict=True)
        ]
        # Those flags have only the axes that they turn out to need.
        shapes = [start.axes | {axis} for start in starts]
        while True:
            flags = tuple(arrays.carry(builder, BOOL, shape) for shape in shapes)
            body = replace(self, carries=frozenset(carries), loops=self.loops | {axis}, pending={})
            for k, after in enumerate(node.args[len(carries) :]):
                for demand in (*outside[AFTER][k], Demand(frozenset([flags[k]]), kept[k])):
                    body.add(after, demand)
            found = body.run()
            nexts = [
                anywhere(builder, [*body.pending.pop(held, []), *outside[BEFORE][k]], kept[k])
                for k, held in enumerate(carries)
            ]
            grown = [shape | each.axes for shape, each in zip(shapes, nexts, strict=True)]
            if grown == shapes:
                break
            shapes = grown

        nexts = arrays.sequences(node, nexts)
        back = arrays.scan(Scan(axis, not is_reversed, flags), starts, nexts)
        for k, start in enumerate(node.args[: len(carries)]):
            is_needed = arrays.state(LAST, back, k)
            self.add(start, Demand(frozenset([is_needed]), kept[k] - {axis}))
        demands = [use.demand for use in found] + [d for ds in body.pending.values() for d in ds]
        inside = in_order({use.value for use in found}.union(*(d.conditions for d in demands)))
        seen = dict(
            zip(inside, arrays.sequences(back, arrays.sequences(node, inside)), strict=True)
        )

        def moved(demand: Demand) -> Demand:
            return Demand(frozenset(seen[each] for each in demand.conditions), demand.axes)

        for taken, demands in body.pending.items():
            for demand in demands:
                self.add(taken, moved(demand))
        return [use._replace(value=seen[use.value], demand=moved(use.demand)) for use in found]


def _where(demand: Demand, condition: Node) -> Demand:
    return Demand(demand.conditions.union(conjuncts(condition)), demand.axes)


def _covers(a: Demand, b: Demand) -> bool:
    return a.conditions <= b.conditions and a.axes <= b.axes
