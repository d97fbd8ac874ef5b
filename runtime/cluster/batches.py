"""Follows the examples of a batch through one run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isnan, nan, prod
from typing import Any

import numpy as np

from ..core import Graph, Operand, Operation, OpwrightError, Output, TensorInfo
from ..core.dtypes import Array, dtype_name
from ..core.graph import Node
from ..core.operation import intrinsic_kind, map_tensors, spans
from ..core.shape_rules import infer_shapes
from ..transforms.autodiff.records import differentiations
from . import op_facts
from .examples import Kind, Length, MixingError, Rows, Tensor, unsplittable

_JOINABLE = (Kind.EXAMPLES, Kind.DISTINCT, Kind.PLACES)
_INDICES = (np.int32, np.int64)


class BatchFlow:
    """`feeds` gives each one's rank. It covers the graph, since a run need not compute its loss."""

    def __init__(self, graph: Graph, run: Sequence[Node], feeds: Mapping[Output[Any], int]) -> None:
        self._run = set(run)
        self._tensors = {each.output: each for each in _fed_tensors(feeds)}
        self._meetings: dict[tuple[Length, Length], Operation] = {}  # that must be equal
        differentiated = {
            gradient.as_output(): x
            for origin in differentiations(graph)
            for x, gradient in zip(origin.xs, origin.gradients, strict=True)
            if isinstance(gradient, Operand)
        }
        for node in list(graph._nodes.values()):
            for result in self._results(node):
                x = self._tensors.get(differentiated.get(result.output, result.output), result)
                if result.kind is Kind.MIXED and x.kind is Kind.EXAMPLES:
                    result = replace(x, output=result.output)  # if its loss can be split at all
                self._tensors.setdefault(result.output, result)

    def __getitem__(self, output: Output[Any]) -> Tensor:
        return self._tensors.get(output) or Tensor(output, Kind.FIXED, _sizes(output.shape))

    def kind(self, output: Output[Any]) -> Kind:
        return self[output].kind

    def is_batched(self, output: Output[Any]) -> bool:
        return self.kind(output) is not Kind.FIXED

    def check(self, batches: Sequence[Mapping[Output[Any], Array]]) -> None:
        """Refuse batches that are not the parts of one."""
        for batch in batches:
            for feed, value in batch.items():
                if not self.is_batched(feed) and not _is_same(value, batches[0][feed]):
                    raise unsplittable(
                        f"{feed.op.name!r} differs between the batches of one step, but is a"
                        " setting, as is any feed that lacks the examples' first axis"
                    )
            for (first, second), node in self._meetings.items():
                counts = first.source.among(batch), second.source.among(batch)
                a, b = counts[0] * first.factor, counts[1] * second.factor
                if a % 1 > 0:
                    raise unsplittable(f"{node.name!r} would make a row from parts of two batches")
                if a != b and 1 in (a, b) and (counts[0] != counts[1] or not isnan(a + b)):
                    raise unsplittable(
                        f"{node.name!r} would repeat one row of a batch for all its examples;"
                        " declare the shape of a feed that is a setting"
                    )

    def _results(self, node: Node) -> list[Tensor]:
        results = [self[output] for output in node.outputs]
        if intrinsic_kind(node.op_def) == "constant":
            return [replace(results[0], value=node.attrs["value"])]
        if node.op_def.is_update or intrinsic_kind(node.op_def) or not node.inputs:
            return results
        batched = list(self._batched_inputs(node))
        if mixed := next((each for each in batched if each.kind is Kind.MIXED), None):
            return [replace(each, kind=Kind.MIXED, cause=mixed.cause) for each in results]
        try:
            return self._followed(node, batched)
        except (MixingError, OpwrightError):  # a run reports shapes that do not fit
            kind = Kind.MIXED if batched else Kind.FIXED
            return [replace(each, kind=kind, cause=node) for each in results]

    def _followed(self, node: Node, batched: list[Tensor]) -> list[Tensor]:
        inputs: Any = map_tensors(self.__getitem__, node._grouped_inputs())
        attrs = op_facts.explicit_attrs(node, self[node.inputs[0]])
        results, kinds = _shaped_results(node, inputs, attrs), {each.kind for each in batched}
        if kinds <= {Kind.TOTAL, Kind.OF_TOTALS}:
            return [replace(x, kind=Kind.OF_TOTALS if kinds else Kind.FIXED) for x in results]
        if kinds & {Kind.TOTAL, Kind.OF_TOTALS}:
            raise MixingError
        op_def = node.op_def
        if op_def.is_builtin(*op_facts.ARITHMETIC) and results[0].output.dtype in _INDICES:
            compute = partial(op_facts.ARITHMETIC[node.type], *inputs, **attrs)
            if kinds == {Kind.SIZES} or op_facts.gives_only_shape(node, op_def.inputs[0]):
                return _sizes_from(compute, results)
            are_offsets = [each.kind for each in batched] == [Kind.OFFSETS]
            if are_offsets and node.type in op_facts.SCALINGS and not np.ndim(limit := compute()):
                return [replace(batched[0], output=node.output(0), value=np.array(limit, object))]
        if node.op_def.is_builtin(*op_facts.NEW_ROWS):
            rows = op_facts.NEW_ROWS[node.type](*inputs, node, **attrs)
            return [
                replace(self._laid_out(node, each, kind, 0, length), value=value, cause=node)
                for each, (kind, length, value) in zip(results, rows, strict=True)
            ]
        rule = op_facts.moves_of(node.op_def)
        return self._moved(node, rule(*inputs, **attrs) if rule else [], batched, results)

    def _batched_inputs(self, node: Node) -> Iterator[Tensor]:
        """A total's shape, unlike its value, is the same for any batch."""
        for arg, span in spans(node.op_def.inputs, node.attrs):
            is_unread = op_facts.gives_only_shape(node, arg)
            for tensor in (self[node.inputs[index]] for index in span):
                is_total = tensor.kind in (Kind.TOTAL, Kind.OF_TOTALS)
                if tensor.kind is not Kind.FIXED and not (is_unread and is_total):
                    yield tensor

    def _moved(
        self, node: Node, moves: op_facts.Moves, batched: list[Tensor], results: list[Tensor]
    ) -> list[Tensor]:
        """All examples must go to one axis, along which whatever else goes there only repeats."""
        moved = [(x, places[x.axis]) for x, places in moves if x.kind in _JOINABLE]
        outcomes = {(x.kind, axis) for x, axis in moved}
        accounted = {x.output for x, _ in moves if x.kind in (Kind.FIXED, *_JOINABLE)}
        if len(outcomes) != 1 or not accounted.issuperset(each.output for each in batched):
            raise MixingError
        first, axis = moved[0]
        if axis is None:
            is_mean = node.op_def.is_builtin(*op_facts.MEANS) and _is_float(first.output)
            if first.kind is Kind.EXAMPLES and (is_mean or node.op_def.is_builtin(*op_facts.SUMS)):
                return [replace(each, kind=Kind.TOTAL) for each in results]
            raise MixingError
        for x, places in moves:
            if x.kind is Kind.FIXED and axis in places and x.shape[places.index(axis)] != 1:
                raise MixingError
        is_drawn = node.op_def.is_builtin(*op_facts.DRAWS)
        if is_drawn and not isinstance(first.length.source, Rows):
            raise MixingError  # no worker would know how many rows come before its own
        if first.kind is Kind.PLACES and not node.op_def.is_builtin(*op_facts.RESHAPES):
            raise MixingError
        for x, _ in moved[1:]:
            self._meet(node, first.length, x.length)
        laid_out = (self._laid_out(node, each, first.kind, axis, first.length) for each in results)
        return [replace(each, cause=first.cause) for each in laid_out]

    def _laid_out(self, node: Node, result: Tensor, kind: Kind, axis: int, n: Length) -> Tensor:
        if n.factor % 1 > 0:
            self._meet(node, n, n)
        shape = (*result.shape[:axis], n, *result.shape[axis + 1 :])
        return replace(result, kind=kind, known_shape=shape)

    def _meet(self, node: Node, first: Length, second: Length) -> None:
        if isinstance(first.source, Rows) and isinstance(second.source, Rows):
            if node in self._run and (first != second or first.factor % 1 > 0):
                self._meetings.setdefault((first, second), node)
        elif first != second or first.factor % 1 > 0:
            raise MixingError


def _fed_tensors(feeds: Mapping[Output[Any], int]) -> Iterator[Tensor]:
    """The examples' axis is a first one of any size or, if none is, that of the largest feed."""
    shapes = {feed: feed.shape or (None,) * rank for feed, rank in feeds.items()}
    firsts = {feed: shape[0] for feed, shape in shapes.items() if shape}
    largest = max(firsts, key=lambda feed: feed.size or 0, default=None)
    batch_size = None if largest is None or None in firsts.values() else firsts[largest]
    for feed, shape in shapes.items():
        sizes = _sizes(shape) or ()
        if shape and shape[0] == batch_size:
            yield Tensor(feed, Kind.EXAMPLES, (Length(Rows(feed)), *sizes[1:]))
        else:
            yield Tensor(feed, Kind.FIXED, sizes)


def _shaped_results(node: Node, inputs: Any, attrs: dict[str, Any]) -> list[Tensor]:
    """With the shapes that follow from the feeds' ranks, which the graph may not have known."""
    shapes = tuple(each.shape for each in node.outputs)
    if any(each.size is None for each in node.outputs):
        shapes = infer_shapes(node.op_def, map_tensors(_info, inputs), {**node.attrs, **attrs})[0]
    pairs = zip(node.outputs, shapes, strict=True)
    return [Tensor(output, Kind.FIXED, _sizes(shape)) for output, shape in pairs]


def _sizes_from(compute: Callable[[], Any], results: list[Tensor]) -> list[Tensor]:
    if any(each.rank > 1 or isnan(prod(each.shape)) for each in results):
        raise MixingError
    found = []
    values = np.array(compute(), object).reshape(len(results), *results[0].shape, 1)
    for result, value in zip(results, values, strict=True):
        kind = Kind.SIZES if any(isinstance(each, Length) for each in value.flat) else Kind.FIXED
        found.append(replace(result, kind=kind, value=value[..., 0]))
    return found


def _info(tensor: Tensor) -> TensorInfo:
    shape, value, dtype = tensor.known_shape, tensor.value, tensor.output.dtype
    if tensor.kind is Kind.OFFSETS:
        value = None
    elif value is not None and value.dtype != dtype:
        # Any number serves for a length, which takes its place again in the result.
        sizes = [2 if isinstance(each, Length) else each for each in value.flat]
        value = None if isnan(sum(sizes)) else np.array(sizes, dtype).reshape(value.shape)
    known = shape and tuple(n if isinstance(n, int) else None for n in shape)
    return TensorInfo(dtype, known, value)


def _sizes(shape: Sequence[int | None] | None) -> tuple[Any, ...] | None:
    return None if shape is None else tuple(nan if size is None else size for size in shape)


def _is_float(output: Output[Any]) -> bool:
    return "float" in dtype_name(output.dtype)


def _is_same(first: Array, second: Array) -> bool:
    return np.array_equal(first, second) or (
        first.shape == second.shape and first.tobytes() == second.tobytes()  # as NaN does
    )
