"""Attribute values as strict JSON, by the attribute's kind."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np

from ...core import InvalidArgumentError
from ...core.dtypes import STRING, Array, as_dtype, dtype_name
from .document import check

_NOT_FINITE = ("inf", "-inf", "nan", "-nan")


def encode_attr(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind.startswith("list("):
        return [encode_attr(kind[5:-1], item) for item in value]
    match kind:
        case "float" if math.isnan(value):
            return "-nan" if math.copysign(1, value) < 0 else "nan"
        case "float" if math.isinf(value):
            return str(value)
        case "type":
            return dtype_name(value)
        case "tensor":
            return {"dtype": dtype_name(value.dtype), "shape": value.shape, "data": _data(value)}
    return value


def decode_attr(kind: str, value: Any, where: str) -> Any:
    """Whatever this lets through, the op's own checks see next."""
    if value is None:
        return None
    if kind.startswith("list("):
        check(value, list, where)
        return [decode_attr(kind[5:-1], item, where) for item in value]
    match kind:
        case "float" if value in _NOT_FINITE:
            return float(value)
        case "type":
            check(value, str, where)
        case "shape":
            check(value, [(int, type(None))], where)
        case "tensor":
            check(value, {"dtype": str, "shape": [int], "data": (str, list)}, where)
            return _tensor(value, where)
    return value


def _data(tensor: Array) -> Any:
    if tensor.dtype == STRING:
        return list(tensor.flat)
    return base64.b64encode(tensor.tobytes()).decode()


def _tensor(value: dict[str, Any], where: str) -> Array:
    dtype, shape, data = as_dtype(value["dtype"]), value["shape"], value["data"]
    check(data, [str] if dtype == STRING else str, f"{where}.data")
    try:
        if dtype == STRING:
            flat = np.array(data, STRING)
        else:
            flat = np.frombuffer(base64.b64decode(data, validate=True), dtype)
        has_bad_bool = dtype.kind == "b" and flat.view(np.uint8).max(initial=0) > 1
        if min(shape, default=0) >= 0 and not has_bad_bool:
            return flat.reshape(shape)
    except (ValueError, OverflowError):
        pass
    raise InvalidArgumentError(f"{where} does not hold a {value['dtype']} tensor of shape {shape}")
