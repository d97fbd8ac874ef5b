"""Carries out a run: its own stages here, and between them a request to each shard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.dtypes import Array
from .placement import CLIENT
from .pooling import Pooling
from .stage import LoadedStage, Stage
from .transport import Process, Reply, Transport


class Request(NamedTuple):
    shard: int
    stage: tuple[int, int]  # the key of the shard's stages, and the time of this one
    feeds: tuple[int, ...]
    cached: Mapping[int, str]  # values that are variables which the client keeps copies of


class Itinerary(NamedTuple):
    """Values have numbers, of which the feeds' come first."""

    legs: tuple[Stage | list[Request], ...]
    results: tuple[int, ...]

    def feeds_by_place(self, count: int) -> dict[int, set[int]]:
        """Which of the `count` feeds each shard needs, and the client."""
        needs = {CLIENT: set(self.results)}
        for leg in self.legs:
            if isinstance(leg, Stage):
                needs[CLIENT].update(leg.feeds)
                continue
            for request in leg:
                needs.setdefault(request.shard, set()).update(request.feeds)
        feeds = {place: numbers.intersection(range(count)) for place, numbers in needs.items()}
        return {place: feeds[place] for place in feeds if feeds[place] or place == CLIENT}


class Delivery(NamedTuple):
    """Feeds that go from the workers straight to a shard."""

    pooling: Pooling
    parcels: Sequence[Reply]


class Trip:
    """An itinerary whose stages are ready to run."""

    def __init__(self, itinerary: Itinerary) -> None:
        legs = itinerary.legs
        self.legs = [LoadedStage(leg, {}) if isinstance(leg, Stage) else leg for leg in legs]
        self.results = itinerary.results


class Client:
    def __init__(self, transport: Transport, shards: Sequence[Process]) -> None:
        self._transport = transport
        self._shards = shards
        self._copies: dict[str, tuple[int, Array]] = {}  # of cached variables, with their versions

    def travel(
        self,
        trip: Trip,
        feeds: Mapping[int, Array],
        deliveries: Mapping[int, Delivery] | None = None,
    ) -> list[Array]:
        """The results, which may be read-only or shared. `deliveries` is by shard."""
        values = dict(feeds)
        for leg in trip.legs:
            if isinstance(leg, LoadedStage):
                values |= leg.run(values)
            else:
                self._exchange(leg, values, deliveries or {})
        return [values[number] for number in trip.results]

    def _exchange(
        self, requests: list[Request], values: dict[int, Array], deliveries: Mapping[int, Delivery]
    ) -> None:
        copies, replies = self._copies.copy(), []  # another thread may replace one meanwhile
        for shard, stage, feeds, cached in requests:
            pooling, parcels = deliveries.get(shard, (None, ()))
            direct = () if pooling is None else pooling.pools
            sent = {number: values[number] for number in feeds if number not in direct}
            versions = {name: copies[name][0] if name in copies else -1 for name in cached.values()}
            arguments = (stage, sent, versions, pooling, *parcels)
            replies.append(self._transport.submit(self._shards[shard], "run", *arguments))
        for request, reply in zip(requests, self._transport.results(replies), strict=True):
            results, changed = reply
            # Copied, since a transport may lend memory that it needs back.
            changed = {name: (version, array.copy()) for name, (version, array) in changed.items()}
            self._copies |= changed
            copies |= changed
            values |= results | {number: copies[name][1] for number, name in request.cached.items()}


class Worker:
    """The object in a worker's process."""

    def __init__(self, transport: Transport, shards: Sequence[Process]) -> None:
        self._client = Client(transport, shards)
        self._trips: dict[int, Trip] = {}

    def install(self, key: int, itinerary: Itinerary) -> None:
        self._trips[key] = Trip(itinerary)

    def forget(self, key: int) -> None:
        self._trips.pop(key, None)

    def run(self, key: int, feeds: Sequence[Array]) -> list[Array]:
        return self._client.travel(self._trips[key], dict(enumerate(feeds)))

    def contribute(
        self,
        key: int,
        feeds: Sequence[Array],
        counted: int,
        parcels: Sequence[Mapping[int, int]],
    ) -> list[object]:
        """Parcels of results under new numbers. The first also has the first results' sizes."""
        results = self.run(key, feeds)
        sizes = [result.size for result in results[:counted]]
        first, *rest = [{n: results[at] for n, at in parcel.items()} for parcel in parcels]
        return [(sizes, first), *rest]
