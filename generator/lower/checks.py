"""An op's `requires`, lowered once for each combination of the types that it mentions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..abi import MAX_SCALARS
from ..diagnostics import Report, SpecError, mistake
from ..ir.dtypes import DType
from ..ir.elementwise import apply
from ..ir.nodes import LEADING, READ, Node, reachable
from ..spec.code import Code
from ..spec.model import Function, Op
from .expressions import Expressions
from .faults import faults_of
from .instances import start, type_combinations
from .program import in_scalar_order
from .values import Unusable


@dataclass(frozen=True)
class Condition:
    text: str
    scalars: tuple[str, ...]
    each: str | None  # the integer input whose every element it covers


@dataclass(frozen=True)
class CheckInstance:
    types: Mapping[str, DType]
    tests: tuple[Node, ...]  # one for each condition


@dataclass(frozen=True)
class Check:
    conditions: tuple[Condition, ...]
    scalars: tuple[str, ...]
    instances: tuple[CheckInstance, ...]


def lower_requires(op: Op, report: Report) -> Check | None:
    """None if nothing is left to check at run time."""
    functions = op.own_functions
    mentioned = {
        name for code in (*op.requires, *(f.body for f in functions)) for name in code.names
    }
    used = mentioned | {arg.type for arg in op.signature.inputs if arg.name in mentioned}
    instances = [
        _lower_instance(op, types, mentioned, functions, report)
        for types in type_combinations(op.signature, used, mentioned)
    ]
    kept = [
        position
        for position in range(len(op.requires))
        if not all(instance.tests[position].is_const(True) for instance in instances)
    ]
    conditions = tuple(
        _describe(op, op.requires[position], [each.tests[position] for each in instances])
        for position in kept
    )
    read = {name for condition in conditions for name in condition.scalars}
    if len(read) > MAX_SCALARS:
        raise mistake(op.span, f"'requires' mentions at most {MAX_SCALARS} scalars")
    scalars = in_scalar_order(read, op.signature)
    instances = [replace(each, tests=tuple(each.tests[k] for k in kept)) for each in instances]
    return Check(conditions, scalars, tuple(instances)) if kept else None


def _lower_instance(
    op: Op,
    types: dict[str, DType],
    mentioned: set[str],
    functions: tuple[Function, ...],
    report: Report,
) -> CheckInstance:
    shapes, refused = {}, {}
    for arg in op.signature.inputs:
        kinds = op.signature.kinds_of(arg)
        if (
            arg.is_ref
            or arg.length_attr
            or "string" in kinds
            or not (arg.is_scalar or kinds == {"int"})
        ):
            refused[arg.name] = Unusable(
                f"'requires' covers scalars, options, dimensions and integer inputs, not '{arg.name}'"
            )
        elif arg.name in mentioned:
            shapes[arg.name] = () if arg.is_scalar else (LEADING,)
    context, names = start(op.signature, types, shapes, functions)
    builder, tests = context.builder, []
    for code in op.requires:
        with report.recover():
            here = Expressions(context, code, {**names, **refused}, report)
            test = here.condition(code.expression).node
            if test.is_const(False):
                raise mistake(code.origin.span, "this condition can never hold")
            # A condition that divides by zero does not hold.
            for fault in faults_of(builder, {"": test}, {"": list(test.axes)}, {}, is_nest=False):
                test = apply("and", test, apply("not", fault.happens))
            tests.append(test)
    if len(tests) < len(op.requires):
        raise SpecError()
    return CheckInstance(types, tuple(tests))


def _describe(op: Op, code: Code, tests: list[Node]) -> Condition:
    reads = [node for test in tests for node in reachable([test]) if node.op == READ]
    tensors = sorted({node.value for node in reads if node.axes})
    if len(tensors) > 1:
        message = f"a condition covers one tensor, not both '{tensors[0]}' and '{tensors[1]}'"
        raise mistake(code.origin.span, message)
    read = {node.value for node in reads if not node.axes}
    scalars = in_scalar_order(read, op.signature)
    return Condition(code.one_line, scalars, tensors[0] if tensors else None)
