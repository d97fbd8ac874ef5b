"""Positions that are affine in an axis, as `2 * arange(t) - 1` is in `t`."""

from __future__ import annotations

from typing import NamedTuple

from .dtypes import INT64
from .elementwise import apply, convert
from .nodes import ARANGE, CONST, CONVERT, Axis, Node, reachable

LINEAR = ("add", "sub", "neg", "mul", CONVERT)

# A position that is 2 ** CLEARANCE_BITS clear of the ends of int64 cannot reach one by small steps.
CLEARANCE_BITS = 60
SMALL_STEP = 2**11  # OW_SMALL_STEP


class Affine(NamedTuple):
    """`step * arange(axis) + offset`. Neither has the axis."""

    step: Node
    offset: Node


def affine(node: Node, axis: Axis) -> Affine | None:
    """None unless `node` is an int64 of that form."""
    zero, one = node.builder.const(0, INT64), node.builder.const(1, INT64)
    forms: dict[Node, Affine] = {}
    for each in reachable([node], lambda n: axis not in n.axes or n.op not in LINEAR):
        if each.type.name != "int64":
            return None
        if axis not in each.axes:
            forms[each] = Affine(zero, convert(each, INT64))
        elif each.op == ARANGE:
            forms[each] = Affine(one, zero)
        elif each.op not in LINEAR:
            return None
        elif each.op == "mul":
            varying, fixed = sorted(each.args, key=lambda arg: axis not in arg.axes)
            if axis in fixed.axes:
                return None
            forms[each] = Affine(*(times(part, fixed) for part in forms[varying]))
        else:
            a = forms[each.args[0]] if len(each.args) == 2 else Affine(zero, zero)
            combine = minus if each.op in ("sub", "neg") else plus
            b = forms[each.args[-1]]
            forms[each] = Affine(*(combine(*pair) for pair in zip(a, b, strict=True)))
    return forms[node]


def is_small(step: Node) -> bool:
    return step.op == CONST and abs(step.value) <= SMALL_STEP


def plus(a: Node, b: Node | int) -> Node:
    b = b if isinstance(b, Node) else a.builder.const(b, INT64)
    if b.op == "neg":
        return minus(a, b.args[0])
    return b if a.is_const(0) else a if b.is_const(0) else apply("add", a, b)


def minus(a: Node, b: Node | int) -> Node:
    b = b if isinstance(b, Node) else a.builder.const(b, INT64)
    if a is b:
        return a.builder.const(0, INT64)
    if a.is_const(0):
        return apply("neg", b)
    return a if b.is_const(0) else apply("sub", a, b)


def times(a: Node, b: Node) -> Node:
    return a if a.is_const(0) else b if b.is_const(0) else apply("mul", a, b)
