"""The Python subset inside a spec: parsed with `ast`, never evaluated, traceable to its place."""

from __future__ import annotations

import ast
import copy
import keyword
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..diagnostics import Span, mistake
from .tree import Scalar
from .yaml_mistakes import NEEDS_BAR, NEEDS_QUOTES

MAX_CODE_DEPTH = 100

_LANGUAGE_KEYWORDS = frozenset({"if", "elif", "else", "and", "or", "not", "pass", "True", "False"})
_LOOP_HEADER = r"\bfor +(?!(?:if|else|and|or)\b)\w+ +in\b"  # whatever else `for` and `in` name


@dataclass(frozen=True)
class Code:
    """Statements, or one expression. Declared names in `tree` have their final spelling."""

    text: str
    tree: ast.Module = field(repr=False)
    origin: Scalar = field(repr=False)

    @property
    def expression(self) -> ast.expr:
        statement = self.tree.body[0]
        assert isinstance(statement, ast.Expr)
        return statement.value

    @property
    def one_line(self) -> str:
        return " ".join(self.text.split())

    @property
    def name_nodes(self) -> list[ast.Name]:
        """The names that it reads or writes, called ones aside, in order."""
        nodes = list(ast.walk(self.tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        return sorted(names, key=lambda name: (name.lineno, name.col_offset))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.id for name in self.name_nodes))

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> Span:
        start = _offset(self.origin.text, node.lineno, node.col_offset)
        end = _offset(self.origin.text, node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self.origin.span_of(start, end)

    def rewritten(self, transformer: ast.NodeTransformer) -> Code:
        tree = transformer.visit(copied(self.tree))
        unchanged = ast.dump(tree) == ast.dump(self.tree)
        return self if unchanged else replace(self, text=ast.unparse(tree), tree=tree)


def called_names(tree: ast.AST) -> set[str]:
    callees = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {callee.id for callee in callees if isinstance(callee, ast.Name)}


def copied(node: Any) -> Any:
    """`copy.deepcopy` would run out of stack in a long chain of `elif`s."""
    if isinstance(node, list):
        return list(map(copied, node))
    if not isinstance(node, ast.AST):
        return node
    twin = copy.copy(node)
    for name, value in ast.iter_fields(node):
        setattr(twin, name, copied(value))
    return twin


class Rename(ast.NodeTransformer):
    """Respells values. Called names are primitives or functions, and stay."""

    def __init__(self, spellings: Mapping[str, str]) -> None:
        self.spellings = spellings

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self.spellings.get(node.id, node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        return node


def parse_statements(scalar: Scalar, spellings: Mapping[str, str]) -> Code:
    """Parses `scalar`; `spellings` maps each way to write a declared name to the name."""
    # An input may be called `lambda`. In capitals it parses, and no column moves.
    hidden = sorted(set(filter(keyword.iskeyword, spellings)) - _LANGUAGE_KEYWORDS)
    text = scalar.text
    for word in hidden:
        pattern = rf"{_LOOP_HEADER}|(?<![\w'\"])(?P<name>{word})(?![\w'\"])"
        text = re.sub(pattern, lambda found: found[0].upper() if found["name"] else found[0], text)
    spellings = {**spellings, **{word.upper(): spellings[word] for word in hidden}}
    refuse_folded_comments(scalar, "#")
    code = Code(scalar.text.strip(), _parse(scalar, text), scalar)
    _refuse_mixed_case(code, spellings)
    return code.rewritten(Rename(spellings))


def refuse_folded_comments(scalar: Scalar, marker: str) -> None:
    """Without `|`, YAML joins lines, and a comment then swallows the code after it."""
    if scalar.style != "|":
        for comment in re.finditer(rf"(?m){marker}.*\S", scalar.text):
            span = scalar.span_of(*comment.span())
            if "\n" in span.source.text[span.start : span.end]:
                raise mistake(span, f"this comment would take in the next line; {NEEDS_BAR}")


def _refuse_mixed_case(code: Code, spellings: Mapping[str, str]) -> None:
    """Whoever writes both `Y` and `y` means two values, and would silently get one."""
    seen: dict[tuple[str, str], str] = {}
    for node in code.name_nodes:
        first = seen.setdefault((spellings.get(node.id, node.id), node.id.lower()), node.id)
        if first != node.id:
            raise mistake(code.span(node), same_name(node.id, first))


def same_name(one: str, other: str) -> str:
    return f"'{one}' and '{other}' are one name, since they differ only in case; rename one"


def parse_expression(scalar: Scalar, spellings: Mapping[str, str]) -> Code:
    code = parse_statements(scalar, spellings)
    if len(code.tree.body) != 1 or not isinstance(code.tree.body[0], ast.Expr):
        raise mistake(scalar.span, "expected one expression")
    return code


def _parse(scalar: Scalar, text: str) -> ast.Module:
    too_deep = mistake(scalar.span, f"the code nests more than {MAX_CODE_DEPTH} levels deep")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (RecursionError, MemoryError):
        raise too_deep from None
    except (SyntaxError, ValueError) as error:
        raise mistake(*_explain(scalar, error)) from None
    pending: list[tuple[ast.AST, float]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth >= MAX_CODE_DEPTH:
            raise too_deep
        for child in ast.iter_child_nodes(node):
            is_elif = isinstance(node, ast.If) and node.orelse == [child]
            pending.append((child, depth + (0.5 if is_elif else 1)))
    for value in (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)):
        if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
            raise mistake(scalar.span, "text in code cannot hold NUL, or half of a surrogate pair")
        if isinstance(value, int) and value.bit_length() > 1024:
            raise mistake(scalar.span, "an integer here is too large for any type")
    return tree


def _explain(scalar: Scalar, error: SyntaxError | ValueError) -> tuple[Span, str]:
    raw = scalar.span.source.text[scalar.span.start : scalar.span.end]
    if scalar.in_brackets and not scalar.style and raw.count("(") != raw.count(")"):
        return scalar.span, f'{NEEDS_QUOTES}, as in "max(a, b)"'
    if scalar.style != "|" and raw.strip().count("\n") > (scalar.style == ">"):
        return scalar.span, NEEDS_BAR
    if not isinstance(error, SyntaxError):
        return scalar.span, str(error)
    lines = scalar.text.split("\n")[: (error.lineno or 1) - 1]
    start = sum(len(line) + 1 for line in lines) + max((error.offset or 1) - 1, 0)
    return scalar.span_of(start, start + 1), error.msg


def _offset(text: str, line: int, utf8_column: int) -> int:
    lines = text.split("\n")
    column = len(lines[min(line, len(lines)) - 1].encode()[:utf8_column].decode(errors="ignore"))
    return sum(len(before) + 1 for before in lines[: line - 1]) + column
