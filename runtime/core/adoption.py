"""Lets a variable take an op's output as its storage, so that a table never exists twice."""

from __future__ import annotations

import sys
from typing import Any
from weakref import getweakrefcount

import numpy as np

from .conversion import storage_alignment
from .dtypes import Array


def is_sole_holder(holder: list[Any] | dict[int, Any], index: int) -> bool:
    """Whether nothing but `holder[index]` leads to that array's memory.

    As NumPy does for its temporaries, this goes by reference counts.
    """
    alone = [object()]
    if sys.getrefcount(holder[index]) != sys.getrefcount(alone[0]):
        return False
    array: Array = holder[index]
    owner = [array if array.base is None else array.base]
    if not isinstance(owner[0], np.ndarray) or not owner[0].flags.owndata:
        return False
    if getweakrefcount(array) or getweakrefcount(owner[0]):
        return False
    # The one reference more is the view's.
    return owner[0] is array or sys.getrefcount(owner[0]) == sys.getrefcount(alone[0]) + 1


def adopted(holder: list[Any] | dict[int, Any], index: int = 0) -> Array | None:
    """`holder[index]` as storage, if it is laid out as such and only `holder` leads to it."""
    if not is_sole_holder(holder, index):
        return None
    array: Array = holder[index]
    if not array.flags.c_contiguous or array.ctypes.data % storage_alignment(array.nbytes):
        return None
    owner = array if array.base is None else array.base
    owner.flags.writeable = array.flags.writeable = True
    return array.view()
