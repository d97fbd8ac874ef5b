"""The means of metrics over batches that may differ in size."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from ..core import InvalidArgumentError, Variable


class Means:
    """All elements count alike. A scalar is taken for a mean over its batch's examples."""

    def __init__(self) -> None:
        self._lengths: list[list[int]] = []  # of each batch's arrays
        # For each batch that gave the metric: its number, the sum, and how many elements there were.
        self._terms: defaultdict[str, list[tuple[int, float, int | None]]] = defaultdict(list)

    def add(self, batch: object, values: Mapping[str, Any], sources: Mapping[str, Any]) -> None:
        for metric, value in values.items():
            array = np.asarray(value)
            is_mean = not array.ndim and not isinstance(sources[metric], Variable)
            total = float(array.sum(dtype=float))
            self._terms[metric].append((len(self._lengths), total, None if is_mean else array.size))
        self._lengths.append(list(_lengths(batch)))

    def result(self) -> dict[str, float]:
        if not self._terms:
            raise _nothing()
        return {metric: self._mean(metric) for metric in self._terms}

    def _mean(self, metric: str) -> float:
        terms = self._terms[metric]
        examples = self._examples(metric) if any(size is None for *_, size in terms) else ()
        total = count = 0.0
        for number, value, size in terms:
            if size is None:
                size = examples[number]
                value = value * size if size else 0  # the mean of no examples is NaN
            total, count = total + value, count + size
        if not count:
            raise _nothing()
        return total / count

    def _examples(self, metric: str) -> tuple[int, ...]:
        """The batches' relative sizes, on which most of their arrays must agree."""
        equal = (1,) * len(self._lengths)
        columns = (each for each in zip_longest(*self._lengths) if None not in each)
        votes = Counter(each if len(set(each)) > 1 else equal for each in columns).most_common(2)
        if len(votes) > 1 and votes[0][1] == votes[1][1]:
            raise InvalidArgumentError(
                f"the metric {metric!r} is one number for each batch, but their arrays disagree on"
                " how many examples they have; give a metric with an element for each example"
            )
        return votes[0][0] if votes else equal


def _lengths(batch: Any) -> Iterator[int]:
    """An array's first size. A list counts as one if it holds no arrays."""
    if isinstance(batch, Mapping):
        batch = tuple(batch[key] for key in sorted(batch, key=str))
    elif hasattr(batch, "shape"):
        yield from tuple(batch.shape)[:1]
    elif hasattr(batch, "__dict__"):
        batch = tuple(each for each in vars(batch).values() if hasattr(each, "shape"))
    if isinstance(batch, list) and not any(getattr(each, "shape", ()) for each in batch[:1]):
        yield len(batch)
    elif isinstance(batch, list | tuple):
        for each in batch:
            yield from _lengths(each)


def _nothing() -> InvalidArgumentError:
    return InvalidArgumentError("there is nothing to evaluate: no batch gave a metric a value")
