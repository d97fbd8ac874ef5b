"""The ops that would tell a worker's batch from a part of the whole, changed so that they cannot."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ops import Ops
from ..core import Graph, Operand, Operation, Output
from ..core.dtypes import Array
from . import op_facts
from .batches import BatchFlow
from .examples import Kind, Rows, unsplittable
from .schedule import Rewrite


class Rewrites:
    """Each worker draws random numbers for the whole batch, and keeps those of its own rows."""

    def __init__(self, flow: BatchFlow, nodes: Sequence[Operation]) -> None:
        self.by_node: dict[Operation, Rewrite] = {}
        self._counts: dict[Rows, Output[Any]] = {}  # a feed of the rows before, own and after
        self._tf = Ops.create(Graph())
        # The gradient of a dropout is another, with the same rate and seed.
        layouts: dict[tuple[Output[Any], ...], tuple[int, int, Rows] | None] = {}
        for node in nodes:
            if node.op_def.is_builtin("Squeeze") and flow.kind(node.output(0)) is Kind.EXAMPLES:
                attrs = op_facts.explicit_attrs(node, flow[node.inputs[0]])
                self.by_node[node] = Rewrite(node.inputs, attrs)
            elif node.op_def.is_builtin(*op_facts.DRAWS):
                result, key, own = flow[node.output(0)], node.inputs[1:], None
                if result.kind is Kind.EXAMPLES:
                    own = (result.rank, result.axis, result.length.source)
                layout = layouts.setdefault(key, own)
                if layout != own and result.kind in (Kind.FIXED, Kind.EXAMPLES):
                    raise unsplittable(f"{node.name!r} shares its seed with draws of another shape")
                if layout:
                    self._draw_for_all(node, *layout)

    def _draw_for_all(self, node: Operation, rank: int, axis: int, rows: Rows) -> None:
        if rows not in self._counts:
            self._counts[rows] = self._tf.placeholder("int64", [3]).as_output()
        around = partial(_own_draws, np.arange(rank) == axis)
        self.by_node[node] = Rewrite([self._counts[rows], *node.inputs], None, around)

    @property
    def feeds(self) -> list[Output[Any]]:
        return list(self._counts.values())

    def values(self, batches: Sequence[Mapping[Output[Any], Array]]) -> list[list[Array]]:
        """Those of `feeds`, for each worker."""
        counts = [[rows.among(batch) for batch in batches] for rows in self._counts]
        return [
            [np.array([sum(n[:at]), n[at], sum(n[at + 1 :])], np.int64) for n in counts]
            for at in range(len(batches))
        ]


def _own_draws(
    is_examples: Array,
    tf: Ops,
    draw: Callable[..., Operand[Any]],
    counts: Operand[Any],
    first: Operand[Any],
    *others: Operand[Any],
) -> Operand[Any]:
    takes_shape = first.dtype.kind == "i"
    sizes: Operand[Any]
    sizes = tf.dtypes.cast(first, "int64") if takes_shape else tf.shape(first, out_type="int64")
    earlier, own, later = tf.unstack(counts, 3).output
    length, rows = sizes * is_examples.astype(np.int64), tf.math.maximum(own, 1)
    margins: list[Operand[Any]] = [tf.math.floor_div(length * n, rows) for n in (earlier, later)]
    before, after = margins
    whole = before + sizes + after if takes_shape else tf.pad(first, tf.stack(margins, axis=1))
    return tf.slice(draw(whole, *others), before, sizes)
