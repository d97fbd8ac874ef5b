"""The JSON Schema of spec files. Its keys and words are the reader's own, so cannot drift."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from ..ir.dtypes import DTYPE_SETS, DTYPES
from ..ir.facts import Facts
from ..spec.attrs import ATTR_KEYS, KINDS, OPTION_KEYS
from ..spec.fields import NAME, TARGET
from ..spec.model import INTRINSICS
from ..spec.record import BODY_KEYS, BROADCASTS, C_KEYS, EXAMPLE_KEYS, GRADIENT_KEYS, RECORD_KEYS
from ..spec.signature import INPUT_KEYS, OUTPUT_KEYS
from ..spec.variants import FORMS, VARIANT_KEYS

Schema: TypeAlias = dict[str, Any]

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


def schema_text() -> str:
    record = {"$ref": "#/definitions/op"}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An opwright spec: one op, or a list of them",
        **_one_or_list(record),
        "definitions": {"op": _op()},
    }
    return json.dumps(schema, indent=2) + "\n"


def _record(keys: Iterable[str], fields: dict[str, tuple[Schema, str]], *required: str) -> Schema:
    return {
        "type": "object",
        "properties": {key: {"description": fields[key][1], **fields[key][0]} for key in keys},
        "additionalProperties": False,
        **({"required": list(required)} if required else {}),
    }


def _mapping(values: Schema, names: Schema = _NAME) -> Schema:
    return {"type": ["object", "null"], "propertyNames": names, "additionalProperties": values}


def _one_or_list(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}


def _short_or_long(short: Schema, long: Schema) -> Schema:
    return {"if": {"type": "object"}, "then": long, "else": short}


def _op() -> Schema:
    attr = {
        "type": ({"enum": list(KINDS)}, "The kind of value."),
        "default": ({}, "The value when none is given."),
        "doc": (_TEXT, "What it means."),
        "choices": ({}, "The values that are allowed."),
        "minimum": ({"type": "integer"}, "The least value of an int, or length of a list."),
    }
    tensor = {
        "type": (_TYPE, "A type variable or a dtype, and perhaps a shape."),
        "doc": (_TEXT, "What it holds."),
        "length": (_NAME, "The int attribute that counts a list's tensors."),
        "shape": (_TARGET, "The host function that gives the shape."),
        "value": (_TARGET, "The host function that gives its elements where those are sizes."),
        "default": (
            {"type": ["number", "boolean", "string"]},
            "Its value everywhere, if it is left out.",
        ),
    }
    c_parts = {
        "main": (_TEXT, "The body."),
        "parallel": (_TEXT, "The part that PARALLEL runs, from BEGIN up to END."),
        "helpers": (_TEXT, "Includes and functions, for the top of the file."),
        "as_bits": (
            _one_or_list(_TEXT),
            "Type variables whose elements the code only moves, and sees as unsigned integers.",
        ),
    }
    example = {
        "inputs": (_mapping({}), "A value for each input."),
        "options": (_mapping({}), "Values of attributes and options."),
        "outputs": (_mapping({}), "The results; for an update, its state afterwards."),
    }
    shared = {
        "class": (_CAPITALISED, "The class name, where it is not the op type."),
        "summary": (_TEXT, "What the op does, in one sentence."),
        "requires": (_one_or_list(_CODE), "Conditions, checked before anything is written."),
    }
    variant = shared | {
        "form": ({"enum": list(FORMS)}, "Which rows it updates, and what it returns."),
        "bind": (_mapping(_CODE), "Inputs and options that are fixed and dropped."),
        "rename": (_mapping(_NAME), "New names for inputs."),
        "order": ({"type": "array", "items": _NAME}, "The inputs, in another order."),
    }
    gradient = {"surrogate": (_CODE, "A gradient that is meant to differ from the slope.")}
    axes, pair = _one_or_list(_TEXT), {"type": "array", "items": _NAME}
    facts = {
        "apart": (axes, "Axes whose positions it treats alike, and each on its own."),
        "sums": (axes, "Axes along which it adds up."),
        "averages": (axes, "Axes along which it averages."),
        "linear": (_one_or_list(_one_or_list(_NAME)), "Inputs, or groups, that it is linear in."),
        "copies": (_NAME, "The input whose elements a result of as many has, in order."),
        "adds": (_NAME, "The list whose sum it is."),
        "draws": (_NAME, "The input that shapes a result which is drawn by position."),
        "filters": (_NAME, "The input that picks the rows of each result."),
        "distinct": (_NAME, "The input whose distinct values are the first result."),
        "offsets": (_NAME, "The input that says where each bag of ids starts."),
        "scatters": (pair, "The rows, and the ids by which they are added up."),
        "looks_up": (pair, "A table, the ids of the rows that it reads, and perhaps their axis."),
        "counts": (pair, "The start and the step of an evenly spaced result."),
    }
    dtypes = _one_or_list({"enum": [*DTYPE_SETS, *DTYPES]})
    listed_forms = _one_or_list({"enum": [form for form in FORMS if form != "plain"]})
    named_forms = _mapping(_record(VARIANT_KEYS, variant), _CAPITALISED)
    fields = shared | {
        "op": ({"type": "string", "pattern": "^[A-Z][A-Za-z0-9_>]*$"}, "The op type."),
        "group": ({**_NAME, "type": ["string", "null"]}, "The sub-package and `Ops` attribute."),
        "description": (_TEXT, "Further prose."),
        "attrs": (
            _mapping(_short_or_long(dtypes, _record(ATTR_KEYS, attr, "type"))),
            "Type variables and required attributes.",
        ),
        "inputs": (
            _mapping(_short_or_long(_TYPE, _record(INPUT_KEYS, tensor, "type"))),
            "The tensors that it takes, in order.",
        ),
        "outputs": (
            _mapping(_short_or_long(_TYPE, _record(OUTPUT_KEYS, tensor, "type"))),
            "The tensors that it gives, in order.",
        ),
        "options": (
            _mapping(_record(OPTION_KEYS, attr, "type", "default")),
            "Optional attributes.",
        ),
        "dims": (_mapping(_CODE), "Further axes, each with its size as an expression of others."),
        "broadcast": ({"enum": list(BROADCASTS)}, "Whether the result may outgrow every input."),
        "variants": (_short_or_long(listed_forms, named_forms), "Further ops from this rule."),
        "functions": (_mapping(_CODE, _TEXT), "Expressions to inline: `name(a, b): expression`."),
        "kernel": (_TEXT, "The math, in a subset of Python."),
        "c": (_short_or_long(_TEXT, _record(C_KEYS, c_parts, "main")), "A body in C."),
        "python": (_TARGET, "A host function, as module:function."),
        "intrinsic": ({"enum": list(INTRINSICS)}, "An op that the executor implements."),
        "gradient": (
            _mapping(_short_or_long(_CODE, _record(GRADIENT_KEYS, gradient, "surrogate"))),
            "By input: an expression, module:function, or none.",
        ),
        "facts": (_record(Facts._fields, facts), "What holds of a `c` or `python` body."),
        "examples": (
            _one_or_list(_record(EXAMPLE_KEYS, example, "outputs")),
            "Worked calls, which become tests and documentation.",
        ),
    }
    two_bodies = [{"required": [a, b]} for k, a in enumerate(BODY_KEYS) for b in BODY_KEYS[k + 1 :]]
    return {**_record(RECORD_KEYS, fields, "op", "summary"), "not": {"anyOf": two_bodies}}
