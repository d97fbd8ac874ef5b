"""The settings under which ops are built."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from .errors import InvalidArgumentError, InvalidDataTypeError
from .names import NameTable, check_name, is_valid_op_name

if TYPE_CHECKING:
    from .builder import OperationBuilder
    from .environment import ExecutionEnvironment
    from .op_def import OpDef
    from .operand import Op
    from .operation import Operation

# The scopes of the enclosing `with` blocks, innermost last.
entered_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("entered_scopes", default=())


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
        self.env._check_open()
        return self._names.reserve(self._base_name(check_name(default_name)))

    def _base_name(self, default_name: str) -> str:
        return self.prefix + (self.op_name or default_name)

    def _named(self, full_name: str) -> Scope:
        return replace(self, _full_name=full_name)

    def with_sub_scope(self, name: str) -> Scope:
        """Append `name`, numbered if taken, to the prefix, and clear the op name."""
        self.env._check_open()
        prefix = self._names.reserve(self.prefix + check_name(name)) + "/"
        # Eagerly, the names under a prefix go when it does, or a training loop would hoard them.
        names = NameTable() if self.env.is_eager else self._names
        return replace(self, _names=names, prefix=prefix, op_name=None)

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


def _restore(
    env: ExecutionEnvironment, prefix: str, op_name: str | None, is_init: bool, device: str
) -> Scope:
    names = NameTable() if prefix else env._names
    return Scope(env, names, prefix, op_name, is_init=is_init, _device=device)


def refuse_as_scope(owner: object, attribute: str) -> None:
    """Make `Cls.create(owner, ...)` fail with the advice to pass this attribute of it instead.

    A check in `create`, or a `__getattr__` here, would slow every eager call.
    """
    if not hasattr(type(owner), "apply"):  # a pack may have an op or a group of that name
        setattr(owner, "apply", partial(_refuse, type(owner).__name__, attribute))  # noqa: B010


def _refuse(kind: str, attribute: str, op_def: OpDef, *_: object) -> NoReturn:
    raise InvalidDataTypeError(
        f"{op_def.class_name}.create takes a Scope first, not the {kind}; pass its `{attribute}`"
    )
