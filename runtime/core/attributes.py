"""Checks attribute values against their definitions and gives each its one normal form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import index
from reprlib import repr as brief
from typing import Any

import numpy as np

from .conversion import frozen, to_array
from .declared_shapes import as_declared_shape
from .dtypes import DType, as_any_dtype, dtype_name
from .errors import InvalidArgumentError, InvalidDataTypeError
from .op_def import AttrDef, OpDef
from .operation import intrinsic_kind
from .shapes import as_shape


def check_attrs(op_def: OpDef, given: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that are known before the inputs are seen: those given, and defaults."""
    names = [attr.name for attr in op_def.attrs]
    for name in given:
        if name not in names:
            raise InvalidArgumentError(f"{op_def.name} has the attributes {names}, but no {name!r}")
    attrs: dict[str, Any] = {}
    # A constant's value adapts to its dtype, so tensors come last.
    for attr in sorted(op_def.attrs, key=lambda attr: attr.kind == "tensor"):
        value = given.get(attr.name)
        if value is None and attr.role == "inferred":
            continue
        if value is None and attr.role == "required":
            raise InvalidArgumentError(f"{op_def.name}: the attribute {attr.name} is required")
        dtype = attrs.get("dtype") if intrinsic_kind(op_def) == "constant" else None
        value = attr.default if value is None else value
        where = f"{op_def.name}: {attr.name}"
        if attr.kind == "shape" and intrinsic_kind(op_def) == "placeholder":
            attrs[attr.name] = as_declared_shape(value, where)
        else:
            attrs[attr.name] = None if value is None else _normalise(attr, value, dtype, where)
    return attrs


def check_minimums(op_def: OpDef, attrs: Mapping[str, Any]) -> None:
    for attr in op_def.attrs:
        if attr.minimum is not None:
            value = attrs[attr.name]
            size, what = (len(value), "length of ") if isinstance(value, tuple) else (value, "")
            if size < attr.minimum:
                raise InvalidArgumentError(
                    f"{op_def.name}: the {what}attribute {attr.name} is {size},"
                    f" but must be at least {attr.minimum}"
                )


def _normalise(attr: AttrDef, value: Any, dtype: DType | None, where: str) -> Any:
    kind = attr.kind.removeprefix("list(").removesuffix(")")
    if kind == attr.kind:
        return _normalise_one(kind, attr.choices, value, dtype, where)
    if not isinstance(value, list | tuple | range) and getattr(value, "ndim", 0) == 0:
        raise InvalidArgumentError(f"{where} must be a list of {kind}, but is {brief(value)}")
    return tuple(
        _normalise_one(kind, attr.choices, item, dtype, f"{where}[{position}]")
        for position, item in enumerate(value)
    )


def _normalise_one(
    kind: str, choices: tuple[Any, ...] | None, value: Any, dtype: DType | None, where: str
) -> Any:
    if kind == "tensor":
        return frozen(to_array(value, dtype, where, copy=True))
    if kind == "type":
        return check_type(value, choices, where)
    description, convert = _CONVERTERS[kind]
    try:
        normal = convert(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidArgumentError(
            f"{where} must be {description}, but is {brief(value)}"
        ) from None
    if choices is not None and normal not in choices:
        raise InvalidArgumentError(f"{where} must be one of {list(choices)}, but is {normal!r}")
    return normal


def check_type(value: object, choices: tuple[str, ...] | None, where: str) -> DType:
    """`value` as a dtype, which must be among `choices` if there are any."""
    try:
        dtype = as_any_dtype(value)
    except InvalidDataTypeError as error:
        raise InvalidDataTypeError(f"{where}: {error}") from None
    if choices is not None and dtype_name(dtype) not in choices:
        raise InvalidDataTypeError(
            f"{where} is {dtype_name(dtype)}, but must be one of {', '.join(choices)}"
        )
    return dtype


def _as_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _as_int(value: Any) -> int:
    if isinstance(value, bool | np.bool_):
        raise TypeError
    return int(np.int64(index(value)))


def _as_float(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError
    return float(value)


def _as_string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return str(value)


_CONVERTERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "bool": ("a bool", _as_bool),
    "int": ("a 64-bit integer", _as_int),
    "float": ("a number", _as_float),
    "string": ("a string", _as_string),
    "function": ("the name of a function", _as_string),
    "shape": ("a sequence of sizes, each at least 0 or None", as_shape),
}
