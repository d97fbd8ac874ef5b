"""What loops are made for: the results of a kernel, and the tensors that it reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..ir.arrays import positions_of
from ..ir.dtypes import DType
from ..ir.nodes import (
    CARRY,
    CONST,
    LEADING,
    READ,
    REDUCE,
    SELECT,
    SUBSCRIPT,
    Axis,
    Builder,
    Node,
    reachable,
)
from ..ir.subscripts import Tensors, push_subscripts
from ..lower.instances import dtype_of
from ..lower.layout import tensors_of
from ..lower.program import Instance, Program, labelled
from ..lower.statements import Label
from .rewrites import simplify_reductions

_SHORT = 8
CHECK = Label("check", "look for faults")
_NOUNS = {
    SUBSCRIPT: "read",
    SELECT: "choice",
    CARRY: "state",
    "mul": "product",
    "add": "total",
    "div": "ratio",
}


@dataclass(frozen=True)
class Tensor:
    name: str
    type: DType
    axes: tuple[Axis, ...]
    is_written: bool
    is_ref: bool
    is_optional: bool  # an input that may be one number, or an output that may be unwanted


@dataclass(frozen=True)
class Kernel:
    builder: Builder
    tensors: Mapping[str, Tensor]
    shapes: Tensors
    results: Mapping[str, Node]
    checks: tuple[Node, ...]  # without axes, and needed before any ref is written
    named: Mapping[Node, Label]  # by the spec
    labels: Mapping[Node, Label]  # of all that are computed
    short: frozenset[Axis]  # the axes that would not fill a vector
    few: frozenset[Axis]  # those of them whose size is fixed, so that no tile need cut them

    def tensor_of(self, node: Node) -> Tensor | None:
        """The one that `node` reads, unless that is a scalar."""
        return self.tensors.get(node.value) if node.op == READ else None

    def label(self, node: Node) -> Label:
        """A copy has that of its argument."""
        known = (self.labels[each] for each in (node, *node.args) if each in self.labels)
        return next(known, Label("value", ""))

    def in_order(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        """As the tensors have them, where those agree."""
        order = self._order
        return tuple(sorted(axes, key=lambda a: (order.get(a.rstrip("'"), len(order)), a)))

    @cached_property
    def _order(self) -> dict[Axis, int]:
        order = [LEADING]
        for axes in self.shapes.shapes:
            for k, axis in enumerate(axes):
                if axis not in order:
                    later = (order.index(other) for other in axes[k + 1 :] if other in order)
                    order.insert(next(later, len(order)), axis)
        return {axis: k for k, axis in enumerate(order)}


def kernel_of(
    program: Program, instance: Instance, results: Mapping[str, Node], checks: Sequence[Node]
) -> Kernel:
    """For these nodes of `instance`, once they are rewritten into the forms that loops take."""
    signature, shapes, builder = program.signature, program.layout.shapes, instance.context.builder
    tensors = {
        arg.name: Tensor(
            arg.name,
            dtype_of(arg, instance.context.types).compute,
            shapes[arg.name],
            is_written=arg.is_ref or arg in signature.outputs,
            is_ref=arg.is_ref,
            is_optional=arg.name in program.optional,
        )
        for arg in signature.args
        if shapes[arg.name] or arg.name in program.operands
    }
    held = tensors_of(signature, program.layout)
    roots = push_subscripts([*results.values(), *checks], held)
    short, few = _short(program, reachable(roots))
    roots = simplify_reductions(roots, held, short)
    results, checks = dict(zip(results, roots, strict=False)), tuple(roots[len(results) :])
    nodes = reachable(roots)
    named = labelled(instance.labels, nodes)
    labels = _labels(nodes, named, results, checks)
    return Kernel(builder, tensors, held, results, checks, named, labels, short, few)


def _short(program: Program, nodes: Iterable[Node]) -> tuple[frozenset[Axis], frozenset[Axis]]:
    """Those of a small fixed size, with and without those taken apart as a point's coordinates are."""
    entries = program.signature.dim_entries
    known = {each.name: each.size.evaluate({}) for each in entries if not each.size.names}
    picked: dict[Axis, set[int]] = {}
    for node in nodes:
        known |= {axis: int(axis) for axis in node.axes if axis.isdecimal()}
        for axis, position in positions_of(node).items() if node.op == SUBSCRIPT else ():
            picked.setdefault(axis, set()).update([position.value] if position.op == CONST else [])
    taken_apart = (axis for axis, each in picked.items() if len(each) > 1 and axis not in known)
    few = frozenset(axis for axis, size in known.items() if size < _SHORT)
    return few.union(taken_apart), few


def _labels(
    nodes: Sequence[Node],
    named: Mapping[Node, Label],
    results: Mapping[str, Node],
    checks: Iterable[Node],
) -> dict[Node, Label]:
    """What the spec does not name is called after the first value that it goes into."""
    labels = dict(named)
    within = dict.fromkeys(checks, CHECK) | {node: Label(k, "") for k, node in results.items()}
    within |= named
    for node in reversed(nodes):
        if node not in named and (node.args or node.op == CARRY):
            name, statement = within[node].name, within[node].statement
            part = node.value.combine if node.op == REDUCE else _NOUNS.get(node.op, node.op)
            labels[node] = Label(f"{name}_{part}", statement)
        within |= {arg: within[node] for arg in node.args if arg not in named}
    return labels
