"""We run nodes in the order of creation, and TensorFlow in any order that the edges allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence

from ..runtime.core import FailedPreconditionError, Operation, ledger_of
from ..runtime.core.graph import Node, variable_of
from ..runtime.core.operation import intrinsic_kind
from ..runtime.core.steps import LOCKED_STEPS


def added_controls(
    nodes: Sequence[Node], initializers: Container[Operation]
) -> dict[Operation, list[Operation]]:
    """What each node must wait for, so that the uses of a variable keep their order.

    Waiting for a node also runs it, so only initializers, idle reads and random draws are waited
    for. Any other two uses are refused if some node needs both.
    """
    graph = _Dependencies(nodes)
    waits: dict[Operation, list[Operation]] = {node: [] for node in nodes}
    earlier: defaultdict[tuple[Operation, bool], list[Node]] = defaultdict(list)
    for node in nodes:
        is_init = node in initializers
        for variable in _variables(node):
            for other in earlier[variable, is_init]:
                has_update = node.op_def.is_update or other.op_def.is_update
                if not has_update or graph.needs(node, other):
                    continue
                is_idle = all(graph.needs(node, each) for each in _sources(other))
                if is_init or (is_idle and not other.op_def.is_update):
                    waits[node].append(other)
                elif user := graph.user_of_both(node, other):
                    if _is_of_a_draw(node) and _is_of_a_draw(other):
                        waits[node] += [other] if node.op_def.is_update else []
                        continue
                    raise FailedPreconditionError(
                        f"{node.name!r} cannot be exported: {user.name!r} needs both it and"
                        f" {other.name!r}, which TensorFlow may apply to {variable.name!r} in either"
                        f" order; build it with a control dependency on {other.name!r}"
                    )
            earlier[variable, is_init].append(node)
    return waits


def _variables(node: Node) -> list[Operation]:
    is_read = intrinsic_kind(node.op_def) == "read"
    return list(map(variable_of, node.inputs if is_read else node.state_inputs()))


def _is_of_a_draw(node: Operation) -> bool:
    """Whether it advances a random generator, or reads the seed that this leaves, and no more."""
    if node.control_inputs:
        return False
    if intrinsic_kind(node.op_def) == "read":
        return _is_of_a_draw(node.inputs[0].op)
    # The only other locked step is an optimizer's, which waits for its updates.
    return node in ledger_of(node.env).collections.get(LOCKED_STEPS)


def _sources(node: Operation) -> list[Operation]:
    found = (*(each.op for each in node.inputs), *node.control_inputs)
    return [each for each in found if intrinsic_kind(each.op_def) != "variable"]


class _Dependencies:
    """Sets of nodes are the bits of an integer."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        uses = [node for node in nodes if _variables(node)]
        asked = dict.fromkeys([*uses, *(each for node in uses for each in _sources(node))])
        self._bits = {node: 1 << number for number, node in enumerate(asked)}
        self._before: dict[Operation, int] = {}
        for node in nodes:
            self._before[node] = self._bits.get(node, 0)
            for source in _sources(node):
                self._before[node] |= self._before[source]
        used = {source for node in nodes for source in _sources(node)}
        self._ends = [node for node in nodes if node not in used]
        self._after: defaultdict[Operation, int] = defaultdict(int)
        self._after |= {node: 1 << number for number, node in enumerate(self._ends)}
        for node in reversed(nodes):
            for source in _sources(node):
                self._after[source] |= self._after[node]

    def needs(self, node: Operation, other: Operation) -> bool:
        return bool(self._before[node] & self._bits[other])

    def user_of_both(self, first: Operation, second: Operation) -> Operation | None:
        shared = self._after[first] & self._after[second]
        return self._ends[shared.bit_length() - 1] if shared else None
