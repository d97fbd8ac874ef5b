"""The primitives that NumPy lacks, written in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# The asymptotic series of digamma: B(2k) / 2k, highest power first.
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0)


def by_element(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda a: np.vectorize(function, otypes=[np.float64])(a).astype(a.dtype)


def lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or beyond the greatest float
        return math.inf


def digamma(x: float) -> float:
    if x == 0:
        return -math.copysign(math.inf, x)
    if x < 0:
        turn = math.remainder(x, 1) if x > -math.inf else 0
        return digamma(1 - x) - math.pi / math.tan(math.pi * turn) if turn else math.nan
    far = x + 10
    series = float(np.polyval(_DIGAMMA_SERIES, 1 / far / far))
    return math.log(far) - sum(1 / (x + k) for k in range(9, -1, -1)) - 0.5 / far - series


def philox(key: Any, counter: Any) -> Any:
    """The first half of a block of Philox4x32-10, as `ow_philox_i64` lays out its words."""
    key, counter = np.asarray(key).astype(np.uint64), np.asarray(counter).astype(np.uint64)
    low = np.uint64(0xFFFFFFFF)
    a, b, c, d = counter & low, np.uint64(0), np.uint64(0), counter >> 32
    for step in range(10):
        from_a, from_c = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a = from_c >> 32 ^ b ^ ((key & low) + step * 0x9E3779B9) & low
        c = from_a >> 32 ^ d ^ ((key >> 32) + step * 0xBB67AE85) & low
        b, d = from_c & low, from_a & low
    return (b << 32 | a).astype(np.int64)


def sigmoid(a: Any) -> Any:
    small = np.exp(-np.abs(a))
    return np.where(a < 0, small, 1) / (1 + small)


def rounded(bits: int, least: int, greatest: float) -> Callable[[Any], Any]:
    """To the nearest float of `bits` significant bits, whose normal numbers start at 2**least."""

    def reference(a: Any) -> Any:
        if a.dtype.kind != "f":  # a double cannot hold the low bits, so one bit stands for them
            a = np.where(np.abs(a * 1.0) < 2.0**53, a, (a >> 11 | (a % 2048 != 0)) << 11)
        a = a.astype(np.float64)
        unit = np.ldexp(1.0, np.maximum(np.frexp(a)[1], least + 1) - bits)
        near = np.rint(a / unit) * unit
        return np.where(np.abs(near) > greatest, near * np.inf, near).astype(np.float32)

    return reference


def sort_key(a: Any) -> Any:
    """Integers in the order of these floats. Both zeros get one, and every NaN the greatest."""
    size = np.asarray(np.abs(a)).view(f"i{a.dtype.itemsize}")
    return np.where(np.isnan(a), np.iinfo(size.dtype).max, np.where(a < 0, -size, size))
