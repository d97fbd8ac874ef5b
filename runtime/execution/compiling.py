"""Decides when a fused group has run enough to be worth compiling, and swaps the result in."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from time import monotonic
from typing import Any

from ..core.calls.fused import FusedOp
from ..core.dtypes import dtype_name
from ..core.locks import new_lock
from ..core.op_def import RowKernel
from .specialize import PlanStep

Compile = Callable[[tuple[FusedOp, ...]], Generator[None, None, Any]]

WORK_BEFORE_COMPILING = 2**29  # additions: a few milliseconds
# One loop saves each op's loads and stores. Beside dearer ops that is nothing, and compiles slowly.
_MOST_COST_PER_OP = 16
_SECONDS_PER_RUN = 0.05  # after which the rest of the work is left for the next run


class Compiling:
    """Looks at a table's groups before the 2nd, 4th, 8th run and so on, and while any is waiting."""

    def __init__(self, steps: Iterable[PlanStep], compile: Compile | None) -> None:
        self._waiting = [step for step in steps if len(step.tasks) > 1 and _is_cheap(step)]
        self._compile = compile
        self._lock = new_lock()
        self._runs, self._next_look = 0, 2
        self._work: Iterator[None] | None = None

    def before_run(self) -> None:
        self._runs += 1
        if self._runs >= self._next_look and self._lock.acquire(blocking=False):
            try:
                self._look()
            finally:
                self._lock.release()

    def _look(self) -> None:
        deadline = monotonic() + _SECONDS_PER_RUN
        # Held only here while it runs, so that a forked child starts afresh.
        work, self._work = self._work or self._compile_ready(), None
        for _ in work:
            if monotonic() > deadline:
                self._work = work
                return
        self._next_look = 2 * self._runs

    def _compile_ready(self) -> Iterator[None]:
        for step in self._waiting:
            if self._compile and step.native.group.work >= WORK_BEFORE_COMPILING:
                yield
                if entry := (yield from self._compile(tuple(_ops_of(step)))):
                    step.native.group.entry = entry
                self._waiting = [each for each in self._waiting if each is not step]


def _is_cheap(step: PlanStep) -> bool:
    bodies = (task.instruction.op.op_def.body for task in step.tasks)
    cost = sum(body.cost for body in bodies if isinstance(body, RowKernel))
    return cost <= _MOST_COST_PER_OP * len(step.tasks)


def _ops_of(step: PlanStep) -> Iterator[FusedOp]:
    for number, task in enumerate(step.tasks):
        op, member = task.instruction.op, step.native.group.members[number]
        kinds, ports = op.op_def.attrs, member.ports[0 : member.port_count]
        yield FusedOp(
            op.op_def,
            tuple((a.name, dtype_name(op.attrs[a.name])) for a in kinds if a.kind == "type"),
            tuple((a.name, op.attrs[a.name]) for a in kinds if a.kind == "bool"),
            tuple(port.operand if port.operand >= 0 else (port.offset,) for port in ports),
        )
