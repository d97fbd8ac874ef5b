"""Follows the examples of a batch through a graph."""

from __future__ import annotations

from typing import Any

from ..core import Graph, Operand, Output, TensorInfo
from ..core.graph import info_of
from ..core.operation import intrinsic_kind
from ..transforms.autodiff.records import differentiations
from .batches import BatchSizes
from .dependence import EXAMPLES, FIXED, MIXED, Tracked, as_rows, results_of


class ExampleFlow(dict[Output[Any], Tracked]):
    """It covers the whole graph, since a run need not compute its loss."""

    def __init__(self, graph: Graph, sizes: BatchSizes) -> None:
        for feed, shape in sizes.shapes.items():
            info = TensorInfo(feed.dtype, shape)
            self[feed] = as_rows(info, sizes) if sizes.axes(shape) else Tracked(FIXED, info)
        differentiated = {
            gradient.as_output(): x
            for origin in differentiations(graph)
            for x, gradient in zip(origin.xs, origin.gradients, strict=True)
            if isinstance(gradient, Operand) and gradient.as_output() not in origin.seeds
        }
        for node in graph.operations:
            is_computed = not (node.op_def.is_update or intrinsic_kind(node.op_def))
            if is_computed and not self.keys().isdisjoint(node.inputs):
                results = results_of(node, [self[x] for x in node.inputs], sizes)
                for output, y in zip(node.outputs, results, strict=True):
                    x = self[differentiated.get(output, output)]
                    if (y.dependence, x.dependence) == (MIXED, EXAMPLES):
                        y = Tracked(EXAMPLES, x.info, x.axis)  # if its loss can be split at all
                    self.setdefault(output, y)

    def __missing__(self, output: Output[Any]) -> Tracked:
        """No feed has a bearing on it."""
        return Tracked(FIXED, info_of(output))

    def is_batched(self, output: Output[Any]) -> bool:
        return self[output].dependence is not FIXED
