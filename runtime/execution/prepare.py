"""Makes the `ow_call` of one instruction from the shapes of its inputs, before there is data.

A tensor is *open* if only its leading size is unknown. C fills that in as it runs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..core.calls.library import library
from ..core.calls.record import Record
from ..core.calls.signature import Signature
from ..core.dtypes import Array, DType
from ..core.op_def import CBody, Nest, RowKernel
from ..core.shape_rules import Shape, TensorInfo
from .program import Form

_CAPACITY = 2048
# The ends of the range of lengths that plan.c accepts.
_SHORTEST, _LONGEST = 2, 2**31 - 1


class Tensor(NamedTuple):
    """What is known of a value once the feeds' shapes are."""

    cell: int  # where a run keeps it; views share their source's
    dtype: DType
    shape: Shape
    value: Array | None = None  # of a constant
    origin: int | None = None  # open tensors with one origin have one length
    is_awkward: bool = False  # strided or unaligned, which is left to Python


class Prepared(NamedTuple):
    """How an op runs on inputs of given shapes. Slots are its inputs, then its outputs."""

    shapes: tuple[Shape, ...]  # of the outputs
    value_slots: Sequence[int] = ()  # the inputs whose elements those depend on
    unread_slots: Sequence[int] = ()  # the inputs of which only the shape matters
    record: Record | None = None  # None: Python must run it
    is_open: tuple[bool, ...] | None = None  # by slot, whether it has the open inputs' length


def is_fixed(shape: Shape) -> bool:
    return shape is not None and None not in shape


def is_open(shape: Shape) -> bool:
    return shape is not None and shape[:1] == (None,) and None not in shape[1:]


class Preparer:
    """Remembers its results, so like steps share a record, within a binding and between them."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Prepared] = {}

    def prepare(self, form: Form, inputs: Sequence[Tensor], output_count: int) -> Prepared:
        """Constants are shown only once asked for, so that most are no part of the key."""
        layout = (form, library().isa, *[(tensor.dtype, tensor.shape) for tensor in inputs])
        shown: dict[int, Array] = {}
        while True:
            key = (layout, *[(slot, value.tobytes()) for slot, value in shown.items()])
            prepared = self._known.get(key)
            if prepared is None:
                if len(self._known) >= _CAPACITY:
                    self._known.clear()
                self._known[key] = prepared = _prepare(form, inputs, shown, output_count)
            wanted = {
                slot: value
                for slot in prepared.value_slots
                if slot not in shown and (value := inputs[slot].value) is not None
            }
            if not wanted:
                return prepared
            shown |= wanted


def _prepare(
    form: Form, inputs: Sequence[Tensor], shown: dict[int, Array], output_count: int
) -> Prepared:
    """Whatever goes wrong here is left for Python to meet, if a run gets as far as this op."""

    def signature_at(length: int | None) -> Signature:
        infos = [
            TensorInfo(tensor.dtype, _with_length(tensor.shape, length), shown.get(slot))
            for slot, tensor in enumerate(inputs)
        ]
        return Signature(form.op_def, form.grouped(infos), form.attrs)

    try:
        signature = signature_at(None)
    except Exception:
        return Prepared((None,) * output_count)
    prepared = Prepared(signature.shapes.outputs, signature.value_slots)
    shapes = [slot.shape for slot in signature.slots]
    if not all(is_fixed(shape) or is_open(shape) for shape in shapes):
        return prepared
    try:
        if any(is_open(tensor.shape) for tensor in inputs):
            signature, shortest = signature_at(_LONGEST), signature_at(_SHORTEST)
            prepared = _resizable(prepared, shortest, signature)
        else:
            prepared = prepared._replace(record=Record(signature))
    except Exception:
        return prepared
    value_slots = sorted({*prepared.value_slots, *signature.value_slots})
    if not prepared.record or not prepared.record.has_body or set(value_slots) - shown.keys():
        return Prepared(prepared.shapes, value_slots)
    return prepared._replace(unread_slots=_unread_slots(signature))


def _with_length(shape: Shape, length: int | None) -> Shape:
    return (length, *shape[1:]) if shape and is_open(shape) else shape


def _resizable(prepared: Prepared, shortest: Signature, longest: Signature) -> Prepared:
    """Add a record for any length, if each size is the length itself or does not depend on it.

    Shape functions are arbitrary code, so this is judged from both ends of the range.
    """
    slots = [(a.shape, b.shape) for a, b in zip(shortest.slots, longest.slots, strict=True)]
    dims = {
        name: ((size,), (longest.shapes.dims[name],)) for name, size in shortest.shapes.dims.items()
    }
    iteration = (shortest.shapes.iteration, longest.shapes.iteration)
    if not all(a == b or _is_lengthened(a, b) for a, b in [*slots, *dims.values()]):
        return prepared
    if isinstance(longest.op_def.body, RowKernel) and not _is_lengthened(*iteration):
        return prepared
    is_open = tuple(a != b for a, b in slots)
    lengths = {name: is_open.index(True) for name, (a, b) in dims.items() if a != b}
    # A computed size such as `n % 5` can agree at the two ends, and differ between them.
    for _, dim in longest.op_def.dims:
        if str(dim) not in lengths and lengths.keys() & dim.names:
            return prepared
    return prepared._replace(record=Record(longest, lengths=lengths), is_open=is_open)


def _is_lengthened(short: Any, long: Any) -> bool:
    return bool(short) and short[0] == _SHORTEST and long == (_LONGEST, *short[1:])


def _unread_slots(signature: Signature) -> list[int]:
    op_def, body = signature.op_def, signature.op_def.body
    if op_def.is_update or not isinstance(body, RowKernel | Nest | CBody):
        return []
    if isinstance(body, CBody):
        unread = set(body.shape_only)
    else:
        unread = {arg.name for arg in op_def.inputs} - {*body.operands, *body.scalars}
    if op_def.requires is not None:
        unread -= {*op_def.requires.scalars, *(c.each for c in op_def.requires.conditions)}
    return [
        number
        for number, slot in enumerate(signature.slots[: signature.input_count])
        if slot.arg.name in unread and number not in signature.value_slots
    ]
