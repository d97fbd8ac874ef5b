"""Splits a synchronous step into what each worker does with its batch, and what is done once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..autodiff import IndexedSlices
from ..autodiff.records import Differentiation, differentiations
from ..core import Operation, Output
from ..core.graph import Node, variable_of
from ..core.operation import intrinsic_kind
from ..core.plans.program import is_pure, needed_nodes
from .batches import BatchFlow, Kind, LossTerms, unsplittable
from .lookups import as_lookup, is_builtin
from .placement import CLIENT, Placement
from .pooling import How


class Crossing(NamedTuple):
    """A value that passes from the workers to the second half. `Pool` has the ways to combine."""

    how: How
    place: int = CLIENT  # near which it is used
    averaged: tuple[Output[Any], ...] = ()  # their sizes give each worker's share, and must agree
    ids: Output[Any] | None = None


class _Gradient(NamedTuple):
    """One of the terms of a gradient that come from the batch."""

    origin: Differentiation
    x: Output[Any]
    ids: Output[Any] | None = None  # if it is sparse
    is_merged: bool = False


class Split:
    """The halves meet at the gradients, before any clipping, and at sums and means of the batch.

    The first worker also reads the scalars that the updates need, which saves a request. `feeds`
    gives each one's rank.
    """

    def __init__(
        self,
        placement: Placement,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Mapping[Output[Any], int],
    ) -> None:
        self._placement = placement
        self._fed = set(feeds)
        self._nodes = nodes = needed_nodes(fetches, targets, self._fed)
        self._flow = BatchFlow(nodes, feeds)
        self._gradients = dict(self._batch_gradients())
        self._values_by_ids = {each.ids: values for values, each in self._gradients.items()}
        self._terms: dict[Differentiation, LossTerms] = {}
        self._checks: list[Node] = []
        self._early = self._early_updates()
        self._late = self._late_nodes()

        # A node whose results nothing uses is there as a check, or for its effects.
        used = {each.op for node in nodes for each in node.inputs} | {each.op for each in fetches}
        unused = [n for n in nodes if n not in used and intrinsic_kind(n.op_def) is None]
        updates = [node for node in nodes if node.op_def.is_update and node not in self._early]
        for node in placement.graph._imported.intersection(updates):
            if any(map(self._flow.is_batched, node.inputs)):
                raise unsplittable(f"{node.name!r} was imported, so its gradients are not known")
        awaited = {*targets, *(each for node in updates for each in node.control_inputs)}
        self._checks = [n for n in unused if not n.op_def.is_update and n not in self._late]
        last = [n for n in unused if n in self._late and (n in awaited or not is_pure(n.op_def))]
        self.crossings: dict[Output[Any], Crossing] = {}
        self.second_half = self._second_half(fetches, [*updates, *last])

    def first_half(self, fetches: Iterable[Output[Any]]) -> list[Node]:
        """The nodes with which a worker computes `fetches`."""
        found: list[Node] = []
        variables: set[Operation] = set()  # that the nodes found so far read
        wanted = {*self._checks, *(each.op for each in fetches if each not in self._fed)}
        for node in reversed(self._nodes):
            if node in wanted or not variables.isdisjoint(map(variable_of, node.state_inputs())):
                found.append(node)
                wanted.update(each.op for each in node.inputs if each not in self._fed)
                variables.update(variable_of(each) for each in node.inputs if each.is_reference)
        return found[::-1]

    def _early_updates(self) -> set[Operation]:
        """Those that the gradients depend on, such as a random generator's. Each worker runs them."""
        updates = [node for node in self.first_half(self._gradients) if node.op_def.is_update]
        for node in updates:
            if any(map(self._flow.is_batched, node.inputs)):
                raise unsplittable(
                    f"a gradient depends on what {node.name!r} writes, which comes from the batch"
                )
        return set(updates)

    def _late_nodes(self) -> set[Operation]:
        """Those that use a gradient, a total, or a variable that the second half has updated."""
        late: set[Operation] = set()
        updated: set[Operation] = set()

        def is_late(value: Output[Any]) -> bool:
            if value.is_reference:
                return variable_of(value) in updated
            is_shared_out = value in self._gradients or self._flow.kind(value) is Kind.TOTAL
            return is_shared_out or (value.op in late and value not in self._fed)

        for node in self._nodes:
            if node not in self._early:
                if any(map(is_late, node.inputs)):
                    late.add(node)
                updated.update(map(variable_of, node.state_inputs()))
        return late

    def _second_half(self, fetches: Sequence[Output[Any]], effects: list[Node]) -> list[Node]:
        """Find its nodes, and the crossings. Nodes that only order others are kept for that."""
        found: set[Operation] = set(effects)
        self.crossings |= {each: Crossing("first") for each in fetches if each.op in self._early}
        pending = [*fetches, *(each for node in effects for each in node.inputs)]
        while pending:
            value = pending.pop()
            is_settled = value.is_reference or value in self.crossings or value.op in found
            if not is_settled and not self._cross(value):
                found.add(value.op)
                pending += value.op.inputs
        for node in found:
            has_bags = any(arg.name == "offsets" for arg in node.op_def.inputs)
            if has_bags and any(map(self._flow.is_batched, node.inputs)):
                raise unsplittable(f"{node.name!r} follows an update, and bags cannot be joined")
        return [n for n in self._nodes if n in found or intrinsic_kind(n.op_def) == "no_op"]

    def _cross(self, value: Output[Any]) -> bool:
        """Make `value` a crossing, unless the second half should compute it."""
        kind, node, is_fed = self._flow.kind(value), value.op, value in self._fed
        if (values := self._values_by_ids.get(value, value)) in self._gradients:
            self._cross_gradient(values, self._gradients[values])
        elif (gradient := self._gradient_merged_by(node)) is not None:
            ids, values = node.outputs
            self._cross_gradient(values, gradient._replace(ids=ids, is_merged=True))
        elif not is_fed and (node in self._late or intrinsic_kind(node.op_def) == "constant"):
            return False
        elif kind is Kind.TOTAL:
            averaged = node.inputs[:1] if node.type == "Mean" else ()
            self.crossings[value] = Crossing("sum", averaged=averaged)
        elif kind is Kind.FIXED and (is_fed or value.shape == ()):
            self.crossings[value] = Crossing("first")
        elif kind is Kind.EXAMPLES and (is_fed or self._flow.example_axis(value) == 0):
            self.crossings[value] = Crossing("join")
        else:
            return False
        return True

    def _cross_gradient(self, values: Output[Any], gradient: _Gradient) -> None:
        origin, x, ids, is_merged = gradient
        averaged = tuple(self._terms_of(origin).averaged)
        is_per_example = self._flow.is_batched(x)
        if is_per_example and ids is not None:
            raise unsplittable(f"{x.name!r} comes from the batch, and has a sparse gradient")
        place = self._placement.home(variable_of(x)) if x.is_reference else CLIENT
        if ids is None:
            self.crossings[values] = Crossing("join" if is_per_example else "sum", place, averaged)
        elif is_merged:
            self.crossings[values] = Crossing("merge", place, averaged, ids)
            self.crossings[ids] = Crossing("merged", place)
        else:
            self.crossings[values] = Crossing("join", place, averaged)
            self.crossings[ids] = Crossing("join", place)

    def _terms_of(self, origin: Differentiation) -> LossTerms:
        """What was differentiated. An output gradient may go on from an earlier call's result."""
        if origin in self._terms:
            return self._terms[origin]
        flow, terms, sources = self._flow, LossTerms([], [], [], set()), list(origin.ys)
        for y, seed in zip(origin.ys, origin.seeds, strict=True):
            earlier = None if seed is None else self._gradients.get(seed)
            if earlier and y == earlier.x:
                inherited = self._terms_of(earlier.origin)
                terms.averaged.extend(inherited.averaged)
                terms.summed.extend(inherited.summed)
                continue
            if seed is not None and flow.is_batched(seed):
                if not flow.kind(seed) is flow.kind(y) is Kind.EXAMPLES:
                    raise unsplittable(f"the output gradient of {y.name!r} mixes the examples")
                sources.append(seed)
            flow.add_terms(y, terms)
        if terms.averaged and terms.summed:
            raise unsplittable(
                f"the loss has both a mean of {terms.averaged[0].op.name!r} and a sum of"
                f" {terms.summed[0].op.name!r}"
            )
        nodes = needed_nodes(sources, (), self._fed)
        for node in nodes:
            for inner in filter(None, map(self._gradients.get, node.inputs)):
                if self._terms_of(inner.origin).averaged or not flow.is_batched(inner.x):
                    raise unsplittable(f"the loss uses a gradient of the batch, at {node.name!r}")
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
        penalised: set[Operation] = set()
        for node in needed_nodes(terms.fixed, (), self._fed):
            if node in trained and not self._has_fixed_term(trained[node]):
                return node.name
            if node in trained or any(each.op in penalised for each in node.inputs):
                penalised.add(node)
                if as_lookup(node, self._fed):
                    return node.name
        for node in set(nodes) - terms.additions:
            if any(map(self._flow.is_batched, node.inputs)):
                for each in node.inputs:
                    if each.op in penalised and intrinsic_kind(each.op.op_def) is None:
                        return each.op.name
        return None

    def _batch_gradients(self) -> Iterator[tuple[Output[Any], _Gradient]]:
        for origin in differentiations(self._placement.graph):
            for x, gradient in zip(origin.xs, origin.gradients, strict=True):
                if isinstance(gradient, IndexedSlices):
                    values, ids = gradient.values.as_output(), gradient.indices.as_output()
                    if self._flow.is_batched(values):
                        yield values, _Gradient(origin, x, ids, gradient.is_merged)
                elif gradient is not None:
                    for term in filter(self._flow.is_batched, self._addends(gradient.as_output())):
                        if _is_densified(term.op):
                            yield term.op.inputs[0], _Gradient(origin, x, term.op.inputs[1])
                        else:
                            yield term, _Gradient(origin, x)

    def _addends(self, gradient: Output[Any]) -> list[Output[Any]]:
        """Its terms, as far as some do not depend on the batch, or are as large as the variable."""
        node = gradient.op
        if is_builtin(node, "Identity", "AddN", "AddV2") and self._flow.is_batched(gradient):
            terms = [term for each in node.inputs for term in self._addends(each)]
            is_apart = (_is_densified(t.op) or not self._flow.is_batched(t) for t in terms)
            if any(is_apart):
                return terms
        return [gradient]

    def _has_fixed_term(self, gradient: Any) -> bool:
        if gradient is None:
            return True
        if isinstance(gradient, IndexedSlices):
            return not self._flow.is_batched(gradient.values.as_output())
        return not all(map(self._flow.is_batched, self._addends(gradient.as_output())))

    def _gradient_merged_by(self, node: Operation) -> _Gradient | None:
        gradient = self._gradients.get(node.inputs[1]) if is_builtin(node, "MergeSlices") else None
        return gradient if gradient and gradient.ids == node.inputs[0] else None


def _is_densified(node: Operation) -> bool:
    """Whether `gradients` built it, beside a variable, to add sparse terms to dense ones."""
    return is_builtin(node, "UnsortedSegmentSum") and bool(node.colocation)
