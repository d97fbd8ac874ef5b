"""Names relative to a scope, and a variable as data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...core import InvalidArgumentError, PartitionInfo, Variable
from ...core.operation import intrinsic_kind

if TYPE_CHECKING:
    from ...core import Graph


def stripped(name: str, scope: str | None) -> str | None:
    """`name` without the prefix `scope`, or None if it does not lie under it."""
    prefix = prefixed("", scope)
    return name.removeprefix(prefix) if name.startswith(prefix) else None


def prefixed(name: str, scope: str | None) -> str:
    return f"{scope.rstrip('/')}/{name}" if scope else name


def variable_record(variable: Variable[Any], scope: str | None) -> dict[str, Any] | None:
    """None if the variable does not lie under `scope`."""
    handle = stripped(variable.name, scope)
    if handle is None:
        return None
    read, info = variable._cached_read, variable.partition_info
    block = info and {
        "full_name": stripped(info.full_name, scope) or info.full_name,
        "full_shape": list(info.full_shape),
        "offsets": list(info.offsets),
    }
    return {
        "handle": handle,
        "initializer": stripped(variable.initializer.op.name, scope),
        "cached_read": None if read is None else stripped(read.name, scope),
        "partition_info": block,
        "trainable": variable.trainable,
    }


def variable_from_record(
    record: Mapping[str, Any], graph: Graph, scope: str | None
) -> Variable[Any]:
    """The one object of the variable that `record` names. It joins no collection."""
    handle = graph.operation(prefixed(field(record, "handle", str), scope))
    if intrinsic_kind(handle.op_def) != "variable":
        raise InvalidArgumentError(f"a variable's record names {handle}, which is no variable")
    known = graph._variables.get(handle.name)
    if known is not None:
        return known
    block = field(record, "partition_info", dict | None)
    info = None
    if block is not None:
        full_name = prefixed(field(block, "full_name", str), scope)
        sizes = (_integers(block, "full_shape"), _integers(block, "offsets"))
        info = PartitionInfo(full_name, *sizes, handle.attrs["shape"])
    initializer = graph.operation(prefixed(field(record, "initializer", str), scope))
    trainable = field(record, "trainable", bool)
    variable: Variable[Any] = Variable(
        handle, initializer, trainable=trainable, partition_info=info
    )
    if (read := field(record, "cached_read", str | None)) is not None:
        variable._cached_read = graph.output(prefixed(read, scope))
    graph._variables[handle.name] = variable
    return variable


def field(record: Mapping[str, Any], name: str, expected: Any) -> Any:
    """An entry of data that came from a file."""
    value = record.get(name)
    if not isinstance(value, expected):
        raise InvalidArgumentError(f"the record {record!r:.200} has no valid {name!r}")
    return value


def _integers(record: Mapping[str, Any], name: str) -> tuple[int, ...]:
    values = tuple(field(record, name, list))
    if not all(type(value) is int for value in values):
        raise InvalidArgumentError(f"{name!r} must hold integers, but is {list(values)!r:.200}")
    return values
