"""Stores overlapping windows once, as a padded copy of what they slide over.

A convolution's factor depends on `oh` and `kh` only through `oh * stride + kh`. If a step along `oh`
moves `stride` steps of `kh` in memory, equal elements share a place, and only one is computed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from ..ir.affine import affine, minus, plus, times
from ..ir.arrays import all_of, positions_of
from ..ir.elementwise import apply, select
from ..ir.nodes import LEADING, SUBSCRIPT, Axis, Node, in_order, reachable
from .masks import Range
from .memory import Memory, View
from .nest import Dimension
from .statements import Tile, as_laid_out, vector_last
from .values import Value


class _Slide(NamedTuple):
    """A value has these two axes only in `outer * stride + inner * dilation`."""

    outer: Axis
    inner: Axis
    stride: Node
    dilation: Node


def overlapped(tile: Tile, value: Value, view: View) -> tuple[Tile, View]:
    """The positions of an element-wise value that are to be computed, and how they lie in `view`."""
    builder = tile.memory.builder
    dimensions = {each.axis: each for each in view.buffer.dimensions}
    ranges = dict(tile.ranges)
    slides = list(_slides(tile, value, View(view.buffer)))
    for slide in slides:
        outer, inner = dimensions[slide.outer], dimensions[slide.inner]
        length, step = _lengths(slide, outer.length, inner.length)
        dimensions[outer.axis] = outer._replace(length=length)
        dimensions[inner.axis] = inner._replace(length=step)
        begin, end = tile.range(inner.axis)
        is_first = apply("eq", builder.arange(outer.axis), tile.range(outer.axis).begin)
        fresh = apply("max", begin, minus(end, step))
        ranges[inner.axis] = Range(select(is_first, begin, fresh), end)
    order: list[Dimension] = list(dimensions.values())
    for slide in slides:
        order.remove(dimensions[slide.inner])
        order.insert(order.index(dimensions[slide.outer]) + 1, dimensions[slide.inner])
    return replace(tile, ranges=ranges), view._replace(overlapped=tuple(order) if slides else ())


def _lengths(slide: _Slide, outer: Node, inner: Node) -> tuple[Node, Node]:
    """Those that the two dimensions count as. They stay as they are unless that saves memory."""
    step = apply("max", apply("min", slide.stride, inner), 1)
    longer = plus(outer, apply("floordiv", minus(inner, 1), step))
    tests = [
        apply("lt", times(longer, step), times(outer, inner)),
        apply("eq", slide.stride, step),
        apply("eq", slide.dilation, 1),
    ]
    overlaps = all_of(outer.builder, tests)
    return select(overlaps, longer, outer), select(overlaps, step, inner)


def _slides(tile: Tile, value: Value, view: View) -> Iterator[_Slide]:
    """No two share an axis, and none has the axis of the vectors."""
    memory, laid_out = tile.memory, as_laid_out(value, view)
    axes = [axis for axis in vector_last(tile, value, laid_out)[:-1] if axis != laid_out[-1]]
    # Windows slide along the axes of examples, and not along those of weights.
    of_examples = {a for shape in memory.kernel.shapes.shapes if LEADING in shape for a in shape}
    axes.sort(key=lambda axis: axis not in of_examples)
    taken: set[Axis] = set()
    for pair in combinations(axes, 2):
        if taken.isdisjoint(pair) and (slide := _slide(memory, value.node, *pair)):
            taken.update(pair)
            is_reversed = slide.stride.is_const(1) and not slide.dilation.is_const(1)
            yield _Slide(*pair[::-1], slide.dilation, slide.stride) if is_reversed else slide


def _slide(memory: Memory, root: Node, outer: Axis, inner: Axis) -> _Slide | None:
    found = set()
    pending, seen = [root], {root}
    while pending:
        node = pending.pop()
        along_outer, along_inner = (affine(node, axis) for axis in (outer, inner))
        if along_outer and along_inner:
            found.add(_Slide(outer, inner, along_outer.step, along_inner.step))
            continue
        if node.op == SUBSCRIPT:
            if (node.args[0].axes - positions_of(node).keys()) & {outer, inner}:
                return None
        elif not node.is_elementwise:
            return None
        args = node.args[node.op == SUBSCRIPT :]
        fresh = {arg for arg in args if arg.axes & {outer, inner}} - seen
        pending += in_order(fresh)
        seen |= fresh
    if len(found) != 1:
        return None
    (slide,) = found
    steps = [slide.stride, slide.dilation]
    is_known = all(step.is_per_call and not step.is_const(0) for step in steps)
    is_loaded = any(memory.values.source(n) or memory.kernel.tensor_of(n) for n in reachable(steps))
    return slide if is_known and not is_loaded else None
