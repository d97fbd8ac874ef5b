"""Fixing inputs and options to constants, and dropping the terms that a bound zero removes."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from .code import Rename


class Bind(Rename):
    """A zero written in the kernel is kept, since 0 * inf is NaN; a bound one means "absent"."""

    def __init__(self, values: Mapping[str, bool | int | float | str]) -> None:
        super().__init__({})
        self.values = values
        self.absent: list[ast.AST] = []

    def visit_Name(self, node: ast.Name) -> ast.expr:  # type: ignore[override]
        if node.id not in self.values or not isinstance(node.ctx, ast.Load):
            return node
        value = self.values[node.id]
        constant = ast.copy_location(ast.Constant(value), node)
        if value == 0 and not isinstance(value, bool):
            self.absent.append(constant)
        return constant

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        is_sign = isinstance(node.op, ast.USub | ast.UAdd)
        return node.operand if is_sign and node.operand in self.absent else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        match node.op, node.left in self.absent, node.right in self.absent:
            case (ast.Add() | ast.Sub(), _, True) | (ast.Mult() | ast.Div(), True, _):
                return node.left
            case (ast.Add(), True, _) | (ast.Mult(), _, True):
                return node.right
            case ast.Sub(), True, _:
                return ast.copy_location(ast.UnaryOp(ast.USub(), node.right), node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub) and node.value in self.absent:
            return ast.copy_location(ast.Pass(), node)
        return node
