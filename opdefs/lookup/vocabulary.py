"""Vocabulary files, and tables that map their keys to ids."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b, sha256

import numpy as np

from ...runtime.core import InvalidArgumentError, NotFoundError
from ...runtime.core.dtypes import STRING, Array
from ..sparse.hashing import string_hash_bucket

_DIGEST_SIZE = 16  # long enough that two keys never share one
_ROW = np.dtype([("digest", f"S{_DIGEST_SIZE}"), ("id", ">i8")])
_ROW_BYTES = np.dtype(f"S{_ROW.itemsize}")  # sorts as _ROW does, and far faster


def read_text(path: str) -> str:
    """With its line endings as they are."""
    where = f"vocabulary file {path!r}"
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return file.read()
    except FileNotFoundError:
        raise NotFoundError(f"{where} does not exist") from None
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"{where} must be saved as UTF-8: {error}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgumentError(f"{where} cannot be read: {reason}") from None


def keys_of(text: str, path: str, *, verbatim: bool) -> list[str]:
    where = f"vocabulary file {path!r}"
    if not verbatim or text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    text = (text if verbatim else text.replace("\r", "\n")).rstrip("\n")
    lines: dict[str, int] = {}
    for line, key in enumerate(text.split("\n") if text else (), 1):
        if not key:
            raise InvalidArgumentError(
                f"{where}: line {line} is empty; remove it, or give it a key"
            )
        if lines.setdefault(key, line) != line:
            raise InvalidArgumentError(f"{where}: {key!r} is on lines {lines[key]} and {line}")
    return list(lines)


def digest_of(keys: Iterable[str]) -> str:
    return sha256("\n".join(keys).encode()).hexdigest()


def read_vocabulary(filename: Array, *, size: int, digest: str, verbatim: bool) -> Array:
    path = filename.item()
    keys = keys_of(read_text(path), path, verbatim=verbatim)
    if len(keys) != size:
        raise InvalidArgumentError(
            f"vocabulary file {path!r} has {len(keys)} keys, but its table was built for {size}"
        )
    if digest and digest_of(keys) != digest:
        raise InvalidArgumentError(
            f"vocabulary file {path!r} has changed since its table was built, so its ids would"
            " mean other things; use the old file"
        )
    return np.array(keys, STRING)


def index_vocabulary(keys: Array) -> Array:
    rows = np.empty(len(keys), _ROW)
    rows["digest"], rows["id"] = _digests(keys), np.arange(len(keys))
    rows.view(_ROW_BYTES).sort()
    return rows.view(np.uint8).reshape(len(keys), _ROW.itemsize)


def lookup_vocabulary(
    table: Array, keys: Array, *, default_value: int, num_oov_buckets: int
) -> Array:
    flat = keys.ravel()
    ids = np.full(len(flat), default_value, np.int64)
    is_known = np.zeros(len(flat), bool)
    if len(table):
        rows = np.ascontiguousarray(table).view(_ROW_BYTES).ravel()
        digests = _digests(flat)
        nearest = rows.take(rows.searchsorted(digests.astype(_ROW_BYTES)), mode="clip").view(_ROW)
        is_known = nearest["digest"] == digests
        ids[is_known] = nearest["id"][is_known]
    if num_oov_buckets:
        buckets = string_hash_bucket(flat[~is_known], num_buckets=num_oov_buckets, salt=0)
        ids[~is_known] = len(table) + buckets
    return ids.reshape(keys.shape)


def _digests(keys: Iterable[str]) -> Array:
    encoded = (key.encode(errors="surrogatepass") for key in keys)
    digests = [blake2b(key, digest_size=_DIGEST_SIZE).digest() for key in encoded]
    return np.array(digests, _ROW["digest"])
