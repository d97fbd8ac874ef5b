"""The keys of the spec format. The reader takes these, and editors get them as a JSON Schema."""

from __future__ import annotations

import json
from itertools import combinations
from typing import Any, TypeAlias

from ..ir.dtypes import DTYPE_SETS, DTYPES
from .fields import NAME, TARGET
from .model import INTRINSICS, Form

Schema: TypeAlias = dict[str, Any]
Keys: TypeAlias = dict[str, tuple[Schema, str]]  # of a mapping: each one's values, and its meaning

_ITEM_KINDS = ("bool", "int", "float", "string", "type", "shape", "tensor", "function")
KINDS = (*_ITEM_KINDS, *(f"list({kind})" for kind in _ITEM_KINDS))
FORMS = [form.value for form in Form]
ADDED_FORMS = [form for form in FORMS if form != "plain"]
BODIES = ("kernel", "c", "python", "intrinsic")
BROADCASTS = ("numpy", "to_largest")

_TEXT: Schema = {"type": "string"}
_CODE: Schema = {"type": ["string", "number", "boolean"]}
_NAME: Schema = {"type": "string", "pattern": f"^{NAME.pattern}$"}
_CAPITALISED: Schema = {"type": "string", "pattern": "^[A-Z][A-Za-z0-9_]*$"}
_TARGET: Schema = {"type": "string", "pattern": f"^{TARGET.pattern}$"}
_TYPE: Schema = {
    "type": "string",
    "pattern": r"^(ref\s+)?(list\(\s*)?\w+\s*(\[[^\[\]]*\])?(\s*\))?$",
    "examples": ["T", "T[]", "T[..., n]", "ref T", "list(T)"],
}


def _record(keys: Keys, *required: str) -> Schema:
    return {
        "type": "object",
        "properties": {
            key: {"description": text, **values} for key, (values, text) in keys.items()
        },
        "additionalProperties": False,
        **({"required": list(required)} if required else {}),
    }


def _mapping(values: Schema, names: Schema = _NAME) -> Schema:
    return {"type": ["object", "null"], "propertyNames": names, "additionalProperties": values}


def _one_or_list(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}


def _short_or_long(short: Schema, keys: Keys, required: str) -> Schema:
    return {"if": {"type": "object"}, "then": _record(keys, required), "else": short}


_NAMES, _LISTED = _one_or_list(_TEXT), {"type": "array", "items": _NAME}

ATTR: Keys = {
    "type": ({"enum": KINDS}, "The kind of value."),
    "doc": (_TEXT, "What it means."),
    "choices": ({}, "The values that are allowed."),
    "minimum": ({"type": "integer"}, "The least value of an int, or length of a list."),
}
OPTION: Keys = ATTR | {"default": ({}, "The value when none is given.")}
_TENSOR: Keys = {
    "type": (_TYPE, "A type variable or a dtype, and perhaps a shape."),
    "doc": (_TEXT, "What it holds."),
    "length": (_NAME, "The int attribute that counts a list's tensors."),
}
INPUT: Keys = _TENSOR | {"default": (_CODE, "Its value everywhere, if it is left out.")}
OUTPUT: Keys = _TENSOR | {
    "shape": (_TARGET, "The host function that gives the shape."),
    "value": (_TARGET, "The host function that gives its elements where those are sizes."),
}
C: Keys = {
    "main": (_TEXT, "The body."),
    "parallel": (_TEXT, "The part that PARALLEL runs, from BEGIN up to END."),
    "helpers": (_TEXT, "Includes and functions, for the top of the file."),
    "as_bits": (_NAMES, "Type variables whose elements it only moves, as unsigned integers."),
}
EXAMPLE: Keys = {
    "inputs": (_mapping({}), "A value for each input."),
    "options": (_mapping({}), "Values of attributes and options."),
    "outputs": (_mapping({}), "The results; for an update, its state afterwards."),
}
_OF_EACH_OP: Keys = {
    "class": (_CAPITALISED, "The class name, where it is not the op type."),
    "summary": (_TEXT, "What the op does, in one sentence."),
    "requires": (_one_or_list(_CODE), "Conditions, checked before anything is written."),
}
VARIANT: Keys = _OF_EACH_OP | {
    "form": ({"enum": FORMS}, "Which rows it updates, and what it returns."),
    "bind": (_mapping(_CODE), "Inputs and options that are fixed and dropped."),
    "rename": (_mapping(_NAME), "New names for inputs."),
    "order": (_LISTED, "The inputs, in another order."),
}
GRADIENT: Keys = {"surrogate": (_CODE, "A gradient that is meant to differ from the slope.")}
_FACTS: Keys = {
    "apart": (_NAMES, "Axes whose positions it treats alike, and each on its own."),
    "sums": (_NAMES, "Axes along which it adds up."),
    "averages": (_NAMES, "Axes along which it averages."),
    "linear": (_one_or_list(_one_or_list(_NAME)), "Inputs, or groups, that it is linear in."),
    "copies": (_NAME, "The input whose elements a result of as many has, in order."),
    "adds": (_NAME, "The list whose sum it is."),
    "draws": (_NAME, "The input that shapes a result which is drawn by position."),
    "filters": (_NAME, "The input that picks the rows of each result."),
    "distinct": (_NAME, "The input whose distinct values are the first result."),
    "offsets": (_NAME, "The input that says where each bag of ids starts."),
    "scatters": (_LISTED, "The rows, and the ids by which they are added up."),
    "looks_up": (_LISTED, "A table, the ids of the rows that it reads, and perhaps their axis."),
    "counts": (_LISTED, "The start and the step of an evenly spaced result."),
}
_DTYPES = _one_or_list({"enum": [*DTYPE_SETS, *DTYPES]})
_VARIANTS = {
    "if": {"type": "object"},
    "then": _mapping(_record(VARIANT), _CAPITALISED),
    "else": _one_or_list({"enum": ADDED_FORMS}),
}
RECORD: Keys = _OF_EACH_OP | {
    "op": ({"type": "string", "pattern": "^[A-Z][A-Za-z0-9_>]*$"}, "The op type."),
    "group": ({**_NAME, "type": ["string", "null"]}, "The sub-package and `Ops` attribute."),
    "description": (_TEXT, "Further prose."),
    "attrs": (_mapping(_short_or_long(_DTYPES, ATTR, "type")), "Type variables and attributes."),
    "inputs": (_mapping(_short_or_long(_TYPE, INPUT, "type")), "The tensors it takes, in order."),
    "outputs": (_mapping(_short_or_long(_TYPE, OUTPUT, "type")), "The tensors it gives, in order."),
    "options": (_mapping(_record(OPTION, "type", "default")), "Optional attributes."),
    "dims": (_mapping(_CODE), "Further axes, each with its size as an expression of others."),
    "broadcast": ({"enum": BROADCASTS}, "Whether the result may outgrow every input."),
    "variants": (_VARIANTS, "Further ops from this rule."),
    "functions": (_mapping(_CODE, _TEXT), "Expressions to inline: `name(a, b): expression`."),
    "kernel": (_TEXT, "The math, in a subset of Python."),
    "c": (_short_or_long(_TEXT, C, "main"), "A body in C."),
    "python": (_TARGET, "A host function, as module:function."),
    "intrinsic": ({"enum": list(INTRINSICS)}, "An op that the executor implements."),
    "gradient": (
        _mapping(_short_or_long(_CODE, GRADIENT, "surrogate")),
        "By input: an expression, module:function, or none.",
    ),
    "facts": (_record(_FACTS), "What holds of a `c` or `python` body."),
    "examples": (
        _one_or_list(_record(EXAMPLE, "outputs")),
        "Worked calls, which become tests and documentation.",
    ),
}


def schema_text() -> str:
    two_bodies = [{"required": pair} for pair in combinations(BODIES, 2)]
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An opwright spec: one op, or a list of them",
        **_one_or_list({"$ref": "#/definitions/op"}),
        "definitions": {"op": {**_record(RECORD, "op", "summary"), "not": {"anyOf": two_bodies}}},
    }
    return json.dumps(schema, indent=2) + "\n"
