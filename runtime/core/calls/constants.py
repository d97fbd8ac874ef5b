"""Which scalars of a call a loaded nest is compiled for. That changes its speed, and no result."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import prod

from ..registry import Constants, Pack
from .signature import Signature

_SMALL = 64
_MOST_VALUES = 3  # a scalar that has had more is no longer worth a compilation
_LARGE_TENSOR, _LARGE_CALL = 2**12, 2**20


def constants_of(signature: Signature, entry: str, integers: Mapping[int, int]) -> Constants:
    """`integers` are the sizes, and the int and bool attributes, by position."""
    shapes, pack = signature.shapes, signature.op_def.pack
    if entry not in pack.deferred:
        return ()
    largest = max(prod(filter(None, slot.shape or ())) for slot in signature.slots)
    positions = prod(filter(None, [*(shapes.leading or ()), *shapes.dims.values()]))
    if largest < _LARGE_TENSOR or positions < _LARGE_CALL:
        return ()
    small = [(k, int(value)) for k, value in integers.items() if abs(value) <= _SMALL]
    return tuple((k, value) for k, value in small if _is_steady(_seen(pack, entry, k), value))


@cache
def _seen(pack: Pack, entry: str, position: int) -> set[int]:
    return set()


def _is_steady(seen: set[int], value: int) -> bool:
    if len(seen) < _MOST_VALUES:
        seen.add(value)
    return value in seen
