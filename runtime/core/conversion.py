"""Turns what callers pass into arrays. Arrays are never cast; Python values adapt.

Each function takes `where`, the op and argument that its errors name.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from math import prod
from reprlib import repr as brief
from typing import Any

import numpy as np

from . import foreign
from .dtypes import FLOAT32, FOREIGN, STRING, Array, DType, as_dtype, dtype_name
from .errors import InvalidArgumentError, InvalidDataTypeError, ShapeMismatchError
from .operand import Operand, live_array
from .shapes import MAX_RANK

_SEQUENCES = (list, tuple, range)
CACHE_LINE = 64
_PAGE = 4096


class Literal:
    """A Python scalar or nested list, which has no dtype until an op gives it one."""

    def __init__(self, value: object, where: str) -> None:
        self.value = value
        self.where = where
        self.shape, self.elements, self.numpy_dtypes = _unnest(value, where)
        self.types = set(map(type, self.elements))
        if self._has(bytes):
            self.elements = [_decoded(element, where) for element in self.elements]
            self.types = set(map(type, self.elements))
        for kind in self.types:
            if not issubclass(kind, str if self._has(str) else int | float):
                element = next(element for element in self.elements if type(element) is kind)
                raise InvalidDataTypeError(
                    f"{where} must hold only numbers or only strings, but has {brief(element)}"
                )

    def default_dtype(self) -> str | None:
        """The name of the dtype that this has when nothing fixes one. None if it is empty."""
        if self._has(str):
            return "string"
        if self._has(float):
            return "float64" if np.float64 in self.types else "float32"
        if self.types <= {bool}:
            return "bool" if self.types else None
        fits = min(self.elements) >= -(2**31) and max(self.elements) < 2**31
        return "int32" if fits else "int64"

    def adapt(self, dtype: DType) -> Array:
        """A new array of `dtype`. Floats may round; nothing else may be lost."""
        name = dtype_name(dtype)
        if not can_hold(name, self.default_dtype()):
            raise InvalidDataTypeError(f"{self.where} must be {name}, but is {brief(self.value)}")
        try:
            if "float" not in name:
                return np.array(self.elements, dtype).reshape(self.shape)
            exact = np.array(self.elements, np.float64)
            with np.errstate(over="ignore"):
                array = exact.astype(dtype)
            if not (np.isinf(array) & np.isfinite(exact)).any():
                return array.reshape(self.shape)
        except OverflowError:
            pass
        raise InvalidArgumentError(
            f"{self.where} must be {name}, whose range does not cover {brief(self.value)}"
        )

    def _has(self, kind: type) -> bool:
        return any(issubclass(found, kind) for found in self.types)


def can_hold(name: str, default: str | None) -> bool:
    """Whether a literal whose default dtype is named `default` may adapt to the dtype `name`."""
    if default is None or default == name:
        return name not in FOREIGN
    if default == "string" or name in ("string", "bool") or name in FOREIGN:
        return False
    return "float" in name or "float" not in default


def choose_dtype(literals: Iterable[Literal], allowed: Sequence[str] | None) -> DType:
    """The dtype for literals that share one which nothing else fixes."""
    defaults = {literal.default_dtype() for literal in literals}
    by_precedence = ("string", "float64", "float32", "int64", "int32", "bool")
    default = next((name for name in by_precedence if name in defaults), None)
    if allowed is None or (default or "float32") in allowed:
        return as_dtype(default or FLOAT32)
    # Bools become numbers only when asked to: a mask must not pass for indices.
    able = [name for name in allowed if default != "bool" and can_hold(name, default)]
    return as_dtype(able[0] if able else default)


def interpret(value: Any, where: str) -> Array | Literal:
    """`value` as an array, uncopied if it is one already, or else as a literal."""
    if isinstance(value, np.ndarray):
        return supported(value, where)
    if isinstance(value, (int, float, str, bytes, *_SEQUENCES)):  # np.float64 is a float
        literal = Literal(value, where)
        return _with_numpy_dtype(literal) if literal.numpy_dtypes else literal
    if not foreign.is_foreign(value):
        raise InvalidDataTypeError(
            f"{where} must be an operand, an array, a number or a list, but is {brief(value)}"
        )
    return supported(foreign.read(value, where), where)


def view_of(value: Any, where: str) -> Array | None:
    """An array that is sure to share the memory of `value`, or None if there is none."""
    array = value if isinstance(value, np.ndarray) else foreign.shared(value, where)
    return None if array is None else supported(array, where)


def to_array(value: object, dtype: DType | None, where: str, *, copy: bool) -> Array:
    """`value` as an array, of `dtype` if given. With `copy`, the array is nobody else's."""
    found = live_array(value) if isinstance(value, Operand) else interpret(value, where)
    if isinstance(found, Literal):
        return found.adapt(choose_dtype([found], None) if dtype is None else dtype)
    if dtype is not None:
        check_dtype(found.dtype, dtype, where)
    return found.copy() if copy else found


def check_dtype(actual: DType, expected: DType, where: str, reason: str = "") -> None:
    if actual != expected:
        raise InvalidDataTypeError(
            f"{where} has dtype {dtype_name(actual)}, but must be {dtype_name(expected)}{reason}"
        )


def read_only(array: Array) -> Array:
    """A view of `array` through which nothing can be written."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


def frozen(array: Array) -> Array:
    """`array`, which nobody else has, made read-only in a way that no view of it can undo."""
    if isinstance(array.base, np.ndarray):
        array.base.setflags(write=False)
    array.setflags(write=False)
    return array


def new_storage(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeroed memory for a variable, aligned so that a 64-byte row is one cache line.

    NumPy allocates it, and so advises the kernel to back large tables with huge pages.
    """
    size = prod(shape) * dtype.itemsize
    alignment = storage_alignment(size)
    memory = np.zeros(size + alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size].view(dtype).reshape(shape)


def storage_alignment(size: int) -> int:
    """What the address of a variable of `size` bytes is a multiple of."""
    # Arrays that lie a few lines apart within a page stall each other's loads: Adam lost 15%.
    return _PAGE if size >= 16 * _PAGE else CACHE_LINE


def supported(array: Array, where: str) -> Array:
    """`array` as a plain one of a dtype that tensors may have. Only strings are ever converted."""
    if type(array) is not np.ndarray:
        # Slow to import, and loaded if anyone has such an array.
        if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            raise InvalidDataTypeError(
                f"{where} is a masked array; choose its values with .filled()"
            )
        array = np.asarray(array)
    try:
        dtype = as_dtype(array.dtype)
    except InvalidDataTypeError as error:
        raise InvalidDataTypeError(f"{where}: {error}") from None
    return _strings(array, where) if dtype is STRING else array


def _strings(array: Array, where: str) -> Array:
    # A broadcast array may repeat a few strings without end.
    distinct: Any = (*(slice(None if stride else 1) for stride in array.strides), ...)
    elements = array[distinct].ravel().tolist()
    if all(issubclass(kind, str) for kind in set(map(type, elements))):
        if array.dtype == STRING:
            return array
    else:
        elements = [_decoded(element, where) for element in elements]
        if others := [element for element in elements if not isinstance(element, str)]:
            nulls = (each for each in others if str(each) in ("None", "nan", "<NA>"))
            found = next((f"the null {null}" for null in nulls), brief(others[0]))
            raise InvalidDataTypeError(
                f"{where} is an object array, so must hold strings, but has {found}"
            )
    return np.broadcast_to(np.array(elements, STRING).reshape(array[distinct].shape), array.shape)


def _decoded(element: object, where: str) -> object:
    try:
        return element.decode() if isinstance(element, bytes) else element
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{where} has {brief(element)}, which is not UTF-8") from None


def _unnest(value: Any, where: str) -> tuple[tuple[int, ...], list[Any], set[DType]]:
    """The shape and elements of nested lists, and the dtypes of the NumPy values among them."""
    shape: list[int] = []
    dtypes: set[DType] = set()
    level = [value]
    while True:
        types = set(map(type, level))
        if any(issubclass(kind, np.ndarray | np.generic) for kind in types):
            level = [_to_python(item, dtypes, where) for item in level]
            types = set(map(type, level))
        if not any(issubclass(kind, _SEQUENCES) for kind in types):
            return tuple(shape), level, dtypes
        lengths = {len(item) if isinstance(item, _SEQUENCES) else None for item in level}
        if len(lengths) > 1 or len(shape) == MAX_RANK:
            raise ShapeMismatchError(f"{where} is not a rectangular list: {brief(value)}")
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))


def _to_python(item: Any, dtypes: set[DType], where: str) -> Any:
    if isinstance(item, float | str | bytes) or not isinstance(item, np.ndarray | np.generic):
        return item
    array = supported(np.asanyarray(item), where)
    dtypes.add(array.dtype)
    return array.tolist()


def _with_numpy_dtype(literal: Literal) -> Array:
    if len(literal.numpy_dtypes) > 1:
        names = " and ".join(sorted(map(dtype_name, literal.numpy_dtypes)))
        raise InvalidDataTypeError(f"{literal.where} mixes NumPy values of dtypes {names}")
    return literal.adapt(*literal.numpy_dtypes)
