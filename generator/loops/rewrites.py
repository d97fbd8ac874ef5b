"""Puts reductions in the forms that loops are made from. No rewrite changes a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..ir.arrays import all_of, conjuncts, identity, positions_of, reduce, substitute
from ..ir.dtypes import BOOL, INT64
from ..ir.elementwise import apply, convert, select
from ..ir.guards import negated
from ..ir.nodes import REDUCE, SELECT, Axis, Builder, Node, axes_of, operation, reachable
from ..ir.subscripts import Tensors
from .masks import Range, bounded_axes, length_of, narrow, ragged_axes, ragged_bounds

# The term of a contraction: its two factors, each of which is stored. `value` says which are masked.
PRODUCT = "product"


def simplify_reductions(
    roots: Sequence[Node], tensors: Tensors, short: frozenset[Axis]
) -> list[Node]:
    ragged = [n for n in reachable(roots) if n.type is BOOL and ragged_axes(n)]

    def is_worth_storing(factor: Node, term: Node) -> bool:
        """Ragged ranges seldom overlap, so a copy of gathered rows would be used only once."""
        rows = ragged_bounds(each for each in ragged if each.axes <= term.axes)[1]
        return rows <= factor.axes or tensors.can_hold(factor.axes)

    def simplified(node: Node) -> Node:
        return _reduction(node, is_worth_storing, short) if node.op == REDUCE else node

    return substitute(roots, {}, simplified)


def is_contraction(node: Node) -> bool:
    return node.op == REDUCE and node.args[0].op == PRODUCT


def group_ranges(mask: Iterable[Node], product: Node) -> list[Node]:
    """The conditions that neither factor can hold, as where groups of rows have their own matrices."""
    return [each for each in mask if not any(each.axes <= arg.axes for arg in product.args)]


def group_axis(ranges: Sequence[Node]) -> Axis | None:
    """The one along which they are all ragged ranges, so that each is a product of its own."""
    if not all(ragged_axes(each) for each in ranges):
        return None
    return min(set.intersection(*(bounded_axes(each) for each in ranges)), default=None)


def _reduction(
    node: Node, is_worth_storing: Callable[[Node, Node], bool], short: frozenset[Axis]
) -> Node:
    builder = node.builder
    combine, over, into = node.value
    term, conditions = node.args[0], conjuncts(node.args[1])
    nothing = identity(combine, node)
    while term.op == SELECT and nothing in term.args[1:]:
        test, if_true, if_false = term.args
        conditions += conjuncts(test) if if_false is nothing else negated(test)
        term = if_true if if_false is nothing else if_false
    conditions = list(dict.fromkeys(part for each in conditions for part in _sides(each)))
    if combine in ("amax", "amin") or (combine == "sum" and node.type.kind == "int"):
        for axis in sorted(set(over) - axes_of([term, *positions_of(node).values()])):
            if count := _count(builder, axis, conditions):
                over = tuple(each for each in over if each != axis)
                conditions = [each for each in conditions if axis not in each.axes]
                conditions += conjuncts(apply("gt", count, 0))
                if combine == "sum":
                    term = apply("mul", term, convert(count, term.type))
    outside = [each for each in conditions if each.axes.isdisjoint(over) and not into]
    inside = [each for each in conditions if each not in outside]
    # Bounds save little on a short axis, and would keep vectors off the axes that they depend on.
    petty = [c for c in inside if ragged_axes(c) and bounded_axes(c) <= short]
    term = select(all_of(builder, petty), term, nothing)
    inside = [each for each in inside if each not in petty]
    if combine == "sum" and not into and all(is_worth_storing(arg, term) for arg in term.args):
        term = _product(term, over, inside) or term
    reduced = reduce(combine, term, over, all_of(builder, inside), positions_of(node))
    return select(all_of(builder, outside), reduced, nothing)


def _count(builder: Builder, axis: Axis, conditions: Iterable[Node]) -> Node | None:
    """At how many positions along `axis` they all hold, if that is known without a loop."""
    zero = builder.const(0, INT64)
    kept = Range(zero, convert(builder.size(axis), INT64))
    for condition in (each for each in conditions if axis in each.axes):
        if axis not in bounded_axes(condition):
            return None
        kept = narrow(kept, condition, axis)
    return length_of(kept)


def _sides(condition: Node) -> Iterator[Node]:
    """A window such as `abs(m - n) <= w` is two bounds."""
    distance = condition.args[0] if condition.op in ("lt", "le") else condition
    if distance.op == "abs" and distance.type.name == "int64":
        for side in (distance.args[0], apply("neg", distance.args[0])):
            yield apply(condition.op, side, condition.args[1])
    else:
        yield condition


def _product(term: Node, over: tuple[str, ...], mask: list[Node]) -> Node | None:
    """If each factor is used again along an axis of the other, so that registers can hold both."""
    if term.op != "mul" or term.type.kind != "float":
        return None
    a, b = term.args
    if not ((a.axes - b.axes).difference(over) and (b.axes - a.axes).difference(over)):
        return None
    larger, smaller = sorted((a, b), key=lambda factor: -len(factor.axes))
    masks: dict[Node, list[Node]] = {larger: [], smaller: []}
    ranges = group_ranges(mask, term)
    if ranges and not group_axis(ranges):
        return None
    for condition in (each for each in mask if each not in ranges):
        masks[next(factor for factor in masks if condition.axes <= factor.axes)].append(condition)
    factors = [_masked(factor, masks[factor]) for factor in (a, b)]
    return operation(PRODUCT, factors, term.type, (bool(masks[a]), bool(masks[b])))


def _masked(factor: Node, conditions: list[Node]) -> Node:
    """-0 marks what is left out, and adding 0 turns any other -0 into 0."""
    if not conditions:
        return factor
    kept = apply("add", factor, 0.0)
    return select(all_of(factor.builder, conditions), kept, -0.0)
