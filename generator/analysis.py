"""One analysis of a pack, which every emitter then reads."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from .c_uses import types_used
from .diagnostics import Report, SpecError, mistake
from .ir.dtypes import DTYPES, DType
from .ir.nodes import LEADING, names_read, reachable
from .lower.backward import Backward, Underivable, lower_backward
from .lower.checks import Check, lower_requires
from .lower.composite import Step, calls_ops, lower_composite
from .lower.instances import type_combinations
from .lower.kernel import lower_kernel
from .lower.lookups import split_lookups
from .lower.program import Program
from .spec.code import Code
from .spec.files import Specs
from .spec.load import load_ops
from .spec.model import Arg, Attr, CBody, KernelBody, Op, Rule

# The backward kernel, calls of other ops, a host function's "module:function", or None for no gradient.
Gradient: TypeAlias = Backward | Underivable | Step | str | None


@dataclass(frozen=True)
class Family:
    """A rule and the ops that are forms of it."""

    rule: Rule
    ops: tuple[Op, ...]
    checks: dict[str, Check]  # by op type
    program: Program | None  # of a `kernel`
    body_types: tuple[dict[str, DType], ...]  # of the type variables that a `c` body uses
    gradients: dict[str, Gradient]  # by input; that of any other is not available
    tables: tuple[str, ...] = ()  # the input of each lookup of the first op,
    parts: tuple[Family, ...] = ()  # and the two ops that it splits into

    @property
    def backward(self) -> Backward | None:
        found = (each for each in self.gradients.values() if isinstance(each, Backward))
        return next(found, None)


def analyse(specs: Specs, builtin_ops: Callable[[], Collection[str]] = tuple) -> list[Family]:
    """Raises `SpecError` with every mistake.

    `builtin_ops` gives the op types that gradients may call besides the pack's own.
    """
    report = Report()
    ops = load_ops(specs, report)
    own = {op.name for op in ops}
    is_complete = not report.count

    def op_types(wanted: str) -> Collection[str]:
        # An op whose record has a mistake is missing, but is not unknown.
        return {wanted} if wanted in own or not is_complete else own.union(builtin_ops())

    by_rule: dict[int, list[Op]] = {}
    for op in ops:
        by_rule.setdefault(id(op.rule), []).append(op)
    families = []
    for forms in by_rule.values():
        with report.recover():
            families.append(_family(forms, op_types, report))
    report.raise_if_any()
    taken = own.union(op.class_name for op in ops)
    return [
        replace(each, tables=(), parts=()) if taken & {p.rule.name for p in each.parts} else each
        for each in families
    ]


def analyse_op(op: Op, ops: Collection[Op], builtin_ops: Callable[[], Collection[str]]) -> Family:
    """The family of just one of a pack's `ops`. Raises `SpecError` with its mistakes."""
    report, own = Report(), {each.name for each in ops}
    forms = [each for each in ops if each.rule is op.rule]
    with report.recover():
        family = _family(forms, lambda name: own if name in own else {*own, *builtin_ops()}, report)
    report.raise_if_any()
    return family


def next_order(family: Family) -> Family:
    """The backward kernel of `family` as an op in its own right, with its gradients."""
    assert family.backward is not None
    program, blocked = family.backward.program, family.gradients.items()
    constants = {name for name, gradient in blocked if gradient is None}
    read = {name for target in family.backward.results for name in family.backward.reads(target)}
    floats = [arg for arg in program.signature.inputs if program.signature.can_be_float(arg)]
    targets = [arg for arg in floats if arg.name in read - constants]
    gradients: dict[str, Gradient] = {arg.name: None for arg in floats}
    gradients |= lower_backward(program, targets)
    return replace(family, checks={}, program=program, gradients=gradients)


def _family(ops: list[Op], op_types: Callable[[str], Collection[str]], report: Report) -> Family:
    rule = ops[0].rule
    if rule.body is not None or any(op.requires for op in ops):
        _refuse_foreign_types(rule)
    checks = {}
    for op in ops:
        with report.recover():
            if op.requires and (check := lower_requires(op, report)):
                checks[op.name] = check
    program = None
    if isinstance(rule.body, KernelBody):
        program = lower_kernel(rule, rule.body.code, report)
        for op in ops:
            if op.form.is_sparse:
                _check_sparse(op, program)
    gradients = _gradients(rule, program, op_types, report)
    family = Family(rule, tuple(ops), checks, program, _body_types(rule), gradients)
    # A written gradient may need the whole table.
    if program and not ops[0].renames and not any(x.expression or x.target for x in rule.gradients):
        with suppress(SpecError):  # the parts may pass a limit that the kernel meets
            return _with_lookups(family, program)
    return family


def _with_lookups(family: Family, program: Program) -> Family:
    if (split := split_lookups(program)) is None:
        return family
    op, stopped = family.ops[0], {each.input: each for each in family.rule.gradients}
    for table, rows in zip(split.tables, split.on_rows.signature.inputs, strict=False):
        stopped |= {rows.name: replace(stopped[table], input=rows.name)} if table in stopped else {}

    def part(own: Program, summary: str, requires: tuple[Code, ...]) -> Family:
        name, signature, report = own.name, own.signature, Report()
        rule = replace(op.rule, name=name, signature=signature, gradients=tuple(stopped.values()))
        form = Op(name, op.span, name, None, summary, "", signature, rule, requires=requires)
        form = replace(form, broadcasts_to_largest=op.broadcasts_to_largest)
        check = lower_requires(form, report) if requires else None
        gradients = _gradients(rule, own, lambda _: (), report)
        report.raise_if_any()
        return Family(rule, (form,), {name: check} if check else {}, own, (), gradients)

    ids = part(split.ids, f"Find the rows that `{op.name}` looks up.", op.requires)
    on_rows = part(split.on_rows, f"Compute `{op.name}` from the rows that it looks up.", ())
    return replace(family, tables=split.tables, parts=(ids, on_rows))


def _check_sparse(op: Op, program: Program) -> None:
    signature, axis = program.signature, str(program.signature.indexed_axis)
    message = "a rule that reduces, subscripts or counts along axis 0 has no sparse form"
    if place := program.instances[0].context.mixed.get(axis):
        raise mistake(op.span, message, (place, "axis 0 is among these"))
    if axis in set(program.mixed_axes).union(*(each.size.names for each in signature.dim_entries)):
        raise mistake(op.span, f"{message}, and this one uses the size '{axis}'")
    for arg in signature.inputs:
        shape = program.layout.shapes[arg.name]
        if (axis in shape or LEADING in shape) and shape[0] != axis:
            message = f"a sparse variant needs '{arg.name}' to have '{axis}' as its axis 0"
            raise mistake(op.span, message, (arg.span, "declared here"))
    if program.is_nest:  # its driver writes nothing until every id has been applied
        return
    # Faults are sought before the first write, but a repeated id meets state that has changed.
    for instance in program.instances:
        for fault, condition, *_ in instance.faults:
            read = names_read(reachable([condition]))
            if changing := sorted(read & instance.results.keys()):
                raise mistake(
                    op.span,
                    f"a sparse variant cannot foresee {fault} that depends on '{changing[0]}', "
                    "which a repeated row changes; guard it, as in a // b if b != 0 else 0",
                )


def _refuse_foreign_types(rule: Rule) -> None:
    signature = rule.signature
    for item in signature.declarations:
        is_type = isinstance(item, Attr) and item.holds_dtypes
        dtypes = (
            signature.dtypes_of(item) if isinstance(item, Arg) else item.choices if is_type else ()
        )
        foreign = [name for name in dtypes or () if DTYPES[name].kind == "foreign"]
        if foreign or (isinstance(item, Arg) and item.length_attr == item.type):
            what = foreign[0] if foreign else "a list of types"
            raise mistake(item.span, f"only an op without a body or 'requires' can take {what}")


def _body_types(rule: Rule) -> tuple[dict[str, DType], ...]:
    if not isinstance(rule.body, CBody):
        return ()
    signature = rule.signature
    for arg in signature.args:
        if "string" in signature.dtypes_of(arg):
            raise mistake(arg.span, "strings are outside 'c'; write a 'python' body")
    used = types_used(signature, rule.body)
    return tuple(type_combinations(signature, used, used))


def _gradients(
    rule: Rule, program: Program | None, op_types: Callable[[str], Collection[str]], report: Report
) -> dict[str, Gradient]:
    signature = rule.signature
    has_float_output = any(signature.can_be_float(arg) for arg in signature.outputs)
    written = {given.input: given for given in rule.gradients}
    gradients: dict[str, Gradient] = {}
    targets = []
    for arg in signature.inputs:
        given = written.get(arg.name)
        code = given.expression if given else None
        with report.recover():
            if not has_float_output or not signature.can_be_float(arg):
                if given and (code or given.target):
                    raise mistake(given.span, "gradients lead from float outputs to float inputs")
            elif given and not code:
                gradients[arg.name] = given.target
            elif code and (not program or calls_ops(code, rule)):
                gradients[arg.name] = lower_composite(code, rule, op_types)
            elif program:
                targets.append(arg)
    if program:
        gradients |= lower_backward(program, targets)
    return {arg.name: gradients[arg.name] for arg in signature.inputs if arg.name in gradients}
