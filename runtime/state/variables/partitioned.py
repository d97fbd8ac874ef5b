"""A variable that is stored as several."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from reprlib import repr as brief
from typing import Any, Literal, NoReturn

import numpy as np

from ...core import (
    ExecutionEnvironment,
    InvalidArgumentError,
    Operand,
    Output,
    PartitionInfo,
    TensorLike,
    Variable,
)
from ...core.aliases import IndexLike
from ...core.composite import Composite
from ...core.dtypes import dtype_name
from ...core.operand import T, build, build_operand
from ...core.variable import refuse_augmented


class PartitionedVariable(Operand[T], Composite):
    """Iterates over its parts. As an operand it is their concatenation, built at each use.

    Make one with `get_partitioned_variable`.
    """

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        partitions: Sequence[int],
        parts: Sequence[Variable[T]],
    ) -> None:
        self._name = name
        self._shape = shape
        self._partitions = tuple(partitions)
        self._parts = tuple(parts)
        self._axis = split_axis(partitions)

    @property
    def name(self) -> str:
        return self._name

    @property
    def env(self) -> ExecutionEnvironment:
        return self._parts[0].env

    @property
    def dtype(self) -> np.dtype[T]:
        return self._parts[0].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def symbolic_shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def partitions(self) -> tuple[int, ...]:
        """The number of parts along each axis."""
        return self._partitions

    def __iter__(self) -> Iterator[Variable[T]]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: object) -> NoReturn:
        raise InvalidArgumentError(
            f"an index into {self!r} could mean a row or a part; use gather for rows, and list()"
            " for the parts"
        )

    def as_output(self) -> Output[T]:
        return self._apply("ConcatV2", self._parts, self._axis).as_output()

    def gather(self, indices: IndexLike) -> Operand[T]:
        """The rows at `indices`, read in place. Each part's gradient is slices of its own rows."""
        self._check_split_by_rows()
        return self._apply("PartitionedGather", self._parts, indices)

    def embedding_bag(
        self,
        ids: IndexLike,
        offsets: IndexLike,
        weights: TensorLike[T] | None = None,
        *,
        mode: Literal["sum", "mean"] = "sum",
        include_last_offset: bool = False,
    ) -> Operand[T]:
        """`nn.embedding_bag`, or its weighted form, with the same bits as on the whole table."""
        self._check_split_by_rows()
        scope = self.env.current_scope
        distinct, places = build(scope, "Unique", ids).op.outputs
        inputs = (self.gather(distinct), places, offsets)
        options = {"mode": mode, "include_last_offset": include_last_offset}
        if weights is None:
            return build_operand(scope, "EmbeddingBag", *inputs, **options)
        return build_operand(scope, "WeightedEmbeddingBag", *inputs, weights, **options)

    def _check_split_by_rows(self) -> None:
        if self._axis:
            raise InvalidArgumentError(
                f"a lookup needs parts along axis 0, but {self!r} is split along axis {self._axis}"
            )

    def _map_operands(self, function: Callable[[Any], Any]) -> object:
        # Fetched part by part, it adds no node and is read last, as a variable is.
        values = [function(part) for part in self._parts]
        return np.concatenate(values, self._axis) if isinstance(values[0], np.ndarray) else self

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = refuse_augmented
    __ifloordiv__ = __imod__ = refuse_augmented

    def __repr__(self) -> str:
        return (
            f"<PartitionedVariable {self._name!r} shape={self._shape}"
            f" dtype={dtype_name(self.dtype)} partitions={self._partitions}>"
        )


def parts_of(variables: object, owner: str) -> list[Variable[Any]]:
    """The variables, with each partitioned one replaced by its parts."""
    parts: list[Variable[Any]] = []
    for variable in variables if isinstance(variables, Iterable) else [variables]:
        if isinstance(variable, Variable):
            parts.append(variable)
        elif isinstance(variable, PartitionedVariable):
            parts.extend(variable)
        else:
            raise InvalidArgumentError(f"{owner}: expected a Variable, but got {brief(variable)}")
    return parts


def split_axis(partitions: Sequence[int]) -> int:
    return next((axis for axis, count in enumerate(partitions) if count > 1), 0)


def checked_partitions(counts: Any, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """What a partitioner returned, if it splits `shape` along one axis."""
    is_list = isinstance(counts, Sequence) or getattr(counts, "ndim", 0) == 1
    if not is_list or not all(isinstance(count, int | np.integer) for count in counts):
        problem = "they must be a list of integers"
    elif not shape:
        problem = "a scalar has no axis to split"
    elif len(counts) != len(shape):
        problem = "there must be one for each axis"
    elif not all(1 <= count <= max(1, size) for count, size in zip(counts, shape, strict=True)):
        problem = "each must be from 1 to the size of its axis"
    elif sum(count > 1 for count in counts) > 1:
        problem = "only one axis may be split"
    else:
        return tuple(map(int, counts))
    raise InvalidArgumentError(
        f"variable {name!r} of shape {shape} got the partitions {brief(counts)}, but {problem}"
    )


def blocks_of(name: str, shape: tuple[int, ...], partitions: Sequence[int]) -> list[PartitionInfo]:
    """Contiguous blocks, of which the first few take one slice more."""
    axis = split_axis(partitions)
    length, longer = divmod(shape[axis], partitions[axis])
    blocks = []
    for k in range(partitions[axis]):
        offsets, sizes = [0] * len(shape), list(shape)
        offsets[axis], sizes[axis] = k * length + min(k, longer), length + (k < longer)
        blocks.append(PartitionInfo(name, shape, tuple(offsets), tuple(sizes)))
    return blocks
