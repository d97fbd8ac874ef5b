"""One run of a table: C takes the steps, and hands back those that it cannot."""

from __future__ import annotations

from collections.abc import Mapping
from heapq import heappop, heappush
from typing import Any

import numpy as np

from ..core.adoption import adopted
from ..core.calls import run_op
from ..core.conversion import new_storage
from ..core.dtypes import Array
from ..core.errors import OpwrightError
from ..core.intrinsics import variable_shape
from ..core.op_def import RowKernel
from ..core.operand import Operation
from ..core.shapes import is_fixed, plain
from .prepare import Tensor
from .report import Profile
from .specialize import Task
from .state import State
from .table import Table


class Run:
    """`arrays` are the feeds, and then the variables if any step is for C."""

    def __init__(self, table: Table, state: State, arrays: list[Array]) -> None:
        self._table = table
        self._state = state
        self._arrays = arrays
        self._dispatch = table.dispatch
        self._held: dict[int, Array] = {}  # by location
        self._expiries: list[tuple[int, int]] = []  # a heap of the last use and location of each
        self.position = 0  # of the step that Python last took up

    def execute(self, profile: Profile | None) -> list[Array]:
        """Return the fetched values."""
        table, dispatch, count = self._table, self._dispatch, len(self._table.steps)
        times = None if profile is None else profile._start_run(table)
        clock = 0 if times is None else times.ctypes.data
        arena = self._state.take_arena(table.memory.arena_bytes)
        self._locations = locations = arena.address
        dispatch.start_plan(table.address, locations, self._arrays)
        try:
            position = 0
            while (
                position := dispatch.run_steps(table.address, locations, position, clock)
            ) < count:
                start = dispatch.nanoseconds()
                self._run_in_python(position)
                if times is not None:
                    times[position] = (start, dispatch.nanoseconds())
                position += 1
            return self._results()
        except BaseException:
            dispatch.release(locations, table.specialization.location_count)
            raise
        finally:
            self._state.idle_arenas.append(arena)

    def _results(self) -> list[Array]:
        """Arrays that nothing else has."""
        if not self._held and self._table.own_results is not None:
            take, locations = self._dispatch.take, self._locations
            return [take(locations, *result) for result in self._table.own_results]
        results, seen = [], set()
        for tensor in self._table.specialization.results:
            is_new = tensor.value is None and tensor.location >= len(self._arrays)
            array = self._load(tensor)
            results.append(array if is_new and tensor.location not in seen else array.copy())
            seen.add(tensor.location)
        return results

    def _run_in_python(self, position: int) -> None:
        self.position = position
        self._drop_expired(position - 1)
        for task in self._table.steps[position].tasks:
            try:
                self._run_task(task)
            except OpwrightError as error:
                error.args = (f"{error} (at node {task.instruction.node.name!r})",)
                raise
            except Exception as error:
                error.add_note(f"at node {task.instruction.node.name!r}")
                raise
        self._drop_expired(position)

    def _run_task(self, task: Task) -> None:
        op, program = task.instruction.op, self._table.specialization.program
        if op.kind == "read":
            outputs: tuple[Array, ...] = (self._load(task.inputs[0]),)
        elif op.kind == "is_initialized":
            handle = program.variable_at(task.inputs[0].location)
            outputs = (np.array(handle in self._state.variables),)
        elif self._adopts_value(task):
            outputs = ()
        else:
            fresh = self._storage_to_fill(task)
            inputs = [self._load(tensor, fresh) for tensor in task.inputs]
            outputs = run_op(op.op_def, op.grouped(inputs), op.attrs)
            for handle, storage in fresh.items():
                self._state.variables.setdefault(handle, storage)
        is_for_c = self._table.python_steps < len(self._table.steps)
        for tensor, array in zip(task.outputs, outputs, strict=True):
            if program.variable_at(tensor.location) is None:
                self._hold(
                    tensor.location,
                    np.require(array, requirements=("C", "A")) if is_for_c else array,
                )
                self._dispatch.put(self._locations, tensor.location, self._held[tensor.location])

    def _load(self, tensor: Tensor, fresh: Mapping[Operation, Array] | None = None) -> Array:
        location, program = tensor.location, self._table.specialization.program
        if tensor.value is not None:
            return tensor.value
        if location in self._held:
            array = self._held[location]
        elif location < len(self._arrays):
            array = self._arrays[location]
        elif (handle := program.variable_at(location)) is not None:
            return fresh[handle] if fresh and handle in fresh else self._state.storage(handle)
        else:
            array = self._dispatch.take(
                self._locations, location, tensor.dtype, plain(tensor.shape) or ()
            )
            self._hold(location, array)
        shape: Any = tensor.shape  # a view's differs from the location's
        if tensor.length is not None:
            shape = (len(array), *shape[1:])
        return array.reshape(shape) if shape != array.shape and is_fixed(shape) else array

    def _hold(self, location: int, array: Array) -> None:
        self._held[location] = array
        heappush(
            self._expiries, (self._table.memory.last_use.get(location, self.position), location)
        )

    def _drop_expired(self, position: int) -> None:
        while self._expiries and self._expiries[0][0] <= position:
            del self._held[heappop(self._expiries)[1]]

    def _unset_variable(self, tensor: Tensor) -> Operation | None:
        handle = self._table.specialization.program.variable_at(tensor.location)
        return None if handle in self._state.variables else handle

    def _adopts_value(self, task: Task) -> bool:
        """Make a variable's first assignment by taking over a value that nothing else has."""
        op_def = task.instruction.op.op_def
        if not (op_def.is_update and op_def.facts.copies) or op_def.outputs or op_def.requires:
            return False
        handle, location = self._unset_variable(task.inputs[0]), task.inputs[1].location
        if handle is None or location not in self._held:
            return False
        is_last_use = self._table.memory.last_use[location] == self.position
        layout = handle.attrs["shape"], handle.attrs["dtype"]
        if not is_last_use or (self._held[location].shape, self._held[location].dtype) != layout:
            return False
        storage = adopted(self._held, location)
        return storage is not None and self._state.variables.setdefault(handle, storage) is storage

    def _storage_to_fill(self, task: Task) -> dict[Operation, Array]:
        """New memory for the uninitialised variables that a task writes whole and never reads."""
        op_def = task.instruction.op.op_def
        kernel = op_def.body
        if not isinstance(kernel, RowKernel) or not kernel.overwrites or kernel.indices is not None:
            return {}
        return {
            handle: new_storage(variable_shape(handle.attrs), handle.attrs["dtype"])
            for arg, tensor in zip(op_def.inputs, task.inputs, strict=True)
            if arg.name in kernel.overwrites
            and (handle := self._unset_variable(tensor)) is not None
            and task.instruction.inputs.count(tensor.location) == 1
        }
