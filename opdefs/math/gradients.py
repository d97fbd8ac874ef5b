"""Gradients of the reductions."""

from __future__ import annotations

from typing import Any

from ...runtime.core import Backward
from ...runtime.core.dtypes import DType, compute_dtype


def add_n(op: Backward) -> list[Any]:
    return [op.grad("sum")] * len(op["inputs"])


def extreme(op: Backward) -> Any:
    """Ties share equally. Where the extreme is NaN, it is the NaNs that tie."""
    values, axes, keep_dims = op["input"], op["reduction_indices"], op["keep_dims"]
    dtype, wide = values.dtype, compute_dtype(values.dtype)  # float16 cannot count far

    def spread(reduced: Any) -> Any:
        return op.call("SpreadLike", reduced, values, axes, keep_dims=keep_dims)

    def cast(tensor: Any, to: DType) -> Any:
        return tensor if tensor.dtype == to else op.call("Cast", tensor, to)

    is_equal = op.call("Equal", values, spread(op["output"]))
    is_tied = op.call("LogicalOr", is_equal, op.call("IsNan", values))
    ties = op.call("Sum", cast(is_tied, wide), axes, keep_dims=keep_dims)
    share = cast(op.call("RealDiv", cast(op.grad("output"), wide), ties), dtype)
    return op.call("SelectV2", is_tied, spread(share), 0)


def prod_of_others_grad_of_input(op: Backward) -> Any:
    return _along(op, op["directions"])


def prod_of_others_grad_of_directions(op: Backward) -> list[Any]:
    given = op["directions"]
    return [_along(op, given[:k] + given[k + 1 :]) for k in range(len(given))]


def _along(op: Backward, directions: tuple[Any, ...]) -> Any:
    """Derivatives commute, so the output's gradient is one more direction."""
    every = [*directions, op.grad("output")]
    return op.call("ProdOfOthersGrad", op["input"], every, op["reduction_indices"])
