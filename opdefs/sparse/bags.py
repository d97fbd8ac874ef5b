"""Shapes of the pooled lookups."""

from __future__ import annotations

from ...runtime.core import ShapeMismatchError, TensorInfo
from ...runtime.core.shape_rules import is_compatible, symbolic
from ..shapes import Shape
from .shapes import row_shape, stacked


def embedding_bag_shape(
    table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, **options: object
) -> Shape:
    return _pooled("EmbeddingBag", "table", table, offsets, options)


def weighted_embedding_bag_shape(
    table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, weights: TensorInfo, **options: object
) -> Shape:
    return _pooled("WeightedEmbeddingBag", "table", table, offsets, options)


def embedding_bag_grad_shape(
    grad: TensorInfo, ids: TensorInfo, offsets: TensorInfo, weights: TensorInfo, **options: object
) -> Shape:
    op_type = "EmbeddingBagGrad"
    _check_grad(op_type, grad, _pooled(op_type, "grad", grad, offsets, options))
    return stacked(None, row_shape(op_type, "grad", grad.shape))


def embedding_bag_weights_grad_shape(
    grad: TensorInfo, table: TensorInfo, ids: TensorInfo, offsets: TensorInfo, **options: object
) -> Shape:
    op_type = "EmbeddingBagWeightsGrad"
    _check_grad(op_type, grad, _pooled(op_type, "table", table, offsets, options))
    return ids.shape or (None,)


def _pooled(
    op_type: str, name: str, rows: TensorInfo, offsets: TensorInfo, options: dict[str, object]
) -> Shape:
    """The shape of one of `rows` for each bag."""
    count = offsets.shape[0] if offsets.shape else None
    if count is not None and options["include_last_offset"]:
        if count == 0:
            raise ShapeMismatchError(
                f"{op_type}: offsets has shape (0,), but include_last_offset needs an element"
            )
        count -= 1
    return stacked(count, row_shape(op_type, name, rows.shape))


def _check_grad(op_type: str, grad: TensorInfo, pooled: Shape) -> None:
    if not is_compatible(grad.shape, pooled):
        raise ShapeMismatchError(
            f"{op_type}: grad has shape {grad.shape}, but the bags have shape {symbolic(pooled)}"
        )
