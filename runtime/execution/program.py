"""The analysis that needs no feed's shape: which ops run, on what, and which reads are copied."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from ..core import definition_of
from ..core.calls.python_body import entry_finder
from ..core.dtypes import Array, DType
from ..core.errors import InvalidArgumentError
from ..core.graph import Node, place_of, variable_of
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


class PlanProgram:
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
        self.nodes = needed_nodes(fetches, targets, feeds, finished)
        self.feeds = tuple(feeds)
        self.initializers = [node for node in self.nodes if node.env.is_initializer(node)]
        self.variables: list[Operation] = []
        self.dtypes: list[DType] = [feed.dtype for feed in feeds]  # by value
        self.constants: dict[int, Array] = {}
        self.instructions: list[Instruction] = []
        self.shared: list[tuple[Node, Node]] = []  # a node that is left out, and its twin
        self._ops: dict[Hashable, ConfiguredOp] = {}
        self.results = _Translation(self).translate(fetches)

    def configured(self, op_def: OpDef, attrs: Mapping[str, Any]) -> ConfiguredOp:
        key = (op_def, *attrs, *map(_frozen, attrs.values()))
        if (op := self._ops.get(key)) is None:
            op = self._ops[key] = ConfiguredOp(
                op_def, attrs, intrinsic_kind(op_def), is_pure(op_def)
            )
        return op

    def new_value(self, dtype: DType) -> int:
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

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
    feeds: Iterable[Output[Any]],
    finished: Container[Operation] = (),
) -> list[Node]:
    """All that a run executes, in creation order."""
    fed, needed = set(map(place_of, feeds)), set()
    pending = [*targets, *(fetch.op for fetch in fetches if place_of(fetch) not in fed)]
    while pending:
        node = pending.pop()
        if node in needed:
            continue
        if not (inputs := node.inputs) and intrinsic_kind(node.op_def) == "placeholder":
            if (node, 0) not in fed:
                raise InvalidArgumentError(f"the placeholder {node.output(0)!r} must be fed")
            continue
        needed.add(node)
        pending += filterfalse(finished.__contains__, node.control_inputs)
        for tensor in inputs:
            source, _ = place = place_of(tensor)
            if place not in fed and not (source in finished and tensor.is_reference):
                pending.append(source)
    return cast("list[Node]", sorted(needed, key=attrgetter("sequence")))


class _Translation:
    """Numbers the values, giving one number to all that are sure to be equal."""

    def __init__(self, program: PlanProgram) -> None:
        self.program = program
        # By `place_of`. All the references to a variable have the number of its handle.
        self.values: dict[object, int] = {place_of(x): k for k, x in enumerate(program.feeds)}
        self.used: Container[object] = ()
        self.equal_constants: dict[Hashable, int] = {}
        self.expressions: dict[Hashable, Instruction] = {}
        self.updates: defaultdict[int, list[int]] = defaultdict(list)  # positions, by variable

    def translate(self, fetches: Sequence[Output[Any]]) -> tuple[int, ...]:
        """Fill in the program, and return the value of each fetch."""
        nodes = self.program.nodes
        inputs = chain.from_iterable(node.inputs for node in nodes)
        self.used = used = {place_of(x): x for x in chain(inputs, fetches)}
        for tensor in used.values():
            if tensor.is_reference:
                self.values[place_of(tensor)] = self.storage_of(tensor)
        references = {fetch for fetch in fetches if fetch.is_reference}
        moments: dict[Output[Any], int] = {}  # the read that each fetched reference stands for
        for node in nodes:
            self.add(node)
            if references and node.op_def.is_update:
                moments |= {out: self.read(out) for out in node.outputs if out in references}
        moments |= {
            out: self.read(out)
            for out in fetches
            if out in references and variable_of(out) is out.op
        }
        results = tuple(moments.get(out, self.values[place_of(out)]) for out in fetches)
        self.copy_reads(set(results))
        return results

    def storage_of(self, reference: Output[Any]) -> int:
        if (place := (handle := variable_of(reference), 0)) not in self.values:
            self.values[place] = self.program.new_value(reference.dtype)
            self.program.variables.append(handle)
        return self.values[place]

    def add(self, node: Node) -> None:
        kind = intrinsic_kind(op_def := node.op_def)
        if kind in ("variable", "no_op"):
            return
        if kind == "constant":
            self.values.setdefault((node, 0), self.constant(node.attrs["value"]))
            return
        attrs = node.attrs
        if op_def.forward is not None:  # which is to give only the gradients that this run uses
            unused = [
                a.wanted_by for k, a in enumerate(op_def.outputs) if (node, k) not in self.used
            ]
            attrs = {**attrs, **dict.fromkeys(filter(None, unused), False)}
        inputs = tuple([self.values[place_of(tensor)] for tensor in node.inputs])
        outputs: list[Output[Any]] = [Output(node, index) for index in range(node.num_outputs)]
        instruction = self.emit(node, self.program.configured(op_def, attrs), inputs, outputs)
        if instruction.node is not node and kind is None:
            self.program.shared.append((node, instruction.node))
        for index, value in enumerate(instruction.outputs):
            self.values.setdefault((node, index), value)  # a feed has come first
        for reference in node.state_inputs():
            self.updates[self.values[place_of(reference)]].append(
                len(self.program.instructions) - 1
            )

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
        is_update, new_value = op.op_def.is_update, self.program.new_value
        values = tuple(
            [
                self.storage_of(out) if is_update and out.is_reference else new_value(out.dtype)
                for out in outputs
            ]
        )
        self.program.instructions.append(instruction := Instruction(node, op, inputs, values))
        if key is not None:
            self.expressions[key] = instruction
        return instruction

    def read(self, reference: Output[Any]) -> int:
        op, node = self.program.configured(*read_of(reference.dtype)), cast(Node, reference.op)
        return self.emit(node, op, (self.storage_of(reference),), [reference]).outputs[0]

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
                copy = self.program.configured(definition_of("ReshapeLike"), {"T": dtype})
                instructions[at] = read._replace(op=copy, inputs=(variable, variable), is_copy=True)

    def constant(self, array: Array) -> int:
        key = _frozen(array) if array.nbytes <= SMALL_BYTES else id(array)
        if key not in self.equal_constants:
            self.equal_constants[key] = value = self.program.new_value(array.dtype)
            self.program.constants[value] = array
        return self.equal_constants[key]


def _frozen(value: object) -> Hashable:
    """A key that tells 0.0 from -0.0."""
    if not isinstance(value, (np.ndarray, tuple, float)):
        return value
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, value.tobytes())
    return tuple(map(_frozen, value)) if isinstance(value, tuple) else (float, value.hex())
