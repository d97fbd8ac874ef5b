"""Writes a specialization down as the `ow_plan` that C runs."""

from __future__ import annotations

from typing import Any

from ..core.calls.library import library
from ..core.dtypes import DType
from ..core.shapes import plain
from .compiling import Compile, Compiling
from .fusion import Fused, fuse
from .memory import Memory
from .resizing import resizing_code
from .specialize import Specialization, step_of


class Table:
    """Owns an `ow_plan` and all that it points to. Threads may share it."""

    def __init__(self, specialization: Specialization, compile: Compile | None) -> None:
        ffi = library().ffi
        tasks, location_count = specialization.tasks, specialization.location_count
        self.specialization, self.dispatch = specialization, library().dispatch
        self.steps = fuse(tasks, specialization.results) if compile else list(map(step_of, tasks))
        self.compiling = Compiling(self.steps, compile)
        self.python_steps = sum(step.native is None for step in self.steps)
        self.memory = Memory(
            self.steps, specialization.results, location_count * ffi.sizeof("ow_location")
        )
        self.own_results = _own_results(specialization)

        self._owned: list[Any] = []
        constants = self._new("char *[]", location_count)
        offsets = self._new("int64_t[]", location_count)
        for location, buffer in self.memory.buffers.items():
            offsets[location] = self.memory.offsets[buffer]
        native_steps = [step for step in self.steps if step.native]
        arrays = {t.location: t.value for step in native_steps for t in step.inputs}
        for location, array in arrays.items():
            if array is not None:
                constants[location] = ffi.cast("char *", array.ctypes.data)
        plan = {
            "step_count": len(self.steps),
            "location_count": location_count,
            "most_slots": max((step.native.call.slot_count for step in native_steps), default=0),
            "steps": self._steps(),
            "constants": constants,
            "offsets": offsets,
        }
        self.address = library().address(self._new("ow_plan *", plan))

    def _new(self, ctype: str, value: Any) -> Any:
        self._owned.append(memory := library().ffi.new(ctype, value))
        return memory

    def _steps(self) -> Any:
        rows = self._new("ow_step[]", len(self.steps))
        for position, step in enumerate(self.steps):
            if step.native is None:
                continue
            row = rows[position]
            released = self.memory.ending_at(position, step)
            locations = [tensor.location for tensor in (*step.inputs, *step.outputs)]
            row.call = step.native.call
            row.locations = self._new("int[]", [*locations, *released])
            row.release_count = len(released)
            if step.is_resizable:
                code = resizing_code(step, self.specialization.sources)
                row.code, row.code_length = self._new("ow_size_op[]", code), len(code)
            if isinstance(step.native, Fused):
                row.group = step.native.group
        return rows


def _own_results(
    specialization: Specialization,
) -> list[tuple[int, DType, tuple[int | None, ...]]] | None:
    """The location, dtype and shape of each result, if each has a location of its own."""
    first = len(specialization.program.feeds) + len(specialization.program.variables)
    own = {
        each.location: each
        for each in specialization.results
        if each.value is None and each.location >= first
    }
    if len(own) < len(specialization.results):
        return None
    return [(location, tensor.dtype, plain(tensor.shape) or ()) for location, tensor in own.items()]
