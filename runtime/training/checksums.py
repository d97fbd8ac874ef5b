"""Checksums of batches, by which a resumed pass knows the data that it has trained on."""

from __future__ import annotations

import io
import pickle
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ..core import Variable


class Mark(NamedTuple):
    """Stands for a run of `size` batches."""

    size: int = 0
    first: int = 0
    chain: int = 0

    def adding(self, batch: object) -> Mark:
        try:
            checksum = _checksum(batch)
        except Exception:  # what cannot be told from other data must never be skipped
            checksum = secrets.randbits(32)
        chain = crc32(checksum.to_bytes(4, "little"), self.chain)
        return Mark(self.size + 1, self.first if self.size else checksum, chain)


def _checksum(value: Any) -> int:
    """The same in every process. Keys do not count, since a graph's are its operands."""
    if type(value) is np.ndarray:
        if value.dtype.kind in "OT":
            return _checksum(value.tolist())
        data: Any = value if value.flags.c_contiguous else value.copy()
        return crc32(data)
    if type(value) is tuple:
        return crc32(b"".join([_checksum(item).to_bytes(4, "little") for item in value]))
    if type(value) is dict or isinstance(value, Mapping):
        return sum(map(_checksum, value.values())) % 2**32
    if isinstance(value, Variable):
        return crc32(value.name.encode())
    if hasattr(value, "__array__"):
        return _checksum(np.asarray(value))
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=4)
    pickler.fast = True  # with no memo, equal strings are written alike, shared or not
    pickler.dump(value)
    return crc32(file.getbuffer())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if hasattr(value, "__array__") and not isinstance(value, type):
            return int, (_checksum(value),)
        return NotImplemented
