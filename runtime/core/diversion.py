"""Where the eager calls of this thread or task go, if they do not simply run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from .op_def import OpDef
from .operand import ExecutionEnvironment, Op, Operation, Output, Scope
from .steps import LOCKED_STEPS

# The variable scopes that have been entered, each with its environment. They mean nothing here,
# but a trace holds only under one that equals its own.
variable_scopes: ContextVar[tuple[tuple[ExecutionEnvironment, Any], ...]] = ContextVar(
    "variable_scopes", default=()
)


def innermost_variable_scope(env: ExecutionEnvironment) -> Any:
    return next((scope for owner, scope in reversed(variable_scopes.get()) if owner is env), None)


class Tracer(Protocol):
    """Takes the calls that every `EagerSession` would have run."""

    def apply(
        self, scope: Scope, op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Operation:
        """Carry out `Scope.apply`."""

    def check_read(self, reference: Output[Any]) -> None:
        """Raise, unless Python may read this variable now."""

    def lock_runs_of(self, op: Op) -> None:
        """Make each call of the traced function a locked step."""

    def always_run(self, operation: Operation) -> None:
        """Run it at each call, even if no result needs its outputs."""

    def note_collection(self, env: ExecutionEnvironment, name: str) -> None:
        """Hear that the function reads a collection."""


class _EverySession(tuple[Any, ...]):
    """A tracer records them all, so an ordinary call has one question to ask and not two."""

    def __contains__(self, session: object) -> bool:
        return True


recording: ContextVar[tuple[object, ...]] = ContextVar("recording", default=())
active_tracer: ContextVar[Tracer | None] = ContextVar("active_tracer", default=None)


def lock_runs_of(op: Op) -> None:
    """Make each later run, or call of a traced function, that executes `op` a locked step."""
    if op.env.is_graph:
        op.env._ledger.collections.add(LOCKED_STEPS, op.op)
    elif (tracer := active_tracer.get()) is not None:
        tracer.lock_runs_of(op)


@contextmanager
def diverted_to(tracer: Tracer | None) -> Iterator[None]:
    """Send eager calls to `tracer`. With None they run, unrecorded."""
    recording_token = recording.set(() if tracer is None else _EverySession([tracer]))
    tracer_token = active_tracer.set(tracer)
    try:
        yield
    finally:
        active_tracer.reset(tracer_token)
        recording.reset(recording_token)
