"""What depends on the batch in one run, and how a loss is made of its examples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from ..core import FailedPreconditionError, Kernel, Operation, Output
from ..core.dtypes import dtype_name
from ..core.graph import Node
from .lookups import constant_axes

_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "ArgMax", "ArgMin")
_ADDITIONS = ("AddV2", "AddN", "Sub")
_LINEAR_IN_FIRST = ("Neg", "Identity", "Cast", "Reshape", "Squeeze", "Sum", "Mean", "RealDiv")


class Kind(Enum):
    """How a tensor depends on the batch."""

    FIXED = auto()  # not at all
    SIZE = auto()  # integers that come from its shape, and may shape other tensors
    EXAMPLES = auto()  # each example has elements of its own
    DISTINCT = auto()  # a row for each distinct value, which other batches may have too
    TOTAL = auto()  # a sum or a mean over the examples
    MIXED = auto()  # in any other way


class LossTerms(NamedTuple):
    averaged: list[Output[Any]]  # what each of its means is taken over
    summed: list[Output[Any]]
    fixed: list[Output[Any]]  # such as penalties
    additions: set[Operation]  # the nodes that add all these up


class BatchFlow:
    """`feeds` gives each one's rank. All but scalars have the batch's examples along axis 0."""

    def __init__(self, nodes: Sequence[Node], feeds: Mapping[Output[Any], int]) -> None:
        self._feeds = feeds
        self._batch_sizes = {feed.shape[0] for feed in feeds if feed.shape}
        self._kinds: dict[Operation, Kind] = {}
        for node in nodes:
            self._kinds[node] = self._kind_of_results(node)

    def kind(self, tensor: Output[Any]) -> Kind:
        if tensor in self._feeds:
            return Kind.EXAMPLES if self._feeds[tensor] else Kind.FIXED
        kind = Kind.FIXED if tensor.is_reference else self._kinds.get(tensor.op, Kind.FIXED)
        is_distinct = (
            kind is Kind.EXAMPLES and tensor.op.op_def.is_builtin("Unique") and not tensor.index
        )
        return Kind.DISTINCT if is_distinct else kind

    def is_batched(self, tensor: Output[Any]) -> bool:
        return self.kind(tensor) is not Kind.FIXED

    def example_axis(self, tensor: Output[Any]) -> int:
        """The first axis of unknown size, or else of the batch's size."""
        shape = tensor.shape or ()
        sizes = (None,) if None in shape else self._batch_sizes
        return next((axis for axis, size in enumerate(shape) if size in sizes), 0)

    def add_terms(self, loss: Output[Any], terms: LossTerms) -> None:
        """Refuses a loss whose gradient cannot be made from the gradients of smaller batches."""
        pending = [loss]
        while pending:
            term = pending.pop()
            node, kind = term.op, self.kind(term)
            if kind is Kind.FIXED:
                terms.fixed.append(term)
            elif kind is Kind.EXAMPLES:
                terms.summed.append(term)  # as `gradients` sums any loss that is no scalar
            elif kind is Kind.TOTAL:
                (terms.averaged if node.type == "Mean" else terms.summed).append(node.inputs[0])
            elif node.op_def.is_builtin(*_ADDITIONS) and Kind.EXAMPLES not in map(
                self.kind, node.inputs
            ):
                terms.additions.add(node)
                pending += node.inputs
            elif (inner := self._scaled_input(node)) is not None:
                pending.append(inner)
            else:
                raise unsplittable(
                    f"the loss depends on {node.name!r}, whose {node.type} mixes the examples"
                )

    def _scaled_input(self, node: Operation) -> Output[Any] | None:
        """The one input that depends on the batch, if it is a total that the node is linear in."""
        batched = [each for each in node.inputs if self.is_batched(each)]
        if len(batched) != 1 or self.kind(batched[0]) not in (Kind.TOTAL, Kind.MIXED):
            return None
        is_linear = node.op_def.is_builtin(*_LINEAR_IN_FIRST) and batched[0] == node.inputs[0]
        return batched[0] if is_linear or node.op_def.is_builtin("Mul") else None

    def _kind_of_results(self, node: Node) -> Kind:
        kinds = set(map(self.kind, node.inputs)) - {Kind.FIXED}
        results = [each for each in node.outputs if not each.is_reference]
        if not kinds or not results:
            return Kind.FIXED
        if node.op_def.is_builtin("Shape", "Size"):
            return Kind.SIZE
        if kinds & {Kind.TOTAL, Kind.MIXED}:
            return Kind.MIXED
        if kinds == {Kind.SIZE} and results[0].size is not None:
            return Kind.MIXED if _is_float(results[0]) else Kind.SIZE
        if kinds - {Kind.SIZE} == {Kind.DISTINCT}:  # until places among them give examples again
            return Kind.DISTINCT if results[0].size is None else Kind.MIXED
        if node.op_def.is_builtin("SquaredNorm"):
            return Kind.TOTAL
        if node.op_def.is_builtin(*_REDUCTIONS):
            tensor, axes = node.inputs
            named = constant_axes(axes, tensor, self._feeds)
            if named is None:
                return Kind.MIXED
            if self.example_axis(tensor) in named:
                is_total = node.type == "Sum" or (node.type == "Mean" and _is_float(tensor))
                return Kind.TOTAL if is_total else Kind.MIXED
        return Kind.MIXED if self._mixes_examples(node, results[0]) else Kind.EXAMPLES

    def _mixes_examples(self, node: Node, result: Output[Any]) -> bool:
        """As far as shapes show: it loses the examples' axis, pairs them, or works along it."""
        inputs = [each for each in node.inputs if self.kind(each) is Kind.EXAMPLES]
        shapes = [each.shape for each in inputs if each.shape]
        if result.shape == () or result.shape is None or not shapes:
            return result.shape == ()
        unknown = max(shape.count(None) for shape in shapes), result.shape.count(None)
        if node.op_def.is_builtin("MatMul", "BatchMatMulV2"):
            return unknown in ((1, 0), (1, 2))
        kernel = node.op_def.body
        if not isinstance(kernel, Kernel):
            return False
        args = zip(node.op_def.inputs, node.inputs, strict=True)
        rows = (
            each for arg, each in args if each in inputs and arg.name not in kernel.row_operands
        )
        is_along = any(self.example_axis(each) + 1 == each.rank for each in rows)
        return unknown == (1, 2) or (kernel.whole_rows and is_along)


def _is_float(tensor: Output[Any]) -> bool:
    return "float" in dtype_name(tensor.dtype)


def unsplittable(reason: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"several workers cannot take this step as one process would: {reason}. Use at most one"
        " worker, or synchronous=False"
    )
