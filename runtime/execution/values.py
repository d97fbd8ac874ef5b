"""Variables' values as a checkpoint needs them, in a `Session` or an eager environment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from ..core import EagerSession, Variable
from ..core.conversion import new_storage
from ..core.dtypes import Array
from .session import Session

Holder: TypeAlias = Session | EagerSession


def is_closed(holder: Holder) -> bool:
    return holder._is_closed


def paused(holder: Holder, caller: str) -> AbstractContextManager[None]:
    """A block between steps."""
    holder._check_open()
    return holder._gate.paused(caller)


def has_value(holder: Holder, variable: Variable[Any]) -> bool:
    if not isinstance(holder, Session):
        return True
    state = holder._state
    return variable.op in state.variables or variable.initializer.op in state.finished


def memory(holder: Holder, variable: Variable[Any]) -> Array:
    """Refused in a trace, which would save or restore once, and out of turn with its updates."""
    if isinstance(holder, Session):
        return holder._state.storage(variable.op)
    return variable._readable_output()._live_array()


def memory_to_restore(holder: Holder, variable: Variable[Any], *, is_new: bool) -> Array:
    """The variable's own, or else new memory for `adopt`. No trace has used a new variable yet."""
    if isinstance(holder, Session) and variable.op not in holder._state.variables:
        return new_storage(variable.shape, variable.dtype)
    return (
        variable.handle._live_array()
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
