"""Rectangular blocks of a tensor."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import Array


class Block(NamedTuple):
    """The elements from `offsets` up to `offsets + shape`."""

    offsets: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def stops(self) -> tuple[int, ...]:
        return tuple(map(sum, zip(self.offsets, self.shape, strict=True)))

    def overlap(self, other: Block) -> Block | None:
        starts = tuple(map(max, self.offsets, other.offsets))
        shape = _minus(tuple(map(min, self.stops, other.stops)), starts)
        return Block(starts, shape) if all(size > 0 for size in shape) else None

    def without(self, other: Block) -> Iterator[Block]:
        """The elements that `other` lacks, as blocks."""
        common = self.overlap(other)
        if common is None:
            yield self
            return
        for axis in range(len(self.shape)):
            starts, stops = self.offsets[axis + 1 :], self.stops[axis + 1 :]
            for start, stop in (
                (self.offsets[axis], common.offsets[axis]),
                (common.stops[axis], self.stops[axis]),
            ):
                if start < stop:
                    corner = (*common.offsets[:axis], start, *starts)
                    yield Block(corner, _minus((*common.stops[:axis], stop, *stops), corner))

    def within(self, outer: Block) -> Block:
        """The same elements, counted from the corner of `outer`."""
        return Block(_minus(self.offsets, outer.offsets), self.shape)

    def view(self, array: Array) -> Array:
        index: Any = (*map(slice, self.offsets, self.stops), ...)  # a view even of a scalar
        view: Array = array[index]
        return view

    def __str__(self) -> str:
        return f"[{','.join(map('{}:{}'.format, self.offsets, self.stops))}]"


@dataclass(frozen=True)
class Part:
    """The block of `shape` at `offsets` in the tensor that checkpoints call `name`."""

    name: str
    full_shape: tuple[int, ...]
    offsets: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def block(self) -> Block:
        return Block(self.offsets, self.shape)

    @property
    def is_within_bounds(self) -> bool:
        return len(self.offsets) == len(self.shape) == len(self.full_shape) and all(
            0 <= start <= start + length <= size
            for start, length, size in zip(self.offsets, self.shape, self.full_shape, strict=True)
        )


class BlockSearch:
    """Finds which of some blocks another overlaps, by bisection of the axis that they split."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        axes = range(len(blocks[0].shape))
        self._blocks = blocks
        self._axis = max(axes, key=lambda k: len({b.offsets[k] for b in blocks}), default=None)
        spans = sorted((*self._span(block), k) for k, block in enumerate(blocks))
        self._starts, stops, self._order = zip(*spans, strict=True)
        self._reach = list(accumulate(stops, max))

    def overlapping(self, block: Block) -> list[int]:
        """Their positions."""
        start, stop = self._span(block)
        near = self._order[bisect_right(self._reach, start) : bisect_left(self._starts, stop)]
        return [k for k in near if block.overlap(self._blocks[k])]

    def _span(self, block: Block) -> tuple[int, int]:
        return (
            (0, 1) if self._axis is None else (block.offsets[self._axis], block.stops[self._axis])
        )


def any_overlap(parts: Sequence[Part]) -> bool:
    if len(parts) < 2:
        return False
    blocks = [part.block for part in parts]
    search = BlockSearch(blocks)
    return any(len(search.overlapping(block)) > 1 for block in blocks)


def reshaped(
    array: Array, block: Block, shape: tuple[int, ...], new_shape: tuple[int, ...]
) -> Iterator[tuple[Array, Block]]:
    """Cut `array`, a block of a tensor of `shape`, into views that are blocks in `new_shape`."""
    if shape == new_shape:
        yield array, block
    elif array.ndim < 2 or (array.flags.c_contiguous and block.shape[1:] == shape[1:]):
        flat, first = array.reshape(-1), flat_position(block.offsets, shape)
        for start, run in runs(new_shape, first, first + flat.size, flat.size):
            yield flat[start - first :][: run.size].reshape(run.shape), run
    else:
        for row in range(len(array)):
            inner = Block(block.offsets[1:], block.shape[1:])
            start = (block.offsets[0] + row) * shape[1] + inner.offsets[0]
            merged = Block((start, *inner.offsets[1:]), inner.shape)
            yield from reshaped(array[row], merged, (shape[0] * shape[1], *shape[2:]), new_shape)


def runs(shape: tuple[int, ...], start: int, stop: int, most: int) -> Iterator[tuple[int, Block]]:
    """Consecutive elements as the largest blocks of at most `most`, each with where it starts."""
    while start < stop:
        offsets, sizes = tuple(map(int, np.unravel_index(start, shape))), [1] * len(shape)
        for axis in reversed(range(len(shape))):
            sizes[axis] = min(shape[axis] - offsets[axis], min(stop - start, most) // prod(sizes))
            if sizes[axis] < shape[axis]:
                break
        yield start, Block(offsets, tuple(sizes))
        start += prod(sizes)


def flat_position(offsets: tuple[int, ...], shape: tuple[int, ...]) -> int:
    return sum(offset * prod(shape[axis + 1 :]) for axis, offset in enumerate(offsets))


def _minus(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(a - b for a, b in zip(left, right, strict=True))
