"""A gradient that is written with other ops, as a tree of calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..diagnostics import mistake, unknown
from ..ir.builder import Builder, Invalid
from ..ir.dtypes import DTYPES
from ..ir.formulas import Operators
from ..ir.primitives import CONSTANTS, PRIMITIVES
from ..names import python_name
from ..spec.code import Code
from ..spec.model import Rule
from .expressions import ARITIES, BUILTINS, MAX_CALL_DEPTH, TOO_DEEP, unknown_function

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
    functions = {function.name: function.body for function in rule.functions}
    pending = [code]
    seen: set[str] = set()
    while pending:
        calls = (node for node in ast.walk(pending.pop().tree) if isinstance(node, ast.Call))
        for name in {call.func.id for call in calls if isinstance(call.func, ast.Name)} - seen:
            seen.add(name)
            pending += [functions[name]] if name in functions else []
    return any(name[0].isupper() for name in seen - functions.keys())


def lower_composite(code: Code, rule: Rule, op_types: Callable[[str], Collection[str]]) -> Step:
    """`op_types(name)` gives the ops that could be meant by `name`."""
    signature = rule.signature
    names = {f"grad_{arg.name}": Step("seed", arg.name) for arg in signature.outputs}
    names |= {arg.name: Step("tensor", arg.name) for arg in signature.args}
    names |= {attr.name: Step("attr", attr.name) for attr in signature.attrs}
    step = _Composer(rule, op_types, Builder(), code, names).lower(code.expression)
    if not step.is_tensor:
        raise mistake(code.origin.span, "a gradient is a tensor; for no gradient, write 'none'")
    return step


@dataclass(frozen=True)
class _Composer(Operators[Step]):
    rule: Rule
    op_types: Callable[[str], Collection[str]]
    budget: Builder
    code: Code
    names: Mapping[str, Step]
    depth: int = 0

    def lower(self, expr: ast.expr) -> Step:
        try:
            self.budget.step()
            return super().lower(expr)
        except Invalid as error:
            raise mistake(self.code.span(expr), str(error)) from None
        except RecursionError:
            raise mistake(self.code.span(expr), TOO_DEEP) from None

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

    def other(self, expr: ast.expr) -> Step:
        match expr:
            case ast.Constant(value=None):
                return self.const(None)
            case ast.Name(id=name):
                return _named(name, self.names)
            case ast.List() | ast.Tuple():
                return Step("list", args=tuple(self.each(expr.elts)))
            case ast.Call(func=ast.Name(id=name)) if all(k.arg for k in expr.keywords):
                return self._call(name, expr)
        raise Invalid("this syntax is outside the gradient language of ops; call an op for it")

    def _call(self, name: str, call: ast.Call) -> Step:
        functions = {function.name: function for function in self.rule.functions}
        function = functions.get(name)
        if name[0].isupper() and not function:
            if name not in (known := self.op_types(name)):
                raise Invalid(unknown("op", name, known))
            keywords = ((python_name(k.arg or ""), self.lower(k.value)) for k in call.keywords)
            return Step("op", name, tuple(self.each(call.args)), tuple(keywords))
        arities = ARITIES | dict.fromkeys(_OVER_ROWS, 1)
        arities |= {each.name: len(each.parameters) for each in functions.values()}
        if name not in arities:
            raise Invalid(
                _NO_OP.format(name) if name in BUILTINS else unknown_function(name, arities)
            )
        if call.keywords or len(call.args) != (arity := arities[name]):
            raise Invalid(f"'{name}' takes {arity} positional argument{'s' * (arity != 1)} here")
        args = self.each(call.args)
        if function:
            if self.depth == MAX_CALL_DEPTH:
                raise Invalid(f"functions call each other more than {MAX_CALL_DEPTH} deep")
            names = {**self.names, **dict(zip(function.parameters, args, strict=True))}
            inner = replace(self, code=function.body, names=names, depth=self.depth + 1)
            return inner.lower(function.body.expression)
        if name in _OVER_ROWS:
            return self._over_rows(name, args[0])
        if name == "clip":
            return self.apply("min", self.apply("max", *args[:2]), args[2])
        if name == "where":
            return self.select(*args)
        return Step("builtin", "Cast", tuple(args)) if name == "cast" else self.apply(name, *args)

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


def _named(name: str, names: Mapping[str, Step]) -> Step:
    if name in names:
        return names[name]
    if name in CONSTANTS or name in DTYPES:
        return Step("constant", CONSTANTS.get(name, name))
    if name in ("true", "false"):
        return Step("constant", name == "true")
    raise Invalid(unknown("input, output or option", name, names))
