"""From a Python expression to a node."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, reduce

from ..diagnostics import SpecError, mistake, unknown
from ..ir import arrays
from ..ir.builder import Builder, Invalid, require_bool
from ..ir.dtypes import DTYPE_SETS, DTYPES, INT64, STRING, DType
from ..ir.nodes import CONST, READ, Axis, Node
from ..ir.primitives import COMPOSITES, CONSTANTS, PRIMITIVES
from ..spec.code import Code
from ..spec.model import Function

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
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
BUILTINS = (*(p.name for p in PRIMITIVES.values() if p.public), *COMPOSITES, "cast", "arange")

MAX_CALL_DEPTH = 8
COMPUTE = "_compute"  # after a type variable: the type that its arithmetic uses
_EXCLUSIVE = {("eq", "ne"), ("eq", "gt"), ("eq", "lt"), ("lt", "ge"), ("lt", "gt")}
_OPERATOR_HINTS: dict[type[ast.AST], str] = {
    ast.BitXor: "write a power as '**'",
    ast.BitAnd: "use 'and'",
    ast.BitOr: "use 'or'",
    ast.Invert: "use 'not'",
    ast.MatMult: "compose with the MatMul op",
}
_SPELLED_OTHERWISE = {
    "maximum": "max(a, b)",
    "minimum": "min(a, b)",
    "power": "a ** b",
    "square": "a ** 2",
    "where": "a if condition else b",
}
_SYNTAX_HINTS: dict[type[ast.AST], str] = {
    ast.Subscript: "subscripts are outside 'kernel'; compose ops, or write a 'c' or 'python' body",
    ast.Attribute: "'.' is outside 'kernel'; call functions by their bare names, as in exp(x)",
}


@dataclass(frozen=True)
class Unusable:
    """A name that exists but cannot be read here. No reason: its mistake is already reported."""

    reason: str | None = None


@dataclass
class Context:
    """What stays the same throughout one instance of an op."""

    builder: Builder
    types: Mapping[str, DType]
    functions: Mapping[str, Function]
    row_axis: Axis | None
    choices: Mapping[str, tuple[str, ...]]  # of the string attributes that have some
    faults: dict[str, Node] = field(default_factory=dict)  # by message: when it happens

    def add_fault(self, message: str, happens: Node) -> None:
        self.faults[message] = self.builder.apply("or", self.faults.get(message, happens), happens)


@dataclass(frozen=True)
class Expressions:
    """Lowers expressions at one point of a program."""

    context: Context
    code: Code | None  # None for the table of primitives, whose text has no place in a spec
    names: Mapping[str, Node | Unusable]
    path: Node  # true where this point is reached
    callers: tuple[str, ...] = ()

    def lower(self, expr: ast.expr) -> Node:
        try:
            self.context.builder.step()
            return self._lower(expr)
        except Invalid as error:
            if self.code is None:
                raise
            raise mistake(self.code.span(expr), str(error)) from None

    def condition(self, expr: ast.expr) -> Node:
        node = self.lower(expr)
        try:
            require_bool(node)
        except Invalid as error:
            raise mistake(self.code.span(expr), str(error)) if self.code else error from None
        return node

    def where(self, condition: Node, *, holds: bool = True) -> Expressions:
        builder = self.context.builder
        condition = condition if holds else builder.apply("not", condition)
        return replace(self, path=builder.apply("and", self.path, condition))

    def apply(self, name: str, *args: Node) -> Node:
        builder = self.context.builder
        if name in ("sum", "amax", "amin"):
            if self.context.row_axis is None:
                raise Invalid("a reduction needs a declared last axis, as in T[..., n]")
            term = (
                builder.convert(args[0], INT64)
                if name == "sum" and args[0].type.kind != "float" and args[0].type.bits < 64
                else args[0]
            )
            return arrays.reduce(builder, name, term, [self.context.row_axis])
        node = builder.apply(name, *args)
        fault = PRIMITIVES[name].integer_fault
        if fault and node.type.kind == "int":
            happens = self._builtin(fault[0], dict(zip("ab", args, strict=False)))
            if happens.is_const(True):
                raise Invalid(fault[1])
            if _rules_out(self.path, happens):
                return node
            happens = builder.apply("and", self.path, happens)
            if not happens.is_const(False):
                self.context.add_fault(fault[1], happens)
        return node

    def _lower(self, expr: ast.expr) -> Node:
        builder = self.context.builder
        match expr:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return builder.const(value)
            case ast.Name(id=name):
                return self._name(name)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.lower(expr.operand)
            case ast.UnaryOp():
                return self.apply(operator_name(expr.op), self.lower(expr.operand))
            case ast.BinOp():
                return self.apply(operator_name(expr.op), *self._each([expr.left, expr.right]))
            case ast.BoolOp():
                result = self.condition(expr.values[0])
                for operand in expr.values[1:]:
                    rest = self.where(result, holds=isinstance(expr.op, ast.And))
                    result = builder.apply(operator_name(expr.op), result, rest.condition(operand))
                return result
            case ast.Compare():
                return self._comparison(expr)
            case ast.IfExp():
                test = self.condition(expr.test)
                if_true = self.where(test).lower(expr.body)
                return builder.select(
                    test, if_true, self.where(test, holds=False).lower(expr.orelse)
                )
            case ast.Call(func=ast.Name() as callee):
                if expr.keywords:
                    raise Invalid(f"'{callee.id}' takes no keyword arguments")
                return self._call(callee, expr.args)
            case ast.Call():
                self.lower(expr.func)
        raise Invalid(_SYNTAX_HINTS.get(type(expr), "this syntax is outside the kernel language"))

    def _each(self, exprs: list[ast.expr]) -> list[Node]:
        """Lowers all of `exprs`, so that a mistake in one does not hide a mistake in the next."""
        nodes, errors = [], []
        for expr in exprs:
            try:
                nodes.append(self.lower(expr))
            except SpecError as error:
                if self.context.builder.is_exhausted:
                    raise
                errors.append(error)
        if errors:
            raise SpecError(*dict.fromkeys(found for each in errors for found in each.diagnostics))
        return nodes

    def _name(self, name: str) -> Node:
        found = self.names.get(name)
        if isinstance(found, Unusable):
            raise Invalid(found.reason) if found.reason else SpecError()
        if found is not None:
            return found
        if name in CONSTANTS:
            return self.context.builder.const(CONSTANTS[name])
        if name in ("true", "false"):
            return self.context.builder.const(name == "true")
        raise Invalid(unknown("name", name, [*self.names, *CONSTANTS]))

    def _comparison(self, expr: ast.Compare) -> Node:
        operands = self._each([expr.left, *expr.comparators])
        tests = []
        for op, left, right in zip(expr.ops, operands, operands[1:], strict=False):
            for option, text in ((left, right), (right, left)):
                choices = self.context.choices.get(option.value) if option.op == READ else None
                is_text = text.op == CONST and text.type is STRING
                if choices and is_text and text.value not in choices:
                    raise Invalid(unknown("choice", text.value, choices))
            tests.append(self.apply(operator_name(op), left, right))
        return reduce(lambda a, b: self.apply("and", a, b), tests)

    def _call(self, callee: ast.Name, args: list[ast.expr]) -> Node:
        context, name = self.context, callee.id
        if self.code and name in context.functions:
            function = context.functions[name]
            if name in self.callers:
                raise Invalid(f"'{name}' calls itself; functions are inlined, so cannot recurse")
            if len(self.callers) == MAX_CALL_DEPTH:
                raise Invalid(f"functions call each other more than {MAX_CALL_DEPTH} deep")
            values = self._arguments(name, function.parameters, args)
            inner = Expressions(
                context, function.body, {**self.names, **values}, self.path, (*self.callers, name)
            )
            return inner.lower(function.body.expression)
        if name == "cast":
            return self._cast(args)
        if name == "arange":
            size = self._arguments(name, ("n",), args)["n"]
            if not context.row_axis or size is not context.builder.size(context.row_axis):
                raise Invalid("'arange' takes the name of the declared last axis")
            return context.builder.arange(context.row_axis)
        if name in COMPOSITES:
            parameters, text = COMPOSITES[name]
            return self._builtin(text, self._arguments(name, parameters, args))
        if name in BUILTINS:
            parameters = ("a", "b")[: PRIMITIVES[name].arity]
            return self.apply(name, *self._arguments(name, parameters, args).values())
        message = unknown_function(name, [*BUILTINS, *context.functions])
        raise mistake(self.code.span(callee), message) if self.code else Invalid(message)

    def _arguments(
        self, name: str, parameters: tuple[str, ...], args: list[ast.expr]
    ) -> dict[str, Node]:
        if len(args) != len(parameters):
            plural = "" if len(parameters) == 1 else "s"
            hint = (
                f"; over a row, use 'a{name}'" if name in ("min", "max") and len(args) == 1 else ""
            )
            raise Invalid(
                f"'{name}' takes {len(parameters)} argument{plural}, not {len(args)}{hint}"
            )
        return dict(zip(parameters, self._each(args), strict=True))

    def _cast(self, args: list[ast.expr]) -> Node:
        if len(args) != 2 or not isinstance(args[1], ast.Name):
            raise Invalid("'cast' takes a value and a type, as in cast(x, T)")
        types = {name: DTYPES[name] for name in DTYPE_SETS["any"]}
        types |= {name + COMPUTE: dtype.compute for name, dtype in self.context.types.items()}
        types |= self.context.types
        if args[1].id not in types:
            raise Invalid(unknown("type", args[1].id, types))
        return self.context.builder.cast(self.lower(args[0]), types[args[1].id])

    def _builtin(self, text: str, names: dict[str, Node]) -> Node:
        if self.context.row_axis:
            names = {"n": self.context.builder.size(self.context.row_axis), **names}
        return Expressions(self.context, None, names, self.path).lower(parse_builtin(text))


@cache
def parse_builtin(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def unknown_function(name: str, known: Iterable[str]) -> str:
    if name in _SPELLED_OTHERWISE:
        return f"unknown function '{name}'; write {_SPELLED_OTHERWISE[name]}"
    return unknown("function", name, known)


def operator_name(op: ast.AST) -> str:
    if type(op) not in OPERATORS:
        hint = _OPERATOR_HINTS.get(type(op))
        raise Invalid(
            "this operator is outside the kernel language" + (f"; {hint}" if hint else "")
        )
    return OPERATORS[type(op)]


def _rules_out(path: Node, test: Node) -> bool:
    """Whether one of the conditions that lead here contradicts the comparison `test`."""
    pending = [path]
    seen: set[Node] = set()
    while pending:
        step = pending.pop()
        if step.op == "and":
            pending += set(step.args) - seen
            seen.update(step.args)
        elif (step.op, step.args) == ("not", (test,)) or (
            step.args == test.args and (test.op, step.op) in _EXCLUSIVE
        ):
            return True
    return False


def operator_syntax(name: str, operands: list[ast.expr]) -> ast.expr | None:
    """The inverse of `operator_name`, applied. None for a primitive that is called by name."""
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
