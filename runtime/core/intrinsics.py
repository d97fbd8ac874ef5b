"""The outputs of the few ops that the executors implement themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .dtypes import STRING, Array, as_dtype
from .errors import InvalidArgumentError, InvalidDataTypeError
from .op_def import OpDef, definition_of
from .shapes import Shape, TensorInfo, is_fixed, with_symbols


def intrinsic_outputs(
    kind: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[TensorInfo, ...]:
    """What is known of an intrinsic's outputs before it runs."""
    match kind:
        case "constant":
            return (TensorInfo(attrs["dtype"], attrs["value"].shape, attrs["value"]),)
        case "placeholder":
            return (TensorInfo(attrs["dtype"], with_symbols(attrs["shape"])),)
        case "variable":
            return (TensorInfo(attrs["dtype"], variable_shape(attrs)),)
        case "read":
            return (TensorInfo(inputs[0].dtype, inputs[0].shape),)
        case "is_initialized":
            return (TensorInfo(as_dtype("bool"), ()),)
    return ()


def variable_shape(attrs: Mapping[str, Any]) -> tuple[int, ...]:
    """The shape of a VarHandleOp, whose attributes must describe storage that can be made."""
    shape: Shape = attrs["shape"]
    if attrs["dtype"] == STRING:
        raise InvalidDataTypeError("a variable holds numbers or bools, but its dtype is string")
    if not is_fixed(shape):
        raise InvalidArgumentError(f"a variable's shape must be fully known, but is {shape}")
    return shape


def constant_of(value: Array) -> tuple[OpDef, dict[str, Any]]:
    """The definition and attributes of a Const that holds this very array."""
    return definition_of("Const"), {"value": value, "dtype": value.dtype}


def handle_of(like: TensorInfo | Array) -> tuple[OpDef, dict[str, Any]]:
    """Those of a VarHandleOp with the dtype and shape of `like`."""
    return definition_of("VarHandleOp"), {"dtype": like.dtype, "shape": like.shape}


def read_of(dtype: object) -> tuple[OpDef, dict[str, Any]]:
    """Those of a ReadVariableOp."""
    return definition_of("ReadVariableOp"), {"dtype": dtype}
