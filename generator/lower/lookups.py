"""Splits a kernel that looks up rows in two: one finds their ids, and one works on those rows.

With a gather between them they are the kernel. So they serve wherever the whole table must not be
touched: for its gradient, on shards, in parts, or in 16 bits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..ir.arrays import in_range, positions_of, subscript, substitute
from ..ir.dtypes import DTYPES
from ..ir.elementwise import apply, convert, select
from ..ir.liveness import anywhere, uses
from ..ir.nodes import READ, SUBSCRIPT, Axis, Node, names_read, reachable
from ..ir.subscripts import push_subscripts
from ..names import avoiding
from ..spec.model import Arg
from .layout import Layout, shape_of, tensors_of
from .program import Instance, Program, assemble


class Split(NamedTuple):
    """Both kernels take the other inputs, then the tables' sizes, and their dtypes as attributes."""

    tables: tuple[str, ...]  # that of each lookup
    ids: Program  # it has all the faults, an output for each lookup, and then their masks
    on_rows: Program  # it starts with an input for each


class _Lookup(NamedTuple):
    table: Arg
    position: Node
    axes: tuple[Axis, ...]  # those of `position`, in order
    subscripts: list[Node]


def split_lookups(program: Program) -> Split | None:
    """None unless the kernel reads some input only at rows that the data chooses."""
    signature, shapes = program.signature, program.layout.shapes
    free = {*signature.dims, *(attr.name for attr in signature.attrs)}.difference(
        (entry.name for entry in signature.dim_entries),
        *(shapes[arg.name] for arg in signature.outputs),
    )
    tables = [
        arg
        for arg in signature.inputs
        if arg.shape and arg.shape[0] in free and arg.default is None and not signature.refs
        if signature.can_be_float(arg)
    ]
    while found := _agreed([list(_lookups(program, each, tables)) for each in program.instances]):
        split = _split(program, found)
        halves = (*split.ids.instances, *split.on_rows.instances)
        read = names_read(node for each in halves for node in each.nodes)
        if read.isdisjoint(split.tables):
            return split
        tables = [arg for arg in tables if arg.name not in read]
    return None


def _lookups(program: Program, instance: Instance, tables: Sequence[Arg]) -> Iterator[_Lookup]:
    tensors = tensors_of(program.signature, program.layout)
    picks = [node for node in reachable(instance.results.values()) if node.op == SUBSCRIPT]
    for table in tables:
        own, found = program.layout.shapes[table.name], dict[Node, list[Node]]()
        for node in picks:
            others, source = positions_of(node), node.args[0]
            position = others.pop(own[0], None)
            # A row for each element that is picked could be far more than the table.
            takes_rows = not any(each.has_data for each in others.values())
            if (source.op, source.value) == (READ, table.name) and position and takes_rows:
                found.setdefault(position, []).append(node)
        for position, nodes in found.items() if any(each.has_data for each in found) else ():
            axes = tensors.laid_out(position.axes)
            is_apart = not any(axis in own or axis.endswith("'") for axis in position.axes)
            if axes is not None and is_apart and not position.carries:
                yield _Lookup(table, position, axes, nodes)


def _agreed(found: list[list[_Lookup]]) -> list[list[_Lookup]]:
    """The lookups of each instance, if there are some and one signature serves them all."""
    kinds = {tuple((each.table.name, each.axes) for each in own) for own in found}
    return found if len(kinds) == 1 and found[0] else []


def _split(program: Program, found: Sequence[Sequence[_Lookup]]) -> Split:
    signature = program.signature
    taken = {item.name for item in signature.declarations}.union(signature.dims)
    ids, rows = [], []
    for table, _, axes, _ in found[0]:
        shape = tuple(int(axis) if axis.isdecimal() else axis for axis in axes)
        ids.append(Arg(avoiding(taken, f"{table.name}_ids"), "int64", table.span, shape))
        name, row = avoiding(taken, f"{table.name}_rows"), (table.shape or ())[1:]
        rows.append(Arg(name, table.type, table.span, shape + row))
        taken |= {ids[-1].name, name}

    tables = [each.table for each in found[0]]
    others = tuple(arg for arg in signature.inputs if arg not in tables)
    types, sizes = {arg.type for arg in tables}, {d for arg in tables for d in arg.named_axes}
    sizes -= {entry.name for entry in signature.dim_entries}
    others += tuple(Arg(dim, "int64", program.span, ()) for dim in signature.dims if dim in sizes)
    attrs = tuple(replace(a, role="required") if a.name in types else a for a in signature.attrs)

    def half(
        suffix: str, inputs: Iterable[Arg], outputs: Iterable[Arg], instances: Iterable[Instance]
    ) -> Program:
        own = replace(signature, inputs=tuple(inputs), outputs=tuple(outputs), attrs=attrs)
        bare = program.layout.axes
        layout = Layout(bare, {arg.name: shape_of(arg, bare) for arg in own.args})
        return assemble(program.name + suffix, program.span, own, layout, instances, is_nest=True)

    pairs = list(zip(program.instances, found, strict=True))
    used = [[_is_used(program, instance, each) for each in own] for instance, own in pairs]
    masked = [k for k in range(len(ids)) if not all(own[k].is_const(True) for own in used)]
    masks = []
    for k in masked:
        masks.append(replace(ids[k], name=avoiding(taken, f"{ids[k].name}_used"), type="int32"))
        ids[k] = replace(ids[k], mask=masks[-1].name)
    findings = (
        _finding(program, *pair, own, masked, [*ids, *masks])
        for pair, own in zip(pairs, used, strict=True)
    )
    return Split(
        tuple(arg.name for arg in tables),
        half("Ids", others, (*ids, *masks), findings),
        half("OnRows", (*rows, *others), signature.outputs, (_on_rows(*p, rows) for p in pairs)),
    )


def _is_used(program: Program, instance: Instance, lookup: _Lookup) -> Node:
    """For each id, whether its row reaches a result."""
    builder, shapes = instance.context.builder, program.layout.shapes
    wholes = [(node, shapes[name]) for name, node in instance.results.items()]
    picks = defaultdict(list, {node: [1] for node in lookup.subscripts})  # any of their positions
    demands = (use.demand for use in uses(builder, wholes, picks.__getitem__))
    # An empty row has nothing to move, so its id may as well count as used.
    not_empty = (apply("gt", builder.size(axis), 0) for axis in shapes[lookup.table.name][1:])
    known = {test: builder.const(True) for test in not_empty if test.args}
    [is_used] = substitute([anywhere(builder, demands, lookup.position.axes)], known)
    if is_used.is_const(True):
        return is_used
    return apply("and", is_used, in_range(lookup.position, shapes[lookup.table.name][0]))


def _finding(
    program: Program,
    instance: Instance,
    lookups: Sequence[_Lookup],
    used: Sequence[Node],
    masked: Sequence[int],
    outputs: Sequence[Arg],
) -> Instance:
    """An id that is left out may be any number, so 0 takes its place."""
    ids = [select(is_used, each.position, 0) for each, is_used in zip(lookups, used, strict=True)]
    masks = [convert(used[k], DTYPES["int32"]) for k in masked]
    results = push_subscripts([*ids, *masks], tensors_of(program.signature, program.layout))
    return instance.giving(
        {arg.name: node for arg, node in zip(outputs, results, strict=True)}, instance.faults
    )


def _on_rows(instance: Instance, lookups: Sequence[_Lookup], inputs: Sequence[Arg]) -> Instance:
    builder, known = instance.context.builder, {}
    for lookup, arg in zip(lookups, inputs, strict=True):
        row = shape_of(lookup.table, ())[1:]
        for node in lookup.subscripts:
            rows = builder.read(arg.name, node.type, shape_of(arg, ()))
            within = {a: to for a, to in positions_of(node).items() if a in row}
            known[node] = subscript(rows, within) if within else rows
    results = substitute(instance.results.values(), known)
    return instance.giving(dict(zip(instance.results, results, strict=True)))
