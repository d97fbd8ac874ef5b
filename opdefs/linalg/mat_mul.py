"""Matrix products, on NumPy's BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.core import Shape, ShapeMismatchError, TensorInfo
from ...runtime.core.dtypes import FLOAT32, Array
from ...runtime.core.shapes import Dims, broadcast, differ
from . import blas


@np.errstate(all="ignore")
def multiply(a: Array, b: Array, **transposes: bool) -> Array:
    dtype, (transpose_a, transpose_b) = a.dtype, transposes.values()
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b  # BLAS reads these where they lie
    if a.size == 0 or b.size == 0:  # NumPy would still visit each of any number of empty matrices
        batch: Any = broadcast(a.shape[:-2], b.shape[:-2])
        return np.zeros((*batch, a.shape[-2], b.shape[-1]), dtype)
    # Spelt out, a broadcast matrix that no memory holds fails at once instead of running for days.
    a, b = (np.ascontiguousarray(x) if 0 in x.strides[-2:] else x for x in (a, b))
    if dtype.itemsize == 2 and dtype.kind not in "iu":
        a, b = a.astype(FLOAT32), b.astype(FLOAT32)
    if _folds(a, b):
        product = _as_one_product(a, b)
    elif _folds(b.mT, a.mT):
        product = _as_one_product(b.mT, a.mT).mT
    else:
        product = np.matmul(a, b, order="C")
    return product.astype(dtype, order="C", copy=False)


multiply.find_entry = blas.find_entry  # type: ignore[attr-defined]


def _folds(batch: Array, matrix: Array) -> bool:
    """Whether to multiply all the rows of `batch` at once, which may take a copy of them."""
    if blas.is_one_matrix(batch.shape) or not blas.is_one_matrix(matrix.shape):
        return False
    return batch.flags.c_contiguous or is_worth_copying(batch.shape[-2], *matrix.shape[-2:])


def is_worth_copying(length: int, rows: int, columns: int) -> bool:
    """Whether an example's two sets of vectors are smaller than the matrix that they share."""
    return length * (rows + columns) <= rows * columns


def _as_one_product(batch: Array, matrix: Array) -> Array:
    rows: Array = batch.reshape(-1, batch.shape[-1]) @ matrix.reshape(matrix.shape[-2:])
    return rows.reshape((1,) * (matrix.ndim - batch.ndim) + batch.shape[:-1] + (-1,))


def _matrix(name: str, shape: Shape, is_transposed: bool, is_batched: bool) -> Dims:
    if shape is None:
        return (None, None)
    if len(shape) < 2 or (len(shape) > 2 and not is_batched):
        rank = "at least rank 2" if is_batched else "rank 2"
        raise ShapeMismatchError(f"{name} has shape {shape}, but must have {rank}")
    return (shape[-1], shape[-2]) if is_transposed else shape[-2:]


def _product_shape(transposes: Dims, is_batched: bool, **factors: Shape) -> Shape:
    left, right = map(_matrix, factors, factors.values(), transposes, [is_batched] * 2)
    shown = " and ".join(f"{name} has shape {shape}" for name, shape in factors.items())
    if differ(left[1], right[0]):
        raise ShapeMismatchError(f"{shown}, so {left[1]} columns meet {right[0]} rows")
    first, second = factors.values()
    if first is None or second is None:
        return None if is_batched else (left[0], right[1])
    if (batch := broadcast(first[:-2], second[:-2])) is None:
        raise ShapeMismatchError(f"{shown}, whose batch axes do not broadcast")
    return (*batch, left[0], right[1])


def mat_mul_shape(a: TensorInfo, b: TensorInfo, transpose_a: bool, transpose_b: bool) -> Shape:
    return _product_shape((transpose_a, transpose_b), False, a=a.shape, b=b.shape)


def batch_mat_mul_shape(x: TensorInfo, y: TensorInfo, adj_x: bool, adj_y: bool) -> Shape:
    return _product_shape((adj_x, adj_y), True, x=x.shape, y=y.shape)
