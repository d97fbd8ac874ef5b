"""Compiles a run into stages, and gives the shards theirs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from ..core import FailedPreconditionError, Graph, Operation, Output
from ..core.dtypes import Array
from ..core.graph import Node
from ..core.locks import cached_property
from ..execution import Profile, State
from ..execution.plan import check_feed_shapes
from ..execution.program import needed_nodes
from .client import Trip
from .cutting import Cutting
from .fleet import Fleet
from .placement import CLIENT, Placement
from .schedule import Rewrite, Schedule
from .transport import Process


class Compiler:
    """Turns runs of one graph into plans for one fleet."""

    def __init__(self, graph: Graph, fleet: Fleet) -> None:
        self.fleet = fleet
        self.placement = Placement(graph, fleet.shard_count)
        self.placement.update()  # first, so that a bad device costs no start-up
        self.client = fleet.start()

    def plan(
        self,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Sequence[Output[Any]],
        finished: Container[Operation] = (),
    ) -> ClusterPlan:
        nodes = needed_nodes(fetches, targets, set(feeds), finished)
        return ClusterPlan(self, nodes, fetches, dict.fromkeys(feeds, CLIENT))


class ClusterPlan:
    """The stages of one run. The shards have theirs for as long as this lives."""

    def __init__(
        self,
        compiler: Compiler,
        nodes: Sequence[Node],
        fetches: Sequence[Output[Any]],
        feeds: Mapping[Output[Any], int],
        rewrites: Mapping[Operation, Rewrite] | None = None,
    ) -> None:
        compiler.placement.update()
        fleet = compiler.fleet
        cutting = Cutting(Schedule(compiler.placement, nodes, feeds, rewrites or {}), fetches)
        self.key = fleet.new_key()
        self.itinerary = cutting.itinerary(self.key)
        self._compiler = compiler
        self._feeds = tuple(feeds)
        self._initializers = [node for node in nodes if node._scope.is_init]
        self._description = str(cutting)
        stages = cutting.shard_stages()
        fleet.install(self, self.key, {fleet.shards[shard]: stages[shard] for shard in stages})

    @cached_property
    def trip(self) -> Trip:
        return Trip(self.itinerary)

    def give_to(self, workers: Sequence[Process]) -> None:
        """Let these run it too, under `key`."""
        self._compiler.fleet.install(self, self.key, dict.fromkeys(workers, self.itinerary))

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
        with self._compiler.fleet.watched():
            results = self._compiler.client.travel(self.trip, dict(enumerate(feeds)))
        state.finished.update(self._initializers)
        return [array.copy() for array in results]
