"""Works out under which name, and as which block, each variable is saved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeAlias

from ...core import Graph, InvalidArgumentError, Variable
from ...core.dtypes import Array
from ...core.names import check_name
from ..collections.records import variable_from_record, variable_record
from ..variables import PartitionedVariable
from .blocks import Block, any_overlap
from .shards import Part

_Saved: TypeAlias = Variable[Any] | PartitionedVariable[Any]
Variables: TypeAlias = Iterable[_Saved] | Mapping[str, _Saved | Iterable[Variable[Any]]]


class Saveable(NamedTuple):
    """A variable, as the block `block` of the tensor `name`."""

    name: str
    full_shape: tuple[int, ...]
    block: Block
    variable: Variable[Any]

    def part(self, array: Array) -> Part:
        return Part(self.name, self.full_shape, self.block.offsets, array)

    def to_record(self, scope: str | None) -> dict[str, Any] | None:
        """None outside `scope`. The name in checkpoints belongs to no scope, and stays."""
        variable = variable_record(self.variable, scope)
        return variable and {
            "name": self.name,
            "full_shape": list(self.full_shape),
            "offsets": list(self.block.offsets),
            "variable": variable,
        }

    @staticmethod
    def from_record(record: dict[str, Any], graph: Graph, scope: str | None) -> Saveable:
        variable = variable_from_record(record["variable"], graph, scope)
        name = check_name(record["name"], allow_slashes=True)
        block = Block(tuple(record["offsets"]), variable.shape)
        return Saveable(name, tuple(record["full_shape"]), block, variable)


def saveables(variables: Variables) -> list[Saveable]:
    if isinstance(variables, Mapping):
        found = [
            _saveable(variable, check_name(name, allow_slashes=True))
            for name, value in variables.items()
            for variable in _flattened(value)
        ]
    else:
        found = [_saveable(variable, variable.name) for variable in _flattened(variables)]
    return checked(found)


def checked(found: list[Saveable]) -> list[Saveable]:
    """`found`, which must be of one environment, and share neither a variable nor an element."""
    seen: set[Variable[Any]] = set()
    tensors: dict[str, list[Saveable]] = {}
    for each in found:
        if each.variable in seen:
            raise InvalidArgumentError(f"Saver: {each.variable!r} is listed twice")
        if not each.block.lies_in(each.full_shape):
            raise InvalidArgumentError(f"Saver: {each.variable!r} is no part of {each.full_shape}")
        found[0].variable.env.check_input(each.variable)
        seen.add(each.variable)
        tensors.setdefault(each.name, []).append(each)
    for name, group in tensors.items():
        kinds = {(each.full_shape, each.variable.dtype) for each in group}
        blocks = [each.block for each in group]
        if len(kinds) > 1 or len(set(blocks)) < len(blocks) or any_overlap(blocks):
            raise InvalidArgumentError(
                f"Saver: {[each.variable for each in group]} would all be saved as {name!r},"
                " but are not distinct parts of one variable"
            )
    return found


def _flattened(value: object) -> Iterator[Variable[Any]]:
    is_list = isinstance(value, Iterable) and not isinstance(value, Variable | str)
    for item in value if is_list else [value]:  # type: ignore[attr-defined]
        if isinstance(item, PartitionedVariable):
            yield from item
        elif isinstance(item, Variable):
            yield item
        else:
            raise InvalidArgumentError(f"Saver: {brief(item)} is not a variable")


def _saveable(variable: Variable[Any], name: str) -> Saveable:
    info = variable.partition_info
    if info is None:
        return Saveable(name, variable.shape, Block.whole(variable.shape), variable)
    if f"{name}/".startswith(f"{variable.name}/"):  # its own name, or that of its slot or average
        name = info.full_name + name.removeprefix(variable.name)
    return Saveable(name, info.full_shape, Block(info.offsets, variable.shape), variable)
