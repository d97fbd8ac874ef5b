"""Calls a `python` body, and holds its results to what the spec declares."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ..adoption import is_sole_holder
from ..conversion import read_only, supported
from ..dtypes import STRING, Array
from ..errors import InvalidDataTypeError, ShapeMismatchError
from ..op_def import OpDef, PythonBody
from ..shapes import is_compatible
from .signature import Arrays, CallSignature, Slot

# NumPy refuses a larger array even if it is empty, and a body may work in a wider dtype.
_MAX_ELEMENTS = sys.maxsize // 16


def entry_finder(op_def: OpDef) -> Callable[[CallSignature], tuple[Any, list[int]] | None] | None:
    """The `find_entry` of a built-in `python` body that has no effects, and that C can often do.

    For contiguous inputs, it gives an `ow_entry` that is called as a `c` body is, and its scalars.
    It gives None for the calls that Python must take.
    """
    body, pack = op_def.body, op_def.pack
    if not isinstance(body, PythonBody) or not pack.is_builtin:
        return None
    return getattr(pack.resolve(body.target), "find_entry", None)


class PythonCall:
    """The function returns its one output, or a sequence with one entry per output.

    An entry for a list is itself a sequence. A `ref` output is not among them.
    """

    def __init__(self, signature: CallSignature, body: PythonBody) -> None:
        op_def = signature.op_def
        for arg, _, shape in signature.slots:
            if prod(filter(None, shape or ())) > _MAX_ELEMENTS:
                raise MemoryError(f"{op_def.name}: no memory holds {arg.name} of shape {shape}")
        self._signature = signature
        self._function = op_def.pack.resolve(body.target)
        self._subject = f"{op_def.name}: {body.target}"
        self._keywords = {attr.name: signature.attrs[attr.name] for attr in op_def.explicit_attrs}
        spans = [slice(*bounds) for bounds in pairwise(signature.starts)]
        self._inputs = list(zip(op_def.inputs, spans, strict=False))
        outputs = zip(op_def.outputs, spans[len(op_def.inputs) :], strict=True)
        self._returned = [(arg, signature.slots[span]) for arg, span in outputs if not arg.is_ref]

    def run(self, arrays: Arrays) -> Arrays:
        signature = self._signature
        lent = tuple(
            array.view() if slot.arg.is_ref else read_only(array)
            for slot, array in zip(signature.slots, arrays, strict=False)
        )
        arguments = [lent[at] if arg.length_attr else lent[at.start] for arg, at in self._inputs]
        results = self._flatten(self._function(*arguments, **self._keywords))[::-1]
        outputs: list[Array] = []
        for slot in signature.slots[signature.input_count :]:
            if slot.arg.is_ref:
                outputs.append(arrays[signature.state_slots[0]])
            else:
                outputs.append(_private([self._checked(slot, results.pop())]))
        return tuple(outputs)

    def _flatten(self, returned: Any) -> list[Any]:
        if not self._returned:
            return []
        count = len(self._returned)
        entries = [returned] if count == 1 else self._counted(returned, count, "outputs")
        results = []
        for (arg, slots), entry in zip(self._returned, entries, strict=True):
            if arg.length_attr:
                results += self._counted(entry, len(slots), f"tensors for {arg.name}")
            else:
                results.append(entry)
        return results

    def _counted(self, values: Any, count: int, what: str) -> list[Any]:
        is_sequence = isinstance(values, tuple | list)
        if not is_sequence or len(values) != count:
            found = len(values) if is_sequence else f"one {type(values).__name__}"
            raise ShapeMismatchError(
                f"{self._subject} must return {count} {what}, but gave {found}"
            )
        return list(values)

    def _checked(self, slot: Slot, result: Any) -> Array:
        if not isinstance(result, np.ndarray | np.generic | str | bytes):
            raise InvalidDataTypeError(
                f"{self._subject} must return an array for {slot.arg.name}, "
                f"but gave {type(result).__name__}"
            )
        # As an object, a string keeps the null characters at its end.
        array = np.asanyarray(result, STRING if isinstance(result, str | bytes) else None)
        if type(array) is not np.ndarray or (slot.dtype == STRING and array.dtype.kind in "OSUT"):
            array = supported(array, f"{self._subject}: the result for {slot.arg.name}")
        if array.dtype != slot.dtype:
            raise InvalidDataTypeError(
                f"{self._subject} must return {slot.dtype} for {slot.arg.name}, but gave {array.dtype}"
            )
        if not is_compatible(array.shape, slot.shape):
            raise ShapeMismatchError(
                f"{self._subject} must return shape {slot.shape} for {slot.arg.name}, "
                f"but gave {array.shape}"
            )
        return array


def _private(holder: list[Array]) -> Array:
    """The one array in `holder`, or a copy if it is oddly laid out or anything else can reach it."""
    is_plain = holder[0].flags.carray and min(holder[0].strides, default=0) >= 0
    if not is_plain or not is_sole_holder(holder, 0):
        return holder[0].copy()
    if holder[0].base is not None:
        holder[0].base.setflags(write=False)  # or a frozen result could be thawed
    return holder[0]
