"""An expression graph, written back in the kernel language."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from ..ir.arrays import positions_of
from ..ir.dtypes import FLOAT32
from ..ir.formulas import operator_syntax
from ..ir.nodes import (
    AFTER,
    ARANGE,
    ARGSORT,
    BEFORE,
    CONST,
    CONVERT,
    LAST,
    READ,
    REDUCE,
    SCAN,
    SELECT,
    SUBSCRIPT,
    Axis,
    Node,
    names_read,
    reachable,
)
from ..ir.primitives import ROUNDINGS
from ..lower.program import Instance
from ..names import avoiding

_LONGEST_INLINED = 60


def formula_of(instance: Instance) -> str:
    """One line for each result, and for each value that is used more than once."""
    writer = _Writer(instance)
    lines = list(writer.block(writer.nodes, frozenset()))
    results = {name: ast.unparse(writer.written[node]) for name, node in instance.results.items()}
    if names_read(writer.nodes).isdisjoint(list(results)[:-1]):
        lines += [f"{name} = {text}" for name, text in results.items()]
    else:  # each is computed from the state as it was
        lines.append(f"{', '.join(results)} = {', '.join(results.values())}")
    further = ", ".join(f"{name}: {axis}".rstrip("'") for axis, name in writer.primed.items())
    return "\n".join([f"# dims: {{{further}}}", *lines] if further else lines)


class _Writer:
    def __init__(self, instance: Instance) -> None:
        self.labels = instance.labels
        self.nodes = reachable(instance.results.values())
        self.uses = Counter(arg for node in self.nodes for arg in node.args)
        # A loop's body cannot hold all that may stand before it.
        self.outside = {
            arg
            for node in self.nodes
            for arg in node.args
            if (node.op == SCAN and not arg.carries) or arg.carries < node.carries
        }
        self.taken = {*instance.results, *names_read(self.nodes), *instance.context.axes}
        self.unnamed = (f"t{number}" for number in count(1))
        self.written: dict[Node, ast.expr] = {}
        self.primed: dict[Axis, str] = {}

    def block(self, nodes: Sequence[Node], carries: frozenset[Node]) -> Iterator[str]:
        """The lines of those `nodes` that can be computed where the states `carries` are known."""
        for node in nodes:
            if node in self.written or not node.carries <= carries:
                continue
            if node.op == SCAN:
                yield from self._loop(node, carries)
                continue
            expr = self.written[node] = self._expression(node)
            if node.op in (CONST, ARANGE) or isinstance(expr, ast.Name):
                continue
            text, uses = ast.unparse(expr), self.uses[node]
            if uses > 1 or node in self.outside or (uses and len(text) > _LONGEST_INLINED):
                yield f"{self._name(node)} = {text}"

    def _fresh(self, wanted: str) -> str:
        name = avoiding(self.taken, wanted)
        self.taken.add(name)
        return name

    def _name(self, node: Node, wanted: str = "") -> str:
        label = self.labels.get(node)
        name = self._fresh(wanted or (label.name if label else next(self.unnamed)))
        self.written[node] = ast.Name(name)
        return name

    def _loop(self, scan: Node, around: frozenset[Node]) -> Iterator[str]:
        axis, is_reversed, carries = scan.value
        starts, nexts = scan.args[: len(carries)], scan.args[len(carries) :]
        names = [self._name(carry) for carry in carries]
        self.written[scan] = ast.Constant(None)
        kept: dict[str, list[str]] = {BEFORE: [], AFTER: []}
        for node in (node for node in self.nodes if node.args == (scan,)):
            state = names[node.value]
            if node.op == LAST:
                self.written[node] = ast.Name(state)
            else:
                kept[node.op].append(f"{self._name(node, f'{state}_{node.op}')} = {state}")

        def assigned(values: Sequence[Node]) -> str:
            return f"{', '.join(names)} = {', '.join(ast.unparse(self.written[v]) for v in values)}"

        steps = f"arange({self._axis(axis).id})"
        yield assigned(starts)
        yield f"for _ in {f'reversed({steps})' if is_reversed else steps}:"
        body = list(self.block(reachable(nexts), around.union(carries)))
        for line in (*kept[BEFORE], *body, assigned(nexts), *kept[AFTER]):
            yield f"    {line}"

    def _axis(self, axis: Axis) -> ast.Name:
        if axis.endswith("'") and axis not in self.primed:
            stem = axis.rstrip("'")
            self.primed[axis] = self._fresh(f"{stem if stem.isidentifier() else 'axis'}2")
        return ast.Name(self.primed.get(axis, axis))

    def _positions(self, node: Node) -> ast.Dict:
        positions = positions_of(node)
        return ast.Dict(
            [*map(self._axis, positions)], [self.written[p] for p in positions.values()]
        )

    def _expression(self, node: Node) -> ast.expr:
        args = [self.written[arg] for arg in node.args]
        if node.op == CONST:
            text = str(np.float32(node.value)) if node.type is FLOAT32 else repr(node.value)
            return ast.parse(text.removesuffix(".0"), mode="eval").body
        if node.op == READ:
            return ast.Name(node.value)
        if node.op == ARANGE:
            return _call("arange", self._axis(node.value))
        if node.op == REDUCE:
            keywords = [] if node.args[1].is_const(True) else [ast.keyword("where", args[1])]
            keywords += [ast.keyword("into", self._positions(node))] if node.value.into else []
            over = map(self._axis, node.value.over)
            return ast.Call(ast.Name(node.value.combine), [args[0], *over], keywords)
        if node.op == SUBSCRIPT:
            return ast.Subscript(args[0], self._positions(node))
        if node.op == ARGSORT:
            axis, result = map(self._axis, node.value)
            order, first = _call("argsort", args[0], axis), ast.Dict(
                [axis], [_call("arange", result)]
            )
            return order if axis.id == result.id else ast.Subscript(order, first)
        if node.op == SELECT:
            return ast.IfExp(*args)
        if node.op == CONVERT and node.args[0].type.weak and node.type.kind == "float":
            return args[0]
        if node.op == CONVERT or node.op in ROUNDINGS:
            return _call("cast", args[0], ast.Name(ROUNDINGS.get(node.op, node.type.name)))
        name = "eq" if node.op == "same_text" else node.op
        return operator_syntax(name, args) or _call(name, *args)


def _call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(args), [])
