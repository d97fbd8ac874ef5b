"""The gradients in a run that come from the batch, and the losses that they are of."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ...generator.ir.facts import ONE
from ..core import Graph, Operation, Output
from ..core.graph import Node
from ..core.operand import grouped_inputs
from ..core.operation import intrinsic_kind
from ..execution.program import needed_nodes
from ..transforms.autodiff import IndexedSlices
from ..transforms.autodiff.paths import find_paths
from ..transforms.autodiff.records import Differentiation, differentiations
from .batches import unsplittable
from .dependence import EXAMPLES
from .examples import ExampleFlow
from .lookups import lookups_of
from .losses import LossTerms, factors


class GradientTerm(NamedTuple):
    """One of the terms of a gradient that come from the batch."""

    origin: Differentiation
    x: Output[Any]
    ids: Output[Any] | None = None  # if it is sparse
    is_merged: bool = False


class BatchGradients:
    def __init__(self, graph: Graph, flow: ExampleFlow, fed: Collection[Output[Any]]) -> None:
        self._flow = flow
        self._fed = fed
        self._terms: dict[Differentiation, LossTerms] = {}
        # An output gradient that is only passed on stays what it was.
        self.by_values = {x: term for x, term in self._find(graph) if x not in term.origin.seeds}
        self.values_by_ids = {each.ids: values for values, each in self.by_values.items()}

    def terms_of(self, origin: Differentiation) -> LossTerms:
        """What was differentiated. An output gradient may go on from an earlier call's result."""
        if origin in self._terms:
            return self._terms[origin]
        flow, terms, sources = self._flow, LossTerms(self._flow), list(origin.ys)
        for y, seed in zip(origin.ys, origin.seeds, strict=True):
            earlier = None if seed is None else self.by_values.get(seed)
            if earlier and y == earlier.x:
                inherited = self.terms_of(earlier.origin)
                terms.averaged.extend(inherited.averaged)
                terms.summed.extend(inherited.summed)
                continue
            if seed is not None and flow.is_batched(seed):
                are_examples = flow[seed].dependence is flow[y].dependence is EXAMPLES
                if not are_examples or flow[seed].axis != flow[y].axis:
                    raise unsplittable(f"the output gradient of {y.name!r} mixes the examples")
                sources.append(seed)
            terms.add(y)
        if terms.averaged and terms.summed:
            raise unsplittable(
                f"the loss has both a mean of {terms.averaged[0].op.name!r} and a sum of"
                f" {terms.summed[0].op.name!r}"
            )
        _check_linear(origin)
        nodes = needed_nodes(sources, (), self._fed)
        for used in (*sources, *(each for node in nodes for each in node.inputs)):
            inner = self.by_values.get(used)
            if inner and (self.terms_of(inner.origin).averaged or not flow.is_batched(inner.x)):
                raise unsplittable(
                    f"the loss uses {used.op.name!r}, a gradient that no one batch gives, since it"
                    " is of a mean or for something that the examples share"
                )
        if terms.summed and (name := self._hidden_penalty(origin, terms, nodes)):
            raise unsplittable(
                f"the loss is a sum, and the penalty on {name!r} cannot be told apart from the"
                " examples' terms, so each worker would add it; make the loss a mean"
            )
        self._terms[origin] = terms
        return terms

    def _hidden_penalty(
        self, origin: Differentiation, terms: LossTerms, nodes: Sequence[Node]
    ) -> str | None:
        """A node whose gradient from a fixed term joins one from the batch before a variable."""
        trained = {x.op: gradient for x, gradient in zip(origin.xs, origin.gradients, strict=True)}
        if scale := next(
            (n for n in needed_nodes(terms.scales, (), self._fed) if n in trained), None
        ):
            return scale.name
        penalised: set[Operation] = set()
        for node in needed_nodes(terms.fixed, (), self._fed):
            if node in trained and not self._has_fixed_term(trained[node]):
                return node.name
            if node in trained or any(each.op in penalised for each in node.inputs):
                penalised.add(node)
                if lookups_of(node, self._fed):
                    return node.name
        for node in nodes:
            for each in node.inputs if any(map(self._flow.is_batched, node.inputs)) else ():
                is_computed = each.op in penalised and intrinsic_kind(each.op.op_def) is None
                if is_computed and (node, each) not in terms.added:
                    return each.op.name
        return None

    def _find(self, graph: Graph) -> Iterator[tuple[Output[Any], GradientTerm]]:
        for origin in differentiations(graph):
            for x, gradient in zip(origin.xs, origin.gradients, strict=True):
                if isinstance(gradient, IndexedSlices):
                    values, ids = gradient.values.as_output(), gradient.indices.as_output()
                    if self._flow.is_batched(values):
                        yield values, GradientTerm(origin, x, ids, gradient.is_merged)
                elif gradient is not None:
                    for term in filter(self._flow.is_batched, self._addends(gradient.as_output())):
                        rows, row_ids = _densified(term) or (term, None)
                        yield rows, GradientTerm(origin, x, row_ids)

    def _addends(self, gradient: Output[Any]) -> list[Output[Any]]:
        """Its terms, as far as some do not depend on the batch, or are as large as the variable."""
        node = gradient.op
        is_linear = any(ONE not in x and not factors(node, x) for x in node.op_def.facts.linear)
        is_whole = all(x.shape in (None, ("...",)) for x in node.op_def.inputs)
        is_map = is_whole and node.op_def.can_split("...")
        if is_linear and is_map and self._flow.is_batched(gradient):
            terms = [term for each in node.inputs for term in self._addends(each)]
            is_apart = (_densified(t) or not self._flow.is_batched(t) for t in terms)
            if any(is_apart):
                return terms
        return [gradient]

    def _has_fixed_term(self, gradient: Any) -> bool:
        if gradient is None:
            return True
        if isinstance(gradient, IndexedSlices):
            return not self._flow.is_batched(gradient.values.as_output())
        return not all(map(self._flow.is_batched, self._addends(gradient.as_output())))

    def merged_by(self, node: Operation) -> GradientTerm | None:
        """The sparse gradient whose rows `node` merges, if any."""
        if not (node.op_def.facts.distinct and (scattered := _scattered(node))):
            return None
        gradient = self.by_values.get(scattered[0])
        return gradient if gradient and gradient.ids == scattered[1] else None


def _check_linear(origin: Differentiation) -> None:
    """Workers scale their gradients and add them, after each has gone through every op."""
    for node, edges in find_paths(origin.ys, origin.xs):
        if any(edge.arg.name in node.op_def.nonlinear_surrogates for edge in edges):
            raise unsplittable(
                f"the loss depends on {node.name!r}, whose {node.type} has a surrogate that is not"
                " known to be linear in its output's gradient"
            )


def _scattered(node: Operation) -> list[Any]:
    """The rows that it adds up by their ids, and those ids."""
    names, inputs = [arg.name for arg in node.op_def.inputs], grouped_inputs(node)
    return [inputs[names.index(name)] for name in node.op_def.facts.scatters]


def _densified(term: Output[Any]) -> list[Any]:
    """The same, if `gradients` built it beside a variable, to add sparse terms to dense ones."""
    return _scattered(term.op) if term.op.colocation and not term.op.op_def.facts.distinct else []
