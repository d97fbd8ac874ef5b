"""The cache of whatever is slow to build: packs, kernels, objects and formatted code.

An entry appears by one rename, so that it is whole or absent. Its checksums are verified before
each use, and a damaged one is built again. Locks only save work: nothing is wrong without them.
"""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from ..digests import checksum
from ..errors import FailedPreconditionError
from .files import locked, scratch_folder

# Fills a folder. It may return other files that it read: the entry lasts until one of them changes.
Build: TypeAlias = Callable[[Path], Iterable[str | Path] | None]

_CHECKSUMS = "CHECKSUMS"
_DAY = 24 * 3600
_KEPT_SECONDS = 30 * _DAY  # since an entry's last use


def entry(key: str, build: Build) -> Path:
    """The folder for `key` in the user's cache, which `build` fills if need be."""
    reasons = []
    for place in _places():
        cache = Cache(place)
        try:
            _create_private(place)
            if found := cache.find(key):
                return found
            cache.lock_file(key).touch()
        except OSError as error:
            reasons.append(f"the cache {place} cannot be used ({error.strerror or error})")
            continue
        return cache.entry(key, build)
    raise FailedPreconditionError(f"{'; '.join(reasons)}; set OPWRIGHT_CACHE_DIR to another folder")


def has_entry(key: str) -> bool:
    return any(Cache(place).find(key) for place in _places() if _is_private(place))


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
    cache.parent.mkdir(0o700, parents=True, exist_ok=True)
    cache.mkdir(0o700, exist_ok=True)
    if not _is_private(cache):
        raise PermissionError("it must be a folder that is yours and that nobody else can write to")


def _is_private(cache: Path) -> bool:
    """Only this user may write there, since what it holds is run as code."""
    if os.path.islink(cache) or not os.path.isdir(cache):
        return False
    status = cache.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


class Cache:
    """The entries in one folder, for the length of one build."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.built: list[str] = []  # the keys that it did not find
        self._known: dict[str, str] = {}  # checksums, since many entries have the same inputs

    def find(self, key: str) -> Path | None:
        folder = self.folder / key
        try:
            data = (folder / _CHECKSUMS).read_bytes()
            listing = data.partition(b"\n")[2]
            if data != _sealed(listing):
                return None
            for line in os.fsdecode(listing).split("\0") if listing else ():
                expected, _, path = line.partition(" ")
                path = os.path.join(folder, path)  # an input's is absolute
                if self._known.get(path) != expected and _checksum(path) != expected:
                    return None
                self._known[path] = expected
        except OSError:
            return None
        with suppress(OSError):  # a read-only cache still serves
            os.utime(folder)
        return folder

    def entry(self, key: str, build: Build) -> Path:
        if found := self.find(key):
            return found
        try:
            with locked(self.lock_file(key)) as is_alone:
                if not self.find(key):  # or else whoever held the lock has built it
                    self._build(key, build, is_alone)
                self.lock_file(key).unlink(missing_ok=True)
        except OSError as error:
            raise FailedPreconditionError(f"building in {self.folder} failed: {error}") from error
        with suppress(OSError):
            self._expire()
        return self.folder / key

    def lock_file(self, key: str) -> Path:
        return self.folder / f".{key}.lock"

    def _build(self, key: str, build: Build, is_alone: bool) -> None:
        # A killed builder's compiler may still be writing to its folder, so each has its own.
        prefix = f"{key}.partial-"
        for name in os.listdir(self.folder) if is_alone else ():
            if name.startswith(prefix):
                shutil.rmtree(self.folder / name, ignore_errors=True)
        with scratch_folder(self.folder, prefix) as partial:
            start_ns = time.time_ns()
            _seal(partial, build(partial) or (), start_ns)
            try:
                partial.rename(self.folder / key)
            except OSError:
                if not self.find(key):  # or else another builder came first
                    _remove(self.folder / key)
                    partial.rename(self.folder / key)
        self.built.append(key)
        self._known.clear()  # this entry may be an input of others

    def _expire(self) -> None:
        """At most once a day, since it looks at every entry."""
        mark = self.folder / ".expired"
        if mark.exists() and mark.stat().st_mtime > time.time() - _DAY:
            return
        mark.touch()
        for each in self.folder.iterdir():
            with suppress(OSError):
                if each.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    _remove(each)


def _seal(folder: Path, inputs: Iterable[str | Path], start_ns: int) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    lines = [f"{_checksum(path)} {path.relative_to(folder)}" for path in files]
    for path in (Path(each).absolute() for each in inputs):
        now = _checksum(path)
        # If it was edited during the build, the build may have read other text.
        lines.append(f"{now if path.stat().st_ctime_ns <= start_ns else 'edited'} {path}")
    (folder / _CHECKSUMS).write_bytes(_sealed(os.fsencode("\0".join(lines))))


def _sealed(listing: bytes) -> bytes:
    """Under its own checksum, or a truncated list would vouch for the files that it still names."""
    return f"{checksum(listing)}\n".encode() + listing


def _checksum(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return str(checksum(file.read()))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
