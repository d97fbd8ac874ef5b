"""Runs a finished trace, and gives its results as eager operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core import Op, Operand, Operation, Output, RawOp, definition_of, ledger_of
from ...core.composite import Composite
from ...core.conversion import frozen
from ...core.dtypes import Array
from ...core.eager_operation import EagerOperation, lineage_of, version_of
from ...core.graph import Node, variable_of
from ...core.operand import exactly_named
from ...core.operation import spans
from ...core.trees import map_leaves
from ...execution.session import RunRequest
from ...execution.values import session_over
from .arguments import Arguments
from .memory import UpdatedMemory
from .trace import Trace, TracedOperation

# Makes one leaf of a call's result from the fetched arrays.
_Maker = Callable[[Sequence[Array], Arguments], object]


class Replay:
    """A traced function, for any call whose tensors fit `inputs`."""

    def __init__(self, trace: Trace, inputs: Sequence[Output[Any]], result: object) -> None:
        self.graph = trace.graph
        self._ledger = ledger_of(trace.env)
        feeds = [trace.in_graph(each) for each in inputs]
        results = _Results(trace, feeds)
        self._template = map_leaves(results.maker, result)
        references = {handle: each for handle, each in trace.captured.items() if each.is_reference}
        self._session = session_over(trace.graph, trace.env, references)
        updated = {variable_of(state) for node in trace.effects for state in node.state_inputs()}
        self.updated = UpdatedMemory(trace.name, [trace.captured[handle] for handle in updated])
        self._versions = [version_of(trace.captured[handle]) for handle in updated]
        self._run = RunRequest(self._session, results.fetches, feeds, trace.effects).run

    def __call__(self, arguments: Arguments) -> Any:
        if self._ledger.is_closed:
            self._ledger.check_open()
        self.updated.refuse_views(arguments.arrays)
        try:
            arrays = self._run(arguments.arrays)
        finally:
            for version in self._versions:
                version.count += 1
        if callable(self._template):
            return self._template(arrays, arguments)
        return map_leaves(lambda make: make(arrays, arguments), self._template)


class _Results:
    """Decides what to fetch for each leaf that the function returned."""

    def __init__(self, trace: Trace, feeds: Sequence[Output[Any]]) -> None:
        self.trace = trace
        self.fetches: list[Output[Any]] = []
        self.leaves = [*(feed.op for feed in feeds), *trace.captured]
        self.feed_count = len(feeds)
        self.origins = _origins(trace.graph.operations, self.leaves)

    def maker(self, leaf: Any) -> _Maker:
        is_op = isinstance(leaf, Op) and not isinstance(leaf, Composite)
        if not is_op or not isinstance(leaf.op, TracedOperation):
            return lambda *_: leaf
        node = self.trace.node_behind(leaf.op)
        if isinstance(leaf, Operand):
            output = node.output(leaf.as_output().index)
            if output.is_reference:
                reference = self.trace.captured[variable_of(output)]
                return lambda *_: reference
            identity = definition_of("Identity")
            attrs = {identity.attrs[0].name: output.dtype}
            return self.fetcher([output], identity, attrs, partial(Output, index=0))
        if node.op_def.is_update or not node.num_outputs:
            return lambda *_: None
        wrap = type(leaf) if isinstance(leaf, RawOp) else lambda operation: operation
        return self.fetcher(node.outputs, node.op_def, node.attrs, wrap)

    def fetcher(
        self, outputs: Sequence[Output[Any]], op_def: Any, attrs: Any, wrap: Callable[..., object]
    ) -> _Maker:
        span = slice(len(self.fetches), len(self.fetches) + len(outputs))
        self.fetches += outputs
        scope = exactly_named(self.trace.env.base_scope, outputs[0].op.name)
        mask = self.origins[outputs[0].op]
        reached = [position for position in range(len(self.leaves)) if mask >> position & 1]
        fed = {position for position in reached if position < self.feed_count}
        captured = tuple(
            lineage_of(self.trace.captured[self.leaves[position]].op)
            for position in reached[len(fed) :]
        )

        def make(arrays: Sequence[Array], arguments: Arguments) -> object:
            sources = captured
            for position, operand in arguments.operands.items():
                if position in fed:
                    sources += (lineage_of(operand.op),)
            # Unrecorded, with a lineage that lets `gradients` refuse it rather than give None.
            values = tuple(map(frozen, arrays[span]))
            return wrap(EagerOperation(scope, op_def, attrs, values, sources))

        return make


def _origins(nodes: Sequence[Operation], leaves: Sequence[Operation]) -> dict[Operation, int]:
    """For each node, a bit for each of `leaves` that its gradient could reach."""
    origins = {leaf: 1 << position for position, leaf in enumerate(leaves)}
    for node in nodes:
        assert isinstance(node, Node)
        mask = origins.get(node, 0)
        for arg, span in spans(node.op_def.inputs, node.attrs):
            if node.op_def.lets_gradient_flow(arg):
                for tensor in node.inputs[span.start : span.stop]:
                    if tensor.dtype.kind not in "biuO":
                        mask |= origins[variable_of(tensor) if tensor.is_reference else tensor.op]
        origins[node] = mask
    return origins
