"""Follows the feeds' shapes through a program, and leaves out the ops that need not run."""

from __future__ import annotations

from collections.abc import Container, Sequence
from math import prod
from typing import NamedTuple, cast

import numpy as np

from ..calls import run_op
from ..dtypes import Array
from ..graph import Node
from ..intrinsics import variable_shape
from ..shape_rules import Shape
from .prepare import Prepared, Preparer, Tensor, is_fixed, is_open
from .program import SMALL_BYTES, Instruction, Program

# Where the result of one of these has as many elements as its first input, it has the same ones.
_VIEWS = frozenset(
    ["BroadcastLike", "BroadcastTo", "ExpandDims", "Identity", "Reshape", "ReshapeLike", "Squeeze", "StopGradient", "SumLike"]
)
_FED = -1  # the origin of the length of open feeds


class Call(NamedTuple):
    """An instruction that has to run."""

    instruction: Instruction
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    prepared: Prepared


class Binding:
    """The calls of a program, for feeds of `shapes`, given which feeds and variables are `awkward`.

    It takes every variable to be initialised. Without a `preparer` it assumes and decides nothing:
    each instruction becomes a call for Python.
    """

    def __init__(
        self,
        program: Program,
        shapes: Sequence[Shape],
        awkward: Container[int],
        preparer: Preparer | None,
    ) -> None:
        self.program = program
        self.calls: list[Call] = []
        self.folded: list[Node] = []
        self.views: list[Node] = []
        self._fetched = set(program.results)
        self._tensors: dict[int, Tensor] = {}
        self._blank_cell = len(program.dtypes)  # stands for inputs that are never read
        self.cell_count = self._blank_cell + 1

        stored = [variable_shape(handle.attrs) for handle in program.variables]
        for value, shape in enumerate([*shapes, *stored]):
            origin = _FED if is_open(shape) else None
            dtype = program.dtypes[value]
            self._tensors[value] = Tensor(value, dtype, shape, None, origin, value in awkward)
        for value, array in program.constants.items():
            self._set_constant(value, array)
        for instruction in program.instructions:
            inputs = tuple([self._tensors[value] for value in instruction.inputs])
            if preparer is None:
                self._add_call(instruction, inputs, Prepared((None,) * len(instruction.outputs)))
            else:
                self._bind(instruction, inputs, preparer)
        self.results = [self._tensors[value] for value in program.results]

    def _bind(
        self, instruction: Instruction, inputs: tuple[Tensor, ...], preparer: Preparer
    ) -> None:
        form, outputs = instruction.form, instruction.outputs
        if form.kind == "read":
            self._tensors[outputs[0]] = inputs[0]
            return
        if form.kind == "is_initialized":
            self._set_constant(outputs[0], np.array(True))
            return
        prepared = preparer.prepare(form, inputs, len(outputs))
        if prepared.unread_slots:
            inputs = tuple(
                self._blank(tensor) if slot in prepared.unread_slots else tensor
                for slot, tensor in enumerate(inputs)
            )
        if any(tensor.is_awkward for tensor in inputs):
            prepared = Prepared(prepared.shapes)
        if prepared.record and form.is_pure:
            if self._fold(instruction, inputs, prepared) or self._view(
                instruction, inputs, prepared
            ):
                return
        self._add_call(instruction, inputs, prepared)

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
            if (
                not is_fixed(shape)
                or size_of(shape) * self.program.dtypes[value].itemsize > SMALL_BYTES
            ):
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
        op_def = instruction.form.op_def
        if op_def.name not in _VIEWS or not op_def.pack.is_builtin:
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
            self._tensors[value] = Tensor(value, self.program.dtypes[value], shape, None, origin)
        outputs = tuple([self._tensors[value] for value in instruction.outputs])
        self.calls.append(Call(instruction, inputs, outputs, prepared))


def size_of(shape: Shape) -> int:
    """The elements of a tensor whose shape is fixed."""
    return prod(cast("tuple[int, ...]", shape))


def _origin(tensors: Sequence[Tensor]) -> int | None:
    """The origin that all the open ones share, if they do."""
    origins = {tensor.origin for tensor in tensors} - {None}
    return origins.pop() if len(origins) == 1 else None
