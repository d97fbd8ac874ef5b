"""Training steps on the workers: all of them on one step, or each on its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np

from ..core import Operation, Output
from ..core.dtypes import Array
from ..execution.plan import check_feed_shapes
from .batches import unsplittable
from .client import Delivery
from .fleet import Fleet
from .placement import CLIENT
from .plan import ClusterPlan, Compiler
from .pooling import Pool, Pooling
from .rewrites import Rewrites
from .split import Split
from .transport import Process, Reply

_Result = TypeVar("_Result")


class SynchronousStep:
    """One update from a batch for each worker. Nothing is applied until all have answered."""

    def __init__(
        self,
        compiler: Compiler,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Mapping[Output[Any], int],
    ) -> None:
        """`feeds` gives each one's rank."""
        compiler.placement.update()
        split = Split(compiler.placement, fetches, targets, feeds)
        crossings = split.crossings
        places = {value: crossing.place for value, crossing in crossings.items()}
        self._compiler, self._feeds = compiler, list(feeds)
        self._sizes, self._rewrites = split.sizes, Rewrites(split.flow, split.nodes)
        self._prologue = split.prologue and ClusterPlan(
            compiler, split.prologue, split.given, dict.fromkeys(feeds, CLIENT)
        )
        self._finish = ClusterPlan(compiler, split.second_half, fetches, places)

        numbers = {value: number for number, value in enumerate(crossings)}
        self._means = list(dict.fromkeys(c.averaged for c in crossings.values() if c.averaged))
        self._counted = list(dict.fromkeys(each for group in self._means for each in group))
        pools = [
            Pool(
                how,
                self._means.index(averaged) if averaged else None,
                None if ids is None else numbers[ids],
                axis,
            )
            for how, _, averaged, ids, axis in crossings.values()
        ]
        needs = self._finish.itinerary.feeds_by_place(len(pools))
        self._pools = {place: _with_partners(pools, needs[place]) for place in needs}

        workers, values = compiler.fleet.workers, list(crossings)
        self._starts = []
        for group in filter(None, (workers[:1], workers[1:])):
            is_first = group[0] is workers[0]
            given = [n for n, pool in enumerate(pools) if is_first or pool.how != "first"]
            wanted = list(dict.fromkeys([*self._counted, *(values[number] for number in given)]))
            nodes = split.first_half(wanted)
            fed = dict.fromkeys([*feeds, *split.given, *self._rewrites.margins.values()], CLIENT)
            plan = ClusterPlan(compiler, nodes, wanted, fed, self._rewrites.by_node)
            plan.give_to(group)
            positions = {value: at for at, value in enumerate(wanted)}
            parcels = [
                {n: positions[values[n]] for n in own if is_first or own[n].how != "first"}
                for own in self._pools.values()
            ]
            self._starts += [(plan, parcels)] * len(group)

    def run(self, batches: Sequence[Sequence[Array]]) -> list[Array]:
        fleet = self._compiler.fleet
        for batch in batches:
            check_feed_shapes(self._feeds, batch)
        by_feed = [dict(zip(self._feeds, batch, strict=True)) for batch in batches]
        self._sizes.check(by_feed)
        with fleet.watched():
            given = []
            if self._prologue:
                given = self._compiler.client.travel(
                    self._prologue.trip, dict(enumerate(batches[0]))
                )
            positions = self._rewrites.values(self._sizes, by_feed)
            batches = [
                [*batch, *given, *own] for batch, own in zip(batches, positions, strict=True)
            ]
            parts = [
                fleet.transport.submit_for_parts(
                    worker, len(parcels), "contribute", plan.key, batch, len(self._counted), parcels
                )
                for worker, batch, (plan, parcels) in zip(
                    fleet.workers, batches, self._starts, strict=False
                )
            ]
            replies = dict(zip(self._pools, zip(*parts, strict=True), strict=True))
            sizes, parcels = zip(*fleet.transport.results(replies.pop(CLIENT)), strict=True)
            shares = self._shares(np.array(sizes))
            feeds = Pooling(self._pools[CLIENT], shares).pool(parcels)
            deliveries = {
                shard: Delivery(Pooling(self._pools[shard], shares), replies[shard])
                for shard in replies
            }
            return self._compiler.client.travel(self._finish.trip, feeds, deliveries)

    def _shares(self, sizes: Array) -> list[list[float]]:
        """`sizes` has a row for each worker, and a column for each tensor that is averaged."""
        fractions = dict(zip(self._counted, (sizes / np.maximum(sizes.sum(0), 1)).T, strict=True))
        for first, *others in self._means:
            for other in others:
                if not np.allclose(fractions[first], fractions[other], rtol=1e-9, atol=0):
                    raise unsplittable(
                        f"the loss has means of {first.op.name!r} and {other.op.name!r}, whose"
                        " sizes vary differently from batch to batch"
                    )
        return [fractions[group[0]].tolist() for group in self._means]


def _with_partners(pools: Sequence[Pool], numbers: set[int]) -> dict[int, Pool]:
    """Rows and their ids are merged together, even where only one of them is needed."""
    pairs = [(n, pool.ids) for n, pool in enumerate(pools) if pool.ids is not None]
    partners = (number for pair in pairs if not numbers.isdisjoint(pair) for number in pair)
    return {number: pools[number] for number in sorted(numbers.union(partners))}


class Dispatcher(Generic[_Result]):
    """Gives whole steps to whichever worker is free. Each has one at a time."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._busy: dict[Reply, tuple[int, Callable[[list[Array]], _Result]]] = {}
        self._count = 0  # of the steps that have begun
        self._failed: set[int] = set()  # their numbers

    @property
    def in_flight(self) -> int:
        return len(self._busy)

    def make_room(self) -> list[_Result]:
        """If no worker is free, wait for a step to end."""
        return [self._await_one()] if 0 < len(self._busy) == self._fleet.worker_count else []

    def start(
        self, plan: ClusterPlan, feeds: Sequence[Array], finish: Callable[[list[Array]], _Result]
    ) -> None:
        """Begin a step on a free worker. Its result will be `finish` of its values."""
        plan.check_shapes(feeds)
        with self._fleet.watched():
            reply = self._fleet.transport.submit(self._idle(), "run", plan.key, feeds)
        self._busy[reply] = self._count, finish
        self._count += 1

    def drain(self) -> list[_Result]:
        """The results of all the steps that have begun, as they end."""
        return [self._await_one() for _ in range(len(self._busy))]

    def abandon(self) -> list[int]:
        """Let all steps end, so that none lands later. Gives those that raised, the newest as -1."""
        while self._busy and self._fleet.is_running:
            with suppress(Exception):
                self.drain()
        self._busy.clear()
        failed, self._failed = self._failed, set()
        return sorted(number - self._count for number in failed)

    def _idle(self) -> Process:
        busy = {reply.process.name for reply in self._busy}
        return next(worker for worker in self._fleet.workers if worker.name not in busy)

    def _await_one(self) -> _Result:
        transport = self._fleet.transport
        with self._fleet.watched():
            reply = transport.first_to_end(list(self._busy))
            number, finish = self._busy.pop(reply)
            self._failed.add(number)
            (values,) = transport.results([reply])
            self._failed.remove(number)
            return finish(values)
