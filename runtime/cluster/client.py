"""Carries out a run: its own subgraphs here, and between them a request to each shard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.dtypes import Array
from .placement import CLIENT
from .pooling import Pool
from .subgraph import LoadedSubgraph, Subgraph
from .transport import Process, Reply, Transport

# By shard, the feeds that go there straight from the workers: how to pool them, and their parcels.
Deliveries: TypeAlias = Mapping[int, tuple[Mapping[int, Pool], Sequence[Reply]]]


class Request(NamedTuple):
    shard: int
    subgraph: tuple[int, int]  # the key of the shard's subgraphs, and the time of this one
    feeds: tuple[int, ...]
    cached: Mapping[int, str]  # values that are variables which the client keeps copies of


class Itinerary(NamedTuple):
    """Values have numbers, of which the feeds' come first."""

    legs: tuple[Any, ...]  # subgraphs, and between them lists of requests
    results: tuple[int, ...]

    def loaded(self) -> Itinerary:
        """With subgraphs that are ready to run."""
        legs = (LoadedSubgraph(leg, {}) if isinstance(leg, Subgraph) else leg for leg in self.legs)
        return Itinerary(tuple(legs), self.results)

    def feeds_by_place(self, count: int) -> dict[int, set[int]]:
        """Which of the `count` feeds each shard needs, and the client."""
        needs = {CLIENT: set(self.results)}
        for leg in self.legs:
            if isinstance(leg, Subgraph):
                needs[CLIENT].update(leg.feeds)
                continue
            for request in leg:
                needs.setdefault(request.shard, set()).update(request.feeds)
        feeds = {place: numbers.intersection(range(count)) for place, numbers in needs.items()}
        return {place: feeds[place] for place in feeds if feeds[place] or place == CLIENT}


class Client:
    def __init__(self, transport: Transport, shards: Sequence[Process]) -> None:
        self._transport = transport
        self._shards = shards
        self._copies: dict[str, tuple[int, Array]] = {}  # of cached variables, with their versions

    def travel(
        self, itinerary: Itinerary, feeds: Mapping[int, Array], deliveries: Deliveries | None = None
    ) -> list[Array]:
        """The results, which may be read-only or shared."""
        values = dict(feeds)
        for leg in itinerary.legs:
            if isinstance(leg, LoadedSubgraph):
                values |= leg.run(values)
            else:
                self._exchange(leg, values, deliveries or {})
        return [values[number] for number in itinerary.results]

    def _exchange(
        self, requests: list[Request], values: dict[int, Array], deliveries: Deliveries
    ) -> None:
        copies, replies = self._copies.copy(), []  # another thread may replace one meanwhile
        for shard, subgraph, feeds, cached in requests:
            pools, parcels = deliveries.get(shard, ({}, ()))
            sent = {number: values[number] for number in feeds if number not in pools}
            versions = {name: copies[name][0] if name in copies else -1 for name in cached.values()}
            arguments = (subgraph, sent, versions, pools, *parcels)
            replies.append(self._transport.submit(self._shards[shard], "run", *arguments))
        for request, reply in zip(requests, self._transport.results(replies), strict=True):
            results, changed = reply
            # Copied, since a transport may lend memory that it needs back.
            changed = {name: (version, array.copy()) for name, (version, array) in changed.items()}
            self._copies |= changed
            copies |= changed
            values |= results | {number: copies[name][1] for number, name in request.cached.items()}


class Worker(Client):
    """The object in a worker's process."""

    def __init__(self, transport: Transport, shards: Sequence[Process]) -> None:
        super().__init__(transport, shards)
        self._itineraries: dict[int, Itinerary] = {}

    def install(self, key: int, itinerary: Itinerary) -> None:
        self._itineraries[key] = itinerary.loaded()

    def forget(self, key: int) -> None:
        self._itineraries.pop(key, None)

    def run(self, key: int, feeds: Sequence[Array]) -> list[Array]:
        return self.travel(self._itineraries[key], dict(enumerate(feeds)))

    def contribute(
        self, key: int, feeds: Sequence[Array], counted: int, parcels: Sequence[Mapping[int, int]]
    ) -> list[object]:
        """Parcels of results under new numbers. The first also has the first results' sizes."""
        results = self.run(key, feeds)
        sizes = [result.size for result in results[:counted]]
        first, *rest = [{n: results[at] for n, at in parcel.items()} for parcel in parcels]
        return [(sizes, first), *rest]
