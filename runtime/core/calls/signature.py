"""What one signature of an op implies: its flattened tensors, their shapes, and their layouts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..binding import dtype_of
from ..dtypes import Array, DType
from ..errors import InvalidArgumentError
from ..op_def import ArgDef, CBody, Nest, OpDef, RowKernel
from ..shape_rules import infer_shapes
from ..shapes import InputInfos, Shape

Inputs: TypeAlias = Sequence[Array | tuple[Array, ...]]
Arrays: TypeAlias = tuple[Array, ...]


class Slot(NamedTuple):
    """One tensor of a call."""

    arg: ArgDef
    dtype: DType
    shape: Shape


def flatten(inputs: Sequence[Any]) -> tuple[Any, ...]:
    flat: list[Any] = []
    for given in inputs:
        if isinstance(given, tuple):
            flat += given
        else:
            flat.append(given)
    return tuple(flat)


class CallSignature:
    """Checks the shapes. It keeps none of the inputs' values."""

    def __init__(self, op_def: OpDef, infos: InputInfos, attrs: Mapping[str, Any]) -> None:
        self.op_def = op_def
        self.attrs = attrs
        self.shapes = infer_shapes(op_def, infos, attrs)
        self.value_slots = [i for i, info in enumerate(flatten(infos)) if info.value_was_read]

        slots: list[Slot] = []  # inputs, then outputs
        self.slots = slots
        self.first_slots: dict[str, int] = {}  # of each input
        self.starts = [0]
        for arg, given in zip(op_def.inputs, infos, strict=True):
            self.first_slots[arg.name] = len(slots)
            slots += [Slot(arg, info.dtype, info.shape) for info in flatten([given])]
            self.starts.append(len(slots))
        self.input_count = len(slots)
        self.state_slots = [i for i, slot in enumerate(slots) if slot.arg.is_ref]
        shapes = iter(self.shapes.outputs)
        for arg in op_def.outputs:
            for position in range(arg.length(attrs)):
                slots.append(Slot(arg, dtype_of(arg, attrs, position), next(shapes)))
            self.starts.append(len(slots))

    def check_state(self, arrays: Arrays) -> None:
        """Refuse state that cannot be updated where it lies."""
        for slot in self.state_slots:
            self._check_state(self.slots[slot].arg, arrays[slot])

    def slots_to_copy(self, arrays: Arrays) -> list[int]:
        """The read inputs that C cannot use as they lie."""
        return [
            i
            for i, (slot, array) in enumerate(zip(self.slots, arrays, strict=False))
            if not array.flags.aligned
            or (not array.flags.c_contiguous and self._must_be_contiguous(slot.arg))
        ]

    def _must_be_contiguous(self, arg: ArgDef) -> bool:
        body, requires = self.op_def.body, self.op_def.requires
        if isinstance(body, CBody) and arg.name not in body.shape_only:
            return True
        if isinstance(body, RowKernel | Nest) and arg.name == body.indices:
            return True
        return requires is not None and any(c.each == arg.name for c in requires.conditions)

    def _check_state(self, arg: ArgDef, array: Array) -> None:
        flags = array.flags
        if not flags.writeable:
            problem = "is read-only"
        elif not flags.aligned:
            problem = (
                f"is not aligned to the {array.dtype.alignment} bytes that {array.dtype} needs"
            )
        elif flags.c_contiguous:
            return
        elif may_overlap_itself(array):
            problem = f"overlaps itself: shape {array.shape}, strides {array.strides}"
        elif self._must_be_contiguous(arg):
            problem = f"is not contiguous: shape {array.shape}, strides {array.strides}"
        else:
            return
        raise self.invalid(f"{arg.name} is updated in place, but {problem}")

    def invalid(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.op_def.name}: {problem}")


def may_overlap_itself(array: Array) -> bool:
    """False if each axis steps over all the finer ones, as in any slice or transpose."""
    covered = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < covered:
            return True
        covered += stride * (size - 1)
    return False
