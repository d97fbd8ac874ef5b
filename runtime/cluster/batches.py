"""What depends on the batch in one run, and how a loss is made of its examples."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..core import FailedPreconditionError, Operation, Output
from ..core.dtypes import dtype_name
from ..core.graph import Node
from .lookups import is_first_axis
from .schedule import is_builtin

_ADDITIONS = ("AddV2", "AddN", "Sub")
_LINEAR_IN_FIRST = ("Neg", "Identity", "Cast", "Reshape", "Squeeze", "Sum", "Mean", "RealDiv")


class LossTerms(NamedTuple):
    averaged: list[Output[Any]]  # what each of its means is taken over
    summed: list[Output[Any]]
    fixed: list[Output[Any]]  # the terms that no batch changes, such as penalties


class BatchFlow:
    """Every feed but a scalar is part of the batch, and has its examples along axis 0."""

    def __init__(self, nodes: Sequence[Node], fed: Collection[Output[Any]]) -> None:
        self._fed = fed
        self._batched: set[Operation] = set()
        self._totals: set[Operation] = set()
        self._mixed: set[Operation] = set()
        for node in nodes:
            if not any(map(self.is_batched, node.inputs)):
                continue
            self._batched.add(node)
            if any(map(self.is_mixed, node.inputs)):
                self._mixed.add(node)
            elif self._reduces_examples(node):
                self._totals.add(node)
                self._mixed.add(node)

    def is_batched(self, tensor: Output[Any]) -> bool:
        if tensor in self._fed:
            return tensor.shape != ()
        return tensor.op in self._batched and not tensor.is_reference

    def is_total(self, tensor: Output[Any]) -> bool:
        """Whether it is a sum or a mean over the examples."""
        return tensor.op in self._totals and tensor not in self._fed

    def is_mixed(self, tensor: Output[Any]) -> bool:
        """Whether it is such a total, or is computed from one."""
        return tensor.op in self._mixed and tensor not in self._fed and not tensor.is_reference

    def terms_of(self, losses: Sequence[Output[Any]]) -> LossTerms:
        """Refuses losses whose gradient cannot be made from the gradients of smaller batches."""
        terms, pending = LossTerms([], [], []), list(losses)
        while pending:
            term = pending.pop()
            node, inputs = term.op, term.op.inputs
            if not self.is_batched(term):
                terms.fixed.append(term)
            elif self.is_total(term):
                (terms.averaged if node.type == "Mean" else terms.summed).append(inputs[0])
            elif not self.is_mixed(term) and term.shape != ():
                terms.summed.append(term)  # as `gradients` sums any loss that is no scalar
            elif is_builtin(node, *_ADDITIONS):
                pending += inputs
            elif (inner := self._scaled_input(node)) is not None:
                pending.append(inner)
            else:
                raise unsplittable(
                    f"the loss depends on {node.name!r}, a {node.type} that mixes the examples"
                )
        if terms.averaged and terms.summed:
            raise unsplittable(
                f"the loss has both a mean of {terms.averaged[0].op.name!r} and a sum of"
                f" {terms.summed[0].op.name!r}"
            )
        return terms

    def _scaled_input(self, node: Operation) -> Output[Any] | None:
        """The one input that depends on the batch, if the node is linear in it."""
        batched = [each for each in node.inputs if self.is_batched(each)]
        if len(batched) != 1:
            return None
        is_linear = is_builtin(node, *_LINEAR_IN_FIRST) and batched[0] == node.inputs[0]
        return batched[0] if is_linear or is_builtin(node, "Mul") else None

    def _reduces_examples(self, node: Operation) -> bool:
        if is_builtin(node, "SquaredNorm"):
            return True
        if not is_builtin(node, "Sum", "Mean"):
            return False
        tensor, axes = node.inputs
        is_exact = node.type == "Sum" or "float" in dtype_name(tensor.dtype)
        return is_exact and is_first_axis(axes, tensor, self._fed)


def unsplittable(reason: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"several workers cannot take this step as one process would: {reason}. Use at most one"
        " worker, or synchronous=False"
    )
