"""Tensors as arrays and back, sharing their memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..runtime.core import InvalidArgumentError, InvalidDataTypeError
from ..runtime.core.dtypes import Array, DType, as_dtype, dtype_name

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TORCH_DTYPES = {
    name: getattr(torch, name)
    for name in ("bool", *_INTEGERS, "float16", "bfloat16", "float32", "float64")
}
_DTYPES = {dtype: as_dtype(name) for name, dtype in TORCH_DTYPES.items()}
_BFLOAT16 = _DTYPES[torch.bfloat16]


def numpy_dtype(dtype: torch.dtype, where: str) -> DType:
    if dtype not in _DTYPES:
        raise InvalidDataTypeError(
            f"{where} has dtype {dtype}, which is not one of {', '.join(TORCH_DTYPES)}"
        )
    return _DTYPES[dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    return TORCH_DTYPES[dtype_name(dtype)]


def check_tensor(tensor: torch.Tensor, where: str) -> DType:
    """The dtype of a tensor, which must be one that kernels can read."""
    if tensor.device.type != "cpu":
        raise InvalidArgumentError(
            f"{where} is on the device {tensor.device}, but opwright runs only on the CPU"
        )
    if tensor.layout != torch.strided:
        raise InvalidArgumentError(f"{where} has layout {tensor.layout}, but must be dense")
    return numpy_dtype(tensor.dtype, where)


def as_array(tensor: torch.Tensor, where: str) -> Array:
    """A writable view."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    try:
        is_bfloat16 = tensor.dtype is torch.bfloat16
        array: Array = (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy()
    except (TypeError, RuntimeError):
        check_tensor(tensor, where)
        raise
    return array.view(_BFLOAT16) if is_bfloat16 else array


def as_tensor(array: Any) -> torch.Tensor:
    """A view, which is writable even if `array` is marked read-only: nobody else may hold it."""
    if array.dtype == _BFLOAT16:
        return as_tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array.__dlpack__(max_version=(1, 0)))
