"""Works out under which name, and as which block, each variable is saved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

from ...core import Graph, InvalidArgumentError, Variable
from ...core.names import check_name
from ..records import VariableRecord, variable_from_record, variable_record
from ..variables.partitioned import PartitionedVariable, parts_of
from .blocks import Part, any_overlap

_Saved: TypeAlias = Variable[Any] | PartitionedVariable[Any]
Variables: TypeAlias = Iterable[_Saved] | Mapping[str, _Saved | Iterable[Variable[Any]]]
Saveables: TypeAlias = dict[Variable[Any], Part]


class SaveRecord(TypedDict):
    """The name in checkpoints belongs to no scope."""

    name: str
    full_shape: tuple[int, ...]
    offsets: tuple[int, ...]
    variable: VariableRecord


def save_records(saved: Saveables, scope: str | None) -> list[SaveRecord]:
    """Of those under `scope`."""
    return [
        SaveRecord(name=p.name, full_shape=p.full_shape, offsets=p.offsets, variable=record)
        for variable, p in saved.items()
        if (record := variable_record(variable, scope))
    ]


def from_save_records(records: list[SaveRecord], graph: Graph, scope: str | None) -> Saveables:
    found = []
    for each in records:
        variable = variable_from_record(each["variable"], graph, scope)
        name = check_name(each["name"], allow_slashes=True)
        found.append((variable, Part(name, each["full_shape"], each["offsets"], variable.shape)))
    return checked(found)


def saveables(variables: Variables) -> Saveables:
    if isinstance(variables, Mapping):
        return checked(
            (variable, part_of(variable, check_name(name, allow_slashes=True)))
            for name, value in variables.items()
            for variable in parts_of(value, "Saver")
        )
    return checked((each, part_of(each, each.name)) for each in parts_of(variables, "Saver"))


def checked(pairs: Iterable[tuple[Variable[Any], Part]]) -> Saveables:
    """They must be of one environment, and share neither a variable nor an element."""
    saved: Saveables = {}
    tensors: dict[str, list[Variable[Any]]] = {}
    for variable, part in pairs:
        if variable in saved:
            raise InvalidArgumentError(f"Saver: {variable!r} is listed twice")
        if not part.is_within_bounds:
            raise InvalidArgumentError(f"Saver: {variable!r} is no part of {part.full_shape}")
        saved[variable] = part
        next(iter(saved)).env.check_input(variable)
        tensors.setdefault(part.name, []).append(variable)
    for name, group in tensors.items():
        kinds = {(saved[variable].full_shape, variable.dtype) for variable in group}
        parts = [saved[variable] for variable in group]
        if len(kinds) > 1 or len(set(parts)) < len(parts) or any_overlap(parts):
            raise InvalidArgumentError(
                f"Saver: {group} would all be saved as {name!r}, but are not distinct parts of one"
                " variable"
            )
    return saved


def part_of(variable: Variable[Any], name: str) -> Part:
    info, shape = variable.partition_info, variable.shape
    if info is None:
        return Part(name, shape, (0,) * len(shape), shape)
    if f"{name}/".startswith(f"{variable.name}/"):  # its own name, or that of its slot or average
        name = info.full_name + name.removeprefix(variable.name)
    return Part(name, info.full_shape, info.offsets, shape)
