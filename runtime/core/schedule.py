"""Works out which nodes a run needs, in what order, and what it must copy and may free."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from .errors import InvalidArgumentError
from .graph import Node, variable_of
from .operand import Output
from .operation import Operation, intrinsic_kind, map_tensors

# Where an array is found: in a numbered slot of the run, or in the storage of this variable.
Source: TypeAlias = int | Operation


class Step(NamedTuple):
    """The execution of one node."""

    node: Node
    kind: str | None  # that of an intrinsic
    inputs: tuple[Source | tuple[Source, ...], ...]  # one entry per ArgDef
    stores: tuple[tuple[int, int, bool], ...]  # output index, slot, whether to store a copy
    frees: tuple[int, ...]  # the slots that nothing later needs


class Schedule(NamedTuple):
    """One run. The feeds go into its first slots."""

    steps: tuple[Step, ...]
    slot_count: int
    results: tuple[tuple[Source, bool], ...]  # per fetch: its source, whether to return a copy


def make_schedule(
    fetches: Sequence[Output[Any]],
    targets: Sequence[Operation],
    feeds: Sequence[Output[Any]],
    finished: Container[Operation] = (),
) -> Schedule:
    """Schedule the ancestors of `fetches` and `targets`, stopping at `feeds`.

    Nodes in `finished` have had their effects, and run again only for a value.
    """
    fed = set(feeds)
    roots = [*targets, *(fetch.op for fetch in fetches if fetch not in fed)]
    nodes = _needed_nodes(roots, fed, finished)
    return _Planner(nodes, fetches, feeds).schedule()


def _needed_nodes(
    roots: Iterable[Operation], fed: set[Output[Any]], finished: Container[Operation]
) -> list[Node]:
    needed: set[Operation] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node in needed:
            continue
        if intrinsic_kind(node.op_def) == "placeholder":
            if node.output(0) not in fed:
                raise InvalidArgumentError(f"the placeholder {node.output(0)!r} must be fed")
            continue
        needed.add(node)
        pending += (control for control in node.control_inputs if control not in finished)
        pending += (
            output.op
            for output in node.inputs
            if output not in fed and not (output.op in finished and output.is_reference)
        )
    return cast("list[Node]", sorted(needed, key=lambda node: node.sequence))


class _Planner:
    def __init__(
        self, nodes: list[Node], fetches: Sequence[Output[Any]], feeds: Sequence[Output[Any]]
    ) -> None:
        self.nodes = nodes
        self.fetches = fetches
        self.fetched = set(fetches)
        self.fed = set(feeds)
        self.slots = {feed: slot for slot, feed in enumerate(feeds)}
        self.last_use: dict[Output[Any], int] = {}
        self.updates: defaultdict[Operation, list[int]] = defaultdict(list)
        for position, node in enumerate(nodes):
            for output in node.inputs:
                if not output.is_reference:
                    self.last_use[output] = position
            for reference in node.state_inputs():
                self.updates[variable_of(reference)].append(position)

    def schedule(self) -> Schedule:
        steps = tuple(self.step(position, node) for position, node in enumerate(self.nodes))
        return Schedule(steps, len(self.slots), tuple(map(self.result, self.fetches)))

    def step(self, position: int, node: Node) -> Step:
        kind = intrinsic_kind(node.op_def)
        inputs = map_tensors(self.source, node._grouped_inputs())
        stores = []
        for output in node.outputs:
            is_wanted = output in self.fetched or output in self.last_use
            if is_wanted and output not in self.fed and kind != "variable":
                self.slots[output] = len(self.slots)
                copy = self.must_copy(output, kind, position)
                stores.append((output.index, self.slots[output], copy))
        frees = {
            self.slots[output]
            for output in node.inputs
            if self.last_use.get(output) == position and output not in self.fetched
        }
        return Step(node, kind, inputs, tuple(stores), tuple(frees))

    def source(self, output: Output[Any]) -> Source:
        return variable_of(output) if output.is_reference else self.slots[output]

    def must_copy(self, output: Output[Any], kind: str | None, position: int) -> bool:
        """Whether this output is a variable's memory, and wanted after that memory changes."""
        if kind != "read":
            return output.is_reference
        if output in self.fetched:
            return True
        updates = self.updates[variable_of(output.op.inputs[0])]
        following = bisect_right(updates, position)
        return following < len(updates) and updates[following] <= self.last_use[output]

    def result(self, fetch: Output[Any]) -> tuple[Source, bool]:
        kind = intrinsic_kind(fetch.op.op_def)
        if kind == "variable":
            return fetch.op, True
        return self.slots[fetch], kind == "constant" or fetch in self.fed
