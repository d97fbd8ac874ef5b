"""Finds or creates variables by their full names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import partial
from operator import is_
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ...core import (
    ExecutionEnvironment,
    InvalidArgumentError,
    InvalidDataTypeError,
    Operand,
    Output,
    Shape,
    ShapeMismatchError,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.attributes import check_type
from ...core.dtypes import STRING, DType, dtype_name
from ...core.operand import build_operand, scope_under
from ...core.shapes import as_shape, is_compatible, is_fixed
from ..keys import BaseKeys
from .creation import checked_shape, create_variable
from .initializers import Constant, GlorotUniform, Initializer, Zeros
from .partitioned import PartitionedVariable, blocks_of, checked_partitions
from .partitioners import Partitioner
from .regularizers import Regularizer


class Reuse(Enum):
    """What asking for a variable may do."""

    CREATE_NEW_ONLY = "create_new_only"
    REUSE_EXISTING_ONLY = "reuse_existing_only"
    REUSE_OR_CREATE_NEW = "reuse_or_create_new"


class OpSpecification(NamedTuple):
    """The variable that a caching device is chosen for."""

    name: str
    op_type: str
    device: str


CachingDevice: TypeAlias = str | Callable[[OpSpecification], str]
CustomGetter: TypeAlias = Callable[..., Any]  # (next_getter, name, **settings)
_Stored: TypeAlias = Variable[Any] | PartitionedVariable[Any]
_Sort = TypeVar("_Sort", bound=_Stored)


class VariableStore(Mapping[str, _Stored]):
    """The variables and partitioned variables that can be shared, by full name.

    Each environment has one. Another is a separate sharing space.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a store is not its contents

    def __init__(self) -> None:
        self._entries: dict[str, _Stored] = {}

    @staticmethod
    def current(env: ExecutionEnvironment | None = None) -> VariableStore:
        """The store of `env`, or of the current environment."""
        return ledger_of(env or scope_of().env).attachment(VariableStore)

    def __getitem__(self, name: str) -> _Stored:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries.copy())

    def __len__(self) -> int:
        return len(self._entries)

    def _get(self, name: str, getter: CustomGetter | None, **settings: Any) -> Any:
        """Carry out `get_variable`, with every setting resolved."""
        with ledger_of(scope_of().env).all_or_nothing():
            get = self._find_or_create if getter is None else partial(getter, self._find_or_create)
            return get(name, partition_info=None, **settings)

    def _get_partitioned(
        self,
        name: str,
        getter: CustomGetter | None,
        partitioner: Partitioner | None,
        **settings: Any,
    ) -> PartitionedVariable[Any]:
        with ledger_of(scope_of().env).all_or_nothing():
            if not callable(partitioner):
                raise InvalidArgumentError(
                    f"variable {name!r} needs a partitioner, but has {brief(partitioner)}"
                )
            known, dtype, shape = self._find(name, PartitionedVariable, settings)
            partitions = checked_partitions(partitioner(dtype, shape), name, shape)
            blocks = blocks_of(name, shape, partitions)
            if known is None:
                self._check_no_strays(name, len(blocks))
            else:
                _check_reusable(known, dtype, settings)
                if known.partitions != partitions:
                    raise InvalidArgumentError(f"{known!r} cannot be reused as {partitions} parts")
            names = {f"{name}/part_{k}": block for k, block in enumerate(blocks)}
            regularizers: list[Regularizer | None] = []

            def find_part(name: str, *, regularizer: Regularizer | None, **others: Any) -> Any:
                # A norm or a mean is no sum over the parts, so the penalty waits for the whole.
                if name in names and name not in self._entries:
                    regularizers.append(regularizer)
                    regularizer = None
                return self._find_or_create(name, regularizer=regularizer, **others)

            get = find_part if getter is None else partial(getter, find_part)
            parts = [
                get(each, **{**settings, "shape": block.shape}, partition_info=block)
                for each, block in names.items()
            ]
            whole = partial(PartitionedVariable, name, shape, partitions)
            if known is None:  # the store has the parts themselves, whatever a getter made of them
                stored: list[Any] = [self.get(*pair) for pair in zip(names, parts, strict=True)]
                self._add(name, known := whole(stored))
                _regularize(known, next(iter(regularizers), None))
            return known if all(map(is_, parts, known)) else whole(parts)

    def _add(self, name: str, variable: _Stored) -> None:
        self._entries[name] = variable
        ledger_of(scope_of().env).journal.on_failure(self._entries.pop, name)

    def _find_or_create(
        self,
        name: str,
        *,
        regularizer: Regularizer | None,
        caching_device: CachingDevice | None,
        **settings: Any,
    ) -> Variable[Any]:
        """The last of the getters."""
        known, dtype, shape = self._find(name, Variable, settings)
        if known is not None:
            _check_reusable(known, dtype, settings)
            if (block := settings["partition_info"]) not in (None, known.partition_info):
                raise InvalidArgumentError(f"{known!r} exists, but not as the block {block}")
            return known
        _check_may_create(name, settings.pop("reuse"))
        settings["shape"] = shape
        if settings["initializer"] is None:
            settings["initializer"] = _default_initializer(name, dtype)
        scope, ledger = scope_of(), ledger_of(scope_of().env)
        with ledger.all_or_nothing():  # a getter may go on after a failure
            variable = create_variable(scope, name, kind=Variable, **settings)
            if caching_device is not None and scope.env.is_graph:
                ledger.cached_reads[variable.op] = _cached_read(variable, caching_device)
            self._add(name, variable)
            _regularize(variable, regularizer)
        return variable

    def _find(
        self, name: str, sort: type[_Sort], settings: Mapping[str, Any]
    ) -> tuple[_Sort | None, DType, tuple[int, ...]]:
        """The entry of this name, if there is one, and the dtype and shape that `settings` come to."""
        known, reuse = self._entries.get(name), checked_reuse(settings["reuse"])
        dtype = check_type(settings["dtype"], None, f"variable {name!r}: dtype")
        shape = checked_shape(settings["shape"], f"variable {name!r}")
        if known is None:
            if not is_fixed(shape):
                _check_may_create(name, reuse)
                shape = _supplied_shape(name, shape, settings["initializer"])
            return None, dtype, shape
        scope_of().env.check_input(known)
        if not isinstance(known, sort):
            raise InvalidArgumentError(f"a {sort.__name__} was asked for, but {known!r} exists")
        return known, dtype, shape if is_fixed(shape) else known.shape

    def _check_no_strays(self, name: str, count: int) -> None:
        present = [k for k in range(count + 1) if f"{name}/part_{k}" in self._entries]
        if present and present != list(range(count)):
            raise InvalidArgumentError(
                f"variable {name!r} would have {count} parts, but the parts {present} exist already"
            )


def checked_reuse(reuse: object) -> Reuse:
    if not isinstance(reuse, Reuse):
        raise InvalidArgumentError(
            f"reuse must be one of {', '.join(map(str, Reuse))}, but is {brief(reuse)}"
        )
    return reuse


def _check_reusable(known: _Stored, dtype: DType, settings: Mapping[str, Any]) -> None:
    if (reuse := settings["reuse"]) is Reuse.CREATE_NEW_ONLY:
        raise InvalidArgumentError(
            f"variable {known.name!r} exists already, and the mode is {reuse}; to share it, give"
            f" reuse={Reuse.REUSE_OR_CREATE_NEW}"
        )
    if not is_compatible(shape := as_shape(settings["shape"]), known.shape):
        raise ShapeMismatchError(f"{known!r} cannot be reused with shape {shape}")
    if dtype != known.dtype:
        raise InvalidDataTypeError(f"{known!r} cannot be reused with dtype {dtype_name(dtype)}")


def _check_may_create(name: str, reuse: Reuse) -> None:
    if reuse is Reuse.REUSE_EXISTING_ONLY:
        raise InvalidArgumentError(f"variable {name!r} does not exist, and the mode is {reuse}")


def _supplied_shape(name: str, shape: Shape, initializer: Initializer | None) -> tuple[int, ...]:
    if isinstance(initializer, Constant):
        supplied = initializer.shape
        if supplied and not is_compatible(supplied, shape):
            raise ShapeMismatchError(
                f"variable {name!r} has shape {shape}, but its initial value has shape {supplied}"
            )
        shape = supplied if supplied or shape is None else shape
    if not is_fixed(shape):
        raise InvalidArgumentError(f"the new variable {name!r} needs a full shape, but has {shape}")
    return shape


def _default_initializer(name: str, dtype: DType) -> Initializer:
    if dtype == STRING:
        raise InvalidArgumentError(
            f"variable {name!r}: the dtype string has no default initializer"
        )
    return GlorotUniform() if "float" in dtype_name(dtype) else Zeros()


def _cached_read(variable: Variable[Any], device: CachingDevice) -> Output[Any]:
    handle = variable.op
    if callable(device):
        device = device(OpSpecification(handle.name, handle.type, handle.device))
    scope = scope_under(variable.env.base_scope, handle.name).with_device(device)
    return build_operand(scope.with_name("read"), "ReadVariableOp", variable).as_output()


def _penalty(variable: _Stored, regularizer: Regularizer) -> Output[Any] | None:
    where = f"variable {variable.name!r}: the regularizer"
    if not callable(regularizer) or isinstance(regularizer, type):
        raise InvalidDataTypeError(f"{where} must be a function such as L2(), not {regularizer!r}")
    beside = [variable] if isinstance(variable, Variable) else []
    with scope_under(variable.env.base_scope.colocate_with(beside), f"{variable.name}/Regularizer"):
        loss = regularizer(variable)
    if loss is None:
        return None
    if not isinstance(loss, Operand):
        raise InvalidDataTypeError(f"{where} must give an operand or None, but gave {brief(loss)}")
    variable.env.check_input(loss)
    if not is_compatible(loss.shape, ()):
        raise ShapeMismatchError(
            f"{where} must give a scalar, but gave shape {loss.symbolic_shape}"
        )
    return loss.as_output()


def _regularize(variable: _Stored, regularizer: Regularizer | None) -> None:
    if regularizer is None or (loss := _penalty(variable, regularizer)) is None:
        return
    env, key = variable.env, BaseKeys.REGULARIZATION_LOSSES
    if env.is_eager:
        ledger_of(env).collections.add_computed(key.name, partial(_penalty, variable, regularizer))
    else:
        env.add_to_collection(key, loss)
