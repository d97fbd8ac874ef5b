"""The loops of any value but a scan, within the box or the bands where it is needed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from ..ir.affine import minus
from ..ir.arrays import identity
from ..ir.elementwise import apply
from ..ir.nodes import ARGSORT, REDUCE, Node, axes_of
from .bands import Band
from .boxes import hull
from .masks import Range
from .memory import View, size, variable
from .needs import find_needs
from .nest import Body, Compute, Dimension, Pieces
from .overlaps import overlapped
from .reductions import reduction_loops
from .rewrites import is_contraction
from .routines import contraction, sort
from .scratch import Buffers
from .stages import Stage
from .statements import Tile, fill_loops, map_loops
from .values import Value


class ValueWriter:
    def __init__(self, buffers: Buffers, stage: Stage, bands: Mapping[Value, Band]) -> None:
        memory, builder, banded = buffers.memory, buffers.builder, buffers.banded
        self.memory, self.builder, self.buffers, self.bands = memory, builder, buffers, bands
        self.band_starts = cache(lambda axis: variable(builder, f"{axis}_band"))
        self.needs = find_needs(memory.values, stage)
        self.factors = {r for m in stage.members if is_contraction(m.node) for r in m.reads}
        # A contraction in bands has other boxes than its factors.
        products = (value for value in (*bands, *banded) if is_contraction(value.node))
        outside = {factor for product in products for factor in product.reads} - banded
        self.needs |= {factor: [] for factor in outside if factor in self.needs}

    def boxed(self) -> dict[Value, list[Node]]:
        """The members that cover a box around the positions where some conditions hold."""
        return {
            value: [*value.mask, *needs] if is_contraction(value.node) else needs
            for value, needs in self.needs.items()
            if is_contraction(value.node) or not axes_of(needs) <= value.space
        }

    def named(self, value: Value, body: Body) -> Compute:
        return Compute(value.name, self.memory.kernel.label(value.node).statement, body)

    def loops(self, tile: Tile, value: Value, target: View, *, is_total: bool = False) -> Body:
        """A total is combined with what `target` holds."""
        if value not in self.bands:
            return (self._plain(tile, value, target, is_total=is_total),)
        builder, (extents, members) = self.builder, self.bands[value]
        start: Body = ()
        if not is_total and not value.reduced.isdisjoint(extents):
            nothing = identity(value.node.value.combine, value.node)
            start, is_total = (self.named(value, fill_loops(tile, value, target, nothing)),), True
        band = []
        for axis in (axis for axis in extents if axis not in tile.bound):
            length = apply("min", extents[axis], size(builder, axis))
            band.append(Dimension(axis, self.band_starts(axis), length))
        ranges = {a: Range(first, variable(builder, f"{a}_band_end")) for a, first, _ in band}
        inside = replace(tile, ranges={**tile.ranges, **ranges})
        body: Body = ()
        for member in members:
            self.buffers.add(member, tile.bound, band)
            body += (self._plain(inside, member, self.memory.views[member], is_total=False),)
        body += (self._plain(inside, value, target, is_total=is_total),)
        for axis, first, length in reversed(band):
            left = apply("min", length, minus(size(builder, axis), first))
            body = (Pieces(*ranges[axis], *tile.range(axis), left, body),)
        return (*start, *body)

    def _plain(self, tile: Tile, value: Value, target: View, *, is_total: bool) -> Compute:
        hints = self.needs.get(value, [])
        if is_contraction(value.node):
            return self.named(value, contraction(tile, value, target, hints, is_total=is_total))
        # A contraction reads all of its box, so nothing there may be left unset.
        own = [each for each in hints if each.axes <= value.space and value not in self.factors]
        (before, tile), hints = hull(tile, value, [each for each in hints if each not in own]), own
        if value.node.op == REDUCE:
            loops = reduction_loops(tile, value, target, hints, is_total=is_total)
        elif value.node.op == ARGSORT:
            loops = sort(tile, value, target, self.buffers.sorts[value], hints)
        else:
            # A shared place is computed at just one of its positions, which a mask may leave unset.
            is_partial = any(self.needs.get(read) for read in value.reads)
            if value in self.factors and target.buffer.place == "tile" and not is_partial:
                tile, target = overlapped(tile, value, target)
                self.memory.views[value] = target
            loops = map_loops(tile, {value: target}, hints)
        return self.named(value, (*before, *loops))
