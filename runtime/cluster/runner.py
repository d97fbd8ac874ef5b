"""The runner of a graph whose variables live in a cluster's shards."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, cast

from ..core import InvalidArgumentError, Variable
from ..execution.session import Feeds, RunRequest
from ..train.training.runners import GraphRunner, StepResult, as_feeds
from .plan import ClusterPlan, Compiler
from .session import ClusterSession
from .steps import Dispatcher, SynchronousStep

_CACHED_STEPS = 16


class ClusterRunner(GraphRunner):
    """With no workers it steps as any graph's runner does, and only its session differs."""

    def __init__(
        self, step: Variable[Any], init_feeds: Feeds | None, workers: int, synchronous: bool
    ) -> None:
        super().__init__(step, init_feeds)
        self.batches_per_step = max(1, workers) if synchronous else 1
        self._workers, self._is_synchronous = workers, synchronous

    def start(self, checkpoint: str | None) -> None:
        super().start(checkpoint)
        compiler = cast(ClusterSession, self.session)._remote
        self._dispatcher = Dispatcher[StepResult](compiler.fleet)
        # Neither refers to this runner: a cycle would keep a dropped Trainer's processes alive.
        self._request = lru_cache(_CACHED_STEPS)(partial(RunRequest, self.session))
        make = partial(_worker_step, compiler, self.batches_per_step > 1)
        self._worker_step = lru_cache(_CACHED_STEPS)(make)

    @property
    def in_flight(self) -> int:
        return self._dispatcher.in_flight

    def step(self, batches: Sequence[Any], summarise: bool) -> list[StepResult]:
        if not self._workers:
            return super().step(batches, summarise)
        keys = tuple(as_feeds(batches[0]))
        for batch in batches[1:]:
            if set(as_feeds(batch)) != set(keys):
                raise InvalidArgumentError(
                    f"the batches of one step must feed the same operands, but one has {keys} and"
                    f" another {tuple(batch)}"
                )
        request = self._request(tuple(self.fetches(summarise)), keys, tuple(self.targets))
        arrays = [request.arrays([batch[key] for key in keys]) for batch in batches]
        step = self._worker_step(request, tuple(array.ndim for array in arrays[0]))
        if isinstance(step, SynchronousStep):
            return [self.result(step.run(arrays), summarise)]
        self._dispatcher.start(step, arrays[0], partial(self.result, summarise=summarise))
        return self.drain() if self._is_synchronous else []

    def make_room(self) -> list[StepResult]:
        return self._dispatcher.make_room()

    def drain(self) -> list[StepResult]:
        return self._dispatcher.drain()

    def abandon(self) -> list[int]:
        failed = self._dispatcher.abandon()
        return [] if self._is_synchronous else failed  # where `step` itself has raised


def _worker_step(
    compiler: Compiler, is_split: bool, request: RunRequest, ranks: tuple[int, ...]
) -> SynchronousStep | ClusterPlan:
    """A step that one worker takes alone need not be split."""
    if is_split:
        feeds = dict(zip(request.feeds, ranks, strict=True))
        return SynchronousStep(compiler, request.fetches, request.targets, feeds)
    plan = cast(ClusterPlan, request.plan())
    plan.give_to(compiler.fleet.workers)
    return plan
