"""The settings of a cluster, whatever runs it."""

from __future__ import annotations

from abc import abstractmethod
from numbers import Integral
from typing import Any, Self
from weakref import WeakSet

from ..core import FailedPreconditionError, Graph, InvalidArgumentError, Variable
from ..execution.session import Feeds
from ..train.training.runners import ClusterBase
from .fleet import Fleet
from .runner import ClusterRunner
from .session import ClusterSession
from .transport import Transport


class Cluster(ClusterBase):
    """Says how many shards and workers each of its sessions starts."""

    def __init__(
        self, shards: int, workers: int = 0, *, synchronous: bool = True, max_restarts: int = 3
    ) -> None:
        self.shards = _count("shards", shards, 1)
        self.workers = _count("workers", workers, 0)
        self.max_restarts = _count("max_restarts", max_restarts, 0)
        self.synchronous = bool(synchronous)
        if not synchronous and not workers:
            raise InvalidArgumentError("Cluster: asynchronous training needs workers, but has 0")
        self._fleets: WeakSet[Fleet] = WeakSet()
        self._is_closed = False

    def session(self, graph: Graph, *, auto_init: bool = True) -> ClusterSession:
        """A `Session` whose variables live in new shards, until it or the cluster is closed."""
        if self._is_closed:
            raise FailedPreconditionError("this Cluster is closed")
        fleet = Fleet(self._transport(), self.shards, self.workers)
        session = ClusterSession(graph, fleet, auto_init=auto_init)
        self._fleets.add(fleet)
        return session

    def close(self) -> None:
        """End the processes of all its sessions."""
        self._is_closed = True
        for fleet in list(self._fleets):
            fleet.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _runner(self, step: Variable[Any], init_feeds: Feeds | None) -> ClusterRunner:
        runner = ClusterRunner(step, init_feeds, self.workers, self.synchronous)
        runner.cluster, runner.max_restarts = self, self.max_restarts
        return runner

    @abstractmethod
    def _transport(self) -> Transport: ...


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InvalidArgumentError(
            f"Cluster: {name} must be an integer of at least {least}, but is {value!r}"
        )
    return int(value)
