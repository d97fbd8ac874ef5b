"""Reading one record of a spec file into its ops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ..diagnostics import Report, mistake, unknown
from ..ir.facts import NO_FACTS, Facts
from ..names import accessor_name
from . import fields, model, schema, tree
from .attrs import attr_value, shape_of_literal
from .code import Code, parse_expression, parse_statements, refuse_folded_comments
from .facts import read_facts
from .model import Example, Function, Gradient, Op, Rule, Signature
from .signature import SignatureReader
from .variants import expand
from .yaml_mistakes import NEEDS_BAR

_Result = TypeVar("_Result")


def read_record(node: tree.Node, report: Report) -> list[Op]:
    """The ops of a record. Whatever can be checked despite a mistake still is."""
    given = fields.record(node, "an op", schema.RECORD, report)
    name_node = fields.required(given, "op", "a record", node.span)
    before = report.count
    reader = SignatureReader(report)
    signature = reader.read(given)
    # After a broken declaration, every use of its name would be reported too.
    declarations_hold = report.count == before
    record = _Record(signature, reader.spellings, report)

    name = record.attempt(lambda: _op_type(name_node, given)) or "Op"
    class_name = record.attempt(
        lambda: fields.capitalised_name(given["class"], "a class") if "class" in given else None
    )
    group = record.attempt(lambda: _group(given.get("group")))
    summary = record.attempt(
        lambda: fields.scalar(fields.required(given, "summary", name, name_node.span), "text").text
    )
    description = record.attempt(lambda: fields.prose(given.get("description")))
    body = record.attempt(lambda: record.body(given))
    broadcast = record.attempt(lambda: record.broadcast(given))
    requires = record.each(fields.items(given.get("requires")), record.condition)
    before = report.count
    functions = record.each_pair(given.get("functions"), "'name(x): expression'", record.function)
    defined: dict[str, Function] = {}
    for function in functions:
        if (first := defined.setdefault(function.name, function)) is not function:
            message = f"the function '{function.name}' is defined twice"
            report.add(function.span, message, (first.span, "defined here"))
    if not declarations_hold or report.count > before:
        return []
    gradients = record.each_pair(given.get("gradient"), "'input: expression'", record.gradient)
    facts = record.attempt(lambda: record.facts(given)) or NO_FACTS
    examples = record.each(fields.items(given.get("examples")), record.example)
    if body is None and any(key in given for key in schema.BODIES):
        return []
    base = Op(
        name=name,
        span=name_node.span,
        class_name=class_name or name.replace(">", ""),
        group=group,
        summary=" ".join((summary or "").split()),
        description=description or "",
        signature=signature,
        rule=Rule(name, name_node.span, signature, body, functions, gradients, facts),
        requires=requires,
        examples=examples,
        broadcasts_to_largest=broadcast == "to_largest",
    )
    return expand(base, given.get("variants"), reader.spellings, report)


def _op_type(node: tree.Node, given: Mapping[str, tree.Node]) -> str:
    if isinstance(node, tree.Scalar) and fields.PREFIXED.fullmatch(node.text):
        if any(key in given for key in (*schema.BODIES, "variants")):
            raise mistake(node.span, "only a binding of a TensorFlow op has a package prefix")
        fields.name(replace(node, text=node.text.replace(">", "")), "an op")
        return node.text
    return fields.capitalised_name(node, "an op")


def _group(node: tree.Node | None) -> str | None:
    if node is None or fields.is_empty(node) or fields.name(node, "a group") == "None":
        return None
    return accessor_name(fields.name(node, "a group"))


class _Record:
    """Reads the parts of a record that refer to its signature."""

    def __init__(self, signature: Signature, spellings: Mapping[str, str], report: Report) -> None:
        self.signature = signature
        self.spellings = spellings
        self.report = report

    def attempt(self, read: Callable[[], _Result]) -> _Result | None:
        with self.report.recover():
            return read()
        return None

    def each(self, items: Iterable[Any], read: Callable[[Any], _Result]) -> tuple[_Result, ...]:
        results = []
        for item in items:
            with self.report.recover():
                results.append(read(item))
        return tuple(results)

    def each_pair(
        self,
        node: tree.Node | None,
        expected: str,
        read: Callable[[tree.Scalar, tree.Node], _Result],
    ) -> tuple[_Result, ...]:
        pairs = self.attempt(lambda: fields.pairs(node, expected)) or ()
        return self.each(pairs, lambda pair: read(*pair))

    def body(self, given: dict[str, tree.Node]) -> model.Body | None:
        keys = [key for key in given if key in schema.BODIES]
        if len(keys) > 1:
            raise mistake(given[keys[1]].span, f"an op has '{keys[0]}' or '{keys[1]}', not both")
        if "kernel" in given:
            if isinstance(given["kernel"], tree.Mapping):
                raise mistake(given["kernel"].span, NEEDS_BAR)
            code = fields.scalar(given["kernel"], "code")
            return model.KernelBody(parse_statements(code, self.spellings))
        if "c" in given:
            return self.c_body(given["c"])
        if "python" in given:
            return model.PythonBody(fields.target(given["python"]))
        if "intrinsic" in given:
            return self.intrinsic(given["intrinsic"])
        return None

    def broadcast(self, given: dict[str, tree.Node]) -> str | None:
        if "broadcast" not in given:
            return None
        if "kernel" not in given or self.signature.refs:
            raise mistake(
                given["broadcast"].span, "only a 'kernel' without 'ref' inputs broadcasts"
            )
        return fields.word(given["broadcast"], "way to broadcast", schema.BROADCASTS)

    def facts(self, given: dict[str, tree.Node]) -> Facts | None:
        if (node := given.get("facts")) is None:
            return None
        if "kernel" in given:
            raise mistake(node.span, "the facts of a 'kernel' follow from its math; leave them out")
        if self.signature.refs or not given.keys() & {"c", "python"}:
            raise mistake(node.span, "'facts' are for a 'c' or 'python' body without 'ref' inputs")
        return read_facts(node, self.signature, self.spellings, self.report)

    def intrinsic(self, node: tree.Node) -> model.IntrinsicBody:
        kind = fields.word(node, "intrinsic", model.INTRINSICS)
        inputs, outputs, attrs = model.INTRINSICS[kind]
        signature = self.signature
        if (len(signature.inputs), len(signature.outputs)) != (inputs, outputs):
            raise mistake(node.span, f"a '{kind}' has {inputs} input(s) and {outputs} output(s)")
        if not {attr.name for attr in signature.attrs}.issuperset(attrs):
            raise mistake(node.span, f"a '{kind}' has the attributes {', '.join(attrs)}")
        return model.IntrinsicBody(kind)

    def c_body(self, node: tree.Node) -> model.CBody:
        parts: dict[str, tree.Node] = {"main": node}
        if isinstance(node, tree.Mapping):
            parts = fields.record(node, "'c'", schema.C, self.report)
            fields.required(parts, "main", "'c'", node.span)
        listed, variables = fields.items(parts.pop("as_bits", None)), self.signature.type_attrs
        as_bits = tuple(fields.word(item, "type variable", variables) for item in listed)
        texts = {}
        for key, part in parts.items():
            code = fields.scalar(part, "C code")
            refuse_folded_comments(code, "//")
            texts[key] = model.CText(code.text.strip("\n"), code.span_of(0, len(code.text)))
        return model.CBody(**texts, as_bits=as_bits)

    def condition(self, node: tree.Node) -> Code:
        return parse_expression(fields.scalar(node, "a condition"), self.spellings)

    def function(self, key: tree.Scalar, node: tree.Node) -> Function:
        head = parse_expression(key, self.spellings).expression
        if not isinstance(head, ast.Call) or not isinstance(head.func, ast.Name) or head.keywords:
            raise mistake(key.span, "a function is declared as 'name(a, b): expression'")
        parameters = tuple(arg.id for arg in head.args if isinstance(arg, ast.Name))
        if len(set(parameters)) != len(head.args):
            raise mistake(key.span, "the parameters of a function are distinct names")
        body = parse_expression(fields.scalar(node, "an expression"), self.spellings)
        return Function(head.func.id, parameters, body, key.span)

    def gradient(self, key: tree.Scalar, node: tree.Node) -> Gradient:
        if not isinstance(node, tree.Mapping):
            return self.plain_gradient(key, node)
        given = fields.record(node, "a gradient", schema.GRADIENT, self.report)
        value = fields.required(given, "surrogate", "a gradient's long form", node.span)
        return replace(self.plain_gradient(key, value), is_surrogate=True)

    def plain_gradient(self, key: tree.Scalar, node: tree.Node) -> Gradient:
        name = self.declared(key, "input", [arg.name for arg in self.signature.inputs])
        if self.signature.refs:
            raise mistake(key.span, "an update has no gradient")
        if fields.is_target(node):
            return Gradient(name, key.span, target=fields.target(node))
        text = fields.scalar(node, "an expression or 'none'")
        if text.text in ("none", "None"):
            return Gradient(name, key.span)
        outputs = {arg.name for arg in self.signature.outputs}
        seeds = {
            f"grad_{spelled}": f"grad_{output}"
            for spelled, output in self.spellings.items()
            if output in outputs
        }
        code = parse_expression(text, {**seeds, **self.spellings})
        for used in code.name_nodes:
            if used.id in seeds.values() and used.id in self.spellings:
                message = f"'{used.id}' is both declared and an output's gradient; rename it"
                raise mistake(code.span(used), message)
        return Gradient(name, key.span, code)

    def example(self, node: tree.Node) -> Example:
        given = fields.record(node, "an example", schema.EXAMPLE, self.report)
        signature = self.signature
        inputs = self.tensors(given.get("inputs"), "input", signature.inputs)
        outputs = self.tensors(given.get("outputs"), "output", signature.refs or signature.outputs)
        by_name = {attr.name: attr for attr in signature.attrs}
        attrs = {}
        for key, value in fields.pairs(given.get("options"), "a mapping from options to values"):
            name = self.declared(key, "option", by_name)
            attrs[name] = attr_value(value, by_name[name])
        needed = [arg.name for arg in signature.inputs if arg.default is None]
        needed += [attr.name for attr in signature.required]
        if missing := [name for name in needed if name not in inputs and name not in attrs]:
            raise mistake(node.span, f"the example gives no value for '{missing[0]}'")
        if not outputs:
            raise mistake(node.span, "an example needs 'outputs'")
        return Example(
            tuple(inputs.items()), tuple(attrs.items()), tuple(outputs.items()), node.span
        )

    def tensors(
        self, node: tree.Node | None, what: str, args: tuple[model.Arg, ...]
    ) -> dict[str, Any]:
        by_name = {arg.name: arg for arg in args}
        values = {}
        for key, given in fields.pairs(node, f"a mapping from {what}s to values"):
            arg = by_name[self.declared(key, what, by_name)]
            values[arg.name] = fields.literal(given)
            if arg.length_attr and not isinstance(given, tree.Sequence):
                raise mistake(given.span, f"'{arg.name}' is a list of tensors")
            for tensor in fields.items(given) if arg.length_attr else (given,):
                numeric = "string" not in self.signature.dtypes_of(arg)
                if numeric and shape_of_literal(fields.literal(tensor)) is None:
                    raise mistake(tensor.span, "expected a number, or lists of equal lengths")
        return {name: values[name] for name in by_name if name in values}

    def declared(self, key: tree.Scalar, what: str, known: Iterable[str]) -> str:
        name = self.spellings.get(key.text, key.text)
        if name not in known:
            raise mistake(key.span, unknown(what, key.text, known))
        return name
