"""Makes a variable from an initializer, whatever the variable scope."""

from __future__ import annotations

from collections.abc import Iterable
from reprlib import repr as brief
from typing import Any

from ...core import (
    InvalidArgumentError,
    InvalidDataTypeError,
    Operand,
    PartitionInfo,
    Scope,
    Shape,
    ShapeLike,
    ShapeMismatchError,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.adoption import adopted
from ...core.attributes import check_type
from ...core.binding import Tensor
from ...core.conversion import check_dtype, to_array
from ...core.dtypes import DType
from ...core.intrinsics import variable_shape
from ...core.names import check_name
from ...core.operand import T, live_array, scope_under
from ...core.shapes import as_shape, is_compatible, wrong_shape
from ...core.variable import add_variable, enlist
from ..kinds import VariableCollectionKey
from .initializers import Initializer


class InternalVariable(Variable[T]):
    """A slot or the like. Restoring a checkpoint from before it was made resets it."""

    __slots__ = ("_start",)

    _start: Initializer

    def reset(self) -> None:
        """Give an eager variable its first value again."""
        with self.env.base_scope.with_init_scope():
            start = self._start(self.shape, self.dtype, self.partition_info)
            self.assign(start)  # type: ignore[arg-type]


class OptionalVariable(InternalVariable[T]):
    """One that any checkpoint may lack."""

    __slots__ = ()


def create_variable(
    scope: Scope,
    full_name: str,
    *,
    dtype: object,
    shape: ShapeLike,
    initializer: Initializer,
    trainable: bool = False,
    collections: Iterable[VariableCollectionKey] = (),
    partition_info: PartitionInfo | None = None,
    kind: type[Variable[Any]] = InternalVariable,
) -> Variable[Any]:
    """By default for slots and other internal state. Only device and colocation come from `scope`.

    It joins `collections`, and the global variables unless the local ones are listed. An eager one
    with no `collections` lasts only while the caller keeps it. A name that a node or a variable
    has already is numbered.
    """
    env, where = scope.env, f"variable {check_name(full_name, allow_slashes=True)!r}"
    ledger_of(env).check_writable(f"the {where}")
    keys = list(collections) if isinstance(collections, Iterable) else [collections]
    if not all(isinstance(key, VariableCollectionKey) for key in keys):
        raise InvalidDataTypeError(
            f"{where}: collections must be a list of VariableCollectionKey, not {brief(collections)}"
        )
    dtype = check_type(dtype, None, f"{where}: dtype")
    sizes = variable_shape({"dtype": dtype, "shape": checked_shape(shape, where)})
    if partition_info is not None and partition_info.shape != sizes:
        raise ShapeMismatchError(
            f"{where} has shape {sizes}, but its block has {partition_info.shape}"
        )
    if not callable(initializer) or isinstance(initializer, type):
        raise InvalidDataTypeError(
            f"{where}: an initializer is a function of (shape, dtype, partition_info), such as"
            f" Zeros() or Constant(value), but got {brief(initializer)}"
        )
    with ledger_of(env).all_or_nothing():
        name, scope = full_name, scope.with_init_scope()
        while not ledger_of(env).is_name_free(name):
            name = ledger_of(env).names.reserve(full_name)
        with scope_under(scope, f"{name}/Initializer"):
            # In a list, so that `adopted` can tell whether the initializer has kept its result.
            held = [_initial_value(initializer(sizes, dtype, partition_info), sizes, dtype, where)]
        if env.is_eager and isinstance(held[0], Operand):
            held[0] = live_array(held[0])
        storage = adopted(held) if env.is_eager else None
        initial = held[0] if storage is None else storage
        ops = add_variable(scope, name, initial, sizes, copy=storage is None)
        variable = kind(*ops, trainable=trainable, partition_info=partition_info)
        if isinstance(variable, InternalVariable):
            variable._start = initializer
        enlist(variable, [key.name for key in keys])
    return variable


def checked_shape(shape: object, where: str) -> Shape:
    try:
        return as_shape(shape)
    except (TypeError, ValueError, OverflowError):
        raise InvalidArgumentError(
            f"{where}: shape must be a sequence of sizes, but is {brief(shape)}"
        ) from None


def _initial_value(value: object, shape: tuple[int, ...], dtype: DType, where: str) -> Tensor:
    where = f"{where}: the initial value"
    tensor: Tensor
    if isinstance(value, Operand):
        scope_of().env.check_input(value)
        tensor = value.as_output()
        check_dtype(tensor.dtype, dtype, where)
    else:
        tensor = to_array(value, dtype, where, copy=False)
    if not is_compatible(tensor.shape, shape):
        given = tensor.symbolic_shape if isinstance(tensor, Operand) else tensor.shape
        raise wrong_shape(where, given, shape)
    return tensor
