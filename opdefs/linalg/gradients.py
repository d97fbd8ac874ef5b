"""Gradients of the batched matrix product."""

from __future__ import annotations

from typing import Any

from ...runtime.core import Backward
from ...runtime.core.shapes import plain
from . import blas
from .mat_mul import is_worth_copying


def batch_mat_mul_x(op: Backward) -> Any:
    grad, y, adj_y = op.grad("output"), op["y"], op["adj_y"]
    if op["adj_x"]:
        return _summed_product(op, "x", y, grad, adj_y, True)
    return _summed_product(op, "x", grad, y, False, not adj_y)


def batch_mat_mul_y(op: Backward) -> Any:
    grad, x, adj_x = op.grad("output"), op["x"], op["adj_x"]
    if op["adj_y"]:
        return _summed_product(op, "y", grad, x, True, adj_x)
    return _summed_product(op, "y", x, grad, not adj_x, False)


def _summed_product(op: Backward, name: str, a: Any, b: Any, adj_a: bool, adj_b: bool) -> Any:
    """The product in the shape of the input `name`. One matrix needs none for each example."""
    shapes: list[Any] = [plain(each.symbolic_shape) for each in (op[name], a, b)]
    shape, of_a, of_b = shapes
    is_shared = blas.is_one_matrix(shape) and all(shape) and of_a and of_b
    if is_shared and not blas.is_one_matrix(of_a):
        rows, columns = shape[-2:]
        length = of_a[-2 if adj_a else -1]
        if (adj_a and not adj_b) or is_worth_copying(length or 0, rows, columns):
            a, b = _stacked(op, a, not adj_a, rows), _stacked(op, b, adj_b, columns)
            total = op.call("MatMul", a, b, transpose_a=True)
            return total if len(shape) == 2 else op.call("Reshape", total, list(shape))
    return op.sum_like(op.call("BatchMatMulV2", a, b, adj_x=adj_a, adj_y=adj_b), name)


def _stacked(op: Backward, batch: Any, is_transposed: bool, columns: int) -> Any:
    """The rows of all the matrices, as one matrix."""
    if is_transposed:
        *leading, row, column = range(batch.rank)
        batch = op.call("Transpose", batch, [*leading, column, row])
    return op.call("Reshape", batch, [-1, columns])
