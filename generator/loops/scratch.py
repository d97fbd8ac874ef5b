"""Gives the values of a stage their buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ..ir.affine import plus
from ..ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from ..ir.nodes import AFTER, ARGSORT, BEFORE, CARRY, LAST, SCAN, Axis, Node
from .memory import Memory, View, size, whole
from .nest import Amount, Buffer, Dimension, Scratch, TiledAxis, Total
from .rewrites import is_contraction
from .values import Value

_SORT_WORDS = 4  # of scratch, for each key


class Chunks(NamedTuple):
    """The chunks of the axis that a stage walks in order."""

    number: Node  # of the current one
    total: Node


class States(NamedTuple):
    """The memory of one state of a scan."""

    steps: Buffer  # before and after each step of a chunk
    marks: Buffer | None  # before and after each chunk, if the scan is cut into some


class Buffers:
    def __init__(self, memory: Memory, tiled: Mapping[Axis, TiledAxis], chunks: Chunks) -> None:
        self.memory, self.tiled, self.chunks, self.builder = memory, tiled, chunks, memory.builder
        self.scratch: list[Scratch] = []
        self.totals: dict[Value, Total] = {}
        self.states: dict[Value, list[States]] = {}
        self.sorts: dict[Value, Buffer] = {}

    def add(self, value: Value, bound: frozenset[Axis] = frozenset()) -> None:
        """For a value that lives in a tile. It has one position along the axes in `bound`."""
        if value.node.op == SCAN:
            self._add_scan(value, bound)
        else:
            layout = [axis for axis in value.layout if axis not in bound]
            self.memory.views[value] = View(self._buffer(value.name, value.node.type, layout))
            self.add_workspace(value)

    def add_workspace(self, value: Value) -> None:
        if value.node.op == ARGSORT:
            buffer = self.sorts[value] = Buffer("sorting", INT64, "tile")
            count = Amount(_SORT_WORDS, (size(self.builder, value.node.value.axis),))
            self.scratch.append(Scratch(buffer, count, ()))

    def add_total(self, value: Value, is_wanted: Node) -> None:
        result, (combine, _, into) = self.memory.views[value].buffer, value.node.value
        is_wide = combine == "sum" and result.type is FLOAT32
        dtype = FLOAT64 if is_wide and not into and not is_contraction(value.node) else result.type
        partial = Buffer(f"{value.name}_part", dtype, "partial", result.dimensions)
        self.totals[value] = Total(partial, result, combine, is_wanted)

    def _add_scan(self, scan: Value, bound: frozenset[Axis]) -> None:
        axis, is_reversed, _ = scan.node.value
        zero, chunked = self.builder.const(0, INT64), self.tiled.get(axis)
        self.states[scan] = []
        for number, state in enumerate(scan.nexts):
            layout = [each for each in state.layout if each not in bound]
            name, dtype = state.name, state.node.type
            first, length = (
                (chunked.begin, chunked.extent) if chunked else whole(self.builder, (axis,))[0][1:]
            )
            around = Dimension(axis, first, self._one_more(length))
            steps = self._buffer(name, dtype, layout, around, "around_steps" if chunked else "once")
            marks = None
            if chunked:
                around = Dimension(axis, zero, self._one_more(self.chunks.total))
                order = sorted(layout, key=lambda each: each != axis)
                marks = self._buffer(f"{name}_marks", dtype, order, around, "around_chunks")
            self.states[scan].append(States(steps, marks))
            end = zero if is_reversed else self.chunks.total if chunked else length
            views = {
                BEFORE: View(steps, axis if is_reversed else None),
                AFTER: View(steps, None if is_reversed else axis),
                LAST: View(marks or steps, fixed=(axis, end)),
            }
            for op, view in {**views, CARRY: views[BEFORE]}.items():
                self.memory.states[scan, op, number] = view
        for value in scan.body:
            self.add(value, bound | {axis})

    def _one_more(self, length: Node) -> Node:
        return plus(self.builder, length, self.builder.const(1, INT64))

    def _buffer(
        self,
        name: str,
        dtype: DType,
        layout: Sequence[Axis],
        around: Dimension | None = None,
        repeat: Literal["once", "around_steps", "around_chunks"] = "once",
    ) -> Buffer:
        """`around` is the axis of a scan."""
        outer = layout[:-1] if around else self._tiled_first(layout[:-1])
        dimensions = [
            around if around and axis == around.axis else self._dimension(axis)
            for axis in (*outer, *layout[-1:])
        ]
        counted = [each for each in dimensions if each is not around or repeat == "once"]
        buffer = Buffer(name, dtype, "tile", tuple(dimensions))
        sizes = tuple(each.length for each in counted if each.axis not in self.tiled)
        cut = tuple(each.axis for each in counted if each.axis in self.tiled)
        self.scratch.append(Scratch(buffer, Amount(1, sizes), cut, repeat))
        return buffer

    def _tiled_first(self, axes: Sequence[Axis]) -> list[Axis]:
        """The axes that are cut first go first, so that the others stay neighbours."""
        return [*(a for a in self.tiled if a in axes), *(a for a in axes if a not in self.tiled)]

    def _dimension(self, axis: Axis) -> Dimension:
        cut = self.tiled.get(axis)
        return Dimension(axis, cut.begin, cut.extent) if cut else whole(self.builder, (axis,))[0]
