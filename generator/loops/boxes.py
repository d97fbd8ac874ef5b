"""Boxes around the positions that masks keep, for values that cannot follow a mask row by row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..ir.affine import minus, plus, times
from ..ir.dtypes import INT64
from ..ir.elementwise import apply
from ..ir.nodes import Axis, Node, axes_of, in_order
from .masks import Range, bounded_axes, length_of, ragged_axes
from .memory import piece, variable
from .nest import Assign, Body, Loop, Pieces, Statement, When
from .stages import Stage
from .statements import Loops, Tile
from .values import Value

_WASTE, _FREE = 2, 256  # a box may have this many times the positions that are kept, and these more


def hull(tile: Tile, value: Value, conditions: Iterable[Node]) -> tuple[Body, Tile]:
    """The tile, cut down to the box that holds all its positions where `conditions` hold.

    A causal mask then halves a contraction, and a sliding window leaves just its own width.
    """
    body: list[Statement] = []
    ranges: dict[Axis, Range] = {}
    for axis, bounds in _by_axis(tile, conditions).items():
        for condition in bounds:
            rows = tile.memory.kernel.in_order(condition.axes - {axis} - tile.bound)
            loops = Loops(tile, value, [*rows, axis], hints=[condition])
            box, start, widen = _box(tile, axis, loops.range(axis))
            body += [*start, *loops.around(rows, widen)]
            if axis in ranges:
                begin, end = ranges[axis]
                box = Range(apply("max", begin, box.begin), apply("min", end, box.end))
            ranges[axis] = box
    return tuple(body), replace(tile, ranges={**tile.ranges, **ranges})


def overlapping_runs(
    tile: Tile, boxed: Mapping[Value, Sequence[Node]], stage: Stage
) -> tuple[Callable[[Body], Body], Tile]:
    """Cuts a tile into runs of rows whose ragged ranges lie together, so that their boxes are full.

    Gives what puts a body inside the loop over the runs, and the tile that this body covers.
    """
    builder, values = tile.memory.builder, tile.memory.values
    found: dict[tuple[Axis, frozenset[Node]], Value] = {}
    for value, conditions in boxed.items():
        for axis, bounds in _by_axis(tile, conditions).items():
            sources = map(values.source, values.inlined(bounds))
            if set(sources).isdisjoint(stage.members):
                found.setdefault((axis, frozenset(bounds)), value)
    ragged = {a for _, bounds in found for each in bounds for a in ragged_axes(each)}
    row = next((a for a in reversed(stage.tiled) if a in ragged and a != stage.in_order), None)
    if row is None:
        return lambda body: body, tile
    run = piece(builder, f"{row}_run")
    inside = replace(tile, ranges={**tile.ranges, row: run})
    cuts: list[Statement] = []
    for (axis, unordered), value in found.items():
        bounds = in_order(unordered)
        if all(stage.in_order not in each.axes for each in bounds):
            cuts += _shortened(inside, value, row, axis, bounds)
    begin, end = tile.range(row)
    left = minus(end, run.begin)
    return lambda body: (Pieces(*run, begin, end, left, (*cuts, *body)),), inside


def _shortened(tile: Tile, value: Value, row: Axis, axis: Axis, bounds: list[Node]) -> Body:
    """Ends the run before the first row that would leave too much of its box empty."""
    builder, (first, stop) = tile.memory.builder, tile.range(row)
    others = tile.memory.kernel.in_order(axes_of(bounds) - {row, axis})
    loops = Loops(tile, value, [row, *others, axis], hints=bounds)
    kept = loops.range(axis)
    box, start, widen = _box(tile, axis, kept)
    rows, allowed = variable(builder, "rows"), variable(builder, "allowed")
    length = length_of(kept)
    more = plus(allowed, times(builder.const(_WASTE, INT64), length))
    counting = (Assign(rows, plus(rows, 1), "replace"), Assign(allowed, more, "replace"))
    area = times(rows, minus(box.end, box.begin))
    counter = builder.arange(row)
    last = apply("max", counter, plus(first, 1))
    cut = When(apply("gt", area, allowed), (Assign(stop, last, "replace"),))
    step = (*loops.around(others, (*widen, *counting)), cut)
    counts = (Assign(rows, builder.const(0, INT64)), Assign(allowed, builder.const(_FREE, INT64)))
    return (*start, *counts, Loop(counter, first, stop, step))


def _by_axis(tile: Tile, conditions: Iterable[Node]) -> dict[Axis, list[Node]]:
    """Those that bound an axis which the tile has whole, and have no other such axis."""
    found: dict[Axis, list[Node]] = {}
    for condition in dict.fromkeys(conditions):
        whole = condition.axes - tile.ranges.keys() - tile.bound
        if len(whole) == 1 and whole <= bounded_axes(condition):
            found.setdefault(min(whole), []).append(condition)
    return found


def _box(tile: Tile, axis: Axis, kept: Range) -> tuple[Range, Body, Body]:
    """Its ends, what makes it empty, and what widens it to hold `kept`."""
    builder, full = tile.memory.builder, tile.range(axis)
    low, high = variable(builder, f"{axis}_low"), variable(builder, f"{axis}_high")
    wider = (
        Assign(low, apply("min", low, kept.begin), "replace"),
        Assign(high, apply("max", high, kept.end), "replace"),
    )
    return Range(low, high), (Assign(low, full.end), Assign(high, full.begin)), wider
