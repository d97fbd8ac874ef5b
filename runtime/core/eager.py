"""The environment that runs each op as it is built."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from reprlib import repr as brief
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from .binding import Binding, Tensor, bind, dtype_of, takes_reference
from .calls import RawCall, run_op
from .conversion import frozen, new_storage
from .diversion import active_tracer, recording
from .dtypes import Array
from .eager_operation import BorrowedRead, EagerOperation, lineage_of
from .errors import FailedPreconditionError, InvalidArgumentError, InvalidDataTypeError
from .fast_path import accelerated, bind_objects, run_known
from .intrinsics import constant_of, handle_of, variable_shape
from .ledger import Ledger
from .ledger_owner import CollectionKey, Element
from .lookups import apply_lookup
from .op_def import OpDef
from .operand import (
    ExecutionEnvironment,
    Operand,
    Operation,
    Output,
    Scope,
    entered_scopes,
    env_of,
    exactly_named,
    live_array,
    next_sequence,
)
from .operation import intrinsic_kind, map_tensors, spans
from .raw_op import OpOptions, RawOp
from .shapes import Shape, TensorInfo
from .variable import Variable
from .versions import Version, lent_version

_Wrapper = TypeVar("_Wrapper", bound=RawOp)


class EagerSession(ExecutionEnvironment):
    """Runs each op when it is built. Control inputs have no effect, and nothing can be fed."""

    is_eager = True

    @staticmethod
    def default() -> EagerSession:
        """The environment of calls that name no other."""
        return _DEFAULT

    def close(self) -> None:
        if self is _DEFAULT:
            raise FailedPreconditionError("the default EagerSession is shared and cannot be closed")
        super().close()

    @contextmanager
    def record(self) -> Iterator[Self]:
        """Make the ops that this thread or task runs inside the block keep their inputs."""
        self._ledger.check_open()
        sessions = recording.get()
        token = recording.set(sessions if self in sessions else (*sessions, self))
        try:
            yield self
        finally:
            recording.reset(token)

    @property
    def is_recording(self) -> bool:
        return self in recording.get()

    def get_collection(self, key: CollectionKey[Element, Any]) -> list[Element]:
        values = super().get_collection(key)
        if (tracer := active_tracer.get()) is not None:
            tracer.note_collection(self, key.name)
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        """As a reference, so that operands and scopes can name theirs."""
        token = self._ledger.attachment(_new_token)
        _pickled[token] = self
        return _find_session, (token,)

    def _check_read(self, reference: Output[Any]) -> None:
        if (tracer := active_tracer.get()) is not None:
            tracer.check_read(reference)

    def _is_recording(self) -> bool:
        return self.is_recording

    def _apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        if not self._ledger.is_closed and self not in recording.get():
            return run_known(scope, op_def, inputs, attrs, False) or self._run(
                scope, op_def, inputs, attrs
            )
        self._ledger.check_open()
        if (tracer := active_tracer.get()) is not None:
            return tracer.apply(scope, op_def, inputs, attrs)
        if not op_def.is_update and (known := run_known(scope, op_def, inputs, attrs, True)):
            operation: EagerOperation = known
            operation._inputs = tuple(map(self._record_input, known._inputs))
            operation._sequence = next_sequence()  # after those inputs'
            return operation
        # Before it runs, since an update may change what it reads.
        recorded = tuple(
            self._record_input(tensor, takes_reference(op_def, arg))
            for arg, tensor in bind(self, op_def, inputs, attrs).tensors(op_def)
        )
        operation = run_known(scope, op_def, inputs, attrs, False) or self._run(
            scope, op_def, inputs, attrs
        )
        operation._inputs = recorded
        return operation

    def _record_input(self, tensor: Operand[Any] | Array, is_state: bool = False) -> Output[Any]:
        scope = self._base_scope
        if not isinstance(tensor, np.ndarray):
            output = tensor.as_output()
            is_read = output.is_reference and not is_state
            return Output(BorrowedRead(scope, output), 0) if is_read else output
        if is_state:
            return Output(EagerOperation(scope, *handle_of(tensor), (tensor,)), 0)
        value = frozen(tensor.copy())  # the caller may refill the array before it is used
        return Output(EagerOperation(scope, *constant_of(value), (value,)), 0)

    def _run(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> EagerOperation:
        """The checked path: it raises the errors, and teaches the fast path this signature."""
        binding = bind(self, op_def, inputs, attrs)
        arrays = map_tensors(_array_of, binding.inputs)
        kind = intrinsic_kind(self._enabled_op_def(op_def))
        sources = _sources(op_def, binding)
        if kind is not None:
            values = _run_intrinsic(kind, arrays, binding.attrs)
        else:
            raw = RawCall(inputs, attrs, self, tuple(sources))
            with self._ledger.gate.step() if op_def.is_update else nullcontext():
                values = run_op(op_def, arrays, binding.attrs, raw)
            for arg, span in spans(op_def.outputs, binding.attrs):
                if not arg.is_ref:
                    for value in values[span.start : span.stop]:
                        value.flags.writeable = False
        lineages = tuple(map(lineage_of, sources.values()))
        operation = EagerOperation(scope, op_def, binding.attrs, values, lineages)
        states = [tensor for arg, tensor in binding.tensors(op_def) if arg.is_ref]
        for state in reversed(states):  # its `out` is the first
            operation._version = _count_change(state)
        return operation

    def _add_variable(
        self, scope: Scope, base_name: str, initial: Tensor, shape: Shape, *, copy: bool
    ) -> tuple[Operation, Operation]:
        self._ledger.check_open()
        value = _array_of(initial)
        op_def, attrs = handle_of(TensorInfo(value.dtype, shape))
        sizes = variable_shape(attrs)
        if copy:
            storage = new_storage(sizes, value.dtype)
            storage[...] = value
        elif value.flags.writeable:
            storage = value.view()
        else:
            raise InvalidArgumentError(f"variable {base_name!r} cannot adopt a read-only array")
        name = scope._full_name or self._ledger.names.reserve(base_name)
        self._ledger.names.claim(name)
        handle = EagerOperation(exactly_named(scope, name), op_def, attrs, (storage,))
        handle._version = lent_version(storage) or Version()
        return handle, handle


_DEFAULT = EagerSession()
_pickled: WeakValueDictionary[bytes, EagerSession] = WeakValueDictionary()
bind_objects(
    (Scope, Operand, Output, RawOp, Variable, EagerSession, EagerOperation, Ledger, Version),
    _DEFAULT.base_scope,
    entered_scopes.get,
    recording.get,
    next_sequence,
    lent_version,
)


@accelerated
def create(
    cls: type[_Wrapper],
    scope: Scope | None,
    inputs: tuple[Any, ...],
    attrs: dict[str, Any],
    options: tuple[OpOptions, ...] = (),
    /,
) -> _Wrapper:
    """Build an op, as every generated function does. With no scope it takes `scope_of(*inputs)`."""
    if scope is None:
        scope = scope_of(*inputs)
    elif not isinstance(scope, Scope):
        own = [name for name in ("scope", "base_scope") if hasattr(scope, name)]
        given = f"the {type(scope).__name__}; pass its `{own[0]}`" if own else brief(scope)
        raise InvalidDataTypeError(f"{cls.__name__}.create takes a Scope first, not {given}")
    if options:
        attrs = cls.Options.merge(options, attrs)  # type: ignore[attr-defined]
    if cls.DEFINITION.lookups:
        return cls(apply_lookup(scope, cls.DEFINITION, inputs, attrs))
    return cls(scope.env._apply(scope, cls.DEFINITION, inputs, attrs))


def scope_of(*operands: object) -> Scope:
    """The scope for a call that names none: its operands' current one, else the current one."""
    if env := env_of(operands):
        return env.current_scope
    entered = entered_scopes.get()
    return entered[-1] if entered else _DEFAULT._base_scope


def _new_token() -> bytes:
    return os.urandom(16)


def _find_session(token: bytes) -> EagerSession:
    """The session that was pickled, if it is open in this process, and else the default one."""
    session = _pickled.get(token)
    return _DEFAULT if session is None or session._ledger.is_closed else session


def _array_of(tensor: Tensor) -> Array:
    return live_array(tensor) if isinstance(tensor, Output) else tensor


def _run_intrinsic(kind: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> tuple[Array, ...]:
    match kind:
        case "constant":
            return (attrs["value"],)
        case "variable":
            return (new_storage(variable_shape(attrs), attrs["dtype"]),)
        case "read":
            return (frozen(inputs[0].copy()),)
        case "is_initialized":
            return (frozen(np.array(True)),)
    return ()


def _sources(op_def: OpDef, binding: Binding) -> dict[int, Operation]:
    """By slot, the operations of the inputs that a gradient of the outputs could reach."""
    attrs = binding.attrs
    if all(
        arg.is_ref or dtype_of(arg, attrs, position).kind in "biuO"
        for arg in op_def.outputs
        for position in range(arg.length(attrs) if arg.length_attr == arg.type else 1)
    ):
        return {}
    return {
        slot: tensor.op
        for slot, (arg, tensor) in enumerate(binding.tensors(op_def))
        if isinstance(tensor, Output)
        and tensor.dtype.kind not in "biuO"
        and op_def.lets_gradient_flow(arg)
    }


def _count_change(state: Tensor) -> Version | None:
    """The version of `state`. None for memory that no variable or recorded read stands on."""
    operation = state.op if isinstance(state, Output) else None
    own = operation._version if isinstance(operation, EagerOperation) else None
    version = own or lent_version(_array_of(state))
    if version is not None:
        version.count += 1
    return version
