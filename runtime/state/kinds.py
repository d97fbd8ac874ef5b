"""The kinds of key: what each holds, and how that is exported and imported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, ClassVar

import numpy as np

from ..core import (
    ExecutionEnvironment,
    Graph,
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Operation,
    Output,
    Variable,
    ledger_of,
)
from ..core.ledger_owner import CollectionKey, Element, Given
from .integers import as_int64
from .records import (
    VariableRecord,
    prefixed,
    stripped,
    typed,
    variable_from_record,
    variable_record,
)

registered: dict[str, Key[Any, Any]] = {}


def register(key: Key[Any, Any]) -> None:
    if not isinstance(key, Key):
        raise InvalidDataTypeError(f"only a collection key can be registered, not {brief(key)}")
    if not isinstance(key.name, str) or not key.name:
        raise InvalidArgumentError(f"a collection's name is a non-empty string, not {key.name!r}")
    known = registered.setdefault(key.name, key)
    if known != key:
        raise InvalidArgumentError(f"{key} cannot be registered, since {known} has that name")


@dataclass(frozen=True)
class Resource:
    """State other than a variable, which must be initialised before it is used."""

    handle: Operand[Any]
    initialize_op: Op
    is_initialized: Operand[np.bool_]

    def __post_init__(self) -> None:
        for name, kind in (("handle", Operand), ("initialize_op", Op), ("is_initialized", Operand)):
            if not isinstance(value := getattr(self, name), kind):
                raise InvalidDataTypeError(
                    f"a resource's {name} must be an {kind.__name__}, but is {brief(value)}"
                )
        # Unwrapped, so that two records of the same ops are equal.
        object.__setattr__(self, "handle", self.handle.as_output())
        object.__setattr__(self, "initialize_op", self.initialize_op.op)
        object.__setattr__(self, "is_initialized", self.is_initialized.as_output())


@dataclass(frozen=True)
class Key(CollectionKey[Element, Given]):
    """Names a collection. That is exported as `{"kind": list type, "values": [...]}`."""

    name: str

    _LIST_TYPE: ClassVar[str]
    _ITEMS: ClassVar[type[list[Any]]]

    def __post_init__(self) -> None:
        register(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name,)  # which registers it in the new process

    def create_collection_def(
        self, values: Sequence[Element], export_scope: str | None = None
    ) -> dict[str, Any]:
        """As data for JSON, those of `values` under `export_scope`, with that prefix stripped."""
        groups = (self._exported(value, export_scope) for value in values)
        items = [item for group in groups if None not in group for item in group]
        return {"kind": self._LIST_TYPE, "values": items}

    def parse_collection_def(
        self, data: Mapping[str, Any], graph: Graph, import_scope: str | None = None
    ) -> list[Element]:
        """Add to `graph`'s collection the values that `data` names there, and return them."""
        where = f"{self} is stored as a {self._LIST_TYPE}"
        if not isinstance(data, Mapping) or data.get("kind") != self._LIST_TYPE:
            raise InvalidArgumentError(f"{where}, but got {brief(data)}")
        items: list[Any] = typed(data.get("values"), self._ITEMS, where)
        with ledger_of(graph).all_or_nothing():
            values = list(self._imported(items, graph, import_scope))
            for value in values:
                graph.add_to_collection(self, value)
        return [self._element(value, graph) for value in values]

    def _exported(self, value: Element, scope: str | None) -> list[Any]:
        """The items that stand for `value`. A None among them leaves it out."""
        return [value]

    def _imported(self, items: list[Any], graph: Graph, scope: str | None) -> Iterable[Given]:
        """The values that `items` stand for."""
        return items

    def _check(self, value: object, kind: type, plural: str, env: ExecutionEnvironment) -> None:
        if not isinstance(value, kind):
            raise InvalidDataTypeError(
                f"the collection {self.name!r} holds {plural}, but got {brief(value)}"
            )
        if isinstance(value, Op):
            env.check_input(value)


class StringCollectionKey(Key[str, str]):
    """Holds strings, which no scope renames."""

    _LIST_TYPE, _ITEMS = "bytes_list", list[str]

    def _element(self, value: str, env: ExecutionEnvironment) -> str:
        self._check(value, str, "strings", env)
        return str(value)


class IntCollectionKey(Key[int, int]):
    """Holds 64-bit integers."""

    _LIST_TYPE, _ITEMS = "int64_list", list[int]

    def _element(self, value: int, env: ExecutionEnvironment) -> int:
        return as_int64(value, f"a value of the collection {self.name!r}")


class OpCollectionKey(Key[Operation, Op]):
    """Holds operations. Any `Op` is unwrapped."""

    _LIST_TYPE, _ITEMS = "node_list", list[str]

    def _element(self, value: Op, env: ExecutionEnvironment) -> Operation:
        self._check(value, Op, "ops", env)
        return value.op

    def _exported(self, value: Operation, scope: str | None) -> list[Any]:
        return [stripped(value.name, scope)]

    def _imported(self, items: list[Any], graph: Graph, scope: str | None) -> Iterable[Op]:
        return (graph.operation(prefixed(name, scope)) for name in items)


class OutputCollectionKey(Key[Output[Any], Operand[Any]]):
    """Holds outputs. Any `Operand` is unwrapped."""

    _LIST_TYPE, _ITEMS = "node_list", list[str]

    def _element(self, value: Operand[Any], env: ExecutionEnvironment) -> Output[Any]:
        self._check(value, Operand, "operands", env)
        return value.as_output()

    def _exported(self, value: Output[Any], scope: str | None) -> list[Any]:
        return [stripped(value.name, scope)]

    def _imported(self, items: list[Any], graph: Graph, scope: str | None) -> Iterable[Output[Any]]:
        return (graph.output(prefixed(name, scope)) for name in items)


class VariableCollectionKey(Key[Variable[Any], Variable[Any]]):
    """Holds variables. One that several keys list is imported as one object."""

    _LIST_TYPE, _ITEMS = "bytes_list", list[VariableRecord]

    def _element(self, value: Variable[Any], env: ExecutionEnvironment) -> Variable[Any]:
        self._check(value, Variable, "variables", env)
        return value

    def _exported(self, value: Variable[Any], scope: str | None) -> list[Any]:
        return [variable_record(value, scope)]

    def _imported(
        self, items: list[Any], graph: Graph, scope: str | None
    ) -> Iterable[Variable[Any]]:
        return (variable_from_record(record, graph, scope) for record in items)


class ResourceCollectionKey(Key[Resource, Resource]):
    """Holds resources. One is exported as three names, if all lie under the scope."""

    _LIST_TYPE, _ITEMS = "node_list", list[str]

    def _element(self, value: Resource, env: ExecutionEnvironment) -> Resource:
        self._check(value, Resource, "resources", env)
        for op in (value.handle, value.initialize_op, value.is_initialized):
            env.check_input(op)
        return value

    def _exported(self, value: Resource, scope: str | None) -> list[Any]:
        ops = (value.handle.as_output(), value.initialize_op.op, value.is_initialized.as_output())
        return [stripped(op.name, scope) for op in ops]

    def _imported(self, items: list[Any], graph: Graph, scope: str | None) -> Iterable[Resource]:
        if len(items) % 3:
            raise InvalidArgumentError(f"{self} has three names a resource, but got {len(items)}")
        names = [prefixed(name, scope) for name in items]
        return (
            Resource(graph.output(handle), graph.operation(initialize), graph.output(check))
            for handle, initialize, check in zip(names[::3], names[1::3], names[2::3], strict=True)
        )
