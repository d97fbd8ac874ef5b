"""The loops of one reduction, within a tile: folded, side by side in lanes, or scattered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.affine import affine, minus, plus, times
from ..ir.arrays import conjuncts, identity, in_range, positions_of
from ..ir.dtypes import BOOL, FLOAT32, INT64
from ..ir.nodes import CONST, Axis, Node, reachable
from ..ir.primitives import cost_of
from .masks import Range, bounded_axes, narrow, ragged_axes, ragged_bounds
from .memory import View, load, variable
from .nest import (
    LOAD,
    PEEK,
    ROUNDS,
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
    Store,
    Terms,
)
from .statements import Loops, Tile, as_laid_out, fill_loops, vector_last
from .values import Value

_BLOCK = 64  # float32 lanes that fit in registers
_CHEAP = 12  # a costlier term hides the loads and stores of its lane


def reduction_loops(
    tile: Tile, value: Value, target: View, hints: Sequence[Node], *, is_total: bool
) -> Body:
    """A total is combined with what `target` holds."""
    builder, sent = tile.memory.builder, positions_of(value.node)
    in_bounds = (c for a, to in sent.items() for c in conjuncts(in_range(builder, to, a)))
    conditions = [*value.mask, *in_bounds]
    kept = [axis for axis in as_laid_out(value, target) if axis not in sent]
    axes = vector_last(tile, value, [*kept, *tile.memory.kernel.in_order(value.reduced)])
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
    term, reduced = loops.masked(value.node.args[0], combine), loops.axes[len(outer) : -1]
    start, stop = (variable(builder, name) for name in ("first", "last"))
    counter, nothing = builder.arange(vector), identity(builder, combine, term.type)
    strip = Buffer(f"{value.name}_lanes", term.type, "strip")
    lane = Place(strip, minus(builder, counter, start))
    add, result = Store(((lane, term),), combine), load(builder, lane)
    store = _result(loops.elements.place(target), value, result, is_total)
    begin, end = loops.ranges[vector]
    moving = [each for each in loops.bounds[vector] if not each.axes.isdisjoint(value.reduced)]
    for condition in (each for each in loops.bounds[vector] if each not in moving):
        begin, end = narrow(builder, Range(begin, end), condition, vector)

    blocks: Body = ()
    if not moving and not loops.elements.cuts and _is_cheap(term, vector):
        # With few terms, whole blocks of lanes need no spills and stay in registers.
        width = builder.const(_BLOCK, INT64)
        block = Range(start, builder.apply("add", start, width))
        window = [Assign(loops.elements.start, start)] if loops.elements.has_windows else []
        rounds = loops.around(reduced, (*window, Loop(counter, *block, (add,), "any")))
        body = (
            Lanes(strip, combine, nothing, width, rounds),
            Loop(counter, *block, (store,), "any"),
        )
        rest = plus(builder, begin, _blocked(loops, reduced, Range(begin, end)))
        blocks, begin = (Pieces(start, stop, begin, rest, width, body),), rest

    count = minus(builder, stop, start)
    step = loops.vectorised(add, Range(start, stop))
    rounds = loops.around(reduced, (*step, Round(strip, combine, count)))
    body = (
        Lanes(strip, combine, nothing, count, rounds),
        Loop(counter, start, stop, (store,), "any"),
    )
    length = builder.apply("min", minus(builder, end, start), builder.const(STRIP, INT64))
    return loops.around(outer, (*blocks, Pieces(start, stop, begin, end, length, body)))


def _is_cheap(term: Node, vector: Axis) -> bool:
    """Whether it is a little float32 math on neighbouring elements."""
    nodes = reachable([term], lambda node: vector not in node.axes or node.op in (LOAD, PEEK))
    varying = [node for node in nodes if vector in node.axes]
    cost = sum(cost_of(node.op) for node in varying)
    is_gathered = any(
        n.op == LOAD for n in reachable(varying) if vector in n.axes and n.type is not FLOAT32
    )
    return term.type is FLOAT32 and cost <= _CHEAP and not is_gathered


def _blocked(loops: Loops, reduced: Iterable[Axis], lanes: Range) -> Node:
    """How many of the lanes go in blocks."""
    builder = loops.builder
    rounds, zero = builder.const(1, INT64), builder.const(0, INT64)
    for begin, end in (loops.ranges[axis] for axis in reduced):
        rounds = times(builder, rounds, minus(builder, end, begin))
    has_few = builder.apply("le", rounds, builder.const(ROUNDS, INT64))
    length = minus(builder, lanes.end, lanes.begin)
    whole = minus(builder, length, builder.apply("mod", length, builder.const(_BLOCK, INT64)))
    return builder.select(builder.apply("and", has_few, builder.apply("lt", *lanes)), whole, zero)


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
