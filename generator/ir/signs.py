"""Signs that are plain from the form of a float expression. It may still be NaN."""

from __future__ import annotations

from math import copysign, prod

from .nodes import CONST, CONVERT, REDUCE, SUBSCRIPT, Node

_DEEPEST = 8


def sign_of(node: Node, depth: int = _DEEPEST) -> int:
    """1 or -1, as its sign bit always is, and 0 if that is not known."""
    if node.type.kind != "float" or not depth:
        return 0
    if node.op == CONST:
        return int(copysign(1, node.value))
    if node.op in ("abs", "exp") or (node.op == "mul" and node.args[0] is node.args[1]):
        return 1
    if node.op in ("neg", "sqrt", CONVERT, SUBSCRIPT):
        return sign_of(node.args[0], depth - 1) * (-1 if node.op == "neg" else 1)
    if node.op in ("mul", "div"):
        return prod(sign_of(arg, depth - 1) for arg in node.args)
    is_sum = node.op == "add" or (node.op == REDUCE and node.value.combine == "sum")
    terms = node.args[: 1 if node.op == REDUCE else 2]
    return int(is_sum and all(sign_of(term, depth - 1) == 1 for term in terms))
