"""The hashing of strings."""

from __future__ import annotations

from hashlib import blake2b

import numpy as np

from ...runtime.core.dtypes import Array


def string_hash_bucket(strings: Array, *, num_buckets: int, salt: int) -> Array:
    salted = blake2b(digest_size=8, salt=salt.to_bytes(8, "little", signed=True))

    def bucket(string: str) -> int:
        state = salted.copy()
        state.update(string.encode(errors="surrogatepass"))
        return int.from_bytes(state.digest(), "little") * num_buckets >> 64

    items = strings.ravel().tolist()
    buckets = {string: bucket(string) for string in set(items)}  # a column mostly repeats itself
    return np.fromiter(map(buckets.__getitem__, items), np.int64, len(items)).reshape(strings.shape)
