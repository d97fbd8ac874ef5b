"""Tuples, lists and dicts of anything, to any depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core.operand import Composite, Operand


def map_leaves(function: Callable[[Any], object], nest: Any) -> Any:
    """A copy of `nest` with `function(leaf)` in place of each leaf."""
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)  # a named tuple has _make
    if isinstance(nest, dict):
        copy = nest.copy()
        for name, item in nest.items():
            copy[name] = map_leaves(function, item)
        return copy
    if isinstance(nest, Composite) and not isinstance(nest, Operand):
        return nest._map_operands(function)
    return function(nest)
