"""The user's cache of compiled packs.

An entry is built under a lock and appears by one rename, so that it is whole or absent. Its
checksums are verified before each use, and a damaged one is built again.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..generator.digests import checksum
from ..runtime.core import FailedPreconditionError

_CHECKSUMS = "CHECKSUMS"
_KEPT_SECONDS = 30 * 24 * 3600  # since an entry's last use


def cache_folder() -> Path:
    """A folder that only this user can write to, since what it holds is run as code."""
    if chosen := os.environ.get("OPWRIGHT_CACHE_DIR"):
        root = Path(chosen).expanduser().absolute()
    elif sys.platform == "darwin":
        root = Path.home() / "Library/Caches/opwright"
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opwright"
    folder = root / f"packs-{os.getuid()}"
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise FailedPreconditionError(
            f"the cache {folder} cannot be created ({error.strerror}); set OPWRIGHT_CACHE_DIR"
        ) from None
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise FailedPreconditionError(
            f"the cache {folder} must be a folder that is yours and that nobody else can write "
            "to; remove it, or set OPWRIGHT_CACHE_DIR"
        )
    return folder


def entry(key: str, build: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `build` fills if need be."""
    folder = cache_folder() / key
    if not _is_whole(folder):
        with _locked(folder, fcntl.LOCK_EX):
            if not _is_whole(folder):  # whoever held the lock may have built it
                _build(folder, build)
        _prune(folder.parent)
    with suppress(OSError):  # a read-only cache still serves
        os.utime(folder)
    return folder


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    # A killed builder's compiler may still be writing to its folder, so each has its own.
    for abandoned in folder.parent.glob(f"{folder.name}.partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    partial = folder.with_suffix(f".partial-{os.urandom(4).hex()}")
    partial.mkdir()
    try:
        build(partial)
        files = sorted(path for path in partial.rglob("*") if path.is_file())
        lines = [f"{_checksum(path)} {path.relative_to(partial)}\n" for path in files]
        (partial / _CHECKSUMS).write_text(_sealed("".join(lines)))
        _remove(folder)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    try:
        text = (folder / _CHECKSUMS).read_text()
        listing = text.partition("\n")[2]
        pairs = (line.split(" ", 1) for line in listing.splitlines())
        return text == _sealed(listing) and all(_checksum(folder / b) == a for a, b in pairs)
    except (OSError, ValueError):
        return False


def _sealed(listing: str) -> str:
    """Under its own checksum, or a truncated list would vouch for the files that it still names."""
    return f"{checksum(listing.encode())}\n{listing}"


def _checksum(path: Path) -> str | None:
    return checksum(path.read_bytes())


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    # Sixteen lock files serve all entries, so that none ever has to be removed.
    with (folder.parent / f".lock-{folder.name[0]}").open("w") as lock:
        fcntl.flock(lock, mode)
        yield


def _prune(cache: Path) -> None:
    for folder in cache.glob("[!.]*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    _remove(folder)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
