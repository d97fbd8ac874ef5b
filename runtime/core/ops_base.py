"""The hand-written part of the generated `Ops` accessors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from .aliases import DTypeLike, RefLike, ShapeLike
from .conversion import to_array
from .eager import EagerSession
from .errors import InvalidArgumentError
from .operand import (
    ExecutionEnvironment,
    Op,
    Operand,
    Scope,
    T,
    build,
    build_operand,
    readable,
)
from .variable import Variable, create_variable

_Ops = TypeVar("_Ops", bound="OpsBase", covariant=True)


class OpsBase:
    """Builds ops through one scope. Each `with_*` mirrors `Scope`'s and returns a new accessor."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @classmethod
    def create(cls, env: ExecutionEnvironment | None = None) -> Self:
        """The accessor of `env`, or of the default eager environment."""
        if env is None:
            env = EagerSession.default()
        if not isinstance(env, ExecutionEnvironment):
            raise InvalidArgumentError(f"env must be a Graph or an EagerSession, but is {env!r}")
        env._ledger.check_open()
        return cls(env.base_scope)

    def with_sub_scope(self, name: str) -> Self:
        return type(self)(self.scope.with_sub_scope(name))

    def with_name(self, name: str) -> Self:
        return type(self)(self.scope.with_name(name))

    def with_name_as_sub_scope(self, default_name: str) -> Self:
        return type(self)(self.scope.with_name_as_sub_scope(default_name))

    def with_control_dependencies(self, ops: Iterable[Op] | None) -> Self:
        return type(self)(self.scope.with_control_dependencies(ops))

    def with_init_scope(self) -> Self:
        return type(self)(self.scope.with_init_scope())

    def with_device(self, spec: str) -> Self:
        return type(self)(self.scope.with_device(spec))

    def colocate_with(self, ops: Iterable[Op], *, ignore_existing: bool = False) -> Self:
        return type(self)(self.scope.colocate_with(ops, ignore_existing=ignore_existing))

    def __enter__(self) -> Self:
        self.scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.scope.__exit__(*exception)

    @overload
    def constant(self, value: object, dtype: type[T] | np.dtype[T]) -> Operand[T]: ...
    @overload
    def constant(self, value: RefLike[T] | T, dtype: None = None) -> Operand[T]: ...
    @overload
    def constant(self, value: object, dtype: str | None = None) -> Operand[Any]: ...
    def constant(self, value: object, dtype: DTypeLike[Any] | None = None) -> Operand[Any]:
        """A copy of `value`. Python numbers and lists adapt to `dtype`; an array must have it."""
        if isinstance(value, Operand):
            self.scope.env.check_input(value)
            value = value if self.scope.is_init else readable(value)
        if dtype is None:
            value = to_array(value, None, "Const: value", copy=False)
            dtype = value.dtype
        return build_operand(self.scope, "Const", value=value, dtype=dtype)

    @overload
    def variable(
        self,
        initial_value: object,
        dtype: type[T] | np.dtype[T],
        *,
        name: str | None = None,
        copy: bool = True,
        trainable: bool = True,
    ) -> Variable[T]: ...
    @overload
    def variable(
        self,
        initial_value: RefLike[T] | T,
        dtype: None = None,
        *,
        name: str | None = None,
        copy: bool = True,
        trainable: bool = True,
    ) -> Variable[T]: ...
    @overload
    def variable(
        self,
        initial_value: object,
        dtype: str | None = None,
        *,
        name: str | None = None,
        copy: bool = True,
        trainable: bool = True,
    ) -> Variable[Any]: ...
    def variable(
        self,
        initial_value: object,
        dtype: DTypeLike[Any] | None = None,
        *,
        name: str | None = None,
        copy: bool = True,
        trainable: bool = True,
    ) -> Variable[Any]:
        """A variable that starts as a copy of `initial_value`.

        With `copy=False` an eager variable adopts the array as its storage. A graph keeps the
        array as the initial value, and each `Session` still has storage of its own.

        It joins the global variables, and the trainable ones if `trainable`. An eager variable
        leaves them when its last reference goes.
        """
        return create_variable(
            self.scope, initial_value, dtype, name, copy=copy, trainable=trainable
        )

    @overload
    def placeholder(self, dtype: type[T] | np.dtype[T], shape: ShapeLike = None) -> Operand[T]: ...
    @overload
    def placeholder(self, dtype: str, shape: ShapeLike = None) -> Operand[Any]: ...
    def placeholder(self, dtype: DTypeLike[Any], shape: ShapeLike = None) -> Operand[Any]:
        """A graph input that each run must feed. A size may be a name, or `None`, as may `shape`."""
        return build_operand(self.scope, "Placeholder", dtype=dtype, shape=shape)

    def no_op(self) -> Op:
        """An op that does nothing, and so runs the scope's control inputs as one target."""
        no_op: Op = build(self.scope, "NoOp")
        return no_op


class OpGroup(Generic[_Ops]):
    """The ops of one group, such as `tf.train`."""

    def __init__(self, ops: _Ops) -> None:
        self.ops = ops
        self.scope = ops.scope
