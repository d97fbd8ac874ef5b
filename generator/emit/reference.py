"""The Markdown reference of a pack: an index, and a page for each group."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from .. import names
from ..analysis import Family
from ..ir.dtypes import as_sets
from ..lower.backward import Backward, Underivable
from ..spec.examples import example_dtypes
from ..spec.model import Arg, Attr, CBody, Example, IntrinsicBody, Op, PythonBody
from . import markdown, prose
from .page import Page, notice
from .py_class import output_member, parameter_name
from .py_spelling import LINE_LENGTH

UNGROUPED = "ungrouped"  # a name that no group can have
_EXPLAINED_SETS = ("any", "number", "float", "int")  # by the index page


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Section:
    """One rule. Its text is Markdown already."""

    title: str
    summary: str
    description: tuple[str, ...]
    signatures: str
    tables: tuple[Table, ...]
    parts: tuple[tuple[str, str], ...]  # each with its label


@dataclass(frozen=True)
class GroupView:
    notice: str
    title: str
    path: str
    sections: tuple[Section, ...]


def reference_pages(families: list[Family]) -> list[Page]:
    groups: dict[str, list[Section]] = {}
    for family in sorted(families, key=lambda family: family.ops[0].class_name):
        groups.setdefault(family.ops[0].group or "", []).append(_section(family))
    views = [
        GroupView(
            notice(),
            f"`{group}` ops" if group else "Ops without a group",
            f"{group or UNGROUPED}.md",
            tuple(sections),
        )
        for group, sections in sorted(groups.items())
    ]
    index = {"notice": notice(), "groups": views}
    pages = [Page(view.path, "docs/group.md.j2", view) for view in views]
    return [Page("README.md", "docs/index.md.j2", index), *pages]


def _section(family: Family) -> Section:
    first = family.ops[0]
    formula = prose.formula(first)
    examples = next(
        ([_example(op, e) for e in op.examples] for op in family.ops if op.examples), []
    )
    parts = {
        "Rule" if first.signature.refs else "Formula": formula and markdown.fenced(formula),
        "Sizes": "\n".join(f"- {markdown.code(size)}" for size in prose.sizes(first)),
        "Requires": _requirements(family),
        "Gradients": "\n".join(f"- `{k}`: {v}" for k, v in gradient_notes(family).items()),
        "Example": "\n\n".join(map(markdown.fenced, examples)),
    }
    signatures = "\n".join(call_signature(op) for op in family.ops if op.has_function)
    return Section(
        first.class_name,
        markdown.text(first.summary),
        tuple(markdown.blocks(first.description)),
        signatures and markdown.fenced(signatures),
        tuple(table for table in _tables(family) if table.rows),
        tuple((label, text) for label, text in parts.items() if text),
    )


def call_signature(op: Op) -> str:
    signature = op.signature
    parameters = [arg.name + "=None" * (arg.default is not None) for arg in signature.inputs]
    parameters += [parameter_name(op, a) for a in signature.required]
    if signature.options:
        parameters += ["*options", *(f"{a.name}={_value(a.default)}" for a in signature.options)]
    return _call(f"ops.{op.function_path}", parameters)


def _call(callee: str, arguments: list[str]) -> str:
    line = f"{callee}({', '.join(arguments)})"
    if len(line) <= LINE_LENGTH:
        return line
    lines = ["   "]
    for argument in arguments:
        if lines[-1].strip() and len(lines[-1]) + len(argument) + 2 > LINE_LENGTH:
            lines.append("   ")
        lines[-1] += f" {argument},"
    return "\n".join([f"{callee}(", *lines, ")"])


def _tables(family: Family) -> list[Table]:
    """What several forms declare alike is listed once."""
    ops = family.ops
    attrs = [(op, attr) for op in ops for attr in op.signature.attrs]
    rows: dict[tuple[str, ...], list[tuple[str, ...]]] = {
        ("Class", "Op type", "Runs as"): [
            (f"`{op.class_name}`", f"`{op.name}`", _body_note(op, ops[0])) for op in ops
        ],
        ("Input", "Type", "Meaning"): [_arg_row(a) for op in ops for a in op.signature.inputs],
        ("Output", "Type", "Meaning"): [_arg_row(a) for op in ops for a in op.signature.outputs],
        ("Attribute", "Values", "Meaning"): [
            (f"`{parameter_name(op, attr)}`", _values(attr), attr.doc)
            for op, attr in attrs
            if attr.role == "required"
        ],
        ("Option", "Values", "Default", "Meaning"): [
            (f"`{attr.name}`", _values(attr), markdown.code(_value(attr.default)), attr.doc)
            for _, attr in attrs
            if attr.role == "option"
        ],
        ("Type variable", "Dtypes"): [
            (f"`{attr.name}`", _values(attr))
            for _, attr in attrs
            if attr.role == "inferred" and attr.kind == "type"
        ],
    }
    return [
        Table(
            header,
            tuple(tuple(markdown.text(c, in_table=True) for c in r) for r in dict.fromkeys(found)),
        )
        for header, found in rows.items()
    ]


def _body_note(op: Op, first: Op) -> str:
    match op.rule.body:
        case None:
            body = "Bindings only: it can be built, but not run."
        case IntrinsicBody():
            body = "Part of the runtime."
        case CBody():
            body = "A C body."
        case PythonBody():
            body = "A Python body."
        case _:
            body = "A kernel."
    return " ".join((body, op.summary if op.summary != first.summary else "", prose.form_note(op)))


def _arg_row(arg: Arg) -> tuple[str, ...]:
    return f"`{arg.name}`", f"`{arg.spelled_type}`", prose.arg_doc(arg)


def _values(attr: Attr) -> str:
    if not attr.choices:
        return f"`{attr.kind}`"
    if attr.kind != "type":
        return ", ".join(markdown.code(_value(choice)) for choice in attr.choices)
    return ", ".join(f"`{name}`" for name in as_sets(attr.choices, _EXPLAINED_SETS))


def _requirements(family: Family) -> str:
    holders: dict[str, list[str]] = {}
    for op in family.ops:
        for condition in prose.requirements(op):
            holders.setdefault(condition, []).append(f"`{op.class_name}`")
    return "\n".join(
        f"- {markdown.code(condition)}"
        + (f", in {' and '.join(ops)}" if len(ops) < len(family.ops) else "")
        for condition, ops in holders.items()
    )


def gradient_notes(family: Family) -> dict[str, str]:
    """What can be said of the gradient of each float input."""
    signature = family.rule.signature
    if not family.ops[0].has_function or signature.refs:
        return {}
    if not any(signature.can_be_float(arg) for arg in signature.outputs):
        return {}
    written = {given.input: given.expression for given in family.rule.gradients}
    notes = {}
    for arg in filter(signature.can_be_float, signature.inputs):
        if arg.name not in family.gradients:
            note = "not available; asking for it is an error"
        elif (gradient := family.gradients[arg.name]) is None:
            note = "none flows"
        elif isinstance(gradient, Underivable):
            note = f"not available: {gradient.reason}"
        elif expression := written.get(arg.name):
            note = markdown.code(expression.one_line)
        else:
            note = "available" if isinstance(gradient, str) else "derived from the formula"
        note += ", and sparse: just the rows that are looked up" * (
            arg.name in family.tables and isinstance(gradient, Backward)
        )
        is_surrogate = arg.name in family.rule.surrogates
        notes[arg.name] = note + " (a surrogate, not the slope)" * is_surrogate
    return notes


def _example(op: Op, example: Example) -> str:
    """Statements, and then a line `expression  # value` for each result."""
    signature, given = op.signature, dict(example.inputs)
    types = {name: dtypes[0] for name, dtypes in example_dtypes(op, example).items() if dtypes}
    lines, arguments = [], []
    for arg in (arg for arg in signature.inputs if arg.name in given):
        value, dtype = given[arg.name], types.get(arg.type, arg.type)
        if arg.length_attr:
            tensor = f"[{', '.join(_tensor(item, dtype) for item in value)}]"
        else:
            tensor = _value(value) if arg.is_scalar and not arg.is_ref else _tensor(value, dtype)
        if arg.is_ref:
            lines.append(f"{_local(arg.name)} = ops.variable({tensor})")
        arguments.append(_local(arg.name) if arg.is_ref else f"{arg.name}={tensor}")
    attrs = dict(example.attrs)
    arguments += [
        f"{parameter_name(op, attr)}={_value(attrs[attr.name])}"
        for attr in signature.attrs
        if attr.name in attrs and attr.role != "inferred"
    ]
    callee = f"ops.{op.function_path}"
    lines.append(_call(callee if signature.refs else f"result = {callee}", arguments))
    lists = {arg.name for arg in signature.outputs if arg.length_attr}
    for name, value in example.outputs:
        held = _local(name) if signature.refs else f"result.{output_member(op, name)}"
        read = f"[each.numpy() for each in {held}]" if name in lists else f"{held}.numpy()"
        lines.append(f"{read}  # {_value(value)}")
    return "\n".join(lines)


def _local(name: str) -> str:
    return names.avoiding({"ops", "ow"}, name)


def _tensor(value: Any, dtype: str) -> str:
    if dtype == "string":
        return _value(value)
    spelled = "ow.BFloat16" if dtype == "bfloat16" else f"np.{dtype}"
    return f"np.array({_value(value)}, {spelled})"


def _value(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}np.{abs(value)}"
    return repr(value)
