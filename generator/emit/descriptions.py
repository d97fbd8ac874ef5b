"""Names for the values that a spec does not name, made from those that it does."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from ..ir.dtypes import BOOL
from ..ir.nodes import CONST, CONVERT, READ, REDUCE, SELECT, Node
from ..ir.primitives import PRIMITIVES

Named: TypeAlias = Callable[[Node], str | None]

_LONGEST = 26
_DEEPEST = 3
# For an operation: its phrase, and a noun for when that is too long.
_PHRASES = {
    "add": ("{}_plus_{}", "total"),
    "sub": ("{}_minus_{}", "difference"),
    "mul": ("{}_times_{}", "scaled"),
    "div": ("{}_over_{}", "ratio"),
    "neg": ("minus_{}", "negated"),
    "floordiv": ("{}_div_{}", "quotient"),
    "mod": ("{}_mod_{}", "rest"),
    "pow": ("{}_to_the_{}", "power"),
    "min": ("min_{}_{}", "lesser"),
    "max": ("max_{}_{}", "greater"),
    "eq": ("{}_is_{}", "is_equal"),
    "same_text": ("{}_is_{}", "is_equal"),
    "ne": ("{}_is_not_{}", "differs"),
    "lt": ("{}_is_below_{}", "is_below"),
    "le": ("{}_is_at_most_{}", "is_at_most"),
    "gt": ("{}_is_above_{}", "is_above"),
    "ge": ("{}_is_at_least_{}", "is_at_least"),
    "and": ("{}_and_{}", "both"),
    "or": ("{}_or_{}", "either"),
    "not": ("not_{}", "fails"),
    "isnan": ("{}_is_nan", "is_nan"),
    "isinf": ("{}_is_inf", "is_inf"),
    "isfinite": ("{}_is_finite", "is_finite"),
    SELECT: ("{1}_or_{2}", "chosen"),
}
_NUMBERS = {0.5: "half", float("inf"): "inf"}
_COUNTS = {1: "one", 2: "two", 3: "three", 4: "four"}


def describe(node: Node, named: Named) -> str:
    """As in `x_squared`, `mean_x` or `lr_is_0`. `named` has the words for what has a name."""
    return phrase(node, named) or _noun(node)


def phrase(node: Node, named: Named, depth: int = _DEEPEST) -> str | None:
    """None if there is no short one."""

    def word(arg: Node) -> str | None:
        return named(arg) or (phrase(arg, named, depth - 1) if depth > 0 or not arg.args else None)

    if node.op == CONST:
        return _constant(node.value)
    if node.op == READ:
        return str(node.value)
    if _is_alias(node):
        return named(node.args[0]) or phrase(node.args[0], named, depth)
    form, args = _form(node)
    words = [word(arg) if f"{{{k}}}" in form or "{}" in form else "" for k, arg in enumerate(args)]
    if not form or None in words:
        return None
    text = form.format(*words)
    if _is_mean(node) and "sum" in str(words[0]).split("_"):
        text = re.sub(r"(?<![^_])sum(?![^_])", "mean", str(words[0]), count=1)
    if number := re.match(r"\d+", text):  # no name starts with a digit
        count = _COUNTS.get(int(number[0]))
        text = count + text[number.end() :] if count else ""
    return text if len(text) <= _LONGEST and text.isascii() and text.isidentifier() else None


def _form(node: Node) -> tuple[str, tuple[Node, ...]]:
    args = node.args
    if node.op == REDUCE:
        return f"{node.value.combine}_{{}}", args[:1]
    if node.op == "mul" and args[0] is args[1]:
        return "{}_squared", args[:1]
    if node.op == "div" and args[0].is_const(1):
        return "inverse_{}", args[1:]
    if node.op == "mul" and (args[0].is_const(2) or args[0].is_const(0.5)):
        return "twice_{}" if args[0].is_const(2) else "half_{}", args[1:]
    is_between = node.op == "and" and [arg.op for arg in args] == ["ge", "lt"]
    if is_between and args[0].args[0] is args[1].args[0]:
        return "in_range", ()
    if node.op == SELECT and node.type is BOOL and args[1].op == args[2].op == CONST:
        return "{}" if args[1].value else "not_{}", args[:1]
    if node.op in _PHRASES:
        return _PHRASES[node.op][0], args
    return f"{node.op}_{{}}" if node.op in PRIMITIVES and len(args) == 1 else "", args


def _is_alias(node: Node) -> bool:
    return node.op in (CONVERT, "stop_gradient")


def _is_mean(node: Node) -> bool:
    count = node.args[-1]
    is_size = count.op == CONVERT and count.args[0].op == READ and count.args[0].type.kind == "int"
    return node.op == "div" and is_size


def _constant(value: object) -> str | None:
    if isinstance(value, str):
        return value if re.fullmatch(r"[a-z]\w*", value, re.ASCII) else None
    assert isinstance(value, int | float)
    if isinstance(value, bool):
        return str(value).lower()
    size = abs(value)
    word = str(int(size)) if size < 1000 and size == int(size) else _NUMBERS.get(size)
    return word and f"minus_{word}" if value < 0 else word


def _noun(node: Node) -> str:
    while _is_alias(node):
        node = node.args[0]
    if node.op == REDUCE:
        return str(node.value.combine)
    if node.op in _PHRASES:
        return _PHRASES[node.op][1]
    return "holds" if node.type is BOOL else f"{node.op}_value"
