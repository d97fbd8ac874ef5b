"""Splits a synchronous step into what each worker does with its batch, and what is done once."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core import Operation, Output, ledger_of
from ..core.graph import Node, variable_of
from ..core.operation import intrinsic_kind, spans
from ..execution.program import is_pure, needed_nodes
from .batches import BatchSizes, unsplittable
from .dependence import EXAMPLES, FIXED, MEAN, SUM
from .examples import ExampleFlow
from .gradients import BatchGradients, GradientTerm
from .placement import CLIENT, Placement
from .pooling import How


class Crossing(NamedTuple):
    """A value that passes from the workers to the second half. `Pool` has the ways to combine."""

    how: How
    place: int = CLIENT  # near which it is used
    averaged: tuple[Output[Any], ...] = ()  # their sizes give each worker's share, and must agree
    ids: Output[Any] | None = None
    axis: int = 0


class Split:
    """The halves meet at the gradients, before any clipping, and at sums and means of the batch.

    The first worker also reads the scalars that the updates need, which saves a request. Effects
    that the gradients depend on, such as taking a seed, happen once in a `prologue`, whose results
    are `given` to both halves. `feeds` gives each one's rank.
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
        self.nodes = nodes = needed_nodes(fetches, targets, self._fed)
        self.sizes = BatchSizes(feeds, set(nodes))
        self.flow = ExampleFlow(placement.graph, self.sizes)
        self._gradients = BatchGradients(placement.graph, self.flow, self._fed)
        self._early = self._early_effects()
        self.given = self._early_results()
        self.prologue = self._needed({*self._early, *(each.op for each in self.given)})
        self._fed.update(self.given)
        self._late = self._late_nodes()

        # A node whose results nothing uses is there as a check, or for its effects.
        used = {each.op for node in nodes for each in node.inputs} | {each.op for each in fetches}
        unused = [n for n in nodes if n not in used and intrinsic_kind(n.op_def) is None]
        updates = [node for node in nodes if node.op_def.is_update and node not in self._early]
        for node in ledger_of(placement.graph).imported.intersection(updates):
            if any(map(self.flow.is_batched, node.inputs)):
                raise unsplittable(f"{node.name!r} was imported, so its gradients are not known")
        awaited = {*targets, *(each for node in updates for each in node.control_inputs)}
        self._checks = [n for n in unused if not n.op_def.is_update and n not in self._late]
        last = [n for n in unused if n in self._late and (n in awaited or not is_pure(n.op_def))]
        self.crossings: dict[Output[Any], Crossing] = {}
        self.second_half = self._second_half(fetches, [*updates, *last])

    def first_half(self, fetches: Iterable[Output[Any]]) -> list[Node]:
        """The nodes with which a worker computes `fetches`."""
        wanted = {*self._checks, *(each.op for each in fetches if each not in self._fed)}
        return self._needed(wanted, self._early)

    def _needed(self, wanted: set[Operation], done: Container[Operation] = ()) -> list[Node]:
        """`wanted` with their inputs, and the earlier updates of the variables that they use."""
        found: list[Node] = []
        variables: set[Operation] = set()  # that the nodes found so far read
        for node in reversed(self.nodes):
            is_seen = not variables.isdisjoint(map(variable_of, node.state_inputs()))
            if node not in done and (node in wanted or is_seen):
                found.append(node)
                wanted.update(each.op for each in node.inputs if each not in self._fed)
                variables.update(variable_of(each) for each in node.inputs if each.is_reference)
        return found[::-1]

    def _early_effects(self) -> set[Operation]:
        early: set[Operation] = set()
        for node in self._needed({each.op for each in self._gradients.by_values}):
            if not any(map(self.flow.is_batched, node.inputs)):
                early.update([node] if node.op_def.is_update or _is_opaque(node) else [])
            elif node.op_def.is_update:
                raise unsplittable(
                    f"a gradient depends on what {node.name!r} writes, which comes from the batch"
                )
        return early

    def _early_results(self) -> list[Output[Any]]:
        """What could not be had again after the prologue."""
        results: list[Output[Any]] = []
        overwritten: set[Operation] = set()
        for node in reversed(self.nodes):
            is_read = intrinsic_kind(node.op_def) == "read"
            if node in self._early or (is_read and variable_of(node.inputs[0]) in overwritten):
                overwritten.update(map(variable_of, node.state_inputs()))
                results += (x for x in node.outputs if not x.is_reference and x not in self._fed)
        return results

    def _late_nodes(self) -> set[Operation]:
        """Those that must run once, or use a gradient, a total or what the second half updates."""
        late: set[Operation] = set()
        updated: set[Operation] = set()

        def is_late(value: Output[Any]) -> bool:
            if value.is_reference:
                return variable_of(value) in updated
            is_total = self.flow[value].dependence in (SUM, MEAN)
            return (
                is_total
                or value in self._gradients.by_values
                or (value.op in late and value not in self._fed)
            )

        for node in self.nodes:
            if node not in self._early:
                if _is_opaque(node) or any(map(is_late, node.inputs)):
                    late.add(node)
                updated.update(map(variable_of, node.state_inputs()))
        return late

    def _second_half(self, fetches: Sequence[Output[Any]], effects: list[Node]) -> list[Node]:
        """Find its nodes, and the crossings. Nodes that only order others are kept for that."""
        found: set[Operation] = set(effects)
        pending = [*fetches, *(each for node in effects for each in node.inputs)]
        while pending:
            value = pending.pop()
            is_settled = value.is_reference or value in self.crossings or value.op in found
            if not is_settled and not self._cross(value):
                found.add(value.op)
                pending += value.op.inputs
        for node in filter(found.__contains__, self.nodes):
            self._check_joined(node)
        return [n for n in self.nodes if n in found or intrinsic_kind(n.op_def) == "no_op"]

    def _check_joined(self, node: Node) -> None:
        """Refuse a node of the second half that joining does not give one process's inputs."""
        args = (arg for arg, span in spans(node.op_def.inputs, node.attrs) for _ in span)
        for arg, each in zip(args, node.inputs, strict=True):
            are_examples = self.flow[each].dependence is EXAMPLES
            if are_examples and arg.name == node.op_def.facts.offsets:
                raise unsplittable(
                    f"{node.name!r} must see the whole batch, and bags cannot be joined"
                )
            is_joined = each in self._gradients.values_by_ids and self.crossings[each].how == "join"
            if is_joined and not are_examples and len(node.state_inputs()) > 1:
                raise unsplittable(
                    f"{node.name!r} applies repeated ids one by one, and would get them in another"
                    " order; let the optimizer merge them"
                )

    def _cross(self, value: Output[Any]) -> bool:
        """Make `value` a crossing, unless the second half should compute it."""
        tracked, node, is_fed = self.flow[value], value.op, value in self._fed
        values = self._gradients.values_by_ids.get(value, value)
        if gradient := self._gradients.by_values.get(values):
            self._cross_gradient(values, gradient)
        elif gradient := self._gradients.merged_by(node):
            ids, values = node.outputs
            self._cross_gradient(values, gradient._replace(ids=ids, is_merged=True))
        elif not is_fed and (node in self._late or intrinsic_kind(node.op_def) == "constant"):
            return False
        elif tracked.dependence in (SUM, MEAN):
            averaged = (tracked.source,) if tracked.dependence is MEAN else ()
            self.crossings[value] = Crossing("sum", averaged=averaged)
        elif tracked.dependence is FIXED and (is_fed or value.shape == ()):
            self.crossings[value] = Crossing("first")
        elif tracked.dependence is EXAMPLES:
            self.crossings[value] = Crossing("join", axis=tracked.axis)
        else:
            return False
        return True

    def _cross_gradient(self, values: Output[Any], gradient: GradientTerm) -> None:
        origin, x, ids, is_merged = gradient
        averaged = tuple(self._gradients.terms_of(origin).averaged)
        is_per_example = self.flow.is_batched(x)
        if is_per_example and (ids is not None or self.flow[x].dependence is not EXAMPLES):
            raise unsplittable(f"the workers' gradients for {x.name!r} cannot be joined")
        place = self._placement.home(variable_of(x)) if x.is_reference else CLIENT
        if is_per_example:
            self.crossings[values] = Crossing("join", place, averaged, axis=self.flow[x].axis)
        elif ids is None:
            self.crossings[values] = Crossing("sum", place, averaged)
        elif is_merged:
            self.crossings[values] = Crossing("merge", place, averaged, ids)
            self.crossings[ids] = Crossing("merged", place)
        else:
            self.crossings[values] = Crossing("join", place, averaged)
            self.crossings[ids] = Crossing("join", place)


def _is_opaque(node: Operation) -> bool:
    """Whether it may have effects, or give another result at each call."""
    op_def = node.op_def
    return not (is_pure(op_def) or intrinsic_kind(op_def) or any(op_def.facts))
