"""How a loss is made of its examples."""

from __future__ import annotations

from typing import Any

from ..core import Operation, Output
from . import op_facts
from .batches import BatchFlow
from .examples import Kind, unsplittable


class LossTerms:
    def __init__(self, flow: BatchFlow) -> None:
        self._flow = flow
        self.averaged: list[Output[Any]] = []  # what each of its means is taken over
        self.summed: list[Output[Any]] = []
        self.fixed: list[Output[Any]] = []  # such as penalties
        self.scales: list[Output[Any]] = []  # what multiplies both a fixed term and a total
        self.additions: set[Operation] = set()  # the nodes that add all these up

    def add(self, loss: Output[Any]) -> None:
        """Refuses a loss whose gradient cannot be made from the gradients of smaller batches."""
        pending: list[tuple[Output[Any], list[Output[Any]]]] = [(loss, [])]
        while pending:
            term, scales = pending.pop()
            node, kind = term.op, self._flow.kind(term)
            if kind is Kind.FIXED:
                self.fixed.append(term)
                self.scales += scales
            elif kind is Kind.EXAMPLES:
                self.summed.append(term)  # as `gradients` sums any loss that is no scalar
            elif kind is Kind.TOTAL:
                is_mean = node.op_def.is_builtin(*op_facts.MEANS)
                (self.averaged if is_mean else self.summed).append(node.inputs[0])
            elif kind is Kind.OF_TOTALS and node.op_def.is_builtin(*op_facts.ADDITIONS):
                self.additions.add(node)
                pending += ((each, scales) for each in node.inputs)
            elif kind is Kind.OF_TOTALS and (inner := self._scaled_input(node)) is not None:
                pending.append((inner, [*scales, *(x for x in node.inputs if x != inner)]))
            else:
                cause = self._flow[term].cause or node
                raise unsplittable(
                    f"the loss depends on {cause.name!r}, whose {cause.type} mixes the examples, or"
                    " is not known to keep them apart"
                )

    def _scaled_input(self, node: Operation) -> Output[Any] | None:
        """The one input that depends on the batch, if the node is linear in it."""
        first, *others = filter(self._flow.is_batched, node.inputs)
        is_linear = node.op_def.is_builtin(*op_facts.PRODUCTS) or (
            node.op_def.is_builtin(*op_facts.LINEAR_IN_FIRST) and first == node.inputs[0]
        )
        return first if is_linear and not others else None
