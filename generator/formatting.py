"""black, for the Python that people will read. It is slow, so its results are cached."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import black

from .build import cache
from .digests import digest
from .emit.py_spelling import LINE_LENGTH
from .errors import FailedPreconditionError, OpwrightError

_MODE = black.Mode({black.mode.TargetVersion.PY311}, line_length=LINE_LENGTH)
_FILES_WORTH_PROCESSES = 24


def formatted(codes: Mapping[str, str], jobs: int) -> dict[str, str]:
    """Both are by path."""
    if jobs > 1 and len(codes) > _FILES_WORTH_PROCESSES:
        # Some containers have no semaphores, and so no pool.
        with suppress(OSError, NotImplementedError), ProcessPoolExecutor(jobs) as pool:
            texts = pool.map(_cached, codes, codes.values(), chunksize=4)
            return dict(zip(codes, texts, strict=True))
    return {path: _cached(path, code) for path, code in codes.items()}


def _cached(path: str, code: str) -> str:
    def build(folder: Path) -> None:
        (folder / "code").write_bytes(black.format_str(code, mode=_MODE).encode())

    key = digest(vars(black)["__version__"], _MODE.get_cache_key(), code)[:32]
    try:
        with suppress(FailedPreconditionError):  # the cache only saves time
            return (cache.entry(key, build) / "code").read_bytes().decode()
        return black.format_str(code, mode=_MODE)
    except ValueError as error:  # a user's template may write anything
        raise OpwrightError(f"cannot render {path}: {error}") from None
