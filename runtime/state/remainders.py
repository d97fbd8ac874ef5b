"""What restores have left over, for those that ask without loading `saving`."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from ..core import ExecutionEnvironment, ledger_of


class Remainders(WeakKeyDictionary[Any, Any]):
    """An environment's, by what holds the values: that EagerSession itself, or each Session."""


def waiting_names(env: ExecutionEnvironment) -> set[str]:
    return {name for each in ledger_of(env).attachment(Remainders).values() for name in each.sizes}
