"""Durable writes, and the names of the files that a save makes."""

from __future__ import annotations

import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from ..core import InvalidArgumentError, OpwrightError

PathLike: TypeAlias = str | os.PathLike[str]

# All that `Draft` names. Nothing else is ever tidied away.
DRAFTED = re.compile(
    r"(?P<prefix>.+)\.ow-(?P<token>[0-9a-f]{16})\.(?P<part>\d{5,}\.safetensors|graph\.json|tmp)",
    re.DOTALL,
)


class StorageError(OpwrightError, OSError):
    """The file system failed or refused: a full disk, for example."""


class Draft:
    """One attempt to write under `prefix`. A random token keeps its files apart from all others."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._stem = f"{prefix}.ow-{secrets.token_hex(8)}"
        self.graph_path = Path(f"{self._stem}.graph.json")
        self.scratch = Path(f"{self._stem}.tmp")  # a folder, for files that are not yet complete

    def shard_path(self, number: int) -> Path:
        return Path(f"{self._stem}.{number:05}.safetensors")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """A place to write a file, which then durably takes the place of `path` in one step."""
        self.scratch.mkdir(exist_ok=True)
        staged = self.scratch / path.name
        yield staged
        sync(staged)
        os.replace(staged, path)
        sync(path.parent)

    def write(self, path: Path, data: bytes) -> None:
        with self.replacing(path) as staged:
            staged.write_bytes(data)


def sync(path: Path) -> None:
    """Wait until a file's contents, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the savers of one folder take turns, where the file system has such locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # closing is not enough if a child was forked meanwhile
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """Turn the file system's errors into a `StorageError` that says what was being done."""
    try:
        yield
    except OpwrightError:
        raise
    except OSError as error:
        message = f"cannot {action}: {error.strerror or error}"
        raise StorageError(*filter(None, (error.errno, message))) from error


def as_path(path: object, what: str) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or "\0" in text:
        raise InvalidArgumentError(f"{what} must be a path, but is {path!r}")
    return Path(text)


def as_target(path: PathLike, what: str) -> Path:
    """A path to write to: it ends in a name, and its folder exists."""
    target = as_path(path, what)
    if not is_plain_name(os.path.basename(path)):
        raise InvalidArgumentError(f"{what} must end in a file name, but is {os.fspath(path)!r}")
    if not os.path.isdir(target.parent):
        raise InvalidArgumentError(f"{what} is {str(target)!r}, whose directory does not exist")
    return target


def is_plain_name(name: str) -> bool:
    """Whether `folder / name` lies directly in `folder`."""
    return name not in ("", ".", "..") and not {"/", "\\", "\0"} & set(name)
