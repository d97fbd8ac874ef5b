"""Batches of skewed ids, as a click log has them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

BATCH = 1024
FIELDS = 39
_EXAMPLES = 2**17


class ClickLog:
    """Examples of Zipf-distributed values, hashed into `rows` buckets."""

    def __init__(self, rows: int, fields: int = FIELDS, exponent: float = 1.1) -> None:
        bits = np.random.default_rng(0).zipf(exponent, (_EXAMPLES, fields)).astype(np.uint64)
        for _ in range(2):
            bits *= np.uint64(0x9E3779B97F4A7C15)
            bits ^= bits >> np.uint64(32)
        self._ids = (bits % np.uint64(rows)).astype(np.int64)

    def batch(
        self, number: int, width: int, size: int = BATCH
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The ids of `size` examples in one vector, and `width` labels of 0 or 1 for each."""
        random = np.random.default_rng(number)
        ids = self._ids[random.integers(0, _EXAMPLES, size)].ravel()
        return ids, (random.random((size, width), np.float32) < 0.25).astype(np.float32)
