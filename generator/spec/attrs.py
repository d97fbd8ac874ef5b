"""Reading `attrs` and `options`, and values for them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

from ..diagnostics import Report, mistake, unknown
from ..ir.dtypes import DTYPE_SETS, DTYPES, INT64
from . import fields, schema
from .model import Attr, item_kind
from .tree import Mapping, Node, Scalar, Sequence

_EXPECTED = {
    "bool": "true or false",
    "int": "a 64-bit integer",
    "float": "a number",
    "string": "text",
    "function": "the name of a function",
    "shape": "a list of sizes",
    "tensor": "a number or a nested list of numbers",
}


def read_attr(key: Scalar, node: Node, role: Literal["required", "option"], report: Report) -> Attr:
    """An attribute under the name as spelled."""
    name = fields.name(key, "an attribute")
    if not isinstance(node, Mapping):
        if role == "option":
            raise mistake(node.span, "an option is written {type: ..., default: ..., doc: ...}")
        return Attr(name, "type", role, key.span, choices=_dtype_choices(node))
    keys = schema.OPTION if role == "option" else schema.ATTR
    given = fields.record(node, f"'{name}'", keys, report)
    kind = fields.word(fields.required(given, "type", f"'{name}'", key.span), "type", schema.KINDS)
    choices: tuple[Any, ...] | None = DTYPE_SETS["any"] if item_kind(kind) == "type" else None
    if "choices" in given:
        choices = _choices(given["choices"], item_kind(kind))
    minimum = _value(given["minimum"], "int") if "minimum" in given else None
    if minimum is not None and kind != "int" and not kind.startswith("list("):
        raise mistake(given["minimum"].span, "only an int or a list has a 'minimum'")
    attr = Attr(name, kind, role, key.span, None, choices, fields.prose(given.get("doc")), minimum)
    if role == "required":
        return attr
    default = attr_value(fields.required(given, "default", f"option '{name}'", key.span), attr)
    return replace(attr, default=default)


def attr_value(node: Node, attr: Attr) -> Any:
    value = _value(node, attr.kind)
    is_list = attr.kind.startswith("list(")
    for item in value if is_list else (value,):
        if attr.choices is not None and item not in attr.choices:
            choices = ", ".join(map(str, attr.choices))
            message = f"{item!r} is not among the choices of '{attr.name}': {choices}"
            raise mistake(node.span, message)
    if attr.minimum is not None and (len(value) if is_list else value) < attr.minimum:
        raise mistake(node.span, f"this is below the minimum of '{attr.name}', {attr.minimum}")
    return value


def _choices(node: Node, kind: str) -> tuple[Any, ...]:
    if kind == "type":
        return _dtype_choices(node)
    if kind not in ("int", "float", "string"):
        raise mistake(node.span, f"a {kind} has no choices; int, float, string and type do")
    if not fields.items(node):
        raise mistake(node.span, "'choices' cannot be empty")
    return tuple(_value(item, kind) for item in fields.items(node))


def _dtype_choices(node: Node) -> tuple[str, ...]:
    chosen: set[str] = set()
    for item in fields.items(node):
        text = fields.scalar(item, "a dtype or a set of dtypes").text
        if text not in DTYPE_SETS and text not in DTYPES:
            raise mistake(item.span, unknown("dtype or set", text, [*DTYPE_SETS, *DTYPES]))
        chosen.update(DTYPE_SETS.get(text, (text,)))
    if not chosen:
        raise mistake(node.span, "a type variable needs at least one dtype")
    return tuple(name for name in DTYPES if name in chosen)


def _value(node: Node, kind: str) -> Any:
    if kind.startswith("list("):
        if not isinstance(node, Sequence):
            raise mistake(node.span, f"expected a list, found {fields.describe(node)}")
        return tuple(_value(item, item_kind(kind)) for item in node.items)
    if kind == "type":
        return fields.word(node, "dtype", DTYPES)
    if kind in ("string", "function") and isinstance(node, Scalar):
        return fields.scalar(node, "text").text if node.text.strip() else node.text
    value = fields.literal(node)
    if kind == "float" and _is_int64(value):
        return float(value)
    if kind == "shape" and isinstance(value, tuple):
        if all(size is None or (_is_int64(size) and size >= -1) for size in value):
            return tuple(None if size == -1 else size for size in value)
    elif {
        "bool": isinstance(value, bool),
        "int": _is_int64(value),
        "float": isinstance(value, float),
        "shape": value is None,
        "tensor": shape_of_literal(value) is not None,
    }.get(kind):
        return value
    raise mistake(node.span, f"expected {_EXPECTED[kind]}, found {fields.describe(node)}")


def _is_int64(value: object) -> bool:
    return type(value) is int and INT64.limits[0] <= value <= INT64.limits[1]


def shape_of_literal(value: object) -> tuple[int, ...] | None:
    """None unless `value` is a number or a rectangular nest of numbers."""
    if not isinstance(value, tuple):
        return () if isinstance(value, bool | int | float) else None
    inner = {shape_of_literal(item) for item in value} or {()}
    shape = inner.pop()
    return None if inner or shape is None else (len(value), *shape)
