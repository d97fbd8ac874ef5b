"""Reads any blocks of a checkpoint's tensors straight into the variables' memory.

The safetensors library cannot do this: it returns new arrays, which would be a second copy.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from ..core import InvalidDataTypeError, NotFoundError, ShapeMismatchError
from ..core.dtypes import Array, dtype_name
from .blocks import Block, reshaped
from .document import damaged
from .index import Slice, read_index
from .shards import CHUNK_BYTES, Part, checksum


class Transfer(NamedTuple):
    """A block of a stored slice, counted from that slice's corner, and where it goes."""

    source: Slice
    block: Block
    target: Array


class Reader:
    """An open checkpoint: `plan`, `verify`, then `copy`. Only the last writes to any memory.

    Files stay open from their first use, so a saver that prunes them meanwhile does no harm.
    """

    def __init__(self, prefix: Path) -> None:
        self.index = read_index(prefix)
        self._prefix = prefix
        self._listed = {file.name: file for file in self.index.files}
        self._files: dict[str, BinaryIO] = {}
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def plan(self, part: Part, *, reshape: bool = False) -> list[Transfer]:
        """What fills `part`, however the tensor was partitioned when it was saved."""
        where = f"{part.name!r} in the checkpoint {str(self._prefix)!r}"
        slices = self.index.tensors.get(part.name)
        if slices is None:
            raise NotFoundError(f"there is no {where}")
        dtype, shape = slices[0].dtype, slices[0].full_shape
        if dtype != part.array.dtype:
            raise InvalidDataTypeError(
                f"{where} is {dtype_name(dtype)}, but its variable is {dtype_name(part.array.dtype)}"
            )
        if shape != part.full_shape and not (reshape and prod(shape) == prod(part.full_shape)):
            raise ShapeMismatchError(
                f"{where} has shape {shape}, but its variable has shape {part.full_shape}"
            )
        transfers = [
            Transfer(each, common.within(each.block), common.within(block).view(view))
            for view, block in reshaped(part.array, part.block, part.full_shape, shape)
            for each in slices
            if (common := block.overlap(each.block))
        ]
        if sum(each.block.size for each in transfers) != part.array.size:
            raise NotFoundError(f"the slices of {where} leave a gap in {part.block}")
        return transfers

    def verify(self, slices: Iterable[Slice] | None = None) -> None:
        """Check these slices and their files' headers. By default, every byte of every file."""
        if slices is None:
            for name in self._listed:
                self.open(name)
        for each in self.index.slices if slices is None else slices:
            if checksum(self.open(each.file), each.start, each.nbytes) != each.sha256:
                reason = f"the checksum of {each.name!r} does not match"
                raise damaged(self._prefix.parent / each.file, reason)

    def copy(self, transfer: Transfer) -> None:
        source, block, target = transfer
        _read_block(self.open(source.file), source.start, source.block.shape, block, target)

    def open(self, name: str) -> BinaryIO:
        """One of the index's files, whose size and header have been checked."""
        if name not in self._files:
            path, listed = self._prefix.parent / name, self._listed[name]
            if not os.path.isfile(path):
                raise NotFoundError(f"the checkpoint {str(self._prefix)!r} lacks its file {name!r}")
            file = self._closing.enter_context(path.open("rb"))
            size = file.seek(0, os.SEEK_END)
            if size != listed.size:
                raise damaged(path, f"it has {size} bytes, but was written with {listed.size}")
            if checksum(file, 0, listed.header_size) != listed.header_sha256:
                raise damaged(path, "its checksum does not match")
            self._files[name] = file
        return self._files[name]


def _read_block(
    file: BinaryIO, start: int, shape: tuple[int, ...], block: Block, target: Array
) -> None:
    """Fill `target` with `block` of the array of `shape` that is stored at `start`."""
    row_bytes = prod(shape[1:]) * target.itemsize
    start += block.offsets[0] * row_bytes if shape else 0
    inner = Block(block.offsets[1:], block.shape[1:])
    if inner.shape == shape[1:] and target.flags.c_contiguous:
        _read_into(file, start, target)
    elif row_bytes > CHUNK_BYTES:
        for row in range(len(target)):
            _read_block(file, start + row * row_bytes, shape[1:], inner, target[row])
    else:
        step = min(CHUNK_BYTES // row_bytes, len(target))
        buffer = np.empty((step, *shape[1:]), target.dtype)
        for first in range(0, len(target), step):
            rows = buffer[: len(target) - first]
            _read_into(file, start + first * row_bytes, rows)
            wanted = Block((0, *inner.offsets), (len(rows), *inner.shape))
            target[first : first + step] = wanted.view(rows)


def _read_into(file: BinaryIO, start: int, array: Array) -> None:
    file.seek(start)
    if file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:  # type: ignore[attr-defined]
        raise damaged(Path(file.name), "it was cut short while it was being read")
