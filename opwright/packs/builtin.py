"""Where specs lie, and the built-in ops as the generator may know them."""

from __future__ import annotations

from collections.abc import Collection
from importlib import import_module
from pathlib import Path

from ..generator.errors import OpwrightError

SPECS = Path(__file__).absolute().parents[1] / "opdefs"


def pack_folder(path: Path) -> Path:
    """Where the modules and headers of the pack at `path` lie."""
    return (path if path.is_dir() else path.parent).resolve()


def builtin_ops() -> Collection[str]:
    """The built-in op types; none while they have yet to be generated."""
    try:
        types: Collection[str] = import_module("opwright.ops._pack").PACK.ops
    except (ImportError, OpwrightError):
        return ()
    return types
