"""Adds up the gradients that reach one tensor."""

from __future__ import annotations

from enum import Enum
from typing import Any, TypeAlias

from ...core import Operand, Scope
from ...core.dtypes import DType
from ...core.operand import build_operand
from .casts import cast, widened
from .slices import IndexedSlices

Gradient: TypeAlias = Operand[Any] | IndexedSlices[Any]


class Aggregation(Enum):
    """How the dense gradients of a tensor that is used several times are added."""

    ADD = "add"  # one n-ary sum
    ACCUMULATE = "accumulate"  # a running sum, which frees each term early


class GradientSum:
    """The terms of one tensor's gradient. The total is sparse if all of them are.

    Those of a 16-bit tensor are added in float32.
    """

    def __init__(self, dtype: DType, aggregation: Aggregation) -> None:
        self._dtype = dtype
        self._accumulates = aggregation is Aggregation.ACCUMULATE
        self._dense: list[Operand[Any]] = []
        self._sparse: list[IndexedSlices[Any]] = []

    @property
    def is_mixed(self) -> bool:
        return bool(self._dense and self._sparse)

    def add(self, scope: Scope, term: Gradient) -> None:
        if isinstance(term, IndexedSlices):
            self._sparse.append(term)
        elif self._dense and self._accumulates:
            pair = self._dense[0], term
            self._dense = [build_operand(scope, "AddV2", *(widened(scope, x) for x in pair))]
        else:
            self._dense.append(term)

    def total(self, scope: Scope) -> Gradient:
        if self._sparse:
            slices = concatenated(scope, self._sparse)
            if not self._dense:
                return slices
            self.add(scope, slices.to_dense(scope))
        terms = _alike(scope, self._dense)
        total: Gradient = cast(
            scope, terms[0] if len(terms) == 1 else build_operand(scope, "AddN", terms), self._dtype
        )
        return total


def _alike(scope: Scope, terms: list[Operand[Any]]) -> list[Operand[Any]]:
    differ = len(terms) > 1 and len({term.dtype for term in terms}) > 1
    return [widened(scope, term) for term in terms] if differ else terms


def concatenated(scope: Scope, terms: list[IndexedSlices[Any]]) -> IndexedSlices[Any]:
    if len(terms) == 1:
        return terms[0]
    indices = [term.indices for term in terms]
    if len({each.dtype for each in indices}) > 1:
        indices = [build_operand(scope, "Cast", each, DstT="int64") for each in indices]
    return IndexedSlices(
        build_operand(scope, "ConcatV2", _alike(scope, [term.values for term in terms]), 0),
        build_operand(scope, "ConcatV2", indices, 0),
        terms[0].dense_shape,
    )
