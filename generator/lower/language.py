"""What all of a spec's expressions share: names, calls, and the place of each mistake."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

from ..diagnostics import SpecError, mistake, unknown
from ..ir.formulas import Operators
from ..ir.nodes import Invalid
from ..ir.primitives import CONSTANTS, PRIMITIVES
from ..ir.reductions import REDUCTIONS
from ..spec.code import Code
from ..spec.model import Function
from .values import Context, Unusable

_Result = TypeVar("_Result")

_PUBLIC = [row for row in PRIMITIVES.values() if row.public and row.name not in REDUCTIONS]
ARITIES = {**{row.name: row.arity for row in _PUBLIC}, "clip": 3, "where": 3, "cast": 2}
BUILTINS = (*ARITIES, *REDUCTIONS, "arange", "argsort", "uniform")
# A pack's own function may have the name of any other.
RESERVED = (
    *(row.name for row in _PUBLIC if not row.is_new),
    *("clip", "cast", "arange", "sum", "mean", "amax", "amin"),
)

MAX_CALL_DEPTH = 8
_TOO_DEEP = "the code nests too deeply with functions inlined"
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
class Language(Operators[_Result]):
    """Lowers expressions at one point of a spec's code, to whatever a subclass builds."""

    NAMED: ClassVar[str] = "name"  # what a name may be, for a message

    context: Context
    code: Code
    names: Mapping[str, _Result | Unusable]
    callers: tuple[str, ...] = field(default=(), kw_only=True)

    def lower(self, expr: ast.expr) -> _Result:
        try:
            self.context.builder.step()
            return super().lower(expr)
        except Invalid as error:
            raise self.mistake(expr, str(error)) from None
        except RecursionError:
            raise self.mistake(expr, _TOO_DEEP) from None

    def mistake(self, expr: ast.expr | ast.keyword, message: str) -> SpecError:
        return mistake(self.code.span(expr), message)

    def each(self, exprs: Sequence[ast.expr]) -> list[_Result]:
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

    def other(self, expr: ast.expr) -> _Result:
        match expr:
            case ast.Name(id=name):
                return self._name(name)
            case ast.Call(func=ast.Name(id=name)) if name in self.context.functions:
                return self._inlined(self.context.functions[name], expr)
            case ast.Call(func=ast.Name(id=name)) if name in BUILTINS:
                return self.builtin(name, expr)
            case ast.Call(func=ast.Name(id=name)):
                known = [*BUILTINS, *self.context.functions]
                raise self.mistake(expr.func, _unknown_function(name, known))
            case ast.Call():
                self.lower(expr.func)
            case ast.Constant() if expr.value is ...:
                raise Invalid("'...' is an axis, and not a value")
        raise Invalid(_SYNTAX_HINTS.get(type(expr), "this syntax is outside the kernel language"))

    @abstractmethod
    def cast(self, expr: ast.expr, dtype: ast.expr) -> _Result: ...

    def builtin(self, name: str, call: ast.Call) -> _Result:
        """An element-wise function."""
        check_arguments(name, call, ARITIES[name])
        if name == "cast":
            return self.cast(*call.args)
        if name == "where":
            return self.select(self.condition(call.args[0]), *self.each(call.args[1:]))
        return self.called(name, call, self.each(call.args))

    def called(self, name: str, call: ast.Call, args: list[_Result]) -> _Result:
        if name == "clip":
            return self.apply("min", self.apply("max", *args[:2]), args[2])
        return self.apply(name, *args)

    def arguments(self, exprs: Sequence[ast.expr]) -> list[_Result]:
        """Those of one of the spec's functions."""
        return self.each(exprs)

    def _name(self, name: str) -> _Result:
        found = self.names.get(name)
        if isinstance(found, Unusable):
            raise Invalid(found.reason) if found.reason else SpecError()
        if found is not None:
            return found
        if name in CONSTANTS:
            return self.const(CONSTANTS[name])
        if name in ("true", "false"):
            return self.const(name == "true")
        raise Invalid(unknown(self.NAMED, name, [*self.names, *CONSTANTS]))

    def _inlined(self, function: Function, call: ast.Call) -> _Result:
        name = function.name
        if name in self.callers:
            raise Invalid(f"'{name}' calls itself; functions are inlined, so cannot recurse")
        if len(self.callers) == MAX_CALL_DEPTH:
            raise Invalid(f"functions call each other more than {MAX_CALL_DEPTH} deep")
        check_arguments(name, call, len(function.parameters))
        given = zip(function.parameters, self.arguments(call.args), strict=True)
        names = {**self.names, **dict(given)}
        inner = replace(self, code=function.body, names=names, callers=(*self.callers, name))
        return inner.lower(function.body.expression)


def check_arguments(name: str, call: ast.Call, count: int) -> None:
    if call.keywords:
        raise Invalid(f"'{name}' takes no keyword arguments")
    if len(call.args) != count:
        is_reduction = name in ("min", "max") and len(call.args) == 1
        raise Invalid(
            f"'{name}' takes {count} argument{'s' * (count != 1)}, not {len(call.args)}"
            + (f"; along an axis, use 'a{name}'" if is_reduction else "")
        )


def _unknown_function(name: str, known: Iterable[str]) -> str:
    if name in _SPELLED_OTHERWISE:
        return f"unknown function '{name}'; write {_SPELLED_OTHERWISE[name]}"
    return unknown("function", name, known)
