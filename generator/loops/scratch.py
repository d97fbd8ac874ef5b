"""Gives the values of a stage their buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..ir.affine import plus
from ..ir.dtypes import FLOAT32, FLOAT64, INT64
from ..ir.nodes import AFTER, ARGSORT, BEFORE, CARRY, CONST, LAST, Axis, Node
from .memory import Memory, View, size, whole
from .nest import Amount, Buffer, Dimension, Footprint, Repeat, Scratch, TiledAxis, Total
from .rewrites import is_contraction
from .values import Value

_SORT_WORDS = 4  # of scratch, for each key


class Chunks(NamedTuple):
    """The chunks of the axis that a stage walks in order."""

    number: Node  # of the current one
    total: Node


class States(NamedTuple):
    """The memory of one state of a scan. Where only the latest is needed, it is a ring."""

    steps: View  # before and after each step of a chunk
    marks: View | None  # before and after each chunk, if the scan is cut into some


class Buffers:
    def __init__(
        self,
        memory: Memory,
        tiled: Mapping[Axis, TiledAxis],
        chunks: Chunks,
        resumed: set[Value],
        banded: set[Value],
    ) -> None:
        """The scans that are `resumed` run a second time, from their marks."""
        self.resumed, self.banded = resumed, banded
        self._views: dict[object, View] = {}
        self.lasting = set(memory.views)
        self.memory, self.tiled, self.chunks, self.builder = memory, tiled, chunks, memory.builder
        self.scratch: list[Scratch] = []
        self.footprints: list[Footprint] = []
        self.totals: dict[Value, Total] = {}
        self.states: dict[Value, list[States]] = {}
        self.sorts: dict[Value, Buffer] = {}

    def add(self, value: Value, bound: frozenset[Axis], band: Sequence[Dimension] = ()) -> None:
        """From now on, this is where it lies. It has one position along the axes in `bound`."""
        if value.is_scan:
            self._add_scan(value, bound)
            return
        if value.node.op == ARGSORT and value not in self.sorts:
            buffer = self.sorts[value] = Buffer("sorting", INT64, "tile")
            count = Amount(_SORT_WORDS, (size(self.builder, value.node.value.axis),))
            self.scratch.append(Scratch(buffer, count, ()))
        if value not in self.lasting:
            layout = [axis for axis in value.layout if axis not in bound]
            own = [each for each in band if each.axis in layout]
            self.memory.views[value] = self._view(value, value.name, layout, band=own)

    def add_total(self, value: Value, is_wanted: Node) -> None:
        result, (combine, _, into) = self.memory.views[value].buffer, value.node.value
        is_wide = combine == "sum" and result.type is FLOAT32
        # Doubles would slow a scatter of whole rows, and treble the memory of a table's gradient.
        is_narrow = is_contraction(value.node) or (into and value.node.axes != set(into))
        dtype = FLOAT64 if is_wide and not is_narrow else result.type
        partial = Buffer(f"{value.name}_part", dtype, "partial", result.dimensions)
        self.totals[value] = Total(partial, result, combine, is_wanted)

    def _add_scan(self, scan: Value, bound: frozenset[Axis]) -> None:
        axis, is_reversed, _ = scan.node.value
        self.states[scan] = []
        for number, state in enumerate(scan.nexts):
            layout = [each for each in state.layout if each == axis or each not in bound]
            is_read = number in scan.sequences and axis not in bound
            steps = self._steps(state, layout, axis, is_read=is_read)
            marks = self._marks(state, layout, axis, scan) if axis in self.tiled else None
            self.states[scan].append(States(steps, marks))
            last = self.chunks.total if marks else size(self.builder, axis)
            end = self.builder.const(0, INT64) if is_reversed else last
            views = {
                BEFORE: steps._replace(shifted=axis if is_reversed else None),
                AFTER: steps._replace(shifted=None if is_reversed else axis),
                LAST: (marks or steps)._replace(fixed=(axis, end)),
            }
            for op, view in {**views, CARRY: views[BEFORE]}.items():
                self.memory.states[scan, op, number] = view
        for value in scan.body:
            if value not in self.banded:
                self.add(value, bound | {axis})

    def _steps(self, state: Value, layout: list[Axis], axis: Axis, *, is_read: bool) -> View:
        if not is_read:
            return self._ring(state, state.name, layout, axis, 2)
        _, first, length = self._dimension(axis)
        around = Dimension(axis, first, plus(length, 1))
        repeat: Repeat = "around_steps" if axis in self.tiled else "once"
        return self._view(state, state.name, layout, around, repeat)

    def _marks(self, state: Value, layout: list[Axis], axis: Axis, scan: Value) -> View:
        name = f"{state.name}_marks"
        if scan not in self.resumed:
            return self._ring(state, name, layout, axis, 1)
        around = Dimension(axis, self.builder.const(0, INT64), plus(self.chunks.total, 1))
        order = sorted(layout, key=lambda each: each != axis)
        return self._view(state, name, order, around, "around_chunks")

    def _ring(self, state: Value, name: str, layout: list[Axis], axis: Axis, length: int) -> View:
        around = Dimension(axis, *(self.builder.const(each, INT64) for each in (0, length)))
        order = sorted(layout, key=lambda each: each != axis)
        return self._view(state, name, order, around)._replace(ring=axis)

    def _view(
        self,
        value: Value,
        name: str,
        layout: Sequence[Axis],
        around: Dimension | None = None,
        repeat: Repeat = "once",
        band: Sequence[Dimension] = (),
    ) -> View:
        """`around` is the axis of a scan."""
        outer = layout[:-1] if around else self._tiled_first(layout[:-1])
        given = {each.axis: each for each in (*band, around) if each}
        dimensions = [given.get(axis) or self._dimension(axis) for axis in (*outer, *layout[-1:])]
        key = (value, name, *dimensions)
        if key in self._views:
            return self._views[key]
        buffer = Buffer(name, value.node.type, "tile", tuple(dimensions))
        others = [each for each in dimensions if each is not around]
        sizes = tuple(each.length for each in others if each.axis not in self.tiled)
        sizes += (around.length,) if around and repeat == "once" else ()
        cut = tuple(each.axis for each in others if each.axis in self.tiled)
        self.scratch.append(Scratch(buffer, Amount(1, sizes), cut, repeat))
        has_all = value.node.axes <= {each.axis for each in others if each.length.op != CONST}
        if cut and not band and repeat == "once" and not has_all:
            self.footprints.append(Footprint(Amount(buffer.type.bits // 8, sizes), cut))
        return self._views.setdefault(key, View(buffer))

    def _tiled_first(self, axes: Sequence[Axis]) -> list[Axis]:
        """The axes that are cut first go first, so that the others stay neighbours."""
        return [*(a for a in self.tiled if a in axes), *(a for a in axes if a not in self.tiled)]

    def _dimension(self, axis: Axis) -> Dimension:
        cut = self.tiled.get(axis)
        return Dimension(axis, cut.begin, cut.extent) if cut else whole(self.builder, (axis,))[0]
