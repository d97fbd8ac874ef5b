"""Saves variables to checkpoints, and restores them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from reprlib import repr as brief
from time import time
from typing import Any, TypeAlias, cast

import numpy as np

from ...core import (
    EagerSession,
    ExecutionEnvironment,
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Operand,
    Variable,
    scope_of,
)
from ...core.locks import new_lock
from ...execution import Session
from ..collections import Keys
from ..collections.assets import assets_of, unmatched
from ..variables.creation import InternalVariable
from .document import check, refuse_foreign
from .files import Draft, PathLike, as_path, as_target, locked, storage_errors
from .folder import STATE_FILE, tidy, write_state
from .graph_export import write_graph_file
from .index import Index, Shard, index_path, read_index
from .late import Remainder
from .reader import Reader
from .retention import Retention
from .saveables import Saveable, Variables, checked, saveables
from .shards import Part, write_shard
from .storage import Holder, RemoteSession, has_value, load, memory, reset

_AnySession: TypeAlias = Session | EagerSession | None

_WAITING_FILE = 99999  # the number of the data file for entries that no variable has taken yet
_RECORD = {
    "reshape": bool,
    "sharded": bool,
    "max_to_keep": (int, type(None)),
    "keep_checkpoint_every_n_hours": (int, float, type(None)),
    "pad_global_step": bool,
    "saves": [{"name": str, "full_shape": [int], "offsets": [int], "variable": dict}],
}


class Saver:
    """Covers a list of variables, a mapping from names to them, or by default all global state.

    The default includes what is made later: a save holds it, and a restore reaches it.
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
        self._is_default = variables is None
        if variables is None:
            variables = env.get_collection(Keys.GLOBAL_VARIABLES)
        self._listed = saveables(variables)  # a checkpoint must have these
        if not self._listed and not allow_empty:
            raise InvalidArgumentError(
                "Saver: there are no variables to save; build it after them, inside `with tf:` if"
                " they are in a graph, or pass allow_empty=True"
            )
        hours = keep_checkpoint_every_n_hours
        if isinstance(hours, bool) or not isinstance(hours, int | float) or not hours >= 0:
            raise InvalidArgumentError(
                f"Saver: keep_checkpoint_every_n_hours must be at least 0, but is {brief(hours)}"
            )
        self._env = self._listed[0].variable.env if self._listed else env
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
        """What this covers now. A partitioned variable appears as its parts."""
        return tuple(each.variable for each in self._covered())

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
        holder = self._holder(session)
        series = as_target(path, "Saver.save: path")
        if global_step is None and series.name.casefold() == STATE_FILE:
            raise InvalidArgumentError(f"Saver.save: {str(series)!r} is the name of the state file")
        if write_graph and self._env.is_eager:
            raise InvalidArgumentError("Saver.save: an EagerSession has no graph to write")
        folder, pruned = series.parent, list[str]()
        with storage_errors(f"save {str(series)!r}"), self._lock, locked(folder):
            refuse_foreign(folder / STATE_FILE)
            tidy(folder, [series.name])  # first too, since what a kill left may fill the disk
            try:
                with holder._gate.paused("Saver.save"):
                    prefix = series.with_name(series.name + self._step_suffix(holder, global_step))
                    refuse_foreign(index_path(prefix))
                    draft = Draft(prefix.absolute())  # a shard has another working folder
                    written = self._write_data(draft, holder)
                index = self._index(draft, holder, written, write_graph)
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
        holder = self._holder(session)
        path = as_path(prefix, "Saver.restore: prefix")
        pause = holder._gate.paused("Saver.restore")
        with storage_errors(f"restore {str(path)!r}"), pause, ExitStack() as on_failure:
            reader = on_failure.enter_context(Reader(path))
            assets = unmatched(reader.index.assets, assets_of(self._env), str(path))
            wanted, outdated = self._split(reader)
            load(reader, holder, wanted, reshape=self._reshape, is_late=False)
            reset(holder, [variable for variable in outdated if has_value(holder, variable)])
            earlier = Remainder.of(self._env, holder)
            if self._is_default or not (earlier and earlier.names):
                remainder = Remainder(reader, assets, self._reshape)
                if self._is_default:
                    remainder.keep_all_but(wanted)
                remainder.attach(self._env, holder)
                on_failure.pop_all()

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
        saves = list(filter(None, (each.to_record(export_scope) for each in self._covered())))
        if self._listed and not saves:
            return None
        return {
            "is_default": self._is_default and not export_scope,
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
        saver._listed = checked(saves)
        # Release 0.1 did not say. Under a scope, new variables' names could clash with its own.
        has_all = saveables(graph.get_collection(Keys.GLOBAL_VARIABLES)) == saves
        saver._is_default = record.get("is_default", has_all) is True and not import_scope
        return saver

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=new_lock())
        if self._is_default:  # the copies of its variables may have got other names
            self._listed = saveables([each.variable for each in self._listed])

    def _holder(self, session: _AnySession) -> Holder:
        self._env._check_open()
        if isinstance(session, Session) and session.graph is self._env:
            session._check_open()
            return session
        if isinstance(self._env, EagerSession) and (session is None or session is self._env):
            return self._env
        wanted = "None or" if self._env.is_eager else "a Session of"
        raise InvalidArgumentError(
            f"Saver: session must be {wanted} {self._env!r}, but is {brief(session)}"
        )

    def _covered(self) -> list[Saveable]:
        """Those that were listed, and then any later ones."""
        if not self._is_default:
            return self._listed
        listed = {each.variable for each in self._listed}
        later = [v for v in self._env.get_collection(Keys.GLOBAL_VARIABLES) if v not in listed]
        return checked([*self._listed, *saveables(later)]) if later else self._listed

    def _split(self, reader: Reader) -> tuple[list[Saveable], list[InternalVariable[Any]]]:
        """What to read, and the internal state that did not exist when the checkpoint was saved."""
        wanted, outdated = [], []
        for position, each in enumerate(self._covered()):
            internal = each.variable if isinstance(each.variable, InternalVariable) else None
            is_optional = internal is not None and internal.is_optional
            is_needed = position < len(self._listed) and not is_optional
            if is_needed or reader.overlapping(each.name, each.full_shape, each.block):
                wanted.append(each)
            elif internal is not None:
                outdated.append(internal)
        return wanted, outdated

    def _step_suffix(self, holder: Holder, global_step: Any) -> str:
        if global_step is None:
            return ""
        if isinstance(global_step, Operand):
            self._env.check_input(global_step)
            is_graph = isinstance(holder, Session)
            global_step = (
                cast(Session, holder).run(global_step) if is_graph else global_step.numpy()
            )
        return f"-{_count(global_step, 'global_step'):0{8 if self._pad_global_step else 1}}"

    def _write_data(self, draft: Draft, holder: Holder) -> list[Shard]:
        saved = self._covered()
        if isinstance(holder, Session) and not holder._auto_init:
            later = saved[len(self._listed) :]  # which may not exist in this session yet
            saved = [*self._listed, *(each for each in later if has_value(holder, each.variable))]
        remainder = self._remainder(holder)
        waiting = list(remainder.parts(saved)) if remainder else []
        written = self._write_variables(draft, holder, saved)
        return [*written, write_shard(draft, _WAITING_FILE, waiting)] if waiting else written

    def _remainder(self, holder: Holder) -> Remainder | None:
        return Remainder.of(self._env, holder) if self._is_default else None

    def _index(
        self, draft: Draft, holder: Holder, written: list[Shard], write_graph: bool
    ) -> Index:
        remainder = self._remainder(holder)
        assets = assets_of(self._env) + (remainder.assets if remainder else [])
        graph = [write_graph_file(draft, cast(Graph, self._env))] if write_graph else []
        return Index(
            files=(*(shard.file for shard in written), *graph),
            slices=tuple(each for shard in written for each in shard.slices),
            saved_at=time(),
            graph=graph[0].name if graph else None,
            assets=tuple(assets),
        )

    def _write_variables(self, draft: Draft, holder: Holder, saved: list[Saveable]) -> list[Shard]:
        if isinstance(holder, RemoteSession):
            return holder._write_files(draft, saved)
        shards: dict[str, list[Part]] = {}
        arrays = memory(holder, [each.variable for each in saved])
        for each, array in zip(saved, arrays, strict=True):
            device = each.variable.handle.op.device if self._sharded else ""
            shards.setdefault(device, []).append(each.part(array))
        return [write_shard(draft, k, shards[device]) for k, device in enumerate(sorted(shards))]

    def _retention(self, folder: Path) -> Retention:
        return self._folders.get(folder.resolve(), Retention({}, self._created_at))


def _count(value: Any, name: str) -> int:
    array = np.asarray(value) if isinstance(value, int | np.generic | np.ndarray) else None
    if array is None or array.shape or array.dtype.kind not in "iu" or array < 0:
        raise InvalidArgumentError(
            f"Saver: {name} must be an integer of at least 0, but is {brief(value)}"
        )
    return int(array)
