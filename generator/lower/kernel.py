"""Lowers a rule's kernel, once for each combination of compute types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..diagnostics import Report, SpecError, mistake
from ..ir.dtypes import FLOAT32, DType
from ..ir.edges import split_edges
from ..ir.elementwise import convert
from ..ir.nodes import ACROSS_POSITIONS, READ, SCAN, Fault, Node, reachable
from ..ir.primitives import ROUNDINGS
from ..ir.subscripts import Tensors, push_subscripts
from ..spec.code import Code
from ..spec.model import KernelBody, Rule
from .axes import AxisExpressions
from .composite import calls_ops
from .faults import faults_of
from .instances import dtype_of, start, type_combinations
from .language import RESERVED
from .layout import Layout, declared_last_axis, fits_rows, layout_of, tensors_of
from .program import Instance, Program, Written, assemble, labelled
from .statements import Statements, Target
from .values import Context, Names, Shaped, Unusable

# These hold for a nest.
MAX_AXES = 16
MAX_STATES = 64
MAX_ARRAY_OPERATIONS = 512


def lower_kernel(rule: Rule, code: Code, report: Report) -> Program:
    signature = rule.signature
    if not signature.refs and not signature.outputs:
        raise mistake(rule.span, "a kernel op needs an output or a 'ref' input")
    for function in rule.functions:
        if function.name in RESERVED:
            report.add(function.body.origin.span, f"'{function.name}' is a built-in function")
    if rule.unbound:
        _check_unbound(rule, rule.unbound, report)
    layout = layout_of(signature)
    instances, is_nest = [], False
    for types in _combinations(rule, code):
        instances.append(_as_written(rule, code, layout, types, report))
        if not fits_rows(signature, layout, reachable(_roots(instances[-1]))):
            is_nest = True
            _check_limits(rule, layout, instances[-1])
    tensors = tensors_of(rule.signature, layout)
    instances = [_with_faults(each, layout, tensors, is_nest=is_nest) for each in instances]
    return assemble(rule.name, rule.span, signature, layout, instances, is_nest=is_nest)


def _check_unbound(rule: Rule, unbound: Rule, report: Report) -> None:
    """Mistakes about axes show in the code as it was written."""
    assert isinstance(unbound.body, KernelBody)
    code, layout = unbound.body.code, layout_of(unbound.signature)
    mixed = _as_written(
        unbound, code, layout, _combinations(unbound, code)[0], report
    ).context.mixed
    for name in (name for name, _ in rule.bindings if name in mixed):
        message = f"'{name}' is an axis, and cannot be bound"
        raise mistake(rule.span, message, (mixed[name], "used here"))


def _gradient_codes(rule: Rule) -> dict[str, Code]:
    codes = {given.input: given.expression for given in rule.gradients}
    return {name: code for name, code in codes.items() if code and not calls_ops(code, rule)}


def _combinations(rule: Rule, code: Code) -> list[dict[str, DType]]:
    named = {name for f in rule.functions for name in f.body.names if name not in f.parameters}
    named.update(*(each.names for each in (code, *_gradient_codes(rule).values())))
    used = named.union(arg.type for arg in rule.signature.args)
    return type_combinations(rule.signature, used, named)


def _as_written(
    rule: Rule, code: Code, layout: Layout, types: dict[str, DType], report: Report
) -> Instance:
    signature = rule.signature
    context, declared = start(signature, types, layout.shapes, rule.functions)
    context.row_axis, context.is_as_written = declared_last_axis(signature), not rule.unbound
    written = signature.refs + signature.outputs
    targets = {
        arg.name: Target(
            dtype_of(arg, types).compute, frozenset(layout.shapes[arg.name]), arg.is_ref
        )
        for arg in written
    }
    statements = Statements(context, code, declared, targets)
    before = report.count
    names = statements.run(report)
    results = {}
    for arg in written:
        value = names.get(arg.name, Unusable(f"the kernel never assigns '{arg.name}'"))
        if isinstance(value, Unusable):
            if value.reason:
                report.add(arg.span, value.reason)
        elif not arg.is_ref or (value.node.op, value.node.value) != (READ, arg.name):
            # Storing a float32 rounds it anyway.
            node = value.node
            rounds_twice = ROUNDINGS.get(node.op) == dtype_of(arg, types).name
            results[arg.name] = (
                node.args[0] if rounds_twice and node.args[0].type is FLOAT32 else node
            )
    if report.count == before:
        gradients = _written_gradients(rule, context, names, targets, report)
    if report.count > before:
        raise SpecError()
    return Instance(context, results, statements.labels, written=gradients)


def _written_gradients(
    rule: Rule, context: Context, names: Names, outputs: Mapping[str, Target], report: Report
) -> dict[str, Written]:
    """They see the kernel's names as these stand at its end."""
    builder, names, gradients = context.builder, dict(names), {}
    declared = {item.name for item in rule.signature.declarations}
    for arg in rule.signature.outputs:
        dtype, axes = outputs[arg.name].type, outputs[arg.name].axes
        if isinstance(value := names[arg.name], Shaped):
            names[arg.name] = Shaped(value.node, axes)
        if rule.signature.can_be_float(arg) and (seed := f"grad_{arg.name}") not in declared:
            names[seed] = Shaped(builder.read(seed, dtype, axes), axes)
    has_float_output = any(target.type.kind == "float" for target in outputs.values())
    for name, code in _gradient_codes(rule).items():
        target = names[name]
        if has_float_output and isinstance(target, Shaped) and target.node.type.kind == "float":
            with report.recover():
                value = AxisExpressions(context, code, names, report).lower(code.expression)
                if value.node.type.kind == "string":
                    raise mistake(code.origin.span, "a gradient is a number, and not text")
                gradients[name] = Written(convert(value.node, target.node.type))
    return gradients


def _roots(instance: Instance) -> list[Node]:
    return [*instance.results.values(), *(each.gradient for each in instance.written.values())]


def _check_limits(rule: Rule, layout: Layout, instance: Instance) -> None:
    nodes = reachable(_roots(instance))
    axes = set(instance.context.mixed).union(*layout.shapes.values())
    states = max((len(node.value.carries) for node in nodes if node.op == SCAN), default=0)
    operations = sum(node.op in ACROSS_POSITIONS for node in nodes)
    for count, limit, what in (
        (len(axes), MAX_AXES, "axes"),
        (states, MAX_STATES, "states in one loop"),
        (operations, MAX_ARRAY_OPERATIONS, "reductions, subscripts, sorts and states"),
    ):
        if count > limit:
            raise mistake(rule.span, f"the kernel has {count} {what}; the limit is {limit}")


def _with_faults(
    instance: Instance, layout: Layout, tensors: Tensors, *, is_nest: bool
) -> Instance:
    """Faults are found on the graph as written. Only then may subscripts move."""
    context, builder = instance.context, instance.context.builder
    written_at = labelled(context.lines, reachable(_roots(instance)))
    lines = {node: " or ".join(map(str, sorted(each))) for node, each in written_at.items()}
    faults = faults_of(builder, instance.results, layout.shapes, lines, is_nest=is_nest)
    written = {}
    for name, (node, _) in instance.written.items():
        own = faults_of(builder, {name: node}, {name: sorted(node.axes)}, lines, is_nest=is_nest)
        written[name] = Written(node, own)
    instance = replace(instance, faults=faults, written=written)
    if not is_nest:
        return instance

    every = [*faults, *(fault for each in written.values() for fault in each.faults)]
    roots = [*_roots(instance), *(node for f in every for node in f.nodes)]
    twins = dict(zip(roots, split_edges(push_subscripts(roots, tensors), tensors), strict=True))

    def moved(faults: tuple[Fault, ...]) -> tuple[Fault, ...]:
        return tuple(
            Fault(message, twins[happens], twins[may], tuple(twins[node] for node in values))
            for message, happens, may, values in faults
        )

    return Instance(
        context,
        {name: twins[node] for name, node in instance.results.items()},
        labelled(instance.labels, reachable(twins.values())),
        moved(faults),
        {name: Written(twins[each.gradient], moved(each.faults)) for name, each in written.items()},
    )
