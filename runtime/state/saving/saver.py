"""Saves variables to checkpoints, and restores them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from reprlib import repr as brief
from time import time
from typing import Any, TypeAlias, TypedDict, cast

import numpy as np

from ...core import (
    EagerSession,
    ExecutionEnvironment,
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Operand,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.locks import new_lock
from ...execution import Session
from ...execution.values import Holder, has_value, initialize_again, paused
from ..integers import as_count
from ..keys import BaseKeys
from ..records import typed
from ..variables.creation import InternalVariable, OptionalVariable
from .assets import assets_of, unmatched
from .document import refuse_foreign
from .files import Draft, PathLike, as_path, as_target, locked, storage_errors
from .folder import STATE_FILE, State, tidy
from .graph_export import write_graph_file
from .index import Index, index_path, read_index
from .late import Remainder, remainders
from .reader import Reader
from .retention import Retention
from .saveables import (
    Saveables,
    SaveRecord,
    Variables,
    checked,
    from_save_records,
    save_records,
    saveables,
)
from .shards import write_shard
from .storage import load, store

_AnySession: TypeAlias = Session | EagerSession | None

_WAITING_FILE = 99999  # the number of the data file for entries that no variable has taken yet


class _Settings(TypedDict):
    reshape: bool
    sharded: bool
    max_to_keep: int | None
    keep_checkpoint_every_n_hours: int | float | None  # None for infinity
    pad_global_step: bool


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
            variables = env.get_collection(BaseKeys.GLOBAL_VARIABLES)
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
        self._env = next((variable.env for variable in self._listed), env)
        self._settings = _Settings(
            reshape=bool(reshape),
            sharded=bool(sharded),
            max_to_keep=None if max_to_keep is None else as_count(max_to_keep, "max_to_keep"),
            keep_checkpoint_every_n_hours=None if hours == math.inf else hours,
            pad_global_step=bool(pad_global_step),
        )
        self._hours = hours
        self._created_at = time()
        self._folders: dict[Path, Retention] = {}
        self._lock = new_lock()

    @property
    def env(self) -> ExecutionEnvironment:
        return self._env

    @property
    def variables(self) -> tuple[Variable[Any], ...]:
        """What this covers now. A partitioned variable appears as its parts."""
        return tuple(self._covered())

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
                with paused(holder, "Saver.save"):
                    prefix = series.with_name(series.name + self._step_suffix(holder, global_step))
                    refuse_foreign(index_path(prefix))
                    draft = Draft(prefix.absolute())  # a shard has another working folder
                    index = self._write_data(draft, holder)
                if write_graph:
                    file = write_graph_file(draft, cast(Graph, self._env))
                    index = replace(index, graph=file.name, files=[*index.files, file])
                draft.write(index_path(prefix), index.encode())
                limits = self._settings["max_to_keep"], self._hours
                kept, pruned = self._retention(folder).adding(prefix.name, index.saved_at, *limits)
                draft.write(folder / STATE_FILE, State(prefix.name, list(kept.recent)).encode())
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
        pause, reshape = paused(holder, "Saver.restore"), self._settings["reshape"]
        with storage_errors(f"restore {str(path)!r}"), pause, ExitStack() as on_failure:
            reader = on_failure.enter_context(Reader(path))
            assets = unmatched(reader.index.assets, assets_of(self._env), str(path))
            covered = self._covered()
            wanted = {
                variable: part
                for variable, part in covered.items()
                if self._needs(variable) or reader.overlapping(part)
            }
            load(reader, holder, wanted, reshape=reshape, is_late=False)
            _reset(holder, [variable for variable in covered if variable not in wanted])
            earlier = remainders(self._env).get(holder)
            if self._is_default or not (earlier and earlier.sizes):
                restored = wanted.values() if self._is_default else None
                remainders(self._env)[holder] = Remainder(reader, assets, restored, reshape)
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
        saves = save_records(self._covered(), export_scope)
        if self._listed and not saves:
            return None
        return {
            "is_default": self._is_default and not export_scope,
            **self._settings,
            "saves": saves,
        }

    @staticmethod
    def from_record(record: dict[str, Any], graph: Graph, import_scope: str | None = None) -> Saver:
        """The saver of imported variables. It reads and writes the names that the original did."""
        settings: Any = typed(record, _Settings, "a saver's record")
        if settings["keep_checkpoint_every_n_hours"] is None:
            settings["keep_checkpoint_every_n_hours"] = math.inf
        with graph.base_scope:
            saver = Saver([], allow_empty=True, **settings)
        saves = typed(record.get("saves"), list[SaveRecord], "what a saver's record saves")
        saver._listed = from_save_records(saves, graph, import_scope)
        # Release 0.1 did not say. Under a scope, new variables' names could clash with its own.
        has_all = saveables(graph.get_collection(BaseKeys.GLOBAL_VARIABLES)) == saver._listed
        saver._is_default = record.get("is_default", has_all) is True and not import_scope
        return saver

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=new_lock())
        if self._is_default:  # the copies of its variables may have got other names
            self._listed = saveables(list(self._listed))

    def _holder(self, session: _AnySession) -> Holder:
        ledger_of(self._env).check_open()
        if isinstance(session, Session) and session.graph is self._env:
            return session
        if isinstance(self._env, EagerSession) and (session is None or session is self._env):
            return self._env
        wanted = "None or" if self._env.is_eager else "a Session of"
        raise InvalidArgumentError(
            f"Saver: session must be {wanted} {self._env!r}, but is {brief(session)}"
        )

    def _covered(self) -> Saveables:
        """Those that were listed, and then any later ones."""
        found = self._env.get_collection(BaseKeys.GLOBAL_VARIABLES) if self._is_default else ()
        later = saveables([variable for variable in found if variable not in self._listed])
        return checked([*self._listed.items(), *later.items()]) if later else self._listed

    def _needs(self, variable: Variable[Any]) -> bool:
        return variable in self._listed and not isinstance(variable, OptionalVariable)

    def _step_suffix(self, holder: Holder, global_step: Any) -> str:
        if global_step is None:
            return ""
        if isinstance(global_step, Operand):
            self._env.check_input(global_step)
            run = holder.run if isinstance(holder, Session) else np.asarray
            global_step = run(global_step)
        digits = 8 if self._settings["pad_global_step"] else 1
        return f"-{as_count(global_step, 'global_step'):0{digits}}"

    def _write_data(self, draft: Draft, holder: Holder) -> Index:
        saved, assets = self._covered(), assets_of(self._env)
        if isinstance(holder, Session) and not all(has_value(holder, each) for each in saved):
            holder.run()  # the initializers that are due. A later variable may have none
            saved = {
                v: part for v, part in saved.items() if v in self._listed or has_value(holder, v)
            }
        remainder = remainders(self._env).get(holder) if self._is_default else None
        waiting = remainder.arrays(saved) if remainder else {}
        shards = store(draft, holder, saved, sharded=self._settings["sharded"])
        if waiting:
            shards.append(write_shard(draft, _WAITING_FILE, waiting))
        files, slices = [each.file for each in shards], [s for each in shards for s in each.slices]
        return Index(time(), None, files, slices, assets + (remainder.assets if remainder else []))

    def _retention(self, folder: Path) -> Retention:
        return self._folders.get(folder.resolve(), Retention({}, self._created_at))


def _reset(holder: Holder, variables: list[Variable[Any]]) -> None:
    """Give internal state that a checkpoint predates its first values again."""
    outdated = [v for v in variables if isinstance(v, InternalVariable) and has_value(holder, v)]
    if not isinstance(holder, Session):
        for variable in outdated:
            variable.reset()
    elif outdated:
        initialize_again(holder, outdated)
