"""The nodes that one process runs in one go: as data to send, and as a plan once it is there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from types import ModuleType
from typing import NamedTuple

from ..core import FailedPreconditionError, ledger_of
from ..core.dtypes import Array
from ..core.graph import variable_of
from ..core.operation import intrinsic_kind
from ..execution import Session
from ..state.saving.nodes import NodeRecord, from_records
from ..state.saving.op_records import OpRecord, as_packs


class Subgraph(NamedTuple):
    """A graph as it is exported. Values have numbers, which all the subgraphs of a run share."""

    packs: dict[Callable[[], ModuleType], str]  # what imports each, with its digest
    records: tuple[list[OpRecord], list[NodeRecord]]
    feeds: dict[int, str]  # the name that each value has here
    fetches: dict[int, str]


class LoadedSubgraph:
    """Its variables are those of the same names in `variables`."""

    def __init__(self, subgraph: Subgraph, variables: MutableMapping[str, Array]) -> None:
        packs = as_packs([load() for load in subgraph.packs])
        for pack, digest in zip(packs, subgraph.packs.values(), strict=True):
            if pack.digest != digest:
                raise FailedPreconditionError(
                    f"the ops of {pack.name!r} here are not those of the program; install the same"
                    " build on every machine"
                )
        graph = from_records(*subgraph.records, packs)
        kinds = {node: intrinsic_kind(node.op_def) for node in graph.operations}
        self.updated = {
            variable_of(x).name
            for node in ledger_of(graph).nodes.values()
            for x in node.state_inputs()
        }
        self._unbound = [node for node in kinds if kinds[node] == "variable"]  # in the session
        self._feeds, self._fetches, self._variables = subgraph.feeds, subgraph.fetches, variables
        self._session = Session(graph, auto_init=False)
        targets = [node for node in kinds if kinds[node] not in ("variable", "placeholder")]
        names = [*subgraph.fetches.values()], [*subgraph.feeds.values()]
        self._run = self._session.make_callable(*names, targets)

    def run(self, values: Mapping[int, Array]) -> dict[int, Array]:
        """The fetched values, by number."""
        self._share_storage()
        try:
            results = self._run(*map(values.__getitem__, self._feeds))
        finally:
            self._share_storage()
        return dict(zip(self._fetches, results, strict=True))

    def _share_storage(self) -> None:
        """Whichever subgraph first assigns to a variable makes its memory, which then never moves."""
        own = self._session._state.variables
        for handle in self._unbound:
            if handle.name in self._variables:
                own[handle] = self._variables[handle.name]
            elif handle in own:
                self._variables[handle.name] = own[handle]
        self._unbound = [handle for handle in self._unbound if handle not in own]
