"""Sizes that a trace leaves unknown by its own choice, which the traced Python must not rely on.

Shown as `None` or as a symbol, one would make `x.shape[0] == 5` quietly false. So it is shown as
a symbol that refuses every use. Code that can do without sizes, as gradients do, makes it `plain`.
"""

from __future__ import annotations

from typing import Any, NoReturn

from ...core import Dim
from ...core.shapes import is_fixed


class Guess:
    """That the Python needs none of the sizes that vary."""

    def __init__(self) -> None:
        self.is_shown = False  # the Python may have seen one, and failed for that reason
        self.is_wrong = False  # it has tried to use one, even if it then caught the error

    def shown(self, shape: Any) -> Any:
        self.is_shown |= not is_fixed(shape)
        return shape and tuple([_GuessedSize(self) if type(n) is Dim else n for n in shape])


class _GuessedSize(Dim):
    """It lacks the attributes of a `Dim`, so its arithmetic and comparisons are refused too."""

    is_named = False

    def __init__(self, guess: Guess) -> None:
        self._guess = guess

    def _refuse(self, *_: object) -> NoReturn:
        self._guess.is_wrong = True
        raise TypeError("this size differs from call to call")

    __eq__ = __ne__ = __bool__ = __hash__ = __repr__ = __str__ = __index__ = __getattr__ = _refuse
    __class__: Any = property(_refuse)  # which `isinstance(size, int)` asks for
