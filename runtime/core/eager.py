"""The environment that runs each op as it is built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import numpy as np

from .binding import Tensor, bind, takes_reference
from .calls import remember, run_known, run_op
from .collection import Element
from .conversion import frozen, new_storage
from .diversion import active_tracer, recording
from .dtypes import Array
from .eager_operation import BorrowedRead, EagerOperation, RecordedOperation, end_lease, leases
from .errors import FailedPreconditionError, InvalidArgumentError
from .intrinsics import constant_of, handle_of, variable_shape
from .op_def import OpDef
from .operand import (
    CollectionKey,
    ExecutionEnvironment,
    Op,
    Operand,
    Operation,
    Output,
    Scope,
    entered_scopes,
)
from .operation import intrinsic_kind, map_tensors, spans
from .shape_rules import Shape, TensorInfo
from .steps import StepGate

_Ran = tuple[Mapping[str, Any], tuple[Array, ...]]  # all the attributes, and the outputs


class EagerSession(ExecutionEnvironment):
    """Runs each op when it is built. Control inputs have no effect, and nothing can be fed."""

    is_eager = True

    def __init__(self) -> None:
        super().__init__()
        self._gate = StepGate()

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
        self._check_open()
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

    def _check_read(self, reference: Output[Any]) -> None:
        if (tracer := active_tracer.get()) is not None:
            tracer.check_read(reference)

    def _is_recording(self) -> bool:
        return self.is_recording

    def _step(self, *, is_locked: bool = False) -> AbstractContextManager[object]:
        return self._gate.locked_step() if is_locked else self._gate.step()

    def _lock_runs_of(self, op: Op) -> None:
        if (tracer := active_tracer.get()) is not None:
            tracer.lock_runs_of(op)

    def _apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        if self._is_closed or self in recording.get():
            return self._apply_recorded(scope, op_def, inputs, attrs)
        if op_def.is_update:
            complete, values = self._update(op_def, inputs, attrs)
        else:
            complete, values = run_known(op_def, inputs, attrs, self) or self._run(
                op_def, inputs, attrs
            )
        return EagerOperation(scope, op_def, complete, values, inputs)

    def _apply_recorded(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        self._check_open()
        if (tracer := active_tracer.get()) is not None:
            return tracer.apply(scope, op_def, inputs, attrs)
        binding = bind(self, op_def, inputs, attrs)
        recorded = tuple(
            self._record_input(tensor, takes_reference(op_def, arg))
            for arg, tensor in binding.tensors(op_def)
        )
        if op_def.is_update:
            complete, values = self._update(op_def, inputs, attrs)
        else:
            complete, values = run_known(op_def, inputs, attrs, self) or self._run(
                op_def, inputs, attrs
            )
        return RecordedOperation(scope, op_def, complete, values, recorded, inputs)

    def _record_input(self, tensor: Tensor, is_state: bool) -> Output[Any]:
        scope = self._base_scope
        if isinstance(tensor, Output):
            is_read = tensor.is_reference and not is_state
            return BorrowedRead(scope, tensor).output(0) if is_read else tensor
        if is_state:
            return EagerOperation(scope, *handle_of(tensor), (tensor,)).output(0)
        value = frozen(tensor.copy())  # the caller may refill the array before it is used
        return EagerOperation(scope, *constant_of(value), (value,)).output(0)

    def _update(self, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> _Ran:
        with self._gate.step():
            ran = run_known(op_def, inputs, attrs, self) or self._run(op_def, inputs, attrs)
        if leases:
            _end_leases(op_def, inputs)
        return ran

    def _run(self, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> _Ran:
        """The checked path: it raises the errors, and teaches the fast path this signature."""
        binding = bind(self, op_def, inputs, attrs)
        arrays = map_tensors(_array_of, binding.inputs)
        kind = intrinsic_kind(self._enabled_op_def(op_def))
        if kind is not None:
            return binding.attrs, _run_intrinsic(kind, arrays, binding.attrs)
        values = run_op(op_def, arrays, binding.attrs)
        for arg, span in spans(op_def.outputs, binding.attrs):
            if not arg.is_ref:
                for value in values[span.start : span.stop]:
                    value.flags.writeable = False
        remember(op_def, inputs, attrs, arrays, binding.attrs, self)
        return binding.attrs, values

    def _add_variable(
        self, scope: Scope, base_name: str, initial: Tensor, shape: Shape, *, copy: bool
    ) -> tuple[Operation, Operation]:
        self._check_open()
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
        name = scope._full_name or self._names.reserve(base_name)
        self._names.claim(name)
        handle = EagerOperation(scope._named(name), op_def, attrs, (storage,))
        return handle, handle


_DEFAULT = EagerSession()


def scope_of(*operands: object) -> Scope:
    """The scope for a call that names none: its operands' current one, else the current one."""
    for operand in operands:
        if isinstance(operand, Op):
            return operand.env.current_scope
        if isinstance(operand, list | tuple):
            for item in operand:
                if isinstance(item, Op):
                    return item.env.current_scope
    entered = entered_scopes.get()
    return entered[-1] if entered else _DEFAULT._base_scope


def _array_of(tensor: Tensor) -> Array:
    return tensor._live_array() if isinstance(tensor, Output) else tensor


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


def _end_leases(op_def: OpDef, inputs: Sequence[Any]) -> None:
    for arg, given in zip(op_def.inputs, inputs, strict=True):
        if arg.is_ref:
            for state in given if arg.length_attr else (given,):
                end_lease(state._live_array() if isinstance(state, Operand) else np.asarray(state))
