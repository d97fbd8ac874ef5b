"""Lets a variable take an op's output as its storage, so that a table never exists twice."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .conversion import storage_alignment
from .dtypes import Array


def adopted(holder: list[Any] | dict[int, Any], index: int = 0) -> Array | None:
    """`holder[index]` as storage, if it is laid out as such and only `holder` leads to its memory.

    As NumPy does for its temporaries, this goes by reference counts.
    """
    alone = [object()]
    if sys.getrefcount(holder[index]) != sys.getrefcount(alone[0]):
        return None
    array: Array = holder[index]
    if not array.flags.c_contiguous or array.ctypes.data % storage_alignment(array.nbytes):
        return None
    owner = [array if array.base is None else array.base]
    if not isinstance(owner[0], np.ndarray) or not owner[0].flags.owndata:
        return None
    # The one reference more is the view's.
    if owner[0] is not array and sys.getrefcount(owner[0]) != sys.getrefcount(alone[0]) + 1:
        return None
    owner[0].flags.writeable = array.flags.writeable = True
    return array.view()
