"""Specs in, a generated package out, doing no work that an earlier run has done."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from .diagnostics import Report, Source
from .emit.page import Page, digest
from .errors import OpwrightError
from .output import MANIFEST, Changes, OutputFolder, checksum
from .spec.files import read_sources

if TYPE_CHECKING:
    from .analysis import OpTypes

MEMO = ".opwright-cache"

_PAGES_WORTH_PROCESSES = 24


def generate(
    specs: Path,
    folder: Path,
    *,
    docs: Path | None = None,
    jobs: int = 1,
    builtin_ops: OpTypes = tuple,
) -> Changes:
    """Brings `folder` up to date, and the reference in `docs`. The changes are relative to `folder`.

    If a spec has a mistake, raises `SpecError` and writes nothing.
    """
    report = Report()
    sources = read_sources(specs, report)
    outputs = _outputs(folder, docs)
    tools = generator_digest()
    inputs = digest(tools, [(source.name, source.text) for source in sources])
    memos = [_Memo(output) for output in outputs]
    if not report.count and all(memo.inputs == inputs and memo.is_intact() for memo in memos):
        return Changes()

    updates = []
    for memo, pages in zip(memos, _pages(sources, report, builtin_ops), strict=False):
        keys = {page.path: digest(tools, page) for page in pages}
        files = {path: data for path, key in keys.items() if (data := memo.reusable(path, key))}
        files |= _rendered([page for page in pages if page.path not in files], jobs)
        updates.append((memo, keys, files))
    changes = {}
    for memo, keys, files in updates:
        changes[memo.output.root] = memo.output.update(files)
        memo.save(inputs, keys)
    return _seen_from(folder, changes)


def outdated(
    specs: Path,
    folder: Path,
    *,
    docs: Path | None = None,
    jobs: int = 1,
    builtin_ops: OpTypes = tuple,
) -> Changes:
    """What `generate` would change, found by rendering everything."""
    report = Report()
    wanted = _pages(read_sources(specs, report), report, builtin_ops)
    changes = {
        output.root: output.changes(_rendered(pages, jobs))
        for output, pages in zip(_outputs(folder, docs), wanted, strict=False)
    }
    return _seen_from(folder, changes)


def generator_digest() -> str:
    """Changes whenever the same specs could give other text."""
    package = Path(__file__).absolute().parents[1]
    files = [*(package / "generator").rglob("*.py"), *(package / "templates").rglob("*.j2")]
    return digest(
        metadata.version("black"), [checksum(file.read_bytes()) for file in sorted(files)]
    )


def _outputs(folder: Path, docs: Path | None) -> list[OutputFolder]:
    if docs and docs.resolve() == folder.resolve():
        raise OpwrightError(f"{docs}: the reference needs a folder other than the package's")
    return [OutputFolder(root) for root in (folder, docs) if root]


def _seen_from(folder: Path, changes: Mapping[Path, Changes]) -> Changes:
    found = [(Path(os.path.relpath(root, folder)), each) for root, each in changes.items()]
    return Changes(
        tuple((root / path).as_posix() for root, each in found for path in each.written),
        tuple((root / path).as_posix() for root, each in found for path in each.removed),
    )


def _pages(sources: Sequence[Source], report: Report, builtin_ops: OpTypes) -> Iterator[list[Page]]:
    """The package's pages and then, if they are asked for, the reference's."""
    # Imported late: a run with nothing to do needs neither NumPy, PyYAML nor Jinja.
    from .analysis import analyse
    from .emit.pages import pack_pages
    from .emit.reference import reference_pages

    families = analyse(sources, report, builtin_ops)
    yield pack_pages(families)
    yield reference_pages(families)


def _rendered(pages: Sequence[Page], jobs: int) -> dict[str, bytes]:
    from .emit.render import render

    if jobs > 1 and len(pages) > _PAGES_WORTH_PROCESSES:
        from concurrent.futures import ProcessPoolExecutor

        with ProcessPoolExecutor(jobs) as pool:
            texts = list(pool.map(render, pages, chunksize=4))
    else:
        texts = [render(page) for page in pages]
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
