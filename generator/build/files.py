"""Locks and scratch folders that a forked child leaves alone."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

_held: set[FileIO] = set()


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Hold the lock file `path`. Gives False, and goes on, where the lock cannot be had."""
    with FileIO(path, "a") as file:
        _held.add(file)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            is_held = True
        except OSError:  # many network and container file systems have no locks
            is_held = False
        try:
            yield is_held
        finally:
            _held.discard(file)
            with suppress(OSError, ValueError):  # for a child that C forked, which runs no hook
                fcntl.flock(file, fcntl.LOCK_UN)


def _close_inherited() -> None:
    """A child's copy of the file would keep it locked, even after the parent's death."""
    while _held:
        _held.pop().close()


os.register_at_fork(after_in_child=_close_inherited)


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "opwright-") -> Iterator[Path]:
    """A `TemporaryDirectory` would be deleted by the first forked child that exits."""
    import tempfile  # slow to import, and a cached pack needs none

    folder = tempfile.mkdtemp(prefix=prefix, dir=parent)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
