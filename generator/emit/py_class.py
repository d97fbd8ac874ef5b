"""The Python module of one op: its class, and the function that builds it."""

from __future__ import annotations

import ast
import textwrap
from dataclasses import dataclass

from .. import names
from ..analysis import Family
from ..spec.model import Arg, Attr, Op
from . import prose
from .c_unit import Unit
from .page import notice
from .py_definition import definition
from .py_gradient import GradientsView, gradients_view
from .py_spelling import Source, docstring, fill, literal, paragraphs, section
from .py_types import NAMED_DTYPES, Annotations, TypeVariable


@dataclass(frozen=True)
class Member:
    name: str
    annotation: str
    key: str  # its name in the OpDef
    doc: str = ""
    value: str = ""


@dataclass(frozen=True)
class Option:
    name: str
    annotation: str
    setter: str  # on the Options class
    static_setter: str  # on the op's class
    doc: str


@dataclass(frozen=True)
class CallView:
    """The signature of `create`, which the function and the `Ops` method repeat."""

    function: str
    parameters: tuple[str, ...]
    returns: str  # with {cls} for the class, as in the parameter `*options`
    arguments: str  # of `core.create`, after the scope
    doc: str
    variables: tuple[TypeVariable, ...]

    def parameters_for(self, cls: str) -> tuple[str, ...]:
        """Given the class as the caller must spell it."""
        return tuple(p.format(cls=cls) if p.startswith("*") else p for p in self.parameters)


@dataclass(frozen=True)
class ClassView:
    notice: str
    op_type: str
    name: str
    group: str | None
    module: str
    gradients: GradientsView
    definition: str
    bases: tuple[str, ...]
    doc: str
    call: CallView
    has_function: bool
    options: tuple[Option, ...]
    outputs: tuple[Member, ...]
    inputs_bases: tuple[str, ...]
    inputs_fields: tuple[Member, ...]
    variables: tuple[TypeVariable, ...]


def class_view(op: Op, family: Family, unit: Unit) -> ClassView:
    signature = op.signature
    types, nested = Annotations(signature), Annotations(signature, "U")
    viewed = nested.parameters(signature.args)
    variables = (*types.variables.values(), *nested.variables.values())
    name = names.avoiding(
        {*names.CLASSES, *NAMED_DTYPES, *(variable.name for variable in variables)}, op.class_name
    )
    options = tuple(_option(attr, types) for attr in signature.options)
    outputs = _outputs(op, types)
    only = signature.outputs[0] if len(signature.outputs) == 1 else None
    generic = types.parameters(signature.outputs)
    if only and not only.length_attr:
        bases = [f"core.OneOutput[{types.element(only.type)}]"]
    else:
        bases = [
            _base(signature.outputs, types),
            *([_applied("typing.Generic", generic)] if generic else []),
        ]
    wrapper = _applied(name, nested.parameters(signature.outputs))
    gradients = gradients_view(family, unit)
    return ClassView(
        notice=notice(op.span.source.name),
        op_type=op.name,
        name=name,
        group=op.group,
        module="_" + names.snake_case(op.class_name),
        gradients=gradients,
        definition=definition(op, family, unit, name, gradients.table),
        bases=tuple(bases),
        doc=_class_doc(op),
        call=_call(op, types),
        has_function=op.has_function,
        options=options,
        outputs=outputs,
        inputs_bases=(
            f'core.RawOpInputs["{wrapper}"]',
            *([_applied("typing.Generic", viewed)] if viewed else []),
        ),
        inputs_fields=_inputs_fields(op, nested),
        variables=tuple(sorted(set(variables))),
    )


def imports(code: str, variables: tuple[TypeVariable, ...]) -> dict[str, object]:
    """What `code` needs imported."""
    words = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    return {
        "typing": "typing" in words,
        "numpy": "np" in words,
        "core": "core" in words,
        "abc": sorted(words & {"Sequence"}),
        "variables": [
            *sorted(words.intersection(NAMED_DTYPES)),
            *sorted({variable.name for variable in variables} & words),
        ],
    }


def _base(outputs: tuple[Arg, ...], types: Annotations) -> str:
    """That of an op which is no operand, with the closest type that all its entries have."""
    elements = {types.element(arg.type) for arg in outputs}
    entry = f"core.Output[{elements.pop() if len(elements) == 1 else 'typing.Any'}]"
    if len(outputs) < 2:
        return f"core.Unpackable[{entry}]" if outputs else "core.RawOp"
    has_lists = any(arg.length_attr for arg in outputs)
    return f"core.SeveralOutputs[{'typing.Any' if has_lists else entry}]"


def _applied(generic: str, parameters: list[str]) -> str:
    return f"{generic}[{', '.join(parameters)}]" if parameters else generic


def output_member(op: Op, output: str) -> str:
    setters = (names.avoiding(names.OP_MEMBERS, attr.name) for attr in op.signature.options)
    return names.avoiding({*names.OP_MEMBERS, *setters}, output)


def parameter_name(op: Op, attr: Attr) -> str:
    """A type variable keeps its capitals as an attribute, but not as a parameter."""
    others = {item.name for item in op.signature.declarations if item is not attr}
    return names.avoiding(others, names.python_name(attr.name))


def _option(attr: Attr, types: Annotations) -> Option:
    return Option(
        attr.name,
        types.given_attr(attr, generic=False),
        names.avoiding(names.OPTIONS_MEMBERS, attr.name),
        names.avoiding(names.OP_MEMBERS, attr.name),
        docstring(fill(prose.attr_doc(attr), 12)),
    )


def _outputs(op: Op, types: Annotations) -> tuple[Member, ...]:
    has_lists = any(arg.length_attr for arg in op.signature.outputs)
    members = []
    for position, arg in enumerate(op.signature.outputs):
        value = f"core.Output(self._operation, {position})"
        if has_lists:
            value = f'self._output{"_list" if arg.length_attr else ""}("{arg.name}")'
        doc = docstring(fill(arg.doc, 8)) if arg.doc else ""
        name = output_member(op, arg.name)
        members.append(Member(name, types.held_tensor(arg), arg.name, doc, value))
    return tuple(members)


def _inputs_fields(op: Op, types: Annotations) -> tuple[Member, ...]:
    held = [(arg.name, types.held_tensor(arg)) for arg in op.signature.inputs]
    held += [(attr.name, types.held_attr(attr)) for attr in op.signature.attrs]
    return tuple(
        Member(names.avoiding(names.INPUTS_MEMBERS, key), annotation, key)
        for key, annotation in held
    )


def _class_doc(op: Op) -> str:
    formula, conditions = prose.formula(op), prose.requirements(op)
    axes = prose.axes(op) if formula else []
    return docstring(
        fill(op.summary, 4),
        *paragraphs(op.description, 4),
        fill(prose.form_note(op), 4),
        "The axes::" if axes else "",
        textwrap.indent("\n".join(axes), "    "),
        formula and f"The {'rule' if op.signature.refs else 'formula'}::",
        textwrap.indent(formula, "    "),
        "Requires::" if conditions else "",
        textwrap.indent("\n".join(conditions), "    "),
    )


def _passed(arg: Arg) -> Source:
    """A number in place of None keeps an eager call on the fast path."""
    if arg.default is None:
        return Source(arg.name)
    return Source(f"{literal(arg.default)} if {arg.name} is None else {arg.name}")


def _call(op: Op, types: Annotations) -> CallView:
    signature = op.signature
    given = [(arg.name, types.given_input(arg), prose.arg_doc(arg)) for arg in signature.inputs]
    given += [
        (parameter_name(op, attr), types.given_attr(attr), attr.doc) for attr in signature.required
    ]
    # Every parameter keeps its place, so giving an input a default breaks no caller.
    optional = {arg.name for arg in signature.inputs if arg.default is not None}
    parameters, required = [], ""
    for name, annotation, _ in given:
        if name in optional:
            parameters.append(f"{name}: {annotation} | None = None")
            required = " = core.REQUIRED"
        else:
            parameters.append(f"{name}: {annotation}{required}")
    attrs = {attr.name: Source(parameter_name(op, attr)) for attr in signature.required}
    attrs |= {attr.name: Source(attr.name) for attr in signature.options}
    arguments = [literal(tuple(map(_passed, signature.inputs))), literal(attrs)]
    docs = [(name, doc) for name, _, doc in given]
    if signature.options:
        parameters.append("*options: {cls}.Options")
        arguments.append("options")
        docs.append(("*options", "Applied left to right, and before the keywords below."))
    for attr in signature.options:
        parameters.append(f"{attr.name}: {types.given_attr(attr)} | None = None")
        docs.append((attr.name, prose.attr_doc(attr)))
    return CallView(
        op.function_name,
        tuple(parameters),
        _applied("{cls}", types.parameters(signature.outputs)),
        ", ".join(arguments),
        docstring(fill(op.summary, 8), fill(prose.form_note(op), 8), section("Args", docs, 8)),
        tuple(types.variables.values()),
    )
