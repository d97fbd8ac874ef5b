"""Makes the `ow_call` of one instruction from the shapes of its inputs, before there is data.

A tensor is *resizable* if its leading size, its *length*, is a `Dim` and the others are numbers.
The shape rule then runs on that symbol, and C checks what it took for granted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple

from ...generator.ir.dim import Dim, Guard, collecting_guards
from ..core.calls.library import library
from ..core.calls.record import Record
from ..core.calls.signature import CallSignature
from ..core.dtypes import Array, DType
from ..core.errors import OpwrightError
from ..core.op_def import CBody, Nest, OpDef, RowKernel
from ..core.shape_rules import Shapes
from ..core.shapes import Dims, TensorInfo, is_fixed, names_in
from .lengths import TYPICAL_LENGTH, as_dim, as_length
from .program import ConfiguredOp

_CAPACITY = 2048


class Tensor(NamedTuple):
    """What is known of a value once the feeds' shapes are."""

    location: int  # where a run keeps it; views share their source's
    dtype: DType
    shape: Dims | None
    value: Array | None = None  # of a constant
    is_strided: bool = False  # strided or unaligned, which is left to Python
    sizes: Array | None = None  # its elements, where they are computed from lengths

    @property
    def length(self) -> Dim | None:
        """None unless it is resizable."""
        return self.shape[0] if self.shape and type(self.shape[0]) is Dim else None

    @property
    def known(self) -> Array | None:
        """Its elements, as a shape rule may read them."""
        return self.sizes if self.value is None else self.value


class Prepared(NamedTuple):
    """How an op runs on inputs of given shapes. Slots are its inputs, then its outputs."""

    shapes: tuple[Dims | None, ...]  # of the outputs
    value_slots: Sequence[int] = ()  # the inputs whose elements those depend on
    unread_slots: Sequence[int] = ()  # the inputs of which only the shape matters
    record: Record | None = None  # None: Python must run it
    guards: frozenset[Guard] = frozenset()  # for lengths that fail one, Python must run it too
    # Lengths that only this step may rely on: by slot those of a pack's rule, at -1 the iteration's.
    formulas: tuple[tuple[int, Dim], ...] = ()


class Preparer:
    """Remembers its results, so that like steps share a record, in one table or in several."""

    def __init__(self) -> None:
        self.lengths: defaultdict[int, Dim] = defaultdict(Dim.unknown)  # a symbol for each location
        self._known: dict[Hashable, Prepared] = {}

    def prepare(self, op: ConfiguredOp, inputs: Sequence[Tensor], output_count: int) -> Prepared:
        """Elements are shown only once asked for, so that most are no part of the key."""
        layout = (op, library().isa, *[(tensor.dtype, tensor.shape) for tensor in inputs])
        shown: dict[int, Array] = {}
        while True:
            key = (layout, *[(slot, _elements(value)) for slot, value in shown.items()])
            prepared = self._known.get(key)
            if prepared is None:
                if len(self._known) >= _CAPACITY:
                    self._known.clear()
                self._known[key] = prepared = _prepare(op, inputs, shown, output_count)
            wanted = {
                slot: value
                for slot in prepared.value_slots
                if slot not in shown and (value := inputs[slot].known) is not None
            }
            if not wanted:
                return prepared
            shown |= wanted


def _elements(value: Array) -> Hashable:
    return tuple(value.flat) if value.dtype == object else value.tobytes()


def _prepare(
    op: ConfiguredOp, inputs: Sequence[Tensor], shown: dict[int, Array], output_count: int
) -> Prepared:
    """An error is left for Python to meet, if a run gets as far as this op."""
    op_def = op.op_def
    infos = [TensorInfo(x.dtype, x.shape, shown.get(slot)) for slot, x in enumerate(inputs)]
    shapes: tuple[Dims | None, ...] = (None,) * output_count
    errors = Exception if _has_own_rule(op_def) else OpwrightError
    try:
        with collecting_guards() as guards:
            signature = CallSignature(op_def, op.grouped(infos), op.attrs)
            shapes = signature.shapes.outputs
            sized = {-1: signature.shapes.iteration} if isinstance(op_def.body, RowKernel) else {}
            if _has_own_rule(op_def) and _is_resizable_body(signature):
                signature = _with_lengths_shown(op, infos)
                sized = dict(enumerate(signature.shapes.outputs, len(infos)))
        record = _record(signature, infos) if shown.keys() >= {*signature.value_slots} else None
    except (errors, MemoryError):
        return Prepared(shapes, [slot for slot, x in enumerate(infos) if x.value_was_read])
    if record is None or not record.has_body:
        return Prepared(shapes, signature.value_slots)
    formulas = tuple((k, shape[0]) for k, shape in sized.items() if shape and type(shape[0]) is Dim)
    unread = _unread_slots(signature)
    return Prepared(shapes, signature.value_slots, unread, record, frozenset(guards), formulas)


def _has_own_rule(op_def: OpDef) -> bool:
    """A pack's shape function may raise anything, and is shown None in place of a `Dim`."""
    return not op_def.pack.is_builtin and any(arg.shape_function for arg in op_def.outputs)


def _is_resizable_body(signature: CallSignature) -> bool:
    """Whether it is a `c` body that has resizable inputs, and leaves no other size unknown."""
    shapes = [slot.shape for slot in signature.slots]
    is_known = all(shape is not None and is_fixed(shape[1:]) for shape in shapes)
    return is_known and isinstance(signature.op_def.body, CBody) and bool(names_in(shapes))


def _with_lengths_shown(op: ConfiguredOp, infos: Sequence[TensorInfo]) -> CallSignature:
    shown = [copy(info) for info in infos]
    for info in shown:
        info.shape = _changed(info.shape, as_length)
    return _with_sizes(CallSignature(op.op_def, op.grouped(shown), op.attrs), as_dim)


def _record(signature: CallSignature, infos: Sequence[TensorInfo]) -> Record | None:
    """One that serves any lengths, if C can find each size that depends on them."""
    op_def, shapes = signature.op_def, signature.shapes
    slots: list[Any] = [slot.shape for slot in signature.slots]
    if any(shape is None or not is_fixed(shape[1:]) for shape in slots):
        return None
    if any(shape and shape[0] is None for shape in slots[: len(infos)]):
        return None
    given = names_in(info.value.flat for info in infos if info.has_sizes and info.value is not None)
    if not given and not names_in(slots):
        return Record(signature)
    # A value that reaches no shape may be an axis, which the rule could not check.
    if (given and _has_own_rule(op_def)) or not given <= names_in(shapes.outputs):
        return None
    if isinstance(op_def.body, RowKernel) and not is_fixed((shapes.iteration or ())[1:]):
        return None
    holders = {shape[0]: slot for slot, shape in reversed([*enumerate(slots)]) if shape}
    dims = {name: size for name, size in shapes.dims.items() if type(size) is Dim}
    if any(name not in shapes.dims for name, _ in op_def.dims) or {*dims.values()} - {*holders}:
        return None
    typical = _with_sizes(signature, lambda size: TYPICAL_LENGTH if type(size) is Dim else size)
    return Record(typical, lengths={name: holders[size] for name, size in dims.items()})


def _with_sizes(signature: CallSignature, change: Callable[[Any], Any]) -> CallSignature:
    shapes, changed = signature.shapes, copy(signature)
    changed.slots = [slot._replace(shape=_changed(slot.shape, change)) for slot in signature.slots]
    changed.shapes = Shapes(
        tuple(_changed(shape, change) for shape in shapes.outputs),
        {name: change(size) for name, size in shapes.dims.items()},
        _changed(shapes.iteration, change),
        _changed(shapes.leading, change),
    )
    return changed


def _changed(shape: Dims | None, change: Callable[[Any], Any]) -> Any:
    return shape and tuple(map(change, shape))


def _unread_slots(signature: CallSignature) -> list[int]:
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
