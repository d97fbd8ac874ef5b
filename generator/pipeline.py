"""Specs in, a generated package out, doing no work that an earlier run has done."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .digests import checksum, digest, generator_digest
from .emit.page import Page
from .errors import OpwrightError
from .output import MANIFEST, Changes, OutputFolder
from .spec.files import Specs

MEMO = ".opwright-cache"

_PAGES_WORTH_PROCESSES = 24


class Settings(NamedTuple):
    docs: Path | None = None  # where the Markdown reference goes
    templates: Path | None = None  # a folder that overrides templates, or adds to them
    jobs: int = 1
    builtin_ops: Callable[[], Collection[str]] = tuple  # what gradients may call
    formats: bool = True  # with black, which is slow: for code that people will read
    defers_nests: bool = False  # to a file for each instance, outside the package's library


_DEFAULTS = Settings()


def generate(specs: Specs, folder: Path, settings: Settings = _DEFAULTS) -> Changes:
    """Brings `folder` up to date. If a spec has a mistake, raises `SpecError` and writes nothing."""
    tools = digest(generator_digest(settings.templates), settings.formats and _black_version())
    inputs = digest(tools, specs.fingerprint, settings.defers_nests)
    memos = [_Memo(output) for output in _outputs(folder, settings)]
    if not specs.unreadable and all(memo.inputs == inputs and memo.is_intact() for memo in memos):
        return Changes()

    updates = []
    for memo, pages in zip(memos, _pages(specs, settings), strict=False):
        keys = {page.path: digest(tools, page) for page in pages}
        files = {path: data for path, key in keys.items() if (data := memo.reusable(path, key))}
        files |= _rendered([page for page in pages if page.path not in files], settings)
        updates.append((memo, keys, files))
    changes = {}
    for memo, keys, files in updates:
        changes[memo.output.root] = memo.output.update(files)
        memo.save(inputs, keys)
    return _seen_from(folder, changes)


def outdated(specs: Specs, folder: Path, settings: Settings = _DEFAULTS) -> Changes:
    """What `generate` would change, found by rendering everything."""
    changes = {
        output.root: output.changes(_rendered(pages, settings))
        for output, pages in zip(_outputs(folder, settings), _pages(specs, settings), strict=False)
    }
    return _seen_from(folder, changes)


def _black_version() -> str:
    from importlib import metadata  # slow to import

    return metadata.version("black")


def _outputs(folder: Path, settings: Settings) -> list[OutputFolder]:
    if settings.docs and settings.docs.resolve() == folder.resolve():
        raise OpwrightError(f"{folder}: the reference needs a folder other than the package's")
    return [OutputFolder(root) for root in (folder, settings.docs) if root]


def _seen_from(folder: Path, changes: Mapping[Path, Changes]) -> Changes:
    found = [(Path(os.path.relpath(root, folder)), each) for root, each in changes.items()]
    return Changes(
        tuple((root / path).as_posix() for root, each in found for path in each.written),
        tuple((root / path).as_posix() for root, each in found for path in each.removed),
    )


def _pages(specs: Specs, settings: Settings) -> Iterator[list[Page]]:
    """The package's pages and then, if they are asked for, the reference's."""
    # Imported late: a run with nothing to do needs neither NumPy, PyYAML nor Jinja.
    from .analysis import analyse
    from .emit.added import with_added_pages
    from .emit.pages import pack_pages
    from .emit.reference import reference_pages

    families = analyse(specs, settings.builtin_ops)
    pages = pack_pages(families, defers_nests=settings.defers_nests)
    yield with_added_pages(pages, families, settings.templates)
    yield reference_pages(families)


def _rendered(pages: Sequence[Page], settings: Settings) -> dict[str, bytes]:
    from .emit.render import forget_templates, render

    if settings.templates:
        forget_templates()
    render_one = partial(render, templates=settings.templates, formats=settings.formats)
    texts = None
    if settings.jobs > 1 and len(pages) > _PAGES_WORTH_PROCESSES:
        from concurrent.futures import ProcessPoolExecutor

        # Some containers have no semaphores, and so no pool.
        with suppress(OSError, NotImplementedError), ProcessPoolExecutor(settings.jobs) as pool:
            texts = list(pool.map(render_one, pages, chunksize=4))
    texts = texts or [render_one(page) for page in pages]
    return {page.path: text.encode() for page, text in zip(pages, texts, strict=True)}


class _Memo:
    """What the last run was given and what it wrote. A damaged memo is an empty one."""

    def __init__(self, output: OutputFolder) -> None:
        self.output = output
        try:
            saved = json.loads(output.read(MEMO) or b"")
            self.inputs: str | None = saved["inputs"]
            self.keys: dict[str, str] = dict(saved["keys"])
            self.checksums: dict[str, str] = dict(saved["checksums"])
        except (ValueError, KeyError, TypeError):
            self.inputs, self.keys, self.checksums = None, {}, {}

    def is_intact(self) -> bool:
        return all(
            checksum(self.output.read(path)) == sum_ for path, sum_ in self.checksums.items()
        )

    def reusable(self, path: str, key: str) -> bytes | None:
        data = self.output.read(path) if self.keys.get(path) == key else None
        return data if checksum(data) == self.checksums.get(path) else None

    def save(self, inputs: str, keys: dict[str, str]) -> None:
        checksums = {path: checksum(self.output.read(path)) for path in (*keys, MANIFEST)}
        text = json.dumps({"inputs": inputs, "keys": keys, "checksums": checksums}, sort_keys=True)
        (self.output.root / MEMO).write_text(text)
