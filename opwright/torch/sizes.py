"""PyTorch's symbolic sizes, in a form that shape rules written for ints can use."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

from ..generator.ir.dim import SymbolicSize


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The method, and its reflection."""
    return (
        lambda self, other: as_size(function(self.symbol, as_symbol(other))),
        lambda self, other: as_size(function(as_symbol(other), self.symbol)),
    )


def _ordering(function: Callable[[Any, Any], Any]) -> Any:
    # Rules test for what is wrong. What only a run can tell is left to the kernel's own checks.
    return lambda self, other: _holds(function(self.symbol, as_symbol(other)), otherwise=False)


def _holds(condition: Any, *, otherwise: bool) -> bool:
    """Guards the compiled code on the answer. `otherwise` is for one that depends on data."""
    from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true

    return bool((guard_or_true if otherwise else guard_or_false)(condition))


class Size(SymbolicSize):
    """Unlike a `SymInt` it is hashable, and it can be compared even if it depends on data."""

    def __init__(self, symbol: torch.SymInt) -> None:
        self.symbol = symbol

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def extreme(self, other: Any, *, greatest: bool) -> Any:
        choose: Any = torch.sym_max if greatest else torch.sym_min
        return as_size(choose(self.symbol, as_symbol(other)))

    def __neg__(self) -> Any:
        return as_size(-self.symbol)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Size):
            return False
        # Sizes up to 1 are the special cases that rules look for. Others are compared to agree.
        is_special = isinstance(other, int) and other <= 1
        condition = self.symbol == as_symbol(other)
        if not _holds(condition, otherwise=not is_special):
            return False
        torch._check(condition)
        return True

    def __hash__(self) -> int:
        return hash(self.symbol.node.hint)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """Ties the compiled code to this one value."""
        if self.symbol.node.hint is None:
            raise TypeError(f"{self} depends on data")
        return int(self.symbol)

    def __repr__(self) -> str:
        return repr(self.symbol)


def as_size(value: Any) -> Any:
    return Size(value) if isinstance(value, torch.SymInt) else value


def as_symbol(value: Any) -> Any:
    return value.symbol if isinstance(value, Size) else value
