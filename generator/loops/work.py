"""What computing a value costs, which decides how many threads share it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..ir.nodes import ARGSORT, LEADING, Node
from ..ir.primitives import cost_of
from .masks import ragged_axes, ragged_bounds
from .memory import Memory, size
from .nest import Amount
from .rewrites import is_contraction
from .values import Value

# In additions within a vector loop.
_WORK_PER_ACCESS, _WORK_PER_PRODUCT, _WORK_PER_KEY = 4, 3, 1000


def work_of(memory: Memory, value: Value, needs: Iterable[Node]) -> Iterator[Amount]:
    node = value.node
    cost = sum(cost_of(n.op) for n in memory.values.inlined(node.args) if n.args and n.axes)
    cost += _WORK_PER_ACCESS * (1 + len(value.sources))
    cost = _WORK_PER_PRODUCT if is_contraction(node) else cost
    cost = _WORK_PER_KEY if node.op == ARGSORT else cost
    axes = value.space - ({node.value.result} - {node.value.axis} if node.op == ARGSORT else set())
    # Ragged ranges are taken to cover their axis once between them, and none to be empty.
    conditions = {*value.mask, *needs}
    ragged = [each for each in conditions if ragged_axes(each)]
    is_prefix = len(ragged) == 1 and ragged[0].op != "eq"
    bounded, bounding = ragged_bounds([] if is_prefix else ragged)
    for counted in dict.fromkeys([axes - (bounding - {LEADING}), axes - bounded]):
        ordered = memory.kernel.in_order(counted)
        yield Amount(cost, tuple(size(memory.builder, axis) for axis in ordered))
