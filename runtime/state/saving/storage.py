"""Where variables' values are: in an eager environment, in a Session, or in other processes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ...core import EagerSession, FailedPreconditionError, Variable
from ...core.dtypes import Array
from ...core.eager_operation import end_lease
from ...execution import Session
from ..variables.creation import InternalVariable
from .files import Draft
from .index import Shard, read_index
from .reader import Reader
from .saveables import Saveable

Holder: TypeAlias = Session | EagerSession


class RemoteSession(Session, ABC):
    """A session whose variables are in other processes, which write and read the data files."""

    @abstractmethod
    def _write_files(self, draft: Draft, saveables: Sequence[Saveable]) -> list[Shard]: ...

    @abstractmethod
    def _read_files(self, path: Path, saveables: Sequence[Saveable], reshape: bool) -> None: ...


def memory(holder: Holder, variables: Sequence[Variable[Any]]) -> list[Array]:
    """Refused in a trace, which would save or restore once, and out of turn with its updates."""
    if isinstance(holder, Session):
        return holder._storage(variables)
    return [variable._readable_output()._live_array() for variable in variables]


def has_value(holder: Holder, variable: Variable[Any]) -> bool:
    if not isinstance(holder, Session):
        return True
    state = holder._state
    return variable.op in state.variables or variable.initializer.op in state.finished


def load(
    reader: Reader, holder: Holder, wanted: Sequence[Saveable], *, reshape: bool, is_late: bool
) -> None:
    """Set variables, once all has been checked. Late ones are new, and check only their slices."""
    if isinstance(holder, RemoteSession):
        if is_late and read_index(reader.absolute_prefix).saved_at != reader.index.saved_at:
            raise FailedPreconditionError(
                f"the checkpoint {str(reader.prefix)!r} has been replaced since it was restored"
            )
        holder._read_files(reader.absolute_prefix, wanted, reshape)
        return
    variables = [each.variable for each in wanted]
    if isinstance(holder, Session):
        arrays = list(map(holder._storage_to_restore, variables))
    else:
        arrays = (
            [v.handle._live_array() for v in variables] if is_late else memory(holder, variables)
        )
    parts = map(Saveable.part, wanted, arrays)
    transfers = [each for part in parts for each in reader.plan(part, reshape=reshape)]
    reader.verify([each.source for each in transfers] if is_late else None)
    for array in arrays:
        end_lease(array)
    reader.copy(*transfers)
    if isinstance(holder, Session):
        holder._adopt_restored(dict(zip(variables, arrays, strict=True)))


def reset(holder: Holder, variables: Sequence[InternalVariable[Any]]) -> None:
    """Give `variables` their first values again."""
    if not isinstance(holder, Session):
        for variable in variables:
            variable.reset()
    elif variables:
        holder._run_initializers([variable.initializer.op for variable in variables], {}, ())
