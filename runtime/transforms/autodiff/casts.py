"""Changes of dtype that build nothing where there is no change."""

from __future__ import annotations

from typing import Any

from ...core import Scope
from ...core.dtypes import DType, compute_dtype
from ...core.operand import build_operand


def cast(scope: Scope, value: Any, dtype: DType) -> Any:
    """A tensor as `dtype`. A Python number is left to adapt."""
    if isinstance(value, int | float) or value.dtype == dtype:
        return value
    return build_operand(scope, "Cast", value, DstT=dtype)


def widened(scope: Scope, value: Any) -> Any:
    """A 16-bit tensor as float32."""
    return cast(scope, value, compute_dtype(value.dtype))
