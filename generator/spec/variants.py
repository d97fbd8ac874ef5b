"""Deriving the ops of a record: dense or sparse, returning the variable or nothing."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..diagnostics import Report, Span, mistake, unknown
from ..ir.dim import Dim
from ..ir.dtypes import DTYPE_SETS, DTYPES
from ..names import pascal_case, python_name
from . import fields, schema, tree
from .attrs import attr_value
from .bind import Bind
from .code import Rename, copied, parse_expression
from .model import Arg, Attr, DimEntry, Example, Form, KernelBody, Op, Rule, Signature

INDICES = "indices"
INDEX_TYPE = "Tindices"


def expand(
    base: Op, variants: tree.Node | None, spellings: Mapping[str, str], report: Report
) -> list[Op]:
    """The ops that `variants` asks for. `base` is the record as written."""
    if variants is None or fields.has_nothing(variants):
        return [_in_form(base, Form.PLAIN)]
    ops = []
    if isinstance(variants, tree.Mapping):
        rules: dict[str, Rule] = {repr({}): base.rule}
        for key, node in variants.pairs:
            with report.recover():
                ops.append(_named_variant(base, key, node, spellings, rules, report))
        return ops
    ops.append(_in_form(base, Form.PLAIN))
    for item in fields.items(variants):
        with report.recover():
            form = Form(fields.word(item, "variant", schema.ADDED_FORMS))
            prefix = pascal_case(form.value)
            named = replace(
                base, name=prefix + base.name, class_name=prefix + base.class_name, span=item.span
            )
            ops.append(_in_form(named, form))
    return ops


def _named_variant(
    base: Op,
    key: tree.Scalar,
    node: tree.Node,
    spellings: Mapping[str, str],
    rules: dict[str, Rule],
    report: Report,
) -> Op:
    name = fields.capitalised_name(key, "an op")
    given = fields.record(node, f"variant '{name}'", schema.VARIANT, report)
    added = tuple(
        parse_expression(fields.scalar(item, "a condition"), spellings)
        for item in fields.items(given.get("requires"))
    )
    op = replace(
        base,
        name=name,
        span=key.span,
        class_name=fields.capitalised_name(given.get("class", key), "a class"),
        summary=" ".join(fields.prose(given.get("summary")).split()) or base.summary,
        requires=base.requires + added,
    )
    if values := _bound_values(given.get("bind"), base, spellings):
        op = bound(op, values)
        op = replace(op, rule=rules.setdefault(repr(values), op.rule))
    form = Form(fields.word(given["form"], "form", schema.FORMS)) if "form" in given else Form.PLAIN
    op = _renamed(_in_form(op, form), given.get("rename"), spellings)
    return _reordered(op, given["order"]) if "order" in given else op


def _bound_values(node: tree.Node | None, op: Op, spellings: Mapping[str, str]) -> dict[str, Any]:
    # The state of an update still gives the type and the shape of an input that is like it.
    like_state = {(ref.type, ref.shape) for ref in op.signature.refs}
    inputs = {
        arg.name: arg
        for arg in op.signature.inputs
        if not arg.is_ref and (arg.is_scalar or (arg.type, arg.shape) in like_state)
    }
    attrs = {
        attr.name: attr
        for attr in op.signature.attrs
        if attr.kind in ("bool", "int", "float", "string") and attr.name != "use_locking"
    }
    values = {}
    for key, value in fields.pairs(node, "a mapping from names to constants"):
        name = spellings.get(key.text, key.text)
        if not isinstance(op.rule.body, KernelBody):
            raise mistake(key.span, "'bind' needs an op with a 'kernel'")
        if any(name in (arg.shape or ()) for arg in op.signature.args):
            raise mistake(key.span, f"'{name}' is a dimension, and cannot be bound")
        if name in inputs:
            kind = DTYPES[op.signature.dtypes_of(inputs[name])[0]].kind
            whole = kind == "float" and type(fields.literal(value)) is int
            values[name] = attr_value(
                value, Attr(name, "int" if whole else kind, "option", key.span)
            )
        elif name in attrs:
            values[name] = attr_value(value, attrs[name])
        else:
            raise mistake(key.span, unknown("input or option to bind", name, [*inputs, *attrs]))
    return dict(sorted(values.items()))


def bound(op: Op, values: dict[str, Any]) -> Op:
    """The op with these inputs and options fixed, and dropped from its signature."""
    rule, bind = op.rule, Bind(values)
    assert isinstance(rule.body, KernelBody)
    signature = replace(
        rule.signature,
        inputs=tuple(arg for arg in rule.signature.inputs if arg.name not in values),
        attrs=tuple(attr for attr in rule.signature.attrs if attr.name not in values),
        dim_entries=_rewritten_dims(rule.signature, bind),
    )
    functions = []
    for function in rule.functions:
        visible = {name: value for name, value in values.items() if name not in function.parameters}
        functions.append(replace(function, body=function.body.rewritten(Bind(visible))))
    gradients = tuple(
        replace(given, expression=given.expression and given.expression.rewritten(bind))
        for given in rule.gradients
        if given.input not in values
    )
    body = KernelBody(rule.body.code.rewritten(bind))
    defaults = {attr.name: attr.default for attr in rule.signature.options}
    return replace(
        op,
        signature=signature,
        rule=Rule(
            op.name,
            op.span,
            signature,
            body,
            tuple(functions),
            gradients,
            unbound=rule.unbound or rule,
            bindings=(*rule.bindings, *values.items()),
        ),
        requires=tuple(code.rewritten(bind) for code in op.requires),
        examples=tuple(
            _without(example, values)
            for example in op.examples
            if values.items() <= {**defaults, **dict(example.inputs + example.attrs)}.items()
        ),
    )


def _rewritten_dims(signature: Signature, change: ast.NodeTransformer) -> tuple[DimEntry, ...]:
    return tuple(
        replace(entry, size=Dim(change.visit(copied(entry.size.tree))))
        for entry in signature.dim_entries
    )


def _without(example: Example, names: Mapping[str, Any]) -> Example:
    return replace(
        example,
        inputs=tuple(pair for pair in example.inputs if pair[0] not in names),
        attrs=tuple(pair for pair in example.attrs if pair[0] not in names),
    )


def _in_form(op: Op, form: Form) -> Op:
    signature = op.signature
    if not signature.refs:
        if form is not Form.PLAIN:
            raise mistake(op.span, f"a '{form.value}' variant needs an input that is 'ref'")
        return op
    first = signature.refs[0]
    if not form.is_resource:
        _refuse_taken(signature, "out", f"a '{form.value}' update", op.span)
        doc = f"`{first.name}` itself, after the update."
        signature = replace(signature, outputs=(replace(first, name="out", doc=doc),))
    if not form.is_sparse:
        return replace(op, form=form, signature=signature)
    if not isinstance(op.rule.body, KernelBody):
        raise mistake(op.span, "a sparse variant needs an op with a 'kernel'")
    # An example describes the dense form.
    return replace(op, form=form, signature=_with_indices(signature, op.span), examples=())


def _refuse_taken(signature: Signature, name: str, adder: str, span: Span) -> None:
    for item in signature.declarations:
        if item.name == name or (isinstance(item, Arg) and name in (item.shape or ())):
            message = f"{adder} adds '{name}', which the op has; rename that"
            raise mistake(span, message, (item.span, "declared here"))


def _with_indices(signature: Signature, span: Span) -> Signature:
    for name in (INDICES, INDEX_TYPE):
        _refuse_taken(signature, name, "a sparse variant", span)
    for ref in signature.refs:
        if not isinstance(signature.indexed_axis, str) or not signature.has_rows(ref):
            message = (
                f"a sparse variant needs '{ref.name}' to be T, T[..., n], T[rows, n] or the like"
            )
            message += ": a ref without the same axis 0 as the others has no sparse form"
            raise mistake(span, message, (ref.span, "declared here"))
    last = max(position for position, arg in enumerate(signature.inputs) if signature.has_rows(arg))
    doc = (
        f"A vector of the rows of `{signature.refs[0].name}` to update, in order. A repeated "
        "row is updated once per occurrence."
    )
    indices = Arg(INDICES, INDEX_TYPE, span, doc=doc)
    index_type = Attr(INDEX_TYPE, "type", "inferred", span, choices=DTYPE_SETS["index"])
    return replace(
        signature,
        inputs=(*signature.inputs[: last + 1], indices, *signature.inputs[last + 1 :]),
        attrs=(*signature.attrs, index_type),
    )


def _renamed(op: Op, node: tree.Node | None, spellings: Mapping[str, str]) -> Op:
    signature = op.signature
    renames: dict[str, str] = {}
    taken = {item.name for item in signature.declarations}
    known = [arg.name for arg in signature.args if arg.name != INDICES or not op.form.is_sparse]
    for key, value in fields.pairs(node, "a mapping from old names to new ones"):
        old, new = spellings.get(key.text, key.text), python_name(fields.name(value, "an input"))
        if old not in known:
            raise mistake(key.span, unknown("input or output", old, known))
        if new in taken or new in signature.dims:
            raise mistake(value.span, f"the op already has something named '{new}'")
        if not signature.refs or not isinstance(op.rule.body, KernelBody):
            raise mistake(key.span, "'rename' needs an update with a 'kernel'")
        taken.add(new)
        renames[old] = new

    def args(old: tuple[Arg, ...]) -> tuple[Arg, ...]:
        return tuple(replace(arg, name=renames.get(arg.name, arg.name)) for arg in old)

    def values(old: tuple[tuple[str, Any], ...]) -> tuple[tuple[str, Any], ...]:
        return tuple((renames.get(name, name), value) for name, value in old)

    return replace(
        op,
        signature=replace(
            signature,
            inputs=args(signature.inputs),
            outputs=args(signature.outputs),
            dim_entries=_rewritten_dims(signature, Rename(renames)),
        ),
        renames=tuple(renames.items()),
        requires=tuple(code.rewritten(Rename(renames)) for code in op.requires),
        examples=tuple(
            replace(example, inputs=values(example.inputs), outputs=values(example.outputs))
            for example in op.examples
        ),
    )


def _reordered(op: Op, node: tree.Node) -> Op:
    inputs = {arg.name: arg for arg in op.signature.inputs}
    order = [python_name(fields.name(item, "an input")) for item in fields.items(node)]
    if sorted(order) != sorted(inputs):
        raise mistake(node.span, f"'order' lists each input once: {', '.join(inputs)}")
    if not op.signature.refs or not isinstance(op.rule.body, KernelBody):
        raise mistake(node.span, "'order' needs an update with a 'kernel'")
    signature = replace(op.signature, inputs=tuple(inputs[name] for name in order))
    if signature.refs[0] != op.signature.refs[0]:
        raise mistake(node.span, f"'{op.signature.refs[0].name}' must stay the first 'ref' input")
    return replace(op, signature=signature)
