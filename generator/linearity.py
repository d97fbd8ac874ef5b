"""Which surrogates give a sum of output gradients the sum of their results, as true ones do."""

from __future__ import annotations

import ast
from collections.abc import Set

from .spec.model import Rule


def nonlinear_surrogates(rule: Rule) -> tuple[str, ...]:
    """The inputs whose surrogate is not plainly linear. A call may hide anything."""
    seeds = {f"grad_{arg.name}" for arg in rule.signature.outputs}
    return tuple(
        given.input
        for given in rule.gradients
        if given.is_surrogate
        and (
            given.target
            or (given.expression and not _is_linear(given.expression.expression, seeds))
        )
    )


def _is_linear(node: ast.expr, seeds: Set[str]) -> bool:
    def is_factor(part: ast.expr) -> bool:
        return not any(isinstance(each, ast.Name) and each.id in seeds for each in ast.walk(part))

    match node:
        case ast.Name(name):
            return name in seeds
        case ast.Constant(value):
            return value == 0
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _is_linear(operand, seeds)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_linear(left, seeds) and _is_linear(right, seeds)
        case ast.BinOp(left, ast.Mult() | ast.Div(), right) if is_factor(right):
            return _is_linear(left, seeds)
        case ast.BinOp(left, ast.Mult(), right) if is_factor(left):
            return _is_linear(right, seeds)
        case ast.IfExp(test, body, other) if is_factor(test):
            return _is_linear(body, seeds) and _is_linear(other, seeds)
    return False
