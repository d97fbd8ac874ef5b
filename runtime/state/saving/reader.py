"""Reads any blocks of a checkpoint's tensors straight into the variables' memory.

The safetensors library cannot do this: it returns new arrays, which would be a second copy.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from ...core import InvalidDataTypeError, NotFoundError, ShapeMismatchError
from ...core.dtypes import Array, DType, compute_dtype, dtype_name
from ...core.locks import cached_property
from .blocks import Block, BlockSearch, Part, flat_position, reshaped, runs
from .document import damaged
from .index import Slice, read_index
from .migration import joined, pieces_by_name
from .shards import CHUNK_BYTES, checksum

_LONGEST_READ = 1 << 30  # macOS refuses 2 GiB


class Transfer(NamedTuple):
    """A block of a stored slice, counted from that slice's corner, and where it goes."""

    source: Slice
    block: Block
    target: Array
    earlier: int = 0  # how many transfers have gone there before, with which this is averaged


class Reader(ExitStack):
    """An open checkpoint: `plan`, then `copy`. Only the latter writes to any memory.

    Files stay open from their first use, so a saver that prunes them meanwhile does no harm.
    """

    def __init__(self, prefix: Path) -> None:
        super().__init__()
        self.index = read_index(prefix)
        self.prefix = prefix
        self.absolute_prefix = prefix.absolute()
        self._listed = {file.name: file for file in self.index.files}
        self._files: dict[str, BinaryIO] = {}
        self._tensors = dict(self.index.tensors)  # and those that have been joined from pieces
        self._searches: dict[str, BlockSearch] = {}
        self._verified: set[Slice] = set()
        self._maps: dict[str, mmap.mmap] = {}
        self.callback(self._maps.clear)

    def slices_of(self, name: str) -> list[Slice]:
        return self._tensors.get(name, [])

    def _find(self, part: Part) -> list[Slice]:
        if part.name not in self._tensors:
            self._tensors[part.name] = joined(self._pieces.get(part.name, []), part.full_shape)
        return self._tensors[part.name]

    @cached_property
    def _pieces(self) -> dict[str, list[Slice]]:
        return pieces_by_name(self.index.slices)

    def overlapping(self, part: Part) -> list[Slice]:
        """The slices that a part may need. Of a tensor of another shape, that is all."""
        slices = self._find(part)
        if not slices or slices[0].full_shape != part.full_shape:
            return slices
        return self._search(part.name, part.block)

    def _search(self, name: str, block: Block) -> list[Slice]:
        slices = self._tensors[name]
        if name not in self._searches:
            self._searches[name] = BlockSearch([each.block for each in slices])
        return [slices[k] for k in self._searches[name].overlapping(block)]

    def plan(self, arrays: Mapping[Part, Array], *, reshape: bool = False) -> list[Transfer]:
        """What fills these, however their tensors were partitioned. All that it reads is sound."""
        transfers = [each for pair in arrays.items() for each in self._plan(*pair, reshape)]
        self.verify(each.source for each in transfers)
        return transfers

    def _plan(self, part: Part, array: Array, reshape: bool) -> list[Transfer]:
        where = f"{part.name!r} in the checkpoint {str(self.prefix)!r}"
        slices = self._find(part)
        if not slices:
            raise NotFoundError(f"there is no {where}")
        dtype, shape = slices[0].dtype, slices[0].full_shape
        if dtype != array.dtype and not self._is_state(part.name, dtype, array.dtype):
            raise InvalidDataTypeError(
                f"{where} is {dtype_name(dtype)}, but its variable is {dtype_name(array.dtype)}"
            )
        if shape != part.full_shape and not (reshape and prod(shape) == prod(part.full_shape)):
            raise ShapeMismatchError(
                f"{where} has shape {shape}, but its variable has shape {part.full_shape}"
            )
        transfers = [
            Transfer(each, common.within(each.block), common.within(block).view(view))
            for view, block in reshaped(array, part.block, part.full_shape, shape)
            for each in self._search(part.name, block)
            if (common := block.overlap(each.block))
        ]
        if len(slices) > 1 and slices[0].block == slices[1].block:  # see `joined`
            return [each._replace(earlier=k) for k, each in enumerate(transfers)]
        if sum(each.block.size for each in transfers) != array.size:
            raise NotFoundError(f"the slices of {where} leave a gap in {part.block}")
        return transfers

    def verify(self, slices: Iterable[Slice] | None = None) -> None:
        """Check these slices and their files' headers. By default, every byte of every file."""
        if slices is None:
            for name in self._listed:
                self.open(name)
        for each in self.index.slices if slices is None else slices:
            if each in self._verified:
                continue
            if checksum(self.open(each.file), each.start, each.nbytes) != each.sha256:
                reason = f"the checksum of {each.name!r} does not match"
                raise damaged(self.prefix.parent / each.file, reason)
            self._verified.add(each)

    def hold(self, names: Iterable[str]) -> None:
        """Open these tensors' files for later, by when they will need verifying again."""
        self._verified.clear()
        for name in names:
            for each in self.slices_of(name):
                self.open(each.file)

    def copy(self, transfers: list[Transfer]) -> None:
        wanted: dict[tuple[Slice, int], list[Transfer]] = {}
        for each in sorted(transfers, key=lambda each: each.earlier):
            wanted.setdefault((each.source, each.earlier), []).append(each)
        for (source, _), group in wanted.items():
            _read(self.open(source.file), source, group)

    def mapped(self, each: Slice) -> Array:
        """A slice as a view of its file, which uses no memory but the system's cache."""
        if each.file not in self._maps:
            descriptor = self.open(each.file).fileno()
            self._maps[each.file] = mmap.mmap(descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        return np.ndarray(each.shape, each.dtype, self._maps[each.file], each.start)

    def open(self, name: str) -> BinaryIO:
        """One of the index's files, whose size and header have been checked."""
        if name not in self._files:
            path, listed = self.prefix.parent / name, self._listed[name]
            if not os.path.isfile(path):
                raise NotFoundError(f"the checkpoint {str(self.prefix)!r} lacks its file {name!r}")
            file = self.enter_context(path.open("rb"))
            size = file.seek(0, os.SEEK_END)
            if size != listed.size:
                raise damaged(path, f"it has {size} bytes, but was written with {listed.size}")
            if checksum(file, 0, listed.header_size) != listed.header_sha256:
                raise damaged(path, "its checksum does not match")
            self._files[name] = file
        return self._files[name]

    def _is_state(self, name: str, stored: DType, wanted: DType) -> bool:
        """Whether only the float32 of a 16-bit variable's state sets the two dtypes apart.

        Release 0.1 stored such state in 16 bits, and a variable may load its own moving average.
        """
        if stored != compute_dtype(wanted):
            return compute_dtype(stored) == wanted and "/" in name
        return any(each.dtype == wanted for each in self.slices_of(name.rpartition("/")[0])[:1])


def _read(file: BinaryIO, source: Slice, transfers: list[Transfer]) -> None:
    """Whole rows go straight to their place. The rest, such as column parts, share one pass."""
    shape, size, rest = source.shape, source.dtype.itemsize, []
    for each in transfers:
        is_alike = (each.block.shape[1:], each.target.dtype) == (shape[1:], source.dtype)
        if is_alike and each.target.flags.c_contiguous and not each.earlier:
            _read_into(
                file, source.start + flat_position(each.block.offsets, shape) * size, each.target
            )
        else:
            rest.append(each)
    if not rest:
        return
    search = BlockSearch([each.block for each in rest])
    buffer = np.empty(min(prod(shape), CHUNK_BYTES // size), source.dtype)
    for start, run in runs(shape, 0, prod(shape), buffer.size):
        read, found = buffer[: run.size].reshape(run.shape), search.overlapping(run)
        if found:
            _read_into(file, source.start + start * size, read)
        for _, block, target, earlier in map(rest.__getitem__, found):
            common = cast(Block, run.overlap(block))
            new, old = common.within(run).view(read), common.within(block).view(target)
            old[...] = old + (new - old) / (earlier + 1) if earlier else new


def _read_into(file: BinaryIO, start: int, array: Array) -> None:
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        count = os.preadv(file.fileno(), [rest[:_LONGEST_READ]], start)
        if not count:
            raise damaged(Path(file.name), "it was cut short while it was being read")
        start, rest = start + count, rest[count:]
