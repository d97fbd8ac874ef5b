"""Cuts a schedule into stages, one for each place and time that has work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import OpDef, Operation, Output, definition_of
from ..core.operation import intrinsic_kind, map_tensors
from ..core.shape_rules import describe_tensor
from ..execution.program import is_pure
from ..state.saving.op_records import describe
from .client import Itinerary, Request
from .placement import ANYWHERE, CLIENT
from .schedule import Schedule
from .stage import NodeRecord, Stage


@dataclass
class _Cut:
    """Dicts without values are sets that keep their order."""

    place: int
    time: int
    pending: list[Operation] = field(default_factory=list)
    nodes: set[Operation] = field(default_factory=set)
    variables: dict[Operation, None] = field(default_factory=dict)
    feeds: dict[Output[Any], None] = field(default_factory=dict)
    fetches: dict[Output[Any], None] = field(default_factory=dict)
    cached: dict[Output[Any], Operation] = field(default_factory=dict)  # reads, and their variables


class Cutting:
    """Works back from the effects and the fetches, so a stage has only what it needs.

    A shard keeps nothing between requests. What a later one needs is computed again if that gives
    the same, and otherwise travels by way of the client.
    """

    def __init__(self, schedule: Schedule, fetches: Sequence[Output[Any]]) -> None:
        self._schedule = schedule
        self._numbers = {feed: number for number, feed in enumerate(schedule.feeds)}
        self._cuts: defaultdict[int, dict[int, _Cut]] = defaultdict(dict)  # by time, then place
        self._fetches = [schedule.source(each) for each in fetches]
        self._anchor_effects()
        for fetch in self._fetches:
            self._demand(fetch)
        for time in reversed(range(max(self._cuts, default=0) + 1)):
            for cut in self._cuts[time].values():
                self._complete(cut)

    def shard_stages(self) -> dict[int, dict[int, Stage]]:
        """By shard, then by time."""
        stages: defaultdict[int, dict[int, Stage]] = defaultdict(dict)
        for cut in self._in_order():
            if cut.place != CLIENT:
                stages[cut.place][cut.time] = self._stage(cut)
        return stages

    def itinerary(self, key: int) -> Itinerary:
        """The client's part, given the `key` under which the shards have theirs."""
        legs: dict[int, Any] = {}
        for cut in self._in_order():
            if cut.place == CLIENT:
                legs[cut.time] = self._stage(cut)
                continue
            cached = {self._number(read): handle.name for read, handle in cut.cached.items()}
            feeds = tuple(map(self._number, cut.feeds))
            legs.setdefault(cut.time, []).append(Request(cut.place, (key, cut.time), feeds, cached))
        return Itinerary(tuple(legs.values()), tuple(map(self._number, self._fetches)))

    def __str__(self) -> str:
        lines = []
        for cut in self._in_order():
            nodes = self._ordered(cut)
            ops = ", ".join(node.type for node in nodes if intrinsic_kind(node.op_def) is None)
            if cut.place == CLIENT:
                lines.append(f"client: {ops}")
                continue
            lines.append(f"request {cut.time // 2 + 1} to shard {cut.place}: {ops}")
            for verb, values in (
                ("takes", cut.feeds),
                ("gives", cut.fetches),
                ("cached", cut.cached),
            ):
                lines += (
                    f"  {verb} {describe_tensor(each.dtype, each.shape)} {each.op.name}"
                    for each in values
                )
        return "\n".join(lines)

    def _cut(self, place: int, time: int) -> _Cut:
        if place == ANYWHERE:
            place, time = CLIENT, 0
        return self._cuts[time].setdefault(place, _Cut(place, time))

    def _anchor_effects(self) -> None:
        """A node whose results nothing uses was asked for as a target, perhaps as a check."""
        slots, source = self._schedule.slots, self._schedule.source
        used = {source(each).op for node in slots for each in node.inputs}
        used.update((fetch.op for fetch in self._fetches), self._schedule.bypassed)
        for node, slot in slots.items():
            if intrinsic_kind(node.op_def) is None and not (node in used and is_pure(node.op_def)):
                self._cut(slot.place, slot.time).pending.append(node)

    def _demand(self, value: Output[Any]) -> None:
        """Have the client hold `value` as soon as it exists."""
        schedule, node = self._schedule, value.op
        if value in schedule.feeds:
            return
        if intrinsic_kind(node.op_def) == "variable":  # fetched, so read last
            times = [schedule.slots[update].time for update in schedule.updates[node]]
            cut = self._cut(schedule.placement.home(node), max(times, default=1))
            cut.variables[node] = cut.fetches[value] = None
            return
        cut = self._cut(*schedule.slots[node][:2])
        if intrinsic_kind(node.op_def) == "read":
            handle = schedule.variable(node.inputs[0])
            is_first = all(update.sequence > node.sequence for update in schedule.updates[handle])
            if is_first and schedule.placement.is_cached(handle):
                cut.cached[value] = handle
                return
        cut.fetches[value] = None
        cut.pending.append(node)

    def _complete(self, cut: _Cut) -> None:
        while cut.pending:
            node = cut.pending.pop()
            if node in cut.nodes:
                continue
            cut.nodes.add(node)
            for value in map(self._schedule.source, node.inputs):
                if value.is_reference:
                    cut.variables[self._schedule.variable(value)] = None
                elif self._can_compute(cut, value):
                    cut.pending.append(value.op)
                else:
                    cut.feeds[value] = None
                    self._demand(value)

    def _can_compute(self, cut: _Cut, value: Output[Any]) -> bool:
        schedule, node = self._schedule, value.op
        if value in schedule.feeds:
            return False
        place, time, _ = schedule.slots[node]
        if place == ANYWHERE or (place, time) == (cut.place, cut.time):
            return True
        if place != cut.place or place == CLIENT:
            return False
        if intrinsic_kind(node.op_def) != "read":
            return is_pure(node.op_def)
        updates = schedule.updates[schedule.variable(node.inputs[0])]
        later = (update for update in updates if update.sequence > node.sequence)
        return all(schedule.slots[update].time >= cut.time for update in later)

    def _in_order(self) -> Iterator[_Cut]:
        for _, cuts in sorted(self._cuts.items()):
            yield from (cuts[place] for place in sorted(cuts))

    def _ordered(self, cut: _Cut) -> list[Operation]:
        return sorted(cut.nodes, key=lambda node: (self._schedule.slots[node].rank, node.sequence))

    def _number(self, output: Output[Any]) -> int:
        return self._numbers.setdefault(output, len(self._numbers))

    def _input_number(self, output: Output[Any]) -> int:
        schedule = self._schedule
        is_state = output.is_reference
        return self._number(
            schedule.variable(output).output(0) if is_state else schedule.source(output)
        )

    def _stage(self, cut: _Cut) -> Stage:
        ops: dict[OpDef, int] = {}
        placeholder = definition_of("Placeholder")
        feeds = [
            NodeRecord(
                f"{value.op.name}/received",
                ops.setdefault(placeholder, len(ops)),
                {"dtype": value.dtype, "shape": None},
                inputs=(),
                outputs=(self._number(value),),
                is_init=False,
            )
            for value in cut.feeds
        ]
        nodes = [
            NodeRecord(
                node.name,
                ops.setdefault(node.op_def, len(ops)),
                dict(node.attrs),
                map_tensors(self._input_number, node._grouped_inputs()),
                tuple(map(self._number, node.outputs)),
                node._scope.is_init,
            )
            for node in (*cut.variables, *self._ordered(cut))
        ]
        packs = dict.fromkeys(op_def.pack for op_def in ops if not op_def.pack.is_builtin)
        return Stage(
            tuple((pack.loader, pack.digest) for pack in packs),
            tuple(map(describe, ops)),
            (*feeds, *nodes),
            tuple(map(self._number, cut.feeds)),
            tuple(map(self._number, cut.fetches)),
        )
