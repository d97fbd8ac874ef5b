"""The C compiler's errors in `c` bodies, as diagnostics of their specs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .diagnostics import Report, Source, Span
from .emit.page import safe_file_name
from .toolchain import BuildError

_MESSAGE = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?(error|note): (.*)$", re.MULTILINE)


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
        report.raise_if_any()
        raise


def _span(source: Source, line: int, column: int) -> Span:
    lines = source.text.rstrip("\n").split("\n")
    line = min(line, len(lines))
    start = sum(len(before) + 1 for before in lines[: line - 1])
    start += min(column - 1, len(lines[line - 1]))
    word = re.match(r"\w+", source.text[start:])
    return Span(source, start, start + (word.end() if word else 1))
