"""The sparse gradient that a gather gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Generic

import numpy as np

from ...core import Operand, Scope, Shape, Shaped, scope_of
from ...core.operand import Composite, T, build_operand


@dataclass(frozen=True, eq=False)
class IndexedSlices(Composite, Shaped, Generic[T]):
    """A tensor of zeros to whose row `indices[i]` the row `values[i]` is added.

    `Session.run` gives one with arrays in place of the operands.
    """

    values: Operand[T]
    indices: Operand[Any]  # a vector
    dense_shape: tuple[int, ...] | Operand[Any]  # an operand where it is not known statically
    _: KW_ONLY
    is_merged: bool = False  # a promise that no index repeats

    @property
    def dtype(self) -> np.dtype[T]:
        return self.values.dtype

    @property
    def shape(self) -> Shape:
        """What is known of the dense shape without running anything."""
        if isinstance(self.dense_shape, tuple):
            return self.dense_shape
        return None if self.values.shape is None else (None, *self.values.shape[1:])

    def to_dense(self, scope: Scope | None = None) -> Operand[T]:
        """The whole tensor, built in `scope` or else in the current scope of the operands."""
        scope = scope or scope_of(self.values, self.indices)
        if isinstance(self.dense_shape, tuple):
            rows: object = self.dense_shape[0]
        else:
            rows = build_operand(scope, "GatherV2", self.dense_shape, 0, 0)
        return build_operand(scope, "UnsortedSegmentSum", self.values, self.indices, rows)

    def _map_operands(self, function: Callable[[Any], Any]) -> IndexedSlices[T]:
        values, indices, shape = function(self.values), function(self.indices), self.dense_shape
        if isinstance(shape, Operand):
            shape = function(shape)
        if isinstance(shape, np.ndarray):
            shape = tuple(shape.tolist())
        return replace(self, values=values, indices=indices, dense_shape=shape)
