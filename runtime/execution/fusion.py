"""Gathers element-wise kernels of one shape into groups, each of which is one pass over memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import prod
from typing import Any, cast

from ..core.calls.layouts import Sizes
from ..core.calls.library import library
from ..core.calls.record import Record, plan_walk
from ..core.dtypes import compute_dtype
from ..core.op_def import RowKernel
from .prepare import Tensor
from .specialize import PlanStep, Task, step_of


def fuse(tasks: Sequence[Task], results: Iterable[Tensor]) -> list[PlanStep]:
    """The steps that run `tasks`."""
    uses = Counter(tensor.location for task in tasks for tensor in task.inputs)
    uses.update(tensor.location for tensor in results)
    return [
        step_of(members[0]) if len(members) == 1 else Fused(members, uses).step()
        for members in _groups(tasks, uses)
    ]


def _iteration_of(task: Task) -> Hashable | None:
    """What a task must share with a group to join it, or None if it can join none."""
    record, op_def = task.prepared.record, task.instruction.op.op_def
    kernel = op_def.body
    if record is None or op_def.is_update or not isinstance(kernel, RowKernel):
        return None
    if kernel.whole_rows or kernel.row_operands or kernel.scratch_rows or record.reads_length:
        return None
    # These must see every element before anything is written.
    conditions = op_def.requires.conditions if op_def.requires else ()
    if library().lib.ow_can_fault(record.call) or any(c.each for c in conditions):
        return None
    if prod(record.shape) <= 1 or record.call.slot_count > library().lib.OW_MAX_FUSED_OPERANDS:
        return None
    made = [tensor for tensor in task.outputs if tensor.shape != (0,)]  # all but the unwanted
    if not made or library().lib.ow_walk_sums(record.call.walk):
        return None
    return (record.shape, task.prepared.formulas)


class _Group:
    """Tasks that are put off, so that later ones may join them."""

    def __init__(self, uses: Counter[int]) -> None:
        self.uses = uses
        self.members: list[Task] = []
        self.shapes: dict[int, object] = {}  # of the members' results, by location
        self.operands: set[Hashable] = set()  # at most: some of the results will be temporaries

    def admit(self, task: Task) -> bool:
        """Add it if it fits. An operand that is here already, laid out alike, takes no more room."""
        strides, shapes, lib = dict(_record(task).operands), self.shapes, library().lib
        operands = self.operands | {
            (tensor.location, tensor.shape, strides.get(number))
            for number, tensor in enumerate(task.inputs + task.outputs)
            if tensor.location not in shapes
            and (number < len(task.inputs) or self.uses[tensor.location])
        }
        if len(self.members) == lib.OW_MAX_MEMBERS or len(operands) > lib.OW_MAX_FUSED_OPERANDS:
            return False
        if any(shapes.get(t.location, t.shape) != t.shape for t in task.inputs):
            return False
        self.operands = operands
        self.members.append(task)
        shapes |= {tensor.location: tensor.shape for tensor in task.outputs}
        return True


def _groups(tasks: Sequence[Task], uses: Counter[int]) -> Iterator[list[Task]]:
    """A group ends when something outside it needs a result, and before any op with effects."""
    waiting: dict[Hashable, _Group] = {}  # by iteration
    makers: dict[int, Hashable] = {}  # the iteration of each waiting result

    def finish(iteration: Hashable) -> list[Task]:
        group = waiting.pop(iteration)
        for location in group.shapes:
            del makers[location]
        return group.members

    iterations: dict[Record | None, Hashable] = {}  # like tasks share a record
    for task in tasks:
        if (record := task.prepared.record) not in iterations:
            iterations[record] = _iteration_of(task)
        iteration = iterations[record]
        if not task.instruction.op.is_pure:
            yield from map(finish, list(waiting))
        for tensor in task.inputs:
            if makers.get(tensor.location, iteration) != iteration:
                yield finish(makers[tensor.location])
        if iteration is None:
            yield [task]
            continue
        if iteration in waiting and not waiting[iteration].admit(task):
            yield finish(iteration)
        if iteration not in waiting:
            waiting[iteration] = _Group(uses)
            waiting[iteration].admit(task)
        for tensor in task.outputs:
            makers[tensor.location] = iteration
    yield from map(finish, list(waiting))


class Fused:
    """Owns the `ow_call` and the `ow_group` of some tasks.

    Its walk covers what the members take from outside, and the results that have `uses` outside.
    """

    def __init__(self, tasks: Sequence[Task], uses: Counter[int]) -> None:
        ffi = library().ffi
        self._tasks = tasks
        self._owned: list[Any] = []
        self._reads_left = Counter(tensor.location for task in tasks for tensor in task.inputs)
        self.inputs, self.outputs = _boundary(tasks, uses)
        self._slots = {(t.location, t.shape): i for i, t in enumerate(self.inputs + self.outputs)}
        self._operands: dict[tuple[int, Sizes], int] = {}  # of the walk, by slot and strides
        self._temporaries: dict[int, int] = {}  # offsets, by location
        self._free: defaultdict[int, list[int]] = defaultdict(list)  # offsets, by size
        self._temporary_bytes = 0

        members = self._new("ow_member[]", [self._member(task) for task in tasks])
        self.group = ffi.new("ow_group *", (members, len(tasks)))
        self.call = ffi.new("ow_call *")
        self.call.input_count, self.call.slot_count = len(self.inputs), len(self._slots)
        self.call.slots = self._layouts()
        self.iteration = self._iteration()
        self._owned.append(walk := plan_walk(self.call.slots, self.iteration))
        self.call.walk = walk

    def step(self) -> PlanStep:
        return PlanStep(self._tasks, self.inputs, self.outputs, self)

    def _layouts(self) -> Any:
        """Each `ow_slot` as the first member to touch it has it: a result is written first."""
        layouts: dict[Hashable, Any] = {}
        for task in self._tasks:
            for number, tensor in enumerate(task.inputs + task.outputs):
                layouts.setdefault(
                    (tensor.location, tensor.shape), _record(task).call.slots[number]
                )
        return self._new("ow_slot[]", [layouts[key] for key in self._slots])

    def _new(self, ctype: str, value: Any) -> Any:
        self._owned.append(memory := library().ffi.new(ctype, value))
        return memory

    def _member(self, task: Task) -> tuple[Any, ...]:
        record, tensors = _record(task), task.inputs + task.outputs
        ports = []
        for number, strides in record.operands:
            tensor = tensors[number]
            size = compute_dtype(tensor.dtype).itemsize
            is_reread = number >= len(task.inputs) and self._reads_left[tensor.location] > 0
            rounds = is_reread and size != tensor.dtype.itemsize
            rounds_to = record.call.slots[number].dtype if rounds else -1
            ports.append((*self._place(tensor, strides, size), size, rounds_to))
        # Only now, so that no result shares memory with an operand of its own kernel.
        for tensor in task.inputs:
            self._reads_left[tensor.location] -= 1
        for tensor in tensors:
            if tensor.location in self._temporaries and not self._reads_left[tensor.location]:
                size = compute_dtype(tensor.dtype).itemsize
                self._free[size].append(self._temporaries.pop(tensor.location))
        slots = [self._slots.get((tensor.location, tensor.shape), -1) for tensor in task.inputs]
        return (record.call, self._new("int[]", slots), len(ports), self._new("ow_port[]", ports))

    def _place(self, tensor: Tensor, strides: Sizes, size: int) -> tuple[int, int]:
        """The walk's operand for a tensor, or else the offset of its temporary."""
        slot = self._slots.get((tensor.location, tensor.shape))
        if slot is not None:
            return self._operands.setdefault((slot, strides), len(self._operands)), 0
        if tensor.location not in self._temporaries:
            if not self._free[size]:
                self._free[size].append(self._temporary_bytes)
                self._temporary_bytes += size
            self._temporaries[tensor.location] = self._free[size].pop()
        return -1, self._temporaries[tensor.location]

    def _iteration(self) -> Any:
        records = [_record(task) for task in self._tasks]
        operands = [
            (slot, slot < len(self.inputs), False, self._new("int64_t[]", strides))
            for slot, strides in self._operands
        ]
        iteration = self._new("ow_iteration *", records[0].iteration[0])
        iteration.operand_count = len(operands)
        iteration.operands = self._new("ow_operand[]", operands)
        iteration.cost = sum(record.iteration.cost + len(record.operands) for record in records)
        iteration.temporary_bytes = max(1, self._temporary_bytes)
        return iteration


def _record(task: Task) -> Record:
    return cast(Record, task.prepared.record)


def _boundary(tasks: Sequence[Task], uses: Counter[int]) -> tuple[list[Tensor], list[Tensor]]:
    """What a group takes from other steps, and what it leaves for them."""
    made = {tensor.location: tensor for task in tasks for tensor in task.outputs}
    read = [tensor for task in tasks for tensor in task.inputs]
    inner_uses = Counter(tensor.location for tensor in read)
    taken = {
        (tensor.location, tensor.shape): tensor for tensor in read if tensor.location not in made
    }
    return [*taken.values()], [
        made[location] for location in made if uses[location] > inner_uses[location]
    ]
