"""Sizes that a trace leaves unknown by its own choice, which the traced Python must not rely on.

Shown as `None`, one would make `x.shape[0] == 5` quietly false. So `shape` shows an object that
refuses every use. Code that can do without sizes, as gradients do, reads `symbolic_shape`.
"""

from __future__ import annotations

from typing import Any, NoReturn

from ...core import Dim
from ...core.shape_rules import SymbolicShape


class Guess:
    """That the Python needs none of the sizes that vary."""

    def __init__(self) -> None:
        self.is_shown = False  # the Python has seen one, and may have failed for that reason
        self.is_wrong = False  # it has tried to use one, even if it then caught the error

    def shown(self, shape: Any) -> Any:
        if isinstance(shape, SymbolicShape):
            shape = _GuessedShape(shape)
            shape.guess = self
        self.is_shown |= shape is None
        return shape


class _GuessedShape(SymbolicShape):
    guess: Guess

    @property
    def plain(self) -> tuple[Any, ...]:
        self.guess.is_shown = True
        return tuple(_GuessedSize(self.guess) if type(size) is Dim else size for size in self)


class _GuessedSize:
    def __init__(self, guess: Guess) -> None:
        self._guess = guess

    def _refuse(self, *_: object) -> NoReturn:
        self._guess.is_wrong = True
        raise TypeError("this size differs from call to call")

    __eq__ = __ne__ = __bool__ = __hash__ = __repr__ = __index__ = _refuse
