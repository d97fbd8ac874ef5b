"""Nodes as C: types, literals, expressions and the statements that name them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from ..ir.dtypes import BOOL, FLOAT32, INT64, STRING, DType
from ..ir.nodes import CONST, CONVERT, READ, SELECT, Node, reachable
from ..ir.primitives import PRIMITIVES
from ..lower.statements import Label
from ..names import c_name
from .descriptions import describe

_LONGEST_INLINED = 64  # an offset may be twice as long: its parts have no meaning
_DEEPEST_BRANCH = 8  # levels of `and`, `or` and `not` in the test of a `?:`


def c_type(dtype: DType) -> str:
    if dtype.kind == "int":
        return f"{dtype.name}_t"
    plain = {"bool": "bool", "string": "char *", "float32": "float", "float64": "double"}
    return plain.get(dtype.name, f"ow_{dtype.name}")


def stored_type(dtype: DType) -> str:
    """NumPy's bool is any byte, which C's is not."""
    return "uint8_t" if dtype is BOOL else c_type(dtype)


def suffix(dtype: DType) -> str:
    return f"{dtype.name[0]}{dtype.bits}" if dtype.kind in ("int", "float") else dtype.name


def string_literal(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(plain)}"'


def comment(text: str) -> str:
    line = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    return "/* " + re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", line) + " */"


def literal(node: Node) -> str:
    value, dtype = node.value, node.type
    if dtype is STRING:
        return string_literal(value)
    if dtype is BOOL:
        return "true" if value else "false"
    if dtype.kind == "int":
        if value == dtype.limits[0] and dtype.signed:
            return f"{dtype.name.upper()}_MIN"
        if value == dtype.limits[1] and dtype.bits >= 32:
            return f"{dtype.name.upper()}_MAX"
        is_int = dtype.bits < 32 or dtype.name == "int32"
        return str(value) if is_int else f"{dtype.name.upper()}_C({value})"
    if not math.isfinite(value):
        word = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return word if dtype is FLOAT32 else f"(double){word}"
    if dtype is FLOAT32:
        # The fewest digits that single out the float32, in Python's notation.
        return f"{float(np.format_float_scientific(np.float32(value)))!r}f"
    return repr(value)


class Names:
    """Hands out the identifiers of one C function."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {*taken}
        self._next: dict[str, int] = {}  # for each stem, the least number that may be free

    def fresh(self, *wanted: str) -> str:
        """The first of these that is free, or else the last with a number."""
        for each in wanted:
            usable = re.fullmatch(r"_*([A-Za-z]\w*)", each, re.ASCII)
            stem = c_name(usable[1].lower()) if usable else "value"
            if stem not in self._taken:
                break
        name, number = stem, self._next.get(stem, 2)
        while name in self._taken:
            name, number = f"{stem.rstrip('_')}_{number}", number + 1
        self._taken.add(name)
        self._next[stem] = number
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Names handed out inside are free again afterwards."""
        outer = set(self._taken), dict(self._next)
        yield
        self._taken, self._next = outer


class Precedence(IntEnum):
    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    PREFIX = 3
    ATOM = 4


class Text(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class Block:
    """The statements of one C scope. Values that are already `known` are used by name."""

    def __init__(self, names: Names, labels: Mapping[Node, Label], read: Callable[[Node], str]):
        self.names, self.labels, self.read = names, labels, read
        self.known: dict[Node, str] = {}
        self.near = False  # whether it is a vector loop, in which all angles are small
        self.lines: list[str] = []
        self.commented: set[str] = set()

    @contextmanager
    def inner(self, *, near: bool = False) -> Iterator[Self]:
        """A scope within it. The names handed out there are free again afterwards."""
        block = copy(self)
        block.known, block.near, block.lines = dict(self.known), near, []
        with self.names.scope():
            yield block

    def needed(self, roots: Iterable[Node]) -> list[Node]:
        """What is still to be computed for `roots`."""
        return [n for n in reachable(roots, self.known.__contains__) if n not in self.known]

    def take_lines(self) -> tuple[str, ...]:
        lines, self.lines = self.lines, []
        return tuple(lines)

    def compute(self, roots: Iterable[Node], used_once: Collection[Node] = ()) -> list[str]:
        """Adds the statements that `roots` need, and gives the name or literal of each.

        A root that is `used_once`, by the caller alone, is given as its expression.
        """
        roots = list(roots)
        nodes = self.needed(roots)
        uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
        converted = {node.args[0] for node in nodes if node.op == CONVERT and node.is_per_call}
        texts = {node: Text(self.known[node]) for node in uses if node in self.known}
        for node in nodes:
            text = self._expression(node, [texts[arg] for arg in node.args])
            if node in roots:
                is_passing = node in used_once
            elif node.op == READ:  # a load inside `?:` is conditional, and stops the vectoriser
                is_passing = node in converted
            else:
                is_call = node.type is BOOL and text.precedence == Precedence.ATOM
                is_short = len(text.text) <= _LONGEST_INLINED * (2 if node.type is INT64 else 1)
                is_passing = is_short and not is_call and not self._is_named(node)
            is_alias = text.text.isidentifier() and not self._is_named(node)
            is_alias &= node not in roots or node.op == "stop_gradient"
            if node.op == CONST or is_alias or (is_passing and uses[node] == 1):
                texts[node] = text
            else:
                texts[node] = Text(self.define(node, text.text))
        return [texts[root].text for root in roots]

    def define(self, node: Node, expression: str) -> str:
        name = self.fresh(node)
        self.quote(node)
        self.lines.append(f"const {c_type(node.type)} {name} = {expression};")
        self.known[node] = name
        return name

    def fresh(self, node: Node) -> str:
        """A new identifier for `node`."""
        return self.names.fresh(*self._wanted(node))

    def quote(self, node: Node) -> None:
        """Adds the statement that assigns `node` as a comment, the first time."""
        label = self.labels.get(node)
        if label and label.statement and label.statement not in self.commented:
            self.commented.add(label.statement)
            self.lines.append(comment(label.statement))

    def _is_named(self, node: Node) -> bool:
        return node in self.labels

    def _wanted(self, node: Node) -> list[str]:
        """Its names, best first."""
        if label := self.labels.get(node):
            return [label.name]
        name = describe(node, self._word)
        return [name, f"{name}_{suffix(node.type)}"] if node.op == CONVERT else [name]

    def _word(self, node: Node) -> str | None:
        """What stands for `node` in the names of other values."""
        if label := self.labels.get(node):
            return label.name
        name = self.known.get(node, "").removeprefix("p.")
        return name if name.isidentifier() and node.op != CONVERT else None

    def _expression(self, node: Node, args: Sequence[Text]) -> Text:
        if node.op == CONST:
            number = literal(node)
            return Text(number, Precedence.PREFIX if number[0] in "-(" else Precedence.ATOM)
        if node.op == READ:
            return stored_value(self.read(node), node.type)
        if node.op == "stop_gradient":
            return args[0]
        if _is_round_trip(node):
            # gcc 12 drops the rounding of (double)(float)x where it puts two of them in a vector.
            single = args[0].within(Precedence.PREFIX)
            return Text(f"copysign({single} + 0.0f, {single})")
        if node.op == CONVERT:
            if self.near and (node.args[0].type.name, node.type.kind) == ("int64", "float"):
                return Text(f"ow_i64_to_{suffix(node.type)}({args[0].text})")
            return _conversion(node.args[0].type, node.type, args[0])
        if node.op == SELECT and node.type.kind in ("int", "float") and _is_deep(node.args[0]):
            # The gradient of n `elif`s has n such tests, and gcc's jump threading takes over
            # n ** 3 to trace them. It cannot be turned off: a clamp would not vectorise.
            words = [c_type(node.type), f"uint{node.type.bits}_t", *(arg.text for arg in args)]
            return Text(f"OW_BLEND({', '.join(words)})")
        if node.op == SELECT and node.type is BOOL and all(a.op == CONST for a in node.args[1:]):
            return args[0] if node.args[1].value else _operation("!", args[:1])
        if node.op == SELECT:
            test, a, b = (arg.within(Precedence.SUM) for arg in args)
            return Text(f"{test} ? {a} : {b}", Precedence.LOOSE)
        primitive = PRIMITIVES[node.op]
        if primitive.infix:
            text = _operation(primitive.infix, args)
            # C computes narrow integers as int, where they would not wrap around.
            is_narrow = node.type.kind == "int" and node.type.bits < 32
            return (
                Text(f"({c_type(node.type)})({text.text})", Precedence.PREFIX)
                if is_narrow
                else text
            )
        form = "_near" if self.near and primitive.has_near_form else ""
        listed = ", ".join(arg.text for arg in args)
        return Text(f"ow_{node.op}{form}_{suffix(node.args[0].type)}({listed})")


def stored_value(element: str, dtype: DType) -> Text:
    return Text(f"{element} != 0", Precedence.LOOSE) if dtype is BOOL else Text(element)


def _is_deep(test: Node, levels: int = _DEEPEST_BRANCH) -> bool:
    is_logic = test.op in ("and", "or", "not")
    return is_logic and (levels == 0 or any(_is_deep(arg, levels - 1) for arg in test.args))


def _is_round_trip(node: Node) -> bool:
    if node.op != CONVERT or (inner := node.args[0]).op != CONVERT:
        return False
    return inner.type is FLOAT32 and node.type.name == inner.args[0].type.name == "float64"


def _conversion(source: DType, target: DType, value: Text) -> Text:
    if source.name == target.name:
        return value
    if source.kind == "float" and target.kind == "int":
        return Text(f"ow_{suffix(source)}_to_{suffix(target)}({value.text})")
    if source is BOOL and target.kind == "float":  # gcc vectorises this choice, but not a cast
        f = "f" if target is FLOAT32 else ""
        return Text(f"{value.within(Precedence.SUM)} ? 1.0{f} : 0.0{f}", Precedence.LOOSE)
    return Text(f"({c_type(target)}){value.within(Precedence.ATOM)}", Precedence.PREFIX)


def _operation(symbol: str, args: Sequence[Text]) -> Text:
    if len(args) == 1:
        precedence = Precedence.PREFIX if symbol == "-" else Precedence.LOOSE
        return Text(symbol + args[0].within(Precedence.ATOM), precedence)
    precedence = (
        Precedence.SUM
        if symbol in "+-"
        else Precedence.PRODUCT if symbol in "*/" else Precedence.LOOSE
    )
    left, right = args[0].within(max(precedence, Precedence.SUM)), args[1].within(precedence + 1)
    return Text(f"{left} {symbol} {right}", precedence)


def scalar_reader(scalars: Sequence[str], array: str = "scalars") -> Callable[[Node], str]:
    return lambda node: f"{array}[{scalars.index(node.value)}].as_{node.type.name}"
