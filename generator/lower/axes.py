"""The expressions that name axes: reductions, subscripts, `arange`, `argsort` and `uniform`."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ..diagnostics import unknown
from ..ir import arrays
from ..ir.dtypes import STRING
from ..ir.elementwise import apply, select
from ..ir.guards import OPPOSITES
from ..ir.nodes import CONST, LEADING, READ, REDUCE, SUBSCRIPT, Axis, Invalid, Node, reachable
from ..ir.reductions import REDUCTIONS, Terms
from .expressions import Expressions, is_leading
from .language import check_arguments
from .values import Shaped, joined, listed


class AxisExpressions(Expressions):
    def other(self, expr: ast.expr) -> Shaped:
        return self._subscript(expr) if isinstance(expr, ast.Subscript) else super().other(expr)

    def comparison(self, expr: ast.Compare) -> Shaped:
        value = super().comparison(expr)
        self._place(expr, arrays.conjuncts(value.node))
        return value

    def builtin(self, name: str, call: ast.Call) -> Shaped:
        if name in REDUCTIONS:
            return self._reduction(name, call)
        if name == "argsort":
            return self._argsort(call)
        if name == "uniform":
            return self._uniform(call)
        if name == "arange":
            check_arguments(name, call, 1)
            axis = self.axis(call.args[0])
            return Shaped(self.context.builder.arange(axis), frozenset([axis]))
        return super().builtin(name, call)

    def axis(self, expr: ast.expr) -> Axis:
        """An axis is named by its size, so it may be passed to a function or be given a name."""
        context = self.context
        if isinstance(expr, ast.Name) and expr.id not in self.names:
            raise self.mistake(expr, unknown("axis", expr.id, context.axes))
        if isinstance(expr, ast.Constant) and isinstance(expr.value, str):
            raise self.mistake(expr, "write the name of an axis without quotes")
        if isinstance(expr, ast.Tuple | ast.List):
            raise self.mistake(expr, "list axes one by one, as in sum(x, m, n)")
        node = context.builder.size(LEADING) if is_leading(expr) else self.lower(expr).node
        is_size = node.op in (READ, CONST) and node.type.kind == "int"
        if not is_size or (axis := str(node.value)) not in context.axes:
            text = ast.unparse(expr)
            if is_leading(expr):
                message = "no tensor of this op has the leading axes '...'; a bare T has only the "
                raise self.mistake(expr, f"{message}axes that others declare, so write T[...]")
            is_sum_of_sizes = node.is_per_call and node.type.kind == "int" and text[0] != "-"
            message = f"'{text}' is not an axis; axes go by name, and this op has"
            hint = f". For one of that size, write dims: {{name: {text}}}" * is_sum_of_sizes
            raise self.mistake(expr, f"{message} {listed(context.axes)}{hint}")
        self._mix(axis, expr)
        return axis

    def _mix(self, axis: Axis, expr: ast.expr) -> None:
        if axis not in self.context.mixed:
            self.context.mixed[axis] = self.code.span(expr)

    def _distinct(self, exprs: Sequence[ast.expr]) -> list[Axis]:
        axes: list[Axis] = []
        for expr in exprs:
            if (axis := self.axis(expr)) in axes:
                raise self.mistake(expr, f"the axis '{axis}' is named twice")
            axes.append(axis)
        return axes

    def _term(self, name: str, call: ast.Call) -> tuple[Shaped, list[Axis]]:
        """What a reduction or a sort works on, and along which axes."""
        if not call.args:
            raise Invalid(f"'{name}' takes a value and its axes, as in {name}(x, n)")
        term, over = self.lower(call.args[0]), self._distinct(call.args[1:])
        if term.node.type is STRING:
            raise Invalid("text can only be compared with == or !=")
        if name.startswith("arg") and len(over) > 1:
            raise Invalid(f"'{name}' takes one axis")
        if not over:
            if self.context.row_axis is None:
                example = ", ".join(sorted(term.axes)[-1:]) or "n"
                hint = ". That covers every axis; for rows, declare T[..., n]"
                raise Invalid(
                    f"this op has no declared last axis, so '{name}' must name one, "
                    f"as in {name}(e, {example}){hint * (example == LEADING)}"
                )
            over = [self.context.row_axis]
            self._mix(over[0], call)
        self._outside_loops(over, f"use '{name}' over")
        return term, over

    def _outside_loops(self, axes: Sequence[Axis], action: str) -> None:
        for axis, _ in self.loops:
            if axis in axes:
                raise Invalid(
                    f"the body of a loop along '{axis}' cannot {action} '{axis}', since it sees "
                    "one position at a time; do that before or after the loop"
                )

    def _require(
        self, expr: ast.expr, has: frozenset[Axis], axes: Sequence[Axis], name: str
    ) -> None:
        """Goes on after this mistake, since a state may yet gain the axis."""
        lacking = [axis for axis in axes if axis not in has]
        if not lacking or not self.context.is_as_written:
            return
        axis, has_text = lacking[0], f"it has {listed(has)}" if has else "it has no axes"
        if not name:
            problem, advice = "the subscript reads along", f"Leave '{axis}' out of the subscript"
        else:
            is_last = isinstance(expr, ast.Call) and len(expr.args) == 1
            problem = f"'{name}' {'sorts' if name == 'argsort' else 'reduces'}"
            problem += " the last axis," if is_last else ""
            advice = f"Leave '{name}' out" + (f", multiply by '{axis}'," if name == "sum" else "")
            advice += f" or name its axes, as in {name}(e, {min(has, default='a, b')})"
        message = f"{problem} '{axis}', which this value lacks: {has_text}. {advice}"
        self.report.add(self.code.span(expr), message)

    def _positions(self, expr: ast.expr, form: str) -> dict[Axis, Shaped]:
        keys = [key for key in expr.keys if key] if isinstance(expr, ast.Dict) else []
        if not isinstance(expr, ast.Dict) or not keys or len(keys) < len(expr.keys):
            raise self.mistake(expr, f"axes go by name; write {form}")
        positions = dict(zip(self._distinct(keys), self.each(expr.values), strict=True))
        for written, position in zip(expr.values, positions.values(), strict=True):
            self._require_integer(written, position, "a position")
        return positions

    def _require_integer(self, expr: ast.expr, value: Shaped, what: str) -> None:
        """Goes on after a bool, since a state that starts from 0 may yet become an integer."""
        kind = value.node.type.kind
        message = f"{what} is an integer, but this is a {kind}; write cast(e, int64)"
        if kind == "bool":
            self.report.add(self.code.span(expr), message)
        elif kind != "int":
            raise self.mistake(expr, message)

    def _reduction(self, name: str, call: ast.Call) -> Shaped:
        mask, into = self.const(True), {}
        for place, keyword in enumerate(call.keywords):
            if keyword.arg in (earlier.arg for earlier in call.keywords[:place]):
                raise self.mistake(keyword, f"'{keyword.arg}' is given twice")
            if keyword.arg == "where":
                mask = self.condition(keyword.value)
            elif keyword.arg == "into":
                into = self._positions(keyword.value, "into={axis: index}")
            else:
                message = f"'{name}' takes only the keywords 'where' and 'into'; its axes follow"
                raise self.mistake(keyword, f"{message} the value, as in {name}(x, m, n)")
        term, over = self._term(name, call)
        axes = term.axes.union(mask.axes, *(position.axes for position in into.values()))
        self._require(call, axes, over, name)
        self._outside_loops(list(into), "send terms into")
        kept = axes.difference(over)
        for axis in sorted(kept.intersection(into)):
            raise Invalid(
                f"'into' names '{axis}', which the term keeps; reduce '{axis}' too, "
                "or send the terms into another axis"
            )
        terms = Terms(over, mask.node, _nodes(into))
        node = REDUCTIONS[name](terms, term.node)
        if into:
            own = {term.node, mask.node, *terms.into.values()}
            self._place(call, [n for n in reachable([node], own.__contains__) if n not in own])
        return Shaped(node, kept.union(into))

    def _subscript(self, expr: ast.Subscript) -> Shaped:
        source = self.lower(expr.value)
        form = f"e[{{{max(source.axes, default='axis')}: index}}]"
        for axis in (axis for axis, _ in self.loops[-1:] if axis in source.axes):
            form = f"e[{{{axis}: index}}] for another step, and no subscript for the present one"
        positions = self._positions(expr.slice, form)
        self._require(expr, source.axes, list(positions), "")
        for axis, states in self.loops:
            if axis in positions and not states.isdisjoint(source.node.carries):
                raise Invalid(
                    f"this value follows from the state of the loop along '{axis}', so only its "
                    "present position is known; keep an earlier one in a further state"
                )
        node = arrays.subscript(source.node, _nodes(positions))
        self._place(expr, [node])
        return joined(node, [Shaped(node, source.axes.difference(positions)), *positions.values()])

    def _place(self, expr: ast.expr, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op in (SUBSCRIPT, REDUCE, *OPPOSITES):
                self.context.lines.setdefault(node, set()).add(self.code.span(expr).line)

    def _argsort(self, call: ast.Call) -> Shaped:
        if [keyword.arg for keyword in call.keywords] not in ([], ["descending"]):
            raise Invalid("'argsort' takes only the keyword 'descending'")
        keys, (axis,) = self._term("argsort", call)
        self._require(call, keys.axes, [axis], "argsort")
        for keyword in call.keywords:
            descending = self.condition(keyword.value)
            if axis in descending.axes:
                raise self.mistake(keyword, f"'descending' cannot change along '{axis}'")
            keys = joined(_directed(keys.node, descending.node), [keys, descending])
        return Shaped(arrays.argsort(keys.node, axis), keys.axes | {axis})

    def _uniform(self, call: ast.Call) -> Shaped:
        if call.keywords or not call.args:
            raise Invalid("'uniform' takes a seed and axes, as in uniform(seed, ..., n)")
        seed, axes = self.lower(call.args[0]), self._distinct(call.args[1:])
        self._require_integer(call.args[0], seed, "a seed")
        return Shaped(arrays.uniform(seed.node, axes), seed.axes.union(axes))


def _directed(keys: Node, descending: Node) -> Node:
    """Negating would leave NaN at the end, and the least integer at the start."""
    if keys.type.kind == "bool":
        return apply("ne", keys, descending)
    if keys.type.kind == "float":
        keys = apply("sort_key", keys)
    mirrored = apply("sub", keys.builder.const(sum(keys.type.limits), keys.type), keys)
    return select(descending, mirrored, keys)


def _nodes(positions: dict[Axis, Shaped]) -> dict[Axis, Node]:
    return {axis: position.node for axis, position in positions.items()}
