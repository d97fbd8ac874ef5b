"""The runner of a graph whose variables live in a cluster's shards."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, cast

from ..core import InvalidArgumentError, Variable
from ..execution.session import Feeds, RunRequest
from ..train.training.runners import GraphRunner, StepResult, as_feeds
from .fleet import Fleet
from .plan import ClusterPlan
from .session import ClusterSession
from .steps import SynchronousStep
from .transport import Reply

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
        self._fleet = cast(ClusterSession, self.session)._fleet
        self._busy: dict[Reply, tuple[int, bool]] = {}  # each step's number, and if it summarises
        self._begun = 0
        self._failed: set[int] = set()
        # Neither refers to this runner: a cycle would keep a dropped Trainer's processes alive.
        self._request = lru_cache(_CACHED_STEPS)(partial(RunRequest, self.session))
        make = partial(_worker_step, self._fleet, self.batches_per_step > 1)
        self._worker_step = lru_cache(_CACHED_STEPS)(make)

    @property
    def in_flight(self) -> int:
        return len(self._busy)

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
        step.check_shapes(arrays[0])
        busy = {reply.process.name for reply in self._busy}
        idle = next(worker for worker in self._fleet.workers if worker.name not in busy)
        with self._fleet.watched():
            reply = self._fleet.transport.submit(idle, "run", step.key, arrays[0])
        self._busy[reply] = self._begun, summarise
        self._begun += 1
        return self.drain() if self._is_synchronous else []

    def make_room(self) -> list[StepResult]:
        return [self._await_one()] if 0 < len(self._busy) == self._workers else []

    def drain(self) -> list[StepResult]:
        return [self._await_one() for _ in range(len(self._busy))]

    def abandon(self) -> list[int]:
        while self._busy and self._fleet.is_running:  # so that no step lands later
            with suppress(Exception):  # which `_failed` has noted
                self.drain()
        self._busy.clear()
        failed, self._failed = sorted(number - self._begun for number in self._failed), set()
        return [] if self._is_synchronous else failed  # where `step` itself has raised

    def _await_one(self) -> StepResult:
        with self._fleet.watched():
            reply = self._fleet.transport.first_to_end(list(self._busy))
            number, summarise = self._busy.pop(reply)
            self._failed.add(number)
            (values,) = self._fleet.transport.results([reply])
            self._failed.remove(number)
        return self.result(values, summarise)


def _worker_step(
    fleet: Fleet, is_split: bool, request: RunRequest, ranks: tuple[int, ...]
) -> SynchronousStep | ClusterPlan:
    """A step that one worker takes alone need not be split."""
    if is_split:
        feeds = dict(zip(request.feeds, ranks, strict=True))
        return SynchronousStep(fleet, request.fetches, request.targets, feeds)
    plan = cast(ClusterPlan, request.plan())
    plan.give_to(fleet.workers)
    return plan
