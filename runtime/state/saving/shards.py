"""Writes one data file, straight from the variables' memory. Shards need nothing of each other."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...core.dtypes import Array
from .blocks import Part
from .files import Draft, if_supported
from .index import DataFile, Shard, Slice

CHUNK_BYTES = 1 << 20  # the most that either direction holds outside the variables


def write_shard(draft: Draft, number: int, arrays: Mapping[Part, Array]) -> Shard:
    """Durably write the data file `number`. It counts for nothing until an index lists it."""
    path = draft.shard_path(number)
    with draft.replacing(path) as staged:
        _serialize({_key(part): array for part, array in arrays.items()}, staged)
        with staged.open("r+b") as file:
            header_size, starts = _read_header(file)
            slices = []
            for part, array in arrays.items():
                start = starts[_key(part)]
                if not array.flags.c_contiguous:
                    _write_strided(file, start, array)
                # Of the file and not of the memory, which another thread may be training.
                digest = checksum(file, start, array.nbytes)
                place = (part.name, part.full_shape, part.offsets, part.shape)
                slices.append(Slice(*place, array.dtype, path.name, start, digest))
            size = file.seek(0, os.SEEK_END)
            written = DataFile(path.name, size, header_size, checksum(file, 0, header_size))
    return Shard(written, slices)


def checksum(file: BinaryIO, start: int, size: int) -> str:
    """The SHA-256 of `size` bytes from `start`, or of as many as there are."""
    digest = hashlib.sha256()
    file.flush()
    # By position, since a forked child shares the offset of a file that a restore holds open.
    while size and (chunk := os.pread(file.fileno(), min(size, CHUNK_BYTES), start)):
        digest.update(chunk)
        start, size = start + len(chunk), size - len(chunk)
    return digest.hexdigest()


def _key(part: Part) -> str:
    return part.name if part.shape == part.full_shape else f"{part.name}{part.block}"


def _serialize(arrays: Mapping[str, Array], path: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # The library takes only contiguous memory. Zeros that are never written occupy none, and
    # hold the place of a strided array.
    contiguous = {
        key: array if array.flags.c_contiguous else np.zeros(array.shape, array.dtype)
        for key, array in arrays.items()
    }
    try:
        save_file(contiguous, path)
    except SafetensorError as error:
        code = re.search(r"os error (\d+)", str(error))
        raise OSError(*([int(code[1])] if code else []), str(error)) from error
    # The library makes a private file. The new folder shows what the umask allows.
    with if_supported():
        path.chmod(path.parent.stat().st_mode & 0o666)


def _read_header(file: BinaryIO) -> tuple[int, dict[str, int]]:
    """The header's size and where each tensor starts, which the library does not tell."""
    length = int.from_bytes(file.read(8), "little")
    entries = json.loads(file.read(length))
    size = 8 + length
    return size, {key: size + entry["data_offsets"][0] for key, entry in entries.items()}


def _write_strided(file: BinaryIO, start: int, array: Array) -> None:
    file.seek(start)
    step = CHUNK_BYTES // array.itemsize
    for first in range(0, array.size, step):
        file.write(array.flat[first : first + step].tobytes())
