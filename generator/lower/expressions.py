"""From a spec's expression to a value, as far as each position follows from the same position."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from ..diagnostics import Report, unknown
from ..ir.dtypes import DTYPE_SETS, DTYPES, STRING
from ..ir.elementwise import apply, cast, require_bool, select
from ..ir.formulas import Literal, formula
from ..ir.nodes import CONST, LEADING, READ, Axis, Invalid, Node
from ..ir.primitives import PRIMITIVES
from .language import ARITIES, Language
from .values import COMPUTE, WIDE, Shaped, joined


@dataclass(frozen=True)
class Expressions(Language[Shaped]):
    """Lowers expressions at one point of a program."""

    report: Report  # takes the mistakes after which a value is still known
    loops: tuple[tuple[Axis, frozenset[Node]], ...] = ()  # around this point, with their states

    def condition(self, expr: ast.expr) -> Shaped:
        value = self.lower(expr)
        try:
            require_bool(value.node)
        except Invalid as error:
            raise self.mistake(expr, str(error)) from None
        return value

    def const(self, value: Literal) -> Shaped:
        return Shaped(self.context.builder.const(value))

    def select(self, test: Shaped, if_true: Shaped, if_false: Shaped) -> Shaped:
        node = select(test.node, if_true.node, if_false.node)
        return joined(node, (test, if_true, if_false))

    def apply(self, name: str, *args: Shaped) -> Shaped:
        nodes = [arg.node for arg in args]
        if name in ("eq", "ne"):
            self._check_choice(*nodes)
            self._check_choice(*reversed(nodes))
        node = apply(name, *nodes)
        if (fault := PRIMITIVES[name].integer_fault) and node.type.kind == "int":
            happens = formula(fault[0], dict(zip("ab", nodes, strict=True)))
            # A state that is an integer so far may yet turn out to be a float.
            if happens.is_const(True) and not (node.type.weak and node.carries):
                raise Invalid(fault[1])
        return joined(node, args)

    def builtin(self, name: str, call: ast.Call) -> Shaped:
        if name not in ARITIES:
            raise Invalid(f"'{name}' belongs in a 'kernel'")
        return super().builtin(name, call)

    def called(self, name: str, call: ast.Call, args: list[Shaped]) -> Shaped:
        if name in ("min", "max"):
            self._doubt_extreme(name, call, *args)
        return super().called(name, call, args)

    def arguments(self, exprs: Sequence[ast.expr]) -> list[Shaped]:
        """An axis is passed as its size."""
        values = iter(self.each([expr for expr in exprs if not is_leading(expr)]))
        size = self.context.builder.size
        return [Shaped(size(LEADING)) if is_leading(expr) else next(values) for expr in exprs]

    def _doubt_extreme(self, name: str, call: ast.Call, value: Shaped, other: Shaped) -> None:
        axis = other.node.value if other.node.op == READ else None
        if axis in value.axes and value.node.type.kind == "float":
            message = f"'{name}' compares each element with the size '{axis}'"
            self.context.doubts[self.code.span(call)] = f"{message}; along the axis, use 'a{name}'"

    def _check_choice(self, option: Node, text: Node) -> None:
        choices = self.context.choices.get(option.value) if option.op == READ else None
        if choices and text.op == CONST and text.type is STRING and text.value not in choices:
            raise Invalid(unknown("choice", text.value, choices))

    def cast(self, expr: ast.expr, dtype: ast.expr) -> Shaped:
        if not isinstance(dtype, ast.Name):
            raise Invalid("'cast' takes a value and a type, as in cast(x, T)")
        types = {name: DTYPES[name] for name in DTYPE_SETS["any"]}
        types |= {name + COMPUTE: dtype.compute for name, dtype in self.context.types.items()}
        types |= {name + WIDE: dtype.wide for name, dtype in self.context.types.items()}
        types |= self.context.types
        if dtype.id not in types:
            raise Invalid(unknown("type", dtype.id, types))
        value = self.lower(expr)
        return Shaped(cast(value.node, types[dtype.id]), value.axes)


def is_leading(expr: ast.expr) -> bool:
    return isinstance(expr, ast.Constant) and expr.value is ...
