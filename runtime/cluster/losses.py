"""How a loss is made of its examples."""

from __future__ import annotations

from typing import Any

from ...generator.ir.facts import ONE
from ..core import Operation, Output
from ..core.operation import spans
from ..transforms.autodiff.paths import is_float
from .batches import unsplittable
from .dependence import EXAMPLES, FIXED, MEAN, MIXED, OF_TOTALS, SUM
from .examples import ExampleFlow


class LossTerms:
    def __init__(self, flow: ExampleFlow) -> None:
        self._flow = flow
        self.averaged: list[Output[Any]] = []  # what each of its means is taken over
        self.summed: list[Output[Any]] = []
        self.fixed: list[Output[Any]] = []  # such as penalties
        self.scales: list[Output[Any]] = []  # what multiplies both a fixed term and a total
        self.added: set[tuple[Operation, Output[Any]]] = set()  # each term, with what adds it

    def add(self, loss: Output[Any]) -> None:
        """Refuses a loss whose gradient cannot be made from the gradients of smaller batches."""
        pending: list[tuple[Output[Any], list[Output[Any]]]] = [(loss, [])]
        while pending:
            term, scales = pending.pop()
            node, (dependence, _, _, source, _) = term.op, self._flow[term]
            groups = node.op_def.facts.linear if dependence is OF_TOTALS and is_float(term) else ()
            linear = [x for x in groups if not any(map(self._flow.is_batched, factors(node, x)))]
            if dependence is FIXED:
                self.fixed.append(term)
                self.scales += scales
            elif dependence is EXAMPLES:
                self.summed.append(term)  # as `gradients` sums any loss that is no scalar
            elif dependence in (SUM, MEAN):
                (self.summed if dependence is SUM else self.averaged).append(source)
            elif linear:
                own = factors(node, linear[0])
                terms = [each for each in node.inputs if each not in own]
                self.added.update((node, each) for each in terms)
                if ONE in linear[0] or len(terms + own) < len(node.inputs):  # a term is hidden
                    self.scales += scales + own
                pending += ((each, scales + own) for each in terms)
            else:
                cause = source if dependence is MIXED else node
                raise unsplittable(
                    f"the loss depends on {cause.name!r}, whose {cause.type} mixes the examples, or"
                    " is not known to keep them apart"
                )


def factors(node: Operation, linear: tuple[str, ...]) -> list[Output[Any]]:
    """The inputs outside a group that the node is linear in."""
    args = spans(node.op_def.inputs, node.attrs)
    return [node.inputs[at] for arg, span in args if arg.name not in linear for at in span]
