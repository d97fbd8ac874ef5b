"""Checksums of batches, by which a resumed pass knows the data that it has trained on."""

from __future__ import annotations

import io
import pickle
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ...core import Variable

_LANES = 509  # a prime, so that rows which change places fall in other lanes
_FOLDED_FROM = 1 << 15  # bytes


class Mark(NamedTuple):
    """Stands for a run of `size` batches: the checksums of its first, and of all in order."""

    size: int = 0
    first: int = 0
    chain: int = 0

    def adding(self, batches: Iterable[object]) -> Mark:
        size, first, chain = self
        for batch in batches:
            try:
                chain = _checksum(batch, chain)
            except Exception:  # what cannot be told from other data must never be skipped
                chain = secrets.randbits(32)
            size, first = size + 1, first if size else chain
        return Mark(size, first, chain)


def _checksum(value: Any, crc: int) -> int:
    """Goes on from `crc`, alike in every process. Keys do not count: a graph's are its operands."""
    if type(value) is np.ndarray:
        if value.dtype.hasobject:
            return _checksum(value.tolist(), crc)
        data: Any = value.ravel()
        size = data.nbytes
        return crc32(data, crc + size) if size < _FOLDED_FROM else _folded(data, crc + size)
    if type(value) in (dict, tuple) or isinstance(value, Mapping):
        for item in value if type(value) is tuple else value.values():
            crc = _checksum(item, crc)
        return crc
    if isinstance(value, Variable):
        return crc32(value.name.encode(), crc)
    if hasattr(value, "__array__"):
        return _checksum(np.asarray(value), crc)
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=4)
    pickler.fast = True  # with no memo, equal strings are written alike, shared or not
    pickler.dump(value)
    return crc32(file.getbuffer(), crc)


def _folded(array: Any, crc: int) -> int:
    """Every byte counts. Adding words in lanes first is several times as fast as a CRC of all."""
    data = array.view(np.uint8)
    whole = len(data) - len(data) % (8 * _LANES)
    lanes = np.add.reduce(data[:whole].view(np.uint64).reshape(-1, _LANES))
    return crc32(data[whole:], crc32(lanes, crc))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if hasattr(value, "__array__") and not isinstance(value, type):
            return int, (_checksum(value, 0),)
        return NotImplemented
