"""Runs a schedule, one node at a time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .adoption import adopted
from .calls import run_op
from .conversion import new_storage
from .dtypes import Array
from .errors import FailedPreconditionError, OpwrightError
from .intrinsics import variable_shape
from .op_def import Kernel
from .operation import Operation, map_tensors
from .schedule import Schedule, Source, Step


def run_schedule(
    schedule: Schedule,
    feeds: Sequence[Array],
    variables: dict[Operation, Array],
    finished: set[Operation],
) -> list[Array]:
    """Return the fetched values. The initializers that ran are added to `finished`."""
    slots: list[Any] = [*feeds, *[None] * (schedule.slot_count - len(feeds))]
    for step in schedule.steps:
        try:
            _run_step(step, slots, variables)
        except OpwrightError as error:
            error.args = (f"{error} (at node {step.node.name!r})",)
            raise
        except Exception as error:
            error.add_note(f"at node {step.node.name!r}")
            raise
        if step.node._scope.is_init:
            finished.add(step.node)
    results = [(_load(source, slots, variables), copy) for source, copy in schedule.results]
    return [array.copy() if copy else array for array, copy in results]


def _run_step(step: Step, slots: list[Any], variables: dict[Operation, Array]) -> None:
    outputs: tuple[Array, ...] = ()
    match step.kind:
        case None if _adopts_value(step, slots, variables):
            pass
        case None:
            outputs = _run_body(step, slots, variables)
        case "constant":
            outputs = (step.node._attrs["value"],)
        case "read":
            outputs = (_load(step.inputs[0], slots, variables),)
        case "is_initialized":
            outputs = (np.array(step.inputs[0] in variables),)
    for index, slot, copy in step.stores:
        slots[slot] = outputs[index].copy() if copy else outputs[index]
    for slot in step.frees:
        slots[slot] = None


def _adopts_value(step: Step, slots: list[Any], variables: dict[Operation, Array]) -> bool:
    """Carry out a variable's first assignment by taking over the value, if nothing else has it."""
    op_def = step.node._op_def
    if op_def.name != "AssignVariableOp" or not op_def.pack.is_builtin:
        return False
    handle, slot = step.inputs
    assert isinstance(handle, Operation) and isinstance(slot, int)
    if handle in variables or slot not in step.frees or slots[slot].shape != handle.attrs["shape"]:
        return False
    storage = adopted(slots, slot)
    return storage is not None and variables.setdefault(handle, storage) is storage


def _run_body(step: Step, slots: list[Any], variables: dict[Operation, Array]) -> tuple[Array, ...]:
    fresh = _storage_to_fill(step, variables)
    visible = ChainMap(fresh, variables) if fresh else variables
    inputs = map_tensors(lambda source: _load(source, slots, visible), step.inputs)
    outputs = run_op(step.node._op_def, inputs, step.node._attrs)
    for handle, storage in fresh.items():
        variables.setdefault(handle, storage)
    return outputs


def _storage_to_fill(step: Step, variables: dict[Operation, Array]) -> dict[Operation, Array]:
    """New memory for the uninitialised variables that this step writes whole and never reads."""
    op_def = step.node._op_def
    kernel = op_def.body
    if not isinstance(kernel, Kernel) or not kernel.overwrites or kernel.indices is not None:
        return {}
    return {
        source: new_storage(variable_shape(source.attrs), source.attrs["dtype"])
        for arg, source in zip(op_def.inputs, step.inputs, strict=True)
        if arg.name in kernel.overwrites
        and isinstance(source, Operation)
        and source not in variables
        and step.inputs.count(source) == 1
    }


def _load(source: Source | Any, slots: list[Any], variables: Mapping[Operation, Array]) -> Array:
    if isinstance(source, int):
        array: Array = slots[source]
        return array
    return stored(source, variables)


def stored(handle: Operation, variables: Mapping[Operation, Array]) -> Array:
    """The memory of a variable, which must be initialised."""
    if handle not in variables:
        raise FailedPreconditionError(
            f"variable {handle.name!r} is not initialised; run its initializer first"
        )
    return variables[handle]
