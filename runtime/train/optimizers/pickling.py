"""Classes that are made at run time, so that pickle cannot find them by name."""

from __future__ import annotations

import copyreg
from abc import ABCMeta
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

_Base = TypeVar("_Base")
_classes: WeakValueDictionary[str, Any] = WeakValueDictionary()


class _ByValue(ABCMeta):
    """Pickle asks about a class only if it has a metaclass of its own."""


def picklable_class(
    name: str, base: type[_Base], members: dict[str, Any], key: str | None = None
) -> type[_Base]:
    """A subclass of `base`. It is unpickled as itself where it exists, and else made again."""
    key = key or uuid4().hex
    recipe = {"_recipe": (name, base, members, key)}
    cls: type[_Base] = _classes.setdefault(key, _ByValue(name, (base,), members | recipe))
    return cls


def _reduce(cls: _ByValue) -> Any:
    recipe = vars(cls).get("_recipe")  # a user's subclass has none, and goes by its name
    return cls.__qualname__ if recipe is None else (picklable_class, recipe)


copyreg.pickle(_ByValue, _reduce)
