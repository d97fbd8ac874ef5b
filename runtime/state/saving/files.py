"""Durable writes, and the names of the files that a save makes."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from ...core import InvalidArgumentError, OpwrightError

PathLike: TypeAlias = str | os.PathLike[str]

# All that `Draft` names. Nothing else is ever tidied away.
DRAFTED = re.compile(
    r"(?P<prefix>.+)\.ow-(?P<token>[0-9a-f]{16})\.(?P<part>\d{5,}\.safetensors|graph\.json|tmp)",
    re.DOTALL,
)
_UNSUPPORTED = {
    *(errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL),
    *(errno.EPERM, errno.EACCES, errno.EBADF, errno.ENOLCK),
}
_locks: set[int] = set()  # the descriptors of the folders that this process has locked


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


@contextmanager
def if_supported() -> Iterator[None]:
    """Go without a call that the file system lacks, as network and container ones may."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync(path: Path) -> None:
    """Wait until a file's contents, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with if_supported():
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
    _locks.add(descriptor)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        if descriptor in _locks:
            _locks.remove(descriptor)
            with suppress(OSError):  # closing is not enough if C forked a child meanwhile
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _close_locks() -> None:
    """A forked child would hold its parent's locks even after the parent was killed."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_close_locks)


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
    text = os.fsdecode(text) if isinstance(text, bytes) else text
    if not isinstance(text, str) or "\0" in text:
        raise InvalidArgumentError(f"{what} must be a path, but is {path!r}")
    return Path(text)


def as_target(path: PathLike, what: str) -> Path:
    """A path to write to: it ends in a name, and its folder exists."""
    target = as_path(path, what)
    if not is_plain_name(os.path.basename(os.fsdecode(path))):
        raise InvalidArgumentError(
            f"{what} must end in a file name, with no backslash, but is {os.fspath(path)!r}"
        )
    if not os.path.isdir(target.parent):
        raise InvalidArgumentError(f"{what} is {str(target)!r}, whose directory does not exist")
    return target


def is_plain_name(name: str) -> bool:
    """Whether `folder / name` lies directly in `folder`."""
    return name not in ("", ".", "..") and not {"/", "\\", "\0"} & set(name)
