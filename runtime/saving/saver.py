"""Saves variables to checkpoints, and restores them."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from reprlib import repr as brief
from time import time
from typing import Any, TypeAlias

import numpy as np

from ..collections import Keys
from ..core import (
    EagerSession,
    ExecutionEnvironment,
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Operand,
    Session,
    Variable,
    scope_of,
)
from ..core.dtypes import Array
from ..core.eager_operation import end_lease
from ..core.locks import new_lock
from .document import check
from .files import Draft, PathLike, as_path, as_target, locked, storage_errors
from .folder import STATE_FILE, tidy, write_state
from .graph_export import write_graph_file
from .index import Index, Shard, index_path, read_index
from .reader import Reader
from .retention import Retention
from .saveables import Saveable, Variables, checked, saveables
from .shards import Part, write_shard

_AnySession: TypeAlias = Session | EagerSession | None

_RECORD = {
    "reshape": bool,
    "sharded": bool,
    "max_to_keep": (int, type(None)),
    "keep_checkpoint_every_n_hours": (int, float, type(None)),
    "pad_global_step": bool,
    "saves": [{"name": str, "full_shape": [int], "offsets": [int], "variable": dict}],
}


class RemoteSession(Session, ABC):
    """A session whose variables are in other processes, which write and read the data files."""

    @abstractmethod
    def _write_files(self, draft: Draft, saveables: Sequence[Saveable]) -> list[Shard]: ...

    @abstractmethod
    def _read_files(self, path: Path, saveables: Sequence[Saveable], reshape: bool) -> None: ...


class Saver:
    """Covers a list of variables, a mapping from names to them, or the global ones that exist now.

    `reshape` restores any shape with the same number of elements. `sharded` writes one data file
    for each device. Beyond `max_to_keep` checkpoints in a folder the oldest is deleted, except
    for one every `keep_checkpoint_every_n_hours`. In eager mode, a `session` may be None.
    """

    def __init__(
        self,
        variables: Variables | None = None,
        *,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        allow_empty: bool = False,
        pad_global_step: bool = False,
    ) -> None:
        env = scope_of().env
        if variables is None:
            variables = env.get_collection(Keys.GLOBAL_VARIABLES)
        self._saveables = saveables(variables)
        if not self._saveables and not allow_empty:
            raise InvalidArgumentError(
                "Saver: there are no variables to save; build it after them, inside `with tf:` if"
                " they are in a graph, or pass allow_empty=True"
            )
        hours = keep_checkpoint_every_n_hours
        if isinstance(hours, bool) or not isinstance(hours, int | float) or not hours >= 0:
            raise InvalidArgumentError(
                f"Saver: keep_checkpoint_every_n_hours must be at least 0, but is {brief(hours)}"
            )
        self._env = self._saveables[0].variable.env if self._saveables else env
        self._reshape = bool(reshape)
        self._sharded = bool(sharded)
        self._max_to_keep = None if max_to_keep is None else _count(max_to_keep, "max_to_keep")
        self._hours = hours
        self._pad_global_step = bool(pad_global_step)
        self._created_at = time()
        self._folders: dict[Path, Retention] = {}
        self._lock = new_lock()

    @property
    def env(self) -> ExecutionEnvironment:
        return self._env

    @property
    def variables(self) -> tuple[Variable[Any], ...]:
        """What this covers. A partitioned variable appears as its parts."""
        return tuple(each.variable for each in self._saveables)

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes that this will prune in time, each folder's oldest first."""
        return [str(path / name) for path, kept in self._folders.items() for name in kept.recent]

    def save(
        self,
        session: _AnySession,
        path: PathLike,
        global_step: int | Operand[Any] | None = None,
        *,
        write_graph: bool = False,
    ) -> str:
        """Write a checkpoint under the prefix `path` or `path-<step>`, and return that prefix.

        With `write_graph` it holds the exported graph too, for `import_graph(prefix)`.
        """
        runner = self._graph_session(session)
        series = as_target(path, "Saver.save: path")
        prefix = series.with_name(series.name + self._step_suffix(runner, global_step))
        if prefix.name.casefold() == STATE_FILE:
            raise InvalidArgumentError(f"Saver.save: {str(prefix)!r} is the name of the state file")
        if write_graph and runner is None:
            raise InvalidArgumentError("Saver.save: an EagerSession has no graph to write")
        folder, pruned = prefix.parent, list[str]()
        with storage_errors(f"save {str(prefix)!r}"), self._lock, locked(folder):
            tidy(folder, [series.name])  # first too, since what a kill left may fill the disk
            try:
                draft = Draft(prefix.absolute())  # a shard has another working folder
                index = self._write_data(draft, runner, write_graph)
                draft.write(index_path(prefix), index.encode())
                kept = self._retention(folder).adding(prefix.name, index.saved_at)
                kept, pruned = kept.pruned(self._max_to_keep, self._hours)
                write_state(draft, list(kept.recent))
                self._folders[folder.resolve()] = kept
                for name in pruned:
                    with suppress(OSError):
                        os.unlink(index_path(folder / name))
            finally:
                tidy(folder, [series.name, *pruned])
        return str(prefix)

    def restore(self, session: _AnySession, prefix: PathLike) -> None:
        """Set the variables from a checkpoint, once all of it has been checked."""
        runner = self._graph_session(session)
        path = as_path(prefix, "Saver.restore: prefix")
        if isinstance(runner, RemoteSession):
            with storage_errors(f"restore {str(path)!r}"):
                runner._read_files(path.absolute(), self._saveables, self._reshape)
            return
        arrays = {
            variable: runner._storage_to_restore(variable) if runner else _memory(variable)
            for variable in self.variables
        }
        with storage_errors(f"restore {str(path)!r}"), Reader(path) as reader:
            transfers = [
                transfer
                for each in self._saveables
                for transfer in reader.plan(each.part(arrays[each.variable]), reshape=self._reshape)
            ]
            reader.verify()
            for array in arrays.values():
                end_lease(array)
            for transfer in transfers:
                reader.copy(transfer)
        if runner:
            runner._adopt_restored(arrays)

    def recover_last_checkpoints(self, prefixes: Iterable[PathLike]) -> None:
        """Take over earlier checkpoints, oldest first, to prune them. Missing ones are skipped."""
        if isinstance(prefixes, str | os.PathLike):
            raise InvalidArgumentError(f"Saver: expected a list of prefixes, but got {prefixes!r}")
        found = []
        for prefix in (as_path(each, "Saver: a prefix") for each in prefixes):
            with suppress(NotFoundError):
                found.append((prefix, read_index(prefix).saved_at))
        with self._lock:
            for prefix, saved_at in reversed(found):
                recent, last_spared = self._retention(prefix.parent)
                if prefix.name not in recent:
                    self._folders[prefix.parent.resolve()] = Retention(
                        {prefix.name: saved_at, **recent}, min(last_spared, saved_at)
                    )

    def to_record(self, export_scope: str | None = None) -> dict[str, Any] | None:
        """The settings and the variables under the scope, for JSON. None if all lie outside it."""
        saves = list(filter(None, (each.to_record(export_scope) for each in self._saveables)))
        if self._saveables and not saves:
            return None
        return {
            "reshape": self._reshape,
            "sharded": self._sharded,
            "max_to_keep": self._max_to_keep,
            "keep_checkpoint_every_n_hours": None if self._hours == math.inf else self._hours,
            "pad_global_step": self._pad_global_step,
            "saves": saves,
        }

    @staticmethod
    def from_record(record: dict[str, Any], graph: Graph, import_scope: str | None = None) -> Saver:
        """The saver of imported variables. It reads and writes the names that the original did."""
        check(record, _RECORD, "a saver's record")
        hours = record["keep_checkpoint_every_n_hours"]
        with graph.base_scope:
            saver = Saver(
                [],
                reshape=record["reshape"],
                sharded=record["sharded"],
                max_to_keep=record["max_to_keep"],
                keep_checkpoint_every_n_hours=math.inf if hours is None else hours,
                allow_empty=True,
                pad_global_step=record["pad_global_step"],
            )
        saves = [Saveable.from_record(each, graph, import_scope) for each in record["saves"]]
        saver._saveables = checked(saves)
        return saver

    def _graph_session(self, session: _AnySession) -> Session | None:
        self._env._check_open()
        if isinstance(session, Session) and session.graph is self._env:
            session._check_open()
            return session
        if self._env.is_eager and (session is None or session is self._env):
            return None
        wanted = "None or" if self._env.is_eager else "a Session of"
        raise InvalidArgumentError(
            f"Saver: session must be {wanted} {self._env!r}, but is {brief(session)}"
        )

    def _step_suffix(self, runner: Session | None, global_step: Any) -> str:
        if global_step is None:
            return ""
        if isinstance(global_step, Operand):
            self._env.check_input(global_step)
            global_step = runner.run(global_step) if runner else global_step.numpy()
        return f"-{_count(global_step, 'global_step'):0{8 if self._pad_global_step else 1}}"

    def _shards(self, runner: Session | None) -> list[list[Part]]:
        arrays = runner._storage(self.variables) if runner else map(_memory, self.variables)
        shards: dict[str, list[Part]] = {}
        for each, array in zip(self._saveables, arrays, strict=True):
            device = each.variable.handle.op.device if self._sharded else ""
            shards.setdefault(device, []).append(each.part(array))
        return [shards[device] for device in sorted(shards)]

    def _write_data(self, draft: Draft, runner: Session | None, write_graph: bool) -> Index:
        if isinstance(runner, RemoteSession):
            written = runner._write_files(draft, self._saveables)
        else:
            written = [
                write_shard(draft, *numbered) for numbered in enumerate(self._shards(runner))
            ]
        graph = [write_graph_file(draft, runner.graph)] if runner and write_graph else []
        return Index(
            files=(*(shard.file for shard in written), *graph),
            slices=tuple(each for shard in written for each in shard.slices),
            saved_at=time(),
            graph=graph[0].name if graph else None,
        )

    def _retention(self, folder: Path) -> Retention:
        return self._folders.get(folder.resolve(), Retention({}, self._created_at))


def _memory(variable: Variable[Any]) -> Array:
    """Refused in a trace, which would save or restore once, and out of turn with its updates."""
    return variable._readable_output()._live_array()


def _count(value: Any, name: str) -> int:
    array = np.asarray(value) if isinstance(value, int | np.generic | np.ndarray) else None
    if array is None or array.shape or array.dtype.kind not in "iu" or array < 0:
        raise InvalidArgumentError(
            f"Saver: {name} must be an integer of at least 0, but is {brief(value)}"
        )
    return int(array)
