"""The ops that make variables' first values."""

from __future__ import annotations

import os

import numpy as np

from ...runtime.core.conversion import new_storage
from ...runtime.core.dtypes import Array, DType


def zeros(shape: Array, *, dtype: DType) -> Array:
    return new_storage(tuple(shape.tolist()), dtype)


def random_seed() -> Array:
    return np.frombuffer(os.urandom(16), np.int64)
