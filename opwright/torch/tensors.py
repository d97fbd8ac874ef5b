"""Lends tensors to kernels as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..runtime.core import FailedPreconditionError, InvalidArgumentError, InvalidDataTypeError
from ..runtime.core.dtypes import Array, DType, as_dtype

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TORCH_DTYPES = {
    name: getattr(torch, name)
    for name in ("bool", *_INTEGERS, "float16", "bfloat16", "float32", "float64")
}
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_TO_NUMPY = {dtype: as_dtype(name) for name, dtype in TORCH_DTYPES.items()}
_TO_TORCH = {ours: theirs for theirs, ours in _TO_NUMPY.items()}
_BFLOAT16 = _TO_NUMPY[torch.bfloat16]


def numpy_dtype(dtype: torch.dtype, where: str) -> DType:
    if dtype not in _TO_NUMPY:
        raise InvalidDataTypeError(
            f"{where} has dtype {dtype}, which is not one of {', '.join(TORCH_DTYPES)}"
        )
    return _TO_NUMPY[dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TO_TORCH[dtype]


def check_tensor(tensor: torch.Tensor, where: str, *, may_be_meta: bool = False) -> DType:
    """The dtype of a tensor, which must be one that kernels can read."""
    if not (tensor.is_cpu or (may_be_meta and tensor.is_meta)):
        raise InvalidArgumentError(
            f"{where} is on the device {tensor.device}, but opwright runs only on the CPU"
        )
    if tensor.is_nested:
        raise InvalidArgumentError(f"{where} is a nested tensor, but must be dense")
    if tensor.layout != torch.strided:
        raise InvalidArgumentError(f"{where} has layout {tensor.layout}, but must be dense")
    return numpy_dtype(tensor.dtype, where)


class _Lender:
    """`Tensor.numpy` would fix the storage's size for good, and `Tensor.__dlpack__` is slow."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        return torch._C._to_dlpack_versioned(self.tensor)


def view_of(tensor: torch.Tensor) -> Array:
    """The tensor's memory, unchecked. The view must not outlive the call: storage can be freed."""
    if tensor.dtype is torch.bfloat16:
        return view_of(tensor.view(torch.int16)).view(_BFLOAT16)
    lender: Any = _Lender(tensor)
    return np.from_dlpack(lender)


def as_array(tensor: torch.Tensor, where: str) -> Array:
    """The tensor's elements: a writable view, unless PyTorch has yet to compute them."""
    try:
        if tensor.is_neg():
            return view_of(tensor.resolve_neg())
        if tensor.untyped_storage().data_ptr() or not tensor.numel():
            return view_of(tensor)
    except (BufferError, RuntimeError):
        if not tensor._is_zerotensor():
            check_tensor(tensor, where)
            raise
    dtype = check_tensor(tensor, where)
    if tensor._is_zerotensor():
        return np.zeros(tensor.shape, dtype)
    raise FailedPreconditionError(
        f"{where} has shape {tuple(tensor.shape)}, but its storage was freed"
    )
