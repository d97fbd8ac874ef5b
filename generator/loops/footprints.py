"""What a tile asks of the caches: the rows that it loads again, and those to fetch ahead."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.affine import affine, minus, plus
from ..ir.arrays import positions_of
from ..ir.nodes import ARGSORT, SCAN, SUBSCRIPT, Axis, Node
from .fusion import SharedLoop
from .kernel import Tensor
from .memory import Memory, View, size
from .nest import Amount, Footprint, Prefetch, Statement
from .rewrites import is_contraction
from .stages import Stage
from .statements import Tile
from .values import Value, parts_of

_STEPS_AHEAD = 4


def reloaded(memory: Memory, stage: Stage) -> list[Footprint]:
    """The rows of arrays from outside the stage, where an outer loop comes back to them."""
    found: dict[Node, Footprint] = {}
    for part in parts_of(stage.members):
        for source, axes in _reloaded_by(memory, stage, part):
            whole = tuple(size(memory.builder, axis) for axis in axes if axis not in stage.tiled)
            cut = tuple(axis for axis in axes if axis in stage.tiled)
            if cut:
                found.setdefault(source, Footprint(Amount(source.type.bits // 8, whole), cut))
    return list(found.values())


def prefetches(tile: Tile, shared: SharedLoop) -> Iterator[Statement]:
    """For a later step of a scan. The processor cannot foresee rows that a tile has only a part of."""
    memory, builder, axis = tile.memory, tile.memory.builder, shared.axis
    used: dict[Tensor, None] = {}
    for part in parts_of(shared.values):
        sources = (s.args[0] if s.op == SUBSCRIPT else s for s in part.sources)
        tensors = (part.tensor, *map(memory.kernel.tensor_of, sources))
        used |= {
            tensor: None for tensor in tensors if tensor and part.space.issuperset(tensor.axes)
        }
    later = -_STEPS_AHEAD if shared.is_reversed else _STEPS_AHEAD
    for tensor in used:
        if axis in tensor.axes[:-1] and tensor.axes[-1] in tile.ranges:
            begin, end = tile.ranges[tensor.axes[-1]]
            at = {axis: plus(builder.arange(axis), later), tensor.axes[-1]: begin}
            first = memory.place(View(memory.tensors[tensor.name]), at)
            outer = [each for each in tensor.axes[:-1] if each not in tile.bound]
            yield from tile.around(outer, (Prefetch(first, minus(end, begin)),))


def _reloaded_by(memory: Memory, stage: Stage, value: Value) -> Iterator[tuple[Node, list[Axis]]]:
    if not value.space or value.node.op in (SCAN, ARGSORT) or is_contraction(value.node):
        return
    order = memory.kernel.in_order(value.space)
    loops = sorted(order, key=lambda axis: (axis in value.vectors[:1], axis != stage.in_order))
    for load in value.sources:
        source, positions = load, {}
        if load.op == SUBSCRIPT and load not in memory.values.by_node:
            source, positions = load.args[0], positions_of(load)
        is_own = memory.values.source(source) in stage.members or source.carries
        is_gathered = not all(affine(to, loops[-1]) for to in positions.values())
        again = next((k for k, axis in enumerate(loops) if axis not in load.axes), len(loops))
        if not is_own and not is_gathered:
            yield source, [a for a in loops[again:] if a in load.axes & source.axes]
