"""Finds the BLAS that NumPy has loaded, so that C can multiply matrices without Python."""

from __future__ import annotations

import os
import sys
from functools import cache

from ...runtime.core.calls.library import library
from ...runtime.core.calls.signature import Signature
from ...runtime.core.calls.stand_in import StandIn
from ...runtime.core.shape_rules import Shape

# OpenBLAS in NumPy's wheels, OpenBLAS elsewhere, and Accelerate. These names all promise 64-bit
# integers, where a plain cblas_sgemm could take either width.
_SPELLINGS = ("scipy_cblas_{}64_", "cblas_{}64_", "cblas_{}$NEWLAPACK$ILP64")
_PREFIXES = {"float32": "s", "float64": "d"}


@cache
def _address(function: str) -> int:
    """0 if there is none. A library's handle also finds the symbols of those that it links to."""
    native = library()
    path = getattr(sys.modules.get("numpy._core._multiarray_umath"), "__file__", None)
    handle = path and native.lib.dlopen(os.fsencode(path), native.ffi.RTLD_LAZY)
    if not handle:
        return 0
    symbols = (native.lib.dlsym(handle, name.format(function).encode()) for name in _SPELLINGS)
    return next((native.address(symbol) for symbol in symbols if symbol), 0)


def is_one_matrix(shape: Shape) -> bool:
    return shape is not None and all(size == 1 for size in shape[:-2])


def product(signature: Signature, transposes: tuple[str, str]) -> StandIn | None:
    """The stand-in for a product that is one call, given the names of its two options."""
    attrs = signature.attrs
    prefix = _PREFIXES.get(attrs["T"].name)
    left, right = (is_one_matrix(slot.shape) for slot in signature.slots[:2])
    if prefix is None or not right or (attrs[transposes[0]] and not left):
        return None
    functions = _address(f"{prefix}gemm"), _address(f"{prefix}gemv")
    integers = (*functions, *(attrs[name] for name in transposes))
    return StandIn(library().lib.ow_product_entry(), integers) if all(functions) else None
