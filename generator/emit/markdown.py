"""Prose and code as Markdown that shows exactly what the spec says."""

from __future__ import annotations

import re

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)")
# An underscore inside a word is never emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~${}#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)]|(?<!\d)[-+=:])")
_BULLET = re.compile(r"^[-*] +", re.M)


def text(prose: str, *, in_table: bool = False) -> str:
    """One line, in which only backticks keep their meaning."""
    prose = _printable(re.sub(r"\s*\n\s*", " ", prose)).strip()
    parts, position = [], 0
    for span in _CODE_SPAN.finditer(prose):
        parts.append(_escaped(prose[position : span.start()]))
        parts.append(span[0].replace("|", r"\|") if in_table else span[0])
        position = span.end()
    parts.append(_escaped(prose[position:]))
    return _BLOCK_START.sub(r"\1\\\2", "".join(parts))


def blocks(prose: str) -> list[str]:
    """Paragraphs. Lists stay lists, and indented blocks keep their lines."""
    found = []
    for block in re.split(r"\n\s*\n", prose):
        lead, *items = _BULLET.split(block)
        if re.search(r"^[ \t]", lead, re.M):
            found.append(fenced(lead.rstrip(), "text"))
        else:
            found.append(text(lead))
        found.append("\n".join(f"- {text(item)}" for item in items))
    return [block for block in found if block]


def code(source: str) -> str:
    """Inline code."""
    ticks = _more_backticks_than(source, 1)
    padding = " " if "`" in source else ""
    return f"{ticks}{padding}{source}{padding}{ticks}"


def fenced(source: str, language: str = "python") -> str:
    ticks = _more_backticks_than(source, 3)
    return f"{ticks}{language}\n{_printable(source)}\n{ticks}"


def _escaped(prose: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", re.sub(" +", " ", prose))


def _printable(prose: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in prose)


def _more_backticks_than(source: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", source))])
