"""Penalties on a variable's value. Each gives a scalar, or `None` for no penalty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, TypeAlias

import numpy as np

from ...core import InvalidArgumentError, Operand, Scope
from ...core.operand import build_operand
from .partitioned import PartitionedVariable

__all__ = ["L1", "L1L2", "L2", "Regularizer", "no_regularizer"]

Regularizer: TypeAlias = Callable[[Operand[Any]], Operand[Any] | None]


def sum_of_all(scope: Scope, tensor: Operand[Any]) -> Operand[Any]:
    if tensor.rank is None:
        return build_operand(scope, "Sum", build_operand(scope, "Reshape", tensor, [-1]), 0)
    return build_operand(scope, "Sum", tensor, np.arange(tensor.rank))


def no_regularizer(value: Operand[Any]) -> None:
    """Cancels a regularizer that would be inherited."""


@dataclass(frozen=True)
class L1L2:
    """`l1 * sum(abs(w)) + l2 * sum(w * w)`."""

    l1: float = 0.01
    l2: float = 0.01

    def __post_init__(self) -> None:
        if not (0 <= self.l1 < inf and 0 <= self.l2 < inf):
            raise InvalidArgumentError(f"{self}: the factors must be finite and not negative")

    def __call__(self, value: Operand[Any]) -> Operand[Any] | None:
        scope = value.env.current_scope
        if isinstance(value, PartitionedVariable):  # beside each part, with no concatenation
            terms = [t for part in value for t in self._terms(scope.colocate_with([part]), part)]
        else:
            terms = self._terms(scope, value)
        return sum(terms[1:], terms[0]) if terms else None

    def _terms(self, scope: Scope, value: Operand[Any]) -> list[Operand[Any]]:
        if value.dtype.itemsize == 2:  # a sum over a table would overflow float16
            value = build_operand(scope, "Cast", value, DstT="float32")
        return [
            sum_of_all(scope, build_operand(scope, op_type, value)) * factor
            for op_type, factor in (("Abs", self.l1), ("Square", self.l2))
            if factor
        ]


class L1(L1L2):
    def __init__(self, l1: float = 0.01) -> None:
        super().__init__(l1, 0)


class L2(L1L2):
    def __init__(self, l2: float = 0.01) -> None:
        super().__init__(0, l2)
