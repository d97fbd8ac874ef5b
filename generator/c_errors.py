"""The C compiler's errors in `c` bodies, as diagnostics of their specs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .build.files import scratch_folder
from .build.toolchain import BuildError
from .diagnostics import Report, Source, Span
from .emit.page import Page, safe_file_name
from .spec.files import Specs

_MESSAGE = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?(error|note): (.*)$", re.MULTILINE)
# As GNU ld and gold, lld and mold, and Apple's linker say it.
_UNLINKED = re.compile(r"undefined (?:reference to [`']|symbol: )(\w+)|\"_(\w+)\", referenced from")


@contextmanager
def blaming(sources: Iterable[Source]) -> Iterator[None]:
    """Turns a `BuildError` in the block into a `SpecError`, if it points into `sources`."""
    try:
        yield
    except BuildError as error:
        by_name = {safe_file_name(source.name): source for source in sources}
        report = Report()
        unplaced = None
        for file, line, column, kind, text in _MESSAGE.findall(error.output):
            # An error inside a macro of ours is followed by a note that says where it was used.
            unplaced = text if kind == "error" else unplaced
            if unplaced and file in by_name:
                report.add(_span(by_name[file], int(line), int(column)), f"in the C: {unplaced}")
                unplaced = None
        for symbol in dict.fromkeys(map("".join, _UNLINKED.findall(error.output))):
            for source in by_name.values():
                if use := re.search(rf"\b{symbol}\b(?!:)", source.text):
                    report.add(
                        Span(source, *use.span()),
                        f"in the C: nothing defines '{symbol}'; define it in 'helpers', or name "
                        "its library in LDFLAGS",
                    )
        report.raise_if_any()
        raise


def _span(source: Source, line: int, column: int) -> Span:
    lines = source.text.rstrip("\n").split("\n")
    line = min(line, len(lines))
    start = sum(len(before) + 1 for before in lines[: line - 1])
    start += min(column - 1, len(lines[line - 1]))
    word = re.match(r"\w+", source.text[start:])
    return Span(source, start, start + (word.end() if word else 1))


def check_c_bodies(specs: Specs, pages: Sequence[Page], folder: Path) -> bool:
    """Has the compiler read the `c` bodies, without building them. False without a compiler."""
    from .build.compiler import Compiler
    from .build.targets import check_syntax

    stems = [page.path.removesuffix(".inc") for page in pages if page.path.endswith(".inc")]
    if not stems:
        return True
    try:
        compiler = Compiler.find().including(folder)
    except BuildError:
        return False
    with scratch_folder() as package, blaming(specs.sources):
        write_c(pages, package)
        check_syntax(compiler, [package / f"{stem}.c" for stem in sorted(stems)])
    return True


def write_c(pages: Iterable[Page], package: Path) -> None:
    """Only a package's C, which is much quicker to render than its Python."""
    from .emit.render import render

    (package / "kernels").mkdir()
    for page in pages:
        if page.path.startswith("kernels/"):
            (package / page.path).write_text(render(page), encoding="utf-8")
