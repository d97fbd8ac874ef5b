"""Compiling and linking only what has changed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..digests import digest
from .cache import Cache
from .compiler import Compiler, prerequisites
from .files import scratch_folder
from .toolchain import BuildError

_OBJECT, _WARNINGS = "unit.o", "warnings"


class Unit(NamedTuple):
    """One compilation of one file."""

    name: str
    source: Path
    flags: tuple[str, ...]


def compile_units(cache: Cache, compiler: Compiler, units: Sequence[Unit]) -> dict[Unit, Path]:
    """The object of each."""

    def build(unit: Unit, folder: Path) -> list[str]:
        rule = folder / "unit.d"
        flags = [*unit.flags, "-MMD", "-MT", "object", "-MF", str(rule)]
        warnings = compiler.compile(unit.source, folder / _OBJECT, flags)
        sys.stderr.write(warnings)
        (folder / _WARNINGS).write_text(warnings, encoding="utf-8")
        return prerequisites(rule)

    keys = {unit: f"{unit.name}-{digest(compiler, unit)[:20]}" for unit in units}
    # The largest go first, so that no core is left alone with a long unit at the end.
    missing = sorted((u for u in units if not cache.find(keys[u])), key=_size, reverse=True)
    _run_all([partial(cache.entry, keys[unit], partial(build, unit)) for unit in missing])
    return {unit: cache.folder / key / _OBJECT for unit, key in keys.items()}


def _run_all(jobs: Sequence[Callable[[], object]]) -> None:
    if len(jobs) < 2:
        for job in jobs:
            job()
        return
    # Not with this module: a fork waits for that, and would miss half of the hooks that this adds.
    from concurrent.futures import ThreadPoolExecutor, as_completed

    pool = ThreadPoolExecutor(_core_count())
    try:
        for future in as_completed(map(pool.submit, jobs)):
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def refuse_warnings(objects: Sequence[Path]) -> None:
    """Those that the compiler gave whenever it made them."""
    logs = (path.with_name(_WARNINGS).read_text(encoding="utf-8") for path in objects)
    if warnings := "".join(log for log in logs if "warning:" in log):
        raise BuildError("the compiler warns:", warnings)


def link(
    cache: Cache, compiler: Compiler, objects: Sequence[Path], library: Path, *, is_extension: bool
) -> None:
    """Bring the shared library up to date."""

    def build(folder: Path) -> Sequence[Path]:
        compiler.link(objects, folder / library.name, is_extension=is_extension)
        return objects

    key = f"{library.name}-{digest(compiler, objects)[:20]}"
    data = (cache.entry(key, build) / library.name).read_bytes()
    if library.exists() and library.read_bytes() == data:
        return
    # Writing into the old file would crash the processes that have it loaded.
    library.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(library.parent, ".link-") as staging:
        (staging / library.name).touch(0o777)  # not every file system has chmod
        (staging / library.name).write_bytes(data)
        os.replace(staging / library.name, library)


def _size(unit: Unit) -> int:
    files = (unit.source, unit.source.with_suffix(".inc"))
    return sum(file.stat().st_size for file in files if file.exists())


def _core_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
