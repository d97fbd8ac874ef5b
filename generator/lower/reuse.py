"""What a backward kernel reads from the forward op's outputs, and does not compute again."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, permutations

from ..ir.affine import minus, plus
from ..ir.arrays import conjuncts, in_range, reduce, state, subscript, substitute
from ..ir.dtypes import BOOL
from ..ir.elementwise import apply, select
from ..ir.nodes import AFTER, BEFORE, CONST, REDUCE, SCAN, Node, reachable
from ..ir.primitives import cost_of

_WORTH_READING = 4  # an output that costs less is computed again, not read from memory


def reusing(
    roots: Sequence[Node], outputs: Mapping[Node, Node], written: Collection[Node]
) -> list[Node]:
    """`outputs` has the read of each result that is stored whole.

    The roots that the spec has `written` read the outputs that they name, except to find ties.
    """
    forward = set(reachable(outputs))

    def shortened(node: Node) -> Node:
        if node in forward:
            return node
        return _share(node, forward) or _through_sum(node, outputs) or node

    own = [root not in written for root in roots]
    roots = substitute(roots, {}, shortened)
    derived = set(reachable(compress(roots, own)))
    nodes = reachable(roots)
    delicate = (n for n in nodes if (n in derived or n.op in ("eq", "ne")) and _magnifies(n))
    exact = set(reachable(arg for node in delicate for arg in node.args))
    saved = {
        result: read
        for result, read in outputs.items()
        if (result not in exact or result.type.kind != "float") and _cost(result) >= _WORTH_READING
    }
    for scan in (node for node in nodes if node.op == SCAN):
        earlier = _earlier_states(scan, saved)
        saved |= earlier if exact.isdisjoint(earlier) else {}
    return substitute(roots, saved)


def _magnifies(node: Node) -> bool:
    """Whether it may turn the rounding of a stored 16-bit output into a large error.

    A rounded maximum, for one, would miss the element that it equals.
    """
    if not node.args or node.args[0].type.kind != "float":
        return False
    if node.type is BOOL:
        return all(arg.op != CONST for arg in node.args)
    return node.type.kind == "int" or node.op in ("exp", "floor", "ceil", "round", "floordiv")


def _cost(node: Node) -> int:
    nodes = (each for each in reachable([node]) if each.args)
    return sum(cost_of(each.op) if each.is_elementwise else _WORTH_READING for each in nodes)


def _earlier_states(scan: Node, saved: Mapping[Node, Node]) -> dict[Node, Node]:
    """A scan need not run again if its outputs hold all its states, one step later."""
    axis, is_reversed, carries = scan.value
    afters = [state(AFTER, scan, k) for k in range(len(carries))]
    if not all(after in saved for after in afters):
        return {}
    earlier = (plus if is_reversed else minus)(scan.builder.arange(axis), 1)
    exists = in_range(earlier, axis)
    return {
        state(BEFORE, scan, k): select(
            exists, subscript(saved[after], {axis: earlier}), scan.args[k]
        )
        for k, after in enumerate(afters)
    }


def _share(node: Node, forward: Collection[Node]) -> Node | None:
    """`g / total * exp(e - shift)` is `g * exp(e - logsumexp(e))`, if the forward has that."""
    if node.op != "mul" or [arg.op for arg in node.args] != ["div", "exp"]:
        return None
    (gradient, total), (power,) = (arg.args for arg in node.args)
    if power.op != "sub":
        return None
    logarithm = apply("add", apply("log", total), power.args[1])
    share = apply("exp", apply("sub", power.args[0], logarithm))
    return apply("mul", gradient, share) if share in forward else None


def _through_sum(node: Node, outputs: Collection[Node]) -> Node | None:
    """`sum(sum(g * v, e) * p, n)` is `sum(g * y, e)`, if `y = sum(p * v, n)` is an output."""
    if not _is_plain_sum(node):
        return None
    term, divisor = node.args[0], node.builder.const(1)
    if term.op == "div" and term.args[1].axes.isdisjoint(node.value.over):
        term, divisor = term.args
    for inner, p in _factors(term):
        if inner.op == "neg":
            inner, scale = inner.args[0], apply("neg", divisor)
        else:
            scale = divisor
        if not _is_plain_sum(inner) or not inner.args[1].is_const(True):
            continue
        for g, v in _factors(inner.args[0]):
            is_apart = g.axes.isdisjoint(node.value.over) and p.axes.isdisjoint(inner.value.over)
            for y in filter(_is_plain_sum, outputs if is_apart else ()):
                same_mask = conjuncts(y.args[1]) == conjuncts(node.args[1])
                if y.value == node.value and same_mask and (p, v) in _factors(y.args[0]):
                    dot = reduce("sum", apply("mul", g, y), inner.value.over)
                    return apply("div", dot, scale)
    return None


def _is_plain_sum(node: Node) -> bool:
    return node.op == REDUCE and node.value.combine == "sum" and not node.value.into


def _factors(node: Node) -> Iterator[tuple[Node, ...]]:
    return permutations(node.args if node.op == "mul" else (), 2)
