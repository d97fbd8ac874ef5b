"""The sparse gradient that a gather gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Generic

import numpy as np

from ...core import Backward, Operand, Scope, Shape, Shaped, scope_of
from ...core.composite import Composite
from ...core.operand import T, build_operand
from ...core.shapes import Dims, SymbolicShape, is_fixed, plain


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

    @property
    def symbolic_shape(self) -> Dims | None:
        if isinstance(self.dense_shape, tuple):
            return self.dense_shape
        values = self.values.symbolic_shape if isinstance(self.values, Shaped) else self.shape
        return None if values is None else SymbolicShape((None, *values[1:]))

    def to_dense(self, scope: Scope | None = None) -> Operand[T]:
        """The whole tensor, built in `scope` or else in the current scope of the operands."""
        scope = scope or scope_of(self.values, self.indices)
        if isinstance(self.dense_shape, tuple):
            rows: object = self.dense_shape[0]
        else:
            rows = build_operand(scope, "GatherV2", self.dense_shape, 0, 0)
        return build_operand(scope, "UnsortedSegmentSum", self.values, self.indices, rows)

    def numpy(self) -> np.ndarray[Any, np.dtype[T]]:
        """The eager value of the whole tensor."""
        return self.to_dense().numpy()

    def _map_operands(self, function: Callable[[Any], Any]) -> IndexedSlices[T]:
        values, indices, shape = function(self.values), function(self.indices), self.dense_shape
        if isinstance(shape, Operand):
            shape = function(shape)
        if isinstance(shape, np.ndarray):
            shape = tuple(shape.tolist())
        return replace(self, values=values, indices=indices, dense_shape=shape)


def gathered(op: Backward, table: Operand[Any], ids: Any, grad: Any) -> IndexedSlices[Any]:
    """The gradient of `table`, given that of its rows at `ids`, which have any rank."""
    ids, grad = used_only(op, ids, grad)
    if ids.rank != 1:
        ids, row = op.builtin("Reshape", ids, [-1]), (plain(table.symbolic_shape) or (0, 0))[1:]
        sizes: Any = [-1, *row]
        if not all(row):
            count, whole = (op.builtin("Shape", each, out_type="int64") for each in (ids, table))
            sizes = op.builtin("ConcatV2", [count, op.builtin("Slice", whole, [1], [-1])], 0)
        grad = op.builtin("Reshape", grad, sizes)
    return IndexedSlices(grad, ids, dense_shape_of(op, table))


def used_only(op: Backward, ids: Any, grad: Any) -> tuple[Any, Any]:
    """Without the ids that a kernel's lookup leaves out: even zeros would move a row's momentum."""
    found = ids.as_output()
    args = found.op.op_def.outputs
    if not any(arg.mask for arg in args) or args[found.index].mask is None:
        return ids, grad
    mask = found.op.output([arg.name for arg in args].index(args[found.index].mask))
    ids, grad = (op.builtin("DynamicPartition", each, mask, 2)[1] for each in (ids, grad))
    return ids, grad


def dense_shape_of(op: Backward, tensor: Operand[Any]) -> Any:
    """A tuple, or else an operand. A variable's is always known, so a table is never read for it."""
    shape = tensor.symbolic_shape
    return shape if is_fixed(shape) else op.builtin("Shape", tensor, out_type="int64")
