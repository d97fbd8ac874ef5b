"""The ops that make variables' first values."""

from __future__ import annotations

import os

import numpy as np

from ..core import Shape, TensorInfo
from ..core.conversion import new_storage
from ..core.dtypes import Array, DType
from ._shapes import sizes


def zeros(shape: Array, *, dtype: DType) -> Array:
    return new_storage(tuple(shape.tolist()), dtype)


def zeros_shape(shape: TensorInfo, **options: object) -> Shape:
    return sizes("Zeros", "shape", shape)


def scaled_shape(shape: TensorInfo, seed: TensorInfo, **options: object) -> Shape:
    return sizes("StatelessScaledRandom", "shape", shape)


def random_seed() -> Array:
    return np.frombuffer(os.urandom(16), np.int64)
