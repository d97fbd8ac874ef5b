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
    axis: int  # along which to join
    ids: int | None
    shares: Sequence[float] | None  # if it comes from a mean, each worker's fraction of that


def pooled(pools: Mapping[int, Pool], parcels: Sequence[Mapping[int, Array]]) -> dict[int, Array]:
    """The combined values by number, from one parcel for each worker."""
    values: dict[int, Array] = {}
    for number, (how, axis, ids, shares) in pools.items():
        if how == "first" or len(parcels) == 1:
            values[number] = parcels[0][number]
        elif how != "merged":
            terms = [parcel[number] for parcel in parcels]
            dtype, terms = terms[0].dtype, list(map(_scaled, terms, shares)) if shares else terms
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
