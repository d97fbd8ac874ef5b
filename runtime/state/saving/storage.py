"""Moves variables' values to and from data files, here or in the processes that hold them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from ...core import FailedPreconditionError
from ...core.dtypes import Array
from ...core.eager_operation import version_of
from ...execution import Session
from ...execution.values import Holder, adopt, memory, memory_to_restore
from .blocks import Part
from .files import Draft
from .index import Shard, read_index
from .reader import Reader
from .saveables import Saveables
from .shards import write_shard


class RemoteSession(Session, ABC):
    """A session whose variables are in other processes, which write and read the data files."""

    @abstractmethod
    def _write_files(self, draft: Draft, saved: Saveables) -> list[Shard]: ...

    @abstractmethod
    def _read_files(self, path: Path, saved: Saveables, reshape: bool) -> None: ...


def store(draft: Draft, holder: Holder, saved: Saveables, *, sharded: bool) -> list[Shard]:
    if isinstance(holder, RemoteSession):
        return holder._write_files(draft, saved)
    shards: dict[str, dict[Part, Array]] = {}
    for variable, part in saved.items():
        shards.setdefault(variable.op.device if sharded else "", {})[part] = memory(
            holder, variable
        )
    return [write_shard(draft, k, shards[device]) for k, device in enumerate(sorted(shards))]


def load(
    reader: Reader, holder: Holder, wanted: Saveables, *, reshape: bool, is_late: bool
) -> None:
    """Set variables, once all has been checked. Late ones are new, and check only their slices."""
    if isinstance(holder, RemoteSession):
        if is_late and read_index(reader.absolute_prefix).saved_at != reader.index.saved_at:
            raise FailedPreconditionError(
                f"the checkpoint {str(reader.prefix)!r} has been replaced since it was restored"
            )
        holder._read_files(reader.absolute_prefix, wanted, reshape)
        return
    arrays = {variable: memory_to_restore(holder, variable, is_new=is_late) for variable in wanted}
    transfers = reader.plan({wanted[each]: arrays[each] for each in wanted}, reshape=reshape)
    if not is_late:
        reader.verify()
    for variable in () if isinstance(holder, Session) else wanted:
        version_of(variable.handle).count += 1
    reader.copy(transfers)
    if isinstance(holder, Session):
        adopt(holder, arrays)
