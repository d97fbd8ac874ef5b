"""Choose how many parts a variable has: `(dtype, shape)` gives a count for each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

from ...core import InvalidArgumentError
from ...core.dtypes import DType, as_dtype
from ..integers import as_count, as_int64

__all__ = [
    "Partitioner",
    "fixed_size_partitioner",
    "min_max_variable_partitioner",
    "variable_axis_size_partitioner",
]

Partitioner: TypeAlias = Callable[[DType, tuple[int, ...]], Sequence[int]]


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _Along(axis, as_count(num_shards, "num_shards", 1))


def variable_axis_size_partitioner(
    max_shard_bytes: int, max_shards: int | None = None, axis: int = 0
) -> Partitioner:
    """As many whole slices in each part as fit in `max_shard_bytes`, and at least one."""
    most = None if max_shards is None else as_count(max_shards, "max_shards", 1)
    return _Along(axis, most, max_bytes=as_count(max_shard_bytes, "max_shard_bytes", 1))


def min_max_variable_partitioner(
    max_partitions: int = 1, min_slice_size: int = 256 << 10, axis: int = 0
) -> Partitioner:
    """A part for each `min_slice_size` bytes, rounded up, and at most `max_partitions`."""
    most = as_count(max_partitions, "max_partitions", 1)
    return _Along(axis, most, min_bytes=as_count(min_slice_size, "min_slice_size", 1))


@dataclass(frozen=True)
class _Along:
    """Splits `axis` into as many parts as its settings allow."""

    axis: int
    most: int | None
    max_bytes: int | None = None
    min_bytes: int | None = None

    def __post_init__(self) -> None:
        as_int64(self.axis, "a partitioner's axis")

    def __call__(self, dtype: DType, shape: tuple[int, ...]) -> list[int]:
        if not -len(shape) <= self.axis < len(shape):
            raise InvalidArgumentError(f"cannot partition axis {self.axis} of the shape {shape}")
        others = list(shape)
        count = length = others.pop(self.axis)
        slice_bytes = prod(others) * as_dtype(dtype).itemsize
        if self.max_bytes:
            count = -(-length // max(1, self.max_bytes // max(1, slice_bytes)))
        elif self.min_bytes:
            count = -(-length * slice_bytes // self.min_bytes)
        counts = [1] * len(shape)
        counts[self.axis] = max(1, min(length, count, self.most or length))
        return counts
