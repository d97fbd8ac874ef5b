"""The loops of one value, within a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..ir.affine import affine, minus, plus
from ..ir.arrays import all_of, axes_of, conjuncts, identity, in_range, positions_of, substitute
from ..ir.dtypes import BOOL, INT64
from ..ir.nodes import CONST, Axis, Combine, Node, reachable
from .elements import Elements
from .masks import Range, bounded_axes, narrow, ragged_axes, ragged_bounds
from .memory import Memory, View, load, size, variable
from .nest import (
    LOAD,
    STRIP,
    Accumulator,
    Assign,
    Body,
    Buffer,
    Fold,
    Lanes,
    Loop,
    Pieces,
    Place,
    Prefetch,
    Round,
    Store,
    Terms,
    When,
)
from .values import Value

_BAND = 32
_AHEAD = 12


@dataclass(frozen=True)
class Tile:
    """The positions that loops cover."""

    memory: Memory
    origins: dict[Node, Node]
    ranges: Mapping[Axis, Range]  # of the axes that are cut
    bound: frozenset[Axis] = frozenset()  # the axes that enclosing loops run along

    def range(self, axis: Axis) -> Range:
        builder = self.memory.builder
        return self.ranges.get(axis) or Range(builder.const(0, INT64), size(builder, axis))


class Loops:
    """Loops along `axes`, in that order, over the positions where `conditions` hold.

    A condition becomes the bounds of the innermost of its loops where it can. Otherwise it is tested
    there, unless it is among the `hints`, which only save work.
    """

    def __init__(
        self,
        tile: Tile,
        value: Value,
        axes: Sequence[Axis],
        conditions: Iterable[Node] = (),
        hints: Iterable[Node] = (),
    ) -> None:
        self.tile, self.axes, self.builder = tile, list(axes), tile.memory.builder
        self.vector = axes[-1] if axes else None
        self.elements = Elements(tile.memory, value, self.vector, tile.origins)
        self.outer = Elements(tile.memory, value, None, tile.origins)
        self.ranges = {axis: tile.range(axis) for axis in axes}
        self.tests: dict[Axis | None, list[Node]] = {axis: [] for axis in (None, *axes)}
        self.bounds: dict[Axis, list[Node]] = {axis: [] for axis in axes}
        conditions = list(conditions)
        for condition in dict.fromkeys([*conditions, *hints]):
            axis = next((axis for axis in reversed(axes) if axis in condition.axes), None)
            (element,) = self.outer.of(condition)
            if axis is not None and axis in bounded_axes(self.builder, element):
                self.bounds[axis].append(element)
            elif condition in conditions:
                self.tests[axis].append(condition)

    def range(self, axis: Axis, within: Range | None = None) -> Range:
        found = within or self.ranges[axis]
        for condition in self.bounds[axis]:
            found = narrow(self.builder, found, condition, axis)
        return found

    def around(self, axes: Sequence[Axis], body: Body) -> Body:
        """`axes` are neighbours among this nest's."""
        for axis in reversed(axes):
            body = (*self.prefetches(axis), *self.tested(axis, body))
            body = (Loop(self.builder.arange(axis), *self.range(axis), body),)
        return body

    def prefetches(self, axis: Axis) -> Iterator[Prefetch]:
        """For the rows that data along `axis` picks, which the processor cannot foresee."""
        builder, inner = self.builder, self.axes[self.axes.index(axis) + 1 :]
        counter, one = builder.arange(axis), builder.const(1, INT64)
        for view, positions in self.elements.rows:
            picks = [node for node in reachable(positions.values()) if node.op == LOAD]
            if axis in axes_of(picks) and inner and axes_of(positions.values()).isdisjoint(inner):
                later = plus(builder, counter, builder.const(_AHEAD, INT64))
                later = builder.apply("min", later, minus(builder, self.ranges[axis].end, one))
                firsts = {each: self.ranges[each].begin for each in inner}
                place = self.tile.memory.place(view, {**firsts, **positions})
                (offset,) = substitute(builder, [place.offset], {counter: later})
                begin, end = self.ranges[inner[-1]]
                yield Prefetch(Place(view.buffer, offset), minus(builder, end, begin))

    def tested(self, axis: Axis | None, body: Body) -> Body:
        tests = self.outer.of(*self.tests[axis])
        return (When(all_of(self.builder, tests), body),) if tests else body

    def masked(self, term: Node, combine: Combine) -> Node:
        """The element of `term`, or what changes nothing where the innermost tests fail."""
        element, *tests = self.elements.of(term, *self.tests[self.vector])
        nothing = identity(self.builder, combine, term.type)
        return self.builder.select(all_of(self.builder, tests), element, nothing)

    def innermost(
        self,
        body: Callable[[Range], Body],
        within: Range | None = None,
        *,
        is_short: bool = False,
    ) -> Body:
        """`body` covers a range: one of at most STRIP positions if `is_short`."""
        assert self.vector
        builder, elements = self.builder, self.elements
        begin, end = self.range(self.vector, within)
        is_limited = (is_short or elements.has_windows) and not within
        if not (is_limited or elements.cuts):
            first = [Assign(elements.start, begin)] if elements.has_windows else []
            return (*first, *body(Range(begin, end)))
        start, stop = elements.start, variable(builder, "stop")
        most = minus(builder, end, start)
        most = builder.apply("min", most, builder.const(STRIP, INT64)) if is_limited else most
        return (
            Pieces(start, stop, begin, end, elements.run_length(most), body(Range(start, stop))),
        )

    def vectorised(self, store: Store, within: Range | None = None) -> Body:
        if self.vector is None:
            return (store,)
        counter = self.builder.arange(self.vector)
        return self.innermost(lambda part: (Loop(counter, *part, (store,), "any"),), within)


def map_loops(tile: Tile, targets: Mapping[Value, View], hints: Sequence[Node] = ()) -> Body:
    """Computes values with the same axes, and no reduction, side by side."""
    first, view = next(iter(targets.items()))
    axes = _in_order(tile, first, _as_laid_out(first, view))

    def within(tile: Tile) -> Body:
        loops = Loops(tile, first, axes, hints=hints)
        stores = []
        for value, view in targets.items():
            loops.elements.reader = value
            stores.append((loops.elements.place(view), loops.elements.of(value.node)[0]))
        return loops.around(axes[:-1], loops.vectorised(Store(tuple(stores))))

    if first.crossing not in axes[:-1] or first.crossing in tile.memory.kernel.short:
        return within(tile)
    # A transpose goes in bands, so that each cache line is used whole before it is evicted.
    builder, whole = tile.memory.builder, tile.range(axes[-1])
    band = Range(variable(builder, "band"), variable(builder, "band_end"))
    left = minus(builder, whole.end, band.begin)
    length = builder.apply("min", left, builder.const(_BAND, INT64))
    body = within(replace(tile, ranges={**tile.ranges, axes[-1]: band}))
    return (Pieces(*band, *whole, length, body),)


def fill_loops(tile: Tile, value: Value, target: View, source: View | Node) -> Body:
    """Fills the place of `value` with a constant, or from another buffer."""
    loops = Loops(tile, value, [axis for axis in value.layout if axis not in tile.bound])
    place = loops.elements.place
    element = source if isinstance(source, Node) else load(loops.builder, place(source))
    return loops.around(loops.axes[:-1], loops.vectorised(Store(((place(target), element),))))


def reduction_loops(
    tile: Tile, value: Value, target: View, hints: Sequence[Node], *, is_total: bool
) -> Body:
    """A total is combined with what `target` holds."""
    builder, sent = tile.memory.builder, positions_of(value.node)
    in_bounds = (c for a, to in sent.items() for c in conjuncts(in_range(builder, to, a)))
    conditions = [*value.mask, *in_bounds]
    kept = [axis for axis in _as_laid_out(value, target) if axis not in sent]
    axes = _in_order(tile, value, [*kept, *tile.memory.kernel.in_order(value.reduced)])
    axes = _bounds_inside(tile, axes, value.mask)
    loops = Loops(tile, value, axes, conditions, hints)
    outer = [axis for axis in axes[:-1] if axis not in value.reduced]
    bounded, bounding = ragged_bounds(builder, value.mask)
    if not sent and not loops.tests[None] and axes[: len(outer)] == outer:
        if axes[-1] in value.reduced:
            return _folded(loops, value, target, outer, is_total)
        if axes[-1] not in bounded or value.reduced.isdisjoint(bounding):
            return _in_lanes(loops, value, target, outer, is_total)
    nothing = identity(builder, value.node.value.combine, value.node.type)
    start = () if is_total else fill_loops(tile, value, target, nothing)
    return (*start, *_scattered(loops, value, target))


def _as_laid_out(value: Value, view: View) -> list[Axis]:
    return [each.axis for each in view.buffer.dimensions if each.axis in value.node.axes]


def _in_order(tile: Tile, value: Value, axes: Sequence[Axis]) -> list[Axis]:
    free = [axis for axis in axes if axis not in tile.bound]
    vector = next((axis for axis in value.vectors if axis in free), None)
    return sorted(free, key=lambda axis: axis == vector)


def _bounds_inside(tile: Tile, axes: list[Axis], mask: Iterable[Node]) -> list[Axis]:
    """A ragged loop must be inside those that its bounds depend on."""
    builder = tile.memory.builder
    for condition in mask:
        own = [axis for axis in axes if axis in condition.axes]
        bounded = [axis for axis in own if axis in bounded_axes(builder, condition)]
        if bounded and own[-1] in ragged_axes(builder, condition):
            axes.remove(bounded[-1])
            axes.insert(axes.index(own[-1]) + 1, bounded[-1])
    return axes


def _result(place: Place, value: Value, result: Node, is_total: bool) -> Store:
    return Store(((place, result),), value.node.value.combine if is_total else None)


def _folded(loops: Loops, value: Value, target: View, outer: list[Axis], is_total: bool) -> Body:
    """The vector loop runs along a reduced axis."""
    builder, combine, vector = loops.builder, value.node.value.combine, loops.axes[-1]
    term = loops.masked(value.node.args[0], combine)
    result = variable(builder, f"{value.name}_i", term.type)
    form = affine(builder, term.args[0], vector) if term.op == LOAD else None
    lies_ready = form and form.step.is_const(1) and term.type is not BOOL
    strip = None if lies_ready else Buffer("terms", term.type, "strip")

    accumulator = Accumulator(result, combine, strip)

    def fold(part: Range) -> Body:
        count = minus(builder, part.end, part.begin)
        if strip is None:
            assert form
            first = builder.apply("add", form.offset, part.begin)
            return (Terms(accumulator, Place(term.value, first), count),)
        counter = builder.arange(vector)
        store = Store(((Place(strip, minus(builder, counter, part.begin)), term),))
        terms = Terms(accumulator, Place(strip, builder.const(0, INT64)), count)
        return Loop(counter, *part, (store,), "any"), terms

    body = loops.around(loops.axes[len(outer) : -1], loops.innermost(fold, is_short=True))
    store = _result(loops.outer.place(target), value, result, is_total)
    return loops.around(outer, (Fold((accumulator,), body), store))


def _in_lanes(loops: Loops, value: Value, target: View, outer: list[Axis], is_total: bool) -> Body:
    """The vector loop runs along a kept axis, and each of its positions has a reduction."""
    builder, combine, vector = loops.builder, value.node.value.combine, loops.axes[-1]
    term = loops.masked(value.node.args[0], combine)
    start, stop = (variable(builder, name) for name in ("first", "last"))
    count, counter = minus(builder, stop, start), builder.arange(vector)
    strip = Buffer(f"{value.name}_lanes", term.type, "strip")
    lane = Place(strip, minus(builder, counter, start))
    step = loops.vectorised(Store(((lane, term),), combine), Range(start, stop))
    rounds = loops.around(loops.axes[len(outer) : -1], (*step, Round(strip, combine, count)))
    lanes = Lanes(strip, combine, identity(builder, combine, term.type), count, rounds)
    result = builder.node(LOAD, [lane.offset], term.type, strip, lane.offset.axes)
    store = _result(loops.elements.place(target), value, result, is_total)
    whole = loops.ranges[vector]
    for condition in loops.bounds[vector]:
        if condition.axes.isdisjoint(value.reduced):
            whole = narrow(builder, whole, condition, vector)
    length = builder.apply("min", minus(builder, whole.end, start), builder.const(STRIP, INT64))
    body = (lanes, Loop(counter, start, stop, (store,), "any"))
    return loops.around(outer, (Pieces(start, stop, *whole, length, body),))


def _scattered(loops: Loops, value: Value, target: View) -> Body:
    """Each term is combined with the memory of its result."""
    builder, combine, sent = loops.builder, value.node.value.combine, positions_of(value.node)
    positions = dict(zip(sent, loops.outer.of(*sent.values()), strict=True))
    place = loops.elements.place(target, positions)
    along = [to for to in positions.values() if loops.vector in to.axes]
    # One position that moves a step at a time has its range among the loop's bounds.
    form = affine(builder, along[0], loops.axes[-1]) if len(along) == 1 else None
    is_stepping = form and form.step.op == CONST and abs(form.step.value) == 1
    if loops.vector and (is_stepping if along else loops.vector not in value.reduced):
        store = Store(((place, loops.masked(value.node.args[0], combine)),), combine)
        body = loops.around(loops.axes[:-1], loops.vectorised(store))
    else:
        store = Store(((place, loops.outer.of(value.node.args[0])[0]),), combine)
        body = loops.around(loops.axes, (store,))
    return loops.tested(None, body)
