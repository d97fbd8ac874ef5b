"""Follows the feeds' shapes through a program, and leaves out the ops that need not run."""

from __future__ import annotations

from collections.abc import Container, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...generator.ir.dim import Dim
from ..core import definition_of
from ..core.calls import run_op
from ..core.dtypes import Array, DType, as_dtype, compute_dtype
from ..core.errors import OpwrightError
from ..core.graph import Node
from ..core.inference import with_sizes
from ..core.intrinsics import variable_shape
from ..core.shapes import Dims, TensorInfo, is_fixed, names_in, plain
from .prepare import Prepared, Preparer, Tensor
from .program import SMALL_BYTES, ConfiguredOp, Instruction, PlanProgram

_MOST_SPLIT_TERMS = 8


class Task(NamedTuple):
    """An instruction that has to run."""

    instruction: Instruction
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    prepared: Prepared

    @property
    def type(self) -> str:
        instruction = self.instruction
        return "(copy)" if instruction.is_copy else instruction.op.op_def.name


class PlanStep(NamedTuple):
    """One task, or a fused group of them. Python runs `tasks` one by one wherever C cannot."""

    tasks: Sequence[Task]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    native: Any = None  # has an `ow_call` as `call`, with a slot for each input and output

    @property
    def is_resizable(self) -> bool:
        return any(x.length is not None or x.sizes is not None for x in self.inputs)

    @property
    def name(self) -> str:
        first, last = self.tasks[0].instruction.node, self.tasks[-1].instruction.node
        return first.name if first is last else f"{first.name} .. {last.name}"

    @property
    def type(self) -> str:
        return "+".join(task.type for task in self.tasks)


def step_of(task: Task) -> PlanStep:
    return PlanStep((task,), task.inputs, task.outputs, task.prepared.record)


class Specialization:
    """The tasks of a program, for feeds of `shapes`, given which feeds and variables are `strided`.

    It takes every variable to be initialised. Without a `preparer` it assumes and decides nothing:
    each instruction becomes a task for Python.
    """

    def __init__(
        self,
        program: PlanProgram,
        shapes: Sequence[Dims | None],
        strided: Container[int],
        preparer: Preparer | None,
    ) -> None:
        self.program = program
        self.tasks: list[Task] = []
        self.folded: list[Node] = []
        self.views: list[Node] = []
        self.sources: dict[str, int] = {}  # for each symbol, the location whose length it is
        self._preparer = preparer
        self._fetched = set(program.results)
        self._tensors: dict[int, Tensor] = {}
        self._dtypes = list(program.dtypes)  # by location
        self._blank_location = self._new_location(as_dtype("bool"))  # of inputs that are never read

        stored = [variable_shape(handle.attrs) for handle in program.variables]
        for value, shape in enumerate([*shapes, *stored]):
            tensor = Tensor(value, program.dtypes[value], shape, None, value in strided)
            self._tensors[value] = tensor
            if tensor.length is not None:
                self.sources.setdefault(tensor.length.names[0], value)
        for value, array in program.constants.items():
            self._set_constant(value, array)
        for instruction in program.instructions:
            if preparer is None:
                unknown = Prepared((None,) * len(instruction.outputs))
                self._add_task(instruction, self._inputs(instruction), unknown)
            else:
                self._specialize(instruction, preparer)
        self.results = [self._tensors[value] for value in program.results]
        self.location_count = len(self._dtypes)

    def _new_location(self, dtype: DType) -> int:
        self._dtypes.append(dtype)
        return len(self._dtypes) - 1

    def _inputs(self, instruction: Instruction) -> tuple[Tensor, ...]:
        return tuple([self._tensors[value] for value in instruction.inputs])

    def _specialize(self, instruction: Instruction, preparer: Preparer) -> None:
        op, inputs, outputs = instruction.op, self._inputs(instruction), instruction.outputs
        if op.kind == "read":
            self._tensors[outputs[0]] = inputs[0]
            return
        if op.kind == "is_initialized":
            self._set_constant(outputs[0], np.array(True))
            return
        if op.op_def.facts.adds and _is_sum_of_pairs(inputs):
            self._add_in_pairs(instruction, preparer)
            return
        prepared = preparer.prepare(op, inputs, len(outputs))
        if prepared.unread_slots:
            inputs = tuple(
                self._blank(tensor) if slot in prepared.unread_slots else tensor
                for slot, tensor in enumerate(inputs)
            )
        if self.sources and not self._has_sources(prepared):
            prepared = Prepared(tuple(map(plain, prepared.shapes)))
        if any(tensor.is_strided for tensor in inputs):
            prepared = Prepared(prepared.shapes)
        given = (instruction, inputs, prepared)
        if not (prepared.record and op.is_pure and (self._fold(*given) or self._view(*given))):
            self._add_task(*given)

    def _has_sources(self, prepared: Prepared) -> bool:
        """A formula that grew too long has become a new symbol, which no location gives."""
        guarded = [dim for dim, _ in prepared.guards] + [dim for _, dim in prepared.formulas]
        return self.sources.keys() >= names_in([*prepared.shapes, guarded])

    def _add_in_pairs(self, instruction: Instruction, preparer: Preparer) -> None:
        """Gradients are summed by AddN, which is no kernel and so would end a fused group."""
        total, *terms = instruction.inputs
        dtype = self._dtypes[total]
        add = self.program.configured(definition_of("AddV2"), {"T": dtype})
        sums = [*(self._new_location(dtype) for _ in terms[1:]), *instruction.outputs]
        for term, result in zip(terms, sums, strict=True):
            self._specialize(Instruction(instruction.node, add, (total, term), (result,)), preparer)
            total = result

    def _set_constant(self, value: int, array: Array) -> None:
        is_strided = not (array.flags.c_contiguous and array.flags.aligned)
        self._tensors[value] = Tensor(value, array.dtype, array.shape, array, is_strided)

    def _blank(self, tensor: Tensor) -> Tensor:
        """A constant of the same shape, so that the tensor itself need not be kept, or stored."""
        if not is_fixed(tensor.shape):
            return tensor
        shape: Any = tensor.shape
        zeros = np.ndarray(shape, tensor.dtype, bytes(8), strides=(0,) * len(shape))
        return Tensor(self._blank_location, tensor.dtype, shape, zeros)

    def _fold(self, instruction: Instruction, inputs: Sequence[Tensor], prepared: Prepared) -> bool:
        if any(tensor.value is None for tensor in inputs):
            return False
        for value, shape in zip(instruction.outputs, prepared.shapes, strict=True):
            if not is_fixed(shape) or prod(shape) * self._dtypes[value].itemsize > SMALL_BYTES:
                return False
        op = instruction.op
        try:
            arrays = run_op(op.op_def, op.grouped([t.value for t in inputs]), op.attrs)
        except (OpwrightError, MemoryError):
            return False  # a run meets it in its turn, after the effects of earlier nodes
        for value, array in zip(instruction.outputs, arrays, strict=True):
            self._set_constant(value, array)
        self.folded.append(instruction.node)
        return True

    def _view(self, instruction: Instruction, inputs: Sequence[Tensor], prepared: Prepared) -> bool:
        """Where the op gives as many elements as it copies from, it gives the same ones."""
        op = instruction.op
        if op.op_def.facts.copies is None:
            return False
        names = [arg.name for arg in op.op_def.inputs]
        source = op.grouped(inputs)[names.index(op.op_def.facts.copies)]
        value, shape = instruction.outputs[0], prepared.shapes[0] or ()
        # A variable may change while the view is in use.
        if value in self._fetched or self.program.variable_at(source.location) is not None:
            return False
        view = source._replace(shape=shape)
        can_fail = op.op_def.requires or any(gap == "zero" for _, gap in prepared.guards)
        if can_fail or None in shape or view.length != source.length:
            return False
        if prod(shape) != prod(source.shape or ()):
            return False
        elements, sizes = (x if x is None else x.reshape(shape) for x in (view.value, view.sizes))
        self._tensors[value] = view._replace(value=elements, sizes=sizes)
        self.views.append(instruction.node)
        return True

    def _add_task(
        self, instruction: Instruction, inputs: tuple[Tensor, ...], prepared: Prepared
    ) -> None:
        outputs = tuple(map(self._result, instruction.outputs, prepared.shapes))
        if (
            self.sources
            and prepared.record
            and any(x.length is not None or x.sizes is not None for x in inputs)
        ):
            outputs = _with_sizes(instruction.op, inputs, outputs)
        self._tensors.update(zip(instruction.outputs, outputs, strict=True))
        self.tasks.append(Task(instruction, inputs, outputs, prepared))

    def _result(self, value: int, shape: Dims | None) -> Tensor:
        if value in self._tensors:  # a reference
            return self._tensors[value]
        if shape and not is_fixed(shape[1:]):
            shape = plain(shape)
        elif shape and shape[0] is None and self._preparer is not None:
            length = self._preparer.lengths[value]
            self.sources[length.names[0]] = value
            shape = (length, *shape[1:])
        return Tensor(value, self._dtypes[value], shape)


def _with_sizes(
    op: ConfiguredOp, inputs: Sequence[Tensor], outputs: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    """Sizes that may be negative are left out: a shape rule would miss that -1 means the rest."""
    if not any(arg.value_function for arg in op.op_def.outputs):
        return outputs
    given = op.grouped([TensorInfo(x.dtype, x.shape, x.known) for x in inputs])
    infos = [TensorInfo(x.dtype, x.shape) for x in outputs]
    values = (info.value for info in with_sizes(op.op_def, given, op.attrs, infos))
    return tuple(
        (
            tensor._replace(sizes=value)
            if value is not None and all(map(_is_sure, value.flat))
            else tensor
        )
        for tensor, value in zip(outputs, values, strict=True)
    )


def _is_sure(size: Any) -> bool:
    return size >= 0 if type(size) is Dim else size is not None


def _is_sum_of_pairs(terms: Sequence[Tensor]) -> bool:
    """Whether adding two at a time gives what AddN does, which neither broadcasts nor rounds."""
    first = terms[0]
    most = _MOST_SPLIT_TERMS if compute_dtype(first.dtype) == first.dtype else 2
    return (
        2 <= len(terms) <= most
        and (is_fixed(first.shape) or first.length is not None)
        and all(term.shape == first.shape for term in terms)
    )
