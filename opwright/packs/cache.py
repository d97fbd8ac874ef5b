"""The user's cache of compiled packs.

An entry appears by one rename, so that it is whole or absent. Its checksums are verified before
each use, and a damaged one is built again. Locks only save work: nothing is wrong without them.
"""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..generator.digests import checksum
from ..runtime.core import FailedPreconditionError

_CHECKSUMS = "CHECKSUMS"
_KEPT_SECONDS = 30 * 24 * 3600  # since an entry's last use


def entry(key: str, build: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `build` fills if need be."""
    reasons = []
    for cache in _places():
        folder = cache / key
        try:
            _create_private(cache)
            if is_whole := _is_whole(folder):
                with suppress(OSError):  # a read-only cache still serves
                    os.utime(folder)
            else:
                _lock_file(folder).open("a").close()
        except OSError as error:
            reasons.append(f"the cache {cache} cannot be used ({error.strerror or error})")
            continue
        if not is_whole:
            _build(folder, build)
        return folder
    raise FailedPreconditionError(f"{'; '.join(reasons)}; set OPWRIGHT_CACHE_DIR to another folder")


def _places() -> Iterator[Path]:
    """The folder that was asked for; or the usual one, and then one for those without a home."""
    name = f"packs-{os.getuid()}"
    if chosen := os.environ.get("OPWRIGHT_CACHE_DIR"):
        yield Path(os.path.expanduser(chosen), name).absolute()
        return
    if sys.platform == "darwin":
        caches = os.path.expanduser("~/Library/Caches")
    else:
        caches = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    if os.path.isabs(caches):
        yield Path(caches, "opwright", name)
    import tempfile

    yield Path(tempfile.gettempdir(), f"opwright-{name}")


def _create_private(cache: Path) -> None:
    """Only this user may write there, since what it holds is run as code."""
    cache.parent.mkdir(0o700, parents=True, exist_ok=True)
    cache.mkdir(0o700, exist_ok=True)
    status = cache.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError("it must be a folder that is yours and that nobody else can write to")


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    from ..generator.files import locked, scratch_folder

    prefix = f"{folder.name}.partial-"
    try:
        with locked(_lock_file(folder)) as is_alone:
            if _is_whole(folder):  # whoever held the lock has built it
                return
            # A killed builder's compiler may still be writing to its folder, so each has its own.
            for abandoned in folder.parent.glob(f"{prefix}*") if is_alone else ():
                shutil.rmtree(abandoned, ignore_errors=True)
            with scratch_folder(folder.parent, prefix) as partial:
                build(partial)
                _seal(partial)
                _publish(partial, folder)
    except OSError as error:
        raise FailedPreconditionError(
            f"building a pack in {folder.parent} failed: {error}"
        ) from error
    for other in folder.parent.glob("[!.]*"):
        with suppress(OSError):
            if other != folder and other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                _remove(other)


def _publish(partial: Path, folder: Path) -> None:
    try:
        partial.rename(folder)
    except OSError:
        if not _is_whole(folder):  # or else another builder came first
            _remove(folder)
            partial.rename(folder)


def _seal(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    listing = "\0".join(f"{_checksum(path)} {path.relative_to(folder)}" for path in files)
    (folder / _CHECKSUMS).write_bytes(_sealed(os.fsencode(listing)))


def _is_whole(folder: Path) -> bool:
    try:
        data = (folder / _CHECKSUMS).read_bytes()
        listing = data.partition(b"\n")[2]
        pairs = (line.split(" ", 1) for line in os.fsdecode(listing).split("\0"))
        return data == _sealed(listing) and all(_checksum(folder / b) == a for a, b in pairs)
    except (OSError, ValueError):
        return False


def _sealed(listing: bytes) -> bytes:
    """Under its own checksum, or a truncated list would vouch for the files that it still names."""
    return f"{checksum(listing)}\n".encode() + listing


def _checksum(path: Path) -> str | None:
    return checksum(path.read_bytes())


def _lock_file(folder: Path) -> Path:
    """Sixteen serve all entries, so that none ever has to be removed."""
    return folder.parent / f".lock-{folder.name[0]}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
