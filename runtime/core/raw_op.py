"""The base classes of generated code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar, overload

import numpy as np

from ...generator.ir.dim import Dim
from .dtypes import T
from .errors import InvalidArgumentError, InvalidDataTypeError
from .op_def import OpDef, definition_of
from .operand import Op, Operand, Operation, Output, grouped_inputs
from .registry import Pack, builtin_class

_Wrapper = TypeVar("_Wrapper", bound="RawOp", covariant=True)
_Value = TypeVar("_Value", covariant=True)

# The default of a parameter that must be given, but follows an optional input. It means unset.
REQUIRED: Any = None


class RawOp(Op):
    """A typed wrapper of one operation. Wrappers of the same operation are equal."""

    __slots__ = ("_operation",)

    OP_NAME: ClassVar[str]
    DEFINITION: ClassVar[OpDef]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "Inputs" in vars(cls):
            vars(cls)["Inputs"]._wrapper = cls

    def __init__(self, operation: Operation) -> None:
        """Wrap an existing operation of this type. Builds nothing."""
        expected, given = self.DEFINITION, getattr(operation, "_op_def", None)
        # A lookup may have run as its parts, the last of which has the same outputs.
        last = expected.lookups and definition_of(expected.lookups.rows_op, expected.pack)
        if given is not None and given in (expected, last):
            self._operation = operation
            return
        origin = f" of {given.pack.name}" if given else ""
        raise InvalidArgumentError(
            f"{type(self).__name__} wraps an Operation of type {expected.name} of"
            f" {expected.pack.name}, but got the {type(operation).__name__} {operation!r}{origin}"
        )

    @property
    def operation(self) -> Operation:
        return self._operation

    @property
    def op(self) -> Operation:
        return self._operation

    def _output(self, name: str) -> Output[Any]:
        return self._output_list(name)[0]

    def _output_list(self, name: str) -> tuple[Output[Any], ...]:
        span = self._operation._span(self.DEFINITION.outputs, name)
        return self._operation.output_list(span.start, len(span))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawOp) and other._operation is self._operation

    def __hash__(self) -> int:
        return hash(self._operation)

    def __repr__(self) -> str:
        return repr(self._operation)


def op_class(op_type: str) -> type[RawOp]:
    """The class of the built-in op whose `OP_NAME` is `op_type`."""
    return builtin_class(op_type)


def class_in(pack: Pack, op_type: str) -> type[RawOp]:
    """The same for an op of any pack."""
    return pack.load(op_type)


class OneOutput(RawOp, Operand[T]):
    """An op that is itself the operand which it gives."""

    __slots__ = ()
    __eq__, __hash__, __repr__ = Operand.__eq__, RawOp.__hash__, Operand.__repr__

    def as_output(self) -> Output[T]:
        return Output(self._operation, 0)

    def _is_same(self, other: object) -> bool:
        return RawOp.__eq__(self, other)

    # These are asked so often that they should not have to make an Output.

    @property
    def dtype(self) -> np.dtype[T]:
        return self._operation._dtype(0)

    @property
    def symbolic_shape(self) -> tuple[int | Dim, ...] | None:
        return self._operation._shape(0)  # type: ignore[return-value]


class Unpackable(RawOp, Generic[_Value]):
    """An op that reads as a tuple of its outputs, or as the list that is its only output."""

    __slots__ = ()

    def _entries(self) -> tuple[Any, ...]:
        return self._output_list(self.DEFINITION.outputs[0].name)

    def __iter__(self) -> Iterator[_Value]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    @overload
    def __getitem__(self, index: int) -> _Value: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[_Value, ...]: ...
    def __getitem__(self, index: int | slice) -> object:
        return self._entries()[index]

    def __repr__(self) -> str:
        if not self._operation.env.is_eager:
            return super().__repr__()
        return f"{self.OP_NAME}({', '.join(map(repr, self))})"


class SeveralOutputs(Unpackable[_Value]):
    """A list among the outputs is one entry."""

    __slots__ = ()

    def _entries(self) -> tuple[Any, ...]:
        return tuple(
            self._output_list(arg.name) if arg.length_attr else self._output(arg.name)
            for arg in self.DEFINITION.outputs
        )

    @property
    def __array_interface__(self) -> NoReturn:
        """Or NumPy would stack them, for someone who took this for its first output."""
        names = ", ".join(arg.name for arg in self.DEFINITION.outputs)
        raise InvalidDataTypeError(f"{self.OP_NAME} has several outputs; choose one of {names}")


class OpOptions:
    """The optional attributes of one op, compared and copied by value. `None` means unset."""

    __slots__ = ("_values",)

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def _set(self, name: str, value: object) -> Self:
        self._values[name] = value
        return self

    def to_dict(self) -> dict[str, Any]:
        """The attributes that are set."""
        return {name: value for name, value in self._values.items() if value is not None}

    @classmethod
    def merge(cls, options: tuple[Self, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """Apply `options` from left to right and then `keywords`. Unset never overrides."""
        merged = dict(keywords)
        for option in options:
            if not isinstance(option, cls):
                raise InvalidDataTypeError(
                    f"arguments after the inputs must be {cls.__qualname__}, but got {option!r}"
                )
            for name, value in option._values.items():
                if value is not None and keywords.get(name) is None:
                    merged[name] = value
        return merged

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpOptions) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        return type(self), frozenset((k, _frozen(v)) for k, v in self.to_dict().items())

    def __getstate__(self) -> dict[str, Any]:
        return dict(self._values)

    def __setstate__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"{type(self).__qualname__}({settings})"


def _frozen(value: Any) -> object:
    """Hashable, and equal for equal elements, NaN included."""
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    return value if value == value else np.nan  # one object, and so equal inside a container


class RawOpInputs(Generic[_Wrapper]):
    """A read-only view of an operation's inputs and attributes, for gradient functions."""

    _wrapper: type[_Wrapper]  # the class that this one is nested in

    def __init__(self, operation: Operation) -> None:
        self._outputs = self._wrapper(operation)
        names = [arg.name for arg in operation.op_def.inputs]
        self._fields = dict(zip(names, grouped_inputs(operation), strict=True), **operation.attrs)

    @property
    def outputs(self) -> _Wrapper:
        """The operation's wrapper."""
        return self._outputs

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return tuple(attr.name for attr in self._outputs.DEFINITION.attrs)

    @property
    def attribute_values(self) -> Mapping[str, Any]:
        return self._outputs.operation.attrs

    def attribute_value(self, name: str) -> Any:
        if name not in self.attribute_names:
            raise InvalidArgumentError(
                f"{self._outputs} has the attributes {self.attribute_names}, but no {name!r}"
            )
        return self.attribute_values[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawOpInputs) and other._outputs == self._outputs

    def __hash__(self) -> int:
        return hash(self._outputs)

    def __repr__(self) -> str:
        return f"Inputs of {self._outputs!r}"


class Field(Generic[_Value]):
    """The input (a tuple for a list) or attribute of a `RawOpInputs` that has this name."""

    def __init__(self, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, view: None, owner: type) -> Self: ...
    @overload
    def __get__(self, view: RawOpInputs[Any], owner: type) -> _Value: ...
    def __get__(self, view: RawOpInputs[Any] | None, owner: type) -> object:
        return self if view is None else view._fields[self._name]

    def __set__(self, view: RawOpInputs[Any], value: NoReturn) -> None:
        raise AttributeError(f"{self._name} of {view!r} is read-only")
