"""How an op's arguments cross PyTorch's dispatcher.

The custom op takes each input as an optional tensor, and then each attribute. An input that was
given as Python numbers is None there, and goes in two lists, so that shape rules can read it and
it keeps its precision. For floats, `literal_shapes` has the rank and the sizes, and
`literal_values` the elements. For integers and bools `literal_shapes` has a mark, the rank, the
sizes and the elements, since `torch.export` cannot save a list of mixed types.

The last argument, `opwright_build`, is never read. It makes the keys of `torch.compile`'s caches,
which hold backward graphs and shapes, differ once the op's pack or the built-in one has changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from keyword import iskeyword
from reprlib import repr as brief
from typing import Any

import numpy as np
import torch

from ..ops._pack import PACK as BUILTINS
from ..runtime.core import (
    ArgDef,
    InvalidArgumentError,
    InvalidDataTypeError,
    OpDef,
    ShapeMismatchError,
)
from ..runtime.core.binding import may_be_wide
from ..runtime.core.op_def import Intrinsic
from .outputs import MemoryFormat
from .tensors import TORCH_DTYPES, numpy_dtype, torch_dtype

_TENSORS = (torch.Tensor, torch.fx.Proxy)
_FLOATS = (float, torch.SymFloat)
_BOOLS = (bool, torch.SymBool)
_NUMBERS = (int, torch.SymInt, torch.fx.Proxy, *_FLOATS, *_BOOLS)
_INT_MARK, _BOOL_MARK = -1, -2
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
        self._is_list = tuple(bool(arg.length_attr) for arg in op_def.inputs)
        self._defaults = tuple(arg.default for arg in op_def.inputs)
        # A list's length is known from the list.
        lengths = {arg.length_attr for arg in op_def.inputs}
        self.attrs = tuple(
            attr
            for attr in op_def.attrs
            if attr.kind in _ATTR_TYPES and (attr.role != "inferred" or attr.name not in lengths)
        )
        self._attr_positions = tuple(enumerate([a.name for a in self.attrs], len(op_def.inputs)))
        self.outputs = tuple(arg for arg in op_def.outputs if not arg.is_ref)
        self._has_one_output = [arg.length_attr for arg in self.outputs] == [None]
        self._is_wide = tuple(arg.shape == () and may_be_wide(op_def, arg) for arg in op_def.inputs)
        # For each input, those that may settle its dtype. None do if a shape rule may read it.
        operands = () if any(arg.shape_function for arg in op_def.outputs) else op_def.inputs
        self._partners = tuple(
            tuple(
                k
                for k, other in enumerate(operands)
                if other.type == arg.type and other.shape != ()
            )
            for arg in op_def.inputs
        )
        self.memory_format = MemoryFormat(op_def)
        self._build = (int(op_def.pack.digest, 16) + int(BUILTINS.digest, 16)) % 2**62

    def text(self) -> str:
        """The signature, in `torch.library`'s notation."""
        inputs = self.op_def.inputs
        typed = [(_input_type(arg, k), arg.name) for k, arg in enumerate(inputs)]
        typed += [(f"{_ATTR_TYPES[attr.kind]}?", attr.name) for attr in self.attrs]
        typed += [
            ("SymInt[]", "literal_shapes"),
            ("Scalar[]?", "literal_values"),
            ("int", "opwright_build=0"),
        ]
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
            if not self._is_list[position]:
                given = self._defaults[position] if given is None else given
                if isinstance(given, float) and _is_better_a_tensor(given):
                    given = self._as_tensor(given, position, inputs)
                is_tensor = isinstance(given, _TENSORS)
                tensors.append(given if is_tensor else _set_aside(given, shapes, values, where))
            elif isinstance(given, (list, tuple)):
                tensors.append([_set_aside(item, shapes, values, where) for item in given])
            else:
                raise InvalidArgumentError(f"{where} must be a list of tensors, not {brief(given)}")
        return (*tensors, *attrs, shapes, values or None, self._build)

    def _as_tensor(self, number: float, position: int, inputs: Sequence[Any]) -> Any:
        """A float input as the scalar that it would become, if a tensor settles its dtype."""
        for other in self._partners[position]:
            if isinstance(inputs[other], torch.Tensor) and inputs[other].is_floating_point():
                dtype = inputs[other].dtype
                if self._is_wide[position]:
                    dtype = torch.promote_types(dtype, torch.float32)
                one = torch.ones((), dtype=torch.float64, device="cpu")
                return (one * number).to(dtype)
        return number

    def unpack(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The inputs, each a tensor, nested numbers or a tuple of those, and the set attributes."""
        count = len(self.labels)
        inputs = list(arguments[:count])
        literals = count + len(self.attrs)
        if arguments[literals] or True in self._is_list:
            shapes, values = iter(arguments[literals]), iter(arguments[literals + 1] or ())

            def restore(given: Any) -> Any:
                if given is None:
                    return _restored(shapes, values)
                return tuple(map(restore, given)) if isinstance(given, list | tuple) else given

            inputs = list(map(restore, inputs))
        attrs = {}
        for position, name in self._attr_positions:
            if arguments[position] is not None:
                attrs[name] = self._native(arguments[position], name)
        return inputs, attrs

    def packed_attrs(self, attrs: Mapping[str, Any]) -> list[Any]:
        """A node's attributes, as `pack` takes them."""

        def packed(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(packed, value))
            return torch_dtype(value) if isinstance(value, np.dtype) else value

        return [packed(attrs[attr.name]) for attr in self.attrs]

    def _native(self, value: Any, name: str) -> Any:
        if isinstance(value, torch.dtype):
            return numpy_dtype(value, f"{self.op_def.name}: {name}")
        if isinstance(value, list):
            return tuple(self._native(item, name) for item in value)
        return value

    def group_outputs(self, flat: Sequence[Any], attrs: Any) -> Any:
        """Flattened outputs as the custom op returns them."""
        if self._has_one_output:
            return flat[0]
        rest = iter(flat)
        groups = tuple(
            list(islice(rest, arg.length(attrs))) if arg.length_attr else next(rest)
            for arg in self.outputs
        )
        return groups[0] if len(groups) == 1 else groups or None


def leaves(nested: Any) -> list[Any]:
    """What lists and tuples hold, however deep."""
    if isinstance(nested, (list, tuple)):
        return [leaf for item in nested for leaf in leaves(item)]
    return [nested]


def _is_better_a_tensor(number: float) -> bool:
    """torch.compile would compile again for each value, and torch.jit.trace takes no `Scalar[]`."""
    if torch.compiler.is_dynamo_compiling():
        return not torch.fx.experimental.symbolic_shapes.has_static_value(number)
    return bool(torch._C._is_tracing())


def _set_aside(given: Any, shapes: list[int], values: list[Any], where: str) -> Any:
    """A tensor itself. Numbers are appended to the lists, and leave None."""
    if isinstance(given, _TENSORS):
        return given
    if type(given) is float:  # the usual case, in a fraction of the time
        shapes.append(0)
        values.append(given)
        return None
    shape, level = [], [given]
    while level and isinstance(level[0], (list, tuple, range)):
        shape.append(len(level[0]))
        for row in level:
            if not isinstance(row, (list, tuple, range)) or len(row) != shape[-1]:
                raise ShapeMismatchError(f"{where} is not a rectangular list: {brief(given)}")
        level = [item for row in level for item in row]
    has_float, is_mask = False, True
    for item in level:
        has_float = has_float or isinstance(item, _FLOATS)
        is_mask = is_mask and isinstance(item, _BOOLS)
        if not isinstance(item, _NUMBERS):
            raise InvalidDataTypeError(
                f"{where} must be a tensor, a Python number or a list of numbers,"
                f" but is {brief(given)}"
            )
    if has_float:
        shapes.extend([len(shape), *shape])
        values.extend([item * 1.0 for item in level])
    else:
        shapes.extend([_BOOL_MARK if is_mask else _INT_MARK, len(shape), *shape])
        shapes.extend([int(item) if isinstance(item, _BOOLS) else item for item in level])
    return None


def _restored(shapes: Iterator[Any], values: Iterator[Any]) -> Any:
    """The next input that was set aside."""
    rank = next(shapes)
    if rank < 0:
        values, rank = map(bool, shapes) if rank == _BOOL_MARK else shapes, next(shapes)
    return _nested(list(islice(shapes, rank)), values) if rank else next(values)


def _nested(shape: list[int], values: Iterator[Any]) -> Any:
    return [_nested(shape[1:], values) for _ in range(shape[0])] if shape else next(values)


def _input_type(arg: ArgDef, position: int) -> str:
    element = f"Tensor(a{position}!)" if arg.is_ref else "Tensor?"
    return f"{element}[]" if arg.length_attr else element


def dtype_names(op_def: OpDef, type_name: str) -> tuple[str, ...]:
    """The dtypes that an input or output of this type may have."""
    attr = next((attr for attr in op_def.attrs if attr.name == type_name), None)
    return (type_name,) if attr is None else attr.choices or tuple(TORCH_DTYPES)


def _check_expressible(op_def: OpDef) -> None:
    def refuse(reason: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{op_def.name} cannot be a PyTorch op: {reason}")

    if op_def.body is None or isinstance(op_def.body, Intrinsic):
        raise refuse("it has no kernel")
    for arg in (*op_def.inputs, *op_def.outputs):
        dtypes = dtype_names(op_def, arg.type)
        if TORCH_DTYPES.keys().isdisjoint(dtypes):
            raise refuse(f"{arg.name} has dtype {' or '.join(dtypes)}")
    for attr in op_def.attrs:
        if attr.kind not in _ATTR_TYPES and attr.role == "required":
            raise refuse(f"its attribute {attr.name} is a {attr.kind}")
