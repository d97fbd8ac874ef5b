"""The hashes that say whether earlier work still holds."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .errors import OpwrightError

_PACKAGE = Path(__file__).absolute().parents[1]


def checksum(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


def generator_digest(templates: Path | None = None) -> str:
    """Changes with the generator, its templates, and the headers that its C includes."""
    if templates and not templates.is_dir():
        raise OpwrightError(f"{templates}: no such folder of templates")
    folders = [_PACKAGE / name for name in ("generator", "templates", "runtime/native/include")]
    # Every cached load waits for this, so it makes no Path and only one hash.
    contents = hashlib.sha256()
    for root in filter(None, [*folders, templates]):
        for path in files_under(root):
            with open(path, "rb", buffering=0) as file:
                contents.update(os.fsencode(f"{path[len(str(root)) :]}\0") + file.read())
    return contents.hexdigest()


first_generator_digest = cache(generator_digest)  # that of the code which this process runs


def files_under(folder: str | Path) -> Iterator[str]:
    """In a fixed order, through links as Jinja goes, and without editors' dangling ones."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_file():
            yield entry.path
        elif entry.is_dir() and entry.name not in ("__pycache__", ".git"):
            yield from files_under(entry.path)
