"""One element-wise kernel that does what several do in turn, with the same bits."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..ir.dtypes import DType
from ..ir.elementwise import cast
from ..ir.nodes import CONST, LEADING, READ, SELECT, Builder, Node, reachable
from ..spec.model import Arg, Signature
from .instances import dtype_of
from .layout import Layout
from .program import Instance, Program

_ELEMENTS = frozenset([LEADING])


class Member(NamedTuple):
    """A call of a row kernel that reduces nothing. Its tensors all have the one shape."""

    program: Program
    types: Mapping[str, DType]  # as stored
    flags: Mapping[str, bool]  # its bool attributes
    places: Sequence[Hashable]  # of its operands: a number is an operand of the whole kernel


def compose(members: Sequence[Member]) -> Program:
    """Its scalars are those of all the members, in order. No results are rounded but theirs."""
    builder = Builder()
    held: dict[Hashable, Node] = {}  # what each place has, as a later member reads it
    tensors: dict[int, Arg] = {}
    results: dict[str, Node] = {}
    for number, member in enumerate(members):
        program, instance = member.program, member.program.instance_for(member.types)
        args = {arg.name: arg for arg in program.signature.args}
        places = dict(zip(program.operands, member.places, strict=True))
        dtypes = {name: dtype_of(args[name], member.types) for name in places}
        given = {}
        for name, place in places.items():
            if isinstance(place, int) and place not in tensors:
                tensors[place] = Arg(f"x{place}", dtypes[name].compute.name, program.span)
            if name not in instance.results:
                if place not in held:
                    held[place] = builder.read(f"x{place}", dtypes[name].compute, _ELEMENTS)
                given[name] = held[place]
        given |= {name: builder.const(value) for name, value in member.flags.items()}
        twins = _copied(builder, instance, given, prefix=f"m{number}_")
        for name, node in instance.results.items():
            value = _opaque(twins[node])
            held[places[name]] = cast(value, dtypes[name])
            if isinstance(places[name], int):
                results[f"x{places[name]}"] = value

    operands = [tensors[place] for place in range(len(tensors))]
    inputs = tuple(arg for arg in operands if arg.name not in results)
    outputs = tuple(arg for arg in operands if arg.name in results)
    context = replace(instance.context, builder=builder, types={})
    return Program(
        "Fused",
        program.span,
        Signature(inputs, outputs, ()),
        Layout((LEADING,), {arg.name: (LEADING,) for arg in operands}),
        (Instance(context, results, {}),),
        scalars=tuple(f"m{k}_{name}" for k, m in enumerate(members) for name in m.program.scalars),
        operands=tuple(arg.name for arg in operands),
        overwrites=(),
        faults=(),
        cost=sum(member.program.cost for member in members),
        is_nest=False,
        mixed_axes=(),
    )


def _copied(
    builder: Builder, instance: Instance, given: Mapping[str, Node], prefix: str
) -> dict[Node, Node]:
    """Its nodes in `builder`, on the `given` values, and with `prefix` before each other name."""
    twins: dict[Node, Node] = {}
    for node in reachable(instance.results.values()):
        args = [twins[arg] for arg in node.args]
        if node.op == READ:
            twins[node] = given.get(node.value) or builder.read(prefix + node.value, node.type)
        elif node.op == SELECT and args[0].op == CONST:
            twins[node] = args[1] if args[0].value else args[2]
        else:
            axes = _ELEMENTS if any(arg.axes for arg in args) else ()
            twins[node] = builder.node(node.op, args, node.type, node.value, axes)
    return twins


def _opaque(node: Node) -> Node:
    """A value for each element. Given a constant, `pow` would become a product, with other bits."""
    builder = node.builder
    return node if node.axes else builder.node("stop_gradient", [node], node.type, None, _ELEMENTS)
