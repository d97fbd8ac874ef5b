"""Which scalars of a call a loaded nest is compiled for. That changes its speed, and no result."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import prod

from ..registry import Constants, Pack
from .signature import CallSignature

_SMALL = 64
_MOST_VARIANTS = 4  # of one nest, since each takes a second or two to compile
_LARGE_TENSOR, _LARGE_CALL = 2**12, 2**20


def constants_of(signature: CallSignature, entry: str, integers: Mapping[int, int]) -> Constants:
    """`integers` are the sizes, and the int and bool attributes, by position."""
    shapes, pack = signature.shapes, signature.op_def.pack
    if entry not in pack.deferred:
        return ()
    largest = max(prod(filter(None, slot.shape or ())) for slot in signature.slots)
    positions = prod(filter(None, [*(shapes.leading or ()), *shapes.dims.values()]))
    if largest < _LARGE_TENSOR or positions < _LARGE_CALL:
        return ()
    wanted = tuple((k, int(value)) for k, value in integers.items() if abs(value) <= _SMALL)
    variants = _variants(pack, entry)
    if len(variants) < _MOST_VARIANTS:
        variants.add(wanted)
    # Later calls share the code for what has not changed so far.
    return wanted if wanted in variants else tuple(sorted(set(wanted).intersection(*variants)))


@cache
def _variants(pack: Pack, entry: str) -> set[Constants]:
    return set()
