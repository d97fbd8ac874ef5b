"""Values that even a tile cannot hold, such as all pairs within one step of a scan.

Whatever reads one goes through it in bands, and computes each band of it on the way.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..ir.nodes import ARGSORT, REDUCE, SCAN, Axis
from .kernel import Kernel
from .stages import Stage, needed_whole
from .values import Value, Values, dependencies

_ROWS, _VECTOR = 48, 256


class Band(NamedTuple):
    extents: dict[Axis, int]
    members: list[Value]  # the large values, each after what it reads


def choose_bands(kernel: Kernel, values: Values, stage: Stage) -> dict[Value, Band]:
    """For each value that reads large ones. There are none unless they leave nothing large."""
    can_hold = kernel.shapes.can_hold
    parts = [part for member in stage.members for part in member.parts]
    scans = [part for part in parts if part.node.op == SCAN]
    states = {state for scan in scans for state in scan.starts + scan.nexts}
    # A count of steps that no tensor has does not make a value large.
    counts = {scan.node.value.axis for scan in scans if not can_hold([scan.node.value.axis])}

    def cut(value: Value) -> set[Axis]:
        return {*stage.tiled, *(values.scans[c].node.value.axis for c in value.node.carries)}

    def fit(members: Iterable[Value], banded: Collection[Axis]) -> bool:
        return all(can_hold(each.node.axes.difference(cut(each), banded)) for each in members)

    inner = (part for part in parts if part.is_local and part not in states and part not in scans)
    large = {value for value in inner if not fit([value], counts)}
    bands = {}
    for value in parts:
        if value in large or large.isdisjoint(value.reads):
            continue
        members = dependencies([value], large)[:-1]
        allowed = value.space - cut(value) - needed_whole(kernel, value, large, is_root=True)
        allowed = allowed.difference(*(needed_whole(kernel, each, large) for each in members))
        is_ref = value.tensor and value.tensor.is_ref
        if is_ref or not fit(members, allowed | counts):
            return {}
        bands[value] = Band({}, members)
        vectors = {axis for each in members for axis in each.layout[-1:]}
        # A reduction that lacks an axis would be repeated for each band along it.
        looping = [each.node.axes for each in members if each.node.op in (REDUCE, ARGSORT)]
        for axis in sorted(
            kernel.in_order(allowed),
            key=lambda a: (a in kernel.short, any(a not in axes for axes in looping), a in vectors),
        ):
            extents = bands[value].extents
            if not fit((each for each in members if axis in each.node.axes), extents):
                extents[axis] = _VECTOR if axis in vectors else _ROWS
    return bands
