"""The language's reductions, in terms of the four that the IR has."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from . import arrays
from .dtypes import BOOL, INT64, WEAK_FLOAT
from .elementwise import apply, convert, select
from .nodes import Axis, Combine, Node


@dataclass(frozen=True)
class Terms:
    """Which terms are combined, and where they go."""

    over: Sequence[Axis]
    mask: Node
    into: Mapping[Axis, Node]

    def combined(self, term: Node, combine: Combine) -> Node:
        if combine in ("sum", "prod") and term.type.kind != "float" and term.type.bits < 64:
            term = convert(term, INT64)
        return arrays.reduce(combine, term, self.over, self.mask, self.into)

    def at_terms(self, result: Node) -> Node:
        """For each term, the result that it is part of."""
        return arrays.subscript(result, self.into) if self.into else result

    def of_bools(self, term: Node, combine: Combine) -> Node:
        return self.combined(convert(term, BOOL), combine)

    def mean(self, term: Node) -> Node:
        builder, total = term.builder, self.combined(term, "sum")
        if self.mask.is_const(True) and not self.into:
            count = reduce(partial(apply, "mul"), map(builder.size, self.over))
        else:
            count = self.combined(builder.const(1, INT64), "sum")
        return apply("div", total, count)

    def logsumexp(self, term: Node) -> Node:
        term = term if term.type.kind == "float" else convert(term, WEAK_FLOAT)
        top = apply("stop_gradient", self.combined(term, "amax"))
        shift = select(apply("isfinite", top), top, 0)
        total = self.combined(apply("exp", apply("sub", term, self.at_terms(shift))), "sum")
        return apply("add", apply("log", total), shift)

    def position(self, term: Node, combine: Combine) -> Node:
        """The first at which `term` is NaN, or else at its extreme. Of no terms it is -1."""
        builder = term.builder
        is_it = apply("eq", term, self.at_terms(self.combined(term, combine)))
        if term.type.kind == "float":
            is_it = apply("or", is_it, apply("isnan", term))
        none = builder.const(INT64.limits[1], INT64)
        first = self.combined(select(is_it, builder.arange(*self.over), none), "amin")
        return select(apply("eq", first, none), -1, first)


REDUCTIONS: dict[str, Callable[[Terms, Node], Node]] = {
    "sum": partial(Terms.combined, combine="sum"),
    "prod": partial(Terms.combined, combine="prod"),
    "amax": partial(Terms.combined, combine="amax"),
    "amin": partial(Terms.combined, combine="amin"),
    "any": partial(Terms.of_bools, combine="amax"),
    "all": partial(Terms.of_bools, combine="amin"),
    "argmax": partial(Terms.position, combine="amax"),
    "argmin": partial(Terms.position, combine="amin"),
    "mean": Terms.mean,
    "logsumexp": Terms.logsumexp,
}
