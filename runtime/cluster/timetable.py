"""Gives each node of a run a place and a time.

The client, which is a worker or the program itself, works at even times. At odd times it sends
each shard one request, and waits. Every node is as early as its inputs allow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from ...ops import Ops
from ..core import Graph, InvalidArgumentError, Operand, Operation, Output, ledger_of
from ..core.graph import Node, variable_of
from ..core.operand import build_operand, exactly_named, grouped_inputs
from ..core.operation import intrinsic_kind, map_tensors
from ..execution.program import is_pure
from .lookups import Lookup, Routing, lookups_of, on_fetched, table_joined_for
from .placement import ANYWHERE, CLIENT, Placement


class Turn(NamedTuple):
    place: int
    time: int
    rank: float  # orders the nodes of one place and time; ties go by creation


class Rewrite(NamedTuple):
    """What to run in place of a node."""

    build: Callable[..., Operation]  # takes `Ops`, a scope of the node's name, the node, its inputs
    feeds: Sequence[Output[Any]] = ()  # and then these


class Timetable:
    """`nodes` are in creation order. `feeds` gives the place where each fed value starts."""

    def __init__(
        self,
        placement: Placement,
        nodes: Sequence[Node],
        feeds: Mapping[Output[Any], int],
        rewrites: Mapping[Operation, Rewrite],
    ) -> None:
        self.placement = placement
        self.feeds = feeds
        self.turns: dict[Operation, Turn] = {}
        self.updates: defaultdict[Operation, list[Operation]] = defaultdict(list)  # by variable
        self.bypassed: set[Operation] = set()  # what led to nodes that are replaced
        self._aliases: dict[Output[Any], Output[Any]] = {}
        self._floors: dict[Operation, int] = {}  # the times that control inputs ask for
        self._last_use: dict[Operation, int] = {}  # by variable
        self._lookups: defaultdict[tuple[int, tuple[Operation, ...]], list[Lookup]]
        self._lookups = defaultdict(list)
        self._scratch = Graph()  # for the nodes that replace others
        self._before_updates = _before_updates(nodes)
        self._initial_pins = _initial_pins(placement, nodes)
        for node in nodes:
            self._add(node)
        self._share_reads()
        for replaced, rewrite in {**self._fetch_lookups(), **rewrites}.items():
            if replaced in self.turns:
                self._replace(replaced, rewrite)

    def source(self, output: Output[Any]) -> Output[Any]:
        """The output that really gives this one's value, or for a reference the variable's own."""
        while output in self._aliases:
            output = self._aliases[output]
        return variable_of(output).output(0) if output.is_reference else output

    def _add(self, node: Node) -> None:
        # Only effects wait for control inputs, so that equal reads can share a request.
        waits = (self._floors.get(each.op, 0) for each in node.inputs)
        controls = (self._ended(each) for each in node.control_inputs)
        self._floors[node] = floor = max((*waits, *controls), default=0)
        kind = intrinsic_kind(node.op_def)
        if kind in ("variable", "no_op"):
            return
        handles = [variable_of(each) for each in node.inputs if each.is_reference]
        time = 0 if kind or is_pure(node.op_def) else floor
        if lookups := self._lookups_of(node):
            place, time = CLIENT, max(map(self._request, lookups)) + 1
        else:
            place = self._home(node, handles) if handles else self._place(node)
        for handle in handles:
            last_use = self._last_use.get(handle, 0) if node.op_def.is_update else 0
            time = max(time, last_use, self._last_update(handle))
        values = [each for each in node.inputs if not each.is_reference]
        time = _turn_of(place, max([time, *(self._arrival(each, place) for each in values)]))
        self.turns[node] = Turn(place, time, -inf if place == ANYWHERE else node.sequence)
        for handle in dict.fromkeys(handles):
            self._last_use[handle] = max(time, self._last_use.get(handle, 0))
            if node.op_def.is_update:
                self.updates[handle].append(node)

    def _ended(self, node: Operation) -> int:
        time = self.turns[node].time if node in self.turns else 0
        return max(time, self._floors.get(node, 0))

    def _last_update(self, handle: Operation) -> int:
        updates = self.updates[handle]
        return self.turns[updates[-1]].time if updates else 0

    def _arrival(self, value: Output[Any], place: int) -> int:
        if value in self.feeds:
            return 0
        turn = self.turns[value.op]
        return turn.time + (turn.place not in (place, ANYWHERE))

    def _home(self, node: Node, handles: list[Operation]) -> int:
        homes = {handle.name: self.placement.home(handle) for handle in handles}
        if len(set(homes.values())) > 1:
            raise InvalidArgumentError(
                f"{node.name!r} updates variables on different shards, {homes}; colocate them, or"
                " build it before the session"
            )
        return homes[handles[0].name]

    def _place(self, node: Node) -> int:
        """Beside its tensors if one shard has them all, so that a part is never sent for this."""
        places = {each: self._residence(each) for each in node.inputs}
        is_constant = intrinsic_kind(node.op_def) == "constant"
        if is_constant or (is_pure(node.op_def) and set(places.values()) <= {ANYWHERE}):
            return ANYWHERE
        pin = self._initial_pins.get(node, self.placement.pin(node))
        # Colocation is for what leads to an update. Merging rows does, but is there to send less.
        is_idle = node.colocation and node not in self._before_updates
        if pin is not None and not is_idle and not node.op_def.facts.distinct:
            return pin
        tensors = [each for each in places if places[each] != ANYWHERE and each.shape != ()]
        found = {places[each] for each in tensors}
        return found.pop() if len(found) == 1 and not _grows(node, tensors) else CLIENT

    def _residence(self, value: Output[Any]) -> int:
        if value in self.feeds:
            return self.feeds[value]
        if intrinsic_kind(value.op.op_def) == "read":
            handle, placement = variable_of(value.op.inputs[0]), self.placement
            is_copied = placement.is_cached(handle) and not placement.whole_of(handle)
            if is_copied or value.op is placement.cached_read(handle):
                return CLIENT
        return self.turns[value.op].place

    def _lookups_of(self, node: Node) -> list[Lookup]:
        for name in filter(None, map(self.placement.whole_of, table_joined_for(node, self.feeds))):
            raise InvalidArgumentError(
                f"{node.name!r} would fetch all of {name!r} from the shards; use the variable's"
                " own `gather` or `embedding_bag`, which fetch only the rows"
            )
        return list(filter(self._is_fetched, lookups_of(node, self.feeds)))

    def _is_fetched(self, lookup: Lookup) -> bool:
        pin = self.placement.pin(lookup.node)
        if all(self.placement.home(part) == pin for part in lookup.table):
            return False  # an update's own lookups stay beside it
        for read, handle in zip(lookup.reads, lookup.table, strict=True):
            is_stale = any(update.sequence > read.sequence for update in self.updates[handle])
            if is_stale or read is self.placement.cached_read(handle):
                return False
        return True

    def _request(self, lookup: Lookup) -> int:
        """The time at which the shards gather the rows, which they do before any update."""
        routed = _turn_of(CLIENT, max(self._arrival(each, CLIENT) for each in lookup.sources))
        updated = (self._last_update(handle) + 1 for handle in lookup.table)
        time = _turn_of(0, max(routed, *updated))
        for handle in lookup.table:
            self._last_use[handle] = max(time, self._last_use.get(handle, 0))
        self._lookups[time, lookup.table].append(lookup)
        return time

    def _share_reads(self) -> None:
        """Each use of a variable has a read of its own, and equal ones need sending only once."""
        first: dict[object, Output[Any]] = {}
        for node, turn in list(self.turns.items()):
            if intrinsic_kind(node.op_def) == "read" and node.output(0) not in self.feeds:
                handle = variable_of(node.inputs[0])
                version = sum(update.sequence < node.sequence for update in self.updates[handle])
                twin = first.setdefault((handle, version, turn.time), node.output(0))
                if twin.op is not node:
                    self._aliases[node.output(0)] = twin
                    del self.turns[node]

    def _fetch_lookups(self) -> dict[Operation, Rewrite]:
        fetched: defaultdict[Node, dict[int, Any]] = defaultdict(dict)
        for (time, table), lookups in self._lookups.items():
            rows, places = self._fetch(time, table, lookups)
            for lookup, own_places in zip(lookups, places, strict=True):
                fetched[lookup.node][lookup.number] = rows, own_places
        return {node: Rewrite(partial(on_fetched, fetched=fetched[node])) for node in fetched}

    def _fetch(
        self, time: int, table: tuple[Operation, ...], lookups: list[Lookup]
    ) -> tuple[Operand[Any], list[Operand[Any]]]:
        tf = Ops(self._scratch.base_scope)
        for segment in lookups[0].node.name.split("/"):  # so that an error names the lookup
            tf = tf.with_sub_scope(segment)
        with self._building(Turn(CLIENT, time - 1, inf)):
            ids = [each.ids(tf.scope, [*map(self._proxy, each.sources)]) for each in lookups]
            routing = Routing(tf, [part.attrs["shape"][0] for part in table], ids)
        found = []
        for part, wanted in zip(table, routing.wanted, strict=True):
            with self._building(Turn(self.placement.home(part), time, -1)):
                found.append(tf.gather(self._proxy(part.output(0)), wanted, 0))
        with self._building(Turn(CLIENT, time + 1, -1)):
            return routing.join(found)

    def _replace(self, node: Operation, rewrite: Rewrite) -> None:
        self.bypassed.update(each.op for each in node.inputs)
        base = self._scratch.base_scope
        named = exactly_named(base, ledger_of(self._scratch).names.reserve(node.name))
        with self._building(self.turns.pop(node)):
            inputs = map_tensors(self._proxy, grouped_inputs(node))
            twin = rewrite.build(Ops(base), named, node, inputs, *map(self._proxy, rewrite.feeds))
        pairs = zip(node.outputs, twin.outputs, strict=True)
        self._aliases |= {old: new for old, new in pairs if old not in self.feeds}

    def _proxy(self, tensor: Output[Any]) -> Output[Any]:
        """A tensor of the scratch graph for one of the model."""
        op_type = "VarHandleOp" if tensor.is_reference else "Placeholder"
        scope = self._scratch.base_scope
        proxy = build_operand(scope, op_type, dtype=tensor.dtype, shape=tensor.shape).as_output()
        self._aliases[proxy] = tensor
        return proxy

    @contextmanager
    def _building(self, turn: Turn) -> Iterator[None]:
        """Give `turn` to the nodes that the block adds to the scratch graph."""
        nodes = ledger_of(self._scratch).nodes
        count = len(nodes)
        yield
        for node in islice(reversed(nodes.values()), len(nodes) - count):
            kind = intrinsic_kind(node.op_def)
            if kind not in ("placeholder", "variable"):
                self.turns[node] = Turn(ANYWHERE, 0, -inf) if kind == "constant" else turn


def _turn_of(place: int, time: int) -> int:
    """The first time from `time` on at which `place` works."""
    return time if place == ANYWHERE or time % 2 == (place != CLIENT) else time + 1


def _grows(node: Node, tensors: list[Output[Any]]) -> bool:
    sizes = [each.size for each in tensors]
    known = [size for size in sizes if size is not None]
    return known == sizes and any((each.size or 0) > max(known) for each in node.outputs)


def _before_updates(nodes: Sequence[Node]) -> set[Operation]:
    found: set[Operation] = set()
    for node in reversed(nodes):
        if node.op_def.is_update or node in found:
            found.update(each.op for each in node.inputs)
    return found


def _initial_pins(placement: Placement, nodes: Sequence[Node]) -> dict[Operation, int]:
    """A variable's first value is computed on its shard, unless other shards need it too."""
    users: defaultdict[Operation, set[int]] = defaultdict(set)
    pins: dict[Operation, int] = {}
    for node in reversed(nodes):
        if node.op_def.is_update and node.env.is_initializer(node):
            pins[node] = placement.home(variable_of(node.state_inputs()[0]))
        elif node.env.is_initializer(node) and len(users[node]) == 1 and CLIENT not in users[node]:
            (pins[node],) = users[node]
        for each in node.inputs:
            users[each.op].add(pins.get(node, CLIENT))
    return pins
