"""The unit that a run executes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .binding import Call
from .prepare import Tensor


class Step(NamedTuple):
    """One call, or a fused group of them. Python runs `calls` one by one wherever C cannot."""

    calls: Sequence[Call]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    native: Any = None  # has an `ow_call` as `call`, with a slot for each input and output

    @property
    def is_resizable(self) -> bool:
        return any(x.length is not None or x.sizes is not None for x in self.inputs)

    @property
    def name(self) -> str:
        first, last = self.calls[0].instruction.node, self.calls[-1].instruction.node
        return first.name if first is last else f"{first.name} .. {last.name}"

    @property
    def type(self) -> str:
        return "+".join(call.type for call in self.calls)


def step_of(call: Call) -> Step:
    return Step((call,), call.inputs, call.outputs, call.prepared.record)
