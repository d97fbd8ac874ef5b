"""Values that even a tile cannot hold, such as all pairs within one step of a scan.

Whatever reads one goes through it in bands, and computes each band of it on the way.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..ir.nodes import ARGSORT, REDUCE, Axis
from .kernel import Kernel
from .masks import ragged_bounds
from .stages import Stage, needed_whole
from .values import Value, Values, dependencies, parts_of

_ROWS, _VECTOR = 48, 256


class Band(NamedTuple):
    extents: dict[Axis, int]
    members: list[Value]  # the large values, each after what it reads


def choose_bands(kernel: Kernel, values: Values, stage: Stage) -> dict[Value, Band]:
    """For each value that reads large ones."""
    return _Chooser(kernel, values, stage).run()


class _Chooser:
    def __init__(self, kernel: Kernel, values: Values, stage: Stage) -> None:
        self.kernel, self.values, self.stage = kernel, values, stage
        self.parts = parts_of(stage.members)
        scans = [part for part in self.parts if part.is_scan]
        # A count of steps that no tensor has does not make a value large.
        steps = (scan.node.value.axis for scan in scans)
        self.counts = {axis for axis in steps if not kernel.shapes.can_hold([axis])}
        self.ragged = ragged_bounds(c for v in self.parts for c in v.mask)[0]
        inner = (part for part in self.parts if part.is_local and part not in scans)
        self.large = {value for value in inner if not self.fits(value, self.counts)}

    def run(self) -> dict[Value, Band]:
        """A value that some reader needs whole is left whole, for all of them."""
        while True:
            readers = [v for v in self.parts if v not in self.large and self.large & v.reads.keys()]
            members = {value: dependencies([value], self.large)[:-1] for value in readers}
            allowed = {value: self.allowed(value, members[value]) for value in readers}
            whole = [
                member
                for value in readers
                for member in members[value]
                if not self.fits(member, allowed[value] | self.counts)
            ]
            if not whole:
                return {value: self.band(members[value], allowed[value]) for value in readers}
            # Those that it is computed from may then be cut along other axes.
            self.large.remove(max(whole, key=lambda value: value.node.index))

    def cut(self, value: Value) -> set[Axis]:
        """The axes that are short or bound already where it is computed."""
        loops = (self.values.scans[carry].node.value.axis for carry in value.node.carries)
        return {*self.stage.tiled, *self.kernel.few, *loops}

    def fits(self, value: Value, banded: Collection[Axis]) -> bool:
        return self.kernel.shapes.can_hold(value.node.axes.difference(self.cut(value), banded))

    def allowed(self, value: Value, members: list[Value]) -> frozenset[Axis]:
        if value.tensor and value.tensor.is_ref:
            return frozenset()
        whole = [needed_whole(v, self.large, is_root=v is value) for v in (*members, value)]
        return value.space.difference(self.cut(value), self.ragged, *whole)

    def band(self, members: list[Value], allowed: frozenset[Axis]) -> Band:
        vectors = {axis for each in members for axis in each.layout[-1:]}
        looping = [each.node.axes for each in members if each.node.op in (REDUCE, ARGSORT)]

        def drawbacks(axis: Axis) -> tuple[bool, ...]:
            is_repeating = any(axis not in axes for axes in looping)
            return axis in self.kernel.short, is_repeating, axis in vectors

        extents: dict[Axis, int] = {}
        for axis in sorted(self.kernel.in_order(allowed), key=drawbacks):
            if not all(self.fits(each, extents) for each in members if axis in each.node.axes):
                extents[axis] = _VECTOR if axis in vectors else _ROWS
        return Band(extents, members)
