"""Finds and reads the Python modules that a pack names, and those of yours that they import."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    path: str
    text: bytes


def read_modules(names: Iterable[str], folder: Path) -> dict[str, File]:
    """These modules, from `folder` or else from `sys.path`, and those beside them that they import.

    Installed packages are left out. A folder without an `__init__.py` counts as having an empty one.
    """
    files: dict[str, File] = {}

    def read(name: str, root: Path) -> None:
        for module in accumulate(name.split("."), "{}.{}".format):
            if module not in files and (path := _source(root.joinpath(*module.split(".")))):
                files[module] = File(str(path), path.read_bytes() if path.exists() else b"")
                package = module if path.stem == "__init__" else module.rpartition(".")[0]
                for other in _imports(files[module].text, package):
                    top = top_of(other)
                    if top == top_of(module) or _lies_in(root, top):
                        read(other, root)

    for name in names:
        top = top_of(name)
        if top in ("opwright", "__main__") or "" in name.split("."):
            continue
        if os.path.isfile(_source(folder / top) or "") or _lies_in(folder, top):
            read(name, folder)
        elif not is_installed(top):
            for place in places_of(top)[:1]:
                read(name, place.parent)
    return files


def top_of(module: str) -> str:
    return module.partition(".")[0]


def _source(stem: Path) -> Path | None:
    """The file of the module that `stem` names, in the order of Python's own search."""
    package, module = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
    if os.path.isfile(module) and not os.path.isfile(package):
        return module
    return package if os.path.isdir(stem) else None


def places_of(module: str) -> list[Path]:
    """The file, or a package's folders, that an ordinary import has used or would use."""
    imported = module in sys.modules
    spec = getattr(sys.modules[module], "__spec__", None) if imported else find_spec(module)
    if spec is None:
        return []
    files = [spec.origin] if spec.origin and spec.has_location else []
    return list(map(Path, spec.submodule_search_locations or files))


def _lies_in(root: Path, top: str) -> bool:
    """Whether `import top` means what is in `root`. A bare folder yields to any other module."""
    source, places = _source(root / top), places_of(top)
    if source is None or is_installed(top):
        return False
    return source.exists() or not places or source.parent in map(Path.resolve, places)


def is_installed(top: str) -> bool:
    if top == "opwright" or top in sys.stdlib_module_names:
        return True
    return any(place.parent.name in ("site-packages", "dist-packages") for place in places_of(top))


@lru_cache(maxsize=1024)
def _imports(text: bytes, package: str) -> tuple[str, ...]:
    """Every name that may be a module which `text` imports. Running it will report its mistakes."""
    import ast

    def names() -> Iterator[str]:
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                # Under a name that stands for the folder, since `from . import x` may reach it.
                written = "." * node.level + (node.module or "")
                base = resolve_name(written, f"_.{package}".rstrip("."))
                for alias in node.names:
                    yield f"{base}.{alias.name}"[2 * bool(node.level) :]

    try:
        return tuple(names())
    except (SyntaxError, ValueError, ImportError):
        return ()
