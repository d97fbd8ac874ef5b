"""Splits a synchronous step into what each worker does with its batch, and what is done once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core import Operation, Output
from ..core.graph import Node, variable_of
from ..core.operation import intrinsic_kind
from ..core.plans.program import is_pure, needed_nodes
from .batches import BatchFlow, Kind, unsplittable
from .gradients import BatchGradients, Gradient
from .placement import CLIENT, Placement
from .pooling import How


class Crossing(NamedTuple):
    """A value that passes from the workers to the second half. `Pool` has the ways to combine."""

    how: How
    place: int = CLIENT  # near which it is used
    averaged: tuple[Output[Any], ...] = ()  # their sizes give each worker's share, and must agree
    ids: Output[Any] | None = None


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
        self._gradients = BatchGradients(placement.graph, self._flow, self._fed)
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
        updates = [
            node for node in self.first_half(self._gradients.by_values) if node.op_def.is_update
        ]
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
            is_shared_out = (
                value in self._gradients.by_values or self._flow.kind(value) is Kind.TOTAL
            )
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
        values = self._gradients.values_by_ids.get(value, value)
        if gradient := self._gradients.by_values.get(values):
            self._cross_gradient(values, gradient)
        elif gradient := self._gradients.merged_by(node):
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

    def _cross_gradient(self, values: Output[Any], gradient: Gradient) -> None:
        origin, x, ids, is_merged = gradient
        averaged = tuple(self._gradients.terms_of(origin).averaged)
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
