"""Making the nodes that reach across positions: reductions, subscripts, sorts and scans."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from functools import reduce as fold

from .dtypes import BOOL, DTYPES, INT64, DType
from .elementwise import apply, convert, select
from .nodes import (
    AFTER,
    ARGSORT,
    BEFORE,
    CARRY,
    CONVERT,
    LAST,
    REDUCE,
    SCAN,
    SELECT,
    STATES,
    SUBSCRIPT,
    Axis,
    Builder,
    Combine,
    Node,
    Reduction,
    Scan,
    Sort,
    axes_of,
    in_order,
    operation,
    reachable,
)
from .primitives import PRIMITIVES, ROUNDINGS, Typing

_Change = Callable[[Node], Node]


def reduce(
    combine: Combine,
    term: Node,
    over: Iterable[Axis],
    mask: Node | None = None,
    into: Mapping[Axis, Node] | None = None,
) -> Node:
    """Its type is the term's. A sum or a product takes a float or a 64-bit integer."""
    mask = mask or term.builder.const(True)
    into = dict(sorted((into or {}).items()))
    value = Reduction(combine, tuple(sorted(set(over))), tuple(into))
    if not value.over and not into:
        return select(mask, term, identity(combine, term))
    args = (term, mask, *(convert(position, INT64) for position in into.values()))
    axes = axes_of(args).difference(value.over).union(into)
    return term.builder.node(REDUCE, args, term.type, value, axes)


def identity(combine: Combine, term: Node) -> Node:
    """What a reduction gives that has no such terms."""
    builder, dtype = term.builder, term.type
    if combine in ("sum", "prod"):
        return builder.const(int(combine == "prod"), dtype)
    infinite = (-float("inf"), float("inf"))
    ends = (False, True) if dtype is BOOL else dtype.limits if dtype.kind == "int" else infinite
    return builder.const(ends[combine == "amin"], dtype)


def subscript(source: Node, positions: Mapping[Axis, Node]) -> Node:
    """The source may lack these axes. A position out of range gives some value, and no crash."""
    axes = tuple(sorted(positions))
    indices = [convert(positions[axis], INT64) for axis in axes]
    kept = source.axes.difference(axes) | axes_of(indices)
    return source.builder.node(SUBSCRIPT, (source, *indices), source.type, axes, kept)


def positions_of(node: Node) -> dict[Axis, Node]:
    """Where a subscript reads, or where a reduction sends its terms."""
    if node.op == SUBSCRIPT:
        return dict(zip(node.value, node.args[1:], strict=True))
    return dict(zip(node.value.into, node.args[2:], strict=True))


def argsort(keys: Node, axis: Axis, result: Axis | None = None) -> Node:
    sort = Sort(axis, result or axis)
    return keys.builder.node(ARGSORT, (keys,), INT64, sort, keys.axes - {axis} | {sort.result})


def uniform(seed: Node, axes: Sequence[Axis]) -> Node:
    """Each position in turn is encrypted with the key so far, and gives the next key.

    The result has 24 bits, so it is the same number, and below 1, in float32 and in float64.
    """
    key = convert(seed, INT64)
    for position in [seed.builder.arange(axis) for axis in axes] or [seed.builder.const(0)]:
        key = apply("philox", key, position)
    bits = apply("bitand", convert(key, DTYPES["int32"]), 2**24 - 1)
    return apply("mul", bits, 2.0**-24)


def carry(builder: Builder, dtype: DType, axes: Iterable[Axis]) -> Node:
    """A new state. Its `axes` are that of its scan, and all of its start and its next value."""
    return builder.node(CARRY, (), dtype, builder.count, axes)


def scan(loop: Scan, starts: Sequence[Node], nexts: Sequence[Node]) -> Node:
    """No start has the axis of the loop."""
    args = (
        convert(node, state.type)
        for nodes in (starts, nexts)
        for node, state in zip(nodes, loop.carries, strict=True)
    )
    return starts[0].builder.node(SCAN, tuple(args), BOOL, loop, axes_of(loop.carries))


def state(when: str, of: Node, number: int) -> Node:
    """A state of the scan `of`. `when` is BEFORE, AFTER or LAST."""
    held = of.value.carries[number]
    axes = held.axes - {of.value.axis} if when == LAST else held.axes
    return of.builder.node(when, (of,), held.type, number, axes)


def sequences(of: Node, inside: Sequence[Node]) -> list[Node]:
    """Values of the body of the scan `of`, as they are seen outside it: one for each step."""
    carries = of.value.carries
    known = {held: state(BEFORE, of, k) for k, held in enumerate(carries)}
    for k, (held, after) in enumerate(zip(carries, of.args[len(carries) :], strict=True)):
        if after.axes == held.axes and not after.carries.isdisjoint(carries):
            known.setdefault(after, state(AFTER, of, k))
    return _without_carries(inside, known)


def _without_carries(roots: Sequence[Node], known: dict[Node, Node]) -> list[Node]:
    """Leaves the body of the scan itself alone, to which `roots` may lead through its states."""
    carries = frozenset(node for node in known if node.op == CARRY)

    def is_outside(node: Node) -> bool:
        return node.carries.isdisjoint(carries)

    outside = filter(is_outside, reachable(roots, is_outside))
    return substitute(roots, {node: node for node in outside} | known)


def substitute(
    roots: Collection[Node], known: Mapping[Node, Node], change: _Change = lambda node: node
) -> list[Node]:
    """`roots`, with each key of `known` replaced by its value, which has no further axes."""
    twins = rewrite(roots, change, known)
    return [twins[root] for root in roots]


def rewrite(
    roots: Iterable[Node], change: _Change, known: Mapping[Node, Node] | None = None
) -> dict[Node, Node]:
    """The twin of each node that `roots` need: `change` of that node on its arguments' twins."""
    twins = dict(known or {})
    for node in reachable(roots, twins.__contains__):
        if node not in twins:
            twin = twins[node] = change(rebuild(node, [twins[arg] for arg in node.args]))
            if twin.index > node.index:
                node.builder.origin.setdefault(twin, node)
    return twins


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same types."""
    if tuple(args) == node.args:
        return node
    if node.op == REDUCE:
        into = dict(zip(node.value.into, args[2:], strict=True))
        return reduce(node.value.combine, args[0], node.value.over, args[1], into)
    if node.op == SUBSCRIPT:
        return subscript(args[0], dict(zip(node.value, args[1:], strict=True)))
    if node.op == ARGSORT:
        return argsort(args[0], *node.value)
    if node.op == SCAN:
        fresh = {old: carry(node.builder, old.type, old.axes) for old in node.value.carries}
        node.builder.origin.update((new, old) for old, new in fresh.items())
        nexts = _without_carries(args[len(fresh) :], fresh)
        loop = node.value._replace(carries=tuple(fresh.values()))
        return scan(loop, args[: len(fresh)], nexts)
    if node.op in STATES:
        return state(node.op, args[0], node.value)
    if node.op == SELECT:
        return select(*args)
    if node.op == CONVERT:
        return convert(args[0], node.type)
    if node.op in ROUNDINGS or node.op not in PRIMITIVES or node.op == "same_text" or node.value:
        return operation(node.op, args, node.type, node.value)
    return convert(apply(node.op, *args), node.type)


def compares_floats(node: Node) -> bool:
    is_comparison = node.op in PRIMITIVES and PRIMITIVES[node.op].typing is Typing.COMPARISON
    return is_comparison and node.args[0].type.kind == "float"


def unused_axis(axis: Axis, taken: frozenset[Axis]) -> Axis:
    """An axis of the same size."""
    while axis in taken:
        axis += "'"
    return axis


def conjuncts(mask: Node) -> list[Node]:
    """The conditions that must all hold for `mask` to."""
    parts = reachable([mask], lambda node: node.op != "and")
    return [part for part in parts if part.op != "and" and not part.is_const(True)]


def all_of(builder: Builder, conditions: Iterable[Node]) -> Node:
    return fold(partial(apply, "and"), in_order(conditions), builder.const(True))


def any_of(builder: Builder, conditions: Iterable[Node]) -> Node:
    return fold(partial(apply, "or"), conditions, builder.const(False))


def in_range(position: Node, axis: Axis) -> Node:
    low = apply("ge", position, 0)
    return apply("and", low, apply("lt", position, position.builder.size(axis)))
