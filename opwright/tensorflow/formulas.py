"""A kernel that TensorFlow lacks, expanded from its formula into ops that it has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from ..generator.ir.dtypes import DTYPES, DType
from ..generator.ir.nodes import ARANGE, CONST, READ, REDUCE, Node, reachable
from ..generator.loops.levels import Level, tensor_levels
from ..generator.lower.checks import Check
from ..generator.lower.instances import best_fit
from ..generator.lower.program import Program
from ..generator.lowered import Lowered
from ..generator.spec.model import Arg, Extent
from ..generator.spec.variants import INDICES
from ..runtime.core import ArgDef, Operation, RowKernel
from ..runtime.core.dtypes import dtype_name
from ..runtime.core.locks import cached_property
from . import primitives
from .nodes import Attr, Nodes, Tensor
from .recipes import sum_like
from .turns import in_turns


def add_requires(nodes: Nodes, node: Operation, check: Check, inputs: Mapping[str, Any]) -> None:
    """Later nodes fail where our op would refuse its arguments."""

    def read(name: str) -> Tensor:
        if name in inputs:
            return primitives.widened(nodes, inputs[name])
        holder = next(arg for arg in node.op_def.inputs if name in (arg.shape or ()))
        dims, tensor = holder.shape or (), inputs[holder.name]
        axis = dims.index(name) - len(dims)
        if holder.is_ref:
            return nodes.const(tensor.shape[axis], "int64")
        return nodes.size_in(nodes.shape(tensor), nodes.const(axis))

    instance = check.instances[best_fit([x.types for x in check.instances], _types_of(node))]
    done: dict[Node, Any] = {}
    for each in reachable(instance.tests):
        args = [done[arg] for arg in each.args]
        is_read = each.op == READ and each.value not in node.attrs
        done[each] = read(each.value) if is_read else _plain(nodes, each, args, node.attrs)
    for condition, test in zip(check.conditions, instance.tests, strict=True):
        nodes.require(done[test], f"requires {condition.text}")


def expand(
    nodes: Nodes,
    node: Operation,
    formula: Lowered,
    inputs: Mapping[str, Tensor],
    may_repeat_ids: bool,
) -> list[Tensor]:
    """The outputs. An update's writes are instead added to what later nodes wait for."""
    program = formula.program
    assert program is not None
    args = {formula.renames.get(arg.name, arg.name): arg for arg in program.signature.inputs}
    stored = {
        arg.name: dtype_name(x.dtype)
        for arg, x in zip(node.op_def.inputs, node.inputs, strict=True)
    }
    dtypes = {arg.name: stored[name] for name, arg in args.items()}

    def run(given: Mapping[str, Tensor]) -> list[Tensor]:
        own = {arg.name: given[name] for name, arg in args.items()}
        ids = given[INDICES] if len(given) > len(own) else None
        return _Expansion(nodes, node, program, own, dtypes, ids).results()

    if not may_repeat_ids:
        return run(inputs)
    has_rows = program.signature.has_rows
    per_id = [name for name, arg in args.items() if has_rows(arg) and not arg.is_ref]
    in_turns(nodes, inputs, INDICES, per_id, run)
    return []


def _types_of(node: Operation) -> dict[str, DType]:
    names = (attr.name for attr in node.op_def.attrs if attr.kind == "type")
    return {name: DTYPES[dtype_name(node.attrs[name])] for name in names}


def _plain(nodes: Nodes, node: Node, args: list[Any], attrs: Mapping[str, Any]) -> Any:
    """A constant, an attribute or a primitive: a tensor, or for text the text itself."""
    if node.op in (CONST, READ):
        value = node.value if node.op == CONST else attrs[node.value]
        return value if node.type.name == "string" else nodes.const(value, node.type.name)
    return primitives.apply(
        nodes, node.value.combine if node.op == REDUCE else node.op, args, node.type.name
    )


class _Expansion:
    """Every value has all of the kernel's named axes, with size 1 along those that it lacks."""

    def __init__(
        self,
        nodes: Nodes,
        operation: Operation,
        program: Program,
        inputs: Mapping[str, Tensor],
        dtypes: Mapping[str, str],
        ids: Tensor | None,
    ) -> None:
        self.nodes, self.program, self.inputs, self.ids = nodes, program, inputs, ids
        self.op_def, self.attrs, self.types = (
            operation.op_def,
            operation.attrs,
            _types_of(operation),
        )
        backward = self.op_def.forward and self.op_def.forward.backward
        self.seeds = backward.seeds if backward else {}
        self.dtypes = dtypes  # of the inputs, which may be wider than their type
        self.axes = program.layout.named_axes
        # A backward kernel of release 0.1 has scalars in place of the inputs that it ignores.
        optional = {arg.name for arg in self.op_def.inputs if arg.default is not None}
        self.tensors = [
            arg
            for arg in program.signature.inputs
            if arg.shape != () and not (arg.name in optional and inputs[arg.name].shape == ())
        ]
        self.values = {arg.name: self._aligned(arg) for arg in program.signature.inputs}
        self.done: dict[Node, Any] = {}

    def results(self) -> list[Tensor]:
        signature, instance = self.program.signature, self.program.instance_for(self.types)
        for message, fault, *_ in instance.faults:
            self._compute([fault])
            happens = self._whole(fault, self.done[fault])  # so that no elements make no fault
            self.nodes.require(self.nodes.logic("LogicalNot", happens), message)
        if self.op_def.forward is not None:
            return [self._gradient(arg, instance.results) for arg in self.op_def.outputs]
        written = [
            arg for arg in (*signature.refs, *signature.outputs) if arg.name in instance.results
        ]
        results = [self._finished(arg, instance.results[arg.name]) for arg in written]
        if not signature.refs:
            return results
        # Every new value is computed before any state changes.
        self.nodes.controls += [result.name.partition(":")[0] for result in results]
        self.nodes.controls += [self._write(*pair) for pair in zip(written, results, strict=True)]
        return []

    def _compute(self, roots: Iterable[Node]) -> None:
        for node in reachable(roots):
            if node not in self.done:
                self.done[node] = self._expand(node, [self.done[arg] for arg in node.args])

    def _aligned(self, arg: Arg) -> Tensor:
        nodes, value, dtype = self.nodes, self.inputs[arg.name], self.dtypes[arg.name]
        if arg.is_ref and self.ids:
            value = nodes.op(
                "ResourceGather",
                value,
                self.ids,
                gives=dtype,
                T=None,
                dtype=dtype,
                Tindices=self.ids.dtype,
            )
        elif arg.is_ref:
            value = nodes.read(value, dtype)
        for from_end, dim in enumerate(
            reversed(self.axes if arg.shape and arg in self.tensors else ()), 1
        ):
            if dim not in (arg.shape or ()):
                value = nodes.op("ExpandDims", value, nodes.const(-from_end))
        return primitives.widened(nodes, value)

    @cached_property
    def _shape(self) -> Tensor:
        """That of the iteration."""
        shapes = list(map(self._shape_of, self.tensors))
        if self.axes:
            sizes = [self._size(dim) for dim in self.axes]
            shapes.append(self.nodes.op("Pack", *sizes, N=len(sizes)))
        return reduce(
            lambda a, b: self.nodes.op("BroadcastArgs", a, b),
            shapes or [self.nodes.const([], "int64")],
        )

    def _shape_of(self, arg: Arg) -> Tensor:
        """That of state is known, so that no write depends on a read for a shape alone."""
        nodes, declared = self.nodes, self.inputs[arg.name].shape
        if not arg.is_ref or declared is None:
            return nodes.shape(self.values[arg.name])
        sizes = [*declared, *[1] * (tensor_levels(self.program)[arg.name] is Level.ROW)]
        if self.ids is None:
            return nodes.const(sizes, "int64")
        return nodes.op("Pack", nodes.size(self.ids), *sizes[1:], N=len(sizes))

    def _size(self, dim: Extent) -> Tensor:
        if isinstance(dim, int) or dim in self.attrs:
            return self.nodes.const(dim if isinstance(dim, int) else self.attrs[dim], "int64")
        if dim in self.inputs:
            return self.nodes.cast(self.inputs[dim], "int64")
        holder = next(arg for arg in self.tensors if dim in (arg.shape or ()))
        axis = self.nodes.const(self.axes.index(dim) - len(self.axes))
        return self.nodes.size_in(self._shape_of(holder), axis)

    def _expand(self, node: Node, args: list[Any]) -> Any:
        nodes = self.nodes
        if node.op == READ and node.value not in self.attrs:
            return self.values.get(node.value) or self._size(node.value)
        if node.op == ARANGE:
            return nodes.cast(nodes.range(self._size(self.axes[-1])), node.type.name)
        if node.op == REDUCE:
            args = [self._whole(node.args[0], args[0])]
        return _plain(nodes, node, args, self.attrs)

    def _whole(self, node: Node, value: Tensor) -> Tensor:
        """With the iteration's shape, which it has already if the right inputs are part of it."""
        read = {x.value for x in reachable([node], lambda x: x.op == REDUCE) if x.op == READ}
        dims = {dim for arg in self.tensors for dim in arg.shape or ()}
        is_whole = read.issuperset(arg.name for arg in self.tensors) and dims.issuperset(self.axes)
        # Neither a seed nor an update's input broadcasts.
        full = (x for x in self.tensors if x.name in self.seeds or self.program.signature.refs)
        is_whole |= any(
            x.name in read and x.shape in (None, self.program.layout.axes) for x in full
        )
        if is_whole:
            return value
        return self.nodes.broadcast(value, self._shape)

    def _finished(self, arg: Arg, node: Node) -> Tensor:
        dtype = self.dtypes.get(arg.name) or (DTYPES | self.types)[arg.type].name
        is_per_row = tensor_levels(self.program)[arg.name] is Level.ROW
        return self._shaped(self.nodes.cast(self._spread(node, is_per_row), dtype), is_per_row)

    def _gradient(self, arg: ArgDef, results: Mapping[str, Node]) -> Tensor:
        """An output of a backward kernel."""
        nodes, dtype = self.nodes, (DTYPES | self.types)[arg.type].name
        if arg.wanted_by and not self.attrs[arg.wanted_by]:
            return nodes.const([], dtype)
        assert isinstance(self.op_def.body, RowKernel)
        is_per_row = arg.name in self.op_def.body.row_operands
        value = self._spread(results[arg.name], is_per_row)
        if arg.shape_of is None:
            return self._shaped(nodes.cast(value, dtype), is_per_row)
        (total,) = sum_like(nodes, value, self.values[arg.shape_of])
        return nodes.reshape(nodes.cast(total, dtype), nodes.shape(self.inputs[arg.shape_of]))

    def _spread(self, node: Node, is_per_row: bool) -> Tensor:
        """With the iteration's shape, or a column of that."""
        nodes = self.nodes
        self._compute([node])
        if not is_per_row:
            return self._whole(node, self.done[node])
        column = nodes.op("ConcatV2", self._rows, [1], nodes.const(0), N=2)
        return nodes.broadcast(self.done[node], column)

    def _shaped(self, value: Tensor, is_per_row: bool) -> Tensor:
        return self.nodes.reshape(value, self._rows) if is_per_row else value

    @cached_property
    def _rows(self) -> Tensor:
        """The iteration's shape without its last axis."""
        count = self.nodes.flat(self.nodes.op("Sub", self.nodes.size(self._shape), 1))
        return self.nodes.op("Slice", self._shape, [0], count, Index="int64")

    def _write(self, ref: Arg, value: Tensor) -> str:
        handle, types = self.inputs[ref.name], {"dtype": Attr("type", value.dtype)}
        if self.ids is None:
            return self.nodes.add("AssignVariableOp", [handle, value], types)
        types["Tindices"] = Attr("type", self.ids.dtype)
        return self.nodes.add("ResourceScatterUpdate", [handle, self.ids, value], types)
