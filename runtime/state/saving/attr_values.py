"""Attribute values as strict JSON."""

from __future__ import annotations

import base64
import math
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np

from ....generator.ir.dim import Dim
from ...core import InvalidArgumentError
from ...core.dtypes import STRING, Array, DType, dtype_name
from ..records import typed


class _Tensor(TypedDict):
    dtype: DType
    shape: list[int]
    data: str | list[str]  # base64, or the strings


def encode_attr(value: Any) -> Any:
    match value:
        case tuple():
            return list(map(encode_attr, value))
        case Dim():  # one that involves an unknown size has no text that can be read
            return str(value) if isinstance(_size(str(value)), Dim) else None
        case float() if not math.isfinite(value):
            return "-" * (math.copysign(1, value) < 0) + str(abs(value))
        case np.ndarray() if value.dtype == STRING:
            return _Tensor(dtype=STRING, shape=list(value.shape), data=list(value.flat))
        case np.ndarray():
            data = base64.b64encode(value.tobytes()).decode()
            return _Tensor(dtype=value.dtype, shape=list(value.shape), data=data)
    return value


def decode_attr(kind: str, value: Any, where: str) -> Any:
    """Whatever this lets through, the op's own checks see next."""
    if value is None:
        return None
    if kind.startswith("list("):
        return [decode_attr(kind[5:-1], item, where) for item in typed(value, list, where)]
    match kind:
        case "float" if value in ("inf", "-inf", "nan", "-nan"):
            return float(value)
        case "type":
            return typed(value, str, where)
        case "shape":
            sizes = typed(value, list[int | str | None], where)
            return [_size(each) if isinstance(each, str) else each for each in sizes]
        case "tensor":
            return _array(**typed(value, _Tensor, where), where=where)
    return value


def _size(text: str) -> Dim | str:
    """`text` itself, for the op to refuse, if it is no formula."""
    try:
        return Dim(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text


def _array(dtype: DType, shape: list[int], data: str | list[str], where: str) -> Array:
    with suppress(ValueError, OverflowError):
        if isinstance(data, list):
            flat = np.array(data, STRING)
        else:
            flat = np.frombuffer(base64.b64decode(data, validate=True), dtype)
        has_bad_bool = flat.dtype.kind == "b" and flat.view(np.uint8).max(initial=0) > 1
        if flat.dtype == dtype and min(shape, default=0) >= 0 and not has_bad_bool:
            return flat.reshape(shape)
    raise InvalidArgumentError(
        f"{where} does not hold a {dtype_name(dtype)} tensor of shape {shape}"
    )
