"""From one of our graphs to a GraphDef."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime.core import (
    AttrDef,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    NotFoundError,
    Output,
    RowKernel,
)
from ..runtime.core.dtypes import dtype_name
from ..runtime.core.graph import Node
from ..runtime.core.operand import grouped_inputs
from ..runtime.core.operation import intrinsic_kind, map_tensors
from .counterparts import Counterpart, counterpart_of
from .formulas import Formula, Kernel
from .nodes import Attr, InexpressibleError, Nodes, Tensor
from .order import added_controls
from .recipes import RECIPES
from .turns import in_turns

_DEVICE = re.compile(
    r"(/(job:[a-zA-Z]\w*|(replica|task|cpu|gpu|CPU|GPU):(\d+|\*)|device:[A-Z]\w*(:(\d+|\*))?))+"
)
_MAX_BYTES = 2**31 - 1  # of a protobuf message
_MAX_RANK = 5  # that TensorFlow's kernels are built for, where they broadcast or are one of these
_RANKED = {"BroadcastTo", "Pad", "Slice", "Tile", "BatchMatMulV2"}
_INITIALIZER = "initialize_variables"


def to_graph_def(graph: Graph) -> bytes:
    """The graph as a serialised GraphDef, in which every node keeps its name.

    The node `initialize_variables` runs the graph's initializers. Raises `NotFoundError`, naming
    them all, if there are ops that TensorFlow lacks and that have no formula, and
    `FailedPreconditionError` if for another reason TensorFlow could give other results.
    """
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"only a Graph can be exported, but got {graph!r}")
    names = [operation.name for operation in graph.operations]
    if _INITIALIZER in names:
        raise InvalidArgumentError(f"the export adds a node {_INITIALIZER!r}, which {graph!r} has")
    _check_size(graph)
    nodes, operations = Nodes(names), [each for each in graph.operations if isinstance(each, Node)]
    waits = added_controls(operations, set(graph.initializers))
    lacking: dict[str, str] = {}
    for node in operations:
        device = node.device if _DEVICE.fullmatch(node.device) else ""
        nodes.begin(node.name, device, (x.name for x in (*node.control_inputs, *waits[node])))
        try:
            if not _add(nodes, node):
                lacking.setdefault(node.type, node.name)
            _check_rank(nodes, node)
        except InexpressibleError as error:
            raise FailedPreconditionError(f"{node} cannot be exported: {error}") from None
    if lacking:
        listed = ", ".join(f"{op_type} (at {name!r})" for op_type, name in lacking.items())
        raise NotFoundError(
            f"TensorFlow lacks these ops, and only a kernel of maps and rows can be expanded: {listed}"
        )
    nodes.begin(_INITIALIZER, "", (initializer.name for initializer in graph.initializers))
    nodes.add("NoOp", is_last=True)
    data: bytes = nodes.graph_def.SerializeToString()
    return data


def _add(nodes: Nodes, node: Node) -> bool:
    """False if TensorFlow lacks the op. A reference, even an update's `out`, becomes a handle."""
    op_def = node.op_def
    if op_def.body is None:
        nodes.add(node.type, list(map(_tensor, node.inputs)), _attrs(node, {}), is_last=True)
        return True
    grouped = map_tensors(_tensor, grouped_inputs(node))
    inputs: dict[str, Any] = dict(zip((arg.name for arg in op_def.inputs), grouped, strict=True))
    recipe = RECIPES.get(node.type) if op_def.pack.is_builtin else None
    counterpart = counterpart_of(node)
    is_plain = (recipe or counterpart) and not op_def.requires  # so specs need not be read
    formula = None if is_plain else op_def.lowered
    if not (recipe or counterpart or (formula and isinstance(op_def.body, RowKernel))):
        return False
    if formula and formula.check:
        Formula(nodes, node, inputs).require(formula.check)
    if recipe:
        _end(nodes, node, recipe(nodes, *grouped, **node.attrs))
    elif counterpart:
        _add_counterpart(nodes, node, counterpart)
    else:
        _end(nodes, node, _expanded(nodes, node, inputs))
    return True


def _expanded(nodes: Nodes, node: Node, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    op_def, body = node.op_def, node.op_def.body
    assert isinstance(body, RowKernel)
    ids = dict(zip(inputs, node.inputs, strict=True)).get(body.indices or "")
    if ids is None or (ids.op.op_def.facts.distinct and ids.index == 0):
        return Kernel(nodes, node, inputs).outputs()
    lowered = op_def.lowered
    assert lowered and lowered.program and body.indices
    rule = lowered.program.signature
    per_id = (arg.name for arg in rule.inputs if rule.has_rows(arg) and not arg.is_ref)
    cut = [lowered.renames.get(name, name) for name in per_id]
    in_turns(nodes, inputs, body.indices, cut, lambda turn: Kernel(nodes, node, turn).outputs())
    return []


def _add_counterpart(nodes: Nodes, node: Node, counterpart: Counterpart) -> None:
    inputs, attrs = list(map(_tensor, node.inputs)), _attrs(node, counterpart.attrs)
    if intrinsic_kind(node.op_def) == "variable":
        attrs["shared_name"] = Attr("string", node.name)
    returns_state = node.op_def.is_update and node.num_outputs > 0
    name = nodes.add(counterpart.op_type, inputs, attrs, is_last=not returns_state)
    if returns_state:
        nodes.controls.append(name)
        _end(nodes, node, [])


def _end(nodes: Nodes, node: Node, outputs: list[Tensor]) -> None:
    is_state = node.op_def.is_update and node.num_outputs
    nodes.end([_tensor(node.state_inputs()[0])] if is_state else outputs)


def _check_rank(nodes: Nodes, node: Node) -> None:
    shapes = {each.shape for each in (*node.inputs, *node.outputs) if each.shape and each.size != 0}
    if node.op_def.body is not None and max(map(len, shapes), default=0) > _MAX_RANK:
        is_ranked = any(each.op in _RANKED for each in nodes.own)
        if len(shapes) > 1 if isinstance(node.op_def.body, RowKernel) else is_ranked:
            raise InexpressibleError(f"TensorFlow does this for at most {_MAX_RANK} axes")


def _check_size(graph: Graph) -> None:
    constants = [x for x in graph.operations if intrinsic_kind(x.op_def) == "constant"]
    sizes = {each.name: each.attrs["value"].nbytes for each in constants}
    if sum(sizes.values()) > _MAX_BYTES:
        raise FailedPreconditionError(
            "a GraphDef holds less than 2 GiB, and the graph's constants are more, the largest being"
            f" {max(sizes, key=sizes.__getitem__)!r}; feed that value instead"
        )


def _tensor(output: Output[Any]) -> Tensor:
    dtype = "resource" if output.is_reference else dtype_name(output.dtype)
    return Tensor(output.name, dtype, output.shape)


def _attrs(node: Node, renames: Mapping[str, str | None]) -> dict[str, Attr]:
    return {
        name: Attr(attr.kind, node.attrs[attr.name])
        for attr in node.op_def.attrs
        if (name := renames.get(attr.name, attr.spelled or attr.name))
        and not _is_default_tensor(attr, node.attrs[attr.name])
    }


def _is_default_tensor(attr: AttrDef, value: Any) -> bool:
    """A spec's default has no dtype, so TensorFlow is left to fill in its own."""
    return "tensor" in attr.kind and attr.role == "option" and np.array_equal(value, attr.default)
