"""How an op's arguments cross PyTorch's dispatcher.

The custom op takes each input as an optional tensor, and then each attribute. An input that was
given as Python numbers is None there. Its elements go in a last argument, and its rank and sizes
in the one before, so that shape rules can read them and they keep their precision.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from keyword import iskeyword
from reprlib import repr as brief
from typing import Any

import torch

from ..runtime.core import (
    ArgDef,
    InvalidArgumentError,
    InvalidDataTypeError,
    OpDef,
    ShapeMismatchError,
)
from ..runtime.core.op_def import Intrinsic
from .tensors import TORCH_DTYPES, numpy_dtype

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_ATTR_TYPES = {
    "bool": "bool",
    "int": "int",
    "float": "float",
    "string": "str",
    "type": "ScalarType",
    "shape": "int[]",
    "list(bool)": "bool[]",
    "list(int)": "int[]",
    "list(float)": "float[]",
    "list(string)": "str[]",
    "list(type)": "ScalarType[]",
}


class Schema:
    """Converts between the custom op's arguments and one entry per `ArgDef` with attributes."""

    def __init__(self, op_def: OpDef) -> None:
        _check_expressible(op_def)
        self.op_def = op_def
        self.labels = tuple(f"{op_def.name}: {arg.name}" for arg in op_def.inputs)
        self.is_list = tuple(bool(arg.length_attr) for arg in op_def.inputs)
        # A list's length is known from the list.
        lengths = {arg.length_attr for arg in op_def.inputs}
        self.attrs = tuple(
            attr
            for attr in op_def.attrs
            if attr.kind in _ATTR_TYPES and (attr.role != "inferred" or attr.name not in lengths)
        )
        self.outputs = tuple(arg for arg in op_def.outputs if not arg.is_ref)

    def text(self) -> str:
        """The signature, in `torch.library`'s notation."""
        inputs = self.op_def.inputs
        typed = [(_input_type(arg, k), arg.name) for k, arg in enumerate(inputs)]
        typed += [(f"{_ATTR_TYPES[attr.kind]}?", attr.name) for attr in self.attrs]
        typed += [("int[]", "literal_shapes"), ("Scalar[]", "literal_values")]
        parameters = (f"{kind} {name}{'_' * iskeyword(name)}" for kind, name in typed)
        returned = ("Tensor[]" if arg.length_attr else "Tensor" for arg in self.outputs)
        return f"({', '.join(parameters)}) -> ({', '.join(returned)})"

    def pack(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[Any, ...]:
        """`attrs` has a value or None for each of `self.attrs`. torch.compile traces this."""
        tensors: list[Any] = []
        shapes: list[int] = []
        values: list[Any] = []
        for position, given in enumerate(inputs):
            where = self.labels[position]
            if not self.is_list[position]:
                is_tensor = isinstance(given, torch.Tensor)
                tensors.append(given if is_tensor else _set_aside(given, shapes, values, where))
            elif isinstance(given, (list, tuple)):
                tensors.append([_set_aside(item, shapes, values, where) for item in given])
            else:
                raise InvalidArgumentError(f"{where} must be a list of tensors, not {brief(given)}")
        return (*tensors, *attrs, shapes, values)

    def unpack(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The inputs, each a tensor, nested numbers or a tuple of those, and the set attributes."""
        count = len(self.labels)
        inputs = list(arguments[:count])
        if arguments[-2] or True in self.is_list:
            shapes, values = iter(arguments[-2]), iter(arguments[-1])

            def restore(given: Any) -> Any:
                if given is None:
                    return _nested(list(islice(shapes, next(shapes))), values)
                return tuple(map(restore, given)) if isinstance(given, list | tuple) else given

            inputs = list(map(restore, inputs))
        attrs = {}
        for attr, value in zip(self.attrs, arguments[count:], strict=False):
            if value is not None:
                attrs[attr.name] = self._native(value, attr.name)
        return inputs, attrs

    def _native(self, value: Any, name: str) -> Any:
        if isinstance(value, torch.dtype):
            return numpy_dtype(value, f"{self.op_def.name}: {name}")
        if isinstance(value, list):
            return tuple(self._native(item, name) for item in value)
        return value

    def group_outputs(self, flat: Sequence[Any], attrs: Any) -> Any:
        """Flattened outputs as the custom op returns them."""
        rest = iter(flat)
        groups = tuple(
            list(islice(rest, arg.length(attrs))) if arg.length_attr else next(rest)
            for arg in self.outputs
        )
        return groups[0] if len(groups) == 1 else groups or None


def leaves(nested: Any) -> list[Any]:
    """What lists and tuples hold, however deep."""
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in leaves(item)]
    return [nested]


def _set_aside(given: Any, shapes: list[int], values: list[Any], where: str) -> Any:
    """A tensor itself. Numbers are appended to the lists, and leave None."""
    if isinstance(given, torch.Tensor):
        return given
    shape, level = [], [given]
    while level and isinstance(level[0], (list, tuple, range)):
        shape.append(len(level[0]))
        for row in level:
            if not isinstance(row, (list, tuple, range)) or len(row) != shape[-1]:
                raise ShapeMismatchError(f"{where} is not a rectangular list: {brief(given)}")
        level = [item for row in level for item in row]
    for item in level:
        if not isinstance(item, _NUMBERS):
            raise InvalidDataTypeError(
                f"{where} must be a tensor, a Python number or a list of numbers,"
                f" but is {brief(given)}"
            )
    shapes.extend([len(shape), *shape])
    values.extend(level)
    return None


def _nested(shape: list[int], values: Iterator[Any]) -> Any:
    return [_nested(shape[1:], values) for _ in range(shape[0])] if shape else next(values)


def _input_type(arg: ArgDef, position: int) -> str:
    element = f"Tensor(a{position}!)" if arg.is_ref else "Tensor?"
    return f"{element}[]" if arg.length_attr else element


def _check_expressible(op_def: OpDef) -> None:
    def refuse(reason: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{op_def.name} cannot be a PyTorch op: {reason}")

    if op_def.body is None or isinstance(op_def.body, Intrinsic):
        raise refuse("it has no kernel")
    choices = {attr.name: attr.choices or tuple(TORCH_DTYPES) for attr in op_def.attrs}
    for arg in (*op_def.inputs, *op_def.outputs):
        dtypes = choices.get(arg.type, (arg.type,))
        if TORCH_DTYPES.keys().isdisjoint(dtypes):
            raise refuse(f"{arg.name} has dtype {' or '.join(dtypes)}")
    for attr in op_def.attrs:
        if attr.kind not in _ATTR_TYPES and attr.role == "required":
            raise refuse(f"its attribute {attr.name} is a {attr.kind}")
