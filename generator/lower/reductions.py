"""Refuses to reduce a value that has no row, as in `mean(mean(x))`.

It reads the code as written, since binding and folding may leave a constant where a row was.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping

from ..diagnostics import Report
from ..ir.primitives import is_reduction
from ..spec.code import Code
from ..spec.model import Function, KernelBody, Rule
from .composite import calls_ops
from .layout import layout_of


def check_reductions(rule: Rule, report: Report) -> None:
    """`rule` has been lowered, so its code is well formed."""
    rule = rule.unbound or rule
    signature = rule.signature
    functions = {function.name: function for function in rule.functions}
    tensors = [arg.name for arg in signature.args if not arg.is_scalar]
    in_kernel: set[str] | None = None
    if isinstance(rule.body, KernelBody):
        layout = layout_of(signature)
        declared = [name for name in tensors if layout.last_axis in layout.shapes[name]]
        in_kernel = set(declared)
        _Rows(rule.body.code, functions, report).run(rule.body.code.tree.body, in_kernel, False)
        in_kernel |= _with_gradients(declared)
    for code in (given.expression for given in rule.gradients if given.expression):
        rows = _with_gradients(tensors) if in_kernel is None or calls_ops(code, rule) else in_kernel
        _Rows(code, functions, report).has_row(code.expression, rows)


def _with_gradients(names: Iterable[str]) -> set[str]:
    return {each for name in names for each in (name, f"grad_{name}")}


class _Rows:
    """Follows which names, the `rows`, have a value for each element."""

    def __init__(self, code: Code, functions: Mapping[str, Function], report: Report) -> None:
        self.code, self.functions, self.report = code, functions, report

    def run(self, block: list[ast.stmt], rows: set[str], is_by_element: bool) -> None:
        """`is_by_element`: whether a condition on elements leads to `block`."""
        for statement in block:
            match statement:
                case ast.If():
                    inside = self.has_row(statement.test, rows) or is_by_element
                    otherwise = set(rows)
                    self.run(statement.body, rows, inside)
                    self.run(statement.orelse, otherwise, inside)
                    rows |= otherwise
                case ast.AugAssign():
                    if self.has_row(statement.value, rows) or is_by_element:
                        rows.add(ast.unparse(statement.target))
                case ast.Assign():
                    found = {
                        ast.unparse(name): self.has_row(value, rows) or is_by_element
                        for target in statement.targets
                        for name, value in zip(_items(target), _items(statement.value), strict=True)
                    }
                    rows.difference_update(found)
                    rows |= {name for name in found if found[name]}

    def has_row(self, expr: ast.AST, rows: set[str]) -> bool:
        if isinstance(expr, ast.Name):
            return expr.id in rows
        parts = expr.args if isinstance(expr, ast.Call) else ast.iter_child_nodes(expr)
        args = [self.has_row(part, rows) for part in parts]
        if not isinstance(expr, ast.Call):
            return any(args)
        name = ast.unparse(expr.func)
        if function := self.functions.get(name):
            others = {k: each for k, each in self.functions.items() if k != name}
            given = {k for k, has_row in zip(function.parameters, args, strict=False) if has_row}
            inner = _Rows(function.body, others, self.report)
            return inner.has_row(function.body.expression, rows - {*function.parameters} | given)
        if name != "mean" and not is_reduction(name):
            return any(args) or name == "arange" or name[0].isupper()
        if not any(args):
            self.report.add(
                self.code.span(expr),
                f"'{name}' reduces the last axis, which this value lacks: it is a scalar, or is "
                f"reduced already. Leave '{name}' out, or reduce other axes with an op",
            )
        return False


def _items(expr: ast.expr) -> list[ast.expr]:
    return expr.elts if isinstance(expr, ast.Tuple) else [expr]
