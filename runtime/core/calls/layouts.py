"""How the tensors of a call lie in memory, along the axes that a driver walks."""

from __future__ import annotations

from math import gcd, prod
from typing import cast

from ..dtypes import Array
from ..op_def import Extent, RowKernel
from .signature import Slot

Sizes = tuple[int, ...]


def extent(array: Array) -> tuple[int, int]:
    """The byte offsets from its data pointer that the array lies within."""
    spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans) + array.itemsize


def period(array: Array) -> tuple[int, int]:
    """A distance that all its contiguous runs start at multiples of, and their length."""
    run, others = array.itemsize, []
    for stride, size in sorted(zip(array.strides, array.shape, strict=True)):
        if stride == run:
            run *= size
        elif size > 1:
            others.append(stride)
    return gcd(*others), run


def own_strides(slot: Slot, strided: Array | None) -> list[int]:
    """Its strides, with 0 along each axis of size 1. An output without elements has none."""
    shape = cast(Sizes, slot.shape)
    if 0 in shape and slot.arg.wanted_by is not None:
        return []
    contiguous = (prod(shape[axis + 1 :]) * slot.dtype.itemsize for axis in range(len(shape)))
    strides = contiguous if strided is None else strided.strides
    return [0 if n == 1 else stride for n, stride in zip(shape, strides, strict=True)]


def aligned(strides: list[int], rank: int) -> list[int]:
    """The strides along `rank` axes, of which the tensor has the last."""
    return [0] * (rank - len(strides)) + strides


def spread(slot: Slot, strided: Array | None, kernel: RowKernel, rank: int) -> list[int]:
    """A tensor's strides along the iteration's `rank` axes: 0 on those that it repeats along."""
    own, dims = own_strides(slot, strided), slot.arg.shape
    if not own or dims is None or dims == kernel.axes:
        return aligned(own, rank)
    # From the right, each named axis takes the tensor's last remaining one if that has its name.
    remaining: list[Extent] = list(dims)
    named = []
    for axis in reversed(kernel.axes):
        if axis != "..." and remaining[-1:] == [axis]:
            remaining.pop()
            named.append(own.pop())
        elif axis != "...":
            named.append(0)
    return aligned(own + named[::-1], rank)
