"""The terms of a gradient, each with a guard that says where it counts.

Outside its guard a term is exactly zero, even where the formulas of what was left out give
infinity or NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import partial
from functools import reduce as fold
from itertools import permutations
from typing import NamedTuple, TypeAlias

from .arrays import conjuncts, rebuild, reduce
from .dtypes import BOOL
from .elementwise import apply, select
from .nodes import REDUCE, Axis, Node, operation, reachable

# Conditions that must all hold, oldest first, so that nested branches share their `and` nodes.
Guard: TypeAlias = tuple[Node, ...]

_SKIP = "skip"  # the `value` of a comparison that `nonzero` made
OPPOSITES = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}


class Term(NamedTuple):
    """It is to be summed over those of `axes` that the node which receives it lacks."""

    value: Node
    axes: frozenset[Axis]
    guard: Guard = ()

    def where(self, *conditions: Node) -> Term:
        parts = (part for condition in conditions for part in conjuncts(condition))
        guard = dict.fromkeys((*self.guard, *parts))
        return self._replace(guard=tuple(p for p in guard if not _follows(p, guard.keys())))

    def mapped(self, change: Callable[[Node], Node]) -> Term:
        return Term(change(self.value), self.axes).where(*map(change, self.guard))

    def ragged(self, axes: Set[Axis]) -> frozenset[Node]:
        """The conditions in which data along `axes` bounds the positions of another axis."""
        return frozenset(
            part
            for part in self.guard
            if part.op in ("lt", "le", "gt", "ge") and part.args[0].type.kind == "int"
            for bound, position in permutations(part.args)
            if bound.axes & axes and position.axes - bound.axes
            if bound.has_data
        )


def nonzero(gradient: Node) -> Node:
    """A guard that skips what a zero gradient would multiply.

    After a sum it stands for "some term was kept", which would take a second pass to find.
    """
    zero = gradient.builder.const(0, gradient.type)
    return operation("ne", (gradient, zero), BOOL, _SKIP)


def widened(condition: Node, value: Node) -> Node:
    """Where the gradient of a `value` that is guarded by `condition` counts.

    What `nonzero` skips is zero, but its slope is not, so it stays out only if it is not finite.
    """
    parts = []
    for part in conjuncts(condition):
        logic = reachable([part], lambda node: node.op not in ("and", "or"))
        if skips := list(filter(_is_skip, logic)):
            plain = _decided(logic, {s: apply("ne", *s.args) for s in skips})
            loose = _decided(logic, dict.fromkeys(skips, part.builder.const(True)))
            part = apply("or", plain, apply("and", loose, apply("isfinite", value)))
        parts.append(part)
    return _joined("and", parts or [condition])


def negated(condition: Node) -> Guard:
    """Positions stay in plain comparisons, which can become the bounds of loops."""
    parts = []
    for part in reachable([condition], lambda node: node.op != "or"):
        if part.op in OPPOSITES and part.axes and part.args[0].type.kind == "int":
            parts.append(apply(OPPOSITES[part.op], *part.args))
        elif part.op != "or":
            parts.append(apply("not", part))
    return tuple(parts)


def merged(terms: Sequence[Term]) -> Term:
    """The sum of terms over the same axes."""
    value, common, rests = _added(terms)
    term = Term(value, terms[0].axes, common)
    return term.where(_joined("or", (_joined("and", r) for r in rests))) if all(rests) else term


def total(terms: Sequence[Term]) -> Node:
    """The same as one value, which is zero outside the guards."""
    value, common, _ = _added(terms)
    return _masked(value, common)


def summed(term: Term, over: Set[Axis], into: Mapping[Axis, Node] | None = None) -> Term:
    """The conditions that vary along `over` become the mask, and the others stay outside."""
    if not over and not into:
        return term
    inside = tuple(part for part in term.guard if not part.axes.isdisjoint(over))
    mask = _joined("and", inside) if _needed(term.value, inside) else None
    is_negated = term.value.op == "neg"  # so that a product is a plain one
    value = term.value.args[0] if is_negated else term.value
    value = reduce("sum", value, over, mask, into)
    guard = tuple(part for part in term.guard if part not in inside)
    if inside or into:
        guard += (nonzero(value),)
    value = apply("neg", value) if is_negated else value
    return Term(value, term.axes.difference(over).union(into or ()), guard)


def _added(terms: Sequence[Term]) -> tuple[Node, Guard, list[Guard]]:
    """The sum within the guard that all terms share, that guard, and what else each has."""
    shared = set(terms[0].guard).intersection(*(term.guard for term in terms))
    common = tuple(part for part in terms[0].guard if part in shared)
    by_rest: dict[Guard, list[Node]] = {}
    for term in terms:
        rest = tuple(part for part in term.guard if part not in shared)
        by_rest.setdefault(rest, []).append(term.value)
    sums = {rest: _joined("add", values) for rest, values in by_rest.items()}
    if len(sums) == 2:
        for one, other in (sums, reversed(sums)):
            if one and other == negated(condition := _joined("and", one)):
                return select(condition, sums[one], sums[other]), common, [()]
    parts = (_masked(value, rest) for rest, value in sums.items())
    return _joined("add", parts), common, list(sums)


def _masked(value: Node, guard: Guard) -> Node:
    needed = _needed(value, guard)
    return select(_joined("and", needed), value, 0) if needed else value


def _needed(value: Node, guard: Guard) -> Guard:
    """All but a condition that only says that `value` is not zero."""
    same = (value, *value.args) if value.op == "neg" else (value,)
    return tuple(part for part in guard if not (_is_skip(part) and part.args[0] in same))


def _follows(part: Node, known: Set[Node]) -> bool:
    """Whether `part` stands for "some term was kept" of a sum whose mask is `known` to hold."""
    if not _is_skip(part) or (found := part.args[0]).op != REDUCE or found.value.into:
        return False
    mask = conjuncts(found.args[1])
    return bool(mask) and known >= set(mask)


def _is_skip(node: Node) -> bool:
    return node.op == "ne" and node.value == _SKIP


def _decided(logic: Sequence[Node], known: dict[Node, Node]) -> Node:
    """The last of `logic`, with the comparisons that are `known` replaced."""
    for node in logic:
        if node.op in ("and", "or"):
            known[node] = rebuild(node, [known.get(arg, arg) for arg in node.args])
    return known[logic[-1]]


def _joined(name: str, nodes: Iterable[Node]) -> Node:
    return fold(partial(apply, name), list(nodes))
