"""From a Python expression to a node: the part of the language that needs no spec."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Generic, TypeAlias, TypeVar

from .elementwise import apply, select
from .nodes import Builder, Invalid, Node
from .primitives import CONSTANTS, PRIMITIVES

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "bitand",
    ast.BitOr: "bitor",
    ast.BitXor: "bitxor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}


Literal: TypeAlias = bool | int | float | str
_Result = TypeVar("_Result")

_HINTS: dict[type[ast.AST], str] = {
    ast.Invert: "; use 'not', or 'x ^ -1' for the bits of an integer",
    ast.MatMult: "; write a product of matrices as sum(a * b, k)",
}


class Operators(ABC, Generic[_Result]):
    """Lowers literals, operators and conditional expressions, to whatever a subclass builds."""

    def lower(self, expr: ast.expr) -> _Result:
        match expr:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return self.const(value)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.lower(expr.operand)
            case ast.UnaryOp():
                return self.apply(_name_of(expr.op), self.lower(expr.operand))
            case ast.BinOp():
                return self.apply(_name_of(expr.op), *self.each([expr.left, expr.right]))
            case ast.BoolOp():
                return reduce(
                    partial(self.apply, _name_of(expr.op)), map(self.condition, expr.values)
                )
            case ast.Compare():
                return self.comparison(expr)
            case ast.IfExp():
                return self.select(self.condition(expr.test), *self.each([expr.body, expr.orelse]))
        return self.other(expr)

    def comparison(self, expr: ast.Compare) -> _Result:
        operands = self.each([expr.left, *expr.comparators])
        tests = list(map(self.apply, map(_name_of, expr.ops), operands, operands[1:]))
        return reduce(partial(self.apply, "and"), tests)

    def each(self, exprs: Sequence[ast.expr]) -> list[_Result]:
        return list(map(self.lower, exprs))

    def condition(self, expr: ast.expr) -> _Result:
        return self.lower(expr)

    @abstractmethod
    def const(self, value: Literal) -> _Result: ...

    @abstractmethod
    def apply(self, name: str, *args: _Result) -> _Result:
        """The primitive `name`."""

    @abstractmethod
    def select(self, test: _Result, if_true: _Result, if_false: _Result) -> _Result: ...

    @abstractmethod
    def other(self, expr: ast.expr) -> _Result:
        """A name, a call, or any further syntax."""


def _name_of(operator: ast.AST) -> str:
    if type(operator) not in OPERATORS:
        raise Invalid(
            f"this operator is outside the kernel language{_HINTS.get(type(operator), '')}"
        )
    return OPERATORS[type(operator)]


def operator_syntax(name: str, operands: list[ast.expr]) -> ast.expr | None:
    """The primitive `name` as an operator. None for one that is called by name."""
    match next((syntax() for syntax, known in OPERATORS.items() if known == name), None):
        case ast.unaryop() as op:
            return ast.UnaryOp(op, operands[0])
        case ast.boolop() as op:
            return ast.BoolOp(op, operands)
        case ast.cmpop() as op:
            return ast.Compare(operands[0], [op], operands[1:])
        case ast.operator() as op:
            return ast.BinOp(operands[0], op, operands[1])
    return None


def formula(text: str, names: Mapping[str, Node]) -> Node:
    """The value of a formula from the table of primitives."""
    return _Formula(next(iter(names.values())).builder, names).lower(_parsed(text))


@dataclass
class _Formula(Operators[Node]):
    builder: Builder
    names: Mapping[str, Node]

    def const(self, value: Literal) -> Node:
        return self.builder.const(value)

    def apply(self, name: str, *args: Node) -> Node:
        return apply(name, *args)

    def select(self, test: Node, if_true: Node, if_false: Node) -> Node:
        return select(test, if_true, if_false)

    def other(self, expr: ast.expr) -> Node:
        if isinstance(expr, ast.Name):
            return self.names.get(expr.id) or self.builder.const(CONSTANTS[expr.id])
        assert isinstance(expr, ast.Call)
        name = ast.unparse(expr.func)
        if name not in PRIMITIVES:
            raise Invalid(f"needs '{name}', which the kernel language lacks")
        return apply(name, *self.each(expr.args))


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
