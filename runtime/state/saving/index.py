"""A checkpoint's index: which slices of which tensors lie where, and their checksums."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...core import NotFoundError
from ...core.dtypes import STRING, DType, dtype_name
from ...core.locks import cached_property
from .assets import Asset
from .blocks import Part, any_overlap
from .document import Document
from .files import is_plain_name
from .foreign import why_no_prefix

INDEX_SUFFIX = ".index"


@dataclass(frozen=True)
class Slice(Part):
    """A part that is stored, row-major, from the byte `start` of `file`."""

    dtype: DType
    file: str
    start: int
    sha256: str

    @property
    def nbytes(self) -> int:
        return self.block.size * self.dtype.itemsize


@dataclass(frozen=True)
class DataFile:
    """A file of the checkpoint. Its header is all that comes before its slices."""

    name: str
    size: int
    header_size: int
    header_sha256: str


class Shard(NamedTuple):
    """What the writer of one data file contributes to the index."""

    file: DataFile
    slices: list[Slice]


@dataclass(frozen=True)
class Index(Document):
    FORMAT = "opwright checkpoint index"

    saved_at: float
    graph: str | None  # the file of the exported graph, which counts as all header
    files: list[DataFile]
    slices: list[Slice]
    assets: list[Asset] = field(default_factory=list)

    @cached_property
    def tensors(self) -> dict[str, list[Slice]]:
        """The slices of each tensor."""
        tensors: dict[str, list[Slice]] = {}
        for each in self.slices:
            tensors.setdefault(each.name, []).append(each)
        return tensors

    def faults(self) -> Iterable[str]:
        files = {file.name: file for file in self.files}
        for name, file in files.items():
            if not is_plain_name(name):
                yield f"{name!r} is not the name of a file in its folder"
            if not 0 <= file.header_size <= file.size:
                yield f"the header of {name!r} does not lie in it"
        if self.graph is not None and self.graph not in files:
            yield f"the graph {self.graph!r} is not among its files"
        if not 0 <= self.saved_at < 2**63:
            yield f"it was saved at {self.saved_at}"
        for name, slices in self.tensors.items():
            for each in slices:
                if each.dtype == STRING or each.dtype != slices[0].dtype:
                    yield f"a slice of {name!r} has dtype {dtype_name(each.dtype)}"
                if each.full_shape != slices[0].full_shape or not each.is_within_bounds:
                    yield f"a slice of {name!r} does not lie in its shape {slices[0].full_shape}"
                room = files[each.file].size - each.nbytes if each.file in files else -1
                if not 0 <= each.start <= room:
                    yield f"a slice of {name!r} does not lie in one of its files"
            if any_overlap(slices):
                yield f"slices of {name!r} overlap"


def index_path(prefix: Path) -> Path:
    return Path(f"{prefix}{INDEX_SUFFIX}")


def read_index(prefix: Path) -> Index:
    path = index_path(prefix)
    if not os.path.isfile(path) and (reason := why_no_prefix(prefix)):
        raise NotFoundError(f"{str(prefix)!r} is not the prefix of a checkpoint: {reason}")
    return Index.read(path)
