"""From one of our graphs to a GraphDef."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..runtime.core import AttrDef, Graph, InvalidArgumentError, NotFoundError, Operation, Output
from ..runtime.core.binding import dtype_of
from ..runtime.core.dtypes import dtype_name
from ..runtime.core.graph import Node, variable_of
from ..runtime.core.operation import intrinsic_kind, map_tensors, spans
from .counterparts import COUNTERPARTS, Counterpart
from .formulas import Expansion, formulas_of
from .nodes import Attr, Nodes, Tensor
from .recipes import RECIPES

_INITIALIZER = "initialize_variables"


def to_graph_def(graph: Graph) -> bytes:
    """The graph as a serialised GraphDef, in which every node keeps its name.

    The node `initialize_variables` runs the graph's initializers. Raises `NotFoundError`, naming
    them all, if there are ops that TensorFlow lacks and that have no formula.
    """
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"only a Graph can be exported, but got {graph!r}")
    names = [operation.name for operation in graph.operations]
    if _INITIALIZER in names:
        raise InvalidArgumentError(f"the export adds a node {_INITIALIZER!r}, which {graph!r} has")
    exporter = _Exporter(Nodes(names))
    lacking: dict[str, str] = {}
    for operation in graph.operations:
        assert isinstance(operation, Node)
        if not exporter.add(operation):
            lacking.setdefault(operation.type, operation.name)
    if lacking:
        listed = ", ".join(f"{op_type} (at {name!r})" for op_type, name in lacking.items())
        raise NotFoundError(
            f"TensorFlow lacks these ops, and they have no formula to expand: {listed}"
        )
    nodes = exporter.nodes
    nodes.begin(_INITIALIZER, "", (initializer.name for initializer in graph.initializers))
    nodes.add("NoOp", is_last=True)
    data: bytes = nodes.graph_def.SerializeToString()
    return data


class _Exporter:
    """A reference, whether a handle or an update's `out`, becomes a resource handle."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.reads: defaultdict[Operation, list[str]] = defaultdict(list)
        self.initializers: defaultdict[Operation, list[str]] = defaultdict(list)

    def add(self, node: Node) -> bool:
        """False if it cannot be done."""
        op_def, nodes = node.op_def, self.nodes
        nodes.begin(
            node.name, node.device, [*(c.name for c in node.control_inputs), *self._hazards(node)]
        )
        inputs = [_tensor(output) for output in node.inputs]
        is_builtin = op_def.pack.is_builtin
        if op_def.body is None:
            nodes.add(node.type, inputs, _attrs(node, {}), is_last=True)
        elif is_builtin and node.type in COUNTERPARTS:
            self._add_counterpart(node, COUNTERPARTS[node.type])
        elif is_builtin and node.type in RECIPES:
            grouped = map_tensors(_tensor, node._grouped_inputs())
            self._end(node, RECIPES[node.type](nodes, *grouped, **node.attrs))
        elif formula := formulas_of(op_def.pack).get(node.type):
            by_name = dict(zip((arg.name for arg in op_def.inputs), inputs, strict=True))
            self._end(node, Expansion(nodes, node, formula, by_name).results())
        else:
            return False
        return True

    def _hazards(self, node: Node) -> Iterable[str]:
        """We run nodes in creation order, and TensorFlow in any that the edges allow."""
        is_init = node.env.is_initializer(node)
        kernel_overwrites = getattr(node.op_def.body, "overwrites", ())
        for variable in map(variable_of, node.state_inputs()):
            if is_init:
                yield from self.initializers[variable]
                self.initializers[variable] = [node.name]
            elif not kernel_overwrites:  # an assignment may be what initialises the variable
                yield from self.reads[variable]
        if intrinsic_kind(node.op_def) == "read":
            variable = variable_of(node.inputs[0])
            if is_init:
                yield from self.initializers[variable]
            elif not node.control_inputs and node.inputs[0].op is variable:
                self.reads[variable].append(node.name)  # waiting for it can set nothing else off

    def _add_counterpart(self, node: Node, counterpart: Counterpart) -> None:
        nodes = self.nodes
        inputs = []
        for arg, span in spans(node.op_def.inputs, node.attrs):
            for tensor in (_tensor(node.inputs[index]) for index in span):
                if counterpart.int32_indices and arg.type == "Tindices":
                    tensor = nodes.cast(tensor, "int32")
                elif tensor.dtype != "resource":
                    # A scalar of a 16-bit kernel may be float32 here, but not there.
                    tensor = nodes.cast(tensor, dtype_name(dtype_of(arg, node.attrs)))
                inputs.append(tensor)
        attrs = _attrs(node, dict(counterpart.attrs))
        if intrinsic_kind(node.op_def) == "variable":
            attrs["shared_name"] = Attr("string", node.name)
        returns_state = node.op_def.is_update and node.num_outputs > 0
        name = nodes.add(counterpart.op_type, inputs, attrs, is_last=not returns_state)
        if returns_state:
            nodes.controls.append(name)
            self._end(node, [])

    def _end(self, node: Node, outputs: list[Tensor]) -> None:
        """Adds the node that has our node's name and outputs."""
        if node.op_def.is_update and node.num_outputs:
            outputs = [_tensor(node.state_inputs()[0])]
        if len(outputs) == 1:
            self.nodes.add("Identity", outputs, {"T": Attr("type", outputs[0].dtype)}, is_last=True)
        elif outputs:
            types = Attr("list(type)", [output.dtype for output in outputs])
            self.nodes.add("IdentityN", outputs, {"T": types}, is_last=True)
        else:
            self.nodes.add("NoOp", is_last=True)


def _tensor(output: Output[Any]) -> Tensor:
    return Tensor(output.name, "resource" if output.is_reference else dtype_name(output.dtype))


def _attrs(node: Node, renames: dict[str, str | None]) -> dict[str, Attr]:
    return {
        name: Attr(attr.kind, node.attrs[attr.name])
        for attr in node.op_def.attrs
        if (name := renames.get(attr.name, attr.spelled or attr.name))
        and not _is_default_tensor(attr, node.attrs[attr.name])
    }


def _is_default_tensor(attr: AttrDef, value: Any) -> bool:
    """A spec's default has no dtype, so TensorFlow is left to fill in its own."""
    return "tensor" in attr.kind and attr.role == "option" and np.array_equal(value, attr.default)
