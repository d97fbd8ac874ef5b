"""A kernel that TensorFlow lacks, expanded from its IR into ops that it has."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

from ..generator.ir.dtypes import DTYPES
from ..generator.ir.nodes import ARANGE, CONST, READ, REDUCE, Node, names_read, reachable
from ..generator.lower.checks import Check
from ..generator.lower.instances import best_fit
from ..runtime.core import ArgDef, Operation, RowKernel
from ..runtime.core.dtypes import dtype_name
from ..runtime.core.locks import cached_property
from . import primitives
from .nodes import Attr, InexpressibleError, Nodes, Tensor
from .recipes import sum_like


class Formula:
    """Expands expressions of the inputs, attributes and sizes of one node."""

    def __init__(self, nodes: Nodes, operation: Operation, inputs: Mapping[str, Any]) -> None:
        self.nodes, self.inputs = nodes, inputs
        self.op_def, self.attrs = operation.op_def, operation.attrs
        names = (attr.name for attr in self.op_def.attrs if attr.kind == "type")
        self.types = {name: DTYPES[dtype_name(self.attrs[name])] for name in names}
        self._done: dict[Node, Any] = {}

    def require(self, check: Check) -> None:
        """Later nodes fail where our op would refuse its arguments."""
        instance = check.instances[best_fit([x.types for x in check.instances], self.types)]
        for condition, test in zip(check.conditions, instance.tests, strict=True):
            self.nodes.require(self.value(test), f"requires {condition.text}")

    def value(self, root: Node) -> Any:
        """A tensor, or for text the text itself."""
        for node in reachable([root]):
            if node not in self._done:
                self._done[node] = self._expanded(node, [self._done[arg] for arg in node.args])
        return self._done[root]

    def _expanded(self, node: Node, args: list[Any]) -> Any:
        if node.op == READ and node.value not in self.attrs:
            return self._read(node.value)
        if node.op in (CONST, READ):
            value = node.value if node.op == CONST else self.attrs[node.value]
            return value if node.type.name == "string" else self.nodes.const(value, node.type.name)
        return primitives.apply(self.nodes, node.op, args, node.type.name)

    def _read(self, name: str) -> Tensor:
        is_input = name in self.inputs
        return primitives.widened(self.nodes, self.inputs[name]) if is_input else self._size(name)

    def _size(self, axis: str | int) -> Tensor:
        nodes = self.nodes
        if isinstance(axis, int) or axis in self.attrs:
            return nodes.const(axis if isinstance(axis, int) else self.attrs[axis], "int64")
        if axis in self.inputs:
            return nodes.cast(self.inputs[axis], "int64")
        for arg in self.op_def.inputs:
            if arg.shape and axis in arg.shape and (tensor := self.inputs[arg.name]).shape != ():
                from_end = arg.shape.index(axis) - len(arg.shape)
                if arg.is_ref:
                    return nodes.const(tensor.shape[from_end], "int64")
                return nodes.size_in(nodes.shape(tensor), nodes.const(from_end))
        raise InexpressibleError(f"no input has the size {axis!r}")


class Kernel(Formula):
    """Of any order. Every value has all the named axes, with size 1 along those that it lacks."""

    def __init__(self, nodes: Nodes, operation: Operation, inputs: Mapping[str, Tensor]) -> None:
        super().__init__(nodes, operation, inputs)
        lowered, body = self.op_def.lowered, self.op_def.body
        assert lowered and lowered.program and isinstance(body, RowKernel)
        self.body, self.renames = body, lowered.renames
        self.instance = lowered.program.instance_for(self.types)
        self.ids = inputs[body.indices] if body.indices else None
        pairs = zip(self.op_def.inputs, operation.inputs, strict=True)
        self.dtypes = {arg.name: dtype_name(each.dtype) for arg, each in pairs}
        self.axes = lowered.program.layout.named_axes
        self.aligned: dict[str, Tensor] = {}
        self.tensors: dict[str, tuple[int | str, ...]] = (
            {}
        )  # no scalars; with the axes they declare
        for arg in lowered.program.signature.inputs:
            name = self._own(arg.name)
            value = self._rows_of(inputs[name], self.dtypes[name]) if arg.is_ref else inputs[name]
            # One number may stand for an optional input, or for one that the kernel ignores.
            if arg.shape != () and (arg.shape is None or inputs[name].shape != ()):
                self.tensors[name] = arg.shape or ()
                for from_end, axis in enumerate(reversed(self.axes), 1):
                    if arg.shape and axis not in arg.shape:
                        value = nodes.op("ExpandDims", value, nodes.const(-from_end))
            self.aligned[name] = primitives.widened(nodes, value)

    def outputs(self) -> list[Tensor]:
        """An update has none: its writes are added to what later nodes wait for."""
        nodes = self.nodes
        for message, fault, *_ in self.instance.faults:
            # Spread, so that no elements make no fault.
            nodes.require(nodes.logic("LogicalNot", self._whole(fault)), message)
        results = {self._own(name): node for name, node in self.instance.results.items()}
        if not self.op_def.is_update:
            return [self._result(arg, results[arg.name]) for arg in self.op_def.outputs]
        written = [arg for arg in self.op_def.inputs if arg.name in results]
        values = {arg.name: self._result(arg, results[arg.name]) for arg in written}
        # Every new value is computed before any state changes.
        nodes.controls += [value.name.partition(":")[0] for value in values.values()]
        nodes.controls += [self._write(self.inputs[name], new) for name, new in values.items()]
        return []

    def _own(self, name: Any) -> Any:
        return self.renames.get(name, name)

    def _read(self, name: str) -> Tensor:
        return self.aligned.get(self._own(name)) or self._size(name)

    def _expanded(self, node: Node, args: list[Any]) -> Any:
        nodes, dtype = self.nodes, node.type.name
        if node.op == ARANGE:
            return nodes.cast(nodes.range(self._size(self._own(self.axes[-1]))), dtype)
        if node.op == REDUCE:
            return primitives.apply(nodes, node.value.combine, [self._whole(node.args[0])], dtype)
        return super()._expanded(node, args)

    def _result(self, arg: ArgDef, node: Node) -> Tensor:
        nodes, is_per_row = self.nodes, arg.name in self.body.row_operands
        dtype = self.dtypes[arg.name] if arg.is_ref else (DTYPES | self.types)[arg.type].name
        if arg.wanted_by and not self.attrs[arg.wanted_by]:
            return nodes.const([], dtype)
        if is_per_row:
            column = nodes.op("ConcatV2", self._rows, [1], nodes.const(0), N=2)
        value = nodes.broadcast(self.value(node), column) if is_per_row else self._whole(node)
        if arg.shape_of:
            (total,) = sum_like(nodes, value, self.aligned[arg.shape_of])
            return nodes.reshape(nodes.cast(total, dtype), nodes.shape(self.inputs[arg.shape_of]))
        value = nodes.cast(value, dtype)
        return nodes.reshape(value, self._rows) if is_per_row else value

    def _whole(self, node: Node) -> Tensor:
        """With the iteration's shape, which it has already if every tensor is part of it."""
        read = map(self._own, names_read(reachable([node], lambda each: each.op == REDUCE)))
        is_whole = self.tensors.keys() <= set(read) and not self._further_axes
        return self.value(node) if is_whole else self.nodes.broadcast(self.value(node), self._shape)

    @property
    def _further_axes(self) -> set[int | str]:
        return set(self.axes).difference(*self.tensors.values())

    @cached_property
    def _shape(self) -> Tensor:
        """That of the iteration."""
        nodes, further = self.nodes, self._further_axes
        shapes = list(map(self._shape_of, self.tensors))
        if further:
            sizes = [self._size(self._own(axis) if axis in further else 1) for axis in self.axes]
            shapes.append(nodes.op("Pack", *sizes, N=len(sizes)))
        shapes = shapes or [nodes.const([], "int64")]
        return reduce(lambda a, b: nodes.op("BroadcastArgs", a, b), shapes)

    def _shape_of(self, name: str) -> Tensor:
        """That of state is known, so that no write depends on a read for a shape alone."""
        nodes, given = self.nodes, self.inputs[name]
        if given.dtype != "resource" or given.shape is None:
            return nodes.shape(self.aligned[name])
        sizes = [*given.shape, *[1] * (name in self.body.row_operands)]
        if self.ids is None:
            return nodes.const(sizes, "int64")
        return nodes.op("Pack", nodes.size(self.ids), *sizes[1:], N=len(sizes))

    @cached_property
    def _rows(self) -> Tensor:
        """The iteration's shape without its last axis."""
        count = self.nodes.flat(self.nodes.op("Sub", self.nodes.size(self._shape), 1))
        return self.nodes.op("Slice", self._shape, [0], count, Index="int64")

    def _rows_of(self, handle: Tensor, dtype: str) -> Tensor:
        """Those of the state that are updated."""
        if self.ids is None:
            return self.nodes.op("ReadVariableOp", handle, gives=dtype, T=None, dtype=dtype)
        types = {"T": None, "dtype": dtype, "Tindices": self.ids.dtype}
        return self.nodes.op("ResourceGather", handle, self.ids, gives=dtype, **types)

    def _write(self, handle: Tensor, value: Tensor) -> str:
        types = {"dtype": Attr("type", value.dtype)}
        if self.ids is None:
            return self.nodes.add("AssignVariableOp", [handle, value], types)
        types["Tindices"] = Attr("type", self.ids.dtype)
        return self.nodes.add("ResourceScatterUpdate", [handle, self.ids, value], types)
