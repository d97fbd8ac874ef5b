"""The records of eager calls. Every call makes one, so it holds as little as it can."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .calls.library import library
from .conversion import frozen, read_only
from .dtypes import Array, DType
from .errors import FailedPreconditionError
from .intrinsics import read_of
from .op_def import OpDef
from .operand import Operation, Output, Scope, live_array, next_sequence
from .raw_op import RawOp, class_in
from .shapes import Shape
from .versions import Version, lent_version

if TYPE_CHECKING:
    from ..native._dispatch import Lineage


class EagerOperation(Operation):
    """A call that has run. It keeps its outputs, and its inputs only if it was recorded.

    dispatch_objects.c makes these too, as `__init__` does.
    """

    __slots__ = ("_values", "_inputs", "_sources", "_lineage", "_version")

    def __init__(
        self,
        scope: Scope,
        op_def: OpDef,
        attrs: Mapping[str, Any],
        values: tuple[Array, ...],
        sources: tuple[Lineage, ...] = (),
    ) -> None:
        """`sources` are the lineages of the inputs that a gradient could reach."""
        self._scope = scope
        self._op_def = op_def
        self._attrs = attrs
        self._sequence = next_sequence()
        self._values = values
        self._inputs: tuple[Output[Any], ...] | None = None
        self._sources = sources
        self._lineage: Lineage | None = None  # made when another call takes an output
        self._version: Version | None = None  # of the memory that a reference output stands for

    @property
    def name(self) -> str:
        return self._scope._full_name or self._scope._base_name(self._op_def.class_name)

    @property
    def inputs(self) -> tuple[Output[Any], ...]:
        if self._inputs is None and self._op_def.inputs:
            raise FailedPreconditionError(
                f"{self} did not keep its inputs; run it inside `with env.record():`"
            )
        return self._inputs or ()

    @property
    def is_recorded(self) -> bool:
        return self._inputs is not None or not self._op_def.inputs

    @property
    def num_outputs(self) -> int:
        return len(self._values)

    def _dtype(self, index: int) -> DType:
        return self._values[index].dtype

    def _shape(self, index: int) -> Shape:
        shape: Shape = self._values[index].shape
        return shape

    def _array(self, index: int) -> Array:
        return self._values[index]

    def _lend(self, index: int) -> None:
        if self._values[index].flags.writeable:
            version_of(Output(self, index)).lend(self._values[index])

    def __reduce__(self) -> tuple[Any, ...]:
        """A result of several outputs comes back with its values, and without its inputs."""
        if any(output.is_reference for output in self.outputs):
            return super().__reduce__()
        wrapper = class_in(self._op_def.pack, self.type)
        values = tuple(map(self._snapshot, range(self.num_outputs)))
        return _restore, (self._scope, wrapper, dict(self._attrs), values)


def _restore(
    scope: Scope, wrapper: type[RawOp], attrs: Mapping[str, Any], values: tuple[Array, ...]
) -> EagerOperation:
    return EagerOperation(scope, wrapper.DEFINITION, attrs, tuple(map(frozen, values)))


class BorrowedRead(EagerOperation):
    """A recorded read that shares the variable's memory, and so lasts until the next update."""

    __slots__ = ("_read_version", "_count")

    def __init__(self, scope: Scope, reference: Output[Any]) -> None:
        storage = live_array(reference)
        sources = (lineage_of(reference.op),)
        super().__init__(scope, *read_of(storage.dtype), (read_only(storage),), sources)
        self._inputs = (reference,)
        self._read_version = version_of(reference)
        self._count = self._read_version.current()

    @property
    def is_stale(self) -> bool:
        return self._read_version.current() != self._count

    def _array(self, index: int) -> Array:
        if self.is_stale:
            raise FailedPreconditionError(
                f"{self.inputs[0].op.name!r} was updated after it was read, and the old value is"
                " gone; read() keeps a copy"
            )
        return self._values[index]

    def _snapshot(self, index: int) -> Array:
        return self._array(index).copy()


def version_of(reference: Output[Any]) -> Version:
    """That of the memory which an eager reference stands for."""
    operation = reference.op
    assert isinstance(operation, EagerOperation)
    if operation._version is None:  # it is a caller's array
        array = live_array(reference)
        operation._version = lent_version(array) or Version()
        operation._version.lend(array)
    return operation._version


def lineage_of(operation: Operation) -> Lineage:
    lineage: Lineage = library().dispatch.lineage_of(operation)
    return lineage


def results_of(operation: Any) -> tuple[Array, ...]:
    """The arrays of an eager operation's outputs."""
    values: tuple[Array, ...] = operation._values
    return values


def first_dependence(
    operations: Iterable[Operation], xs: Collection[Output[Any]]
) -> tuple[Operation, Output[Any]] | None:
    """The first of these eager operations that was computed from one of `xs`, with that one."""
    wanted = {id(x.op._values[0]): x for x in xs if isinstance(x.op, EagerOperation)}
    seen: set[Lineage] = set()
    for operation in operations:
        assert isinstance(operation, EagerOperation)
        pending = list(operation._sources)
        while pending:
            if (lineage := pending.pop()) not in seen:
                if (x := wanted.get(id(lineage.array()))) is not None:
                    return operation, x
                seen.add(lineage)
                pending += lineage.sources
    return None
