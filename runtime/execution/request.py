"""Resolves a run's fetches, feeds and targets in a graph, and converts what goes in and out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core import InvalidArgumentError, Op, Operand, Operation, Output
from ..core.composite import Composite, map_operands
from ..core.conversion import to_array
from ..core.dtypes import STRING, Array
from ..core.graph import Graph, info_of
from ..core.trees import map_leaves

Feeds = Mapping[Any, object]  # the keys are operands or their names
Targets = Op | str | Iterable[Op | str]


class Request:
    """The arguments of a run but for the fed values."""

    def __init__(
        self, graph: Graph, fetches: object, feeds: Iterable[object], targets: Targets
    ) -> None:
        wanted: list[Output[Any] | Operation] = []

        def note(fetch: object) -> object:
            wanted.append(_resolve(graph, fetch))
            return fetch

        self._tree = _map_fetches(note, fetches)  # a copy, which the caller cannot change
        self._is_single = is_leaf(fetches)
        self._is_value = [isinstance(item, Output) for item in wanted]
        self._is_flat = all(map(is_leaf, items_of(fetches))) and all(self._is_value)
        listed = [targets] if isinstance(targets, str | Op) else targets
        self.fetches = tuple([item for item in wanted if isinstance(item, Output)])
        self.targets = (
            *[item for item in wanted if not isinstance(item, Output)],
            *[_resolve(graph, target).op for target in listed],
        )
        self.feeds = _resolve_feeds(graph, feeds)
        self._dtypes = [feed.dtype for feed in self.feeds]
        self._sizes = {at: x.value for at, x in enumerate(map(info_of, self.feeds)) if x.has_sizes}

    def arrays(self, values: Sequence[Any]) -> list[Array]:
        """The fed values as arrays of the right dtypes. The plan checks their shapes."""
        if len(values) != len(self.feeds):
            raise InvalidArgumentError(
                f"expected a value for each of {len(self.feeds)} feeds, but got {len(values)}"
            )
        arrays = [*values]
        for at, dtype in enumerate(self._dtypes):
            value = arrays[at]
            if type(value) is not np.ndarray or value.dtype is not dtype or dtype is STRING:
                where = f"the feed for {self.feeds[at].name!r}"
                arrays[at] = to_array(value, dtype, where, copy=False)
        for at, known in self._sizes.items():
            _check_sizes(self.feeds[at], arrays[at], known)
        return arrays

    def results(self, arrays: list[Array]) -> Any:
        """The values of `fetches`, nested as they were given."""
        if self._is_single:
            return arrays[0] if arrays else None
        if self._is_flat:
            return type(self._tree)(arrays)
        fetched = iter(arrays)
        results = iter([next(fetched) if is_value else None for is_value in self._is_value])
        return _map_fetches(lambda _: next(results), self._tree)


def _check_sizes(feed: Output[Any], given: Array, known: Any) -> None:
    """Later shapes, and the gradients built for those, rely on the numbers among `known`."""
    pairs = zip(known.flat, given.flat, strict=False)
    if any(type(size) is int and size != fed for size, fed in pairs):
        raise InvalidArgumentError(
            f"the feed for {feed.name!r} is {given.tolist()}, but the graph was built for the sizes"
            f" {known.tolist()}; to feed others, take them from a placeholder"
        )


def is_leaf(fetch: object) -> bool:
    return isinstance(fetch, str | Op) and not isinstance(fetch, Composite)


def items_of(argument: Any) -> Sequence[object]:
    return argument if type(argument) in (list, tuple) else (argument,)


def split(feeds: Feeds | None) -> tuple[list[object], list[object]]:
    """The keys and the values."""
    if feeds is None:
        return [], []
    if type(feeds) is not dict and not isinstance(feeds, Mapping):
        raise InvalidArgumentError(
            f"feeds must map operands to values, but is a {type(feeds).__name__}"
        )
    return list(feeds), list(feeds.values())


def _resolve(graph: Graph, item: Any) -> Output[Any] | Operation:
    if isinstance(item, str):
        node = graph.operation(item.partition(":")[0])
        return graph.output(item) if ":" in item or node.num_outputs else node
    graph.check_input(item)
    resolved: Output[Any] | Operation = item.as_output() if isinstance(item, Operand) else item.op
    return resolved


def _resolve_feeds(graph: Graph, keys: Iterable[object]) -> tuple[Output[Any], ...]:
    fed: dict[Output[Any], None] = {}
    for output in map(partial(_resolve, graph), keys):
        if not isinstance(output, Output) or output.is_reference:
            raise InvalidArgumentError(f"only a value can be fed, and {output!r} is not one")
        if output in fed:
            raise InvalidArgumentError(f"the feed for {output.name!r} is given twice")
        fed[output] = None
    return tuple(fed)


def _map_fetches(function: Callable[[Any], object], fetches: object) -> Any:
    """A run also looks into any mapping, and into an operand that has parts."""

    def apply(leaf: Any) -> object:
        if isinstance(leaf, Composite):
            return map_operands(leaf, function)
        return map_leaves(apply, dict(leaf)) if isinstance(leaf, Mapping) else function(leaf)

    return map_leaves(apply, fetches)
