"""Tuples, lists and dicts of anything, to any depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .composite import Composite
from .operand import Operand


def map_leaves(function: Callable[[Any], object], tree: Any) -> Any:
    """A copy of `tree` with `function(leaf)` in place of each leaf."""
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)  # a named tuple has _make
    if isinstance(tree, dict):
        copy = tree.copy()
        for name, item in tree.items():
            copy[name] = map_leaves(function, item)
        return copy
    if isinstance(tree, Composite) and not isinstance(tree, Operand):
        return tree._map_operands(function)
    return function(tree)
