"""A session whose variables live in shards."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any

from ..core import Graph, Operation, Output
from ..core.dtypes import Array, dtype_name
from ..execution.session import Runnable
from ..state.saving import index
from ..state.saving.files import Draft, StorageError
from ..state.saving.saveables import Saveables
from ..state.saving.storage import RemoteSession
from .fleet import Fleet
from .plan import plan_run
from .shard import Saved, ShardUsage


class ClusterSession(RemoteSession):
    """A `Session` whose variables live in shards. Make one with `Cluster.session`.

    This process is the client of its runs. Only a `Trainer` gives work to the workers.
    """

    def __init__(self, graph: Graph, fleet: Fleet, *, auto_init: bool) -> None:
        self._fleet = fleet
        super().__init__(graph, auto_init=auto_init)

    def usage(self) -> list[ShardUsage]:
        """For each shard, what it holds and how much it has been asked."""
        self._check_open()
        return self._fleet.call("usage", [(shard,) for shard in self._fleet.shards])

    def close(self) -> None:
        """End the shards and the workers."""
        super().close()
        self._fleet.stop()

    def _compiler(self, fuse: bool) -> Callable[..., Runnable]:
        self._fleet.start(self._graph)
        return partial(plan_run, self._fleet)

    def _run_initializers(
        self, targets: list[Operation], fed: dict[Output[Any], Array], skipped: Container[Operation]
    ) -> None:
        plan = plan_run(self._fleet, (), targets, tuple(fed), skipped)
        plan.run(self._state, [*fed.values()], None)

    def _write_files(self, draft: Draft, saved: Saveables) -> list[index.Shard]:
        self.run()  # whatever initializers are due
        shards, held = self._fleet.shards, self._by_shard(saved)
        written: list[index.Shard] = self._fleet.call(
            "save", [(shards[number], draft, number, held[number]) for number in held]
        )
        for number, each in zip(held, written, strict=True):
            if not os.path.isfile(draft.prefix.parent / each.file.name):
                raise StorageError(
                    f"{shards[number].name} wrote {each.file.name!r}, but it is not in"
                    f" {str(draft.prefix.parent)!r} here; all machines must share that folder"
                )
        return written

    def _read_files(self, path: Path, saved: Saveables, reshape: bool) -> None:
        saved_at = index.read_index(path).saved_at
        fleet, held, is_confirmed = self._fleet, self._by_shard(saved), False
        try:
            calls = [(fleet.shards[number], path, held[number], reshape) for number in held]
            is_confirmed = set(fleet.call("check_restore", calls)) <= {saved_at}
        finally:
            if fleet.is_running:
                fleet.call("end_restore", [(fleet.shards[each], is_confirmed) for each in held])
        if not is_confirmed:
            raise StorageError(
                f"the shards do not see the checkpoint {str(path)!r} that is here; it has just been"
                " replaced, or the machines do not share its folder"
            )
        self._skip_initializers(saved)

    def _by_shard(self, saved: Saveables) -> dict[int, list[Saved]]:
        self._fleet.placement.update()
        held: defaultdict[int, list[Saved]] = defaultdict(list)
        for variable, part in saved.items():
            home = self._fleet.placement.home(variable.op)
            held[home].append(Saved(variable.name, dtype_name(variable.dtype), part))
        return dict(sorted(held.items()))
