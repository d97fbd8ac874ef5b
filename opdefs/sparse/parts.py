"""The shape of a lookup in a table of several parts."""

from __future__ import annotations

from collections.abc import Sequence

from ...runtime.core import InvalidArgumentError, Shape, TensorInfo
from .shapes import looked_up


def partitioned_gather_shape(parts: Sequence[TensorInfo], ids: TensorInfo) -> Shape:
    if not parts:
        raise InvalidArgumentError("PartitionedGather: parts is empty")
    return looked_up("PartitionedGather", parts, ids)
