"""Reverse-mode differentiation of an expression graph.

Each gradient travels with a guard that says where it is live. Outside its guard it is exactly
zero, even where the formulas of an untaken branch give infinity or NaN.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple

from ..ir.formulas import formula as lowered
from ..ir.nodes import CONVERT, REDUCE, SELECT, Combine, Node, reachable
from ..ir.primitives import PRIMITIVES
from ..ir.reductions import Terms
from ..loops.levels import Level, level_of
from .values import Context


class Seed(NamedTuple):
    """The gradient of one output."""

    result: Node
    level: Level  # of the output, which its value may be coarser than
    gradient: Node


class _Term(NamedTuple):
    guard: Node
    value: Node


def derive(context: Context, seeds: Iterable[Seed], target: Node) -> Node:
    """The gradient of `target`, still to be summed over rows and over broadcast axes."""
    return _Differentiator(context, target).run(list(seeds))


def gradient_level(context: Context, level: Level) -> Level:
    """How finely the gradient of a value is kept. Only a row can be summed inside a kernel."""
    return max(level, Level.ROW) if context.row_axis else Level.ELEMENT


class _Differentiator:
    def __init__(self, context: Context, target: Node) -> None:
        self.context = context
        self.builder = context.builder
        self.always = self.builder.const(True)
        self.target = target
        self.terms: dict[Node, list[_Term]] = {target: []}

    def run(self, seeds: list[Seed]) -> Node:
        nodes = reachable(seed.result for seed in seeds)
        for node in nodes:
            if node.type.kind == "float" and any(arg in self.terms for arg in node.args):
                self.terms[node] = []
        for seed in seeds:
            # An output that nothing uses gets zeros, and must not leak NaN into the others.
            is_used = self.builder.apply("ne", seed.gradient, self.builder.const(0))
            guard = is_used if len(seeds) > 1 else self.always
            self.send(_Term(guard, seed.gradient), seed.level, seed.result)
        for node in reversed(nodes):
            if node is not self.target and self.terms.get(node):
                level = (
                    Level.ELEMENT if node.op == REDUCE else level_of(node, self.context.row_axis)
                )
                for arg, term in self.split(node, self.merged(self.terms[node])):
                    self.send(term, level, arg)
        terms = self.terms[self.target]
        return self.masked(self.merged(terms)) if terms else self.builder.const(0, self.target.type)

    def split(self, node: Node, term: _Term) -> Iterator[tuple[Node, _Term]]:
        """The share of each argument of `node`."""
        if node.op == CONVERT:
            yield node.args[0], term
        elif node.op == SELECT:
            condition, if_true, if_false = node.args
            yield if_true, self.where(term, condition)
            yield if_false, self.where(term, self.builder.apply("not", condition))
        else:
            names = {**dict(zip("ab", node.args, strict=False)), "r": node, "g": term.value}
            op = node.value.combine if node.op == REDUCE else node.op
            if op in ("amax", "amin"):
                ties = self.builder.apply("eq", node.args[0], node)
                names["ties"] = self.reduced("sum", self.builder.convert(ties, node.type))
            for arg, formula in zip(node.args, PRIMITIVES[op].derivatives, strict=False):
                if arg not in self.terms:
                    continue
                value = lowered(
                    self.builder, formula.replace("sum(cast(a == r, T))", "ties"), names
                )
                if value.op == SELECT and value.args[1].is_const(0):
                    taken = self.builder.apply("not", value.args[0])
                    yield arg, self.where(_Term(term.guard, value.args[2]), taken)
                elif not value.is_const(0):
                    yield arg, _Term(term.guard, value)

    def send(self, term: _Term, level: Level, node: Node) -> None:
        """Credits `node` with a term that arises at `level`."""
        if node not in self.terms:
            return
        apply, axis = self.builder.apply, self.context.row_axis
        term = _Term(term.guard, self.builder.convert(term.value, node.type))
        if gradient_level(self.context, level_of(node, axis)) < gradient_level(self.context, level):
            if axis in term.guard.axes:
                live = self.reduced("amax", self.builder.convert(term.guard, node.type))
                term = _Term(apply("gt", live, self.builder.const(0)), self.masked(term))
            term = _Term(term.guard, self.reduced("sum", term.value))
        self.terms[node].append(term)

    def reduced(self, combine: Combine, term: Node) -> Node:
        return Terms(self.builder, [str(self.context.row_axis)], self.always, {}).combined(
            term, combine
        )

    def merged(self, terms: list[_Term]) -> _Term:
        add, either = partial(self.builder.apply, "add"), partial(self.builder.apply, "or")
        by_guard: dict[Node, list[Node]] = {}
        for term in terms:
            by_guard.setdefault(term.guard, []).append(term.value)
        sums = [_Term(guard, reduce(add, values)) for guard, values in by_guard.items()]
        if len(sums) == 1:
            return sums[0]
        return _Term(reduce(either, by_guard), reduce(add, map(self.masked, sums)))

    def where(self, term: _Term, condition: Node) -> _Term:
        return _Term(self.builder.apply("and", term.guard, condition), term.value)

    def masked(self, term: _Term) -> Node:
        return self.builder.select(term.guard, term.value, self.builder.const(0))
