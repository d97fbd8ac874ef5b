"""The dtypes that tensors may have. They are NumPy's; strings are object arrays of `str`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from .errors import InvalidDataTypeError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
T = TypeVar("T", bound=np.generic)
DTypeLike: TypeAlias = type[T] | np.dtype[T] | str

if TYPE_CHECKING:
    _Scalar = np.generic
else:
    _Scalar = object


class BFloat16(_Scalar):
    """Stands for bfloat16 in annotations, where ml_dtypes' own class is `Any`, and as a dtype."""


STRING: DType = np.dtype(object)
FLOAT32: DType = np.dtype(np.float32)

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMPY_NAMES = ["bool", *_INTEGERS, "float16", "float32", "float64"]
# bfloat16 joins both tables when first met, so that only its users import ml_dtypes.
_BY_NAME: dict[str, DType] = {name: np.dtype(name) for name in _NUMPY_NAMES} | {"string": STRING}
_NAMES: dict[DType, str] = {dtype: name for name, dtype in _BY_NAME.items()}


# Other runtimes have these. They are the dtypes of bindings-only ops' outputs, never of arrays.
# fmt: off
FOREIGN = frozenset({
    "complex64", "complex128", "qint8", "quint8", "qint16", "quint16", "qint32", "int2", "uint2",
    "int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "resource", "variant",
})
# fmt: on


def as_any_dtype(value: object) -> DType:
    """As `as_dtype`, but a foreign dtype is accepted too, as a record with one field of its name."""
    if isinstance(value, str) and value in FOREIGN:
        return np.dtype([(value, np.uint8)])
    return value if isinstance(value, np.dtype) and _foreign_name(value) else as_dtype(value)


def _foreign_name(dtype: DType) -> str | None:
    return dtype.names[0] if dtype.names and dtype.names[0] in FOREIGN else None


def as_dtype(value: object) -> DType:
    """The supported dtype that `value` spells: a name, a scalar type or a NumPy dtype."""
    if isinstance(value, str) and value in _BY_NAME:
        return _BY_NAME[value]
    dtype = _numpy_dtype(value)
    if dtype in _NAMES:
        return _BY_NAME[_NAMES[dtype]]
    if dtype.kind in "SUT":
        return STRING
    if not dtype.isnative:
        raise InvalidDataTypeError(f"dtype {dtype.str} is byte-swapped; use native byte order")
    if dtype.name != "bfloat16":
        supported = ", ".join([*_NUMPY_NAMES, "bfloat16", "string"])
        raise InvalidDataTypeError(f"dtype {dtype} is not one of {supported}")
    _BY_NAME["bfloat16"] = dtype
    _NAMES[dtype] = "bfloat16"
    return dtype


def dtype_name(dtype: DType) -> str:
    """The name that specs use for `dtype`."""
    return _NAMES.get(dtype) or _foreign_name(dtype) or _NAMES[as_dtype(dtype)]


def compute_dtype(dtype: DType) -> DType:
    """The dtype in which kernels do arithmetic: 16-bit floats are storage only."""
    return FLOAT32 if dtype_name(dtype) in ("float16", "bfloat16") else dtype


def _numpy_dtype(value: Any) -> DType:
    if isinstance(value, np.dtype):
        return value
    if value is BFloat16 or (isinstance(value, str) and value == "bfloat16"):
        import ml_dtypes

        value = ml_dtypes.bfloat16
    if isinstance(value, str | type):
        try:
            dtype: DType = np.dtype(value)
        except (TypeError, ValueError, SyntaxError):
            pass
        else:
            # NumPy reads any unknown class as `object`.
            if dtype != STRING or value in (object, np.object_, "object", "O"):
                return dtype
    raise InvalidDataTypeError(f"{value!r} is not a dtype")
