"""Splits a kernel that looks up rows in two: one finds their ids, and one works on those rows.

With a gather between them they are the kernel. So they serve wherever the whole table must not be
touched: for its gradient, on shards, in parts, or in 16 bits.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..ir.arrays import all_of, in_range, positions_of, reduce, rewrite, subscript
from ..ir.liveness import projected, uses
from ..ir.nodes import READ, SUBSCRIPT, Axis, Node, names_read, reachable
from ..ir.subscripts import push_subscripts
from ..names import avoiding
from ..spec.model import Arg, Attr
from .layout import Layout, shape_of, tensors_of
from .program import Instance, Program, assemble, labelled


class Split(NamedTuple):
    """Both kernels take the other inputs, and the tables' dtypes and sizes as attributes."""

    tables: tuple[str, ...]  # that of each lookup
    ids: Program  # it has an output for each lookup, and all the faults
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
            takes_rows = not any(map(_is_data, others.values()))
            if (source.op, source.value) == (READ, table.name) and position and takes_rows:
                found.setdefault(position, []).append(node)
        for position, nodes in found.items() if any(map(_is_data, found)) else ():
            axes = tensors.laid_out(position.axes)
            is_apart = not any(axis in own or axis.endswith("'") for axis in position.axes)
            if axes is not None and is_apart and not position.carries:
                yield _Lookup(table, position, axes, nodes)


def _is_data(position: Node) -> bool:
    return any(node.op == READ and node.axes for node in reachable([position]))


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
    attrs = (
        *(replace(a, role="required") if a.name in types else a for a in signature.attrs),
        *(Attr(dim, "int", "required", program.span) for dim in signature.dims if dim in sizes),
    )

    def half(
        suffix: str, inputs: Iterable[Arg], outputs: Iterable[Arg], instances: Iterable[Instance]
    ) -> Program:
        own = replace(signature, inputs=tuple(inputs), outputs=tuple(outputs), attrs=attrs)
        bare = program.layout.axes
        layout = Layout(bare, {arg.name: shape_of(arg, bare) for arg in own.args})
        return assemble(program.name + suffix, program.span, own, layout, instances, is_nest=True)

    pairs = list(zip(program.instances, found, strict=True))
    return Split(
        tuple(arg.name for arg in tables),
        half("Ids", others, ids, (_finding(program, *pair, ids) for pair in pairs)),
        half("OnRows", (*rows, *others), signature.outputs, (_on_rows(*p, rows) for p in pairs)),
    )


def _finding(
    program: Program, instance: Instance, lookups: Sequence[_Lookup], outputs: Sequence[Arg]
) -> Instance:
    """An id that is left out repeats another, so that its zero gradient touches no further row."""
    builder, shapes = instance.context.builder, program.layout.shapes
    wholes = [(node, shapes[name]) for name, node in instance.results.items()]
    results = {}
    for (table, position, axes, nodes), output in zip(lookups, outputs, strict=True):

        def source_of(node: Node, nodes: Collection[Node] = nodes) -> list[int]:
            return [1] if node in nodes else []

        is_used = builder.const(False)
        for use in uses(builder, wholes, source_of):
            demand = projected(builder, use.demand, use.demand.axes - position.axes)
            is_used = builder.apply("or", is_used, all_of(builder, demand.conditions))
        if not is_used.is_const(True):
            is_valid = in_range(builder, position, shapes[table.name][0])
            is_used = builder.apply("and", is_used, is_valid)
            highest = reduce(
                builder, "amax", builder.select(is_used, position, builder.const(0)), axes
            )
            position = builder.select(is_used, position, highest)
        results[output.name] = position
    twins = push_subscripts(
        builder, results.values(), tensors_of(program.signature, program.layout)
    )
    return _with_results(instance, {name: twins[node] for name, node in results.items()})


def _on_rows(instance: Instance, lookups: Sequence[_Lookup], inputs: Sequence[Arg]) -> Instance:
    builder, known = instance.context.builder, {}
    for lookup, arg in zip(lookups, inputs, strict=True):
        row = shape_of(lookup.table, ())[1:]
        for node in lookup.subscripts:
            rows = builder.read(arg.name, node.type, shape_of(arg, ()))
            within = {a: to for a, to in positions_of(node).items() if a in row}
            known[node] = subscript(builder, rows, within) if within else rows
    twins = rewrite(builder, instance.results.values(), lambda node: node, known)
    results = {name: twins[node] for name, node in instance.results.items()}
    return _with_results(replace(instance, faults=()), results)


def _with_results(instance: Instance, results: dict[str, Node]) -> Instance:
    labels = labelled(instance.context.builder, instance.labels, reachable(results.values()))
    return replace(instance, results=results, labels=labels)
