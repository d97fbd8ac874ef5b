"""The objects that users hold: operands, operations, scopes and environments.

They are one module because each leads to the others. An operand is an output of an operation,
which was built in a scope of an environment, which builds operations from operands.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from numbers import Number
from reprlib import repr as brief
from types import MappingProxyType
from typing import Any, ClassVar, Self, SupportsIndex, TypeVar, cast

import numpy as np

from ...generator.ir.dim import Dim
from .composite import Composite
from .dtypes import STRING, Array, DType, DTypeLike, as_dtype, dtype_name
from .dtypes import T as T
from .errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidDataTypeError,
    NotFoundError,
)
from .fast_path import accelerated, as_operator, held
from .ledger_owner import LedgerOwner
from .names import NameTable, check_name, is_valid_op_name
from .op_def import ArgDef, OpDef, definition_of
from .operation import intrinsic_kind, spans
from .operators import Operators
from .registry import builtin_class
from .shapes import Shape, SymbolicShape, plain

U = TypeVar("U", bound=np.generic)

# The scopes of the enclosing `with` blocks, innermost last.
entered_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("entered_scopes", default=())
next_sequence = count().__next__


@accelerated
def _create(cls: Any, scope: Scope | None, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """With no scope, some input must be an operand, whose current scope it takes."""
    scope = scope or cast("ExecutionEnvironment", env_of(inputs)).current_scope
    return cls(scope.env._apply(scope, cls.DEFINITION, inputs, attrs))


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


class Operand(Op, Operators[T, "Operand[T]", "Operand[np.bool_]"], ABC):
    """Something that stands for one tensor. It is hashed by identity, and so can be a key."""

    __slots__ = ()

    @abstractmethod
    def as_output(self) -> Output[T]:
        """The output that this stands for."""

    @property
    def op(self) -> Operation:
        return self.as_output().op

    @property
    def dtype(self) -> np.dtype[T]:
        return self.as_output().dtype

    @property
    def shape(self) -> Shape:
        shape: Any = self.symbolic_shape
        return plain(shape) if isinstance(shape, SymbolicShape) else shape

    @property
    def symbolic_shape(self) -> tuple[int | Dim, ...] | None:
        """As `shape`, with a `Dim` for each size that only a run tells."""
        return self.as_output().symbolic_shape

    def as_tensor(self) -> np.ndarray[Any, np.dtype[T]]:
        """The eager value, which never changes: a result itself, read-only, or a copy of state."""
        output = readable(self)
        return output.op._snapshot(output.index)

    def numpy(self) -> np.ndarray[Any, np.dtype[T]]:
        """The same as `as_tensor`."""
        return self.as_tensor()

    def _readable_array(self) -> Array:
        return live_array(readable(self))

    def _is_recording(self) -> bool:
        return self.env._is_recording()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        output = readable(self)
        # A view, so that reshaping it in place cannot reshape a variable.
        view = live_array(output).view()
        array = np.array(view, dtype=dtype, copy=copy)
        if array is view:
            output.op._lend(output.index)
        return array

    def _only_element(self) -> Any:
        array = self._readable_array()
        if array.size != 1:
            raise InvalidArgumentError(
                f"only one element converts to a Python scalar, but {self.as_output().name!r}"
                f" has shape {array.shape}"
            )
        return array.item()

    def __eq__(self, other: object) -> Any:
        # A dict compares an equal key, but never the very same object, for which NaN matters.
        return (other is not self and self._is_same(other)) or self._compare(other, is_equal=True)

    def __ne__(self, other: object) -> Any:
        return (other is self or not self._is_same(other)) and self._compare(other, is_equal=False)

    __hash__ = object.__hash__

    def _is_same(self, other: object) -> bool:
        """Whether `other` is this key of a dict."""
        return other is self

    @property
    def _is_state(self) -> bool:
        return isinstance(self, Composite) or self.as_output().is_reference

    def _compare(self, other: object, *, is_equal: bool) -> Any:
        op_type = "Equal" if is_equal else "NotEqual"
        if isinstance(other, Operand):
            has_values = self.env.is_eager and other.env.is_eager
            if not has_values or (self._is_state and other._is_state):
                return _Comparison(op_type, self, other, (self is other) == is_equal)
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
            return _constant(self.env, np.asarray(same == is_equal))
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
        if spec or (self.shape == () and held(self.as_output())):
            return format(self._only_element(), spec)
        return repr(self)

    def __repr__(self) -> str:
        sizes = self.symbolic_shape or ()
        says_more = held(self.as_output()) or any(isinstance(n, Dim) and n.is_named for n in sizes)
        return self._describe(self.op.type, self.op.name) if says_more else repr(self.op)

    def _describe(self, kind: str, name: str) -> str:
        text = f"<{kind} {name!r} shape={self.symbolic_shape} dtype={dtype_name(self.dtype)}"
        if found := held(self.as_output()):
            value = np.array2string(found[1], separator=", ")
            text += f" value=\n{value}" if "\n" in value else f" value={value}"
        return text + ">"

    # In C, since one more frame would cost an operator a tenth of its time.
    _apply: Callable[..., Operand[Any]] = as_operator(_create, builtin_class)
    _apply_test = _apply


def live_array(operand: Operand[Any]) -> Array:
    """An eager operand's own memory, which for a reference is the variable's."""
    output = operand.as_output()
    return output._operation._array(output._index)


def readable(operand: Operand[T]) -> Output[T]:
    """The output, for Python to read. A trace would keep one value of a variable for ever."""
    output = operand.as_output()
    if output.is_reference:
        output.env._check_read(output)
    return output


class _Comparison(Operand[np.bool_]):
    """`a == b` where that must let a list find a node or a variable: its truth is their identity.

    As an operand it compares the elements, with an op that is built at the first use.
    """

    __slots__ = ("_op_type", "_sides", "_truth", "_scope", "_output")

    def __init__(self, op_type: str, left: Operand[Any], right: Operand[Any], truth: bool) -> None:
        self._op_type, self._truth = op_type, truth
        self._sides = left, right
        self._scope = left.env.current_scope
        self._output: Output[np.bool_] | None = None

    def __bool__(self) -> bool:
        return self._truth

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
    return _create(builtin_class(op_type), scope, inputs, attrs)


def env_of(inputs: Iterable[object]) -> ExecutionEnvironment | None:
    """That of the first op among `inputs`, or in a list among them."""
    for given in inputs:
        if isinstance(given, Op):
            return given.env
        if isinstance(given, list | tuple):
            for item in given:
                if isinstance(item, Op):
                    return item.env
    return None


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
    def dtype(self) -> np.dtype[T]:
        return self._operation._dtype(self._index)

    @property
    def symbolic_shape(self) -> tuple[int | Dim, ...] | None:
        return self._operation._shape(self._index)  # type: ignore[return-value]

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


class Operation(Op):
    """An immutable node, equal by identity. Indices count flattened tensors."""

    __slots__ = ("_op_def", "_scope", "_attrs", "_sequence")

    _op_def: OpDef
    _scope: Scope
    _attrs: Mapping[str, Any]
    _sequence: int

    @property
    def op(self) -> Operation:
        return self

    @property
    def op_def(self) -> OpDef:
        return self._op_def

    @property
    @abstractmethod
    def name(self) -> str:
        raise NotImplementedError

    @property
    def type(self) -> str:
        return self._op_def.name

    @property
    def env(self) -> ExecutionEnvironment:
        return self._scope.env

    @property
    def device(self) -> str:
        return self._scope.device

    @property
    def colocation(self) -> tuple[Operation, ...]:
        return self._scope.colocation

    @property
    def control_inputs(self) -> tuple[Operation, ...]:
        return self._scope.control_inputs

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Every attribute, with those inferred and defaulted."""
        return MappingProxyType(self._attrs)

    @property
    def sequence(self) -> int:
        """A number above those of all operations made earlier, and so of all its inputs."""
        return self._sequence

    @property
    @abstractmethod
    def inputs(self) -> tuple[Output[Any], ...]:
        """The flattened inputs. An eager operation has them only if it `is_recorded`."""
        raise NotImplementedError

    @property
    def is_recorded(self) -> bool:
        """Whether `inputs` is available."""
        return True

    @property
    def is_stale(self) -> bool:
        """Whether this is an uncopied eager read of a variable that has since been updated."""
        return False

    @property
    @abstractmethod
    def num_outputs(self) -> int:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[Output[Any], ...]:
        return self.output_list(0, self.num_outputs)

    def output(self, index: int) -> Output[Any]:
        if not 0 <= index < self.num_outputs:
            raise IndexError(f"{self} has {self.num_outputs} outputs, so none at index {index}")
        return Output(self, index)

    def output_list(self, start: int, length: int) -> tuple[Output[Any], ...]:
        if not 0 <= start <= start + length <= self.num_outputs:
            raise IndexError(f"{self} has {self.num_outputs} outputs, so not {length} from {start}")
        return tuple(Output(self, index) for index in range(start, start + length))

    def input_list_length(self, arg: str) -> int:
        """The number of tensors in the input named `arg`."""
        return len(self._span(self._op_def.inputs, arg))

    def output_list_length(self, arg: str) -> int:
        """The number of tensors in the output named `arg`."""
        return len(self._span(self._op_def.outputs, arg))

    def _span(self, args: tuple[ArgDef, ...], name: str) -> range:
        for arg, span in spans(args, self._attrs):
            if arg.name == name:
                return span
        raise InvalidArgumentError(f"{self}: {name!r} is not one of {[arg.name for arg in args]}")

    def _is_reference(self, index: int) -> bool:
        if not self._op_def.is_update:
            return intrinsic_kind(self._op_def) == "variable"
        return any(
            arg.is_ref and index in span for arg, span in spans(self._op_def.outputs, self._attrs)
        )

    @abstractmethod
    def _dtype(self, index: int) -> DType:
        raise NotImplementedError

    @abstractmethod
    def _shape(self, index: int) -> Shape:
        raise NotImplementedError

    @abstractmethod
    def _array(self, index: int) -> Array:
        """An output's memory, which for a reference is the variable's."""
        raise NotImplementedError

    def _snapshot(self, index: int) -> Array:
        array = self._array(index)
        # A view, through which neither the array's flags nor its shape can be changed.
        return array.copy() if self._is_reference(index) else array.view()

    def _lend(self, index: int) -> None:
        """Hear that code which is not an op has been given this output's memory."""

    def _move_to(self, env: ExecutionEnvironment) -> bool:
        """Become an operation of `env` if possible, as one traced from arrays alone can."""
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        raise InvalidDataTypeError(
            f"{self} belongs to its environment, so cannot be pickled or deep-copied; take values"
            " with numpy() or Session.run, or keep variables with a Saver"
        )

    def __repr__(self) -> str:
        return f"<{self.type} {self.name!r}>"


def grouped_inputs(operation: Operation) -> list[Output[Any] | tuple[Output[Any], ...]]:
    """The inputs with one entry per `ArgDef`."""
    inputs = operation.inputs
    return [
        inputs[span.start : span.stop] if arg.length_attr else inputs[span.start]
        for arg, span in spans(operation._op_def.inputs, operation._attrs)
    ]


def has_default_name(operation: Operation) -> bool:
    return not (operation._scope.op_name or operation._scope._full_name)


@dataclass(frozen=True, eq=False, slots=True)
class Scope:
    """Immutable: each `with_*` returns a changed copy. Start from `env.base_scope`."""

    env: ExecutionEnvironment
    _names: NameTable = field(repr=False)
    prefix: str = ""  # ends in "/" unless empty
    op_name: str | None = None
    control_inputs: tuple[Operation, ...] = ()
    colocation: tuple[Operation, ...] = ()
    is_init: bool = False
    _device: str = field(default="", repr=False)
    _full_name: str | None = field(default=None, repr=False)  # chosen already, for a single op

    is_valid_op_name = staticmethod(is_valid_op_name)

    def apply(self, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Operation:
        """Add a node or run the op. `inputs` has one entry per `ArgDef`; a `None` attr is unset."""
        return self.env._apply(self, op_def, inputs, attrs)

    def op_builder(self, op_type: str | OpDef, default_name: str) -> OperationBuilder:
        """A builder of one operation, whose name is reserved now and freed if it fails."""
        op_def = self.env._enabled_op_def(op_type)
        name = self.make_op_name(default_name)
        builder = self.env.op_builder(op_def, name, self)
        builder._on_failure = partial(self._names.release, self._base_name(default_name), name)
        return builder

    def make_op_name(self, default_name: str) -> str:
        """Reserve a full name: the op name if set, else `default_name`, numbered if taken."""
        self.env._ledger.check_open()
        return self._names.reserve(self._base_name(check_name(default_name)))

    def _base_name(self, default_name: str) -> str:
        return self.prefix + (self.op_name or default_name)

    def with_sub_scope(self, name: str) -> Scope:
        """Append `name`, numbered if taken, to the prefix, and clear the op name."""
        self.env._ledger.check_open()
        return scope_under(self, self._names.reserve(self.prefix + check_name(name)))

    def with_name(self, name: str) -> Scope:
        """Replace the default name of every op built through the result."""
        return replace(self, op_name=check_name(name))

    def with_name_as_sub_scope(self, default_name: str) -> Scope:
        """For composite ops: a sub scope named by the op name if set, else `default_name`."""
        check_name(default_name)
        return self.with_sub_scope(self.op_name or default_name)

    def with_control_dependencies(self, ops: Iterable[Op] | None) -> Scope:
        """Make later ops run after `ops` too. `None` clears the list."""
        if ops is None:
            return replace(self, control_inputs=())
        operations = self.env._operations_of(ops)
        if self.env.is_eager:
            return replace(self)  # they have run already
        kept = []
        for operation in operations:
            # Outside an init scope initializers are dropped: they would reset state at each step.
            if self.env.is_initializer(operation) == self.is_init:
                kept.append(operation)
            elif self.is_init:
                raise InvalidArgumentError(
                    f"an init scope can wait only for initializers, and {operation} is not one"
                )
        return replace(self, control_inputs=tuple(dict.fromkeys((*self.control_inputs, *kept))))

    def with_init_scope(self) -> Scope:
        """Clear the control inputs, and mark ops built through the result as initializers."""
        return replace(self, control_inputs=(), is_init=True)

    @property
    def device(self) -> str:
        """That of the innermost colocated op which has one, else the one asked for."""
        if not self.colocation:
            return self._device
        return next((op.device for op in reversed(self.colocation) if op.device), "")

    def with_device(self, spec: str) -> Scope:
        """Replace the device string. It is stored with each op, and changes no result."""
        if not isinstance(spec, str):
            raise InvalidArgumentError(f"a device is a string such as '/cpu:0', but got {spec!r}")
        return replace(self, _device=spec)

    def colocate_with(self, ops: Iterable[Op], *, ignore_existing: bool = False) -> Scope:
        """Put later ops with `ops`, whose device overrides `with_device`."""
        outer = () if ignore_existing else self.colocation
        group = dict.fromkeys((*outer, *self.env._operations_of(ops)))
        return replace(self, colocation=tuple(group))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.env, self.prefix, self.op_name, self.is_init, self.device)

    def __copy__(self) -> Scope:
        return self

    def __enter__(self) -> Scope:
        entered_scopes.set((*entered_scopes.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_scopes.set(entered_scopes.get()[:-1])


def exactly_named(scope: Scope, full_name: str) -> Scope:
    """`scope`, for one op that is to have just this name."""
    return replace(scope, _full_name=full_name)


def scope_under(scope: Scope, full_name: str) -> Scope:
    """`scope`, with exactly `full_name` in place of its prefix."""
    # Eagerly, the names under a prefix go when it does, or a training loop would hoard them.
    names = NameTable() if scope.env.is_eager else scope._names
    return replace(scope, _names=names, prefix=f"{full_name}/", op_name=None)


def _restore(
    env: ExecutionEnvironment, prefix: str, op_name: str | None, is_init: bool, device: str
) -> Scope:
    names = NameTable() if prefix else env._ledger.names
    return Scope(env, names, prefix, op_name, is_init=is_init, _device=device)


class OperationBuilder:
    """Collects the arguments of one `Scope.apply`. Get one from `Scope.op_builder`."""

    def __init__(self, op_def: OpDef, name: str, scope: Scope) -> None:
        self._op_def = op_def
        self._name = name
        self._scope = scope
        self._inputs: list[object] = []
        self._attrs: dict[str, Any] = {}
        self._is_used = False
        self._on_failure: Callable[[], None] | None = None

    def add_input(self, value: object) -> Self:
        """Give the next input, in the spec's order. Optional ones may be None, or left off the end."""
        self._check_unused()
        if isinstance(value, Op):
            self._scope.env.check_input(value)
        self._inputs.append(value)
        return self

    def add_input_list(self, values: Iterable[object]) -> Self:
        """Give the next input, which is a list."""
        return self.add_input(tuple(values))

    def add_control_input(self, op: Op) -> Self:
        self._check_unused()
        self._scope = self._scope.with_control_dependencies([op])
        return self

    def set_device(self, spec: str) -> Self:
        """Override the scope's device and colocation."""
        self._check_unused()
        self._scope = self._scope.colocate_with((), ignore_existing=True).with_device(spec)
        return self

    def set_attr(self, name: str, value: object) -> Self:
        self._check_unused()
        self._attrs[name] = value
        return self

    def build(self) -> Operation:
        """Add the node or run the op. A builder builds once."""
        self._check_unused()
        self._is_used = True
        rest = [arg.default for arg in self._op_def.inputs[len(self._inputs) :]]
        inputs = (*self._inputs, *(() if None in rest else rest))
        try:
            return exactly_named(self._scope, self._name).apply(self._op_def, inputs, self._attrs)
        except Exception:
            if self._on_failure is not None:
                self._on_failure()
            raise

    def _check_unused(self) -> None:
        if self._is_used:
            raise FailedPreconditionError(
                f"the builder of {self._op_def.name} {self._name!r} has been used already"
            )


class ExecutionEnvironment(LedgerOwner):
    """Where operations live. Tensors never cross from one environment to another."""

    __slots__ = ("_base_scope",)  # which C reads

    is_eager: ClassVar[bool]

    def __init__(self) -> None:
        super().__init__()
        self._base_scope = Scope(self, self._ledger.names)

    @property
    def is_graph(self) -> bool:
        return not self.is_eager

    @property
    def base_scope(self) -> Scope:
        return self._base_scope

    @property
    def current_scope(self) -> Scope:
        """The scope of the innermost `with` block if it is of this environment, else the base."""
        entered = entered_scopes.get()
        return entered[-1] if entered and entered[-1].env is self else self._base_scope

    def op_builder(self, op_type: str | OpDef, name: str, scope: Scope) -> OperationBuilder:
        """A builder of an operation with exactly this full name. A bare type is a built-in op."""
        op_def = self._enabled_op_def(op_type)
        if scope.env is not self:
            raise InvalidArgumentError(f"the scope of {name!r} is of {scope.env!r}, not {self!r}")
        return OperationBuilder(op_def, check_name(name, allow_slashes=True), scope)

    def is_op_enabled(self, op_type: str | OpDef) -> bool:
        """Whether ops of this type exist and can be built here."""
        try:
            self._enabled_op_def(op_type)
        except InvalidArgumentError:
            return False
        return True

    def is_initializer(self, op: Op) -> bool:
        """Whether `op` was built here, through an init scope."""
        return op.env is self and op.op._scope.is_init

    @abstractmethod
    def record(self) -> AbstractContextManager[Self]:
        """A block whose ops keep their inputs, as `gradients` needs. A graph's always do."""

    def check_input(self, op: Op) -> None:
        """Refuse an op of another environment."""
        self._ledger.check_open()
        if not isinstance(op, Op):
            raise InvalidArgumentError(f"expected an op or an operand, but got {brief(op)}")
        if op.env is not self and (isinstance(op, Composite) or not op.op._move_to(self)):
            raise InvalidArgumentError(
                f"{op if isinstance(op, Composite) else op.op} is of {op.env!r}, not of {self!r}"
            )

    @abstractmethod
    def _apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        """Carry out `Scope.apply`."""

    @abstractmethod
    def _add_variable(
        self,
        scope: Scope,
        base_name: str,
        initial: Output[Any] | Array,
        shape: Shape,
        *,
        copy: bool,
    ) -> tuple[Operation, Operation]:
        """Make a variable through an init scope. Returns its handle and its initializer.

        The scope's full name, if it has one, is used in place of a numbered `base_name`.
        """

    def _check_read(self, reference: Output[Any]) -> None:
        """Raise, unless Python may read this variable now."""

    def _is_recording(self) -> bool:
        return False

    def _enabled_op_def(self, op_type: str | OpDef) -> OpDef:
        self._ledger.check_open()
        try:
            op_def = op_type if isinstance(op_type, OpDef) else definition_of(op_type)
        except NotFoundError as error:
            raise InvalidArgumentError(str(error)) from None
        if self.is_eager and intrinsic_kind(op_def) == "placeholder":
            raise InvalidArgumentError(f"{op_def.name} needs a Graph: nothing feeds an eager op")
        return op_def

    def _operations_of(self, ops: Op | Iterable[Op]) -> list[Operation]:
        listed = [ops] if isinstance(ops, Op) else list(ops)
        for op in listed:
            self.check_input(op)
        return [op.op for op in listed]
