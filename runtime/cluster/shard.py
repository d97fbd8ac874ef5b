"""The object in a shard's process: it holds variables, and runs subgraphs on them."""

from __future__ import annotations

import os
import resource
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..core.conversion import new_storage
from ..core.dtypes import Array, as_dtype
from ..execution.state import not_initialised
from ..state.saving import index
from ..state.saving.blocks import Part
from ..state.saving.files import Draft, storage_errors
from ..state.saving.reader import Reader, Transfer
from ..state.saving.shards import write_shard
from .pooling import Pool, pooled
from .subgraph import LoadedSubgraph, Subgraph


class ShardUsage(NamedTuple):
    """What a shard holds, and the totals of its runs. Bytes are those of the tensors alone."""

    pid: int
    variables: dict[str, int]  # the bytes of each
    peak_memory: int  # the process's, in bytes
    cpu_seconds: float  # the process's
    requests: int
    bytes_received: int
    bytes_sent: int


class Saved(NamedTuple):
    """A variable, and what checkpoints call it."""

    variable: str
    dtype: str
    part: Part


class _Restore(NamedTuple):
    reader: Reader
    arrays: dict[str, Array]
    transfers: list[Transfer]


class ShardServer:
    """It serves one request at a time, so none sees another's update half done."""

    def __init__(self) -> None:
        self._variables: dict[str, Array] = {}
        self._versions: Counter[str] = Counter()
        self._subgraphs: dict[int, dict[int, LoadedSubgraph]] = {}
        self._restore: _Restore | None = None
        self._requests = self._bytes_received = self._bytes_sent = 0

    def install(self, key: int, subgraphs: Mapping[int, Subgraph]) -> None:
        self._subgraphs[key] = {
            t: LoadedSubgraph(each, self._variables) for t, each in subgraphs.items()
        }

    def forget(self, key: int) -> None:
        self._subgraphs.pop(key, None)

    def run(
        self,
        subgraph: tuple[int, int],
        values: dict[int, Array],
        known_versions: Mapping[str, int],
        pools: Mapping[int, Pool],
        *parcels: Mapping[int, Array],
    ) -> tuple[dict[int, Array], dict[str, tuple[int, Array]]]:
        """The subgraph's results, and those cached variables that the client has an old version of."""
        self._requests += 1
        self._bytes_received += sum(_bytes(each.values()) for each in (values, *parcels))
        changed = {
            name: (self._versions[name], self._storage(name).copy())
            for name, version in known_versions.items()
            if version != self._versions[name]
        }
        loaded = self._subgraphs[subgraph[0]][subgraph[1]]
        self._versions.update(loaded.updated)
        results = loaded.run(values | pooled(pools, parcels))
        self._bytes_sent += _bytes([*results.values(), *(array for _, array in changed.values())])
        return results, changed

    def save(self, draft: Draft, number: int, saved: Sequence[Saved]) -> index.Shard:
        parts = {each.part: self._storage(each.variable) for each in saved}
        with storage_errors(f"save {str(draft.prefix)!r} from shard {number}"):
            return write_shard(draft, number, parts)

    def check_restore(self, path: Path, saved: Sequence[Saved], reshape: bool) -> float:
        """Check all that `end_restore` would read, and give the time at which it was saved."""
        self.end_restore(False)
        arrays = {each.variable: self._storage_to_fill(each) for each in saved}
        with storage_errors(f"restore {str(path)!r}"), ExitStack() as on_failure:
            reader = on_failure.enter_context(Reader(path))
            parts = {each.part: arrays[each.variable] for each in saved}
            transfers = reader.plan(parts, reshape=reshape)
            on_failure.pop_all()
        self._restore = _Restore(reader, arrays, transfers)
        return reader.index.saved_at

    def end_restore(self, is_confirmed: bool) -> None:
        restore, self._restore = self._restore, None
        if restore is None:
            return
        with storage_errors("restore a checkpoint"), restore.reader:
            if is_confirmed:
                self._versions.update(restore.arrays.keys())
                restore.reader.copy(restore.transfers)
                self._variables |= restore.arrays

    def usage(self) -> ShardUsage:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return ShardUsage(
            os.getpid(),
            {name: array.nbytes for name, array in self._variables.items()},
            peak if sys.platform == "darwin" else peak * 1024,
            time.process_time(),
            self._requests,
            self._bytes_received,
            self._bytes_sent,
        )

    def _storage(self, name: str) -> Array:
        if name not in self._variables:
            raise not_initialised(name)
        return self._variables[name]

    def _storage_to_fill(self, saved: Saved) -> Array:
        if saved.variable in self._variables:
            return self._variables[saved.variable]
        return new_storage(saved.part.shape, as_dtype(saved.dtype))


def _bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)
