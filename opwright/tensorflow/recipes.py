"""Built-in ops without a formula that TensorFlow lacks, written with ops that it has.

These are the ones that gradients, initializers and optimizers build. Each takes the op's inputs,
and by keyword its attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..runtime.core.dtypes import dtype_name
from .nodes import Nodes, Tensor


def _reshape_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.reshape(value, nodes.shape(like))]


def _broadcast_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.broadcast(value, nodes.shape(like))]


def _sum_like(nodes: Nodes, value: Tensor, like: Tensor, **_: Any) -> list[Tensor]:
    shape = nodes.shape(like)
    axes = nodes.op("BroadcastGradientArgs", shape, nodes.shape(value))
    return [nodes.reshape(nodes.op("Sum", value, axes, Tidx=axes.dtype), shape)]


def _spread_like(
    nodes: Nodes, value: Tensor, like: Tensor, axes: Tensor, *, divide: bool, **_: Any
) -> list[Tensor]:
    ones = nodes.op("OnesLike", nodes.cast(like, "float64"))
    repeats = nodes.op("Sum", ones, axes, Tidx=axes.dtype, keep_dims=True)
    share = nodes.reshape(value, nodes.shape(repeats))
    if divide:
        share = nodes.cast(nodes.op("RealDiv", nodes.cast(share, "float64"), repeats), value.dtype)
    return [nodes.broadcast(share, nodes.shape(like))]


def _split_like(
    nodes: Nodes, value: Tensor, likes: Sequence[Tensor], axis: Tensor, **_: Any
) -> list[Tensor]:
    count = len(likes)
    sizes = nodes.op("Pack", *(nodes.size_along(like, axis) for like in likes), N=count)
    parts = nodes.op(
        "SplitV", value, sizes, nodes.cast(axis, "int32"), num_split=count, Tlen="int64"
    )
    return [Tensor(f"{parts.name}:{index}", value.dtype) for index in range(count)]


def _slice_like(nodes: Nodes, value: Tensor, like: Tensor, begin: Tensor, **_: Any) -> list[Tensor]:
    return [nodes.op("Slice", value, nodes.cast(begin, "int64"), nodes.shape(like), Index="int64")]


def _pad_like(nodes: Nodes, value: Tensor, like: Tensor, begin: Tensor, **_: Any) -> list[Tensor]:
    before = nodes.cast(begin, "int64")
    after = nodes.op("Sub", nodes.op("Sub", nodes.shape(like), nodes.shape(value)), before)
    return [nodes.op("Pad", value, nodes.op("Pack", before, after, N=2, axis=1), Tpaddings="int64")]


def _inverse_transpose(nodes: Nodes, value: Tensor, perm: Tensor, **_: Any) -> list[Tensor]:
    rank = nodes.op("Size", perm, gives="int32")
    inverse = nodes.op("InvertPermutation", nodes.op("FloorMod", nodes.cast(perm, "int32"), rank))
    return [nodes.op("Transpose", value, inverse, Tperm="int32")]


def _merge_slices(nodes: Nodes, indices: Tensor, values: Tensor, **_: Any) -> list[Tensor]:
    distinct = nodes.op("Unique", indices)
    segments = Tensor(f"{distinct.name}:1", "int32")
    count = nodes.op("Size", distinct, gives="int32")
    return [distinct, nodes.op("UnsortedSegmentSum", values, segments, count, Tindices="int32")]


def _zeros(nodes: Nodes, shape: Tensor, *, dtype: Any, **_: Any) -> list[Tensor]:
    return [nodes.broadcast(nodes.const(0, dtype_name(dtype)), shape)]


def _scaled_random(
    nodes: Nodes, shape: Tensor, seed: Tensor, *, distribution: str, dtype: Any, **attrs: Any
) -> list[Tensor]:
    name = dtype_name(dtype)
    op = {"uniform": "RandomUniform", "normal": "RandomNormal"}.get(distribution, "TruncatedNormal")
    unit = nodes.op(f"Stateless{op}", shape, seed, gives=name, dtype=name, Tseed=seed.dtype)
    scaled = nodes.op("Mul", unit, nodes.const(attrs["scale"], name))
    return [nodes.op("AddV2", scaled, nodes.const(attrs["shift"], name))]


def _random_seed(nodes: Nodes, **_: Any) -> list[Tensor]:
    bounds = (nodes.const(bound, "int64") for bound in (0, 2**63 - 1))
    return [nodes.op("RandomUniformInt", nodes.const([2]), *bounds, gives="int64", Tout="int64")]


RECIPES: dict[str, Callable[..., list[Tensor]]] = {
    "BroadcastLike": _broadcast_like,
    "InverseTranspose": _inverse_transpose,
    "MergeSlices": _merge_slices,
    "PadLike": _pad_like,
    "RandomSeed": _random_seed,
    "ReshapeLike": _reshape_like,
    "SliceLike": _slice_like,
    "SplitLike": _split_like,
    "SpreadLike": _spread_like,
    "StatelessScaledRandom": _scaled_random,
    "SumLike": _sum_like,
    "Zeros": _zeros,
}
