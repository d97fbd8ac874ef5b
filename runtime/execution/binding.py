"""Follows the feeds' shapes through a program, and leaves out the ops that need not run."""

from __future__ import annotations

from collections.abc import Container, Sequence
from math import prod
from typing import NamedTuple, cast

import numpy as np

from ..core.calls import run_op
from ..core.dtypes import Array, DType, as_dtype, compute_dtype
from ..core.graph import Node
from ..core.intrinsics import variable_shape
from ..core.registry import op_class
from ..core.shape_rules import Shape
from .prepare import Prepared, Preparer, Tensor, is_fixed, is_open
from .program import SMALL_BYTES, Instruction, Program

# Where the result of one of these has as many elements as its first input, it has the same ones.
_VIEWS = (
    *("Reshape", "ReshapeLike", "ExpandDims", "Squeeze", "Identity", "StopGradient"),
    *("BroadcastTo", "BroadcastLike", "SumLike"),
)
_MOST_SPLIT_TERMS = 8


class Call(NamedTuple):
    """An instruction that has to run."""

    instruction: Instruction
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    prepared: Prepared

    @property
    def type(self) -> str:
        form = self.instruction.form
        is_copy = (
            form.op_def.is_builtin("ReshapeLike")
            and form.op_def is not self.instruction.node.op_def
        )
        return "(copy)" if is_copy else form.op_def.name


class Binding:
    """The calls of a program, for feeds of `shapes`, given which feeds and variables are `awkward`.

    Open feeds with equal `origins` have one length. It takes every variable to be initialised.
    Without a `preparer` it assumes and decides nothing: each instruction becomes a call for Python.
    """

    def __init__(
        self,
        program: Program,
        shapes: Sequence[Shape],
        origins: Sequence[int],
        awkward: Container[int],
        preparer: Preparer | None,
    ) -> None:
        self.program = program
        self.calls: list[Call] = []
        self.folded: list[Node] = []
        self.views: list[Node] = []
        self._fetched = set(program.results)
        self._tensors: dict[int, Tensor] = {}
        self._dtypes = list(program.dtypes)  # by cell
        self._blank_cell = self._new_cell(as_dtype("bool"))  # for inputs that are never read

        stored = [variable_shape(handle.attrs) for handle in program.variables]
        for value, shape in enumerate([*shapes, *stored]):
            origin = origins[value] if is_open(shape) else None
            dtype = program.dtypes[value]
            self._tensors[value] = Tensor(value, dtype, shape, None, origin, value in awkward)
        for value, array in program.constants.items():
            self._set_constant(value, array)
        for instruction in program.instructions:
            if preparer is None:
                unknown = Prepared((None,) * len(instruction.outputs))
                self._add_call(instruction, self._inputs(instruction), unknown)
            else:
                self._bind(instruction, preparer)
        self.results = [self._tensors[value] for value in program.results]
        self.cell_count = len(self._dtypes)

    def _new_cell(self, dtype: DType) -> int:
        self._dtypes.append(dtype)
        return len(self._dtypes) - 1

    def _inputs(self, instruction: Instruction) -> tuple[Tensor, ...]:
        return tuple([self._tensors[value] for value in instruction.inputs])

    def _bind(self, instruction: Instruction, preparer: Preparer) -> None:
        form, inputs, outputs = instruction.form, self._inputs(instruction), instruction.outputs
        if form.kind == "read":
            self._tensors[outputs[0]] = inputs[0]
            return
        if form.kind == "is_initialized":
            self._set_constant(outputs[0], np.array(True))
            return
        if form.op_def.is_builtin("AddN") and _is_sum_of_pairs(inputs):
            self._bind_in_pairs(instruction, preparer)
            return
        prepared = preparer.prepare(form, inputs, len(outputs))
        if prepared.unread_slots:
            inputs = tuple(
                self._blank(tensor) if slot in prepared.unread_slots else tensor
                for slot, tensor in enumerate(inputs)
            )
        if any(tensor.is_awkward for tensor in inputs):
            prepared = Prepared(prepared.shapes)
        call = (instruction, inputs, prepared)
        if not (prepared.record and form.is_pure and (self._fold(*call) or self._view(*call))):
            self._add_call(*call)

    def _bind_in_pairs(self, instruction: Instruction, preparer: Preparer) -> None:
        """Gradients are summed by AddN, which is no kernel and so would end a fused group."""
        total, *terms = instruction.inputs
        dtype = self._dtypes[total]
        add = self.program.form(op_class("AddV2").DEFINITION, {"T": dtype})
        sums = [*(self._new_cell(dtype) for _ in terms[1:]), *instruction.outputs]
        for term, result in zip(terms, sums, strict=True):
            self._bind(Instruction(instruction.node, add, (total, term), (result,)), preparer)
            total = result

    def _set_constant(self, value: int, array: Array) -> None:
        is_awkward = not (array.flags.c_contiguous and array.flags.aligned)
        self._tensors[value] = Tensor(value, array.dtype, array.shape, array, None, is_awkward)

    def _blank(self, tensor: Tensor) -> Tensor:
        """A constant of the same shape, so that the tensor itself need not be kept, or stored."""
        if not is_fixed(tensor.shape):
            return tensor
        shape = cast("tuple[int, ...]", tensor.shape)
        zeros = np.ndarray(shape, tensor.dtype, bytes(8), strides=(0,) * len(shape))
        return Tensor(self._blank_cell, tensor.dtype, shape, zeros)

    def _fold(self, instruction: Instruction, inputs: Sequence[Tensor], prepared: Prepared) -> bool:
        if any(tensor.value is None for tensor in inputs):
            return False
        for value, shape in zip(instruction.outputs, prepared.shapes, strict=True):
            if not is_fixed(shape) or size_of(shape) * self._dtypes[value].itemsize > SMALL_BYTES:
                return False
        form = instruction.form
        try:
            arrays = run_op(form.op_def, form.grouped([t.value for t in inputs]), form.attrs)
        except Exception:  # a run meets it in its turn, after the effects of earlier nodes
            return False
        for value, array in zip(instruction.outputs, arrays, strict=True):
            self._set_constant(value, array)
        self.folded.append(instruction.node)
        return True

    def _view(self, instruction: Instruction, inputs: Sequence[Tensor], prepared: Prepared) -> bool:
        if not instruction.form.op_def.is_builtin(*_VIEWS):
            return False
        source, (value,), (shape,) = inputs[0], instruction.outputs, prepared.shapes
        # A variable may change while the view is in use.
        if value in self._fetched or self.program.variable_at(source.cell) is not None:
            return False
        if is_fixed(source.shape) and is_fixed(shape):
            is_same = size_of(source.shape) == size_of(shape) and not prepared.is_open
        else:
            is_same = source.shape == shape and _origin(inputs) is not None
        if not is_same:
            return False
        elements = (
            None if source.value is None else source.value.reshape(cast("tuple[int, ...]", shape))
        )
        self._tensors[value] = source._replace(shape=shape, value=elements)
        self.views.append(instruction.node)
        return True

    def _add_call(
        self, instruction: Instruction, inputs: tuple[Tensor, ...], prepared: Prepared
    ) -> None:
        for index, value in enumerate(instruction.outputs):
            if value in self._tensors:  # a reference
                continue
            shape, origin = prepared.shapes[index], None
            if prepared.is_open and prepared.is_open[len(inputs) + index]:
                origin = _origin(inputs)
            if origin is None and is_open(shape):
                origin = value
            self._tensors[value] = Tensor(value, self._dtypes[value], shape, None, origin)
        outputs = tuple([self._tensors[value] for value in instruction.outputs])
        self.calls.append(Call(instruction, inputs, outputs, prepared))


def size_of(shape: Shape) -> int:
    """The elements of a tensor whose shape is fixed."""
    return prod(cast("tuple[int, ...]", shape))


def _is_sum_of_pairs(terms: Sequence[Tensor]) -> bool:
    """Whether adding two at a time gives what AddN does, which neither broadcasts nor rounds."""
    first = terms[0]
    most = _MOST_SPLIT_TERMS if compute_dtype(first.dtype) == first.dtype else 2
    return (
        2 <= len(terms) <= most
        and (is_fixed(first.shape) or is_open(first.shape))
        and all((term.shape, term.origin) == (first.shape, first.origin) for term in terms)
    )


def _origin(tensors: Sequence[Tensor]) -> int | None:
    """The origin that all the open ones share, if they do."""
    origins = {tensor.origin for tensor in tensors} - {None}
    return origins.pop() if len(origins) == 1 else None
