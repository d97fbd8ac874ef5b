"""Reads the arrays of other libraries, none of which is imported here."""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np

from .dtypes import Array, as_dtype
from .errors import InvalidArgumentError

_FLOAT_TYPE = re.compile("float|double", re.IGNORECASE)


def is_foreign(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def read(value: Any, where: str) -> Array:
    """The elements of `value`, uncopied where its library allows."""
    try:
        if _is_torch(value):
            return _read_torch(value.resolve_neg())
        if not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        # Before DLPack, in which TensorFlow aborts on strings and Arrow refuses much.
        array: Array = np.asanyarray(value)
        _check_columns(value, array)
    except MemoryError:
        raise
    except Exception as error:  # each library has its own
        raise InvalidArgumentError(f"{where} cannot be read as an array: {error}") from error
    return array


def shared(value: Any, where: str) -> Array | None:
    """An array that is sure to be the memory of `value`, or None if there is none."""
    if not hasattr(value, "__dlpack__"):
        return None
    array = read(value, where)
    if array.size and array.ctypes.data != read(value, where).ctypes.data:  # then each is a copy
        return None
    if _is_torch(value):
        _bits(value).numpy()  # makes PyTorch refuse a resize, which would free the memory
    return array


def _is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _read_torch(tensor: Any) -> Array:
    """Through DLPack, which leaves the tensor resizable, but gives any address that it finds."""
    if tensor.requires_grad:
        raise ValueError("it requires grad; detach() it, or use opwright.torch to keep gradients")
    bits = _bits(tensor)
    array = np.from_dlpack(bits)
    storage = tensor.untyped_storage()
    start, end = np.lib.array_utils.byte_bounds(array)
    if (
        array.size
        and not 0 < storage.data_ptr() <= start < end <= storage.data_ptr() + storage.nbytes()
    ):
        raise ValueError(f"this {type(tensor).__name__} has no memory that holds its elements")
    return array if bits is tensor else array.view(as_dtype("bfloat16"))


def _bits(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    return tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor


def _check_columns(value: Any, array: Array) -> None:
    """Data frames give integers as floats when they meet a null or a column of floats."""
    if hasattr(value, "columns") and array.ndim == 2:
        sources = (
            [column for _, column in value.items()] if hasattr(value, "items") else value.columns
        )
        for source, column in zip(sources, array.T, strict=True):
            _check_columns(source, column)
        return
    declared = str(value.dtype if hasattr(value, "dtype") else getattr(value, "type", "float"))
    is_promoted = array.dtype.kind == "f" and not _FLOAT_TYPE.search(declared)
    # For the nulls of a chunked dictionary, Arrow gives other values of the column.
    hides_null = declared.startswith("dictionary") and getattr(value, "null_count", False)
    if hides_null or (is_promoted and np.isnan(array).any()):
        raise ValueError(f"its {declared} column has a null; fill or drop the nulls")
    if is_promoted and (abs(array) >= 2.0 ** (np.finfo(array.dtype).nmant + 1)).any():
        raise ValueError(f"its {declared} column would be rounded to {array.dtype}")
