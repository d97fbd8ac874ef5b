"""What one tile of a stage does: the loops of its values, and of its scans."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Final, Literal

from ..ir.affine import minus, plus, times
from ..ir.arrays import any_of
from ..ir.dtypes import INT64
from ..ir.elementwise import apply
from ..ir.nodes import Axis, Node
from .bands import Band
from .boxes import overlapping_runs
from .compute import ValueWriter
from .footprints import prefetches, reloaded
from .fusion import Fuser, Part, SharedLoop, takes_rows_in_turn
from .masks import Range
from .memory import Memory, View, load, size, variable
from .nest import Assign, Body, Compute, Loop, Statement, TiledAxis, TiledStage, When
from .scratch import Buffers, Chunks
from .stages import Stage
from .statements import Tile, fill_loops, map_loops
from .values import Value, parts_of
from .walks import Walk, order_of
from .work import work_of


class TileWriter:
    def __init__(
        self,
        memory: Memory,
        stage: Stage,
        bands: Mapping[Value, Band],
        wanted: Mapping[Value, Node],
    ) -> None:
        """`memory` has the roots that outlast the stage. `wanted` says when a value is needed."""
        self.memory, self.stage, self.wanted = memory, stage, wanted
        builder = self.builder = memory.builder
        self.axes = {axis: self._tiled(axis, least) for axis, least in stage.tiled.items()}
        ranges = {axis: Range(each.begin, each.end) for axis, each in self.axes.items()}
        self.tile = Tile(memory, ranges)
        self.chunks = Chunks(variable(builder, "chunk"), variable(builder, "chunks"))
        self.refs = [root for root in stage.roots if root.tensor and root.tensor.is_ref]
        self.order = order_of(
            stage, memory.values, [m for m in stage.members if m not in self.refs]
        )
        walks = [part for part in self.order if isinstance(part, Walk)]
        resumed = {value for walk in walks for value in walk.values if value not in walk.started}
        banded = {member for band in bands.values() for member in band.members}
        self.buffers = Buffers(memory, self.axes, self.chunks, resumed, banded)
        for value in stage.totals:
            self.buffers.add_total(value, wanted[value])
        self.writer = ValueWriter(self.buffers, stage, bands)
        # A masked factor fills the box that its contraction reads, which is that of all the rows.
        masked = (factor for factor in self.writer.factors if self.writer.needs.get(factor))
        whole = {*bands, *banded, *self.writer.boxed(), *masked}
        self.fuser = Fuser(memory.kernel, memory.values, self.writer.needs, stage.totals, whole)

    def tiled_stage(self) -> TiledStage:
        stage = self.stage
        runs, self.tile = overlapping_runs(self.tile, self.writer.boxed(), stage)
        body: list[Statement] = []
        if stage.in_order:
            cut = self.axes[stage.in_order]
            last = apply("max", minus(cut.size, 1), 0)
            body.append(Assign(self.chunks.total, plus(apply("floordiv", last, cut.extent), 1)))
        for part in self.order:
            body += (
                self._walk(part) if isinstance(part, Walk) else self._together(part, stage.members)
            )
        if self.refs:
            loops = map_loops(self.tile, {ref: self.memory.views[ref] for ref in self.refs})
            body.append(Compute(", ".join(ref.name for ref in self.refs), "", loops))
        parts = (part for part in parts_of(stage.members) if not part.is_scan)
        work = (work_of(self.memory, part, self.writer.needs.get(part, ())) for part in parts)
        return TiledStage(
            self._any_wanted(stage.roots),
            tuple(self.axes.values()),
            tuple(self.buffers.scratch),
            (*self.buffers.footprints, *reloaded(self.memory, stage)),
            tuple(self.buffers.totals.values()),
            tuple(chain(*work)),
            runs(tuple(body)),
        )

    def _tiled(self, axis: Axis, least: int) -> TiledAxis:
        stage = self.stage
        begin, end, extent = (
            variable(self.builder, f"{axis}_{k}") for k in ("begin", "end", "tile")
        )
        kind: Literal["apart", "summed"] = "summed" if stage.is_summed(axis) else "apart"
        tiling: Final = "in_order" if axis == stage.in_order else kind
        whole = size(self.builder, axis)
        return TiledAxis(axis, whole, least, tiling, axis in stage.vectors, begin, end, extent)

    def _walk(self, walk: Walk) -> Body:
        number = self.chunks.number
        assert self.stage.in_order
        cut = self.axes[self.stage.in_order]
        end = apply("min", plus(cut.begin, cut.extent), cut.size)
        body: Body = (Assign(cut.begin, times(number, cut.extent)), Assign(cut.end, end))
        body += self._together(walk.values, walk.values)
        starts = (self._when([scan], self._start(self.tile, scan)) for scan in walk.started)
        loop = Loop(number, self._zero, self.chunks.total, body)
        return (*chain(*starts), replace(loop, order="backward") if walk.is_reversed else loop)

    def _any_wanted(self, values: Iterable[Value]) -> Node:
        return any_of(self.builder, dict.fromkeys(self.wanted[value] for value in values))

    def _when(self, values: Iterable[Value], body: Body) -> Body:
        condition = self._any_wanted(values)
        return body if condition.is_const(True) or not body else (When(condition, body),)

    def _together(self, values: Sequence[Value], readers: Sequence[Value]) -> Body:
        """Computes `values`, for `readers`."""
        parts = self.fuser.fused(values)
        for value, axes in self.fuser.held_briefly(parts, readers).items():
            if value not in self.buffers.banded:
                self.buffers.add(value, axes)
        return self._parts(self.tile, parts)

    def _parts(self, tile: Tile, parts: Iterable[Part]) -> Body:
        return tuple(each for part in parts for each in self._part(tile, part))

    def _part(self, tile: Tile, part: Part) -> Body:
        if isinstance(part, SharedLoop):
            return self._when(part.values, self._loop(tile, part))
        if part.is_scan:
            return self._when([part], self._step(tile, part))
        if part in self.buffers.banded:
            return ()
        total = self.buffers.totals.get(part)
        target = View(total.partial) if total else self.memory.views[part]
        return self._when([part], self.writer.loops(tile, part, target, is_total=bool(total)))

    def _loop(self, tile: Tile, shared: SharedLoop) -> Body:
        builder, axis, scans = self.builder, shared.axis, shared.scans
        rows: list[Axis] = []
        if scans and takes_rows_in_turn(scans[0]):
            has_all = frozenset.intersection(*(state.node.axes for state in scans[0].nexts))
            rows = [a for a in self.axes if a != axis and a in has_all - tile.bound]
        inside = replace(tile, bound=tile.bound.union([axis, *rows]))
        loads = [each for scan in scans for each in self._registers(inside, scan)]
        step = (*(prefetches(inside, shared) if scans else ()), *self._parts(inside, shared.parts))
        order: Literal["forward", "backward"] = "backward" if shared.is_reversed else "forward"
        body: Body = (*loads, Loop(builder.arange(axis), *tile.range(axis), step, order))
        body = tile.around(rows, body)
        for scan in reversed(scans):
            enter, leave = (self._when([scan], each) for each in self._borders(tile, scan))
            body = (*enter, *body, *leave)
        return body

    def _start(self, tile: Tile, scan: Value) -> Body:
        axis, is_reversed, _ = scan.node.value
        body: list[Statement] = []
        for start, (steps, marks) in zip(scan.starts, self.buffers.states[scan], strict=True):
            last = self.chunks.total if marks else size(self.builder, axis)
            first = (marks or steps)._replace(fixed=(axis, last if is_reversed else self._zero))
            body += self.writer.loops(tile, start, first)
        return tuple(body)

    def _borders(self, tile: Tile, scan: Value) -> tuple[Body, Body]:
        """What comes before its steps in a chunk, and after them."""
        axis, is_reversed, _ = scan.node.value
        steps, number = tile.range(axis), self.chunks.number
        borders = [(steps.begin, number), (steps.end, plus(number, 1))]
        enter, leave = [], []
        for start, (kept, marks) in zip(scan.starts, self.buffers.states[scan], strict=True):
            if marks:
                entry, exit_ = (
                    (kept._replace(fixed=(axis, step)), marks._replace(fixed=(axis, mark)))
                    for step, mark in borders[:: -1 if is_reversed else 1]
                )
                enter.append(self.writer.named(start, fill_loops(tile, start, *entry)))
                leave.append(self.writer.named(start, fill_loops(tile, start, *exit_[::-1])))
        return tuple(enter) or self._start(tile, scan), tuple(leave)

    def _registers(self, tile: Tile, scan: Value) -> Iterator[Assign]:
        """A state that is one number stays in a variable, since each step waits for the last."""
        builder, memory, (axis, is_reversed, carries) = self.builder, self.memory, scan.node.value
        steps = tile.range(axis)
        for carry, state, (kept, _) in zip(
            carries, scan.nexts, self.buffers.states[scan], strict=True
        ):
            if carry.axes <= tile.bound and any(carry in part.sources for part in scan.parts):
                first = memory.place(kept, {axis: steps.end if is_reversed else steps.begin})
                memory.registers[carry] = variable(builder, f"{state.name}_before", carry.type)
                yield Assign(memory.registers[carry], load(first))

    def _step(self, tile: Tile, scan: Value) -> Body:
        builder, memory, (axis, is_reversed, carries) = self.builder, self.memory, scan.node.value
        inner = (SharedLoop(v.node.value.axis, [v]) if v.is_scan else v for v in scan.body)
        body, handed_on = [*self._parts(tile, inner)], []
        for carry, state, (kept, _) in zip(
            carries, scan.nexts, self.buffers.states[scan], strict=True
        ):
            after = kept._replace(shifted=None if is_reversed else axis)
            body += self.writer.loops(tile, state, after)
            if carry in memory.registers:
                new = variable(builder, f"{state.name}_after", carry.type)
                body.append(Assign(new, load(memory.place(after))))
                handed_on.append(Assign(memory.registers[carry], new, "replace"))
        return (*body, *handed_on)

    @property
    def _zero(self) -> Node:
        return self.builder.const(0, INT64)
