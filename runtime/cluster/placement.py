"""Decides which shard holds each variable."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from ..core import Graph, InvalidArgumentError, Operation, ledger_of
from ..core.graph import Node, variable_of
from ..core.operation import intrinsic_kind
from ..state.collections import Keys

# A place is a shard's number, or one of these. What needs only constants is computed where used.
CLIENT, ANYWHERE = -1, -2

_SHARD_DEVICE = re.compile(r"/shard:(\d+)")


class Placement:
    """Parts take the shards in turn, other tensors likewise, and scalars go to the first.

    Variables stay together if they are colocated, or if one op updates them.
    """

    def __init__(self, graph: Graph, shard_count: int) -> None:
        self.graph = graph
        self._shard_count = shard_count
        self._homes: dict[Operation, int] = {}
        self._local: set[Operation] = set()
        self._turns = {"part": count(), "whole": count()}
        self._seen = 0  # nodes
        self.update()

    def home(self, handle: Operation) -> int:
        return self._homes[handle]

    def pin(self, node: Operation) -> int | None:
        """The shard that a node's colocation or device names, if any."""
        beside = _variable_beside(node)
        return self._device_of(node) if beside is None else self._homes[beside]

    def is_cached(self, handle: Operation) -> bool:
        """Whether workers keep a copy. Local state, such as a vocabulary, seldom changes."""
        return handle in self._local or self.cached_read(handle) is not None

    def cached_read(self, handle: Operation) -> Operation | None:
        read = ledger_of(self.graph).cached_reads.get(handle)
        return None if read is None else read.op

    def whole_of(self, handle: Operation) -> str | None:
        """The name of the variable that this one is a part of, if any."""
        variable = ledger_of(self.graph).variables.get(handle.name)
        info = None if variable is None else variable.partition_info
        return None if info is None else info.full_name

    def update(self) -> None:
        """Place the variables that the graph has gained."""
        with ledger_of(self.graph).lock:
            self._place(list(ledger_of(self.graph).nodes.values())[self._seen :])

    def _place(self, nodes: list[Node]) -> None:
        shared = {each.op for each in self.graph.get_collection(Keys.GLOBAL_VARIABLES)}
        handles = [node for node in nodes if intrinsic_kind(node.op_def) == "variable"]
        links = _links(nodes)
        named: dict[Operation, int] = {
            each: shard for each in handles if (shard := self._device_of(each)) is not None
        }
        self._homes |= named
        for handle in handles:
            if handle not in self._homes:
                group = _connected(handle, links)
                homes = (self._homes[each] for each in group if each in self._homes)
                home = next(homes, None)
                home = self._next_shard(group) if home is None else home
                self._homes |= {each: home for each in group if each not in self._homes}
        self._local.update(each for each in handles if each not in shared)
        self._seen += len(nodes)

    def _next_shard(self, group: list[Operation]) -> int:
        if all(each.attrs["shape"] == () for each in group):
            return 0
        turns = self._turns["part" if any(map(self.whole_of, group)) else "whole"]
        return next(turns) % self._shard_count

    def _device_of(self, node: Operation) -> int | None:
        found = _SHARD_DEVICE.fullmatch(node.device)
        if found and int(found[1]) >= self._shard_count:
            raise InvalidArgumentError(
                f"{node.name!r} is on the device {node.device!r}, but the cluster's last shard is"
                f" '/shard:{self._shard_count - 1}'"
            )
        return int(found[1]) if found else None


def _variable_beside(node: Operation) -> Operation | None:
    """The innermost variable that a node is colocated with, perhaps through other nodes."""
    for other in reversed(node.colocation):
        if intrinsic_kind(other.op_def) == "variable":
            return other
        if (found := _variable_beside(other)) is not None:
            return found
    return None


def _links(nodes: Iterable[Node]) -> dict[Operation, list[Operation]]:
    """For each variable, those that must be on its shard."""
    links: defaultdict[Operation, list[Operation]] = defaultdict(list)
    for node in nodes:
        group = [variable_of(each) for each in node.state_inputs()]
        if intrinsic_kind(node.op_def) == "variable" and (beside := _variable_beside(node)):
            group = [node, beside]
        for other in group[1:]:
            links[group[0]].append(other)
            links[other].append(group[0])
    return links


def _connected(start: Operation, links: dict[Operation, list[Operation]]) -> list[Operation]:
    """`start` and all that is linked to it, the nearest first."""
    group, seen = [start], {start}
    for each in group:
        fresh = [other for other in dict.fromkeys(links.get(each, ())) if other not in seen]
        seen.update(fresh)
        group += fresh
    return group
