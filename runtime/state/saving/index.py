"""A checkpoint's index: which slices of which tensors lie where, and their checksums."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...core import NotFoundError, OpwrightError
from ...core.dtypes import STRING, DType, as_dtype, dtype_name
from ...core.locks import cached_property
from ..collections.assets import Asset
from .blocks import Block, any_overlap
from .document import Format, check, damaged
from .files import is_plain_name
from .foreign import why_no_prefix

INDEX_SUFFIX = ".index"

_SLICE = {
    "name": str,
    "dtype": str,
    "full_shape": [int],
    "offsets": [int],
    "shape": [int],
    "file": str,
    "start": int,
    "sha256": str,
}
_FORMAT = Format(
    "opwright checkpoint index",
    1,
    {
        "saved_at": (int, float),
        "graph": (str, type(None)),
        "files": [{"name": str, "size": int, "header_size": int, "header_sha256": str}],
        "slices": [_SLICE],
    },
)


class Slice(NamedTuple):
    """A block of the tensor `name`, stored row-major from the byte `start` of `file`."""

    name: str
    dtype: DType
    full_shape: tuple[int, ...]
    block: Block
    file: str
    start: int
    sha256: str

    @property
    def nbytes(self) -> int:
        return self.block.size * self.dtype.itemsize


class DataFile(NamedTuple):
    """A file of the checkpoint. Its header is all that comes before its slices."""

    name: str
    size: int
    header_size: int
    header_sha256: str


class Shard(NamedTuple):
    """What the writer of one data file contributes to the index."""

    file: DataFile
    slices: tuple[Slice, ...]


@dataclass(frozen=True)
class Index:
    """`graph` names the file of the exported graph, if there is one. It counts as all header."""

    files: tuple[DataFile, ...]
    slices: tuple[Slice, ...]
    saved_at: float
    graph: str | None = None
    assets: tuple[Asset, ...] = ()

    @cached_property
    def tensors(self) -> dict[str, list[Slice]]:
        """The slices of each tensor."""
        tensors: dict[str, list[Slice]] = {}
        for each in self.slices:
            tensors.setdefault(each.name, []).append(each)
        return tensors

    def encode(self) -> bytes:
        return _FORMAT.encode(
            {
                "saved_at": self.saved_at,
                "graph": self.graph,
                "assets": [asset._asdict() for asset in self.assets],
                "files": [file._asdict() for file in self.files],
                "slices": list(map(_encode_slice, self.slices)),
            }
        )


def index_path(prefix: Path) -> Path:
    return Path(f"{prefix}{INDEX_SUFFIX}")


def read_index(prefix: Path) -> Index:
    path = index_path(prefix)
    if not os.path.isfile(path) and (reason := why_no_prefix(prefix)):
        raise NotFoundError(f"{str(prefix)!r} is not the prefix of a checkpoint: {reason}")
    document = _FORMAT.read(path)
    listed = document.get("assets", [])
    check(listed, [dict.fromkeys(Asset._fields, str)], f"{str(path)!r} is damaged: $.assets")
    assets = tuple(Asset(*(each[key] for key in Asset._fields)) for each in listed)
    try:
        slices = tuple(map(_decode_slice, document["slices"]))
    except OpwrightError as error:
        raise damaged(path, str(error)) from None
    files = (DataFile(*(file[key] for key in DataFile._fields)) for file in document["files"])
    index = Index(tuple(files), slices, document["saved_at"], document["graph"], assets)
    for fault in _faults(index):
        raise damaged(path, fault)
    return index


def _faults(index: Index) -> Iterable[str]:
    files = {file.name: file for file in index.files}
    for name, file in files.items():
        if not is_plain_name(name):
            yield f"{name!r} is not the name of a file in its folder"
        if not 0 <= file.header_size <= file.size:
            yield f"the header of {name!r} does not lie in it"
    if index.graph is not None and index.graph not in files:
        yield f"the graph {index.graph!r} is not among its files"
    if not 0 <= index.saved_at < 2**63:
        yield f"it was saved at {index.saved_at}"
    for name, slices in index.tensors.items():
        for each in slices:
            if each.dtype == STRING or each.dtype != slices[0].dtype:
                yield f"a slice of {name!r} has dtype {dtype_name(each.dtype)}"
            if each.full_shape != slices[0].full_shape or not each.block.lies_in(each.full_shape):
                yield f"a slice of {name!r} does not lie in its shape {slices[0].full_shape}"
            if each.file not in files or not 0 <= each.start <= files[each.file].size - each.nbytes:
                yield f"a slice of {name!r} does not lie in one of its files"
        if any_overlap(each.block for each in slices):
            yield f"slices of {name!r} overlap"


def _encode_slice(each: Slice) -> dict[str, Any]:
    values = {**each._asdict(), **each.block._asdict(), "dtype": dtype_name(each.dtype)}
    return {key: values[key] for key in _SLICE}


def _decode_slice(entry: dict[str, Any]) -> Slice:
    return Slice(
        entry["name"],
        as_dtype(entry["dtype"]),
        tuple(entry["full_shape"]),
        Block(tuple(entry["offsets"]), tuple(entry["shape"])),
        entry["file"],
        entry["start"],
        entry["sha256"],
    )
