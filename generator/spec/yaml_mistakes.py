"""PyYAML's syntax errors, reworded to name the likely cause."""

from __future__ import annotations

import re

import yaml

from ..diagnostics import Source, Span, SpecError, mistake

NEEDS_BAR = "code of several lines needs '|' after its key, as in 'kernel: |'"
NEEDS_QUOTES = "inside {} or [], text with brackets or commas needs quotes"
BACKSLASH_ESCAPES = "inside double quotes a backslash starts an escape; use single quotes"

_PASTED_SPACE = re.compile(r"(?m)(^[ -]*|\w:)[\xa0\u3000]")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_ODD_START = re.compile(r"""[ -]*\w+: +(%|[-?](?= )|[|>](?=.*[a-z0])|['"\[](?=.*['"\]] +\w))""")
_COMMENT_IN_BRACES = re.compile(r" (#).*[]}]")
_SUBSCRIPT_SO_FAR = re.compile(r"[\[=] *\{ *[\w.]+ *$")
_CODE_WITHOUT_BAR = re.compile(r"(?P<indent>[ -]*)(kernel|c):(?! *\|)")


def explain_yaml_error(source: Source, error: yaml.YAMLError) -> SpecError:
    if isinstance(error, yaml.reader.ReaderError):
        span = Span(source, error.position, error.position + 1)
        return mistake(span, f"the character U+{error.character:04X} is not allowed in YAML")
    assert isinstance(error, yaml.MarkedYAMLError)
    mark = error.problem_mark or error.context_mark
    index = mark.index if mark else 0
    span = Span(source, index, index + 1)
    char = source.text[index : index + 1]
    problem, context = error.problem or "", error.context or ""
    if char == "\t":
        return mistake(span, "YAML does not allow a tab here; use spaces")
    two_lines = source.text.rfind("\n", 0, max(0, index - span.column)) + 1
    if pasted := _PASTED_SPACE.search(source.text, two_lines, index + 1):
        place = Span(source, pasted.end() - 1, pasted.end())
        return mistake(
            place, f"U+{ord(pasted[0][-1]):04X} is not a space to YAML; type a plain one"
        )
    if broken := _LINE_BREAK.search(source.text, two_lines, index + 1):
        place = Span(source, *broken.span())
        return mistake(place, f"U+{ord(broken[0]):04X} breaks the line to YAML; remove it")
    if span.line_text.startswith("```"):
        return mistake(span, "this is Markdown's fence, not YAML; remove it")
    if "flow" in context and char == "[":
        return mistake(span, f'{NEEDS_QUOTES}, as in "T[n]"')
    if "flow" in context and char and char in "?{:":
        return mistake(span, f"inside {{}} or [], text with '{char}' needs quotes")
    if "flow" in context and (comment := _COMMENT_IN_BRACES.search(source.text, two_lines, index)):
        return mistake(Span(source, *comment.span(1)), "text with ' #' needs quotes")
    if char and char in "`@" and "cannot start" in problem:
        return mistake(span, f"text that starts with {char!r} needs quotes around all of it")
    if context == "while scanning an alias":
        return mistake(span, "text that starts with '*' needs quotes around all of it")
    odd = _ODD_START.match(span.line_text)
    if odd and "flow" not in context and "escape" not in problem:
        return mistake(span, f"text that starts with {odd[1]!r} needs quotes around all of it")
    if char == ":" and _SUBSCRIPT_SO_FAR.search(span.line_text[: span.column - 1]):
        return mistake(
            span, "code with ': ' needs quotes, or '|' after its key and a line of its own"
        )
    if key := _enclosing_code_key(span):
        return mistake(key, NEEDS_BAR)
    if problem.startswith("mapping values are not allowed"):
        return mistake(span, "unexpected ':'; quote text that holds ': ', or check the indentation")
    if "escape" in problem:
        return mistake(span, BACKSLASH_ESCAPES)
    note = None
    if error.context_mark and error.context_mark.index != index:
        note = (Span(source, error.context_mark.index, error.context_mark.index + 1), context)
    return mistake(span, f"invalid YAML: {problem}", note)


def _enclosing_code_key(span: Span) -> Span | None:
    """The `kernel:` or `c:` without a bar whose value holds `span`, if there is one."""
    text = span.source.text
    start = span.start - span.column + 1
    indent = None
    while True:
        line = text[start:].partition("\n")[0]
        if line.strip():
            match = _CODE_WITHOUT_BAR.match(line)
            if match and (indent is None or len(match["indent"]) < indent):
                return Span(span.source, start + match.end("indent"), start + match.end())
            own = len(line) - len(line.lstrip(" -"))
            indent = own if indent is None else min(indent, own)
        if start == 0:
            return None
        start = text.rfind("\n", 0, start - 1) + 1
