"""The Python functions that build an op's gradients."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import assert_never

from ..analysis import Family
from ..identity import backward_math_of
from ..ir.formulas import operator_syntax
from ..ir.primitives import PRIMITIVES
from ..lower import backward_op
from ..lower.backward import Backward
from ..lower.composite import Step
from ..spec.model import LEADING
from .c_unit import Unit
from .py_definition import backward_definition
from .py_spelling import Source, always, call, literal


@dataclass(frozen=True)
class GradientView:
    function: str | None
    statement: str | None
    constant: str | None = None  # the name of its backward op, which `definition` defines
    definition: str | None = None


def gradient_views(family: Family, unit: Unit) -> tuple[tuple[GradientView, ...], Source | None]:
    """The functions, and the mapping from inputs to them that the `OpDef` takes."""
    views, table = [], {}
    if family.backward:
        views.append(GradientView(None, None, "_BACKWARD", _record(family.backward, family, unit)))
    for name, gradient in family.gradients.items():
        if isinstance(gradient, backward_op.Backward):
            table[name] = "_BACKWARD"
        elif isinstance(gradient, backward_op.Underivable):
            table[name] = f"_gradient_of_{name}"
            error = call("core.NotFoundError", gradient.reason)
            views.append(GradientView(table[name], f"raise {error}"))
        elif isinstance(gradient, Backward | Step):
            views.append(_view(name, gradient, family, unit))
            table[name] = views[-1].function
        else:
            table[name] = literal(gradient)
    entries = ", ".join(f"{name!r}: {value}" for name, value in table.items())
    return tuple(views), Source(f"{{{entries}}}") if table else None


def _record(backward: backward_op.Backward, family: Family, unit: Unit) -> Source:
    return call(
        "core.BackwardKernel",
        Source(backward_definition(backward.program, unit, None)),
        seeds=always(backward.seeds),
        results=backward.results,
        reads={name: backward.reads(name) for name in backward.results},
        maths={name: backward_math_of(family.rule, name) for name in backward.results},
    )


def _view(name: str, gradient: Backward | Step, family: Family, unit: Unit) -> GradientView:
    function = f"_gradient_of_{name}"
    if isinstance(gradient, Step):
        return GradientView(function, f"return {_summed(_step(gradient), name, (), family)}")
    if output := gradient.passes_through:
        seed = call("op.grad", output)
        return GradientView(function, f"return {_summed(seed, name, gradient.summed_axes, family)}")
    constant = f"_GRADIENT_OF_{name.upper()}"  # runtime/saving/op_records.py looks for this name
    inputs = (
        (
            call("op.grad", gradient.seeds[arg.name])
            if arg.name in gradient.seeds
            else _value(arg.name)
        )
        for arg in gradient.program.signature.inputs
    )
    fused = call("op.fused", Source(constant), *inputs)
    expression = _summed(fused, name, gradient.summed_axes, family)
    definition = backward_definition(gradient.program, unit, backward_math_of(family.rule, name))
    return GradientView(function, f"return {expression}", constant, definition)


def _summed(gradient: Source, name: str, axes: tuple[int, ...], family: Family) -> Source:
    """Only a kernel broadcasts, and not an input that alone gives it all its axes."""
    if family.program is None:
        return gradient
    inputs = {arg.name: arg for arg in family.rule.signature.inputs}
    shape = inputs.pop(name).shape
    has_every_axis = family.program.layout.axes == ((LEADING,) if shape is None else shape)
    if not has_every_axis or any(not arg.is_scalar for arg in inputs.values()):
        return call("op.sum_like", gradient, name, axes=axes)
    return gradient


def _value(name: str) -> Source:
    return Source(f"op[{name!r}]")


def _step(step: Step) -> Source:
    args = [_step(arg) for arg in step.args]
    match step.kind:
        case "tensor" | "attr":
            return _value(step.name)
        case "seed":
            return call("op.grad", step.name)
        case "op" | "builtin":
            method = "op.call" if step.kind == "op" else "op.builtin"
            return call(method, step.name, *args, **{k: _step(v) for k, v in step.keywords})
        case "constant":
            return always(step.name)
        case "list":
            return Source(f"[{', '.join(args)}]")
        case "choice":
            return Source(f"({args[1]} if {args[0]} else {args[2]})")
        case "primitive":
            return _of_attributes(step.name, args)
        case _:
            assert_never(step.kind)


def _of_attributes(primitive: str, args: list[Source]) -> Source:
    if syntax := operator_syntax(primitive, [ast.parse(arg, mode="eval").body for arg in args]):
        return Source(ast.unparse(syntax))
    return Source(f"{call(f'np.{PRIMITIVES[primitive].reference.__name__}', *args)}.item()")
