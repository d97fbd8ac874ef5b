"""Finds the BLAS that NumPy has loaded, so that C can multiply matrices without Python."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from ...runtime.core.calls.library import library
from ...runtime.core.calls.signature import CallSignature
from ...runtime.core.shapes import Shape

# OpenBLAS in NumPy's wheels, OpenBLAS elsewhere, and Accelerate. These names all promise 64-bit
# integers, where a plain cblas_sgemm could take either width.
_SPELLINGS = ("scipy_cblas_{}64_", "cblas_{}64_", "cblas_{}$NEWLAPACK$ILP64")
_PREFIXES = {"float32": "s", "float64": "d"}
_NUMPY, _KERNELS = "numpy._core._multiarray_umath", "opwright.runtime.native._native"  # with blas.c


@cache
def _symbol(module: str, name: str) -> Any:
    """In a loaded extension module, or in a library that it links to. False if there is none."""
    native = library()
    path = getattr(sys.modules.get(module), "__file__", None)
    handle = path and native.lib.dlopen(os.fsencode(path), native.ffi.RTLD_LAZY)
    return handle and native.lib.dlsym(handle, name.encode())


@cache
def _address(function: str) -> int:
    """0 if there is none."""
    symbols = (_symbol(_NUMPY, name.format(function)) for name in _SPELLINGS)
    return next((library().address(symbol) for symbol in symbols if symbol), 0)


def is_one_matrix(shape: Shape) -> bool:
    return shape is not None and all(size == 1 for size in shape[:-2])


def find_entry(signature: CallSignature) -> tuple[Any, list[int]] | None:
    """The entry of blas.c and its scalars, for a product that is one call."""
    attrs = signature.attrs
    transposes = [attrs[option.name] for option in signature.op_def.explicit_attrs]
    prefix = _PREFIXES.get(attrs["T"].name)
    left, right = (is_one_matrix(slot.shape) for slot in signature.slots[:2])
    if prefix is None or not right or (transposes[0] and not left):
        return None
    gemm, gemv = _address(f"{prefix}gemm"), _address(f"{prefix}gemv")
    entry = _symbol(_KERNELS, "ow_product_entry")
    return (entry, [gemm, gemv, *transposes]) if gemm and gemv else None
