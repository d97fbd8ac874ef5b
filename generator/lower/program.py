"""A rule's kernel, lowered once for each combination of compute types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..abi import MAX_OPERANDS, MAX_SCALARS
from ..diagnostics import Report, Span, SpecError, mistake
from ..ir.dtypes import FLOAT32, INT64, WEAK_INT, DType
from ..ir.nodes import CONVERT, LEADING, READ, REDUCE, Fault, Node, names_read, reachable
from ..ir.primitives import ROUNDINGS, cost_of
from ..spec.code import Code
from ..spec.model import Rule, Signature
from .composite import calls_ops
from .expressions import BUILTINS, Context, Unusable
from .instances import best_fit, dtype_of, start, type_combinations
from .layout import Layout, layout_of
from .statements import Label, Statements, Target


@dataclass(frozen=True)
class Instance:
    context: Context
    results: Mapping[str, Node]  # the outputs, and the refs that change
    names: Mapping[str, Node | Unusable]  # as they stand at the end
    labels: Mapping[Node, Label]
    faults: tuple[Fault, ...] = ()

    @property
    def nodes(self) -> list[Node]:
        raising = (node for fault in self.faults for node in (fault.happens, *fault.values))
        return reachable([*self.results.values(), *raising])


@dataclass(frozen=True)
class Program:
    """What the runtime needs to know is derived from the math, never declared."""

    name: str
    span: Span
    signature: Signature
    layout: Layout
    instances: tuple[Instance, ...]
    scalars: tuple[str, ...]
    operands: tuple[str, ...]
    overwrites: tuple[str, ...]
    faults: tuple[str, ...]  # their messages
    cost: int  # of one element of a row
    is_nest: bool  # or else a row kernel

    @property
    def optional(self) -> frozenset[str]:
        """The inputs that have a default, and the outputs that may be unwanted."""
        return frozenset(
            a.name for a in self.signature.args if a.default is not None or a.wanted_by
        )

    def instance_for(self, types: Mapping[str, DType]) -> Instance:
        """`types` are the storage types of a call."""
        return self.instances[best_fit([each.context.types for each in self.instances], types)]


def lower_kernel(rule: Rule, code: Code, report: Report) -> Program:
    signature = rule.signature
    if not signature.refs and not signature.outputs:
        raise mistake(rule.span, "a kernel op needs an output or a 'ref' input")
    for function in rule.functions:
        if function.name in BUILTINS:
            report.add(function.body.origin.span, f"'{function.name}' is a built-in function")
    layout = layout_of(signature)
    named = names_in_functions(rule).union(code.names)
    for given in rule.gradients:
        if given.expression and not calls_ops(given.expression, rule):
            named.update(given.expression.names)
    used = named.union(arg.type for arg in signature.args)
    instances = [
        _lower_instance(rule, code, layout, types, report)
        for types in type_combinations(signature, used, named)
    ]
    return assemble(rule.name, rule.span, signature, layout, instances)


def names_in_functions(rule: Rule) -> set[str]:
    return {name for f in rule.functions for name in f.body.names if name not in f.parameters}


def _lower_instance(
    rule: Rule, code: Code, layout: Layout, types: dict[str, DType], report: Report
) -> Instance:
    signature = rule.signature
    context, declared = start(signature, types, layout.shapes, rule.functions, layout.row_axis)
    written = signature.refs + signature.outputs
    targets = {
        a.name: Target(dtype_of(a, types).compute, frozenset(layout.shapes[a.name]))
        for a in written
    }
    statements = Statements(context, code, targets, report)
    before = report.count
    names = statements.run(declared)
    results = {}
    for arg in written:
        value = names.get(arg.name, Unusable(f"the kernel never assigns '{arg.name}'"))
        if isinstance(value, Unusable):
            if value.reason:
                report.add(arg.span, value.reason)
        elif value is not declared.get(arg.name):
            # Storing a float32 rounds it anyway.
            rounds_twice = ROUNDINGS.get(value.op) == dtype_of(arg, types).name
            is_float32 = rounds_twice and value.args[0].type is FLOAT32
            results[arg.name] = value.args[0] if is_float32 else value
    if report.count > before:
        raise SpecError()
    _refuse_overflowing_options(context, results.values())
    faults = tuple(Fault(*each) for each in context.faults.items())
    return Instance(context, results, names, statements.labels, faults)


def _refuse_overflowing_options(context: Context, results: Iterable[Node]) -> None:
    """An int option or a dimension adapts to the integers that it meets, but must not wrap."""
    builder = context.builder
    for node in reachable(results):
        if node.op == CONVERT and node.is_per_call and node.type.kind == "int":
            plain = node.args[0]
            if plain.type is WEAK_INT and node.type is not INT64:
                low, high = node.type.limits
                below = builder.apply("lt", plain, builder.const(low))
                above = builder.apply("gt", plain, builder.const(min(high, INT64.limits[1])))
                message = f"an option or a dimension does not fit {node.type.name}"
                context.add_fault(message, below)
                context.add_fault(message, above)


def assemble(
    name: str,
    span: Span,
    signature: Signature,
    layout: Layout,
    instances: Iterable[Instance],
    *,
    is_nest: bool = False,
) -> Program:
    instances = tuple(instances)
    nodes = [node for instance in instances for node in instance.nodes]
    read = names_read(nodes)
    operands = tuple(
        arg.name
        for arg in signature.args
        if arg.is_ref or arg in signature.outputs or (arg.name in read and layout.shapes[arg.name])
    )
    sizes = _sizes(layout, nodes) if is_nest else set()
    scalars = in_scalar_order(read.difference(operands) | sizes, signature)
    if len(operands) > MAX_OPERANDS or len(scalars) > MAX_SCALARS:
        raise mistake(
            span, f"a kernel has at most {MAX_OPERANDS} tensors and {MAX_SCALARS} scalars"
        )
    per_element = [node for node in instances[0].nodes if layout.last_axis in node.axes]
    return Program(
        name,
        span,
        signature,
        layout,
        instances,
        scalars,
        operands,
        overwrites=tuple(
            ref.name
            for ref in signature.refs
            if ref.name not in read and all(ref.name in each.results for each in instances)
        ),
        faults=tuple(dict.fromkeys(f.message for each in instances for f in each.faults)),
        cost=max(1, sum(cost_of(node.op) for node in per_element if node.op != READ)),
        is_nest=is_nest,
    )


def _sizes(layout: Layout, nodes: Iterable[Node]) -> set[str]:
    """The names of all axes. A reduction may run over one that nothing else has."""
    axes = {axis for shape in layout.shapes.values() for axis in shape}
    for node in nodes:
        axes.update(node.axes, node.value.over if node.op == REDUCE else ())
    return {axis.rstrip("'") for axis in axes}


def in_scalar_order(names: set[str], signature: Signature) -> tuple[str, ...]:
    """The order in which C receives scalars."""
    declared = [arg.name for arg in signature.inputs] + [attr.name for attr in signature.attrs]
    return tuple(name for name in (*declared, *signature.dims, LEADING) if name in names)
