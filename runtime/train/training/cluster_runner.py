"""The runner of a graph whose variables live in a cluster's shards."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from ...cluster import Cluster, ClusterSession
from ...cluster.plan import ClusterPlan
from ...cluster.steps import Dispatcher, SynchronousStep
from ...core import Graph, InvalidArgumentError, Variable
from ...execution import Session
from ...execution.session import Feeds, RunRequest
from .runners import GraphRunner, StepResult, cached_steps, feeds_of


class ClusterRunner(GraphRunner):
    """With no workers it steps as any graph's runner does, and only its session differs."""

    def __init__(
        self, graph: Graph, step: Variable[Any], init_feeds: Feeds | None, cluster: Cluster
    ) -> None:
        super().__init__(graph, step, init_feeds)
        self.max_restarts = cluster.max_restarts
        self.batches_per_step = max(1, cluster.workers) if cluster.synchronous else 1
        self._cluster = cluster

    def start(self, checkpoint: str | None) -> None:
        super().start(checkpoint)
        self._compiler = cast(ClusterSession, self.session)._remote
        self._dispatcher = Dispatcher[StepResult](self._compiler.fleet)
        self._worker_step = cached_steps(self._make_worker_step)

    @property
    def in_flight(self) -> int:
        return self._dispatcher.in_flight

    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        if not self._cluster.workers:
            return super().step(batches, summarise)
        keys = feeds_of(batches[0])
        for batch in batches[1:]:
            if set(feeds_of(batch)) != set(keys):
                raise InvalidArgumentError(
                    f"the batches of one step must feed the same operands, but one has {keys} and"
                    f" another {feeds_of(batch)}"
                )
        request = cast(RunRequest, self._step_function(keys, summarise))
        arrays = [request.arrays([batch[key] for key in keys]) for batch in batches]
        step = self._worker_step(request, tuple(array.ndim for array in arrays[0]))
        if isinstance(step, SynchronousStep):
            return [self._result(step.run(arrays), summarise)]
        self._dispatcher.start(step, arrays[0], partial(self._result, summarise=summarise))
        return self.drain() if self._cluster.synchronous else []

    def make_room(self) -> list[StepResult]:
        return self._dispatcher.make_room()

    def drain(self) -> list[StepResult]:
        return self._dispatcher.drain()

    def abandon(self) -> list[int]:
        failed = self._dispatcher.abandon()
        return [] if self._cluster.synchronous else failed  # where `step` itself has raised

    def _make_worker_step(
        self, request: RunRequest, ranks: tuple[int, ...]
    ) -> SynchronousStep | ClusterPlan:
        """A step that one worker takes alone need not be split."""
        if self.batches_per_step > 1:
            feeds = dict(zip(request.feeds, ranks, strict=True))
            return SynchronousStep(self._compiler, request.fetches, request.targets, feeds)
        plan = cast(ClusterPlan, request.plan())
        plan.give_to(self._compiler.fleet.workers)
        return plan

    def _create_session(self, checkpoint: str | None) -> Session:
        return self._scaffold.create_session(checkpoint, self._init_feeds, cluster=self._cluster)
