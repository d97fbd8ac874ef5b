"""An op as a function of tensors."""

from __future__ import annotations

import inspect
from reprlib import repr as brief
from typing import Any

import torch

from ..runtime.core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Pack,
    RawOp,
    class_in,
    op_class,
)
from ..runtime.core.attributes import check_attrs
from .custom_op import custom_op
from .schema import leaves
from .tensors import TORCH_DTYPES, check_tensor


def op(source: object, *, sparse_grad: bool = False) -> TorchFunction:
    """An op on tensors. `source` is its generated function or class, or a built-in op's type.

    With `sparse_grad`, a leaf whose rows the op looks up gets a sparse gradient.
    """
    return TorchFunction(class_of(source), sparse_grad)


def class_of(source: object) -> type[RawOp]:
    if isinstance(source, str):
        return op_class(source)
    # A generated function shares its module with its class, and with no other op's.
    module = getattr(source, "__module__", None)
    for each in getattr(source, "__globals__", {"": source}).values():
        if isinstance(each, type) and each.__module__ == module and issubclass(each, RawOp):
            return each
    raise InvalidArgumentError(
        "expected an op's function, such as opwright.ops.nn.gelu, its class or its type,"
        f" but got {brief(source)}"
    )


class TorchFunction:
    """Takes the arguments of the op's own function, with tensors for arrays.

    It returns a tensor, a list for a list output, or a tuple of several outputs. An update returns
    its first state if the op has an `out`. `overload` is the `torch.library` op that it calls.
    """

    def __init__(self, cls: type[RawOp], sparse_grad: bool = False) -> None:
        self._op_def = op_def = cls.DEFINITION
        self._sparse_grad = sparse_grad
        registered = custom_op(op_def, sparse_grad)
        self.overload = registered.overload
        self._schema = schema = registered.schema
        self.__doc__ = cls.__doc__

        # A parameter's name is the spec's, or that with an underscore.
        _, *parameters = inspect.signature(vars(cls)["create"].__func__).parameters.values()
        self._positional = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        required = [attr.name for attr in op_def.attrs if attr.role == "required"]
        options = [attr.name for attr in op_def.attrs if attr.role == "option"]
        self._input_count = len(op_def.inputs)
        inputs = zip(self._positional, op_def.inputs, strict=False)
        self._optional = tuple(name for name, arg in inputs if arg.default is not None)
        named = [*self._positional[self._input_count :], *keywords]
        by_attr = dict(zip([*required, *options], named, strict=True))
        self._attr_parameters = tuple(by_attr.get(attr.name, "") for attr in schema.attrs)
        self._is_type = tuple(attr.kind == "type" for attr in schema.attrs)
        self._unset = (None,) * len(schema.attrs)
        self._name = op_def.name

        has_out = any(arg.is_ref for arg in op_def.outputs)
        self._out = [arg.is_ref for arg in op_def.inputs].index(True) if has_out else None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        packed = self.pack(*arguments, **keywords)
        try:
            result = self.overload(*packed)
        except RuntimeError:
            self._explain(packed)
            raise
        return result if self._out is None else packed[self._out]

    def pack(self, /, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """The arguments of `overload` for a call, as `torch.library.opcheck` wants them."""
        if not keywords and len(arguments) == self._input_count == len(self._positional):
            return self._schema.pack(arguments, self._unset)
        given = self._by_name(arguments, keywords)
        inputs = [given.get(name) for name in self._positional[: self._input_count]]
        attrs = [given.get(name) for name in self._attr_parameters]
        for position, value in enumerate(attrs):
            if self._is_type[position] and isinstance(value, str):
                attrs[position] = TORCH_DTYPES.get(value, value)
        return self._schema.pack(inputs, attrs)

    def _by_name(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        names = self._positional
        if len(arguments) > len(names):
            raise InvalidDataTypeError(
                f"{self._name} takes the {len(names)} arguments {names}, but got {len(arguments)}"
            )
        given = {names[position]: value for position, value in enumerate(arguments)}
        for name, value in keywords.items():
            if name in given:
                raise InvalidDataTypeError(f"{self._name} got two values for {name!r}")
            if name not in names and name not in self._attr_parameters:
                raise InvalidDataTypeError(f"{self._name} has no argument {name!r}")
            given[name] = value
        for name in names:
            if name not in given and name not in self._optional:
                raise InvalidDataTypeError(f"{self._name} needs the argument {name!r}")
        return given

    def _explain(self, packed: tuple[Any, ...]) -> None:
        """Raise our own error if the dispatcher refused an argument."""
        for arg, given in zip(self._op_def.inputs, packed, strict=False):
            where = f"{self._name}: {arg.name}"
            if arg.length_attr and torch.jit.is_tracing():
                raise InvalidArgumentError(f"{where} is a list, so use torch.export, not torch.jit")
            for tensor in leaves(given):
                if arg.is_ref and (tensor is None or tensor.is_neg()):
                    raise InvalidArgumentError(
                        f"{where} is state, so must be a tensor, not Python numbers or a negated view"
                    )
                if tensor is not None:
                    check_tensor(tensor, where, may_be_meta=True)
        integers, floats, _ = packed[-3:]
        if floats and torch.jit.is_tracing():
            raise InvalidArgumentError(
                f"{self._name}: torch.jit needs a tensor for {brief(floats)}"
            )
        if wide := [n for n in integers if type(n) is int and not -(2**63) <= n < 2**63]:
            raise InvalidArgumentError(
                f"{self._name}: {wide[0]} is beyond int64; give it as a tensor"
            )
        check_attrs(self._op_def, self._schema.unpack(packed)[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._op_def.pack, self._name, self._sparse_grad)

    def __repr__(self) -> str:
        return f"<opwright.torch.op {self.overload}>"


def _unpickled(pack: Pack, op_type: str, sparse_grad: bool) -> TorchFunction:
    return TorchFunction(class_in(pack, op_type), sparse_grad)
