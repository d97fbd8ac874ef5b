"""A kernel that TensorFlow lacks, expanded from its formula into ops that it has."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..generator.analysis import analyse
from ..generator.dtypes import BOOL, DTYPES
from ..generator.ir.backward import Backward
from ..generator.ir.nodes import ARANGE, CONST, CONVERT, READ, SELECT, Level, Node, reachable
from ..generator.ir.primitives import PRIMITIVES, Typing
from ..generator.ir.program import Program
from ..generator.spec.files import read_specs
from ..generator.spec.model import Arg, Dim
from ..generator.spec.variants import INDICES
from ..packs.builtin import SPECS, SPECS_IN_PACK, builtin_ops
from ..runtime.core import Operation, Pack
from ..runtime.core.dtypes import dtype_name
from ..runtime.core.locks import cached_property
from .nodes import Attr, Nodes, Tensor


class Formula(NamedTuple):
    program: Program
    renames: Mapping[str, str]  # from the program's names to the op's


@cache
def formulas_of(pack: Pack) -> dict[str, Formula]:
    """By op type, backward kernels included. Empty for a pack that does not have its specs."""
    folder = (
        SPECS if pack.is_builtin else Path(import_module(pack.package).__path__[0], SPECS_IN_PACK)
    )
    found: dict[str, Formula] = {}
    for family in analyse(read_specs(folder), builtin_ops) if folder.is_dir() else ():
        if family.program:
            found |= {op.name: Formula(family.program, dict(op.renames)) for op in family.ops}
        for gradient in family.gradients.values():
            if isinstance(gradient, Backward):
                found[gradient.program.name] = Formula(gradient.program, {})
    return found


class Expansion:
    """Every value has all of the kernel's named axes, with size 1 along those that it lacks."""

    def __init__(
        self, nodes: Nodes, operation: Operation, formula: Formula, inputs: Mapping[str, Tensor]
    ) -> None:
        self.nodes = nodes
        self.program = program = formula.program
        self.attrs = operation.attrs
        self.axes = program.layout.named_axes
        self.inputs = {
            arg.name: inputs[formula.renames.get(arg.name, arg.name)]
            for arg in program.signature.inputs
        }
        self.ids = inputs[INDICES] if len(inputs) > len(self.inputs) else None
        self.values = {arg.name: self._aligned(arg) for arg in program.signature.inputs}

    def results(self) -> list[Tensor]:
        """The outputs. An update's writes are instead added to what later nodes wait for."""
        signature = self.program.signature
        instance = next(
            each
            for each in self.program.instances
            if all(DTYPES[self._stored(k)].compute == v for k, v in each.context.types.items())
        )
        done: dict[Node, Any] = {}
        for node in reachable(instance.results.values()):
            done[node] = self._expand(node, [done[arg] for arg in node.args])
        written = [
            arg for arg in (*signature.refs, *signature.outputs) if arg.name in instance.results
        ]
        results = [self._finished(arg, done[instance.results[arg.name]]) for arg in written]
        if not signature.refs:
            return results
        # Every new value is computed before any state changes.
        self.nodes.controls += [result.name for result in results]
        if self.ids:
            self.nodes.controls.append(self._assert_distinct(self.ids))
        self.nodes.controls += [self._write(*pair) for pair in zip(written, results, strict=True)]
        return []

    def _stored(self, type_name: str) -> str:
        return dtype_name(self.attrs[type_name]) if type_name in self.attrs else type_name

    def _aligned(self, arg: Arg) -> Tensor:
        nodes, value, dtype = self.nodes, self.inputs[arg.name], self._stored(arg.type)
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
        for from_end, dim in enumerate(reversed(self.axes if arg.shape else ()), 1):
            if dim not in (arg.shape or ()):
                value = nodes.op("ExpandDims", value, nodes.const(-from_end))
        return nodes.cast(value, DTYPES[dtype].compute.name)

    @cached_property
    def _shape(self) -> Tensor:
        """That of the iteration."""
        shapes = [self.nodes.shape(value) for value in self.values.values()]
        if self.axes:
            sizes = [self._size(dim) for dim in self.axes]
            shapes.append(self.nodes.op("Pack", *sizes, N=len(sizes)))
        return reduce(
            lambda a, b: self.nodes.op("BroadcastArgs", a, b),
            shapes or [self.nodes.const([], "int64")],
        )

    def _size(self, dim: Dim) -> Tensor:
        if isinstance(dim, int) or dim in self.attrs:
            return self.nodes.const(dim if isinstance(dim, int) else self.attrs[dim], "int64")
        if dim in self.inputs:
            return self.nodes.cast(self.inputs[dim], "int64")
        holder = next(arg for arg in self.program.signature.inputs if dim in (arg.shape or ()))
        axis = self.nodes.const(self.axes.index(dim) - len(self.axes))
        return self.nodes.size_along(self.values[holder.name], axis)

    def _expand(self, node: Node, args: list[Any]) -> Any:
        """A tensor, or for text the text itself."""
        nodes, dtype = self.nodes, node.type.name
        if node.op == CONST or (node.op == READ and node.value in self.attrs):
            value = node.value if node.op == CONST else self.attrs[node.value]
            return value if dtype == "string" else nodes.const(value, dtype)
        if node.op == READ:
            return self.values.get(node.value) or self._size(node.value)
        if node.op == ARANGE:
            zero, one = (nodes.const(bound, "int64") for bound in (0, 1))
            return nodes.op(
                "Range", zero, self._size(self.axes[-1]), one, gives=dtype, T=None, Tidx=dtype
            )
        if node.op == CONVERT:
            return nodes.cast(args[0], dtype)
        if node.op == SELECT:
            return nodes.op("SelectV2", *args, T=dtype)
        if node.op == "same_text":
            return nodes.const(args[0] == args[1], dtype)
        primitive = PRIMITIVES[node.op]
        if primitive.typing is Typing.LOGIC:
            return nodes.op(primitive.op_type, *args, gives=dtype, T=None)
        if node.args[0].type is BOOL:  # which TensorFlow neither orders nor reduces
            args = [nodes.cast(arg, "int32") for arg in args]
        if primitive.typing is Typing.REDUCTION:
            rows = nodes.broadcast(args[0], self._shape)
            return nodes.cast(
                nodes.op(primitive.op_type, rows, nodes.const(-1), keep_dims=True), dtype
            )
        return nodes.op(primitive.op_type, *args, gives=dtype)

    def _finished(self, arg: Arg, value: Tensor) -> Tensor:
        nodes = self.nodes
        value = nodes.cast(value, self._stored(arg.type))
        if self.program.layout.levels[arg.name] is not Level.ROW:
            return nodes.broadcast(value, self._shape)
        rank = nodes.op("Size", self._shape, gives="int32")
        leading = nodes.gather(
            self._shape,
            nodes.op(
                "Range",
                nodes.const(0),
                nodes.op("Sub", rank, nodes.const(1)),
                nodes.const(1),
                gives="int32",
                T=None,
            ),
        )
        column = nodes.op("ConcatV2", leading, nodes.const([1], "int64"), nodes.const(0), N=2)
        return nodes.reshape(nodes.broadcast(value, column), leading)

    def _assert_distinct(self, ids: Tensor) -> str:
        """Rows are read together and written together, so a repeat would be lost."""
        nodes = self.nodes
        counts = (nodes.op("Size", each, gives="int32") for each in (ids, nodes.op("Unique", ids)))
        message = nodes.const("an exported sparse update needs distinct indices", "string")
        are_distinct = nodes.op("Equal", *counts, gives="bool")
        return nodes.add("Assert", [are_distinct, message], {"T": Attr("list(type)", ["string"])})

    def _write(self, ref: Arg, value: Tensor) -> str:
        handle, types = self.inputs[ref.name], {"dtype": Attr("type", value.dtype)}
        if self.ids is None:
            return self.nodes.add("AssignVariableOp", [handle, value], types)
        types["Tindices"] = Attr("type", self.ids.dtype)
        return self.nodes.add("ResourceScatterUpdate", [handle, self.ids, value], types)
