"""Reading one YAML node as the kind of thing that the format expects there."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ..diagnostics import Report, Span, mistake, unknown
from ..names import pascal_case
from .tree import Mapping, Node, Scalar, Sequence
from .yaml_mistakes import BACKSLASH_ESCAPES, NEEDS_QUOTES

MAX_NAME_LENGTH = 100

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
PREFIXED = re.compile(r"[A-Z]\w*(>[A-Z]\w*)+", re.ASCII)  # as in TensorFlow's Addons>Gelu
TARGET = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", re.ASCII)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f]")


def is_empty(node: Node | None) -> bool:
    return node is None or (isinstance(node, Scalar) and node.value is None)


def has_nothing(node: Node | None) -> bool:
    """Where several things may be listed, `[]` and `{}` both say that there are none."""
    if isinstance(node, Sequence):
        return not node.items
    return not node.pairs if isinstance(node, Mapping) else is_empty(node)


def describe(node: Node) -> str:
    if isinstance(node, Scalar):
        return "nothing" if is_empty(node) else repr(node.text[:40])
    return "a list" if isinstance(node, Sequence) else "a mapping"


def scalar(node: Node, expected: str) -> Scalar:
    if not isinstance(node, Scalar) or not node.text.strip():
        hint = (
            "; quote text that holds ': ' or starts with '{'" if isinstance(node, Mapping) else ""
        )
        raise mistake(node.span, f"expected {expected}, found {describe(node)}{hint}")
    if found := _UNPRINTABLE.search(node.text):
        message = f"the text holds the control character U+{ord(found[0]):04X}"
        raise mistake(node.span, f"{message}; {BACKSLASH_ESCAPES}")
    return node


def prose(node: Node | None) -> str:
    return "" if node is None or is_empty(node) else scalar(node, "text").text.strip()


def name(node: Node, what: str) -> str:
    text = scalar(node, f"the name of {what}").text
    if not NAME.fullmatch(text):
        raise mistake(
            node.span,
            f"{text[:40]!r} cannot name {what}: "
            "use ASCII letters, digits and '_', starting with a letter",
        )
    if len(text) > MAX_NAME_LENGTH:
        raise mistake(node.span, f"a name has at most {MAX_NAME_LENGTH} characters")
    return text


def capitalised_name(node: Node, what: str) -> str:
    text = name(node, what)
    if not text[0].isupper():
        raise mistake(
            node.span, f"the name of {what} starts with a capital letter: '{pascal_case(text)}'"
        )
    return text


def word(node: Node, what: str, known: Collection[str]) -> str:
    text = scalar(node, f"a {what}").text
    if text not in known:
        raise mistake(node.span, unknown(what, text, known))
    return text


def is_target(node: Node) -> bool:
    return isinstance(node, Scalar) and bool(TARGET.fullmatch(node.text))


def target(node: Node) -> str:
    """A host function, as "module:function"."""
    if not is_target(node):
        raise mistake(node.span, f"expected 'module:function', found {describe(node)}")
    return scalar(node, "a function").text


def items(node: Node | None) -> tuple[Node, ...]:
    """The items of a list, where a lone item needs no brackets."""
    if node is None or has_nothing(node):
        return ()
    return node.items if isinstance(node, Sequence) else (node,)


def pairs(node: Node | None, expected: str) -> tuple[tuple[Scalar, Node], ...]:
    if node is None or has_nothing(node):
        return ()
    if not isinstance(node, Mapping):
        raise mistake(node.span, f"expected {expected}, found {describe(node)}")
    for key, value in node.pairs:
        if key.in_brackets and is_empty(value) and value.span.start == key.span.end:
            advice = "put a space after ':'" if ":" in key.text else NEEDS_QUOTES
            raise mistake(key.span, f"'{key.text}' has no value; {advice}")
    return node.pairs


def record(node: Node, what: str, known: Collection[str], report: Report) -> dict[str, Node]:
    """A mapping with fixed keys. Unknown ones are reported and left out."""
    found = {}
    for key, value in pairs(node, f"a mapping for {what}"):
        if key.text in known:
            found[key.text] = value
        else:
            report.add(key.span, unknown("key", key.text, known))
    return found


def required(fields: dict[str, Node], key: str, owner: str, span: Span) -> Node:
    if key not in fields:
        raise mistake(span, f"{owner} needs '{key}'")
    return fields[key]


def literal(node: Node) -> Any:
    """A number, word or nested list of them. Lists come back as tuples."""
    if isinstance(node, Mapping):
        raise mistake(node.span, "expected a value or a list, found a mapping")
    if isinstance(node, Sequence):
        return tuple(literal(item) for item in node.items)
    if not node.style and re.fullmatch(r"[-+]?inf|nan", node.text):
        return float(node.text)
    return node.value
