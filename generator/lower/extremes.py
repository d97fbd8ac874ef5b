"""Comparisons of positions that come too near the ends of int64 to become the bounds of loops.

Loops treat `arange(k) + start >= 0` as a range, which is wrong if the sum wraps around along `k`.
That cannot happen along a line on which any one value stays clear of the ends, so a call is refused
only for a value that an output depends on.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import permutations, product

from ..ir.affine import CLEARANCE_BITS, LINEAR
from ..ir.arrays import conjuncts, reduce
from ..ir.dim import MAX_POSITIONS
from ..ir.dtypes import BOOL, FLOAT64
from ..ir.elementwise import apply, convert
from ..ir.guards import OPPOSITES
from ..ir.nodes import (
    ARANGE,
    CONST,
    CONVERT,
    READ,
    SELECT,
    SUBSCRIPT,
    Axis,
    Node,
    axes_of,
    reachable,
)

EXTREME = (
    "a sum with 'arange' that is compared comes within 2**60 of the limits of int64; clip its terms"
)

_CLEAR = 2.0**63 - 2 * 2.0**CLEARANCE_BITS  # with room for the rounding of a bound
_NARROW = 2.0**32  # a bound of data up to this is not worth a search for a better one
# In each argument, so that they are least and greatest at the ends of their arguments' ranges.
_MONOTONIC: dict[str, Callable[..., int]] = {"min": min, "max": max}
_MONOTONIC |= {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}


class Extremes:
    """`sides` has the comparisons that `roots` need checked, each with those of its arguments."""

    def __init__(self, roots: Collection[Node], axes: Iterable[Axis]) -> None:
        nodes = reachable(roots)
        self._sizes = axes_of(nodes).union(axes)
        self._ranges: dict[Node, tuple[int, int]] = {}  # the least and greatest in any call
        self._moving: dict[Node, frozenset[Axis]] = {}  # the axes in which it may be affine
        self._data: dict[Node, frozenset[Axis]] = {}  # those in which it cannot be
        for node in nodes:
            self._moving[node], self._data[node] = self._along(node)
        self.sides: dict[Node, set[int]] = {}
        alone = (arg for node in nodes if node.op != "and" for arg in node.args)
        for condition in dict.fromkeys(n for n in (*roots, *alone) if n.type is BOOL):
            tests = [test for test in conjuncts(condition) if self._compares_integers(test)]
            for test, place in set(self._large(tests)).difference(self._enclosed(tests)):
                self.sides.setdefault(test, set()).add(place)

    def test(self, side: Node) -> Node:
        """Where `side` is extreme. It is no comparison of positions itself."""
        top, most = apply("rshift", side, CLEARANCE_BITS), 2 ** (63 - CLEARANCE_BITS)
        return apply("or", *(apply("eq", top, end) for end in (-most, most - 1)))

    def suspicion(self, side: Node) -> Node:
        """Whether it may be anywhere, from the sizes and the greatest of each of its terms."""
        builder = side.builder
        moving: set[Node] = set()
        for node in reachable([side]):
            is_carried = _terms(node) and not moving.isdisjoint(node.args)
            moving.update([node] if node.op == ARANGE or is_carried else [])

        def is_leaf(node: Node) -> bool:
            return node not in moving or (node.op == SUBSCRIPT and node.args[0] not in moving)

        bounds: dict[Node, Node] = {}
        for node in reachable([side], is_leaf):
            if node.op == ARANGE:
                bound = convert(builder.size(node.value), FLOAT64)
            elif node.axes and is_leaf(node) and self._most(node) <= _NARROW:
                bound = builder.const(self._most(node), FLOAT64)
            elif is_leaf(node):
                size = apply("abs", convert(node, FLOAT64))
                bound = reduce("amax", size, node.axes) if node.axes else size
            else:
                bound, *other = (bounds[term] for term in _terms(node))
                bound = (
                    apply("mul" if node.op == "mul" else "add", bound, *other) if other else bound
                )
            bounds[node] = bound
        return apply("ge", bounds[side], _CLEAR)

    def _most(self, integer: Node) -> int:
        """Its greatest magnitude in any call."""
        ranges = self._ranges
        for node in reachable([integer], lambda node: node in ranges or not _terms(node)):
            if node not in ranges:
                least, greatest = (0, 1) if node.type is BOOL else node.type.limits
                low, high = self._range(node) or (least, greatest)
                ranges[node] = (
                    (low, high) if least <= low and high <= greatest else (least, greatest)
                )
        return max(map(abs, ranges[integer]))

    def _range(self, node: Node) -> tuple[int, int] | None:
        """If it does not wrap around."""
        if node.op == CONST:
            return node.value, node.value
        if node.op == ARANGE or (node.op == READ and node.value in self._sizes):
            return 0, MAX_POSITIONS
        if not (terms := [self._ranges[term] for term in _terms(node)]):
            return None
        ends = [end for term in terms for end in term]
        if node.op in _MONOTONIC:
            ends = [_MONOTONIC[node.op](*corner) for corner in product(*terms)]
        elif node.op in ("abs", "floordiv", "mod"):
            ends += [-end for end in ends]
        return min(ends), max(ends)

    def _along(self, node: Node) -> tuple[frozenset[Axis], frozenset[Axis]]:
        none = frozenset[Axis]()
        if node.op == ARANGE or (node.op == SUBSCRIPT and self._moving[node.args[0]]):
            return node.axes, none
        if node.op not in (*LINEAR, "abs") or not _terms(node):
            return none, node.axes if node.op == READ else none
        return _union(self._moving, node.args), _union(self._data, node.args)

    def _compares_integers(self, test: Node) -> bool:
        return test.op in OPPOSITES and test.args[0].type.name == "int64"

    def _large(self, tests: Iterable[Node]) -> Iterator[tuple[Node, int]]:
        for test in tests:
            for place, other in permutations(range(2)):
                side = test.args[place]
                if not self._moving[side] - self._data[side] or self._most(side) < _CLEAR:
                    continue
                # Whether it wraps around or not, it equals no small number.
                if test.op not in ("eq", "ne") or self._most(test.args[other]) >= _CLEAR:
                    yield test, place

    def _enclosed(self, tests: Iterable[Node]) -> Iterator[tuple[Node, int]]:
        """As in `0 <= e < n`, which fails at both ends alike."""
        limits: dict[Node, dict[tuple[Node, int], bool]] = {}
        for test in (test for test in tests if test.op not in ("eq", "ne")):
            for place, other in permutations(range(2)):
                limit = test.args[other]
                if not limit.axes and self._most(limit) < _CLEAR:
                    is_upper = (test.op in ("lt", "le")) == (place == 0)
                    limits.setdefault(test.args[place], {})[test, place] = is_upper
        return (side for each in limits.values() if len({*each.values()}) == 2 for side in each)


def _terms(node: Node) -> tuple[Node, ...]:
    """Those whose magnitudes, added or else multiplied, bound that of an integer."""
    if node.op == CONVERT:
        is_widened = node.type.name == "int64" and node.args[0].type.kind != "float"
        return node.args if is_widened else ()
    if node.type.name != "int64":
        return ()
    if node.op in (*LINEAR, "abs", "min", "max"):
        return node.args
    first, rest = node.args[:1], node.args[1:]
    return {"floordiv": first, SUBSCRIPT: first, "mod": rest, SELECT: rest}.get(node.op, ())


def _union(axes: Mapping[Node, frozenset[Axis]], nodes: Iterable[Node]) -> frozenset[Axis]:
    return frozenset().union(*(axes[node] for node in nodes))
