"""A training step that all the workers take together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core import Operation, Output
from ..core.dtypes import Array
from ..execution.plan import check_feed_shapes
from .batches import unsplittable
from .fleet import Fleet
from .placement import CLIENT
from .plan import ClusterPlan
from .pooling import Pool, pooled
from .rewrites import Rewrites
from .split import Split


class SynchronousStep:
    """One update from a batch for each worker. Nothing is applied until all have answered."""

    def __init__(
        self,
        fleet: Fleet,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Mapping[Output[Any], int],
    ) -> None:
        """`feeds` gives each one's rank."""
        fleet.placement.update()
        split = Split(fleet.placement, fetches, targets, feeds)
        self._fleet, self._feeds, self._sizes = fleet, list(feeds), split.sizes
        self._rewrites = Rewrites(split.flow, split.sizes, split.nodes)
        self._crossings = crossings = split.crossings
        self._numbers = numbers = {value: number for number, value in enumerate(crossings)}
        self._counted = list(dict.fromkeys(x for each in crossings.values() for x in each.averaged))
        fed = dict.fromkeys(feeds, CLIENT)
        self._prologue = split.prologue and ClusterPlan(fleet, split.prologue, split.given, fed)
        places = {value: crossing.place for value, crossing in crossings.items()}
        self._finish = ClusterPlan(fleet, split.second_half, fetches, places)

        # Rows and their ids are merged together, even where only one of them is needed.
        pairs = [{numbers[x], numbers[c.ids]} for x, c in crossings.items() if c.ids is not None]
        self._sent: dict[int, list[Output[Any]]] = {}  # by place
        for place, needed in self._finish.itinerary.feeds_by_place(len(crossings)).items():
            needed = needed.union(*(pair for pair in pairs if pair & needed))
            self._sent[place] = [value for value in crossings if numbers[value] in needed]

        fed |= dict.fromkeys([*split.given, *self._rewrites.margins.values()], CLIENT)
        # For each worker its plan, and which of the results go in each parcel.
        self._starts: list[tuple[ClusterPlan, list[dict[int, int]]]] = []
        for group in filter(None, (fleet.workers[:1], fleet.workers[1:])):
            given = [x for x in crossings if not self._starts or crossings[x].how != "first"]
            wanted = {x: at for at, x in enumerate(dict.fromkeys([*self._counted, *given]))}
            plan = ClusterPlan(
                fleet, split.first_half(wanted), [*wanted], fed, self._rewrites.by_node
            )
            plan.give_to(group)
            parcels = [
                {numbers[x]: wanted[x] for x in own if x in wanted} for own in self._sent.values()
            ]
            self._starts += [(plan, parcels)] * len(group)

    def run(self, batches: Sequence[Sequence[Array]]) -> list[Array]:
        fleet, given = self._fleet, []
        for batch in batches:
            check_feed_shapes(self._feeds, batch)
        by_feed = [dict(zip(self._feeds, batch, strict=True)) for batch in batches]
        self._sizes.check(by_feed)
        margins, parts = self._rewrites.values(by_feed), []
        with fleet.watched():
            if self._prologue:
                given = fleet.client.travel(self._prologue.loaded, dict(enumerate(batches[0])))
            for at, worker in enumerate(fleet.workers[: len(batches)]):
                (plan, parcels), feeds = self._starts[at], [*batches[at], *given, *margins[at]]
                call = ("contribute", plan.key, feeds, len(self._counted), parcels)
                parts.append(fleet.transport.submit_for_parts(worker, len(parcels), *call))
            replies = dict(zip(self._sent, zip(*parts, strict=True), strict=True))
            sizes, own = zip(*fleet.transport.results(replies.pop(CLIENT)), strict=True)
            pools = self._pools(np.array(sizes))
            deliveries = {shard: (pools[shard], replies[shard]) for shard in replies}
            return fleet.client.travel(self._finish.loaded, pooled(pools[CLIENT], own), deliveries)

    def _pools(self, sizes: Array) -> dict[int, dict[int, Pool]]:
        """By place. `sizes` has a row for each worker, and a column for each tensor that is averaged."""
        fractions = (sizes / np.maximum(sizes.sum(0), 1)).T.tolist()
        shares, pools = dict(zip(self._counted, fractions, strict=True)), {}
        for value, (how, _, averaged, ids, axis) in self._crossings.items():
            first = shares[averaged[0]] if averaged else None
            for other in (x for x in averaged if shares[x] != first):
                raise unsplittable(
                    f"the loss has means of {averaged[0].op.name!r} and {other.op.name!r}, whose"
                    " sizes vary differently from batch to batch"
                )
            pools[value] = Pool(how, axis, None if ids is None else self._numbers[ids], first)
        return {
            place: {self._numbers[x]: pools[x] for x in own} for place, own in self._sent.items()
        }
