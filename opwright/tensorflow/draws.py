"""Our random ops, from TensorFlow's Philox words, which are ours. See opdefs/random/ow_random.h."""

from __future__ import annotations

from typing import Any

from ..generator.ir.dtypes import DTYPES
from ..runtime.core.dtypes import dtype_name
from .nodes import Nodes, Tensor
from .primitives import widened

_CHUNK, _SPARES = 512, 32  # OW_CHUNK and OW_SPARES
_SPARE_STREAMS = 3  # a chunk needs 24 spares, give or take 5
_PHILOX = 1


def floats(
    nodes: Nodes, shape: Tensor, seed: Tensor, *, distribution: str, dtype: Any, **_: Any
) -> list[Tensor]:
    name = dtype_name(dtype)
    wide = name if distribution == "uniform" else DTYPES[name].compute.name
    if distribution == "truncated_normal":
        return [nodes.cast(_truncated(nodes, shape, seed, wide), name)]
    op = f"StatelessRandom{distribution.title()}"
    return [nodes.cast(nodes.op(op, shape, seed, gives=wide, dtype=wide, Tseed=seed.dtype), name)]


def scaled(nodes: Nodes, shape: Tensor, seed: Tensor, **attrs: Any) -> list[Tensor]:
    (unit,) = floats(nodes, shape, seed, **attrs)
    spread = nodes.op("Mul", widened(nodes, unit), attrs["scale"])
    return [nodes.cast(nodes.op("AddV2", spread, attrs["shift"]), unit.dtype)]


def block(
    nodes: Nodes, shape: Tensor, seed: Tensor, whole: Tensor, offsets: Tensor, **attrs: Any
) -> list[Tensor]:
    return [nodes.op("Slice", *scaled(nodes, whole, seed, **attrs), offsets, shape, Index="int64")]


def integers(
    nodes: Nodes, shape: Tensor, seed: Tensor, low: Tensor, high: Tensor, **_: Any
) -> list[Tensor]:
    """The range times a random fraction of several words, multiplied out from the lowest."""
    count = 4 if low.dtype == "int64" else 2
    sizes = nodes.op("ConcatV2", nodes.cast(shape, "int64"), [count], nodes.const(0), N=2)
    words = nodes.op("Unpack", _words(nodes, sizes, seed), num=count, axis=-1)

    def halves(x: Tensor) -> tuple[Tensor, Tensor]:
        return nodes.op("BitwiseAnd", x, 2**32 - 1), nodes.op("RightShift", x, 32)

    lowest, limit = nodes.cast(low, "uint64"), nodes.cast(high, "uint64")
    span, total = halves(nodes.op("Sub", limit, lowest)), nodes.const(0, "uint64")
    for word in (words.sibling(index, "uint64") for index in range(count)):
        pairs = zip(span, halves(total), strict=True)
        below, above = (nodes.op("AddV2", nodes.op("Mul", a, word), b) for a, b in pairs)
        total = nodes.op("AddV2", above, nodes.op("RightShift", below, 32))
    return [nodes.cast(nodes.op("AddV2", lowest, total), low.dtype)]


def integer_block(
    nodes: Nodes, shape: Tensor, seed: Tensor, whole: Tensor, at: Tensor, *limits: Tensor, **_: Any
) -> list[Tensor]:
    return [nodes.op("Slice", *integers(nodes, whole, seed, *limits), at, shape, Index="int64")]


def dropout(nodes: Nodes, value: Tensor, rate: Tensor, seed: Tensor, **_: Any) -> list[Tensor]:
    rate = widened(nodes, rate)
    least = nodes.cast(nodes.op("Mul", nodes.cast(rate, "float64"), 2**32), "uint64")
    is_kept = nodes.op("GreaterEqual", _words(nodes, nodes.shape(value), seed), least)
    scale = nodes.op("RealDiv", 1, nodes.op("Sub", 1, rate))
    kept = nodes.select(is_kept, nodes.op("Mul", widened(nodes, value), scale), 0)
    return [nodes.cast(kept, value.dtype)]


def random_seed(nodes: Nodes) -> list[Tensor]:
    bounds = (nodes.const(bound, "int64") for bound in (0, 2**63 - 1))
    return [nodes.op("RandomUniformInt", nodes.const([2]), *bounds, gives="int64", Tout="int64")]


def _stream(nodes: Nodes, seed: Tensor) -> tuple[Tensor, Tensor]:
    key = nodes.op("StatelessRandomGetKeyCounter", seed, gives="uint64", T=None, Tseed=seed.dtype)
    return key, key.sibling(1, "uint64")


def _drawn(nodes: Nodes, op: str, dtype: str, shape: Tensor, *stream: Tensor) -> Tensor:
    inputs = (shape, *stream, nodes.const(_PHILOX))
    return nodes.op(op, *inputs, gives=dtype, T=None, dtype=dtype, Tshape=shape.dtype)


def _words(nodes: Nodes, shape: Tensor, seed: Tensor) -> Tensor:
    words = _drawn(nodes, "StatelessRandomUniformFullIntV2", "uint32", shape, *_stream(nodes, seed))
    return nodes.cast(words, "uint64")


def _truncated(nodes: Nodes, shape: Tensor, seed: Tensor, dtype: str) -> Tensor:
    """In each chunk, the draws beyond 2 take in turn those of its spares that are within."""
    size = nodes.op("Prod", nodes.cast(shape, "int64"), nodes.const(0))
    chunks = nodes.op("AddV2", nodes.op("FloorDiv", size, _CHUNK), 1)
    key, counter = _stream(nodes, seed)
    grid, across = nodes.op("Pack", chunks, _CHUNK, N=2), nodes.const(1)
    draws, *later = (
        _drawn(
            nodes, "StatelessRandomNormalV2", dtype, grid, key, nodes.op("AddV2", counter, [0, n])
        )
        for n in range(1 + _SPARE_STREAMS)
    )
    box = nodes.const([0, 0]), nodes.const([-1, _SPARES])
    starts = (nodes.op("Slice", each, *box, Index="int32") for each in later)
    backwards = (nodes.op("ReverseV2", each, nodes.const([1])) for each in starts)
    spares = nodes.op("ConcatV2", *backwards, across, N=_SPARE_STREAMS)
    is_usable = nodes.op("LessEqual", nodes.op("Abs", spares), 2)
    usable = nodes.gather(nodes.flat(spares), nodes.where(nodes.flat(is_usable)))
    counts = nodes.op("Sum", nodes.cast(is_usable, "int64"), across, keep_dims=True)
    first = nodes.op("Cumsum", counts, nodes.const(0), exclusive=True)
    is_beyond = nodes.op("Greater", nodes.op("Abs", draws), 2)
    turn = nodes.op("Cumsum", nodes.cast(is_beyond, "int64"), across, exclusive=True)
    whole = nodes.select(is_beyond, nodes.gather(usable, nodes.op("AddV2", first, turn)), draws)
    box = nodes.const([0], "int64"), nodes.flat(size)
    return nodes.reshape(nodes.op("Slice", nodes.flat(whole), *box, Index="int64"), shape)
