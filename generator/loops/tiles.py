"""What one tile of a stage does: the loops of its values, and of its scans."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from ..ir.affine import minus, plus, times
from ..ir.dtypes import INT64
from ..ir.nodes import SCAN, Axis, Node
from .bands import Band
from .boxes import overlapping_runs
from .compute import ValueWriter
from .masks import Range
from .memory import Memory, View, load, size, variable
from .nest import Assign, Body, Compute, Loop, Statement, TiledAxis, TiledStage, When
from .scratch import Buffers, Chunks
from .stages import Stage
from .statements import Tile, fill_loops, map_loops
from .values import Value
from .walks import Walk, order_of
from .work import work_of


class TileWriter:
    def __init__(
        self,
        memory: Memory,
        stage: Stage,
        bands: Mapping[Value, Band],
        wanted: Mapping[Value, Node],
        origins: dict[Node, Node],
    ) -> None:
        """`memory` has the roots that outlast the stage. `wanted` says when a value is needed."""
        self.memory, self.stage, self.wanted = memory, stage, wanted
        builder = self.builder = memory.builder
        self.axes = {axis: self._tiled(axis, least) for axis, least in stage.tiled.items()}
        ranges = {axis: Range(each.begin, each.end) for axis, each in self.axes.items()}
        self.tile = Tile(memory, origins, ranges)
        self.chunks = Chunks(variable(builder, "chunk"), variable(builder, "chunks"))
        self.refs = [root for root in stage.roots if root.tensor and root.tensor.is_ref]
        self.order = order_of(
            stage, memory.values, [m for m in stage.members if m not in self.refs]
        )
        walks = [part for part in self.order if isinstance(part, Walk)]
        resumed = {value for walk in walks for value in walk.values if value not in walk.started}
        banded = {member for band in bands.values() for member in band.members}
        self.buffers = Buffers(memory, self.axes, self.chunks, resumed, banded)
        for value in stage.members:
            is_stored = value in memory.views
            (self.buffers.add_workspace if is_stored else self.buffers.add)(value)
        for value in stage.totals:
            self.buffers.add_total(value, wanted[value])
        self.writer = ValueWriter(self.buffers, stage, bands)

    def tiled_stage(self) -> TiledStage:
        builder, stage = self.builder, self.stage
        runs, self.tile = overlapping_runs(self.tile, self.writer.boxed(), stage)
        body: list[Statement] = []
        if stage.in_order:
            cut, one = self.axes[stage.in_order], builder.const(1, INT64)
            last = builder.apply("max", minus(builder, cut.size, one), self._zero)
            count = plus(builder, builder.apply("floordiv", last, cut.extent), one)
            body.append(Assign(self.chunks.total, count))
        for part in self.order:
            body += self._walk(part) if isinstance(part, Walk) else self._compute(self.tile, part)
        if self.refs:
            loops = map_loops(self.tile, {ref: self.memory.views[ref] for ref in self.refs})
            body.append(Compute(", ".join(ref.name for ref in self.refs), "", loops))
        condition = builder.const(False)
        for root in stage.roots:
            condition = builder.apply("or", condition, self.wanted[root])
        parts = [part for member in stage.members for part in member.parts]
        return TiledStage(
            condition,
            tuple(self.axes.values()),
            tuple(self.buffers.scratch),
            tuple(self.buffers.totals.values()),
            tuple(
                each
                for part in parts
                if part.node.op != SCAN
                for each in work_of(self.memory, part, self.writer.needs.get(part, ()))
            ),
            runs(tuple(body)),
        )

    def _tiled(self, axis: Axis, least: int) -> TiledAxis:
        stage = self.stage
        begin, end, extent = (
            variable(self.builder, f"{axis}_{k}") for k in ("begin", "end", "tile")
        )
        tiled = TiledAxis(axis, size(self.builder, axis), least, "apart", begin, end, extent)
        if axis == stage.in_order:
            return tiled._replace(tiling="in_order")
        return tiled._replace(tiling="summed") if stage.is_summed(axis) else tiled

    def _walk(self, walk: Walk) -> Body:
        builder, number = self.builder, self.chunks.number
        assert self.stage.in_order
        cut = self.axes[self.stage.in_order]
        starts = (self._when(scan, self._start(self.tile, scan)) for scan in walk.started)
        end = builder.apply("min", plus(builder, cut.begin, cut.extent), cut.size)
        body: Body = (Assign(cut.begin, times(builder, number, cut.extent)), Assign(cut.end, end))
        body += tuple(each for value in walk.values for each in self._compute(self.tile, value))
        loop = Loop(number, self._zero, self.chunks.total, body)
        return (*chain(*starts), replace(loop, order="backward") if walk.is_reversed else loop)

    def _when(self, value: Value, body: Body) -> Body:
        condition = self.wanted[value]
        return body if condition.is_const(True) else (When(condition, body),)

    def _compute(self, tile: Tile, value: Value) -> Body:
        if value.node.op == SCAN:
            return self._when(value, self._scan(tile, value))
        if value in self.buffers.banded:
            return ()
        total = self.buffers.totals.get(value)
        target = View(total.partial) if total else self.memory.views[value]
        return self._when(value, self.writer.loops(tile, value, target, is_total=bool(total)))

    def _start(self, tile: Tile, scan: Value) -> Body:
        axis, is_reversed, _ = scan.node.value
        body: list[Statement] = []
        for start, (steps, marks) in zip(scan.starts, self.buffers.states[scan], strict=True):
            last = self.chunks.total if marks else size(self.builder, axis)
            first = (marks or steps)._replace(fixed=(axis, last if is_reversed else self._zero))
            body += self.writer.loops(tile, start, first)
        return tuple(body)

    def _scan(self, tile: Tile, scan: Value) -> Body:
        builder, (axis, is_reversed, _) = self.builder, scan.node.value
        steps, number = tile.range(axis), self.chunks.number
        borders = [
            (steps.begin, number),
            (steps.end, plus(builder, number, builder.const(1, INT64))),
        ]
        enter, leave = [], []
        for start, (kept, marks) in zip(scan.starts, self.buffers.states[scan], strict=True):
            if marks:
                entry, exit_ = (
                    (kept._replace(fixed=(axis, step)), marks._replace(fixed=(axis, mark)))
                    for step, mark in borders[:: -1 if is_reversed else 1]
                )
                enter.append(self.writer.named(start, fill_loops(tile, start, *entry)))
                leave.append(self.writer.named(start, fill_loops(tile, start, *exit_[::-1])))

        # Where steps are neighbours in memory, each row takes all its steps in turn.
        by_rows = all(state.layout[-1] == axis for state in scan.nexts)
        has_all = frozenset.intersection(*(state.node.axes for state in scan.nexts))
        rows = [a for a in self.axes if by_rows and a != axis and a in has_all - tile.bound]
        body = self._steps(replace(tile, bound=tile.bound.union([axis, *rows])), scan)
        for row in reversed(rows):
            body = (Loop(builder.arange(row), *tile.range(row), body),)
        return (*(enter or self._start(tile, scan)), *body, *leave)

    def _steps(self, tile: Tile, scan: Value) -> Body:
        """A state that is one number stays in a variable, since each step waits for the last."""
        builder, memory, (axis, is_reversed, carries) = self.builder, self.memory, scan.node.value
        steps = tile.range(axis)
        states = list(zip(carries, scan.nexts, self.buffers.states[scan], strict=True))
        before: list[Statement] = []
        for carry, state, (kept, _) in states:
            if carry.axes <= tile.bound and any(carry in part.sources for part in scan.parts):
                first = memory.place(kept, {axis: steps.end if is_reversed else steps.begin})
                memory.registers[carry] = variable(builder, f"{state.name}_before", carry.type)
                before.append(Assign(memory.registers[carry], load(builder, first)))
        body = [each for value in scan.body for each in self._compute(tile, value)]
        handed_on = []
        for carry, state, (kept, _) in states:
            after = kept._replace(shifted=None if is_reversed else axis)
            body += self.writer.loops(tile, state, after)
            if carry in memory.registers:
                new = variable(builder, f"{state.name}_after", carry.type)
                body.append(Assign(new, load(builder, memory.place(after))))
                handed_on.append(Assign(memory.registers[carry], new, "replace"))
        loop = Loop(builder.arange(axis), *steps, (*body, *handed_on))
        return (*before, replace(loop, order="backward") if is_reversed else loop)

    @property
    def _zero(self) -> Node:
        return self.builder.const(0, INT64)
