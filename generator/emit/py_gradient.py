"""The Python that builds an op's gradients: the record of its backward kernel, and functions."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import assert_never

from ..analysis import Family
from ..identity import backward_math_of
from ..ir.formulas import operator_syntax
from ..ir.primitives import PRIMITIVES
from ..lower.backward import Backward, Underivable, may_broadcast
from ..lower.composite import Step
from .c_unit import Unit
from .py_definition import backward_definition
from .py_spelling import Source, always, call


@dataclass(frozen=True)
class GradientsView:
    backward: Source | None  # the value of the module's `_BACKWARD`
    functions: dict[Source, str]  # the one statement of each
    table: Source | None  # by input, as the `OpDef` takes them


def gradients_view(family: Family, unit: Unit) -> GradientsView:
    functions, table = {}, {}
    for arg in (family.program or family.rule).signature.inputs:
        function = Source(f"_gradient_of_{arg.name}")
        match gradient := family.gradients.get(arg.name):
            case Backward():
                table[arg.name] = Source("_BACKWARD")
            case Step():
                value = _step(gradient)
                if family.program and may_broadcast(family.program, arg):
                    value = call("op.sum_like", value, arg.name)
                table[arg.name], functions[function] = function, f"return {value}"
            case Underivable():
                error = call("core.NotFoundError", gradient.reason)
                table[arg.name], functions[function] = function, f"raise {error}"
            case _ if arg.name in family.gradients:
                table[arg.name] = always(gradient)
    entries = ", ".join(f"{name!r}: {value}" for name, value in table.items())
    backward = _record(family.backward, family, unit) if family.backward else None
    return GradientsView(backward, functions, Source(f"{{{entries}}}") if table else None)


def _record(backward: Backward, family: Family, unit: Unit) -> Source:
    return call(
        "core.BackwardKernel",
        backward_definition(backward.program, unit),
        seeds=always(backward.seeds),
        results=backward.results,
        reads={name: backward.reads(name) for name in backward.results},
        maths={name: backward_math_of(family.rule, name) for name in backward.results},
        needs_forward=backward.needs_forward,
    )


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
