"""YAML as a tree whose nodes know their place, with YAML 1.2's scalars."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import yaml

from ..diagnostics import Report, Source, Span, mistake
from .yaml_mistakes import BACKSLASH_ESCAPES, explain_yaml_error

MAX_DEPTH = 32
MAX_NODES = 200_000  # in one file, counting each alias as a copy

Value: TypeAlias = bool | int | float | str | None

_WORDS: dict[str, Value] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,400}")
_BASED_INTEGER = re.compile(r"0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NON_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


@dataclass(frozen=True)
class Scalar:
    span: Span
    text: str
    style: str | None  # None for plain, else one of ' " | >
    in_brackets: bool

    @property
    def value(self) -> Value:
        text = self.text
        if self.style:
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        if _BASED_INTEGER.fullmatch(text):
            return int(text, 0)
        if _FLOAT.fullmatch(text):
            return float(text)
        if _NON_FINITE.fullmatch(text):
            return float(text.replace(".", ""))
        return _WORDS.get(text, text)

    def span_of(self, start: int, end: int) -> Span:
        """Where `text[start:end]` lies in the file, past quotes, indentation and folding."""
        raw = self.span.source.text
        cursor = self.span.start
        if self.style in ("|", ">"):
            cursor = raw.find("\n", cursor) + 1
        elif raw.startswith("&", cursor):
            cursor = raw.find(" ", cursor) + 1
        first = None
        for index, char in enumerate(self.text[: max(end, start + 1)]):
            found = -1 if char.isspace() else raw.find(char, cursor, self.span.end)
            if found >= 0:
                cursor = found + 1
                if first is None and index >= start:
                    first = found
        first = cursor if first is None else first
        return Span(self.span.source, first, max(cursor, first + 1))


@dataclass(frozen=True)
class Sequence:
    span: Span
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Mapping:
    span: Span
    pairs: tuple[tuple[Scalar, Node], ...]


Node: TypeAlias = Scalar | Sequence | Mapping


def parse_documents(source: Source, report: Report) -> list[Node]:
    """The documents of a file. Raises `SpecError` where the rest of it cannot be read."""
    return list(_Composer(source, report).documents())


class _Loader(yaml.BaseLoader):
    """As in YAML 1.2, a '?' does not end a plain scalar inside {} or []."""

    _in_plain = False

    def scan_plain(self) -> Any:
        self._in_plain = True
        token = super().scan_plain()
        self._in_plain = False
        return token

    def peek(self, index: int = 0) -> str:
        char: str = self.buffer[self.pointer + index]  # a `str` is read whole
        return "_" if char == "?" and self._in_plain else char


def _events(source: Source) -> Iterator[Any]:
    try:
        loader: Any = _Loader(source.text)
        while loader.check_event():
            yield loader.get_event()
    except yaml.YAMLError as error:
        raise explain_yaml_error(source, error) from None
    except (ValueError, OverflowError):  # PyYAML hands any number to `chr`
        span = Span(source, loader.index, loader.index + 1)
        raise mistake(span, f"this number is out of range; {BACKSLASH_ESCAPES}") from None


def _characters(text: str, span: Span) -> str:
    """JSON writes a character beyond U+FFFF as two escapes, which PyYAML leaves apart."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise mistake(
            span, f"the text holds half of a surrogate pair; {BACKSLASH_ESCAPES}"
        ) from None


class _Composer:
    """Builds nodes from PyYAML's events, so that limits apply while the file is being read."""

    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        self.events = _events(source)
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its size and its height
        self.size = 0
        self.deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self.node(next(self.events), 0, in_brackets=False)

    def node(self, event: Any, depth: int, *, in_brackets: bool) -> Node:
        span = Span(self.source, event.start_mark.index, event.end_mark.index)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise mistake(span, f"no anchor '&{event.anchor}' is complete before this alias")
            node, size, height = self.anchors[str(event.anchor)]
            self.count(span, size, depth + height)
            return node
        if event.tag:
            raise mistake(span, "YAML tags are not used in specs; quote text that starts with '!'")
        size_before, deepest_before, self.deepest = self.size, self.deepest, 0
        self.count(span, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = Scalar(span, _characters(event.value, span), event.style, in_brackets)
        else:
            children = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                children.append(self.node(child, depth + 1, in_brackets=bool(event.flow_style)))
            if isinstance(event, yaml.SequenceStartEvent):
                node = Sequence(span, tuple(children))
            else:
                node = Mapping(span, self.pairs(children))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.size - size_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return node

    def count(self, span: Span, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise mistake(span, f"the file nests more than {MAX_DEPTH} levels deep")
        if self.size > MAX_NODES:
            raise mistake(span, f"the file holds more than {MAX_NODES:,} values, aliases expanded")

    def pairs(self, children: list[Node]) -> tuple[tuple[Scalar, Node], ...]:
        """Pairs in written order, where a key of the mapping's own beats a merged one."""
        pairs: dict[str, tuple[Scalar, Node]] = {}
        own: dict[str, Scalar] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self.report.add(key.span, "a key must be a name; quote text that starts with '{'")
            elif key.text == "<<" and not key.style:
                for merged in value.items if isinstance(value, Sequence) else (value,):
                    if not isinstance(merged, Mapping):
                        raise mistake(key.span, "'<<' merges a mapping or a list of mappings")
                    for pair in merged.pairs:
                        pairs.setdefault(pair[0].text, pair)
            elif key.text in own:
                first = (own[key.text].span, "first given here")
                self.report.add(key.span, f"repeated key '{key.text}'", first)
            else:
                own[key.text] = key
                pairs[key.text] = (key, value)
        return tuple(pairs.values())
