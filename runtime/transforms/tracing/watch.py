"""The Python values that a trace took for granted, and whether they still hold."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from operator import is_
from typing import Any

import numpy as np

from ...core.dtypes import Array
from .values import ABSENT, ATOMS, constant, free_variable, item, result_of

Read = Callable[[Any, Any, Any], Any]  # as `getattr` with a default
Test = Callable[[Any], bool]

_PLAIN = (list, tuple, dict)  # whose subscripts run no code
_INLINE: dict[Read, str] = {
    constant: "{key}",
    free_variable: "{source}.__closure__[{key}].cell_contents",
    item: "{source}[{key}]",
    result_of: "{key}({source})",
}


class Watch:
    """Numbered values, first the roots and then each as read from an earlier one, and their tests.

    It runs at every call, so it is compiled to straight-line Python. That text holds only numbered
    names, never anything of the user's.
    """

    def __init__(self, root_count: int) -> None:
        # For each value: the statement that reads it, and then the conditions that show a change.
        self._steps = [[f"v{number} = roots[{number}]"] for number in range(root_count)]
        self._types: dict[int, type] = {}
        self._names: dict[str, Any] = {"ABSENT": ABSENT, "equals": _equals}

    def read(self, source: int, read: Read, key: object, value: object) -> None:
        """Add the next value. A number or a string must stay equal, and anything else its type."""
        number = len(self._steps)
        form = "{read}({source}, {key}, ABSENT)"
        if value is not ABSENT and (read is not item or self._types.get(source) in _PLAIN):
            form = _INLINE.get(read, form)  # if the value goes, the error shows that
        names = {"read": self._name(read), "source": f"v{source}", "key": self._name(key)}
        self._steps.append([f"v{number} = {form.format_map(names)}"])
        if isinstance(value, ATOMS):
            name = self._name(value)
            self._steps[number].append(f"v{number} is not {name} and not equals({name}, v{number})")
        elif read is not constant:
            self._types[number] = type(value)

    def require(self, number: int, test: Test) -> None:
        self._steps[number].append(f"not {self._name(test)}(v{number})")

    def require_keys(self, number: int, keys: list[object]) -> None:
        self._steps[number].append(f"[*v{number}] != {self._name(keys)}")

    def require_same(self, number: int, value: object) -> None:
        """It is held weakly if it can be, since a method's traces must not keep its object alive."""
        self._types.pop(number, None)
        try:
            same = f"{self._name(weakref.ref(value))}() or v{number} is None"  # as a dead one gives
        except TypeError:
            same = self._name(value)
        self._steps[number].append(f"v{number} is not {same}")

    def compiled(self) -> Callable[[Sequence[object]], bool]:
        """Whether all still holds, from the given roots. A read that now fails shows a change."""
        body = "".join(f"  {line}\n" for line in self._lines())
        names = dict(self._names)
        exec(
            f"def holds(roots):\n try:\n{body} except Exception:\n  return False\n return True",
            names,
        )
        holds: Callable[[Sequence[object]], bool] = names.pop("holds")
        return holds

    def _lines(self) -> Iterator[str]:
        for number, (statement, *changes) in enumerate(self._steps):
            yield statement
            if number in self._types:
                changes.insert(0, f"type(v{number}) is not {self._name(self._types[number])}")
            if changes:
                yield f"if {' or '.join(changes)}: return False"

    def _name(self, value: object) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = value
        return name


def items_test(items: Callable[[Any], Sequence[object]], container: object) -> Test:
    """Whether `items` gives of a container the numbers and strings that it gives of this one."""
    old = items(container)

    def test(container: object) -> bool:
        new = items(container)
        return len(old) == len(new) and (all(map(is_, old, new)) or all(map(_equals, old, new)))

    return test


def _equals(old: object, new: object) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, float | complex | np.inexact):
        return np.array(old).tobytes() == np.array(new).tobytes()  # for -0.0 and NaN
    return old is new or bool(old == new)


def elements_of(array: Array) -> object:
    """A copy that is equal only for the same elements."""
    return array.shape, array.dtype, array.tolist() if array.dtype.kind in "OT" else array.tobytes()
