"""Reductions in blocks of lanes that stay in registers. A block has a fixed width, and no cuts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.affine import minus, plus, times
from ..ir.dtypes import FLOAT32, INT64
from ..ir.elementwise import apply, select
from ..ir.nodes import Axis, Node, axes_of, reachable
from ..ir.primitives import cost_of
from .masks import Range, length_of, narrow
from .memory import piece
from .nest import LOAD, PEEK, ROUNDS, Assign, Body
from .statements import Loops

WIDE, NARROW = 64, 16  # float32 lanes
FOLDED = 32  # lanes of one sum, as in ow_sum_fold_f32
_CHEAP = 12  # a costlier term hides the loads and stores of its lane


def is_cheap(term: Node, vector: Axis) -> bool:
    """Whether it is a little float32 math on neighbouring elements."""
    nodes = reachable([term], lambda node: vector not in node.axes or node.op in (LOAD, PEEK))
    varying = [node for node in nodes if vector in node.axes]
    cost = sum(cost_of(node.op) for node in varying)
    is_gathered = any(
        n.op == LOAD for n in reachable(varying) if vector in n.axes and n.type is not FLOAT32
    )
    return term.type is FLOAT32 and cost <= _CHEAP and not is_gathered


def whole_blocks(part: Range, width: int) -> Node:
    """Where the last block of `part` ends."""
    length = minus(part.end, part.begin)
    return minus(part.end, apply("mod", length, width))


def interior(
    loops: Loops, reduced: Sequence[Axis], lanes: Range, moving: Sequence[Node]
) -> tuple[Body, Range] | None:
    """The lanes that can go in blocks, and what finds them. They are none, or at least NARROW.

    They lie around the middle one, where no term is cut and the `moving` bounds all hold.
    """
    builder, vector, cuts = loops.builder, loops.axes[-1], loops.elements.cuts
    found_along = axes_of([*moving, *(part for cut in cuts for part in cut)])
    searched = [axis for axis in reduced if axis in found_along]
    if any(loops.bounds[axis] for axis in searched):
        return None
    middle = plus(lanes.begin, apply("floordiv", length_of(lanes), 2))
    found = piece(builder, "inner") if searched else lanes
    kept = found
    if cuts:
        past = plus(middle, 1)
        behind = loops.elements.run_length(minus(past, lanes.begin), middle, is_reversed=True)
        ahead = loops.elements.run_length(minus(lanes.end, middle), middle)
        begin = apply("max", kept.begin, minus(past, behind))
        kept = Range(begin, apply("min", kept.end, plus(middle, ahead)))
    for condition in moving:
        kept = narrow(kept, condition, vector)
    search: Body = ()
    if searched:
        search = tuple(Assign(*pair, "replace") for pair in zip(found, kept, strict=True))
        search, kept = (*map(Assign, found, lanes), *loops.tile.around(searched, search)), found
    is_long = apply("ge", length_of(kept), NARROW)
    fits = apply("and", is_long, _has_few_terms(loops, reduced))
    return search, Range(*(select(fits, end, lanes.begin) for end in kept))


def _has_few_terms(loops: Loops, reduced: Iterable[Axis]) -> Node:
    """Then a sum needs no more precision, and its rows of terms are few enough to follow at once."""
    rounds = loops.builder.const(1, INT64)
    for axis in reduced:
        is_known = axes_of(loops.bounds[axis]).intersection(reduced) <= {axis}
        length = length_of(loops.range(axis) if is_known else loops.ranges[axis])
        rounds = times(rounds, length)
    return apply("le", rounds, ROUNDS)
