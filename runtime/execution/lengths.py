"""Lets a pack's shape function, which is written for ints, compute with lengths that change."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ...generator.ir.dim import Dim, assume

TYPICAL_LENGTH = 2**20  # also what a record holds where C will put a length


def _arithmetic(function: Callable[[Any, Any], Any]) -> Any:
    """The method, and its reflection."""

    def apply(a: Any, b: Any) -> Any:
        return as_length(function(_operand(a), _operand(b)))

    return apply, lambda b, a: apply(a, b)


def _comparison(function: Callable[[int, int], bool]) -> Any:
    def compare(a: Any, b: Any) -> Any:
        if b is None:
            return NotImplemented
        if not isinstance(gap := a.dim - _operand(b), Dim):
            return function(gap, 0)
        typical = gap.evaluate(dict.fromkeys(gap.names, TYPICAL_LENGTH))
        assume(-gap if typical > 0 else gap, 0, "negative" if typical else "zero")
        return function(typical, 0)

    return compare


class _Length:
    """It compares as a typical length does, and leaves a guard. Other uses raise `TypeError`."""

    def __init__(self, dim: Dim) -> None:
        self.dim = dim

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __lt__, __le__, __eq__ = map(_comparison, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__ = map(_comparison, (operator.gt, operator.ge))

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return self != 0


def as_length(size: Any) -> Any:
    return _Length(size) if type(size) is Dim else size


def as_dim(size: Any) -> Any:
    return size.dim if type(size) is _Length else size


def _operand(size: Any) -> Any:
    return size.dim if type(size) is _Length else operator.index(size)
