"""The unit that a run executes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .prepare import Tensor
from .specialize import Task


class PlanStep(NamedTuple):
    """One task, or a fused group of them. Python runs `tasks` one by one wherever C cannot."""

    tasks: Sequence[Task]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    native: Any = None  # has an `ow_call` as `call`, with a slot for each input and output

    @property
    def is_resizable(self) -> bool:
        return any(x.length is not None or x.sizes is not None for x in self.inputs)

    @property
    def name(self) -> str:
        first, last = self.tasks[0].instruction.node, self.tasks[-1].instruction.node
        return first.name if first is last else f"{first.name} .. {last.name}"

    @property
    def type(self) -> str:
        return "+".join(task.type for task in self.tasks)


def step_of(task: Task) -> PlanStep:
    return PlanStep((task,), task.inputs, task.outputs, task.prepared.record)
