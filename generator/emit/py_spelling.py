"""Values, calls and prose as Python source."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable

LINE_LENGTH = 100


class Source(str):
    """Text that is already Python, which `literal` therefore leaves alone."""


def literal(value: object) -> str:
    if isinstance(value, Source):
        return value
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def always(value: object) -> Source:
    """A keyword's value that `call` keeps even when it is empty."""
    return Source(literal(value))


def call(function: str, *args: object, **keywords: object) -> Source:
    """A call, without the keywords that are None, False or empty."""
    given = (f"{k}={literal(v)}" for k, v in keywords.items() if v not in (None, False, ()))
    return Source(f"{function}({', '.join([*map(literal, args), *given])})")


def fill(text: str, indent: int, hanging: str = "") -> str:
    """One paragraph, wrapped for a docstring that is indented by `indent`."""
    return textwrap.fill(
        " ".join(text.split()),
        LINE_LENGTH - indent - len('"""'),
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def paragraphs(text: str, indent: int) -> list[str]:
    """Prose, wrapped. Lists and indented blocks keep their lines."""
    blocks = (block for block in re.split(r"\n\s*\n", text) if block.strip())
    return [b if re.search(r"^(\s|[-*] )", b, re.M) else fill(b, indent) for b in blocks]


def section(title: str, entries: Iterable[tuple[str, str]], indent: int) -> str:
    """A list such as "Args:", or nothing where no entry has a description."""
    lines = [fill(f"{name}: {doc}", indent + 4, "    ") for name, doc in entries if doc]
    return f"{title}:\n" + textwrap.indent("\n".join(lines), "    ") if lines else ""


def docstring(*blocks: str) -> str:
    """A literal that gives back exactly these paragraphs, whatever they hold."""
    text = "\n\n".join(block.rstrip() for block in blocks if block)
    escaped = "".join(c if c.isprintable() or c in "\n\\" else " " for c in text)
    escaped = re.sub(r'"(?=""|$)', r"\\" + '"', escaped.replace("\\", "\\\\"))
    return f'"""{escaped}\n"""' if "\n" in escaped else f'"""{escaped}"""'
