"""What the nest driver must know of a call: its leading axes, and how each tensor lies on them."""

import sys
from collections.abc import Mapping
from math import prod
from typing import NamedTuple, cast

from ..dtypes import Array
from ..op_def import Extent, Nest, OpDef
from .layouts import Sizes, aligned, own_strides
from .signature import CallSignature


class NestOperand(NamedTuple):
    """As `ow_nest_operand`."""

    slot: int
    is_used: bool
    has_leading: bool
    axes: tuple[Extent, ...]  # the others
    strides: list[int]


class NestLayout:
    """A sparse update whose rows are a named axis has that as its one leading axis."""

    def __init__(self, signature: CallSignature, nest: Nest, strided: Mapping[int, Array]) -> None:
        self._signature, self._nest = signature, nest
        self.leading_axis = "..." if nest.indices is None else signature.op_def.indexed_axis
        shapes = signature.shapes
        is_named = self.leading_axis != "..."
        self.leading = (
            cast(Sizes, shapes.iteration)[:1] if is_named else cast(Sizes, shapes.leading)
        )
        numbers = {slot.arg.name: i for i, slot in enumerate(signature.slots)}
        op_def = signature.op_def
        names = nest.inputs or [arg.name for arg in op_def.inputs if arg.name != nest.indices]
        outputs = [arg.name for arg in op_def.outputs if not arg.is_ref]
        slots = [numbers[name] for name in (*names, *outputs)]
        self.operands = [self._operand(i, strided.get(i)) for i in slots]

    def _operand(self, number: int, strided: Array | None) -> NestOperand:
        signature = self._signature
        slot = signature.slots[number]
        arg = slot.arg
        axes = self._nest.axes if arg.shape is None else arg.shape
        if number < signature.input_count:
            is_used = arg.is_ref or arg.name in self._nest.operands
            is_scalar = arg.default is not None and slot.shape == ()
        else:
            is_used, is_scalar = signature.attrs.get(arg.wanted_by or "", True), False
        if is_scalar or not is_used:
            axes = ()
        has_leading = axes[:1] == (self.leading_axis,)
        axes = axes[has_leading:]
        own = own_strides(slot, strided) if is_used else []
        strides = aligned(own, len(self.leading) + len(axes))
        return NestOperand(number, is_used, has_leading, axes, strides)

    def lanes(self) -> int:
        """How many parts of one leading position can be computed apart."""
        dims, mixed = self._signature.shapes.dims, self._nest.mixed_axes
        apart = (
            prod(
                dims.get(axis, 1)
                for axis in each.axes
                if isinstance(axis, str) and axis not in mixed
            )
            for each in self.operands
            if each.has_leading
        )
        return min(max(apart, default=1), sys.maxsize)

    def slot_with_length(self, axis: int) -> int | None:
        """An input whose axis 0 is this leading axis. In a plan it may be resizable."""
        signature = self._signature
        if axis == 0 and self._nest.indices is not None:
            return signature.first_slots[self._nest.indices]
        for number, slot in enumerate(signature.slots[: signature.input_count]):
            axes = self._nest.axes if slot.arg.shape is None else slot.arg.shape
            shape = cast(Sizes, slot.shape)
            starts_here = len(shape) - len(axes) + 1 == len(self.leading) - axis
            if axes[:1] == ("...",) and starts_here and shape[0] == self.leading[axis]:
                return number
        return None


def needs_all_positions(op_def: OpDef) -> bool:
    """Whether a nest cannot run on pieces of the leading axes.

    The pieces' results for an output without those axes are added up. That is right only for the
    gradient of an op which itself keeps the positions apart.
    """
    nest = op_def.body
    if not isinstance(nest, Nest):
        return False
    if "..." in nest.mixed_axes or (op_def.forward and needs_all_positions(op_def.forward)):
        return True
    plain = [arg for arg in op_def.outputs if arg.shape_of is None]
    return any("..." not in (nest.axes if arg.shape is None else arg.shape) for arg in plain)
