"""From the statements of a kernel to one node per name. Branches become selections."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ..diagnostics import Report, SpecError, mistake
from ..ir.builder import Invalid
from ..ir.dtypes import BOOL, DType
from ..ir.nodes import CONST, READ, Axis, Node
from ..spec.code import Code
from .expressions import Context, Expressions, Unusable

Names: TypeAlias = dict[str, Node | Unusable]

_LOOPS = "loops are outside 'kernel'; compose ops, or write a 'c' or 'python' body"
_HINTS: dict[type[ast.AST], str] = {
    ast.For: _LOOPS,
    ast.While: _LOOPS,
    ast.Return: "a kernel assigns its outputs instead of returning them",
    ast.Expr: "this value is never used; assign it, as in 'y = ...'",
    ast.FunctionDef: "declare functions under the 'functions' key",
}


@dataclass(frozen=True)
class Target:
    """An output or a ref input."""

    type: DType
    axes: frozenset[Axis]


@dataclass(frozen=True)
class Label:
    """Where a value came from, so that the C can say so."""

    name: str
    statement: str


class Statements:
    def __init__(
        self, context: Context, code: Code, targets: Mapping[str, Target], report: Report
    ) -> None:
        self.context = context
        self.code = code
        self.targets = targets
        self.report = report
        self.labels: dict[Node, Label] = {}
        self._read_only: set[str] = set()

    def run(self, declared: Mapping[str, Node | Unusable]) -> Names:
        """The value of every name at the end."""
        self._read_only = declared.keys() - self.targets.keys()
        names = dict(declared)
        self._block(self.code.tree.body, names, self.context.builder.const(True))
        return names

    def _block(self, statements: list[ast.stmt], names: Names, path: Node) -> None:
        for statement in statements:
            try:
                self._statement(statement, names, path)
            except (SpecError, Invalid) as error:
                with self.report.recover():
                    if isinstance(error, Invalid):
                        raise mistake(self.code.span(statement), str(error)) from None
                    raise
                # What the statement assigns is unknown, and no further mistake follows from it.
                lost = _assigned(statement) or self.targets.keys() - names.keys()
                names.update(dict.fromkeys(lost - self._read_only, Unusable()))
                if self.context.builder.is_exhausted:
                    names.update(dict.fromkeys(self.targets, Unusable()))
                    return

    def _statement(self, statement: ast.stmt, names: Names, path: Node) -> None:
        here = Expressions(self.context, self.code, names, path)
        match statement:
            case ast.Assign():
                pairs = [
                    p for target in statement.targets for p in self._pair(target, statement.value)
                ]
                for target, node in [(target, here.lower(value)) for target, value in pairs]:
                    self._assign(target, node, names, statement)
            case ast.AugAssign():
                value = ast.BinOp(statement.target, statement.op, statement.value)
                node = here.lower(ast.copy_location(value, statement))
                self._assign(statement.target, node, names, statement)
            case ast.If():
                self._branch(statement, here, names)
            case ast.Pass():
                pass
            case _:
                raise Invalid(_HINTS.get(type(statement), "a kernel holds assignments and 'if'"))

    def _pair(self, target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
        if not isinstance(target, ast.Tuple):
            return [(target, value)]
        if not isinstance(value, ast.Tuple) or len(value.elts) != len(target.elts):
            raise mistake(self.code.span(value), f"expected {len(target.elts)} values")
        return list(zip(target.elts, value.elts, strict=True))

    def _assign(self, target: ast.expr, node: Node, names: Names, statement: ast.stmt) -> None:
        span = self.code.span
        if not isinstance(target, ast.Name):
            raise mistake(
                span(target), "only a name can be assigned; subscripts are outside 'kernel'"
            )
        name = target.id
        if name in self._read_only:
            message = f"'{name}' cannot be assigned: only outputs, 'ref' inputs and new names can"
            raise mistake(span(target), message)
        if name in self.targets:
            declared = self.targets[name]
            if not node.axes <= declared.axes:
                message = f"'{name}' has one value per row, but gets one per element"
                raise mistake(span(target), message)
            truncates = node.type.kind == "float" and declared.type.kind == "int"
            if truncates or (declared.type is BOOL and node.type is not BOOL):
                message = f"'{name}' is {declared.type.name}, but gets a {node.type.kind}; use cast"
                raise mistake(span(target), message)
            node = self.context.builder.convert(node, declared.type)
        names[name] = node
        self._label(node, name, ast.unparse(statement))

    def _branch(self, statement: ast.If, here: Expressions, names: Names) -> None:
        builder = self.context.builder
        test = here.condition(statement.test)
        if_true, if_false = dict(names), dict(names)
        self._block(statement.body, if_true, here.where(test).path)
        self._block(statement.orelse, if_false, here.where(test, holds=False).path)
        for name in {**if_true, **if_false}:
            missing = Unusable(f"'{name}' is not assigned on every path")
            a, b = if_true.get(name, missing), if_false.get(name, missing)
            if isinstance(a, Node) and isinstance(b, Node):
                names[name] = merged = builder.select(test, a, b)
                self._label(merged, name, f"if {ast.unparse(statement.test)}")
                if name in self.targets and not merged.axes <= self.targets[name].axes:
                    message = f"'{name}' has one value per row, but this has one per element"
                    raise mistake(self.code.span(statement.test), message)
            else:
                names[name] = a if isinstance(a, Unusable) else b

    def _label(self, node: Node, name: str, statement: str) -> None:
        if node.op not in (CONST, READ):
            self.labels.setdefault(node, Label(name, statement))


def _assigned(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
