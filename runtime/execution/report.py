"""A plan in words, and where its time goes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...generator.ir.dim import Dim
from ..core.dtypes import Array
from ..core.shapes import Dims, describe_tensor
from .prepare import Tensor
from .specialize import PlanStep, Task
from .table import Table


def describe(table: Table) -> str:
    """The steps, with the memory of each result, and then the nodes that need no step."""
    specialization, memory = table.specialization, table.memory
    groups = sum(len(step.tasks) > 1 for step in table.steps)
    lines = [
        f"steps: {len(table.steps)} ({groups} fused, {table.python_steps} in Python)",
        f"arena: {sum(memory.sizes):,} bytes in {len(memory.sizes)} buffers",
        *_columns([("step", "runs in", "op", "node", "results"), *_step_rows(table)]),
    ]
    shared = [f"{node.name} = {twin.name}" for node, twin in specialization.program.shared]
    for title, names in [
        ("folded", [node.name for node in specialization.folded]),
        ("shared", shared),
        ("views", [node.name for node in specialization.views]),
    ]:
        if names:
            lines.append(f"{title}: {', '.join(names)}")
    return "\n".join(lines)


def _step_rows(table: Table) -> Iterator[tuple[str, ...]]:
    for position, step in enumerate(table.steps):
        lead = (str(position), _executor(step))
        for task in step.tasks:
            node = task.instruction.node
            results = [_result(table, x, _shape(task, at)) for at, x in enumerate(task.outputs)]
            yield (*lead, task.type, node.name, ", ".join(results))
            lead = ("", "")


def _executor(step: PlanStep) -> str:
    if step.native is None:
        return "Python"
    is_fused = len(step.tasks) > 1
    how = ", compiled" if is_fused and step.native.group.entry else ", fused" * is_fused
    return "C" + how + ", any length" * step.is_resizable


def _shape(task: Task, index: int) -> Dims | None:
    """With the graph's names for the sizes that have them."""
    shape = task.outputs[index].shape
    declared = (
        None if task.instruction.is_copy else task.instruction.node.output(index).symbolic_shape
    )
    if shape is None or declared is None or len(shape) != len(declared) or shape == (0,):
        return shape
    pairs = zip(shape, declared, strict=True)
    return tuple(dim if isinstance(dim, Dim) and dim.is_named else size for size, dim in pairs)


def _result(table: Table, tensor: Tensor, shape: Dims | None) -> str:
    memory, variable = table.memory, table.specialization.program.variable_at(tensor.location)
    if variable is not None:
        place = f"variable {variable.name}"
    elif tensor.location in memory.buffers:
        place = f"buffer {memory.buffers[tensor.location]}"
    else:
        place = "its own array" if tensor.location in memory.last_use else "the cache"
    return f"{describe_tensor(tensor.dtype, shape)} in {place}"


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


class Timing(NamedTuple):
    """One step of a profile. A fused group is one step."""

    name: str
    type: str
    microseconds: float  # the median over the runs


class Profile:
    """The time of each step in some runs. Print it for a table, slowest first."""

    def __init__(self) -> None:
        self._runs: list[tuple[Table, Array]] = []

    def _start_run(self, table: Table) -> Array:
        self._runs.append((table, times := np.zeros((len(table.steps), 2), np.int64)))
        return times

    def _events(self) -> Iterator[tuple[PlanStep, int, int]]:
        for table, times in self._runs:
            for step, (start, end) in zip(table.steps, times.tolist(), strict=True):
                yield step, start, end

    @property
    def timings(self) -> list[Timing]:
        """In the order of execution."""
        samples: dict[tuple[str, str], list[int]] = {}
        for step, start, end in self._events():
            samples.setdefault((step.name, step.type), []).append(end - start)
        return [Timing(*key, float(np.median(spans)) / 1000) for key, spans in samples.items()]

    def chrome_trace(self) -> dict[str, Any]:
        """Every step of every run, as the JSON object that Perfetto and chrome://tracing open."""
        events = list(self._events())
        return {
            "traceEvents": [
                {
                    "name": step.type,
                    "ph": "X",
                    "ts": (start - events[0][1]) / 1000,
                    "dur": (end - start) / 1000,
                    "pid": 0,
                    "tid": 0,
                    "args": {"nodes": [task.instruction.node.name for task in step.tasks]},
                }
                for step, start, end in events
            ]
        }

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(self.chrome_trace(), file)

    def __str__(self) -> str:
        timings = sorted(self.timings, key=lambda timing: -timing.microseconds)
        total = sum(timing.microseconds for timing in timings)
        rows = [
            (f"{time:10.1f}", f"{time / (total or 1):6.1%}", op_type, name)
            for name, op_type, time in timings
        ]
        heading = (f"{'us':>10}", f"{'share':>6}", "op", "node")
        return "\n".join(_columns([heading, *rows, (f"{total:10.1f}", "", "total", "")]))
