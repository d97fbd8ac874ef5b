"""From a spec's expression to a value, as far as each position follows from the same position."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..diagnostics import Report, SpecError, mistake, unknown
from ..ir.builder import Invalid, require_bool
from ..ir.dtypes import DTYPE_SETS, DTYPES, STRING
from ..ir.formulas import Literal, Operators, formula
from ..ir.nodes import CONST, LEADING, READ, Axis, Node
from ..ir.primitives import CONSTANTS, PRIMITIVES
from ..ir.reductions import REDUCTIONS
from ..spec.code import Code
from ..spec.model import Function
from .values import COMPUTE, Context, Unusable, Value, joined

_PUBLIC = [row for row in PRIMITIVES.values() if row.public and row.name not in REDUCTIONS]
ARITIES = {**{row.name: row.arity for row in _PUBLIC}, "clip": 3, "where": 3, "cast": 2}
BUILTINS = (*ARITIES, *REDUCTIONS, "arange", "argsort", "uniform")
# A pack's own function may have the name of any other.
RESERVED = (
    *(row.name for row in _PUBLIC if not row.is_new),
    *("clip", "cast", "arange", "sum", "mean", "amax", "amin"),
)

MAX_CALL_DEPTH = 8
TOO_DEEP = "the code nests too deeply with functions inlined"
_SPELLED_OTHERWISE = {
    "maximum": "max(a, b)",
    "minimum": "min(a, b)",
    "power": "a ** b",
    "square": "a ** 2",
    "relu": "max(x, 0)",
    "softmax": "exp(x - logsumexp(x, n))",
    "gammaln": "lgamma(x)",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
    **dict.fromkeys(("float", "int"), "cast(x, T)"),
    **dict.fromkeys(
        ("zeros", "zeros_like", "ones", "ones_like"), "a number, which spreads along any axis"
    ),
    "range": "arange(n)",
    "dot": "sum(a * b, k)",
    "matmul": "sum(a * b, k)",
    "take": "x[{n: index}]",
    "len": "the name of the axis, which is its size",
    "sort": "x[{n: argsort(x, n)}]",
    "cumsum": "a loop, as in 'for i in arange(t): total += x; y = total'",
}
_SYNTAX_HINTS: dict[type[ast.AST], str] = {
    ast.Attribute: "'.' is outside 'kernel'; call functions by their bare names, as in exp(x)",
    ast.Dict: "{axis: index} belongs in a subscript, or after 'into='",
}


@dataclass(frozen=True)
class Expressions(Operators[Value]):
    """Lowers expressions at one point of a program."""

    context: Context
    code: Code
    names: Mapping[str, Value | Unusable]
    report: Report  # takes the mistakes after which a value is still known
    loops: tuple[tuple[Axis, frozenset[Node]], ...] = ()  # around this point, with their states
    callers: tuple[str, ...] = ()

    def lower(self, expr: ast.expr) -> Value:
        try:
            self.context.builder.step()
            return super().lower(expr)
        except Invalid as error:
            raise self.mistake(expr, str(error)) from None
        except RecursionError:
            raise self.mistake(expr, TOO_DEEP) from None

    def mistake(self, expr: ast.expr | ast.keyword, message: str) -> SpecError:
        return mistake(self.code.span(expr), message)

    def condition(self, expr: ast.expr) -> Value:
        value = self.lower(expr)
        try:
            require_bool(value.node)
        except Invalid as error:
            raise self.mistake(expr, str(error)) from None
        return value

    def each(self, exprs: Sequence[ast.expr]) -> list[Value]:
        """Lowers all of `exprs`, so that a mistake in one does not hide a mistake in the next."""
        values, errors = [], []
        for expr in exprs:
            try:
                values.append(self.lower(expr))
            except SpecError as error:
                if self.context.builder.is_exhausted:
                    raise
                errors.append(error)
        if errors:
            raise SpecError(*dict.fromkeys(found for each in errors for found in each.diagnostics))
        return values

    def const(self, value: Literal) -> Value:
        return Value(self.context.builder.const(value))

    def select(self, test: Value, if_true: Value, if_false: Value) -> Value:
        node = self.context.builder.select(test.node, if_true.node, if_false.node)
        return joined(node, (test, if_true, if_false))

    def apply(self, name: str, *args: Value) -> Value:
        builder, nodes = self.context.builder, [arg.node for arg in args]
        if name in ("eq", "ne"):
            self._check_choice(*nodes)
            self._check_choice(*reversed(nodes))
        node = builder.apply(name, *nodes)
        if (fault := PRIMITIVES[name].integer_fault) and node.type.kind == "int":
            happens = formula(builder, fault[0], dict(zip("ab", nodes, strict=True)))
            # A state that is an integer so far may yet turn out to be a float.
            if happens.is_const(True) and not (node.type.weak and node.carries):
                raise Invalid(fault[1])
        return joined(node, args)

    def other(self, expr: ast.expr) -> Value:
        match expr:
            case ast.Name(id=name):
                return self._name(name)
            case ast.Call(func=ast.Name(id=name)) if name in self.context.functions:
                return self._inlined(self.context.functions[name], expr)
            case ast.Call(func=ast.Name(id=name)) if name in BUILTINS:
                return self.builtin(name, expr)
            case ast.Call(func=ast.Name(id=name)):
                known = [*BUILTINS, *self.context.functions]
                raise self.mistake(expr.func, unknown_function(name, known))
            case ast.Call():
                self.lower(expr.func)
            case ast.Constant() if expr.value is ...:
                raise Invalid("'...' is an axis, and not a value")
        raise Invalid(_SYNTAX_HINTS.get(type(expr), "this syntax is outside the kernel language"))

    def builtin(self, name: str, call: ast.Call) -> Value:
        if name not in ARITIES:
            raise Invalid(f"'{name}' belongs in a 'kernel'")
        check_arguments(name, call, ARITIES[name])
        if name == "cast":
            return self._cast(*call.args)
        if name == "where":
            return self.select(self.condition(call.args[0]), *self.each(call.args[1:]))
        args = self.each(call.args)
        if name in ("min", "max"):
            self._doubt_extreme(name, call, *args)
        if name == "clip":
            return self.apply("min", self.apply("max", *args[:2]), args[2])
        return self.apply(name, *args)

    def _doubt_extreme(self, name: str, call: ast.Call, value: Value, other: Value) -> None:
        axis = other.node.value if other.node.op == READ else None
        if axis in value.axes and value.node.type.kind == "float":
            message = f"'{name}' compares each element with the size '{axis}'"
            self.context.doubts[self.code.span(call)] = f"{message}; along the axis, use 'a{name}'"

    def _name(self, name: str) -> Value:
        found = self.names.get(name)
        if isinstance(found, Unusable):
            raise Invalid(found.reason) if found.reason else SpecError()
        if found is not None:
            return found
        if name in CONSTANTS:
            return self.const(CONSTANTS[name])
        if name in ("true", "false"):
            return self.const(name == "true")
        raise Invalid(unknown("name", name, [*self.names, *CONSTANTS]))

    def _check_choice(self, option: Node, text: Node) -> None:
        choices = self.context.choices.get(option.value) if option.op == READ else None
        if choices and text.op == CONST and text.type is STRING and text.value not in choices:
            raise Invalid(unknown("choice", text.value, choices))

    def _inlined(self, function: Function, call: ast.Call) -> Value:
        name = function.name
        if name in self.callers:
            raise Invalid(f"'{name}' calls itself; functions are inlined, so cannot recurse")
        if len(self.callers) == MAX_CALL_DEPTH:
            raise Invalid(f"functions call each other more than {MAX_CALL_DEPTH} deep")
        check_arguments(name, call, len(function.parameters))
        given = dict(zip(function.parameters, call.args, strict=True))
        # An axis is passed as its size.
        leading = [key for key, arg in given.items() if is_leading(arg)]
        names = {
            **self.names,
            **{key: Value(self.context.builder.size(LEADING)) for key in leading},
        }
        given = {key: arg for key, arg in given.items() if key not in leading}
        names.update(zip(given, self.each(list(given.values())), strict=True))
        inner = replace(self, code=function.body, names=names, callers=(*self.callers, name))
        return inner.lower(function.body.expression)

    def _cast(self, expr: ast.expr, dtype: ast.expr) -> Value:
        if not isinstance(dtype, ast.Name):
            raise Invalid("'cast' takes a value and a type, as in cast(x, T)")
        types = {name: DTYPES[name] for name in DTYPE_SETS["any"]}
        types |= {name + COMPUTE: dtype.compute for name, dtype in self.context.types.items()}
        types |= self.context.types
        if dtype.id not in types:
            raise Invalid(unknown("type", dtype.id, types))
        value = self.lower(expr)
        return Value(self.context.builder.cast(value.node, types[dtype.id]), value.axes)


def is_leading(expr: ast.expr) -> bool:
    return isinstance(expr, ast.Constant) and expr.value is ...


def check_arguments(name: str, call: ast.Call, count: int) -> None:
    if call.keywords:
        raise Invalid(f"'{name}' takes no keyword arguments")
    if len(call.args) != count:
        is_reduction = name in ("min", "max") and len(call.args) == 1
        raise Invalid(
            f"'{name}' takes {count} argument{'s' * (count != 1)}, not {len(call.args)}"
            + (f"; along an axis, use 'a{name}'" if is_reduction else "")
        )


def unknown_function(name: str, known: Iterable[str]) -> str:
    if name in _SPELLED_OTHERWISE:
        return f"unknown function '{name}'; write {_SPELLED_OTHERWISE[name]}"
    return unknown("function", name, known)
