"""Variables' values as a checkpoint needs them, in a `Session` or an eager environment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from ..core import EagerSession, ExecutionEnvironment, Graph, Operation, Output, Variable, ledger_of
from ..core.conversion import new_storage
from ..core.dtypes import Array
from ..core.operand import live_array, readable
from .session import Session

Holder: TypeAlias = Session | EagerSession


def is_closed(holder: Holder) -> bool:
    return holder._is_closed if isinstance(holder, Session) else ledger_of(holder).is_closed


def paused(holder: Holder, caller: str) -> AbstractContextManager[None]:
    """A block between steps."""
    if isinstance(holder, Session):
        holder._check_open()
        return holder._gate.paused(caller)
    ledger_of(holder).check_open()
    return ledger_of(holder).gate.paused(caller)


def session_over(
    graph: Graph, env: ExecutionEnvironment, references: Mapping[Operation, Output[Any]]
) -> Session:
    """One in which each of these handles is a variable of the eager `env`, whose steps it takes."""
    session = Session(graph)
    session._gate = ledger_of(env).gate
    for handle, reference in references.items():
        session._adopt(handle, live_array(reference))
    return session


def has_value(holder: Holder, variable: Variable[Any]) -> bool:
    if not isinstance(holder, Session):
        return True
    state = holder._state
    return variable.op in state.variables or variable.initializer.op in state.finished


def memory(holder: Holder, variable: Variable[Any]) -> Array:
    """Refused in a trace, which would save or restore once, and out of turn with its updates."""
    if isinstance(holder, Session):
        return holder._state.storage(variable.op)
    return live_array(readable(variable))


def memory_to_restore(holder: Holder, variable: Variable[Any], *, is_new: bool) -> Array:
    """The variable's own, or else new memory for `adopt`. No trace has used a new variable yet."""
    if isinstance(holder, Session) and variable.op not in holder._state.variables:
        return new_storage(variable.shape, variable.dtype)
    return (
        live_array(variable.handle)
        if is_new and holder is variable.env
        else memory(holder, variable)
    )


def adopt(session: Session, arrays: Mapping[Variable[Any], Array]) -> None:
    """Make these the variables' memory, in place of what their initializers would give."""
    with session._init_lock:
        session._state.variables.update((variable.op, array) for variable, array in arrays.items())
        session._skip_initializers(arrays)


def initialize_again(session: Session, variables: Iterable[Variable[Any]]) -> None:
    session._run_initializers([variable.initializer.op for variable in variables], {}, ())
