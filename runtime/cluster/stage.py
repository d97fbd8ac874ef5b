"""The nodes that one process runs in one go: as data to send, and as a plan once it is there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from types import ModuleType
from typing import Any, NamedTuple

from ..core import FailedPreconditionError, Graph, Operation, Output
from ..core.dtypes import Array
from ..core.operation import intrinsic_kind, map_tensors
from ..execution import Session
from ..state.saving.op_records import OpRecord, as_packs, find


class NodeRecord(NamedTuple):
    """Values have numbers, which all the stages of a run share."""

    name: str
    op: int  # its place in `Stage.ops`
    attrs: Mapping[str, Any]
    inputs: tuple[int | tuple[int, ...], ...]
    outputs: tuple[int, ...]
    is_init: bool


class Stage(NamedTuple):
    packs: tuple[tuple[Callable[[], ModuleType], str], ...]  # what imports each, and its digest
    ops: tuple[OpRecord, ...]  # as an exported graph describes them
    nodes: tuple[NodeRecord, ...]  # placeholders and variables come first
    feeds: tuple[int, ...]
    fetches: tuple[int, ...]


class LoadedStage:
    """A graph of its own, whose variables are those of the same names in `variables`."""

    def __init__(self, stage: Stage, variables: MutableMapping[str, Array]) -> None:
        packs = as_packs([load() for load, _ in stage.packs])
        for pack, (_, digest) in zip(packs, stage.packs, strict=True):
            if pack.digest != digest:
                raise FailedPreconditionError(
                    f"the ops of {pack.name!r} here are not those of the program; install the same"
                    " build on every machine"
                )
        op_defs = [find(record, packs) for record in stage.ops]
        graph = Graph()
        scopes = graph.base_scope, graph.base_scope.with_init_scope()
        outputs: dict[int, Output[Any]] = {}
        targets: list[Operation] = []
        self._unbound: dict[str, Operation] = {}  # the variables that the session lacks
        for record in stage.nodes:
            scope = scopes[record.is_init]._named(graph._names.reserve(record.name))
            inputs = map_tensors(outputs.__getitem__, record.inputs)
            node = scope.apply(op_defs[record.op], inputs, record.attrs)
            for number, output in zip(record.outputs, node.outputs, strict=True):
                outputs.setdefault(number, output)  # a feed has come first
            kind = intrinsic_kind(node.op_def)
            if kind == "variable":
                self._unbound[record.name] = node
            elif kind != "placeholder":
                targets.append(node)
        names = {handle: name for name, handle in self._unbound.items()}
        self.updated = {
            names[each.op] for node in graph._nodes.values() for each in node.state_inputs()
        }
        self._stage = stage
        self._variables = variables
        self._session = Session(graph, auto_init=False)
        fetches, feeds = ([outputs[n] for n in each] for each in (stage.fetches, stage.feeds))
        self._run = self._session.make_callable(fetches, feeds, targets)

    def run(self, values: Mapping[int, Array]) -> dict[int, Array]:
        """The fetched values, by number."""
        self._share_storage()
        try:
            results = self._run(*map(values.__getitem__, self._stage.feeds))
        finally:
            self._share_storage()
        return dict(zip(self._stage.fetches, results, strict=True))

    def _share_storage(self) -> None:
        """Whichever stage first assigns to a variable makes its memory, which then never moves."""
        own = self._session._state.variables
        for name, handle in list(self._unbound.items()):
            if name in self._variables:
                own[handle] = self._variables[name]
            elif handle in own:
                self._variables[name] = own[handle]
            else:
                continue
            del self._unbound[name]
