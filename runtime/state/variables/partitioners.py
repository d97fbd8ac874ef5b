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
    _check_positive(num_shards=num_shards)
    return _along(axis, _fixed, num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int, max_shards: int | None = None, axis: int = 0
) -> Partitioner:
    """As many whole slices in each part as fit in `max_shard_bytes`, and at least one."""
    _check_positive(max_shard_bytes=max_shard_bytes)
    if max_shards is not None:
        _check_positive(max_shards=max_shards)
    return _along(axis, _within_bytes, max_shard_bytes, max_shards)


def min_max_variable_partitioner(
    max_partitions: int = 1, min_slice_size: int = 256 << 10, axis: int = 0
) -> Partitioner:
    """A part for each `min_slice_size` bytes, rounded up, and at most `max_partitions`."""
    _check_positive(max_partitions=max_partitions, min_slice_size=min_slice_size)
    return _along(axis, _of_least_bytes, min_slice_size, max_partitions)


def _fixed(count: int, length: int, slice_bytes: int) -> int:
    return count


def _within_bytes(max_bytes: int, most: int | None, length: int, slice_bytes: int) -> int:
    slices_per_part = max(1, max_bytes // max(1, slice_bytes))
    return min(-(-length // slices_per_part), most or length)


def _of_least_bytes(min_bytes: int, most: int, length: int, slice_bytes: int) -> int:
    return min(-(-length * slice_bytes // min_bytes), most)


@dataclass(frozen=True)
class _Along:
    """Splits `axis` into `count(*settings, its length, a slice's bytes)` parts, if it has as many."""

    axis: int
    count: Callable[..., int]
    settings: tuple[int | None, ...]

    def __call__(self, dtype: DType, shape: tuple[int, ...]) -> list[int]:
        if not -len(shape) <= self.axis < len(shape):
            raise InvalidArgumentError(f"cannot partition axis {self.axis} of the shape {shape}")
        others = list(shape)
        length = others.pop(self.axis)
        wanted = self.count(*self.settings, length, prod(others) * as_dtype(dtype).itemsize)
        counts = [1] * len(shape)
        counts[self.axis] = max(1, min(length, wanted))
        return counts


def _along(axis: int, count: Callable[..., int], *settings: int | None) -> Partitioner:
    return _Along(as_int64(axis, "a partitioner's axis"), count, settings)


def _check_positive(**arguments: int) -> None:
    for name, value in arguments.items():
        if as_int64(value, f"a partitioner's {name}") < 1:
            raise InvalidArgumentError(f"a partitioner's {name} must be at least 1, but is {value}")
