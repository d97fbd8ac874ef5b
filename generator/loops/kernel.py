"""What loops are made for: the results of a kernel, and the tensors that it reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..ir.builder import Builder
from ..ir.dtypes import DType
from ..ir.nodes import CARRY, LEADING, READ, REDUCE, SELECT, SUBSCRIPT, Axis, Node
from ..ir.subscripts import Tensors
from ..lower.instances import dtype_of
from ..lower.program import Instance, Program
from ..lower.statements import Label

CHECK = Label("check", "look for faults")
_PARTS = {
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
    results: Mapping[str, Node]
    checks: tuple[Node, ...]  # without axes, and needed before any ref is written
    labels: Mapping[Node, Label]

    @cached_property
    def shapes(self) -> Tensors:
        return Tensors(tuple(tensor.axes for tensor in self.tensors.values()))

    def tensor_of(self, node: Node) -> Tensor | None:
        """The one that `node` reads, unless that is a scalar."""
        return self.tensors.get(node.value) if node.op == READ else None

    def label(self, node: Node) -> Label:
        """One that a rewrite has made is called after an argument, and not after a condition."""
        args = node.args[:0:-1] if node.op == SELECT else node.args
        known = (self.labels[each] for each in (node, *args) if each in self.labels)
        return next(known, None) or (self.label(args[-1]) if args else Label("value", ""))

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


def kernel_of(program: Program, instance: Instance) -> Kernel:
    signature, shapes = program.signature, program.layout.shapes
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
    checks = tuple(node for fault in instance.faults for node in (fault.happens, *fault.values))
    return Kernel(instance.context.builder, tensors, instance.results, checks, _labels(instance))


def _labels(instance: Instance) -> dict[Node, Label]:
    """What the spec does not name is called after the first value that it goes into."""
    labels = dict(instance.labels)
    within = {node: Label(name, "") for name, node in instance.results.items()}
    for fault in instance.faults:
        within |= dict.fromkeys((fault.happens, *fault.values), CHECK)
    within |= labels
    for node in reversed(instance.nodes):
        if node not in labels and (node.args or node.op == CARRY):
            name, statement = within[node].name, within[node].statement
            part = node.value.combine if node.op == REDUCE else _PARTS.get(node.op, node.op)
            labels[node] = Label(f"{name}_{part}", statement)
        within |= {arg: within[node] for arg in node.args if arg not in instance.labels}
    return labels
