"""Choose how many parts a variable has: `(dtype, shape)` gives a count for each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

from ...core import InvalidArgumentError
from ...core.dtypes import DType, as_dtype
from ..kinds import as_int64

__all__ = [
    "Partitioner",
    "fixed_size_partitioner",
    "min_max_variable_partitioner",
    "variable_axis_size_partitioner",
]

Partitioner: TypeAlias = Callable[[DType, tuple[int, ...]], Sequence[int]]


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    _check(axis, num_shards=num_shards)
    return _Along(axis, num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int, max_shards: int | None = None, axis: int = 0
) -> Partitioner:
    """As many whole slices in each part as fit in `max_shard_bytes`, and at least one."""
    _check(
        axis, max_shard_bytes=max_shard_bytes, max_shards=1 if max_shards is None else max_shards
    )
    return _Along(axis, max_shards, max_bytes=max_shard_bytes)


def min_max_variable_partitioner(
    max_partitions: int = 1, min_slice_size: int = 256 << 10, axis: int = 0
) -> Partitioner:
    """A part for each `min_slice_size` bytes, rounded up, and at most `max_partitions`."""
    _check(axis, max_partitions=max_partitions, min_slice_size=min_slice_size)
    return _Along(axis, max_partitions, min_bytes=min_slice_size)


@dataclass(frozen=True)
class _Along:
    """Splits `axis` into as many parts as its settings allow."""

    axis: int
    most: int | None
    max_bytes: int | None = None
    min_bytes: int | None = None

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


def _check(axis: int, **counts: int) -> None:
    as_int64(axis, "a partitioner's axis")
    for name, value in counts.items():
        if as_int64(value, f"a partitioner's {name}") < 1:
            raise InvalidArgumentError(f"a partitioner's {name} must be at least 1, but is {value}")
