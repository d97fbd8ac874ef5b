"""The loops of one value, within a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..ir.affine import minus, plus
from ..ir.arrays import all_of, identity, substitute
from ..ir.dtypes import DTYPES, INT64
from ..ir.elementwise import apply, select
from ..ir.nodes import Axis, Combine, Node, axes_of, reachable
from .choices import vector_loops
from .elements import Elements
from .masks import Range, bounded_axes, is_rare, narrow
from .memory import Memory, View, load, piece, size, variable
from .nest import LOAD, STRIP, Assign, Body, Loop, Pieces, Place, Prefetch, Store, When
from .values import Value

_STRIPE = 32
_AHEAD = 12
_SCREENED = 64


@dataclass(frozen=True)
class Tile:
    """The positions that loops cover."""

    memory: Memory
    ranges: Mapping[Axis, Range]  # of the axes that are cut
    bound: frozenset[Axis] = frozenset()  # the axes that enclosing loops run along

    def range(self, axis: Axis) -> Range:
        builder = self.memory.builder
        return self.ranges.get(axis) or Range(builder.const(0, INT64), size(builder, axis))

    def around(self, axes: Sequence[Axis], body: Body) -> Body:
        """Plain loops, the first outermost."""
        for axis in reversed(axes):
            body = (Loop(self.memory.builder.arange(axis), *self.range(axis), body),)
        return body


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
        self.vector, self.preferred = axes[-1] if axes else None, value.vectors[:1]
        self.elements = Elements(tile.memory, value, self.vector)
        self.outer = Elements(tile.memory, value, None)
        self.ranges = {axis: tile.range(axis) for axis in axes}
        self.tests: dict[Axis | None, list[Node]] = {axis: [] for axis in (None, *axes)}
        self.bounds: dict[Axis, list[Node]] = {axis: [] for axis in axes}
        conditions = list(conditions)
        for condition in dict.fromkeys([*conditions, *hints]):
            axis = next((axis for axis in reversed(axes) if axis in condition.axes), None)
            (element,) = self.outer.of(condition)
            if axis is not None and axis in bounded_axes(element):
                self.bounds[axis].append(element)
            elif condition in conditions:
                self.tests[axis].append(condition)

    def range(self, axis: Axis, within: Range | None = None) -> Range:
        found = within or self.ranges[axis]
        for condition in self.bounds[axis]:
            found = narrow(found, condition, axis)
        return found

    def around(self, axes: Sequence[Axis], body: Body) -> Body:
        """`axes` are neighbours among this nest's."""
        for axis in reversed(axes):
            body = (*self.prefetches(axis), *self.tested(axis, body))
            loop = Loop(self.builder.arange(axis), *self.range(axis), body)
            rare = [each for each in self.tests[axis] if is_rare(each)]
            body = (self.screened(loop, rare) if rare and axis in self.preferred else loop,)
        return body

    def screened(self, loop: Loop, rare: Sequence[Node]) -> Pieces:
        """Looks in vectors for the pieces of `loop` in which `rare` holds anywhere."""
        builder, int32 = self.builder, DTYPES["int32"]
        start, stop = piece(builder, "screened")
        found, zero = variable(builder, "found", int32), builder.const(0, int32)
        bit = select(all_of(builder, self.outer.of(*rare)), builder.const(1, int32), zero)
        body = (
            Assign(found, zero),
            Loop(loop.counter, start, stop, (Assign(found, bit, "add_bits"),), "any"),
            When(apply("ne", found, zero), (replace(loop, begin=start, end=stop),)),
        )
        return Pieces.of(_SCREENED, (start, stop), (loop.begin, loop.end), body)

    def prefetches(self, axis: Axis) -> Iterator[Prefetch]:
        """For the rows that data along `axis` picks, which the processor cannot foresee."""
        builder, inner = self.builder, self.axes[self.axes.index(axis) + 1 :]
        counter = builder.arange(axis)
        for view, positions in self.elements.rows:
            picks = [node for node in reachable(positions.values()) if node.op == LOAD]
            if axis in axes_of(picks) and inner and axes_of(positions.values()).isdisjoint(inner):
                later = apply("min", plus(counter, _AHEAD), minus(self.ranges[axis].end, 1))
                firsts = {each: self.ranges[each].begin for each in inner}
                place = self.tile.memory.place(view, {**firsts, **positions})
                (offset,) = substitute([place.offset], {counter: later})
                begin, end = self.ranges[inner[-1]]
                yield Prefetch(Place(view.buffer, offset), minus(end, begin))

    def tested(self, axis: Axis | None, body: Body) -> Body:
        tests = self.outer.of(*self.tests[axis])
        return (When(all_of(self.builder, tests), body),) if tests else body

    def masked(self, term: Node, combine: Combine) -> Node:
        """The element of `term`, or what changes nothing where the innermost tests fail."""
        element, *tests = self.elements.of(term, *self.tests[self.vector])
        nothing = identity(combine, term)
        return select(all_of(self.builder, tests), element, nothing)

    def innermost(
        self, body: Callable[[Range], Body], within: Range | None = None, *, is_short: bool = False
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
        most = minus(end, start)
        most = apply("min", most, STRIP) if is_limited else most
        length = elements.run_length(most, start)
        return (Pieces(start, stop, begin, end, length, body(Range(start, stop))),)

    def vectorised(self, store: Store, within: Range | None = None) -> Body:
        if self.vector is None:
            return (store,)
        return self.innermost(lambda part: self.along(part, store), within)

    def along(self, part: Range, store: Store) -> Body:
        """The vector loop itself."""
        loop = Loop(self.builder.arange(self.axes[-1]), *part, (store,), "any")
        return vector_loops(loop, self.tile.memory.origins)


def map_loops(tile: Tile, targets: Mapping[Value, View], hints: Sequence[Node] = ()) -> Body:
    """Computes values with the same axes, and no reduction, side by side."""
    first, view = next(iter(targets.items()))
    axes = vector_last(tile, first, as_laid_out(first, view))

    def within(tile: Tile) -> Body:
        loops = Loops(tile, first, axes, hints=hints)
        stores = []
        for value, view in targets.items():
            loops.elements.reader = value
            stores.append((loops.elements.place(view), loops.elements.of(value.node)[0]))
        return loops.around(axes[:-1], loops.vectorised(Store(tuple(stores))))

    if first.crossing not in axes[:-1] or first.crossing in tile.memory.kernel.short:
        return within(tile)
    # A transpose goes in stripes, so that each cache line is used whole before it is evicted.
    stripe = piece(tile.memory.builder, "stripe")
    body = within(replace(tile, ranges={**tile.ranges, axes[-1]: stripe}))
    return (Pieces.of(_STRIPE, stripe, tile.range(axes[-1]), body),)


def fill_loops(tile: Tile, value: Value, target: View, source: View | Node) -> Body:
    """Fills the place of `value` with a constant, or from another buffer."""
    loops = Loops(tile, value, [axis for axis in value.layout if axis not in tile.bound])
    place = loops.elements.place
    element = source if isinstance(source, Node) else load(place(source))
    return loops.around(loops.axes[:-1], loops.vectorised(Store(((place(target), element),))))


def as_laid_out(value: Value, view: View) -> list[Axis]:
    return [each.axis for each in view.dimensions if each.axis in value.node.axes]


def vector_last(tile: Tile, value: Value, axes: Sequence[Axis]) -> list[Axis]:
    """Those that are still to be looped along."""
    free = [axis for axis in axes if axis not in tile.bound]
    vector = next((axis for axis in value.vectors if axis in free), None)
    return sorted(free, key=lambda axis: axis == vector)
