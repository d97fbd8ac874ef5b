"""A gradient that is written with other ops, as a tree of calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from ..diagnostics import mistake, unknown
from ..ir.dtypes import DTYPES
from ..ir.nodes import Builder, Invalid
from ..ir.primitives import PRIMITIVES
from ..names import python_name
from ..spec.code import Code
from ..spec.model import Rule
from .language import ARITIES, Language
from .values import Context

_OVER_ROWS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "amax": "Max", "amin": "Min"}
_NO_OP = (
    "this gradient is built from ops, and none stands for '{}'; call ops, or use a 'kernel' alone"
)


@dataclass(frozen=True)
class Step:
    """`tensor`, `seed` and `attr` name a value of the forward op. `op` builds the op `name`,
    and `builtin` the built-in one that an operator or function stands for, whatever the pack has.
    The other kinds need no tensor: a `constant`, a `list`, a `primitive` of attributes, and a
    `choice` by an attribute, which builds only the side that it takes."""

    kind: Literal[
        "tensor", "seed", "attr", "op", "builtin", "constant", "list", "primitive", "choice"
    ]
    name: Any = None
    args: tuple[Step, ...] = ()
    keywords: tuple[tuple[str, Step], ...] = ()

    @property
    def is_tensor(self) -> bool:
        is_built = self.kind in ("tensor", "seed", "op", "builtin")
        return is_built or any(arg.is_tensor for arg in self.args)


def calls_ops(code: Code, rule: Rule) -> bool:
    """Whether `code`, or a function that it could call, has a capitalised call."""
    called = rule.calls(code.tree).difference(function.name for function in rule.functions)
    return any(name[0].isupper() for name in called)


def lower_composite(code: Code, rule: Rule, op_types: Callable[[str], Collection[str]]) -> Step:
    """`op_types(name)` gives the ops that could be meant by `name`."""
    signature = rule.signature
    names = {name: Step("constant", name) for name in DTYPES}
    names |= {f"grad_{arg.name}": Step("seed", arg.name) for arg in signature.outputs}
    names |= {arg.name: Step("tensor", arg.name) for arg in signature.args}
    names |= {attr.name: Step("attr", attr.name) for attr in signature.attrs}
    functions = {function.name: function for function in rule.functions}
    context = Context(Builder(), {}, functions, {}, frozenset())
    step = _Composer(context, code, names, rule, op_types).lower(code.expression)
    if not step.is_tensor:
        raise mistake(code.origin.span, "a gradient is a tensor; for no gradient, write 'none'")
    return step


@dataclass(frozen=True)
class _Composer(Language[Step]):
    NAMED = "input, output or option"

    rule: Rule
    op_types: Callable[[str], Collection[str]]

    def const(self, value: Any) -> Step:
        return Step("constant", value)

    def apply(self, name: str, *args: Step) -> Step:
        row = PRIMITIVES[name]
        if not any(arg.is_tensor for arg in args):
            if row.public and not hasattr(row.reference, "nin"):
                raise Invalid(f"beside calls of other ops, '{name}' needs a tensor")
            return Step("primitive", name, args)
        if not row.has_op:
            raise Invalid(_NO_OP.format(name))
        return Step("builtin", row.op_type, args)

    def select(self, test: Step, if_true: Step, if_false: Step) -> Step:
        args = (test, if_true, if_false)
        return Step("builtin", "SelectV2", args) if test.is_tensor else Step("choice", args=args)

    def cast(self, expr: ast.expr, dtype: ast.expr) -> Step:
        return Step("builtin", "Cast", tuple(self.each([expr, dtype])))

    def other(self, expr: ast.expr) -> Step:
        match expr:
            case ast.Constant(value=None):
                return self.const(None)
            case ast.List() | ast.Tuple():
                return Step("list", args=tuple(self.each(expr.elts)))
            case ast.Name():
                return super().other(expr)
            case ast.Call(func=ast.Name(id=name)) if all(k.arg for k in expr.keywords):
                is_op = name[0].isupper() and name not in self.context.functions
                return self._op(name, expr) if is_op else super().other(expr)
        raise Invalid("this syntax is outside the gradient language of ops; call an op for it")

    def builtin(self, name: str, call: ast.Call) -> Step:
        if name in ARITIES:
            return super().builtin(name, call)
        if name not in _OVER_ROWS:
            raise Invalid(_NO_OP.format(name))
        if call.keywords or len(call.args) != 1:
            raise Invalid(f"'{name}' takes 1 positional argument here")
        return self._over_rows(name, self.lower(call.args[0]))

    def _op(self, name: str, call: ast.Call) -> Step:
        if name not in (known := self.op_types(name)):
            raise Invalid(unknown("op", name, known))
        keywords = ((python_name(k.arg or ""), self.lower(k.value)) for k in call.keywords)
        return Step("op", name, tuple(self.each(call.args)), tuple(keywords))

    def _over_rows(self, name: str, value: Step) -> Step:
        scalars = {arg.name for arg in self.rule.signature.args if arg.is_scalar}

        def has_row(step: Step) -> bool:
            if step.kind in ("tensor", "seed", "op"):
                return step.kind == "op" or step.name not in scalars
            return step.name not in _OVER_ROWS.values() and any(map(has_row, step.args))

        if not self.rule.unbound and not has_row(value):
            raise Invalid(
                f"'{name}' reduces the last axis, which this value lacks: it is a scalar, or is "
                f"reduced already. Leave '{name}' out, or reduce other axes with an op"
            )
        keywords = (("keep_dims", self.const(True)),)
        return Step("builtin", _OVER_ROWS[name], (value, self.const(-1)), keywords)
