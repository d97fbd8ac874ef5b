"""The Python values that a trace took for granted, and whether they still hold."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from operator import is_
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import Array

ABSENT: Any = object()
_NOTHING = object()  # the same as no value
ATOMS = (type(None), int, float, complex, str, bytes, range, slice, Enum, np.generic, np.dtype)
CONTAINERS = (list, tuple, deque, set, frozenset, Mapping)

Read = Callable[[Any, Any, Any], Any]  # as `getattr` with a default
Test = Callable[[Any], bool]


class _Check(NamedTuple):
    """The value `read(source, key)` must be `same`, or else pass `test` if there is one."""

    source: int
    read: Read
    key: Any
    same: object
    test: Test | None


class Watch:
    """Numbered values: first the roots, then each one as read from an earlier one.

    Objects are held weakly, since a method's traces must not keep its object alive.
    """

    def __init__(self) -> None:
        self.checks: list[_Check] = []

    def holds(self, roots: Sequence[object]) -> bool:
        values = list(roots)
        try:
            for source, read, key, same, test in self.checks:
                value = read(values[source], key, ABSENT)
                if value is not same and test is not None and not test(value):
                    return False
                values.append(value)
        except Exception:  # a read that worked at the trace, so something has changed
            return False
        return True

    def add_unchecked(self, source: int, read: Read, key: object) -> None:
        self.checks.append(_Check(source, read, key, ABSENT, None))

    def add(self, source: int, read: Read, key: object, value: object, *, is_fresh: bool) -> None:
        """Require an equal number or string, the same object, or else one of the same type."""
        same = _NOTHING
        test: Test = partial(_has_type, type(value))
        if isinstance(value, ATOMS):
            same, test = value, partial(_equals, value)
        elif not (is_fresh or isinstance(value, (*CONTAINERS, np.ndarray, MethodType))):
            try:
                test = partial(_is_target, weakref.ref(value))
            except TypeError:
                same, test = value, partial(is_, value)
        self.checks.append(_Check(source, read, key, same, test))

    def add_contents(self, source: int, test: Test) -> None:
        self.checks.append(_Check(source, _itself, None, _NOTHING, test))


def _itself(value: object, _key: object, _default: object) -> object:
    return value


def constant(_source: object, value: object, _default: object) -> object:
    return value


def item(container: Any, key: object, default: object) -> object:
    if isinstance(container, Mapping):
        return container.get(key, default)  # a subscript would add to a defaultdict
    with suppress(IndexError):
        return container[key]
    return default


def items_test(items: Callable[[Any], Sequence[object]], container: object) -> Test:
    """Whether `items` gives of a container the numbers and strings that it gives of this one."""
    return partial(_has_items, items, items(container))


def elements_test(array: Array) -> Test:
    """Whether an array has the elements that this one has now."""
    return partial(_has_elements, array.copy())


def _has_items(
    items: Callable[[Any], Sequence[object]], old: Sequence[object], container: object
) -> bool:
    new = items(container)
    return len(old) == len(new) and (all(map(is_, old, new)) or all(map(_equals, old, new)))


def _has_type(kind: type, value: object) -> bool:
    return type(value) is kind


def _is_target(reference: weakref.ref[object], value: object) -> bool:
    return value is not None and reference() is value


def _equals(old: object, new: object) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, float | complex | np.inexact):
        return np.array(old).tobytes() == np.array(new).tobytes()  # for -0.0 and NaN
    return old is new or bool(old == new)


def _has_elements(old: Array, new: Array) -> bool:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    return (
        old.tobytes() == new.tobytes() if old.dtype.kind not in "OT" else np.array_equal(old, new)
    )
