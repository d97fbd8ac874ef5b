"""A call that is ready to run on any arrays of its signature."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ..dtypes import Array
from ..errors import FailedPreconditionError
from ..op_def import Intrinsic, OpDef, PythonBody
from ..operation import map_tensors
from ..shapes import TensorInfo
from .failures import explain
from .library import library
from .python_body import PythonCall
from .record import Record
from .signature import Arrays, CallSignature, Inputs, flatten

# The exact test can take exponential time. `Any`, since NumPy's stubs allow only 0 and -1.
_OVERLAP_EFFORT: Any = 1_000_000


class PreparedCall:
    """Holds no arrays and never changes, so it may be cached and shared between threads."""

    def __init__(self, op_def: OpDef, inputs: Inputs, attrs: Mapping[str, Any]) -> None:
        body = op_def.body
        if body is None or isinstance(body, Intrinsic):
            raise FailedPreconditionError(
                f"{op_def.name} has no kernel: it is bindings only. To run it here, copy its spec "
                "into a pack of your own and add a `kernel`, `c` or `python` body"
            )
        self.signature = CallSignature(op_def, map_tensors(_info, inputs), attrs)
        arrays = flatten(inputs)
        self.signature.check_state(arrays)
        self._copied = self.signature.slots_to_copy(arrays)
        self.record = Record(self.signature, _with_copies(arrays, self._copied))
        is_python = isinstance(body, PythonBody) and not self.record.has_body
        self._python = PythonCall(self.signature, cast(PythonBody, body)) if is_python else None

    @property
    def needs_python(self) -> bool:
        """Whether `run` does more than hand the arrays to the record."""
        return bool(self._copied) or self._python is not None

    def run(self, arrays: Arrays) -> Arrays:
        """The flattened outputs for the flattened inputs `arrays`."""
        arrays = _with_copies(arrays, self._copied)
        return self._run(self.record, self.record.address, arrays)

    def _run(self, record: Record, address: int, arrays: Arrays) -> Arrays:
        native = library()
        result: Arrays | bytes = native.dispatch.run(address, record.dtypes, arrays)
        if isinstance(result, bytes):
            error = native.ffi.from_buffer("ow_error *", result)
            if error.status == native.lib.OW_EXTENTS_OVERLAP:
                return self._run_overlapping(arrays)
            raise explain(error, self.signature, arrays)
        if self._python is None:
            return result
        if not record.call.use_locking:
            return self._python.run(arrays)
        with _holding_lock(record, arrays):
            return self._python.run(arrays)

    def _run_overlapping(self, arrays: Arrays) -> Arrays:
        """Decide exactly what the extents left open."""
        slots, states = self.signature.slots, self.signature.state_slots
        stale = set()
        for state in states:
            for other, array in enumerate(arrays):
                if other == state or not _shares_memory(arrays[state], array):
                    continue
                if other in states:
                    raise self.signature.invalid(
                        f"{slots[state].arg.name} and {slots[other].arg.name} are both updated in place, "
                        "but overlap in memory"
                    )
                stale.add(other)
        arrays = _with_copies(arrays, list(stale))
        record = Record(self.signature, arrays) if stale else self.record
        call = record.allowing_overlap()
        return self._run(record, library().address(call), arrays)


def _info(array: Array) -> TensorInfo:
    return TensorInfo(array.dtype, array.shape, array)


def _with_copies(arrays: Arrays, slots: list[int]) -> Arrays:
    if not slots:
        return arrays
    return tuple(array.copy() if i in slots else array for i, array in enumerate(arrays))


def _shares_memory(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


@contextmanager
def _holding_lock(record: Record, arrays: Arrays) -> Iterator[None]:
    ffi, lib = library().ffi, library().lib
    data = ffi.new("char *[]", [ffi.cast("char *", array.ctypes.data) for array in arrays])
    lock = ffi.new("ow_lock *", (record.call, data))
    try:
        lib.ow_acquire(lock)
        yield
    finally:
        lib.ow_release(lock)
