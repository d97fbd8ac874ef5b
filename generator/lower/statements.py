"""From the statements of a kernel to one value per name. Branches become selections."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..diagnostics import Report, Span, SpecError, mistake
from ..ir.dtypes import BOOL, DType
from ..ir.elementwise import convert
from ..ir.nodes import CONST, READ, Axis, Invalid, Node
from ..spec.code import Code
from . import scans
from .axes import AxisExpressions
from .values import Context, Names, Shaped, Unusable

_ENDS = "every loop runs along the whole of an axis; use 'for i in arange(t)', and 'if' inside it"
_HINTS: dict[type[ast.AST], str] = {
    ast.While: f"there is no 'while': {_ENDS}",
    ast.Break: f"there is no 'break': {_ENDS}",
    ast.Continue: f"there is no 'continue': {_ENDS}",
    ast.Return: "a kernel assigns its outputs instead of returning them",
    ast.Expr: "this value is never used; assign it, as in 'y = ...'",
    ast.FunctionDef: "declare functions under the 'functions' key",
}


@dataclass(frozen=True)
class Target:
    """An output or a ref input."""

    type: DType
    axes: frozenset[Axis]
    is_ref: bool


@dataclass(frozen=True)
class Label:
    """Where a value came from, so that the C can say so."""

    name: str
    statement: str


class Statements:
    def __init__(
        self, context: Context, code: Code, declared: Names, targets: Mapping[str, Target]
    ) -> None:
        self.context, self.code, self.declared, self.targets = context, code, declared, targets
        self.labels: dict[Node, Label] = {}
        self._read_only = declared.keys() - targets.keys()
        self._state_types: dict[ast.For, dict[str, scans.StateType]] = {}
        self._has_grown = False
        # If these have the axis of a loop, its body reads and assigns them position by position.
        self._refs = {name for name, target in targets.items() if target.is_ref}
        self._sequences: set[tuple[str, Shaped]] = set()
        self._last_values: dict[str, tuple[Shaped, Axis, ast.For]] = {}  # of states, after loops
        self._spread: dict[tuple[str, Axis], ast.expr] = {}  # what last gave a target an axis

    def run(self, report: Report) -> Names:
        """The value of every name at the end.

        A state has all the axes that it ever gains, so the kernel is lowered until none grows.
        Doing that for the whole kernel, and not loop by loop, costs no more where loops nest.
        """
        while True:
            self._has_grown, names, attempt = False, dict(self.declared), Report()
            self._block(
                self.code.tree.body, names, AxisExpressions(self.context, self.code, {}, attempt)
            )
            if not self._has_grown or self.context.builder.is_exhausted:
                break
        with report.recover():
            attempt.raise_if_any()
        for name, target in self.targets.items():
            if isinstance(value := names.get(name), Shaped) and not value.axes <= target.axes:
                report.add(*self._extra_axis(name, min(value.axes - target.axes)))
            elif isinstance(value, Shaped) and self._last_values.get(name, (None,))[0] is value:
                _, axis, loop = self._last_values[name]
                if axis in target.axes:
                    self.context.doubts[self.code.span(loop.iter)] = scans.repeated(name, axis)
        return names

    def _extra_axis(self, name: str, axis: Axis) -> tuple[Span, str]:
        cause = self._spread[name, axis]
        message = f"'{name}' lacks the axis '{axis}', but gets a value that has it; "
        if any(cause is loop.iter for loop in self._state_types):
            message += f"to keep the last step's, assign '{name}' before the loop too"
        else:
            message += f"reduce it, as in sum(e, {axis}), or add '{axis}' to the type of '{name}'"
        return self.code.span(cause), message

    def _block(self, statements: list[ast.stmt], names: Names, around: AxisExpressions) -> None:
        here = replace(around, names=names)
        for statement in statements:
            try:
                self._statement(statement, names, here)
            except (SpecError, Invalid) as error:
                with here.report.recover():
                    if isinstance(error, Invalid):
                        raise mistake(self.code.span(statement), str(error)) from None
                    raise
                # What the statement assigns is unknown, and no further mistake follows from it.
                lost = _assigned(statement) or self.targets.keys() - names.keys()
                names.update((name, Unusable()) for name in lost if name not in self._read_only)
                if self.context.builder.is_exhausted:
                    names.update(dict.fromkeys(self.targets, Unusable()))
                    return

    def _statement(self, statement: ast.stmt, names: Names, here: AxisExpressions) -> None:
        match statement:
            case ast.Assign():
                pairs = [
                    p for target in statement.targets for p in self._pair(target, statement.value)
                ]
                for target, value in [(target, here.lower(expr)) for target, expr in pairs]:
                    self._assign(target, value, names, statement)
            case ast.AugAssign():
                expr = ast.BinOp(statement.target, statement.op, statement.value)
                self._name(statement.target)
                value = here.lower(ast.copy_location(expr, statement))
                self._assign(statement.target, value, names, statement)
            case ast.If():
                self._branch(statement, names, here)
            case ast.For():
                self._loop(statement, names, here)
            case ast.Pass():
                pass
            case _:
                raise Invalid(
                    _HINTS.get(type(statement), "a kernel holds assignments, 'if' and 'for'")
                )

    def _pair(self, target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
        if not isinstance(target, ast.Tuple):
            return [(target, value)]
        if not isinstance(value, ast.Tuple) or len(value.elts) != len(target.elts):
            raise mistake(self.code.span(value), f"expected {len(target.elts)} values")
        return list(zip(target.elts, value.elts, strict=True))

    def _name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            raise mistake(
                self.code.span(target),
                "only a name can be assigned. In a loop, 'y = e' gives y one position for each "
                "step; to scatter, write sum(e, k, into={axis: index})",
            )
        if target.id in self._read_only:
            message = "cannot be assigned: only outputs, 'ref' inputs and new names can"
            raise mistake(self.code.span(target), f"'{target.id}' {message}")
        return target.id

    def _assign(self, target: ast.expr, value: Shaped, names: Names, statement: ast.stmt) -> None:
        name = self._name(target)
        if declared := self.targets.get(name):
            dtype = scans.narrowest(value).node.type
            truncates = dtype.kind == "float" and declared.type.kind == "int"
            if truncates or (declared.type is BOOL and dtype is not BOOL):
                message = f"'{name}' is {declared.type.name}, but gets a {dtype.kind}; use cast"
                raise mistake(self.code.span(target), message)
            value = Shaped(convert(value.node, declared.type), value.axes)
        names[name] = value
        self._spread.update(((name, axis), target) for axis in value.axes)
        self._label(value, name, ast.unparse(statement))

    def _branch(self, statement: ast.If, names: Names, here: AxisExpressions) -> None:
        test = here.condition(statement.test)
        if_true, if_false = dict(names), dict(names)
        self._block(statement.body, if_true, here)
        self._block(statement.orelse, if_false, here)
        label = f"if {ast.unparse(statement.test)}"
        for name in {**if_true, **if_false}:
            a, b = if_true.get(name), if_false.get(name)
            if a is b:
                continue
            if isinstance(a, Shaped) and isinstance(b, Shaped):
                names[name] = merged = here.select(test, a, b)
                self._label(merged, name, label)
                gained = test.axes - a.axes - b.axes
                self._spread.update(((name, axis), statement.test) for axis in gained)
            elif Unusable() in (a, b):
                names[name] = Unusable()
            else:
                names[name] = Unusable(f"'{name}' is not assigned on every path")

    def _loop(self, statement: ast.For, names: Names, here: AxisExpressions) -> None:
        builder, counter = self.context.builder, self._name(statement.target)
        if counter in self.targets:
            raise here.mistake(statement.target, f"'{counter}' is a tensor; name the position 'i'")
        axis, is_reversed = scans.direction(statement, here)
        assigned = [name for name in _assigned(*statement.body) if name not in self._read_only]
        if counter in assigned and counter != "_":
            message = f"'{counter}' is the loop's position, and cannot be assigned in its body"
            raise here.mistake(statement.target, message)
        inside, starts, unclear = dict(names), {}, {}
        for name in (name for name in assigned if name != counter):
            start = names.get(name)
            if not isinstance(start, Shaped):
                inside[name] = start if start == Unusable() else scans.unassigned(name)
            elif axis not in start.axes:
                starts[name] = scans.narrowest(start)
            elif name not in self._refs and (name, start) not in self._sequences:
                inside[name] = unclear[name] = scans.unclear(name, axis)
        loop = scans.Loop(axis, is_reversed, starts, self._state_types.setdefault(statement, {}))
        header = f"for {counter} in {ast.unparse(statement.iter)}"
        for name, carry in loop.carries.items():
            self._label(carry, name, header)
        inside |= {**loop.carries, counter: Shaped(builder.arange(axis), frozenset([axis]))}
        loops = (*here.loops, (axis, frozenset(loop.scan.carries)))
        self._block(statement.body, inside, replace(here, loops=loops))
        self._has_grown |= loop.grow(inside)
        names |= loop.results(inside, assigned)
        names |= {name: why for name, why in unclear.items() if names[name] != Unusable()}
        names[counter] = Unusable(f"'{counter}' has no value after its loop; use arange({axis})")
        self._spread.update(((name, axis), statement.iter) for name in assigned)
        for name in assigned:
            if isinstance(value := names[name], Shaped):
                step = inside[name]
                label = self.labels.get(step.node) if isinstance(step, Shaped) else None
                self._label(value, name, label.statement if label else header)
                if name in starts:
                    self._last_values[name] = value, axis, statement
                else:
                    self._sequences.add((name, value))

    def _label(self, value: Shaped, name: str, statement: str) -> None:
        if value.node.op not in (CONST, READ):
            self.labels.setdefault(value.node, Label(name, statement))


def _assigned(*statements: ast.stmt) -> list[str]:
    """With the `y` of a mistaken `y[i] = ...`."""
    nodes = (node for each in statements for node in ast.walk(each))
    stored = [
        n for n in nodes if isinstance(n, ast.Name | ast.Subscript) and isinstance(n.ctx, ast.Store)
    ]
    names = (node.value if isinstance(node, ast.Subscript) else node for node in stored)
    return list(dict.fromkeys(name.id for name in names if isinstance(name, ast.Name)))
