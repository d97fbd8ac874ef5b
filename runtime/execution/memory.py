"""Decides how long each location lives, and which locations share a buffer of the arena."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod

from ..core.conversion import CACHE_LINE
from ..core.op_def import CBody
from ..core.shapes import is_fixed
from .prepare import Tensor
from .specialize import PlanStep


class Memory:
    """The arena holds the tensors of fixed size that only C sees, after `reserved` bytes.

    Any other gets a buffer from its step, which Python can then keep as an array.
    """

    def __init__(self, steps: Sequence[PlanStep], results: Iterable[Tensor], reserved: int) -> None:
        self.last_use = {  # the position of a step, by location
            tensor.location: position
            for position, step in enumerate(steps)
            for tensor in (*step.inputs, *step.outputs)
        }
        fetched = {tensor.location: len(steps) for tensor in results}
        self.last_use |= fetched
        exposed = {
            t.location for step in steps if not step.native for t in step.inputs
        } | fetched.keys()

        self.buffers: dict[int, int] = {}  # by location
        self.sizes: list[int] = []  # by buffer
        self._free: list[tuple[int, int]] = []  # sizes and buffers, in order
        for position, step in enumerate(steps):
            if _has_fixed_outputs(step):
                for tensor in step.outputs:
                    if tensor.location not in exposed and is_fixed(tensor.shape):
                        size = prod(tensor.shape or ()) * tensor.dtype.itemsize
                        self.buffers[tensor.location] = self._take(_whole_lines(size))
            for location in self.ending_at(position, step):
                if (buffer := self.buffers.get(location)) is not None:
                    insort(self._free, (self.sizes[buffer], buffer))
        *self.offsets, self.arena_bytes = accumulate(self.sizes, initial=_whole_lines(reserved))

    def ending_at(self, position: int, step: PlanStep) -> set[int]:
        """The locations of a step that no later one needs."""
        return {
            t.location
            for t in (*step.inputs, *step.outputs)
            if self.last_use[t.location] == position
        }

    def _take(self, size: int) -> int:
        """The smallest free buffer that is large enough, or else the largest, which grows."""
        if not self._free:
            self.sizes.append(size)
            return len(self.sizes) - 1
        index = min(bisect_left(self._free, (size, 0)), len(self._free) - 1)
        _, buffer = self._free.pop(index)
        self.sizes[buffer] = max(size, self.sizes[buffer])
        return buffer


def _has_fixed_outputs(step: PlanStep) -> bool:
    """Whether C writes the outputs to memory that it is given."""
    op_def = step.tasks[0].instruction.op.op_def
    allocates = isinstance(op_def.body, CBody) and bool(op_def.body.allocates)
    return step.native is not None and not allocates and not op_def.is_update


def _whole_lines(size: int) -> int:
    return -(-size // CACHE_LINE) * CACHE_LINE
