"""The records of eager calls. Every call makes one, so it holds as little as it can."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .conversion import frozen, read_only
from .dtypes import Array, DType
from .errors import FailedPreconditionError
from .intrinsics import read_of
from .lineage import Lineage
from .op_def import OpDef
from .operand import ExecutionEnvironment, Op, Operation, Output, Scope, next_sequence
from .raw_op import RawOp
from .shape_rules import Shape


class EagerOperation(Operation):
    """A call that has run. It keeps its outputs, but not its inputs."""

    __slots__ = ("_lineage", "_sources", "_values")

    def __init__(
        self,
        scope: Scope,
        op_def: OpDef,
        attrs: Mapping[str, Any],
        values: tuple[Array, ...],
        given: Sequence[Any] = (),
    ) -> None:
        """`given` is the call's inputs, with one entry per `ArgDef`."""
        self._scope = scope
        self._op_def = op_def
        self._attrs = attrs
        self._values = values
        self._sequence = next_sequence()
        self._lineage: Lineage | None = None  # made when another call takes an output
        self._sources: tuple[Lineage, ...] = ()
        for position in op_def.traced_inputs:
            tensor = given[position]
            if isinstance(tensor, Op):
                source: Any = tensor.op
                self._sources += (source._lineage or source._traced(),)
            elif op_def.inputs[position].length_attr:
                items: list[Any] = [item.op for item in tensor if isinstance(item, Op)]
                self._sources += tuple(each._lineage or each._traced() for each in items)

    @property
    def name(self) -> str:
        return self._scope._full_name or self._scope._base_name(self._op_def.class_name)

    @property
    def inputs(self) -> tuple[Output[Any], ...]:
        if not self.is_recorded:
            raise FailedPreconditionError(
                f"{self} did not keep its inputs; run it inside `with env.record():`"
            )
        return ()

    @property
    def is_recorded(self) -> bool:
        return not self._op_def.inputs

    @property
    def num_outputs(self) -> int:
        return len(self._values)

    def _dtype(self, index: int) -> DType:
        return self._values[index].dtype

    def _shape(self, index: int) -> Shape:
        return tuple(self._values[index].shape)

    def _array(self, index: int) -> Array:
        return self._values[index]

    def _hold(self, index: int) -> tuple[ExecutionEnvironment, Array] | None:
        return self._scope.env, self._values[index]

    def _lend(self, index: int) -> None:
        array = self._values[index]
        owner = _owner(array)
        if array.flags.writeable and owner.nbytes <= _MAX_WATCHED_BYTES and id(owner) not in _lent:
            _lent[id(owner)] = owner
            if lease := _Lease.current(owner):
                lease.watch(owner)

    def _traced(self) -> Lineage:
        values = self._values
        stops_gradients = len(values) == 1 and values[0].dtype.kind in "biuO"
        self._lineage = Lineage(values[0], () if stops_gradients else self._sources)
        return self._lineage

    def __reduce__(self) -> tuple[Any, ...]:
        """A result of several outputs comes back with its values, and without its inputs."""
        if any(output.is_reference for output in self.outputs):
            return super().__reduce__()
        wrapper = self._op_def.pack.op_class(self.type)
        values = tuple(map(self._snapshot, range(self.num_outputs)))
        return _restore, (self._scope, wrapper, dict(self._attrs), values)


def _restore(
    scope: Scope, wrapper: type[RawOp], attrs: Mapping[str, Any], values: tuple[Array, ...]
) -> EagerOperation:
    op_def = wrapper.DEFINITION
    return EagerOperation(
        scope, op_def, attrs, tuple(map(frozen, values)), [()] * len(op_def.inputs)
    )


class RecordedOperation(EagerOperation):
    """A call made inside `record()`."""

    __slots__ = ("_inputs",)

    def __init__(
        self,
        scope: Scope,
        op_def: OpDef,
        attrs: Mapping[str, Any],
        values: tuple[Array, ...],
        inputs: tuple[Output[Any], ...],
        given: Sequence[Any],
    ) -> None:
        super().__init__(scope, op_def, attrs, values, given)
        self._inputs = inputs

    @property
    def inputs(self) -> tuple[Output[Any], ...]:
        return self._inputs

    @property
    def is_recorded(self) -> bool:
        return True


class BorrowedRead(RecordedOperation):
    """A recorded read that shares the variable's memory, and so lasts until the next update."""

    __slots__ = ("_lease",)

    def __init__(self, scope: Scope, reference: Output[Any]) -> None:
        storage = reference._live_array()
        inputs = (reference,)
        super().__init__(scope, *read_of(storage.dtype), (read_only(storage),), inputs, inputs)
        self._lease = _Lease.on(storage)

    @property
    def is_stale(self) -> bool:
        return self._lease.has_ended()

    def _array(self, index: int) -> Array:
        if self.is_stale:
            raise FailedPreconditionError(
                f"{self._inputs[0].op.name!r} was updated after it was read, and the old value is"
                " gone; read() keeps a copy"
            )
        return self._values[index]

    def _snapshot(self, index: int) -> Array:
        return self._array(index).copy()

    def _hold(self, index: int) -> tuple[ExecutionEnvironment, Array] | None:
        return None if self.is_stale else super()._hold(index)


# By the id of the array that owns the memory. Empty unless some borrowed read is alive and fresh.
leases: dict[int, weakref.ref[_Lease]] = {}


# Likewise, the buffers that other code can write. A table is too large to compare at each lookup.
_lent: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_MAX_WATCHED_BYTES = 1 << 20


class _Lease:
    """Shared by the borrowed reads of one buffer since its last update."""

    is_updated = False
    _watched: tuple[Array, bytes] | None = None

    def watch(self, owner: Array) -> None:
        """End at any change of these bytes too, whoever makes it."""
        self._watched = owner, owner.tobytes()

    def has_ended(self) -> bool:
        if self._watched and not self.is_updated:
            self.is_updated = self._watched[0].tobytes() != self._watched[1]
        return self.is_updated

    @staticmethod
    def current(owner: Array) -> _Lease | None:
        reference = leases.get(id(owner))
        return reference() if reference else None

    @staticmethod
    def on(storage: Array) -> _Lease:
        owner = _owner(storage)
        key, lease = id(owner), _Lease.current(owner)
        if lease is None or lease.has_ended():
            lease = _Lease()
            if key in _lent:
                lease.watch(owner)
            # A reference that has left the table is dead, so its callback never fires.
            leases[key] = weakref.ref(lease, lambda _: leases.pop(key, None))
        return lease


def end_lease(state: Array) -> None:
    """Mark as stale the borrowed reads of the buffer that `state` lies in."""
    reference = leases.pop(id(_owner(state)), None)
    lease = reference() if reference else None
    if lease is not None:
        lease.is_updated = True


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
