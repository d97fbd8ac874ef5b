"""The loops of one reduction, within a tile: folded, side by side in lanes, or scattered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.affine import affine, minus
from ..ir.arrays import conjuncts, identity, in_range, positions_of
from ..ir.dtypes import BOOL, INT64
from ..ir.elementwise import apply, select
from ..ir.nodes import CONST, Axis, Node, axes_of
from .blocks import FOLDED, NARROW, WIDE, interior, is_cheap, whole_blocks
from .masks import Range, bounded_axes, is_rare, narrow, ragged_axes, ragged_bounds
from .memory import View, load, variable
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
    Round,
    Statement,
    Store,
    Terms,
    When,
)
from .statements import Loops, Tile, as_laid_out, fill_loops, vector_last
from .values import Value


def reduction_loops(
    tile: Tile, value: Value, target: View, hints: Sequence[Node], *, is_total: bool
) -> Body:
    """A total is combined with what `target` holds."""
    sent = positions_of(value.node)
    in_bounds = (c for a, to in sent.items() for c in conjuncts(in_range(to, a)))
    conditions = [*value.mask, *in_bounds]
    kept = [axis for axis in as_laid_out(value, target) if axis not in sent]
    axes = vector_last(tile, value, [*kept, *tile.memory.kernel.in_order(value.reduced)])
    if is_total and axes and axes[-1] in value.reduced:
        # A row serves all of a window while it is near.
        axes[:-1] = sorted(axes[:-1], key=tile.memory.values.sliding.__contains__)
    axes = _bounds_inside(_rare_outside(axes, value.mask), value.mask)
    loops = Loops(tile, value, axes, conditions, hints)
    outer = [axis for axis in axes[:-1] if axis not in value.reduced]
    bounded, bounding = ragged_bounds(value.mask)
    if not sent and not loops.tests[None] and axes[: len(outer)] == outer:
        if axes[-1] in value.reduced:
            return _folded(loops, value, target, outer, is_total)
        if axes[-1] not in bounded or value.reduced.isdisjoint(bounding):
            return _in_lanes(loops, value, target, outer, is_total)
    nothing = identity(value.node.value.combine, value.node)
    start = () if is_total else fill_loops(tile, value, target, nothing)
    placing = [k for k, a in enumerate(axes) if a not in value.reduced - axes_of(sent.values())]
    if placing and placing[-1] < len(axes) - 1:
        folded = _folded(loops, value, target, axes[: placing[-1] + 1], True)
        return (*start, *loops.tested(None, folded))
    return (*start, *_scattered(loops, value, target))


def _rare_outside(axes: list[Axis], mask: Iterable[Node]) -> list[Axis]:
    """The axes of a condition that seldom holds go first, so that it skips whole loops."""
    tested = axes_of(filter(is_rare, mask))
    return sorted(axes, key=lambda axis: axis not in tested) if tested.intersection(axes) else axes


def _bounds_inside(axes: list[Axis], mask: Iterable[Node]) -> list[Axis]:
    """A ragged loop must be inside those that its bounds depend on."""
    for condition in mask:
        own = [axis for axis in axes if axis in condition.axes]
        bounded = [axis for axis in own if axis in bounded_axes(condition)]
        if bounded and own[-1] in ragged_axes(condition):
            axes.remove(bounded[-1])
            axes.insert(axes.index(own[-1]) + 1, bounded[-1])
    return axes


def _sent(loops: Loops, value: Value) -> dict[Axis, Node]:
    sent = positions_of(value.node)
    return dict(zip(sent, loops.outer.of(*sent.values()), strict=True))


def _result(place: Place, value: Value, result: Node, is_total: bool) -> Store:
    return Store(((place, result),), value.node.value.combine if is_total else None)


def _folded(loops: Loops, value: Value, target: View, outer: list[Axis], is_total: bool) -> Body:
    """The vector loop runs along a reduced axis."""
    builder, combine, vector = loops.builder, value.node.value.combine, loops.axes[-1]
    term = loops.masked(value.node.args[0], combine)
    result = variable(builder, f"{value.name}_i", term.type)
    form = affine(term.args[0], vector) if term.op == LOAD else None
    lies_ready = form and form.step.is_const(1) and term.type is not BOOL
    strip = None if lies_ready else Buffer("terms", term.type, "strip")

    accumulator = Accumulator(result, combine, strip)

    def fold(part: Range) -> Body:
        if strip is None:
            assert form
            first = apply("add", form.offset, part.begin)
            return (Terms(accumulator, Place(term.value, first), minus(part.end, part.begin)),)
        if combine != "sum" or not is_cheap(term, vector):
            return _through_strip(loops, term, part, accumulator)
        border = whole_blocks(part, FOLDED)
        blocks, rest = Range(part.begin, border), Range(border, part.end)
        return (
            When(apply("lt", *blocks), _in_registers(loops, term, blocks, accumulator)),
            When(apply("lt", *rest), _through_strip(loops, term, rest, accumulator)),
        )

    body = loops.around(loops.axes[len(outer) : -1], loops.innermost(fold, is_short=True))
    store = _result(loops.outer.place(target, _sent(loops, value)), value, result, is_total)
    return loops.around(outer, (Fold((accumulator,), body), store))


def _through_strip(loops: Loops, term: Node, part: Range, accumulator: Accumulator) -> Body:
    builder, strip = loops.builder, accumulator.strip
    assert strip
    counter = builder.arange(loops.axes[-1])
    store = Store(((Place(strip, minus(counter, part.begin)), term),))
    first, count = Place(strip, builder.const(0, INT64)), minus(part.end, part.begin)
    return *loops.along(part, store), Terms(accumulator, first, count)


def _in_registers(loops: Loops, term: Node, part: Range, accumulator: Accumulator) -> Body:
    builder = loops.builder
    counter, width = builder.arange(loops.axes[-1]), builder.const(FOLDED, INT64)
    first, last = (variable(builder, name) for name in ("first", "last"))
    lanes = Buffer("lanes", term.type, "strip")
    add = Store(((Place(lanes, minus(counter, first)), term),), "sum")
    block = loops.along(Range(first, apply("add", first, width)), add)
    blocks = Pieces(first, last, *part, width, block)
    return (
        Lanes(lanes, "sum", builder.const(0, term.type), width, (blocks,)),
        Terms(accumulator, Place(lanes, builder.const(0, INT64)), width),
    )


def _in_lanes(loops: Loops, value: Value, target: View, outer: list[Axis], is_total: bool) -> Body:
    """The vector loop runs along a kept axis, and each of its positions has a reduction."""
    builder, combine, vector = loops.builder, value.node.value.combine, loops.axes[-1]
    term, reduced = loops.masked(value.node.args[0], combine), loops.axes[len(outer) : -1]
    start, stop = (variable(builder, name) for name in ("first", "last"))
    counter, nothing = builder.arange(vector), identity(combine, term)
    strip, place = Buffer(f"{value.name}_lanes", term.type, "strip"), loops.elements.place(target)
    lanes = loops.ranges[vector]
    moving = [each for each in loops.bounds[vector] if not each.axes.isdisjoint(value.reduced)]
    for condition in (each for each in loops.bounds[vector] if each not in moving):
        lanes = narrow(lanes, condition, vector)

    def pieces(part: Range, most: int, body: Body) -> Pieces:
        return Pieces.of(most, (start, stop), part, body)

    def block(first: Node, width: int) -> Body:
        """It may begin before its piece, among lanes that are done."""
        count, lane = builder.const(width, INT64), Place(strip, minus(counter, first))
        whole, result = Range(first, apply("add", first, count)), load(lane)
        if is_total and first is not start:
            result = select(apply("ge", counter, start), result, nothing)
        add = loops.along(whole, Store(((lane, term),), combine))
        is_cut = loops.elements.cuts or loops.elements.has_windows
        window = [Assign(loops.elements.start, first)] if is_cut else []
        store = Loop(counter, *whole, (_result(place, value, result, is_total),), "any")
        return Lanes(strip, combine, nothing, count, loops.around(reduced, (*window, *add))), store

    def strips(part: Range) -> Pieces:
        count, lane = minus(stop, start), Place(strip, minus(counter, start))
        add = loops.vectorised(Store(((lane, term),), combine), Range(start, stop))
        rounds = loops.around(reduced, (*add, Round(strip, combine, count)))
        store = Loop(counter, start, stop, (_result(place, value, load(lane), is_total),), "any")
        return pieces(part, STRIP, (Lanes(strip, combine, nothing, count, rounds), store))

    is_dense = not any(map(is_rare, value.mask)) or bool(loops.tests[vector])
    found = interior(loops, reduced, lanes, moving) if is_dense and is_cheap(term, vector) else None
    if not found:
        return loops.around(outer, (strips(lanes),))
    search, inner = found
    border = whole_blocks(inner, WIDE)
    last = apply("min", start, minus(inner.end, NARROW))
    wide = pieces(Range(inner.begin, border), WIDE, block(start, WIDE))
    small = pieces(Range(border, inner.end), NARROW, block(last, NARROW))
    edges: Statement = strips(Range(inner.end, lanes.end))
    if moving or loops.elements.cuts:
        side, zero = variable(builder, "side"), builder.const(0, INT64)
        is_left = apply("eq", side, zero)
        begin = select(is_left, lanes.begin, inner.end)
        edge = Range(begin, select(is_left, inner.begin, lanes.end))
        edges = Loop(side, zero, builder.const(2, INT64), (strips(edge),))
    return loops.around(outer, (*search, wide, small, edges))


def _scattered(loops: Loops, value: Value, target: View) -> Body:
    """Each term is combined with the memory of its result."""
    combine, positions = value.node.value.combine, _sent(loops, value)
    place = loops.elements.place(target, positions)
    along = [to for to in positions.values() if loops.vector in to.axes]
    # One position that moves a step at a time has its range among the loop's bounds.
    form = affine(along[0], loops.axes[-1]) if len(along) == 1 else None
    is_stepping = form and form.step.op == CONST and abs(form.step.value) == 1
    if loops.vector and (is_stepping if along else loops.vector not in value.reduced):
        store = Store(((place, loops.masked(value.node.args[0], combine)),), combine)
        body = loops.around(loops.axes[:-1], loops.vectorised(store))
    else:
        store = Store(((place, loops.outer.of(value.node.args[0])[0]),), combine)
        body = loops.around(loops.axes, (store,))
    return loops.tested(None, body)
