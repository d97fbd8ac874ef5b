"""A lowered kernel: one graph for each combination of compute types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ..abi import BACKWARD_ROOM, MAX_OPERANDS, MAX_SCALARS
from ..diagnostics import Span, mistake
from ..ir.dtypes import DType
from ..ir.nodes import CONST, LEADING, READ, REDUCE, Axis, Fault, Node, names_read, reachable
from ..ir.primitives import cost_of
from ..spec.model import Signature
from .instances import best_fit
from .layout import Layout
from .statements import Label
from .values import Context

_Note = TypeVar("_Note")


class Written(NamedTuple):
    """A gradient that the spec gives, still to be summed over the axes that its input lacks."""

    gradient: Node
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class Instance:
    context: Context
    results: Mapping[str, Node]  # the outputs, and the refs that change
    labels: Mapping[Node, Label]
    faults: tuple[Fault, ...] = ()
    written: Mapping[str, Written] = field(default_factory=dict)  # by input

    @property
    def nodes(self) -> list[Node]:
        raising = (node for fault in self.faults for node in fault.nodes)
        return reachable([*self.results.values(), *raising])

    def giving(self, results: Mapping[str, Node], faults: Iterable[Fault] = ()) -> Instance:
        """Another kernel of the same graph."""
        labels = labelled(self.labels, reachable(results.values()))
        return Instance(self.context, results, labels, tuple(faults))


@dataclass(frozen=True)
class Program:
    """What the runtime needs to know is derived from the math, never declared."""

    name: str
    span: Span
    signature: Signature
    layout: Layout
    instances: tuple[Instance, ...]
    scalars: tuple[str, ...]
    operands: tuple[str, ...]
    overwrites: tuple[str, ...]
    faults: tuple[str, ...]  # their messages
    cost: int  # of one element of a row
    is_nest: bool  # or else a row kernel
    mixed_axes: tuple[Axis, ...]  # along these a position matters, or positions meet
    is_backward: bool = False

    @property
    def optional(self) -> frozenset[str]:
        """The inputs that have a default, and the outputs that may be unwanted."""
        return frozenset(
            a.name for a in self.signature.args if a.default is not None or a.wanted_by
        )

    def instance_for(self, types: Mapping[str, DType]) -> Instance:
        """`types` are the storage types of a call."""
        return self.instances[best_fit([each.context.types for each in self.instances], types)]


def labelled(labels: Mapping[Node, _Note], nodes: Iterable[Node]) -> dict[Node, _Note]:
    """Each of `nodes` has its own label, or else that of the node that it was rewritten from."""
    found = {}
    for node in nodes:
        source = node
        while source not in labels and source in node.builder.origin:
            source = node.builder.origin[source]
        if source in labels and node.op not in (CONST, READ):
            found[node] = labels[source]
    return found


def assemble(
    name: str,
    span: Span,
    signature: Signature,
    layout: Layout,
    instances: Iterable[Instance],
    *,
    is_nest: bool = False,
    forward: Program | None = None,
) -> Program:
    """A backward kernel has the driver of its `forward`."""
    instances, is_nest = tuple(instances), forward.is_nest if forward else is_nest
    nodes = [node for instance in instances for node in instance.nodes]
    read = names_read(nodes)
    operands = tuple(
        arg.name
        for arg in signature.args
        if arg.is_ref or arg in signature.outputs or (arg.name in read and layout.shapes[arg.name])
    )
    mixed = _mixed_in_backward(forward, nodes) if forward else _mixed(layout, instances)
    sizes = mixed.union(*layout.shapes.values()) if is_nest else set()
    scalars = in_scalar_order(read.difference(operands) | sizes, signature)
    what, room = ("backward kernel", BACKWARD_ROOM) if forward else ("kernel", 1)
    most_operands, most_scalars = room * MAX_OPERANDS, room * MAX_SCALARS
    if len(operands) > most_operands or len(scalars) > most_scalars:
        raise mistake(
            span, f"a {what} has at most {most_operands} tensors and {most_scalars} scalars"
        )
    per_element = [node for node in instances[0].nodes if layout.last_axis in node.axes]
    return Program(
        name,
        span,
        signature,
        layout,
        instances,
        scalars,
        operands,
        overwrites=tuple(
            ref.name
            for ref in signature.refs
            if ref.name not in read and all(ref.name in each.results for each in instances)
        ),
        faults=tuple(dict.fromkeys(f.message for each in instances for f in each.faults)),
        cost=max(1, sum(cost_of(node.op) for node in per_element if node.op != READ)),
        is_nest=is_nest,
        mixed_axes=tuple(sorted(mixed)),
        is_backward=forward is not None,
    )


def _mixed(layout: Layout, instances: Sequence[Instance]) -> set[Axis]:
    """The axes that the code names, and those whose size it reads: a piece would have another."""
    read = names_read(reachable(node for each in instances for node in each.results.values()))
    sized = (axis for shape in layout.shapes.values() for axis in shape if axis in read)
    return {*instances[0].context.mixed, *sized}


def _mixed_in_backward(forward: Program, nodes: Iterable[Node]) -> set[Axis]:
    """Its further sums over the leading axes can be made in pieces."""
    summed = (axis for node in nodes if node.op == REDUCE for axis in node.value.over)
    mixed = {*forward.mixed_axes, *(axis.rstrip("'") for axis in summed if axis != LEADING)}
    # Pieces would each add a written gradient that is no such sum.
    for target, written in forward.instances[0].written.items():
        if LEADING not in (*written.gradient.axes, *forward.layout.shapes[target]):
            mixed.add(LEADING)
    return mixed


def in_scalar_order(names: set[str], signature: Signature) -> tuple[str, ...]:
    """The order in which C receives scalars."""
    declared = [arg.name for arg in signature.inputs] + [attr.name for attr in signature.attrs]
    return tuple(name for name in (*declared, *signature.dims, LEADING) if name in names)
