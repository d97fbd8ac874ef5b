"""The interfaces of anything that stands for an operation or a tensor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from .diversion import active_tracer
from .dtypes import Array, as_dtype, dtype_name
from .errors import InvalidArgumentError, InvalidDataTypeError
from .guessed_sizes import unknown_size
from .registry import op_class

if TYPE_CHECKING:
    from .aliases import DTypeLike, TensorLike
    from .environment import ExecutionEnvironment
    from .operation import Operation
    from .scope import Scope
    from .shape_rules import Shape

T = TypeVar("T", bound=np.generic)
U = TypeVar("U", bound=np.generic)


class Shaped:
    """Something with a shape. Whatever is not known yet is `None`."""

    __slots__ = ()

    @property
    @abstractmethod
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def rank(self) -> int | None:
        """The number of axes."""
        shape = self.shape
        return None if shape is None else len(shape)

    @property
    def size(self) -> int | None:
        """The number of elements."""
        shape = self.shape
        if shape is not None and None not in shape:
            return prod(cast("tuple[int, ...]", shape))
        size: int | None = unknown_size()
        return size


class Op:
    """Something that stands for an operation: a control dependency or a run target."""

    __slots__ = ()

    @property
    @abstractmethod
    def op(self) -> Operation:
        raise NotImplementedError

    @property
    def env(self) -> ExecutionEnvironment:
        return self.op.env


class Composite(ABC):
    """A value made of several operands, which `Session.run` fetches together."""

    @abstractmethod
    def _map_operands(self, function: Callable[[Any], Any]) -> object:
        """This value with `function(operand)` in place of each operand."""


class Operand(Op, Shaped, ABC, Generic[T]):
    """Something that stands for one tensor. `==` compares identities, never elements."""

    __slots__ = ()
    __array_priority__ = 100  # makes `array * operand` call __rmul__

    @abstractmethod
    def as_output(self) -> Output[T]:
        """The output that this stands for."""

    @property
    def op(self) -> Operation:
        return self.as_output().op

    @property
    def dtype(self) -> np.dtype[T]:
        output = self.as_output()
        return output.op._dtype(output.index)

    @property
    def shape(self) -> Shape:
        output = self.as_output()
        shape = output.op._shape(output.index)
        if shape is None or None not in shape:
            return shape
        unknown = unknown_size()
        return tuple(unknown if size is None else size for size in shape)

    def as_tensor(self) -> np.ndarray[Any, np.dtype[T]]:
        """The eager value, which never changes: a result itself, read-only, or a copy of state."""
        output = self._readable_output()
        return output.op._snapshot(output.index)

    def numpy(self) -> np.ndarray[Any, np.dtype[T]]:
        """The same as `as_tensor`."""
        return self.as_tensor()

    @property
    def _held(self) -> tuple[ExecutionEnvironment, Array] | None:
        """Where the native fast path finds an eager operand's environment and array."""
        output = self.as_output()
        return output.op._hold(output.index)

    def _live_array(self) -> Array:
        output = self.as_output()
        return output.op._array(output.index)

    def _readable_output(self) -> Output[T]:
        """The output, for Python to read. A trace would keep one value of a variable for ever."""
        output = self.as_output()
        if (tracer := active_tracer.get()) is not None and output.is_reference:
            tracer.check_read(output)
        return output

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        # A view, so that reshaping it in place cannot reshape a variable.
        return np.array(self._readable_output()._live_array().view(), dtype=dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        array = self._readable_output()._live_array()
        # Before version 1, DLPack cannot mark memory as read-only.
        is_unversioned = options.get("max_version") is None
        if is_unversioned and not array.flags.writeable and options.get("copy") is not False:
            array = array.copy()
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._live_array().__dlpack_device__()

    def __float__(self) -> float:
        return float(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def _only_element(self) -> Any:
        array = self._readable_output()._live_array()
        if array.size != 1:
            raise InvalidArgumentError(
                f"only one element converts to a Python scalar, but {self.as_output().name!r}"
                f" has shape {array.shape}"
            )
        return array.item()

    def __add__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("AddV2", self, other)

    def __radd__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("AddV2", other, self)

    def __sub__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Sub", self, other)

    def __rsub__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Sub", other, self)

    def __mul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Mul", self, other)

    def __rmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Mul", other, self)

    def __truediv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("RealDiv", self, other)

    def __rtruediv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("RealDiv", other, self)

    def __pow__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Pow", self, other)

    def __rpow__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Pow", other, self)

    def __matmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply(_product_op(self, other), self, other)

    def __rmatmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply(_product_op(other, self), other, self)

    def __neg__(self) -> Operand[T]:
        return self._apply("Neg", self)

    def _apply(self, op_type: str, *inputs: object) -> Operand[Any]:
        return build_operand(self.env.current_scope, op_type, *inputs)


def build(scope: Scope, op_type: str, *inputs: object, **attrs: object) -> Any:
    """Build a built-in op, and wrap it in its class."""
    cls = op_class(op_type)
    return cls(scope.apply(cls.DEFINITION, inputs, attrs))


build_operand: Callable[..., Operand[Any]] = build  # typed for an op that has one output


def _product_op(*factors: Any) -> str:
    ranks = [factor.rank if isinstance(factor, Operand) else np.ndim(factor) for factor in factors]
    return "BatchMatMulV2" if any(rank is None or rank > 2 for rank in ranks) else "MatMul"


class Output(Operand[T]):
    """One tensor that an operation produces. Equal and hashed as the pair (op, index)."""

    __slots__ = ("_operation", "_index")

    def __init__(self, operation: Operation, index: int) -> None:
        self._operation = operation
        self._index = index

    @property
    def op(self) -> Operation:
        return self._operation

    @property
    def index(self) -> int:
        return self._index

    @property
    def name(self) -> str:
        return f"{self._operation.name}:{self._index}"

    @property
    def is_reference(self) -> bool:
        """Whether this is a variable's storage, as a handle or an update's `out` is."""
        return self._operation._is_reference(self._index)

    def as_output(self) -> Output[T]:
        return self

    def expect(self, dtype: DTypeLike[U]) -> Output[U]:
        """This output, typed as `dtype`, which it must have."""
        expected = as_dtype(dtype)
        if self.dtype != expected:
            raise InvalidDataTypeError(
                f"{self.name!r} has dtype {dtype_name(self.dtype)}, not {dtype_name(expected)}"
            )
        return cast("Output[U]", self)

    @property
    def _held(self) -> tuple[ExecutionEnvironment, Array] | None:
        return self._operation._hold(self._index)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Output)
            and other._operation is self._operation
            and other._index == self._index
        )

    def __hash__(self) -> int:
        return hash((self._operation, self._index))

    def __repr__(self) -> str:
        return f"<{self.op.type} {self.name!r} shape={self.shape} dtype={dtype_name(self.dtype)}>"
