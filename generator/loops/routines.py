"""The values that a routine computes: contractions and sorts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..ir.affine import minus
from ..ir.dtypes import INT64
from ..ir.nodes import Axis, Node, axes_of
from .boxes import hull
from .memory import View, size
from .nest import Body, Buffer, Contract, Order, Place
from .rewrites import group_axis, group_ranges
from .statements import Loops, Tile, fill_loops
from .values import Value


def contraction(
    tile: Tile, value: Value, target: View, hints: Iterable[Node], *, is_total: bool
) -> Body:
    builder, ranges = tile.memory.builder, group_ranges(value.mask, value.node.args[0])
    start: Body = ()
    if ranges and not is_total:
        start = fill_loops(tile, value, target, builder.const(0, value.node.type))
    box, tile = hull(tile, value, [*value.mask, *hints])
    if not ranges:
        return (*box, *_product(tile, value, target, is_total=is_total))
    axis = group_axis(ranges)
    assert axis
    groups = tile.memory.kernel.in_order(axes_of(ranges) - {axis} - tile.bound)
    free = {axis} - tile.bound
    loops = Loops(tile, value, [*groups, *free], ranges)
    within = {**tile.ranges, **{each: loops.range(each) for each in free}}
    one = replace(tile, ranges=within, bound=tile.bound.union(groups))
    body = _product(one, value, target, is_total=True)
    return (*start, *box, *loops.tested(None, loops.around(groups, body)))


def _product(tile: Tile, value: Value, target: View, *, is_total: bool) -> Body:
    memory, product = tile.memory, value.node.args[0]
    views = [*(_view(tile, value, factor) for factor in product.args), target]
    ranges = {axis: tile.range(axis) for axis in memory.kernel.in_order(value.space - tile.bound)}
    begins = {axis: each.begin for axis, each in ranges.items()}
    a, b, result = (memory.place(view, begins) for view in views)
    axes = {}
    for axis, (begin, end) in ranges.items():
        along_a, along_b, along_result = (memory.stride(view, axis) for view in views)
        axes[axis] = (minus(end, begin), along_a, along_b, along_result)
    return (Contract(a, b, result, axes, is_total, product.value, value.is_repeated),)


def sort(tile: Tile, value: Value, target: View, scratch: Buffer, hints: Iterable[Node]) -> Body:
    memory, builder = tile.memory, tile.memory.builder
    along, result = value.node.value
    keys = _view(tile, value, value.node.args[0])
    outer = [axis for axis in value.layout if axis != result and axis not in tile.bound]

    def row(view: View, axis: Axis) -> tuple[Place, Node, Node]:
        first = memory.place(view, {axis: builder.const(0, INT64)})
        return first, memory.stride(view, axis), size(builder, axis)

    order = Order(*row(keys, along), *row(target, result), scratch)
    return Loops(tile, value, outer, hints=hints).around(outer, (order,))


def _view(tile: Tile, value: Value, node: Node) -> View:
    view = tile.memory.view(node, value)
    assert view
    return view
