"""Each argument's share in the gradient of an element-wise operation or a reduction."""

from __future__ import annotations

from collections.abc import Container, Iterator

from .arrays import in_range, positions_of, reduce
from .elementwise import apply, convert, select
from .formulas import formula
from .guards import Term, negated, widened
from .nodes import CONVERT, REDUCE, SELECT, Combine, Invalid, Node, axes_of
from .primitives import PRIMITIVES
from .scatters import term_at
from .subscripts import Tensors, at

# The product of the other factors. Those that are zero come in by their number `n`, their sum `s`
# and the sum of their squares, which are 0 too, but make the next two orders right.
_OF_PRODUCT = (
    "g * (product / factor)"
    " * (1 if n == 0 else s if n == 1 else (s * s - squares) / 2 if n == 2 else 0)"
)


def shares(
    node: Node, term: Term, wanted: Container[Node], tensors: Tensors
) -> Iterator[tuple[Node, Term]]:
    """`term` is the gradient of `node`."""
    if node.op == CONVERT:
        yield node.args[0], term
    elif node.op == SELECT:
        condition, if_true, if_false = node.args
        yield if_true, term.where(widened(condition, if_true))
        yield if_false, term.where(*negated(condition))
    elif node.op == REDUCE:
        yield node.args[0], _of_element(node, term, tensors)
    else:
        yield from _by_formulas(node, term, wanted)


def _by_formulas(node: Node, term: Term, wanted: Container[Node]) -> Iterator[tuple[Node, Term]]:
    names = {**dict(zip("ab", node.args, strict=False)), "r": node, "g": term.value}
    slopes = PRIMITIVES[node.op].derivatives
    if node.op == "mul" and node.args[0] is node.args[1]:
        slopes = ("(g + g) * a", "0")  # one product, which a sum can fuse
    for arg, slope in zip(node.args, slopes, strict=True):
        if arg in wanted:
            try:
                share = term._replace(value=formula(slope, names))
            except Invalid as error:
                raise Invalid(f"the slope of '{node.op}' {error}") from None
            if share.value.op == SELECT and share.value.args[1].is_const(0):
                condition, _, value = share.value.args
                share = term._replace(value=value).where(*negated(condition))
            if not share.value.is_const(0):
                yield arg, share


def _of_element(node: Node, term: Term, tensors: Tensors) -> Term:
    (element, mask), into = node.args[:2], positions_of(node)
    combine, over, _ = node.value

    def reduced(combine: Combine, value: Node) -> Node:
        """For each element, the result that it is part of."""
        return at(reduce(combine, value, over, mask, into), into, tensors)

    term = term_at(term, into, tensors)
    term = term._replace(axes=term.axes | axes_of(node.args) | set(over))
    term = term.where(widened(mask, element))
    term = term.where(*(in_range(position, axis) for axis, position in into.items()))
    if combine == "sum":
        return term
    if combine != "prod":
        is_tied = apply("eq", element, reduced(combine, element))
        ties = reduced("sum", convert(is_tied, node.type))
        return term._replace(value=apply("div", term.value, ties)).where(is_tied)
    is_zero = apply("eq", element, 0)
    factor = select(is_zero, 1, element)
    zero = select(is_zero, element, 0)
    own = {"n": convert(is_zero, node.type), "s": zero}
    own["squares"] = apply("mul", zero, zero)
    names = {name: apply("sub", reduced("sum", each), each) for name, each in own.items()}
    names |= {"g": term.value, "product": reduced("prod", factor), "factor": factor}
    return term._replace(value=formula(_OF_PRODUCT, names))
