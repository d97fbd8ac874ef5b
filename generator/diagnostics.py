"""Source positions, and mistakes in specs reported as a compiler would."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from .errors import OpwrightError

_SHOWN_COLUMNS = 160
_LISTED_NAMES = 40


@dataclass(frozen=True)
class Source:
    """A spec file."""

    path: str  # as the user would type it
    name: str  # relative to the pack, so that output does not depend on where the pack lies
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def line_text(self) -> str:
        return self.source.text[self.start - self.column + 1 :].partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.source.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under this span."""
        first = max(0, self.column - 1 - _SHOWN_COLUMNS // 2)
        line = self.line_text[first : first + _SHOWN_COLUMNS]
        line = "".join(char if char.isprintable() else " " for char in line)
        before = line[: self.column - 1 - first]
        marked = line[len(before) : len(before) + self.end - self.start]
        return f"{line}\n{' ' * _width(before)}{'^' * max(1, _width(marked))}"


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)


@dataclass(frozen=True)
class Diagnostic:
    """One mistake, and perhaps a second place that explains it."""

    span: Span
    message: str
    note: tuple[Span, str] | None = None
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        text = f"{self.span}: {self.severity}: {self.message}\n{self.span.excerpt()}"
        if self.note:
            span, remark = self.note
            text += f"\n{span}: note: {remark}\n{span.excerpt()}"
        return text


class SpecError(OpwrightError, ValueError):
    """Every mistake found in a set of specs, in `diagnostics`."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def mistake(span: Span, message: str, note: tuple[Span, str] | None = None) -> SpecError:
    """An error to raise, which abandons the work up to the nearest `Report.recover`."""
    return SpecError(Diagnostic(span, message, note))


class Report:
    """Collects mistakes, so that one run reports them all."""

    def __init__(self) -> None:
        # One message a place: each dtype and variant of an op meets the same mistake again.
        self._found: dict[tuple[str, int], Diagnostic] = {}
        self.count = 0

    def add(self, span: Span, message: str, note: tuple[Span, str] | None = None) -> None:
        self.count += 1
        self._found.setdefault((span.source.path, span.start), Diagnostic(span, message, note))

    @contextmanager
    def recover(self) -> Iterator[None]:
        """Records a `SpecError` raised in the block, and carries on after it."""
        try:
            yield
        except SpecError as error:
            for found in error.diagnostics:
                self.add(found.span, found.message, found.note)

    def raise_if_any(self) -> None:
        if self._found:
            raise SpecError(*(self._found[place] for place in sorted(self._found))) from None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with its correction if it is a typo."""
    from .suggestions import meant  # a cached load imports this module, and has no mistakes

    names = sorted(set(known))
    start = f"unknown {what} {name!r}"
    if close := meant(name, names, is_function=what in ("function", "op")):
        return f"{start}; did you mean '{close}'?"
    if 0 < len(names) <= _LISTED_NAMES:
        return f"{start}; expected one of {', '.join(names)}"
    return start
