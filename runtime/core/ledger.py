"""What an environment keeps account of. The runtime's layers use this, and users do not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from .collection import Collections
from .errors import FailedPreconditionError
from .journal import Journal
from .locks import new_lock
from .names import NameTable
from .steps import StepGate

_State = TypeVar("_State")
_Ledger = TypeVar("_Ledger", bound="Ledger", covariant=True)


class Ledger:
    """That of an eager session. A graph's has more."""

    __slots__ = ("is_closed", "gate", "__dict__")  # C reads the first two

    def __init__(self, owner: str) -> None:
        self.owner = owner  # for messages
        self.is_closed = False
        self.lock = new_lock()  # excludes other builders
        self.gate = StepGate()
        self.journal = Journal()
        self.names = NameTable(self.journal)
        self.collections = Collections(self.journal)
        self.variables: WeakValueDictionary[str, Any] = WeakValueDictionary()  # by name
        self.cached_reads: dict[object, Any] = {}  # on their caching devices, by variable's handle
        self._attached: dict[Callable[[], Any], Any] = {}

    def check_open(self) -> None:
        if self.is_closed:
            raise FailedPreconditionError(f"{self.owner} is closed")

    def check_writable(self, addition: str) -> None:
        self.check_open()

    def is_name_free(self, name: str) -> bool:
        """Whether a new variable can have exactly this name. A sub scope is no obstacle."""
        return name not in self.variables

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """A block that excludes other builders, and whose changes are undone if it fails."""
        with self.lock, self.journal.transaction():
            yield

    def step(self, *, is_locked: bool = False) -> AbstractContextManager[object]:
        """A block whose updates a save sees all or none of. Locked ones take turns."""
        return self.gate.locked_step() if is_locked else self.gate.step()

    def attachment(self, factory: Callable[[], _State]) -> _State:
        """The environment's one result of `factory`, for the layers above to keep state in."""
        if factory not in self._attached:
            self._attached.setdefault(factory, factory())
            self.journal.on_failure(self._attached.pop, factory)
        state: _State = self._attached[factory]
        return state


class _Keeper(Protocol[_Ledger]):
    @property
    def _ledger(self) -> _Ledger: ...


def ledger_of(env: _Keeper[_Ledger]) -> _Ledger:
    return env._ledger
