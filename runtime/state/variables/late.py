"""What a restore leaves for variables that are made after it. `saving.late` supplies it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from ...core import ExecutionEnvironment, Variable


class Waiting(Protocol):
    """The entries of a checkpoint that no variable has taken yet."""

    @property
    def names(self) -> Iterable[str]: ...

    def fill(self, holder: Any, variable: Variable[Any]) -> None:
        """Give a new variable its entry, which goes on waiting until the variable is listed."""


class Restores(WeakKeyDictionary[Any, Waiting]):
    """An environment's, by what holds the values: that EagerSession itself, or each Session."""


def waiting_names(env: ExecutionEnvironment) -> set[str]:
    return {name for waiting in env._attachment(Restores).values() for name in waiting.names}


def fill_from_restores(variable: Variable[Any]) -> None:
    for holder, waiting in list(variable.env._attachment(Restores).items()):
        waiting.fill(holder, variable)
