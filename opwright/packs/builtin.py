"""The built-in ops, as the generator may know them."""

from __future__ import annotations

from collections.abc import Collection
from importlib import import_module

from ..generator.errors import OpwrightError


def builtin_ops() -> Collection[str]:
    """The built-in op types; none while they have yet to be generated."""
    try:
        types: Collection[str] = import_module("opwright.ops._pack").PACK.ops
    except (ImportError, OpwrightError):
        return ()
    return types
