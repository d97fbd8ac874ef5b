"""Long lines of C, broken where a person would break them."""

from __future__ import annotations

import re
import textwrap

_WIDTH = 100
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|[][(){}]|[,;] | (?:[?:=]|&&|\|\||[-+*/&|]) ')
# Within one pair of brackets, the loosest operator goes first.
_LOOSENESS = {";": 0, ",": 1, "?": 2, ":": 2, "||": 3, "|": 3, "&&": 4, "&": 4, "+": 5, "-": 5}
_TIGHTEST = 6


def wrapped(code: str) -> str:
    return "\n".join(piece for line in code.split("\n") for piece in _pieces(line))


def _pieces(line: str) -> list[str]:
    if len(line) <= _WIDTH or line.startswith("#"):
        return [line]
    indent = line[: len(line) - len(line.lstrip())]
    if line.lstrip().startswith("/*"):
        width = max(_WIDTH, len(indent) + _WIDTH // 2)
        return textwrap.wrap(
            line,
            width,
            subsequent_indent=f"{indent}   ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    breaks, pieces, start, margin = _breaks(line), [], 0, ""
    while len(margin) + len(line) - start > _WIDTH:
        end = start + _WIDTH - len(margin)
        # A break in the first third of the room would leave a stub.
        first = (2 * max(start, len(indent)) + end) // 3
        fitting = [(rank, -at) for at, rank in breaks.items() if max(first, start) < at <= end]
        at = -min(fitting)[1] if fitting else next((at for at in breaks if at > end), 0)
        if not at or at <= start:
            break
        pieces.append(margin + line[start:at])
        start, margin = at + 1, indent + "    "
    return [*pieces, margin + line[start:]]


def _breaks(line: str) -> dict[int, tuple[int, int]]:
    """The spaces that may become line breaks, each with a rank. The lowest is the best."""
    found, depth = {}, 0
    for token in _TOKEN.finditer(line):
        symbol = token[0].strip()
        depth += (symbol in ("(", "[", "{")) - (symbol in (")", "]", "}"))
        if token[0].endswith(" "):
            at = token.start() if symbol in "?:" else token.end() - 1
            found[at] = depth, _LOOSENESS.get(symbol, _TIGHTEST)
    return found
