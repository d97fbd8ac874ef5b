"""The means of metrics over batches that may differ in size."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from ...core import InvalidArgumentError, Variable


class Means:
    """All elements count alike. A scalar is taken for a mean over its batch's examples."""

    def __init__(self) -> None:
        self._lengths: list[list[int]] = []  # of each batch's arrays
        self._list_lengths: list[int] = []  # of the batches that are lists
        # For each batch that gave the metric: its number, the sum, and how many elements there were.
        self._terms: defaultdict[str, list[tuple[int, float, int | None]]] = defaultdict(list)

    def add(self, batch: object, values: Mapping[str, Any], sources: Mapping[str, Any]) -> None:
        for metric, value in values.items():
            array = np.asarray(value)
            is_mean = not array.ndim and not isinstance(sources[metric], Variable)
            total = float(array.sum(dtype=float))
            self._terms[metric].append((len(self._lengths), total, None if is_mean else array.size))
        self._lengths.append(list(_lengths(batch)))
        self._list_lengths += [len(batch)] if isinstance(batch, list) else []

    def result(self) -> dict[str, float]:
        if not self._terms:
            raise _nothing()
        return dict(zip(self._terms, map(self._mean, self._terms), strict=True))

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
        """The batches' relative sizes, as most of their arrays have them."""
        if len(self._list_lengths) == len(self._lengths) and len(set(self._list_lengths)) > 1:
            return tuple(self._list_lengths)  # lists of examples, and not of columns
        equal = (1,) * len(self._lengths)
        columns = (each for each in zip_longest(*self._lengths) if None not in each)
        # A tie goes to the shortest, since ragged values tend to outnumber their examples.
        by_length = sorted(columns, key=sum)
        votes = Counter(each if len(set(each)) > 1 else equal for each in by_length).most_common(2)
        if len(votes) > 1 and votes[0][1] == votes[1][1]:
            warnings.warn(
                f"the metric {metric!r} is one number for each batch, but their arrays disagree on"
                " how many examples they have, so the shortest were taken for the examples. A"
                " metric with an element for each example needs no such guess",
                stacklevel=5,
            )
        return votes[0][0] if votes else equal


def _lengths(batch: Any) -> Iterator[int]:
    """The first size of each array. A list in a mapping or a tuple counts as an array."""
    if hasattr(batch, "shape"):
        yield from tuple(batch.shape)[:1]
        return
    if isinstance(batch, Mapping):
        batch = [batch[key] for key in sorted(batch, key=str)]
    elif is_dataclass(batch):
        batch = [getattr(batch, field.name) for field in fields(batch)]
    for each in batch if isinstance(batch, list | tuple) else ():
        yield from [len(each)] if isinstance(each, list) else _lengths(each)


def _nothing() -> InvalidArgumentError:
    return InvalidArgumentError("there is nothing to evaluate: no batch gave a metric a value")
