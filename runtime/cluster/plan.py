"""Compiles a run into subgraphs, and gives the shards theirs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from ..core import FailedPreconditionError, Operation, Output
from ..core.dtypes import Array
from ..core.graph import Node
from ..core.locks import cached_property
from ..execution import Profile, State
from ..execution.plan import check_feed_shapes
from ..execution.program import needed_nodes
from .client import Itinerary
from .cutting import Cutting
from .fleet import Fleet
from .placement import CLIENT
from .timetable import Rewrite, Timetable
from .transport import Process


class ClusterPlan:
    """The subgraphs of one run. The shards have theirs for as long as this lives."""

    def __init__(
        self,
        fleet: Fleet,
        nodes: Sequence[Node],
        fetches: Sequence[Output[Any]],
        feeds: Mapping[Output[Any], int],
        rewrites: Mapping[Operation, Rewrite] | None = None,
    ) -> None:
        fleet.placement.update()
        cutting = Cutting(Timetable(fleet.placement, nodes, feeds, rewrites or {}), fetches)
        self.key = next(fleet.keys)
        self.itinerary = cutting.itinerary(self.key)
        self.nodes = nodes
        self._fleet = fleet
        self._feeds = tuple(feeds)
        self._initializers = [node for node in nodes if node.env.is_initializer(node)]
        self._description = str(cutting)
        parts = {fleet.shards[shard]: own for shard, own in cutting.shard_subgraphs().items()}
        fleet.install(self, self.key, parts)

    @cached_property
    def loaded(self) -> Itinerary:
        return self.itinerary.loaded()

    def give_to(self, workers: Sequence[Process]) -> None:
        """Let these run it too, under `key`."""
        self._fleet.install(self, self.key, dict.fromkeys(workers, self.itinerary))

    def check_shapes(self, feeds: Sequence[Array]) -> None:
        check_feed_shapes(self._feeds, feeds)

    def describe(self, state: State, feeds: list[Array]) -> str:
        return self._description

    def run(self, state: State, feeds: list[Array], profile: Profile | None) -> list[Array]:
        if profile is not None:
            raise FailedPreconditionError(
                "a cluster's session cannot be profiled; `explain` and `usage` show what it sends"
            )
        self.check_shapes(feeds)
        with self._fleet.watched():
            results = self._fleet.client.travel(self.loaded, dict(enumerate(feeds)))
        state.finished.update(self._initializers)
        return [array.copy() for array in results]


def plan_run(
    fleet: Fleet,
    fetches: Sequence[Output[Any]],
    targets: Sequence[Operation],
    feeds: Sequence[Output[Any]],
    finished: Container[Operation] = (),
) -> ClusterPlan:
    nodes = needed_nodes(fetches, targets, set(feeds), finished)
    return ClusterPlan(fleet, nodes, fetches, dict.fromkeys(feeds, CLIENT))
