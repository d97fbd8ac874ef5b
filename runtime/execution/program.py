"""The analysis that needs no feed's shape: which ops run, on what, and which reads are copied."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from ..core import definition_of
from ..core.calls.python_body import entry_finder
from ..core.dtypes import Array, DType, as_dtype
from ..core.errors import InvalidArgumentError
from ..core.graph import Node, variable_of
from ..core.intrinsics import read_of
from ..core.op_def import CBody, Nest, OpDef, RowKernel
from ..core.operand import Operation, Output
from ..core.operation import intrinsic_kind, spans

SMALL_BYTES = 4096  # the most that is folded, or compared to find equal constants


@dataclass(frozen=True, eq=False)
class ConfiguredOp:
    """An op with its attributes. A program has one object for all that are equal."""

    op_def: OpDef
    attrs: Mapping[str, Any]
    kind: str | None  # that of an intrinsic
    is_pure: bool

    def grouped(self, inputs: Sequence[Any]) -> list[Any]:
        """Flattened inputs with one entry per `ArgDef`."""
        return [
            tuple(inputs[span.start : span.stop]) if arg.length_attr else inputs[span.start]
            for arg, span in spans(self.op_def.inputs, self.attrs)
        ]


class Instruction(NamedTuple):
    """One op on numbered values. A reference is the number of its variable."""

    node: Node
    op: ConfiguredOp
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    is_copy: bool = False  # of a variable, in place of a read


class Program:
    """The ancestors of `fetches` and `targets`, stopping at `feeds`, in creation order.

    The first values are the feeds, and the next the variables. Nodes in `finished` have had their
    effects, and run again only for a value.
    """

    def __init__(
        self,
        fetches: Sequence[Output[Any]],
        targets: Sequence[Operation],
        feeds: Sequence[Output[Any]],
        finished: Container[Operation] = (),
    ) -> None:
        nodes = needed_nodes(fetches, targets, set(feeds), finished)
        self.feeds = tuple(feeds)
        self.variables = _variables_used(nodes, fetches)
        self.initializers = [node for node in nodes if node.env.is_initializer(node)]
        self.dtypes: list[DType] = [feed.dtype for feed in feeds]  # by value
        self.dtypes += (handle.attrs["dtype"] for handle in self.variables)
        self.constants: dict[int, Array] = {}
        self.instructions: list[Instruction] = []
        self.shared: list[tuple[Node, Node]] = []  # a node that is left out, and its twin
        self._ops: dict[Hashable, ConfiguredOp] = {}
        self.results = _Translation(self).translate(nodes, fetches)

    def configured(self, op_def: OpDef, attrs: Mapping[str, Any]) -> ConfiguredOp:
        key = (op_def, *[(name, _frozen(value)) for name, value in attrs.items()])
        if key not in self._ops:
            self._ops[key] = ConfiguredOp(op_def, attrs, intrinsic_kind(op_def), is_pure(op_def))
        return self._ops[key]

    def variable_at(self, value: int) -> Operation | None:
        """The VarHandleOp that a value is the storage of, if any."""
        position = value - len(self.feeds)
        return self.variables[position] if 0 <= position < len(self.variables) else None


def is_pure(op_def: OpDef) -> bool:
    """Whether the op's outputs depend on its inputs alone, and it does nothing else."""
    if op_def.is_update or not op_def.outputs:
        return False
    return isinstance(op_def.body, RowKernel | Nest | CBody) or entry_finder(op_def) is not None


def needed_nodes(
    fetches: Iterable[Output[Any]],
    targets: Iterable[Operation],
    fed: Container[Output[Any]],
    finished: Container[Operation] = (),
) -> list[Node]:
    """All that a run executes, in creation order."""
    needed: set[Operation] = set()
    pending = [*targets, *(fetch.op for fetch in fetches if fetch not in fed)]
    while pending:
        node = pending.pop()
        if node in needed:
            continue
        if intrinsic_kind(node.op_def) == "placeholder":
            if node.output(0) not in fed:
                raise InvalidArgumentError(f"the placeholder {node.output(0)!r} must be fed")
            continue
        needed.add(node)
        pending += (control for control in node.control_inputs if control not in finished)
        pending += (
            output.op
            for output in node.inputs
            if output not in fed and not (output.op in finished and output.is_reference)
        )
    return cast("list[Node]", sorted(needed, key=lambda node: node.sequence))


def _variables_used(nodes: list[Node], fetches: Sequence[Output[Any]]) -> list[Operation]:
    outputs = [*(output for node in nodes for output in node.inputs), *fetches]
    return list(dict.fromkeys(variable_of(output) for output in outputs if output.is_reference))


class _Translation:
    """Numbers the values, giving one number to all that are sure to be equal."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.values = {feed: value for value, feed in enumerate(program.feeds)}
        self.storage = {handle: len(self.values) + i for i, handle in enumerate(program.variables)}
        self.configured = program.configured
        self.used: set[Output[Any]] = set()
        self.equal_constants: dict[Hashable, int] = {}
        self.expressions: dict[Hashable, Instruction] = {}
        self.updates: defaultdict[int, list[int]] = defaultdict(list)  # positions, by variable

    def translate(self, nodes: list[Node], fetches: Sequence[Output[Any]]) -> tuple[int, ...]:
        """Fill in the program, and return the value of each fetch."""
        self.used = {*fetches, *(tensor for node in nodes for tensor in node.inputs)}
        references = {fetch for fetch in fetches if fetch.is_reference}
        moments: dict[Output[Any], int] = {}  # the read that each fetched reference stands for
        for node in nodes:
            self.add(node)
            if references and node.op_def.is_update:
                moments |= {out: self.read(out) for out in node.outputs if out in references}
        moments |= {out: self.read(out) for out in fetches if out.op in self.storage}
        results = tuple(moments[out] if out in moments else self.values[out] for out in fetches)
        self.copy_reads(set(results))
        return results

    def add(self, node: Node) -> None:
        kind = intrinsic_kind(node.op_def)
        if kind in ("variable", "no_op"):
            return
        if kind == "constant":
            self.values.setdefault(node.output(0), self.constant(node.attrs["value"]))
            return
        op = self.configured(node.op_def, self.attrs_of(node))
        inputs = tuple(map(self.value_of, node.inputs))
        instruction = self.emit(node, op, inputs, node.outputs)
        if instruction.node is not node and kind is None:
            self.program.shared.append((node, instruction.node))
        for output, value in zip(node.outputs, instruction.outputs, strict=True):
            self.values.setdefault(output, value)  # a feed has come first
        if node.op_def.is_update:
            for reference in node.state_inputs():
                self.updates[self.value_of(reference)].append(len(self.program.instructions) - 1)

    def attrs_of(self, node: Node) -> Mapping[str, Any]:
        """A backward kernel gives only the gradients that this run uses."""
        if node.op_def.forward is None:
            return node.attrs
        pairs = zip(node.op_def.outputs, node.outputs, strict=True)
        unused = (arg.wanted_by for arg, output in pairs if output not in self.used)
        return {**node.attrs, **dict.fromkeys(filter(None, unused), False)}

    def emit(
        self, node: Node, op: ConfiguredOp, inputs: tuple[int, ...], outputs: Sequence[Output[Any]]
    ) -> Instruction:
        """Append an instruction, unless an earlier one gives the same values."""
        key: Hashable = None
        if op.kind is not None:  # it looks at a variable, which each update makes another
            key = (op, inputs, len(self.updates[inputs[0]]))
        elif op.is_pure:
            key = (op, inputs)
        if key in self.expressions:
            return self.expressions[key]
        is_update = op.op_def.is_update
        values = tuple(
            self.value_of(out) if is_update and out.is_reference else self.new_value(out.dtype)
            for out in outputs
        )
        self.program.instructions.append(instruction := Instruction(node, op, inputs, values))
        if key is not None:
            self.expressions[key] = instruction
        return instruction

    def read(self, reference: Output[Any]) -> int:
        op, node = self.configured(*read_of(reference.dtype)), cast(Node, reference.op)
        return self.emit(node, op, (self.value_of(reference),), [reference]).outputs[0]

    def copy_reads(self, results: set[int]) -> None:
        """A read is its variable's memory, unless it is fetched or wanted after that changes."""
        instructions = self.program.instructions
        last_use = {value: at for at, each in enumerate(instructions) for value in each.inputs}
        for at, read in enumerate(instructions):
            if read.op.kind != "read":
                continue
            (variable,), (value,) = read.inputs, read.outputs
            updates = self.updates[variable]
            following = bisect_right(updates, at)
            is_outlived = following < len(updates) and updates[following] <= last_use.get(value, at)
            if is_outlived or value in results:
                dtype = self.program.dtypes[value]
                copy = self.configured(definition_of("ReshapeLike"), {"T": dtype})
                instructions[at] = read._replace(op=copy, inputs=(variable, variable), is_copy=True)

    def value_of(self, output: Output[Any]) -> int:
        return self.storage[variable_of(output)] if output.is_reference else self.values[output]

    def new_value(self, dtype: DType) -> int:
        self.program.dtypes.append(as_dtype(dtype))
        return len(self.program.dtypes) - 1

    def constant(self, array: Array) -> int:
        key = _frozen(array) if array.nbytes <= SMALL_BYTES else id(array)
        if key not in self.equal_constants:
            self.equal_constants[key] = value = self.new_value(array.dtype)
            self.program.constants[value] = array
        return self.equal_constants[key]


def _frozen(value: object) -> Hashable:
    """A key that tells 0.0 from -0.0."""
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, value.tobytes())
    if isinstance(value, tuple):
        return tuple(map(_frozen, value))
    return (float, value.hex()) if isinstance(value, float) else value
