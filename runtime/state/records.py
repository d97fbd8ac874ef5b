"""What comes from a file: its check against a type, names under a scope, and a variable as data."""

from __future__ import annotations

from typing import Any, TypedDict, TypeVar

from ..core import Graph, InvalidArgumentError, PartitionInfo, Variable, ledger_of
from ..core.dtypes import DType, as_dtype
from ..core.operation import intrinsic_kind
from ..core.variable import register

_Record = TypeVar("_Record")


def typed(data: object, kind: type[_Record], where: str) -> _Record:
    """Parsed JSON as a `kind`, without the members that this release does not know.

    The text is left to `json`: msgspec's parser refuses the lone surrogates of a file's name.
    """
    import msgspec

    try:
        return msgspec.convert(data, kind, dec_hook=_dtype)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidArgumentError(f"{where}: {error}") from None


def _dtype(kind: type, name: object) -> DType:
    if not isinstance(name, str):
        raise TypeError("Expected the name of a dtype")
    return as_dtype(name)


def stripped(name: str, scope: str | None) -> str | None:
    """`name` without the prefix `scope`, or None if it does not lie under it."""
    prefix = prefixed("", scope)
    return name.removeprefix(prefix) if name.startswith(prefix) else None


def prefixed(name: str, scope: str | None) -> str:
    return f"{scope.rstrip('/')}/{name}" if scope else name


class _PartitionRecord(TypedDict):
    full_name: str
    full_shape: tuple[int, ...]
    offsets: tuple[int, ...]


class VariableRecord(TypedDict):
    handle: str
    initializer: str
    cached_read: str | None
    partition_info: _PartitionRecord | None
    trainable: bool


def variable_record(variable: Variable[Any], scope: str | None) -> VariableRecord | None:
    """None if the variable does not lie under `scope`."""
    handle = stripped(variable.name, scope)
    if handle is None:
        return None
    read = ledger_of(variable.env).cached_reads.get(variable.op)
    info, block = variable.partition_info, None
    if info is not None:
        name = stripped(info.full_name, scope) or info.full_name
        block = _PartitionRecord(full_name=name, full_shape=info.full_shape, offsets=info.offsets)
    return {
        "handle": handle,
        "initializer": stripped(variable.initializer.op.name, scope) or "",
        "cached_read": None if read is None else stripped(read.name, scope),
        "partition_info": block,
        "trainable": variable.trainable,
    }


def variable_from_record(record: VariableRecord, graph: Graph, scope: str | None) -> Variable[Any]:
    """The one object of the variable that `record` names. It joins no collection."""
    handle = graph.operation(prefixed(record["handle"], scope))
    if intrinsic_kind(handle.op_def) != "variable":
        raise InvalidArgumentError(f"a variable's record names {handle}, which is no variable")
    variable: Variable[Any] | None = ledger_of(graph).variables.get(handle.name)
    if variable is None:
        info = None
        if block := record["partition_info"]:
            name = prefixed(block["full_name"], scope)
            info = PartitionInfo(name, block["full_shape"], block["offsets"], handle.attrs["shape"])
        initializer = graph.operation(prefixed(record["initializer"], scope))
        variable = Variable(handle, initializer, trainable=record["trainable"], partition_info=info)
        if record["cached_read"] is not None:
            read = graph.output(prefixed(record["cached_read"], scope))
            ledger_of(graph).cached_reads[handle] = read
        register(variable)
    return variable
