"""The ops that would tell a worker's batch from a part of the whole, changed so that they cannot."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ops import Ops
from ..core import Graph, Operation, Output, Scope
from ..core.dtypes import Array
from .batches import Batch, BatchSizes, unsplittable
from .dependence import EXAMPLES, FIXED
from .examples import ExampleFlow
from .timetable import Rewrite

_Layout = tuple[int, int, Any]  # a rank, the examples' axis, and its length


class Rewrites:
    """Each worker draws random numbers for the whole batch, and keeps those of its own rows."""

    def __init__(self, flow: ExampleFlow, sizes: BatchSizes, nodes: Sequence[Operation]) -> None:
        self._sizes = sizes
        self.by_node: dict[Operation, Rewrite] = {}
        self.margins: dict[_Layout, Output[Any]] = {}  # feeds
        tf = Ops.create(Graph())
        # The gradient of a dropout is another, with the same rate and seed.
        layouts: dict[tuple[Output[Any], ...], _Layout | None] = {}
        for node in filter(lambda node: node.num_outputs == 1, nodes):
            y, names = flow[node.output(0)], [arg.name for arg in node.op_def.inputs]
            if y.is_squeezed and (source := node.op_def.facts.copies):
                shape = [-1 if axis == y.axis else n for axis, n in enumerate(y.shape)]
                self.by_node[node] = Rewrite(partial(_reshaped, names.index(source), shape))
            elif node.op_def.facts.draws:
                at = names.index(node.op_def.facts.draws)
                own = (len(y.shape), y.axis, y.length) if y.dependence is EXAMPLES else None
                layout = layouts.setdefault(node.inputs[:at] + node.inputs[at + 1 :], own)
                if own and layout and own[:2] == layout[:2]:
                    sizes.equate(node, own[2], layout[2])  # a tangent may be another feed
                elif layout != own and y.dependence in (FIXED, EXAMPLES):
                    raise unsplittable(f"{node.name!r} shares its seed with draws of another shape")
                if layout:
                    if layout not in self.margins:
                        self.margins[layout] = tf.placeholder("int64", [layout[0], 2]).as_output()
                    self.by_node[node] = Rewrite(partial(_own_draws, at), [self.margins[layout]])

    def values(self, batches: Sequence[Batch]) -> list[list[Array]]:
        """Those of `margins` for each worker: on each axis, the others' rows before and after."""
        values: list[list[Array]] = [[] for _ in batches]
        for rank, axis, length in self.margins:
            counts = [self._sizes.value(length, batch) for batch in batches]
            for at, own in enumerate(values):
                own.append(np.zeros((rank, 2), np.int64))
                own[-1][axis] = sum(counts[:at]), sum(counts[at + 1 :])
        return values


def _reshaped(
    at: int, shape: list[int], tf: Ops, _: Scope, node: Operation, inputs: Any
) -> Operation:
    return tf.reshape(inputs[at], shape).op


def _own_draws(
    at: int, tf: Ops, scope: Scope, node: Operation, inputs: Any, margins: Any
) -> Operation:
    own = inputs[at]
    takes_shape = own.dtype.kind == "i"
    sizes: Any = tf.dtypes.cast(own, "int64") if takes_shape else tf.shape(own, out_type="int64")
    sides: Any = tf.unstack(margins, 2, axis=1).output
    before, after = sides
    whole = before + sizes + after if takes_shape else tf.pad(own, margins)
    attrs = {attr.name: node.attrs[attr.name] for attr in node.op_def.explicit_attrs}
    drawn = scope.apply(node.op_def, [*inputs[:at], whole, *inputs[at + 1 :]], attrs)
    return tf.slice(drawn.output(0), before, sizes).op
