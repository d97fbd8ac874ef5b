"""The `OpDef` record of an op, as Python source."""

from __future__ import annotations

from typing import assert_never

from ..analysis import Family
from ..c_uses import shape_only_inputs
from ..facts import facts_of, nonlinear_surrogates, surrogate_axes
from ..identity import math_of
from ..ir.dtypes import DTYPE_SETS
from ..ir.nodes import REDUCE, names_read, reachable
from ..ir.primitives import ROUNDINGS
from ..loops.schedule import needs_whole_rows, row_operands
from ..lower.checks import Check
from ..lower.instances import stored_types
from ..lower.program import Program
from ..spec.model import LEADING, Arg, Attr, CBody, IntrinsicBody, KernelBody, Op, PythonBody
from ..spec.variants import INDICES
from .c_body import allocated_outputs, body_scalars, shape_source
from .c_unit import Unit
from .py_spelling import Source, always, call
from .py_types import spelled_dtypes


def definition(
    op: Op, family: Family, unit: Unit, class_name: str, gradients: Source | None
) -> str:
    signature, has_c = op.signature, isinstance(op.rule.body, CBody)
    check = family.checks.get(op.name)
    facts = facts_of(op, family.program)
    return call(
        "core.OpDef",
        Source("PACK"),
        op.name,
        class_name=class_name,
        inputs=tuple(map(_arg, signature.inputs)),
        outputs=tuple(
            _arg(arg, shape_source(arg, signature) if has_c else None, arg.value_function)
            for arg in signature.outputs
        ),
        attrs=tuple(map(_attr, signature.attrs)),
        dims=tuple((each.name, call("core.Dim", str(each.size))) for each in signature.dim_entries),
        body=_body(op, family, unit),
        requires=check and _requires(check, unit.check_symbols[op.name]),
        gradients=gradients,
        facts=call("core.Facts", **facts._asdict()) if any(facts) else None,
        lookups=(
            call("core.Lookups", family.tables, *(part.ops[0].name for part in family.parts))
            if family.parts and op is family.ops[0]
            else None
        ),
        nonlinear_surrogates=nonlinear_surrogates(op.rule),
        surrogate_axes=surrogate_axes(op, family.program),
        other_form=_other_form(op, family),
        math=math_of(op),
    )


def _other_form(op: Op, family: Family) -> Source | None:
    others = [each for each in family.ops if each.form.is_sparse != op.form.is_sparse]
    if not others:
        return None
    other = min(others, key=lambda each: each.form.is_resource != op.form.is_resource)
    names = ((other.own_name(arg.name), op.own_name(arg.name)) for arg in op.rule.signature.inputs)
    return call("core.OtherForm", other.name, renames=tuple((a, b) for a, b in names if a != b))


def backward_definition(program: Program, unit: Unit) -> Source:
    signature = program.signature
    return call(
        "core.OpDef",
        Source("PACK"),
        program.name,
        class_name=program.name,
        inputs=tuple(map(_arg, signature.inputs)),
        outputs=tuple(map(_arg, signature.outputs)),
        attrs=tuple(map(_attr, signature.attrs)),
        dims=tuple((each.name, call("core.Dim", str(each.size))) for each in signature.dim_entries),
        body=_kernel(program, unit),
    )


def _arg(arg: Arg, shape_of: str | None = None, value_function: str | None = None) -> Source:
    return call(
        "core.ArgDef",
        arg.name,
        arg.type,
        shape=None if arg.shape is None else always(arg.shape),
        is_ref=arg.is_ref,
        length_attr=arg.length_attr,
        shape_function=arg.shape_function,
        value_function=value_function,
        shape_of=shape_of or arg.shape_of,
        default=None if arg.default is None else always(arg.default),
        wanted_by=arg.wanted_by,
        mask=arg.mask,
    )


def _attr(attr: Attr) -> Source:
    choices = None if attr.choices == DTYPE_SETS["all"] else attr.choices
    return call(
        "core.AttrDef",
        attr.name,
        attr.kind,
        attr.role,
        default=always(attr.default) if attr.role == "option" else None,
        choices=spelled_dtypes(choices) if choices and attr.holds_dtypes else choices,
        minimum=None if attr.minimum is None else always(attr.minimum),
        spelled=attr.spelled if attr.spelled != attr.name else None,
    )


def _body(op: Op, family: Family, unit: Unit) -> Source | None:
    match body := op.rule.body:
        case KernelBody():
            assert family.program
            return _kernel(family.program, unit, op)
        case CBody():
            return call(
                "core.CBody",
                unit.symbols[op.rule.name],
                tuple(family.body_types[0]),
                body_scalars(op.rule.signature),
                allocates=allocated_outputs(op.rule.signature, body),
                shape_only=shape_only_inputs(op.rule.signature, body),
            )
        case PythonBody():
            return call("core.PythonBody", body.target)
        case IntrinsicBody():
            return call("core.Intrinsic", body.kind)
        case None:
            return None
        case _:
            assert_never(body)


def _kernel(program: Program, unit: Unit, op: Op | None = None) -> Source:
    def own(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(op.own_name, names)) if op else names

    axes, instances = program.layout.axes, program.instances
    operands, details = program.operands, dict[str, object]()
    if program.is_nest:
        read = names_read(node for each in instances for node in each.nodes)
        operands = tuple(
            arg.name for arg in program.signature.inputs if arg.name in read.intersection(operands)
        )
        inputs = own(tuple(arg.name for arg in program.signature.inputs))
        order = (
            tuple(arg.name for arg in op.signature.inputs if arg.name in inputs) if op else inputs
        )
        details.update(mixed_axes=own(program.mixed_axes), inputs=() if order == inputs else inputs)
        computed = reachable(node for each in instances for node in each.results.values())
        scatters = any(node.op == REDUCE and node.value.into for node in computed)
        details.update(checks_destinations=scatters and bool(program.faults))
    else:
        details.update(
            whole_rows=needs_whole_rows(program),
            row_operands=own(tuple(row_operands(program))),
            overwrites=own(program.overwrites),
            scratch_rows=unit.scratch_rows[program.name],
            cost=program.cost,
            faults=program.faults,
        )
    return call(
        "core.Nest" if program.is_nest else "core.RowKernel",
        unit.symbols[program.name],
        type_attrs=always(tuple(instances[0].context.types)),
        scalars=always(own(program.scalars)),
        operands=always(own(operands)),
        axes=None if axes == (LEADING,) else always(axes),
        indices=INDICES if op and op.form.is_sparse else None,
        **details,
        stored_types=stored_types(each.context.types for each in instances),
        to_largest=bool(op and op.broadcasts_to_largest),
        rounding=tuple(
            "/".join(dtype.name for dtype in each.context.types.values())
            for each in instances
            if any(node.op in ROUNDINGS for node in each.nodes)
        ),
    )


def _requires(check: Check, symbol: str) -> Source:
    return call(
        "core.Requires",
        symbol,
        type_attrs=always(tuple(check.instances[0].types)),
        scalars=always(check.scalars),
        conditions=tuple(
            call("core.Condition", each.text, each.scalars, each=each.each)
            for each in check.conditions
        ),
        stored_types=stored_types(each.types for each in check.instances),
    )
