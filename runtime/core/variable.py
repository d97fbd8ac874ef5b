"""State that updates change in place."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np

from .aliases import IndexLike, TensorLike
from .attributes import check_type
from .binding import Tensor
from .calls.signature import may_overlap_itself
from .conversion import check_dtype, to_array, view_of
from .dtypes import Array
from .errors import InvalidArgumentError
from .names import check_name
from .operand import (
    ExecutionEnvironment,
    Op,
    Operand,
    Operation,
    Output,
    Scope,
    T,
    exactly_named,
    live_array,
    readable,
)
from .shapes import Shape

if TYPE_CHECKING:
    from .partition_info import PartitionInfo

# The names of the collections that a variable joins unasked.
GLOBAL, LOCAL, TRAINABLE = "variables", "local_variables", "trainable_variables"


def refuse_augmented(variable: object, other: object) -> NoReturn:
    # Python would rebind the name to a new tensor, and leave the variable as it was.
    raise InvalidArgumentError(
        f"{variable!r} does not take += and the like; use assign, assign_add or assign_sub"
    )


class Variable(Operand[T]):
    """Its storage at a ref or resource input, and a read of it anywhere else.

    Make one with `Ops.variable` or `get_variable`. Its methods build ops in the current scope of
    its environment.
    """

    __slots__ = (
        "_handle",
        "_initializer",
        "_env",
        "_trainable",
        "_partition_info",
        "__weakref__",
    )

    def __init__(
        self,
        handle: Operation,
        initializer: Op,
        *,
        trainable: bool = True,
        partition_info: PartitionInfo | None = None,
    ) -> None:
        self._handle: Output[T] = handle.output(0)
        self._initializer = initializer
        self._env = handle.env
        self._trainable = trainable
        self._partition_info = partition_info

    def as_output(self) -> Output[T]:
        return self._handle

    @property
    def env(self) -> ExecutionEnvironment:
        return self._env

    @property
    def name(self) -> str:
        return self._handle.op.name

    @property
    def dtype(self) -> np.dtype[T]:
        return self._handle._operation._dtype(0)

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._handle.op.attrs["shape"]
        return shape

    @property
    def handle(self) -> Output[T]:
        """The reference to the storage."""
        return self._handle

    @property
    def initializer(self) -> Op:
        """The op that gives this its first value. An eager one has run already."""
        return self._initializer

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def partition_info(self) -> PartitionInfo | None:
        """Where this lies in a partitioned variable, if it is a part of one."""
        return self._partition_info

    @property
    def is_initialized(self) -> Operand[np.bool_]:
        return self._apply("VarIsInitializedOp", self)

    @property
    def value(self) -> Operand[T]:
        """The one read on the caching device, if there is one. Otherwise `read()`."""
        cached = self._env._ledger.cached_reads.get(self._handle.op)
        return self.read() if cached is None else cached

    def read(self) -> Operand[T]:
        """The value at this point, which later updates leave alone."""
        return self._apply("ReadVariableOp", self)

    def gather(self, indices: IndexLike) -> Operand[T]:
        """The rows at `indices`, read in place."""
        return self._apply("GatherV2", self, indices, 0)

    def assign(self, value: TensorLike[T]) -> Operand[T]:
        """Replace the value. Like every update, this returns a reference to the variable."""
        return self._apply("Assign", self, value)

    def assign_add(self, value: TensorLike[T]) -> Operand[T]:
        return self._apply("AssignAdd", self, value)

    def assign_sub(self, value: TensorLike[T]) -> Operand[T]:
        return self._apply("AssignSub", self, value)

    def assign_scatter(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        """Replace the rows at `indices`. Here and below, a repeated index applies in order."""
        return self._apply("ScatterUpdate", self, indices, updates)

    def assign_scatter_add(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        return self._apply("ScatterAdd", self, indices, updates)

    def assign_scatter_sub(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        return self._apply("ScatterSub", self, indices, updates)

    def assign_scatter_mul(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        return self._apply("ScatterMul", self, indices, updates)

    def assign_scatter_min(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        return self._apply("ScatterMin", self, indices, updates)

    def assign_scatter_max(self, indices: IndexLike, updates: TensorLike[T]) -> Operand[T]:
        return self._apply("ScatterMax", self, indices, updates)

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = refuse_augmented
    __ifloordiv__ = __imod__ = __iand__ = __ior__ = refuse_augmented

    def _is_same(self, other: object) -> bool:
        return isinstance(other, Variable) and other._handle._is_same(self._handle)

    def __hash__(self) -> int:
        return hash(self._handle._operation)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """An eager variable comes back as a new one, whose name is numbered if it is taken."""
        if self._env.is_graph:
            return super().__reduce_ex__(protocol)
        is_local = self in set(self._env._ledger.collections.get(LOCAL))
        settings = (self._trainable, self._partition_info, [LOCAL] if is_local else [])
        return _restore, (self._env, self.name, live_array(readable(self)), *settings)

    def __repr__(self) -> str:
        return self._describe("Variable", self.name)


def _restore(
    env: ExecutionEnvironment,
    name: str,
    value: Array,
    trainable: bool,
    part: PartitionInfo | None,
    collections: list[str],
) -> Variable[Any]:
    scope = env.base_scope.with_init_scope()
    handle, initializer = env._add_variable(scope, name, value, value.shape, copy=True)
    if part is not None:  # or a Saver would take the copy for a part of the original
        part = replace(part, full_name=part.full_name + handle.name.removeprefix(name))
    variable: Variable[Any] = Variable(
        handle, initializer, trainable=trainable, partition_info=part
    )
    enlist(variable, collections)
    return variable


def add_variable(
    scope: Scope, full_name: str, initial: Tensor, shape: Shape, *, copy: bool
) -> tuple[Operation, Operation]:
    """The handle and the initializer of a variable with exactly this name, given an init scope."""
    return scope.env._add_variable(
        exactly_named(scope, full_name), full_name, initial, shape, copy=copy
    )


def create_variable(
    scope: Scope,
    initial_value: object,
    dtype: object,
    name: str | None,
    *,
    copy: bool,
    trainable: bool,
) -> Variable[Any]:
    """Carry out `Ops.variable`."""
    if name is None:
        base_name = scope._base_name("Variable")
    else:
        base_name = scope.prefix + check_name(name, allow_slashes=True)
    where = f"variable {base_name!r}: initial_value"
    expected = None if dtype is None else check_type(dtype, None, f"variable {base_name!r}")
    initial: Tensor | None
    if isinstance(initial_value, Operand):
        scope.env.check_input(initial_value)
        initial = initial_value.as_output() if copy else None
    elif copy:
        initial = to_array(initial_value, expected, where, copy=False)
    else:
        initial = view_of(initial_value, where)
    if initial is None:
        raise InvalidArgumentError(
            f"{where} must be an array for copy=False, but is a {type(initial_value).__name__}"
        )
    is_adopted = not copy and scope.env.is_eager and initial.size
    if is_adopted and may_overlap_itself(np.asarray(initial)):
        raise InvalidArgumentError(f"{where} overlaps itself, so cannot be adopted; use copy=True")
    if expected is not None:
        check_dtype(initial.dtype, expected, where)
    shape: Any = initial.symbolic_shape if isinstance(initial, Output) else initial.shape
    operations = scope.env._add_variable(
        scope.with_init_scope(), base_name, initial, shape, copy=copy
    )
    if not copy:
        operations[0]._lend(0)
    variable: Variable[Any] = Variable(*operations, trainable=trainable)
    enlist(variable)
    return variable


def register(variable: Variable[Any]) -> None:
    """Make this the one object of the variable that has its name."""
    env = variable.env
    env._ledger.variables[variable.name] = variable
    env._ledger.journal.on_failure(env._ledger.variables.pop, variable.name, None)


def enlist(variable: Variable[Any], names: Iterable[str] = ()) -> None:
    """Put a new variable in the collections `names`, and in those that it joins unasked.

    Eagerly the latter do not keep it alive.
    """
    env, asked = variable.env, list(names)
    register(variable)
    for name in asked:
        env._ledger.collections.add(name, variable)
    add = env._ledger.collections.add_weakly if env.is_eager else env._ledger.collections.add
    if LOCAL not in asked:
        add(GLOBAL, variable)
    if variable.trainable:
        add(TRAINABLE, variable)
