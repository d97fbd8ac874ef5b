"""Builds an operation from its type name, one argument at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from .errors import FailedPreconditionError
from .operand import Op

if TYPE_CHECKING:
    from .op_def import OpDef
    from .operation import Operation
    from .scope import Scope


class OperationBuilder:
    """Collects the arguments of one `Scope.apply`. Get one from `Scope.op_builder`."""

    def __init__(self, op_def: OpDef, name: str, scope: Scope) -> None:
        self._op_def = op_def
        self._name = name
        self._scope = scope
        self._inputs: list[object] = []
        self._attrs: dict[str, Any] = {}
        self._is_used = False
        self._on_failure: Callable[[], None] | None = None

    def add_input(self, value: object) -> Self:
        """Give the next input, in the spec's order. Optional ones may be None, or left off the end."""
        self._check_unused()
        if isinstance(value, Op):
            self._scope.env.check_input(value)
        self._inputs.append(value)
        return self

    def add_input_list(self, values: Iterable[object]) -> Self:
        """Give the next input, which is a list."""
        return self.add_input(tuple(values))

    def add_control_input(self, op: Op) -> Self:
        self._check_unused()
        self._scope = self._scope.with_control_dependencies([op])
        return self

    def set_device(self, spec: str) -> Self:
        """Override the scope's device and colocation."""
        self._check_unused()
        self._scope = self._scope.colocate_with((), ignore_existing=True).with_device(spec)
        return self

    def set_attr(self, name: str, value: object) -> Self:
        self._check_unused()
        self._attrs[name] = value
        return self

    def build(self) -> Operation:
        """Add the node or run the op. A builder builds once."""
        self._check_unused()
        self._is_used = True
        rest = [arg.default for arg in self._op_def.inputs[len(self._inputs) :]]
        inputs = (*self._inputs, *(() if None in rest else rest))
        try:
            return self._scope._named(self._name).apply(self._op_def, inputs, self._attrs)
        except Exception:
            if self._on_failure is not None:
                self._on_failure()
            raise

    def _check_unused(self) -> None:
        if self._is_used:
            raise FailedPreconditionError(
                f"the builder of {self._op_def.name} {self._name!r} has been used already"
            )
