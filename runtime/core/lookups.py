"""Runs a kernel that looks up rows in its two parts, so that it needs only those rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...generator.ir.dim import Dim
from .composite import Composite
from .op_def import OpDef, definition_of
from .operand import Operand, Operation, Output, Scope, build_operand

_MOST_CONVERTED = 2**16  # elements of a 16-bit table, which cost about as much as two more calls


class SplitCall(NamedTuple):
    """The call is `on_rows` of each of `tables` gathered at its `ids`."""

    ids_op: OpDef
    rows_op: OpDef
    tables: list[Any]  # one for each lookup
    others: list[Any]  # the other inputs
    sizes: dict[str, Any]  # further inputs: an int, or else the table and the axis that tell it
    attrs: dict[str, Any]

    def ids(self, scope: Scope) -> tuple[Output[Any], ...]:
        inputs = [*self.others, *self.measured(scope).values()]
        return scope.apply(self.ids_op, inputs, self.attrs).outputs[: len(self.tables)]

    def on_rows(self, scope: Scope, rows: Sequence[Any]) -> Operation:
        inputs = [*rows, *self.others, *self.measured(scope).values()]
        return scope.apply(self.rows_op, inputs, self.attrs)

    def measured(self, scope: Scope) -> dict[str, Any]:
        def size(table: Any, axis: int) -> Operand[Any]:
            shape = build_operand(scope, "Shape", table, out_type="int64")
            return build_operand(scope, "GatherV2", shape, axis, 0)

        return {name: n if isinstance(n, int) else size(*n) for name, n in self.sizes.items()}


def split_call(op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> SplitCall | None:
    """None unless the op has lookups, in tables whose sizes agree and are not known to be 0."""
    if (lookups := op_def.lookups) is None:
        return None
    ids_op, rows_op = (definition_of(name, op_def.pack) for name in lookups[1:])
    given = {arg.name: each for arg, each in zip(op_def.inputs, inputs, strict=True)}
    found: dict[object, Any] = {a.name: a.default for a in op_def.attrs if a.role == "option"}
    found |= {name: value for name, value in attrs.items() if value is not None}
    unknown = {}
    for arg in (arg for arg in op_def.inputs if arg.name in lookups.tables):
        table, axes = given[arg.name], arg.shape or ()
        if len(shape := _shape_of(table)) != len(axes) or 0 in shape:
            return None
        known = {arg.type: table.dtype} | dict(zip(axes, shape, strict=True))
        for name, value in known.items():
            if isinstance(value, Dim):
                unknown[name] = table, axes.index(name)
            elif found.setdefault(name, value) != value:
                return None
    others = [given[arg.name] for arg in ids_op.inputs if arg.name in given]
    sizes = {a.name: (unknown | found)[a.name] for a in ids_op.inputs if a.name not in given}
    complete = {attr.name: found.get(attr.name) for attr in ids_op.attrs}
    tables = [given[name] for name in lookups.tables]
    return SplitCall(ids_op, rows_op, tables, others, sizes, complete)


def apply_lookup(
    scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Operation:
    """As `scope.apply`, but in parts where the kernel would first have to copy a whole table."""
    assert op_def.lookups
    given = zip(op_def.inputs, inputs, strict=True)
    is_copied = any(_is_copied(each) for arg, each in given if arg.name in op_def.lookups.tables)
    if not is_copied or not (call := split_call(op_def, inputs, attrs)):
        return scope.apply(op_def, inputs, attrs)
    with replace(scope, op_name=None) as inner:
        gather = partial(build_operand, inner, "GatherV2")
        pairs = zip(call.tables, call.ids(inner), strict=True)
        rows = [x.gather(ids) if _is_in_blocks(x) else gather(x, ids, 0) for x, ids in pairs]
    return call.on_rows(scope, rows)


def _shape_of(table: Any) -> tuple[Any, ...]:
    if isinstance(table, Operand) and not isinstance(table, Composite):
        return table.symbolic_shape or ()
    return (table.shape or ()) if isinstance(table, Operand | np.ndarray) else ()


def _is_in_blocks(table: Any) -> bool:
    """Whether it is a variable that is partitioned by rows."""
    return isinstance(table, Composite) and prod(getattr(table, "partitions", (0, 0))[1:]) == 1


def _is_copied(table: Any) -> bool:
    is_half = isinstance(table, Operand | np.ndarray) and table.dtype.itemsize == 2
    size = prod(n for n in _shape_of(table) if isinstance(n, int)) if is_half else 0
    return size > _MOST_CONVERTED or _is_in_blocks(table)
