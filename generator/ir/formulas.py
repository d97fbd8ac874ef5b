"""From a Python expression to a node: the part of the language that needs no spec."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce

from .builder import Builder, Invalid
from .nodes import Node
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


class Operators:
    """Lowers literals, operators and conditional expressions. A subclass does the rest."""

    builder: Builder

    def lower(self, expr: ast.expr) -> Node:
        match expr:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return self.builder.const(value)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.lower(expr.operand)
            case ast.UnaryOp():
                return self.apply(expr.op, self.lower(expr.operand))
            case ast.BinOp():
                return self.apply(expr.op, *self.each([expr.left, expr.right]))
            case ast.BoolOp():
                return reduce(lambda a, b: self.apply(expr.op, a, b), self.each(expr.values))
            case ast.Compare():
                operands = self.each([expr.left, *expr.comparators])
                tests = map(self.apply, expr.ops, operands, operands[1:])
                return reduce(lambda a, b: self.apply(ast.And(), a, b), tests)
            case ast.IfExp():
                return self.builder.select(*self.each([expr.test, expr.body, expr.orelse]))
        return self.other(expr)

    def each(self, exprs: Sequence[ast.expr]) -> list[Node]:
        return list(map(self.lower, exprs))

    def apply(self, operator: ast.AST, *args: Node) -> Node:
        return self.builder.apply(OPERATORS[type(operator)], *args)

    def other(self, expr: ast.expr) -> Node:
        """A name, a call, or any further syntax."""
        raise NotImplementedError


def formula(builder: Builder, text: str, names: Mapping[str, Node]) -> Node:
    """The value of a formula from the table of primitives."""
    return _Formula(builder, names).lower(_parsed(text))


@dataclass
class _Formula(Operators):
    builder: Builder
    names: Mapping[str, Node]

    def other(self, expr: ast.expr) -> Node:
        if isinstance(expr, ast.Name):
            return self.names.get(expr.id) or self.builder.const(CONSTANTS[expr.id])
        assert isinstance(expr, ast.Call)
        name = ast.unparse(expr.func)
        if name not in PRIMITIVES:
            raise Invalid(f"it needs '{name}', which the kernel language lacks")
        return self.builder.apply(name, *self.each(expr.args))


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
