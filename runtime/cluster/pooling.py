"""Combines what the workers computed into what one process would have, from all their batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ...ops import Ops
from ..core import Graph
from ..core.dtypes import Array, DType, compute_dtype
from ..execution import Session

How: TypeAlias = Literal["first", "sum", "join", "merge", "merged"]


class Pool(NamedTuple):
    """How to combine one value.

    `first` takes the first worker's, `sum` adds, and `join` concatenates rows. `merge` joins, and
    then adds the rows whose ids, the value `ids`, are equal. Those ids are `merged` with it.
    """

    how: How
    mean: int | None = None  # which of the means it comes from, and so is weighted as
    ids: int | None = None
    axis: int = 0  # along which to join


class Pooling(NamedTuple):
    pools: Mapping[int, Pool]  # by the value's number
    shares: Sequence[Sequence[float]]  # for each mean, each worker's fraction of its elements

    def pool(self, parcels: Sequence[Mapping[int, Array]]) -> dict[int, Array]:
        """The combined values, from one parcel for each worker."""
        values: dict[int, Array] = {}
        for number, (how, mean, ids, axis) in self.pools.items():
            if how == "first" or len(parcels) == 1:
                values[number] = parcels[0][number]
                continue
            if how == "merged":
                continue
            terms = [parcel[number] for parcel in parcels]
            dtype = terms[0].dtype
            if mean is not None:
                terms = list(map(_scaled, terms, self.shares[mean]))
            if how == "sum":
                total = sum(terms[1:], terms[0].astype(compute_dtype(dtype), copy=False))
            else:
                total = np.concatenate(terms, axis)
            if ids is not None:
                joined = np.concatenate([parcel[ids] for parcel in parcels])
                values[ids], total = _merger(joined.dtype, total.dtype)(joined, total)
            values[number] = np.asarray(total, dtype)
        return values


def _scaled(term: Array, share: float) -> Array:
    dtype = compute_dtype(term.dtype)
    # The mean of an empty batch is NaN, and must count for nothing.
    return np.multiply(term, share, dtype=dtype) if share else np.zeros(term.shape, dtype)


@cache
def _merger(id_dtype: DType, dtype: DType) -> Any:
    """A plan, since an eager call is prepared again for each length."""
    tf = Ops.create(graph := Graph())
    feeds = [tf.placeholder(id_dtype), tf.placeholder(dtype)]
    return Session(graph).make_callable(list(tf.sparse.merge_slices(*feeds).op.outputs), feeds)
