"""Nested defaults and names for `get_variable`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from threading import local
from typing import Any, TypedDict, Unpack

from ...core import (
    DTypeLike,
    ExecutionEnvironment,
    InvalidArgumentError,
    InvalidDataTypeError,
    ShapeLike,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.attributes import check_type
from ...core.diversion import innermost_variable_scope, variable_scopes
from ...core.dtypes import FLOAT32, DType
from ...core.names import check_name
from ..keys import BaseKeys
from ..kinds import VariableCollectionKey
from .initializers import Initializer
from .partitioned import PartitionedVariable
from .partitioners import Partitioner
from .regularizers import Regularizer
from .store import CachingDevice, CustomGetter, Reuse, VariableStore, checked_reuse


class _Settings(TypedDict, total=False):
    """The keywords for getting a variable. Each `None` falls back on the scope."""

    dtype: DTypeLike[Any] | None
    shape: ShapeLike
    initializer: Initializer | None
    regularizer: Regularizer | None
    trainable: bool  # True unless given
    reuse: Reuse | None
    collections: Iterable[VariableCollectionKey]
    caching_device: CachingDevice | None


_INHERITED = ("dtype", "initializer", "regularizer", "reuse", "caching_device")


@dataclass(frozen=True)
class VariableScope:
    """The prefix and the defaults of variables. `variable_scope` enters one."""

    name: str = ""
    name_scope: str = ""  # the prefix of ops, as `Scope.prefix` has it
    reuse: Reuse = Reuse.CREATE_NEW_ONLY
    dtype: DType = FLOAT32
    initializer: Initializer | None = None
    regularizer: Regularizer | None = None
    partitioner: Partitioner | None = None
    caching_device: CachingDevice | None = None
    custom_getter: CustomGetter | None = None

    def __post_init__(self) -> None:
        where = f"variable scope {self.name!r}"
        if self.name != "":
            check_name(self.name, allow_slashes=True)
        checked_reuse(self.reuse)
        object.__setattr__(self, "dtype", check_type(self.dtype, None, f"{where}: dtype"))
        for setting in ("initializer", "regularizer", "partitioner", "custom_getter"):
            if (value := getattr(self, setting)) is not None and not callable(value):
                raise InvalidDataTypeError(f"{where}: {setting} must be callable, but is {value!r}")

    @staticmethod
    def current(env: ExecutionEnvironment | None = None) -> VariableScope:
        """The innermost scope that this thread has entered in `env`, or in the current one."""
        return _innermost(env or scope_of().env).scope

    def get_variable(
        self, store: VariableStore, name: str, **settings: Unpack[_Settings]
    ) -> Variable[Any]:
        """Find or create the variable `name` under this scope, in the current environment."""
        full_name = self._full_name(name)
        variable: Variable[Any] = _checked(store)._get(
            full_name, self.custom_getter, **self._resolved(settings)
        )
        return variable

    def get_partitioned_variable(
        self,
        store: VariableStore,
        name: str,
        *,
        partitioner: Partitioner | None = None,
        **settings: Unpack[_Settings],
    ) -> PartitionedVariable[Any]:
        """The same, stored as the variables `name/part_0`, `name/part_1` ..."""
        if partitioner is None:
            partitioner = self.partitioner
        return _checked(store)._get_partitioned(
            self._full_name(name), self.custom_getter, partitioner, **self._resolved(settings)
        )

    def _full_name(self, name: str) -> str:
        check_name(name, allow_slashes=True)
        return f"{self.name}/{name}" if self.name else name

    def _resolved(self, given: _Settings) -> dict[str, Any]:
        if unknown := given.keys() - _Settings.__optional_keys__:
            known = sorted(_Settings.__optional_keys__)
            raise InvalidDataTypeError(
                f"a variable has the settings {known}, not {sorted(unknown)}"
            )
        settings: dict[str, Any] = {"shape": None, "trainable": True, "collections": ()}
        settings |= {name: getattr(self, name) for name in _INHERITED}
        settings |= {name: value for name, value in given.items() if value is not None}
        if isinstance(settings["collections"], Iterator):  # each part needs them
            settings["collections"] = tuple(settings["collections"])
        return settings


@dataclass(frozen=True)
class _Frame:
    """A scope that has been entered, and the full names of those opened inside it so far."""

    scope: VariableScope
    opened: set[str] = field(default_factory=set)

    def __eq__(self, other: object) -> bool:
        """For a trace. Each entry numbers the names of ops anew, which changes no result."""
        own = self.scope
        return isinstance(other, _Frame) and replace(other.scope, name_scope=own.name_scope) == own


class _RootFrame(local):
    def __init__(self) -> None:
        self.frame = _Frame(VariableScope())


def _innermost(env: ExecutionEnvironment) -> _Frame:
    return innermost_variable_scope(env) or ledger_of(env).attachment(_RootFrame).frame


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope,
    *,
    reuse: Reuse | None = None,
    dtype: DTypeLike[Any] | None = None,
    initializer: Initializer | None = None,
    regularizer: Regularizer | None = None,
    partitioner: Partitioner | None = None,
    caching_device: CachingDevice | None = None,
    custom_getter: CustomGetter | None = None,
    is_default_name: bool = False,
    is_pure: bool = False,
) -> Iterator[VariableScope]:
    """Enter a child of the current scope by name, or jump to a scope. Each `None` inherits.

    `is_default_name` numbers a name that was opened here before. Unless `is_pure`, ops go under a
    sub scope too.
    """
    ops = scope_of()
    outer = _innermost(ops.env)
    if isinstance(name_or_scope, VariableScope):
        if is_default_name:
            raise InvalidArgumentError(f"is_default_name needs a name, but got {name_or_scope}")
        base, full_name = name_or_scope, name_or_scope.name
        segments = full_name.rpartition("/")[2]
    else:
        base, segments = outer.scope, name_or_scope
        if is_default_name:
            segments = _unopened(outer, segments, reuse)
        full_name = base._full_name(segments)
    if custom_getter is not None and base.custom_getter is not None:
        custom_getter = partial(_chained, custom_getter, base.custom_getter)
    given: dict[str, Any] = {
        "reuse": reuse,
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "partitioner": partitioner,
        "caching_device": caching_device,
        "custom_getter": custom_getter,
    }
    scope = replace(base, name=full_name, **{k: v for k, v in given.items() if v is not None})
    if segments and not is_pure:
        for segment in segments.split("/"):
            ops = ops.with_sub_scope(segment)
        scope = replace(scope, name_scope=ops.prefix)
    if base is not name_or_scope:
        outer.opened.add(full_name)
    token = variable_scopes.set((*variable_scopes.get(), (ops.env, _Frame(scope))))
    try:
        with ops:
            yield scope
    finally:
        variable_scopes.reset(token)


def get_variable(name: str, **settings: Unpack[_Settings]) -> Variable[Any]:
    """`VariableScope.get_variable`, with the current scope and store."""
    return VariableScope.current().get_variable(VariableStore.current(), name, **settings)


def get_partitioned_variable(
    name: str, *, partitioner: Partitioner | None = None, **settings: Unpack[_Settings]
) -> PartitionedVariable[Any]:
    """`VariableScope.get_partitioned_variable`, with the current scope and store."""
    return VariableScope.current().get_partitioned_variable(
        VariableStore.current(), name, partitioner=partitioner, **settings
    )


def local_variable(name: str, **settings: Unpack[_Settings]) -> Variable[Any]:
    """`get_variable` for state that is neither trained nor saved."""
    if settings.get("trainable"):
        raise InvalidArgumentError(f"the local variable {name!r} cannot be trainable")
    settings["trainable"] = False
    settings["collections"] = (*settings.get("collections", ()), BaseKeys.LOCAL_VARIABLES)
    return get_variable(name, **settings)


def _checked(store: VariableStore) -> VariableStore:
    if not isinstance(store, VariableStore):
        raise InvalidDataTypeError(f"store must be a VariableStore, but is {store!r}")
    return store


def _unopened(parent: _Frame, name: str, reuse: Reuse | None) -> str:
    if reuse is Reuse.REUSE_EXISTING_ONLY:
        raise InvalidArgumentError(
            f"the default name {name!r} makes a new scope, so cannot be {reuse}"
        )
    candidates = (f"{name}_{number}" if number else name for number in count())
    return next(each for each in candidates if parent.scope._full_name(each) not in parent.opened)


def _chained(
    inner: CustomGetter, outer: CustomGetter, last: CustomGetter, name: str, **settings: Any
) -> Any:
    return inner(partial(outer, last), name, **settings)
