"""Cuts a timetable into subgraphs, one for each place and time that has work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import OpDef, Operation, Output, definition_of
from ..core.dtypes import dtype_name
from ..core.names import NameTable
from ..core.operand import grouped_inputs
from ..core.operation import intrinsic_kind, map_tensors
from ..core.shapes import describe_tensor
from ..execution.program import is_pure
from ..state.saving.nodes import NodeRecord
from ..state.saving.op_records import describe
from .client import Itinerary, Request
from .placement import ANYWHERE, CLIENT
from .subgraph import Subgraph
from .timetable import Timetable

# The timetable has settled all that these would say.
_UNPLACED: dict[str, Any] = {"control_inputs": [], "device": "", "colocation": [], "forward": None}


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
    """Works back from the effects and the fetches, so a subgraph has only what it needs.

    A shard keeps nothing between requests. What a later one needs is computed again if that gives
    the same, and otherwise travels by way of the client.
    """

    def __init__(self, timetable: Timetable, fetches: Sequence[Output[Any]]) -> None:
        self._timetable = timetable
        self._numbers = {feed: number for number, feed in enumerate(timetable.feeds)}
        self._cuts: defaultdict[int, dict[int, _Cut]] = defaultdict(dict)  # by time, then place
        # A fetched update is read just after it, where its variable would be read last.
        self._fetches = [x if x.is_reference else timetable.source(x) for x in fetches]
        self._anchor_effects()
        for fetch in self._fetches:
            self._demand(fetch)
        for time in reversed(range(max(self._cuts, default=0) + 1)):
            for cut in self._cuts[time].values():
                self._complete(cut)

    def shard_subgraphs(self) -> dict[int, dict[int, Subgraph]]:
        """By shard, then by time."""
        subgraphs: defaultdict[int, dict[int, Subgraph]] = defaultdict(dict)
        for cut in self._in_order():
            if cut.place != CLIENT:
                subgraphs[cut.place][cut.time] = self._subgraph(cut)
        return subgraphs

    def itinerary(self, key: int) -> Itinerary:
        """The client's part, given the `key` under which the shards have theirs."""
        legs: dict[int, Any] = {}
        for cut in self._in_order():
            if cut.place == CLIENT:
                legs[cut.time] = self._subgraph(cut)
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
        turns, source = self._timetable.turns, self._timetable.source
        used = {source(each).op for node in turns for each in node.inputs}
        used.update((fetch.op for fetch in self._fetches), self._timetable.bypassed)
        for node, turn in turns.items():
            if intrinsic_kind(node.op_def) is None and not (node in used and is_pure(node.op_def)):
                self._cut(turn.place, turn.time).pending.append(node)

    def _demand(self, value: Output[Any]) -> None:
        """Have the client hold `value` as soon as it exists."""
        timetable, node = self._timetable, value.op
        if value in timetable.feeds:
            return
        if intrinsic_kind(node.op_def) == "variable":  # fetched, so read last
            times = [timetable.turns[update].time for update in timetable.updates[node]]
            cut = self._cut(timetable.placement.home(node), max(times, default=1))
            cut.variables[node] = cut.fetches[value] = None
            return
        cut = self._cut(*timetable.turns[node][:2])
        if intrinsic_kind(node.op_def) == "read":
            handle = timetable.source(node.inputs[0]).op
            is_first = all(update.sequence > node.sequence for update in timetable.updates[handle])
            if is_first and timetable.placement.is_cached(handle):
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
            for value in map(self._timetable.source, node.inputs):
                if value.is_reference:
                    cut.variables[value.op] = None
                elif self._can_compute(cut, value):
                    cut.pending.append(value.op)
                else:
                    cut.feeds[value] = None
                    self._demand(value)

    def _can_compute(self, cut: _Cut, value: Output[Any]) -> bool:
        timetable, node = self._timetable, value.op
        if value in timetable.feeds:
            return False
        place, time, _ = timetable.turns[node]
        if place == ANYWHERE or (place, time) == (cut.place, cut.time):
            return True
        if place != cut.place or place == CLIENT:
            return False
        if intrinsic_kind(node.op_def) != "read":
            return is_pure(node.op_def)
        updates = timetable.updates[timetable.source(node.inputs[0]).op]
        later = (update for update in updates if update.sequence > node.sequence)
        return all(timetable.turns[update].time >= cut.time for update in later)

    def _in_order(self) -> Iterator[_Cut]:
        for _, cuts in sorted(self._cuts.items()):
            yield from (cuts[place] for place in sorted(cuts))

    def _ordered(self, cut: _Cut) -> list[Operation]:
        return sorted(cut.nodes, key=lambda node: (self._timetable.turns[node].rank, node.sequence))

    def _number(self, output: Output[Any]) -> int:
        return self._numbers.setdefault(output, len(self._numbers))

    def _subgraph(self, cut: _Cut) -> Subgraph:
        ops: dict[OpDef, int] = {}
        records: list[NodeRecord] = []
        names: dict[Output[Any], str] = {}
        taken = NameTable()  # the model's names may clash with those of the timetable's own nodes

        def add(name: str, op_def: OpDef, ys: Sequence[Output[Any]], **fields: Any) -> None:
            name, op = taken.reserve(name), ops.setdefault(op_def, len(ops))
            dtypes = [dtype_name(y.dtype) for y in ys]
            records.append(NodeRecord(name, op, outputs=dtypes, **fields, **_UNPLACED))
            for index, y in enumerate(ys):
                names.setdefault(y, f"{name}:{index}")  # a feed has come first

        for x in cut.feeds:
            own = {"attrs": {"dtype": x.dtype, "shape": None}, "is_initializer": False}
            add(f"{x.op.name}/received", definition_of("Placeholder"), [x], inputs={}, **own)
        for node in (*cut.variables, *self._ordered(cut)):
            sources = map_tensors(lambda x: names[self._timetable.source(x)], grouped_inputs(node))
            inputs = dict(zip((arg.name for arg in node.op_def.inputs), sources, strict=True))
            own = {"attrs": dict(node.attrs), "is_initializer": node.env.is_initializer(node)}
            add(node.name, node.op_def, node.outputs, inputs=inputs, **own)
        return Subgraph(
            {op.pack.loader: op.pack.digest for op in ops if not op.pack.is_builtin},
            (list(map(describe, ops)), records),
            *({self._number(x): names[x] for x in each} for each in (cut.feeds, cut.fetches)),
        )
