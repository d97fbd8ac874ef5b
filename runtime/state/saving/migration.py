"""Reads the slots that release 0.1 stored part by part, as `table/part_0/x`, `table/part_1/x` ..."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

from .index import Slice

_OF_A_PART = re.compile(r"(.+)/part_(0|[1-9][0-9]{0,8})(/.+)")


def pieces_by_name(slices: Iterable[Slice]) -> dict[str, list[Slice]]:
    """The pieces of each `table/x`, in order."""
    groups: dict[str, dict[int, Slice]] = {}
    for each in slices:
        if (found := _OF_A_PART.fullmatch(each.name)) and each.shape == each.full_shape:
            groups.setdefault(found[1] + found[3], {})[int(found[2])] = each
    return {
        name: [pieces[k] for k in range(len(pieces))]
        for name, pieces in groups.items()
        if max(pieces) < len(pieces)
    }


def joined(pieces: list[Slice], shape: tuple[int, ...]) -> list[Slice]:
    """As the slices of a tensor of `shape`, or none if they make no such tensor.

    Pieces that each have that shape are each part's means, and stay on top of each other.
    """
    if len({(each.dtype, len(each.full_shape)) for each in pieces}) != 1:
        return []
    if len(pieces[0].full_shape) != len(shape):
        return []
    axes = {k for each in pieces for k, size in enumerate(shape) if each.full_shape[k] != size}
    if not axes:
        return pieces
    axis = axes.pop()
    *starts, length = accumulate((each.full_shape[axis] for each in pieces), initial=0)
    if axes or length != shape[axis]:
        return []
    corners = (tuple(start * (k == axis) for k in range(len(shape))) for start in starts)
    return [
        replace(each, full_shape=shape, offsets=corner)
        for each, corner in zip(pieces, corners, strict=True)
    ]
