"""A folder of build products, each named by a hash of all that went into it."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..files import locked, scratch_folder
from .compiler import Compiler, prerequisites


class Unit(NamedTuple):
    """One compilation of one file. Its name is unique within a build."""

    name: str
    source: Path
    flags: tuple[str, ...]


@contextmanager
def open_cache(folder: Path, compiler: Compiler) -> Iterator[BuildCache]:
    """Take the cache in `folder`, waiting for any other build that holds it."""
    products = folder / "products"
    products.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        yield BuildCache(products, compiler)


class BuildCache:
    """Makes a product only if it is not there yet.

    Beside its object, a unit keeps `<name>.d`, the compiler's list of the files that it read, and
    `<name>.log`, its warnings. Products get their names only once they are whole, so an
    interrupted build loses nothing but the work in progress.
    """

    def __init__(self, folder: Path, compiler: Compiler) -> None:
        self.compiled: list[Unit] = []
        self._folder = folder
        self._compiler = compiler
        self._compiler_key = _hash(
            [
                *compiler.command,
                compiler.version,
                *compiler.compile_flags,
                *compiler.variables.values(),
            ]
        )
        self._opened_ns = time.time_ns()
        self._digests: dict[str, str] = {}
        self._used: set[str] = set()

    def derive(self, name: str, inputs: Iterable[Path], write: Callable[[Path], None]) -> Path:
        """The file that `write` makes from the content of `inputs`."""
        return self._produce(name, [self._digest(str(path)) for path in inputs], write)

    def compile(self, units: Sequence[Unit], *, strict: bool = False) -> dict[Unit, Path]:
        """Each unit's object. If `strict`, warnings are errors, those of earlier builds too."""
        objects = {unit: found for unit in units if (found := self._find_object(unit, strict))}
        # The largest go first, so that no core is left alone with a long unit at the end.
        missing = sorted((unit for unit in units if unit not in objects), key=_size, reverse=True)
        pool = ThreadPoolExecutor(_core_count())
        try:
            jobs = {pool.submit(self._compile, unit, strict): unit for unit in missing}
            for job in as_completed(jobs):
                objects[jobs[job]] = job.result()
        finally:
            pool.shutdown(cancel_futures=True)
        self.compiled += missing
        return {unit: objects[unit] for unit in units}

    def link(self, objects: Sequence[Path], destination: Path, *, is_extension: bool) -> None:
        """Bring the shared library at `destination` up to date."""
        library = self._produce(
            destination.name,
            [*(path.name for path in objects), *self._compiler.link_flags],
            lambda output: self._compiler.link(objects, output, is_extension=is_extension),
        )
        if destination.exists() and library.read_bytes() == destination.read_bytes():
            return
        # Writing into the old file would crash the processes that have it loaded.
        destination.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(destination.parent, ".link-") as staging:
            (staging / destination.name).touch(0o777)  # not every file system has chmod
            (staging / destination.name).write_bytes(library.read_bytes())
            os.replace(staging / destination.name, destination)

    def prune(self) -> None:
        """Delete every product that was not asked for since the cache was opened."""
        for name in set(os.listdir(self._folder)) - self._used:
            (self._folder / name).unlink()

    def _use(self, name: str) -> Path:
        self._used.add(name)
        return self._folder / name

    def _produce(self, name: str, key: Iterable[str], write: Callable[[Path], None]) -> Path:
        product = self._use(f"{_hash(key)}-{name}")
        if not product.exists():
            partial = self._folder / f"partial-{name}"
            write(partial)
            partial.replace(product)
        return product

    def _find_object(self, unit: Unit, strict: bool) -> Path | None:
        try:
            warned = self._use(f"{unit.name}.log").stat().st_size > 0
            name = self._object_name(unit)
        except FileNotFoundError:  # never compiled, or a header has gone
            return None
        if (strict and warned) or not (self._folder / name).exists():
            return None
        return self._use(name)

    def _compile(self, unit: Unit, strict: bool) -> Path:
        partial = self._folder / f"partial-{unit.name}.o"
        log = self._use(f"{unit.name}.log")
        log.unlink(missing_ok=True)  # until it is back, the list of files is not to be trusted
        flags = [*unit.flags, "-MMD", "-MT", "object", "-MF", str(self._use(f"{unit.name}.d"))]
        if strict:
            flags.append("-Werror")  # not in the key, since it changes no object
        warnings = self._compiler.compile(unit.source, partial, flags)
        sys.stderr.write(warnings)
        log.write_text(warnings, encoding="utf-8")
        return partial.replace(self._use(self._object_name(unit)))

    def _object_name(self, unit: Unit) -> str:
        headers = prerequisites(self._use(f"{unit.name}.d"))
        digests = map(self._digest, [str(unit.source), *headers])
        return f"{_hash([self._compiler_key, *unit.flags, *digests])}-{unit.name}.o"

    def _digest(self, path: str) -> str:
        if path not in self._digests:
            with open(path, "rb") as file:
                digest = hashlib.sha256(file.read()).hexdigest()
                changed_ns = os.fstat(file.fileno()).st_ctime_ns
            if changed_ns > self._opened_ns and Path(path).parent != self._folder:
                # Edited during this build, so the compiler may have read other text: trust nothing.
                digest += str(self._opened_ns)
            self._digests[path] = digest
        return self._digests[path]


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:20]


def _size(unit: Unit) -> int:
    files = (unit.source, unit.source.with_suffix(".inc"))
    return sum(file.stat().st_size for file in files if file.exists())


def _core_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
