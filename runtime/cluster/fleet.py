"""The processes of one session, which live and die together."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from ..core import FailedPreconditionError, Graph
from ..core.locks import new_lock
from .client import Client, Worker
from .placement import Placement
from .shard import ShardServer
from .transport import Process, ProcessDiedError, Transport


class Fleet:
    """Once one process has died the rest are ended, so that no late update lands anywhere."""

    def __init__(self, transport: Transport, shard_count: int, worker_count: int) -> None:
        self.transport = transport
        self._shard_count = shard_count
        self._worker_count = worker_count
        self.shards: list[Process] = []
        self.is_running = True
        self._workers: list[Process] = []
        self._death: str | None = None
        self.keys = count()  # of what the processes keep
        self._dropped: list[tuple[int, list[Process]]] = []
        self._lock = new_lock()

    def start(self, graph: Graph) -> None:
        """Place the variables first, so that a bad device costs no start-up."""
        self.placement = Placement(graph, self._shard_count)
        with self.watched():
            self.shards = self.transport.start("shard", self._shard_count, ShardServer)
        self.client = Client(self.transport, self.shards)

    @property
    def workers(self) -> list[Process]:
        """They start on first use."""
        with self._lock, self.watched():
            if not self._workers:
                factory = partial(Worker, self.transport, self.shards)
                self._workers = self.transport.start("worker", self._worker_count, factory)
            return self._workers

    def call(self, method: str, calls: Sequence[tuple[Process, *tuple[Any, ...]]]) -> list[Any]:
        """Call a method of several processes at once, each with the arguments that follow it."""
        with self.watched():
            submit = self.transport.submit
            return self.transport.results([submit(each, method, *rest) for each, *rest in calls])

    def install(self, owner: object, key: int, programs: Mapping[Process, object]) -> None:
        """Have each process keep its program under `key`, for as long as `owner` lives."""
        with self._lock:
            while self._dropped:
                dropped, holders = self._dropped.pop()
                self.call("forget", [(each, dropped) for each in holders])
        # A finalizer may run in any thread at any time, so it only leaves a note.
        weakref.finalize(owner, self._dropped.append, (key, list(programs)))
        self.call("install", [(each, key, program) for each, program in programs.items()])

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Every call to a process is made within this."""
        if self._death is not None:
            raise ProcessDiedError(self._death)
        if not self.is_running:
            raise FailedPreconditionError("this session's Cluster is closed")
        try:
            yield
        except ProcessDiedError as error:
            self._death = self._death or str(error)
            self.stop()
            raise

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            for process in (*self._workers, *self.shards):
                self.transport.stop(process)
