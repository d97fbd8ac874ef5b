"""Walks the arguments of an operation, given its definition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from .op_def import ArgDef, Intrinsic, OpDef

_Result = TypeVar("_Result")


def intrinsic_kind(op_def: OpDef) -> str | None:
    """Which of the executor's own ops this is, if any."""
    return op_def.body.kind if isinstance(op_def.body, Intrinsic) else None


def spans(args: tuple[ArgDef, ...], attrs: Mapping[str, Any]) -> Iterator[tuple[ArgDef, range]]:
    """Each argument with its positions among the flattened tensors."""
    start = 0
    for arg in args:
        stop = start + arg.length(attrs)
        yield arg, range(start, stop)
        start = stop


def map_tensors(
    function: Callable[[Any], _Result], groups: Iterable[object]
) -> tuple[_Result | tuple[_Result, ...], ...]:
    """Apply `function` to each tensor of arguments that have one entry each, a list as a tuple."""
    return tuple(
        tuple(map(function, group)) if isinstance(group, tuple) else function(group)
        for group in groups
    )
