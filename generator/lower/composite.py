"""A gradient that is written with other ops, as a tree of calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..diagnostics import mistake, unknown
from ..ir.builder import Builder, Invalid
from ..ir.dtypes import DTYPES
from ..ir.primitives import COMPOSITES, CONSTANTS, PRIMITIVES, Typing
from ..names import python_name
from ..spec.code import Code
from ..spec.model import Rule
from .expressions import BUILTINS, MAX_CALL_DEPTH, operator_name, unknown_function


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
    step = _Composer(rule, op_types, Builder()).lower(code, code.expression, names, 0)
    if not step.is_tensor:
        raise mistake(code.origin.span, "a gradient is a tensor; for no gradient, write 'none'")
    return step


@dataclass
class _Composer:
    rule: Rule
    op_types: Callable[[str], Collection[str]]
    budget: Builder

    def lower(self, code: Code, expr: ast.expr, names: Mapping[str, Step], depth: int) -> Step:
        try:
            self.budget.step()
            return self._lower(code, expr, names, depth)
        except Invalid as error:
            raise mistake(code.span(expr), str(error)) from None

    def _lower(self, code: Code, expr: ast.expr, names: Mapping[str, Step], depth: int) -> Step:
        def each(*exprs: ast.expr) -> tuple[Step, ...]:
            return tuple(self.lower(code, inner, names, depth) for inner in exprs)

        match expr:
            case ast.Constant(value=bool() | int() | float() | str() | None):
                return Step("constant", expr.value)
            case ast.Name(id=name):
                return _named(name, names)
            case ast.List() | ast.Tuple():
                return Step("list", args=each(*expr.elts))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.lower(code, expr.operand, names, depth)
            case ast.UnaryOp():
                return _applied(operator_name(expr.op), *each(expr.operand))
            case ast.BinOp():
                return _applied(operator_name(expr.op), *each(expr.left, expr.right))
            case ast.BoolOp():
                return _chained(operator_name(expr.op), each(*expr.values))
            case ast.Compare():
                operands = each(expr.left, *expr.comparators)
                pairs = zip(map(operator_name, expr.ops), operands, operands[1:], strict=False)
                return _chained("and", tuple(_applied(*pair) for pair in pairs))
            case ast.IfExp():
                args = each(expr.test, expr.body, expr.orelse)
                if args[0].is_tensor:
                    return Step("builtin", "SelectV2", args)
                return Step("choice", args=args)
            case ast.Call(func=ast.Name(id=name)) if all(k.arg for k in expr.keywords):
                values = each(*(keyword.value for keyword in expr.keywords))
                keys = (python_name(keyword.arg or "") for keyword in expr.keywords)
                return self._call(
                    name, each(*expr.args), dict(zip(keys, values, strict=True)), names, depth
                )
        raise Invalid("this syntax is outside the gradient language")

    def _call(
        self,
        name: str,
        args: tuple[Step, ...],
        keywords: dict[str, Step],
        names: Mapping[str, Step],
        depth: int,
    ) -> Step:
        functions = {function.name: function for function in self.rule.functions}
        if name[0].isupper() and name not in functions:
            if name not in (known := self.op_types(name)):
                raise Invalid(unknown("op", name, known))
            return Step("op", name, args, tuple(keywords.items()))
        if name not in functions and (name not in BUILTINS or name == "arange"):
            raise Invalid(unknown_function(name, {*BUILTINS, *functions} - {"arange"}))
        if name in functions:
            arity = len(functions[name].parameters)
        else:
            arity = (
                len(COMPOSITES[name][0])
                if name in COMPOSITES
                else 2 if name == "cast" else PRIMITIVES[name].arity
            )
        if keywords or len(args) != arity:
            raise Invalid(f"'{name}' takes {arity} positional argument{'s' * (arity != 1)}")
        if name in functions:
            if depth == MAX_CALL_DEPTH:
                raise Invalid(f"functions call each other more than {MAX_CALL_DEPTH} deep")
            body, bound = functions[name].body, zip(functions[name].parameters, args, strict=True)
            return self.lower(body, body.expression, {**names, **dict(bound)}, depth + 1)
        if name == "clip":
            return _applied("min", _applied("max", *args[:2]), args[2])
        if name == "mean":
            return _over_rows("Mean", args[0])
        return Step("builtin", "Cast", args) if name == "cast" else _applied(name, *args)


def _named(name: str, names: Mapping[str, Step]) -> Step:
    if name in names:
        return names[name]
    if name in CONSTANTS or name in DTYPES:
        return Step("constant", CONSTANTS.get(name, name))
    if name in ("true", "false"):
        return Step("constant", name == "true")
    raise Invalid(unknown("input, output or option", name, names))


def _applied(primitive: str, *args: Step) -> Step:
    row = PRIMITIVES[primitive]
    if not any(arg.is_tensor for arg in args):
        if row.public and not hasattr(row.reference, "nin"):
            raise Invalid(f"beside calls of other ops, '{primitive}' needs a tensor")
        return Step("primitive", primitive, args)
    if row.typing is Typing.REDUCTION:
        return _over_rows(row.op_type, args[0])
    return Step("builtin", row.op_type, args)


def _over_rows(op_type: str, value: Step) -> Step:
    keywords = (("keep_dims", Step("constant", True)),)
    return Step("builtin", op_type, (value, Step("constant", -1)), keywords)


def _chained(primitive: str, steps: tuple[Step, ...]) -> Step:
    return (
        steps[0]
        if len(steps) == 1
        else _applied(primitive, steps[0], _chained(primitive, steps[1:]))
    )
