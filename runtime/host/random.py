"""Shapes of the random ops."""

from __future__ import annotations

from collections.abc import Callable

from ..core import Shape, TensorInfo
from ._shapes import sizes


def _shape_rule(op_type: str) -> Callable[..., Shape]:
    def rule(shape: TensorInfo, *others: TensorInfo, **options: object) -> Shape:
        return sizes(op_type, "shape", shape)

    return rule


uniform_shape = _shape_rule("StatelessRandomUniform")
normal_shape = _shape_rule("StatelessRandomNormal")
truncated_shape = _shape_rule("StatelessTruncatedNormal")
integer_shape = _shape_rule("StatelessRandomUniformInt")
