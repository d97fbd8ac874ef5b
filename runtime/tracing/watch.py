"""The Python values that a trace took for granted, and whether they still hold."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from ..core.dtypes import Array

ABSENT: Any = object()

Read = Callable[[Any, Any, Any], Any]  # as `getattr` with a default
Test = Callable[[Any], bool]


class Watch:
    """Numbered values, first the roots and then each as read from an earlier one, and their tests.

    It runs at every call, so it is compiled to straight-line Python. That text holds only numbered
    names, never anything of the user's.
    """

    def __init__(self, root_count: int) -> None:
        self._lines = [f"v{number} = roots[{number}]" for number in range(root_count)]
        self._names: dict[str, Any] = {"ABSENT": ABSENT, "equals": _equals}

    def read(self, number: int, source: int, read: Read, key: object) -> None:
        self._lines.append(f"v{number} = {self._name(read)}(v{source}, {self._name(key)}, ABSENT)")

    def require(self, number: int, test: Test) -> None:
        self._fail_if(f"not {self._name(test)}(v{number})")

    def require_type(self, number: int, kind: type) -> None:
        self._fail_if(f"type(v{number}) is not {self._name(kind)}")

    def require_equal(self, number: int, atom: object) -> None:
        name = self._name(atom)
        self._fail_if(f"v{number} is not {name} and not equals({name}, v{number})")

    def require_same(self, number: int, value: object) -> None:
        """It is held weakly if it can be, since a method's traces must not keep its object alive."""
        try:
            self._fail_if(f"v{number} is not {self._name(weakref.ref(value))}()")
        except TypeError:
            self._fail_if(f"v{number} is not {self._name(value)}")

    def compiled(self) -> Callable[[Sequence[object]], bool]:
        """Whether all still holds, from the given roots. A read that now fails shows a change."""
        body = "".join(f"  {line}\n" for line in self._lines)
        names = dict(self._names)
        exec(
            f"def holds(roots):\n try:\n{body} except Exception:\n  return False\n return True",
            names,
        )
        holds: Callable[[Sequence[object]], bool] = names.pop("holds")
        return holds

    def _fail_if(self, condition: str) -> None:
        self._lines.append(f"if {condition}: return False")

    def _name(self, value: object) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = value
        return name


def items_test(items: Callable[[Any], Sequence[object]], container: object) -> Test:
    """Whether `items` gives of a container the numbers and strings that it gives of this one."""
    return partial(_has_items, items, items(container))


def elements_test(array: Array) -> Test:
    """Whether an array has the elements that this one has now."""
    return partial(_has_elements, _elements(array))


def _has_items(
    items: Callable[[Any], Sequence[object]], old: Sequence[object], container: object
) -> bool:
    new = items(container)
    return len(old) == len(new) and (all(map(is_, old, new)) or all(map(_equals, old, new)))


def _equals(old: object, new: object) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, float | complex | np.inexact):
        return np.array(old).tobytes() == np.array(new).tobytes()  # for -0.0 and NaN
    return old is new or bool(old == new)


def _elements(array: Array) -> object:
    return array.shape, array.dtype, array.tolist() if array.dtype.kind in "OT" else array.tobytes()


def _has_elements(old: object, array: Array) -> bool:
    return old == _elements(array)
