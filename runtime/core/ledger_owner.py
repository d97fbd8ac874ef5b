"""What users see of an environment's ledger: its collections, and that it can be closed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from reprlib import repr as brief
from typing import Any, ClassVar, Generic, Self, TypeVar

from .errors import InvalidDataTypeError
from .ledger import Ledger

Element = TypeVar("Element")
Given = TypeVar("Given", contravariant=True)


class CollectionKey(ABC, Generic[Element, Given]):
    """Names a collection, which holds each `Given` that is added as an `Element`."""

    name: str

    @abstractmethod
    def _element(self, value: Given, env: Any) -> Element:
        """What `env` holds for `value`. Refuses another kind of value, or another environment's."""


class LedgerOwner(ABC):  # noqa: B024
    """The part of `ExecutionEnvironment` that names no operation."""

    __slots__ = ("_ledger", "__dict__", "__weakref__")  # C reads the first

    _LEDGER: ClassVar[type[Ledger]] = Ledger

    def __init__(self) -> None:
        self._ledger = self._LEDGER(repr(self))

    def add_to_collection(self, key: CollectionKey[Any, Given], value: Given) -> None:
        """Append `value` to the collection, unless it is there already."""
        self._ledger.check_writable(f"a change to the collection {_name_of(key)!r}")
        self._ledger.collections.add(key.name, key._element(value, self))

    def get_collection(self, key: CollectionKey[Element, Any]) -> list[Element]:
        """A copy of the collection, in the order added."""
        self._ledger.check_open()
        return self._ledger.collections.get(_name_of(key))

    def clear_collection(self, key: CollectionKey[Any, Any]) -> None:
        self._ledger.check_writable(f"a change to the collection {_name_of(key)!r}")
        self._ledger.collections.clear(key.name)

    @property
    def collection_names(self) -> list[str]:
        """Those of the collections that are not empty. `Keys.from_name` gives their keys."""
        return self._ledger.collections.names()

    def close(self) -> None:
        """Refuse further use. Values that were computed stay readable."""
        self._ledger.is_closed = True

    def __enter__(self) -> Self:
        self._ledger.check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise InvalidDataTypeError(
            f"{self!r} cannot be pickled or copied; keep its variables with a Saver"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {id(self):#x}>"


def _name_of(key: object) -> str:
    if not isinstance(key, CollectionKey):
        raise InvalidDataTypeError(f"expected a collection key, as in Keys, but got {brief(key)}")
    return key.name
