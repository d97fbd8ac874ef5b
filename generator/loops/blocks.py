"""Reductions in blocks of lanes that stay in registers. A block has a fixed width, and no cuts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.affine import minus, plus, times
from ..ir.arrays import axes_of
from ..ir.dtypes import FLOAT32, INT64
from ..ir.nodes import Axis, Node, reachable
from ..ir.primitives import cost_of
from .masks import Range, length_of, narrow
from .memory import variable
from .nest import LOAD, PEEK, ROUNDS, Assign, Body, Loop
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


def whole_blocks(loops: Loops, part: Range, width: int) -> Node:
    """Where the last block of `part` ends."""
    builder = loops.builder
    length = minus(builder, part.end, part.begin)
    return minus(builder, part.end, builder.apply("mod", length, builder.const(width, INT64)))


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
    one, two = builder.const(1, INT64), builder.const(2, INT64)
    middle = plus(builder, lanes.begin, builder.apply("floordiv", length_of(builder, lanes), two))
    found = Range(variable(builder, "inner"), variable(builder, "inner_end")) if searched else lanes
    kept = found
    if cuts:
        past = plus(builder, middle, one)
        behind = loops.elements.run_length(
            minus(builder, past, lanes.begin), middle, is_reversed=True
        )
        ahead = loops.elements.run_length(minus(builder, lanes.end, middle), middle)
        begin = builder.apply("max", kept.begin, minus(builder, past, behind))
        kept = Range(begin, builder.apply("min", kept.end, plus(builder, middle, ahead)))
    for condition in moving:
        kept = narrow(builder, kept, condition, vector)
    search: Body = ()
    if searched:
        search = tuple(Assign(*pair, "replace") for pair in zip(found, kept, strict=True))
        for axis in reversed(searched):
            search = (Loop(builder.arange(axis), *loops.ranges[axis], search),)
        search, kept = (*map(Assign, found, lanes), *search), found
    is_long = builder.apply("ge", length_of(builder, kept), builder.const(NARROW, INT64))
    fits = builder.apply("and", is_long, _has_few_terms(loops, reduced))
    return search, Range(*(builder.select(fits, end, lanes.begin) for end in kept))


def _has_few_terms(loops: Loops, reduced: Iterable[Axis]) -> Node:
    """Then a sum needs no more precision, and its rows of terms are few enough to follow at once."""
    builder = loops.builder
    rounds = builder.const(1, INT64)
    for axis in reduced:
        is_known = axes_of(loops.bounds[axis]).intersection(reduced) <= {axis}
        length = length_of(builder, loops.range(axis) if is_known else loops.ranges[axis])
        rounds = times(builder, rounds, length)
    return builder.apply("le", rounds, builder.const(ROUNDS, INT64))
