"""Conditions on positions, such as `start <= arange(k)`, as the bounds of loops."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..ir.affine import Affine, affine, is_small, minus, plus
from ..ir.dtypes import INT64
from ..ir.elementwise import apply, select
from ..ir.guards import OPPOSITES
from ..ir.nodes import ARANGE, CONST, Axis, Node, operation, reachable
from .nest import GAP

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Range(NamedTuple):
    begin: Node
    end: Node


class Comparison(NamedTuple):
    """`step * arange(axis) <op> limit`, for some axis, unless `limit` has wrapped around."""

    step: Node
    op: str
    limit: Node
    sides: tuple[Affine, Affine]


@lru_cache(4096)  # each of many `elif`s has all the conditions before it
def comparison(condition: Node, axis: Axis) -> Comparison | None:
    """None unless `condition` compares integers that are affine in `axis`."""
    op, test = condition.op, condition
    if op == "not":
        test = condition.args[0]
        op = OPPOSITES.get(test.op, op)
    if op not in _MIRRORED or axis not in test.axes:
        return None
    a, b = (affine(side, axis) for side in test.args)
    if a is None or b is None:
        return None
    steps = (a.step, b.step)
    if not any(step.is_const(0) for step in steps) and not all(map(is_small, steps)):
        return None  # both may wrap around, however little they differ
    if a.step.is_const(0):
        a, b, op = b, a, _MIRRORED[op]
    step, limit = minus(a.step, b.step), minus(b.offset, a.offset)
    return Comparison(step, op, limit, (a, b))


def bounded_axes(condition: Node) -> set[Axis]:
    """The axes for which `narrow` can stand in for `condition`."""
    found = ((axis, comparison(condition, axis)) for axis in sorted(condition.axes))
    return {axis for axis, test in found if test and test.op != "ne" and _is_unit(test.step)}


def ragged_axes(condition: Node) -> set[Axis]:
    """The axes along which the bounds that `condition` sets are data, as `bags` is in `start`."""
    if not bounded_axes(condition):
        return set()
    return {axis for axis in sorted(condition.axes) if not comparison(condition, axis)}


def ragged_bounds(conditions: Iterable[Node]) -> tuple[set[Axis], set[Axis]]:
    """The axes whose bounds are data, and the axes of that data."""
    bounded: set[Axis] = set()
    bounding: set[Axis] = set()
    for condition in conditions:
        if axes := ragged_axes(condition):
            bounded |= bounded_axes(condition)
            bounding |= axes
    return bounded, bounding


def is_rare(condition: Node) -> bool:
    """Whether it holds only where two floats are equal, as at a maximum."""
    parts = reachable([condition], lambda node: node.op != "or")
    return all(
        part.op == "eq" and all(arg.type.kind == "float" and arg.axes for arg in part.args)
        for part in parts
        if part.op != "or"
    )


def narrow(whole: Range, condition: Node, axis: Axis) -> Range:
    """The part of `whole` where `condition` holds. It is empty if it ends before it begins."""
    test = comparison(condition, axis)
    assert test
    op, (a, b) = test.op, test.sides
    if test.step.is_const(-1):
        op, a, b = _MIRRORED[op], b, a
    limit, (begin, end) = _gap(b.offset, a.offset), whole
    one = whole.begin.builder.const(1, INT64)
    # Clamped first, since data may hold the greatest integer, and an earlier bound the least.
    last = (_gap if end.op == "min" else minus)(end, one)
    past = plus(apply("min", limit, last), one)
    if op in ("ge", "gt", "eq"):
        begin = apply("max", begin, past if op == "gt" else limit)
    if op in ("le", "lt", "eq"):
        end = apply("min", end, limit) if op == "lt" else past
    return Range(begin, end)


def length_of(kept: Range) -> Node:
    """0 if it ends before it begins."""
    length = minus(kept.end, kept.begin)
    return select(apply("lt", *kept), length, kept.begin.builder.const(0, INT64))


def _gap(a: Node, b: Node) -> Node:
    """`a - b`, which does not wrap around even for a window of the greatest width."""
    is_near = all(
        abs(node.value) < 2**16 if node.op == CONST else node.op in (ARANGE, "add", "sub", "neg")
        for node in reachable([a, b])
    )
    if is_near or a is b or b.is_const(0):
        return minus(a, b)
    return operation(GAP, (a, b), INT64)


def turning_points(test: Comparison) -> list[Affine]:
    """Forms whose signs decide `test`: it changes only where one reaches 0, or drops below it."""
    reached = apply("neg", test.limit)
    passed = minus(reached, 1)
    offsets = {"lt": [reached], "ge": [reached], "le": [passed], "gt": [passed]}
    return [Affine(test.step, offset) for offset in offsets.get(test.op, [reached, passed])]


def _is_unit(step: Node) -> bool:
    return step.op == CONST and abs(step.value) == 1
