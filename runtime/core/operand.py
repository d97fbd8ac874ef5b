"""The interfaces of anything that stands for an operation or a tensor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod
from numbers import Number
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, cast

import numpy as np

from .diversion import active_tracer
from .dtypes import STRING, Array, as_dtype, dtype_name
from .errors import InvalidArgumentError, InvalidDataTypeError
from .guessed_sizes import unknown_size
from .operators import Operators
from .operators import T as T
from .registry import op_class

if TYPE_CHECKING:
    from .aliases import DTypeLike
    from .environment import ExecutionEnvironment
    from .operation import Operation
    from .scope import Scope
    from .shape_rules import Shape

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

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number | np.ndarray):
            raise InvalidDataTypeError(f"compare the operands of {type(self).__name__}, not itself")
        return other is self

    __hash__ = object.__hash__


class Operand(Op, Shaped, Operators[T], ABC):
    """Something that stands for one tensor. It is hashed by identity, and so can be a key."""

    __slots__ = ()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "OP_NAME" in vars(cls):  # an op's class, in which RawOp's methods would come first
            cls._is_same = cls.__eq__  # type: ignore[method-assign, assignment]
            cls.__eq__, cls.__repr__ = Operand.__eq__, Operand.__repr__  # type: ignore[method-assign]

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
        output = self._readable_output()
        # A view, so that reshaping it in place cannot reshape a variable.
        view = output._live_array().view()
        array = np.array(view, dtype=dtype, copy=copy)
        if array is view:
            output.op._lend(output.index)
        return array

    def __dlpack__(self, **options: Any) -> Any:
        array = self.__array__(copy=options.get("copy") or None)
        # PyTorch ignores the mark of read-only memory, and aborts on a negative stride. NumPy is
        # known by naming no device where the others leave the keyword out.
        is_numpy = options.get("dl_device", ()) is None
        if not is_numpy and (not array.flags.writeable or min(array.strides, default=0) < 0):
            if options.get("copy") is False:
                raise BufferError(f"{self!r} is read-only or reversed, so DLPack must copy it")
            array = array.copy()
        return array.__dlpack__(**{**options, "copy": None})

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

    def __index__(self) -> int:
        if self.shape != () or self.dtype.kind not in "iu":
            raise InvalidDataTypeError(f"only an integer scalar is an index, but got {self!r}")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._only_element(), digits)

    def __len__(self) -> int:
        shape = self.shape
        if not shape or shape[0] is None:
            raise InvalidDataTypeError(f"{self!r} has no first axis of a known size")
        return shape[0]

    def __getitem__(self, rows: SupportsIndex | slice) -> Operand[T]:
        """One row or a slice of rows. Python iterates with this too."""
        is_scalar = getattr(rows, "shape", ()) == () and not isinstance(rows, bool)
        if not is_scalar or not isinstance(rows, SupportsIndex | slice):
            raise InvalidDataTypeError(
                f"a subscript must be an integer or a slice, but is {brief(rows)}; use gather or slice"
            )
        try:
            ids = range(len(self))[rows]
        except IndexError:
            raise IndexError(f"there is no row {rows} among {len(self)}") from None
        indices = np.arange(ids.start, ids.stop, ids.step) if isinstance(ids, range) else ids
        return self._apply("GatherV2", self, indices, 0)

    def __eq__(self, other: object) -> Any:
        # A dict compares an equal key, but never the very same object, for which NaN matters.
        return (other is not self and self._is_same(other)) or self._compare("Equal", other)

    def __ne__(self, other: object) -> Any:
        return (other is self or not self._is_same(other)) and self._compare("NotEqual", other)

    __hash__ = object.__hash__

    def _is_same(self, other: object) -> bool:
        """Whether `other` is this key of a dict."""
        return other is self

    @property
    def _is_state(self) -> bool:
        return isinstance(self, Composite) or self.as_output().is_reference

    def _compare(self, op_type: str, other: object) -> Any:
        if isinstance(other, Operand):
            has_values = self.env.is_eager and other.env.is_eager
            if not has_values or (self._is_state and other._is_state):
                return _Comparison(op_type, self, other)
        elif isinstance(other, str | bytes):
            if self.dtype != STRING:
                return NotImplemented
        elif not isinstance(other, Number | list | tuple | range) and not hasattr(
            other, "__array__"
        ):
            return NotImplemented
        if self.dtype == STRING and self.env.is_eager:  # kernels take no strings
            if not isinstance(other, Operand):
                other = build_operand(self.env.base_scope, "Const", value=other, dtype=STRING)
            same = self.numpy() == other.numpy()
            return _constant(self.env, np.asarray(same == (op_type == "Equal")))
        return self._apply(op_type, self, other)

    def __copy__(self) -> Self:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """An eager value comes back as a constant."""
        if isinstance(self, Composite):
            return super().__reduce_ex__(protocol)
        if self.env.is_graph:
            return self.op.__reduce__()
        return _constant, (self.env, self.numpy())

    def __format__(self, spec: str) -> str:
        if spec or (self.shape == () and self._held):
            return format(self._only_element(), spec)
        return repr(self)

    def __repr__(self) -> str:
        return self._describe(self.op.type, self.op.name) if self._held else repr(self.op)

    def _describe(self, kind: str, name: str) -> str:
        text = f"<{kind} {name!r} shape={self.shape} dtype={dtype_name(self.dtype)}"
        if held := self._held:
            value = np.array2string(held[1], separator=", ")
            text += f" value=\n{value}" if "\n" in value else f" value={value}"
        return text + ">"

    def _apply(self, op_type: str, *inputs: object) -> Operand[Any]:
        return build_operand(self.env.current_scope, op_type, *inputs)


class _Comparison(Operand[np.bool_]):
    """`a == b` where that must let a list find a node or a variable: its truth is their identity.

    As an operand it compares the elements, with an op that is built at the first use.
    """

    __slots__ = ("_op_type", "_sides", "_scope", "_output")

    def __init__(self, op_type: str, left: Operand[Any], right: Operand[Any]) -> None:
        self._op_type = op_type
        self._sides = left, right
        self._scope = left.env.current_scope
        self._output: Output[np.bool_] | None = None

    def __bool__(self) -> bool:
        return (self._sides[0] is self._sides[1]) == (self._op_type == "Equal")

    def as_output(self) -> Output[np.bool_]:
        if any(side._is_state for side in self._sides):  # it may have been updated since
            raise InvalidArgumentError(
                "== and != tell whether a variable is another operand; compare its read() instead"
            )
        if self._output is None:
            self._output = build_operand(self._scope, self._op_type, *self._sides).as_output()
        return self._output

    def __repr__(self) -> str:
        return f"<{self._op_type} of {self._sides[0]!r} and {self._sides[1]!r}>"


def build(scope: Scope, op_type: str, *inputs: object, **attrs: object) -> Any:
    """Build a built-in op, and wrap it in its class."""
    cls = op_class(op_type)
    return cls(scope.apply(cls.DEFINITION, inputs, attrs))


build_operand: Callable[..., Operand[Any]] = build  # typed for an op that has one output


def _constant(env: ExecutionEnvironment, value: Array) -> Operand[Any]:
    return build_operand(env.base_scope, "Const", value=value, dtype=value.dtype)


class Output(Operand[T]):
    """One tensor that an operation produces. As a key it is the pair (op, index)."""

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

    def _is_same(self, other: object) -> bool:
        return (
            isinstance(other, Output)
            and other._operation is self._operation
            and other._index == self._index
        )

    def __hash__(self) -> int:
        return hash((self._operation, self._index))

    def __repr__(self) -> str:
        return self._describe(self.op.type, self.name)
