"""Specs in, a generated package out."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .build import cache
from .digests import digest, generator_digest
from .emit.page import Page
from .errors import FailedPreconditionError, OpwrightError
from .output import Changes, OutputFolder
from .spec.files import Specs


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
    files = _files(specs, folder, settings)
    return _seen_from(folder, {output.root: output.update(each) for output, each in files})


def outdated(specs: Specs, folder: Path, settings: Settings = _DEFAULTS) -> Changes:
    """What `generate` would change."""
    files = _files(specs, folder, settings)
    return _seen_from(folder, {output.root: output.changes(each) for output, each in files})


def refresh(specs: Specs, folder: Path, settings: Settings = _DEFAULTS) -> Changes:
    """`generate`, unless the cache records that these inputs give the files that are there."""
    from importlib import metadata  # slow to import

    tools = generator_digest(settings.templates), settings.formats and metadata.version("black")

    def key() -> str:
        files = [output.checksums() for output in _outputs(folder, settings)]
        return digest(tools, specs.fingerprint, settings.defers_nests, files)[:32]

    if cache.has_entry(key()):
        return Changes()
    changes = generate(specs, folder, settings)
    with suppress(FailedPreconditionError):  # the cache only saves time
        cache.entry(key(), lambda _: None)
    return changes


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


def _files(
    specs: Specs, folder: Path, settings: Settings
) -> list[tuple[OutputFolder, dict[str, bytes]]]:
    outputs = zip(_outputs(folder, settings), _pages(specs, settings), strict=False)
    return [(output, _rendered(pages, settings)) for output, pages in outputs]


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


def _rendered(pages: list[Page], settings: Settings) -> dict[str, bytes]:
    from .emit.render import forget_templates, render

    if settings.templates:
        forget_templates()
    texts = {page.path: render(page, settings.templates, wraps=settings.formats) for page in pages}
    if settings.formats:
        from .formatting import formatted

        texts |= formatted({k: v for k, v in texts.items() if k.endswith(".py")}, settings.jobs)
    return {path: text.encode() for path, text in texts.items()}
