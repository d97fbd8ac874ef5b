"""How a tensor depends on the batch, when each of several workers has a part of that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from math import nan
from typing import Any, NamedTuple

from ..core import FailedPreconditionError, Operation, Output
from ..core.dtypes import Array


class Kind(Enum):
    FIXED = auto()  # not at all
    SIZES = auto()  # integers, of which some are `Length`s
    EXAMPLES = auto()  # one process would have the workers' tensors joined along one axis
    DISTINCT = auto()  # a row for each distinct value, which other batches may have too
    PLACES = auto()  # for each example, the number of such a row
    OFFSETS = auto()  # evenly spaced positions, from 0 up to a `Length`
    TOTAL = auto()  # a sum or a mean over the examples
    OF_TOTALS = auto()  # by way of those alone
    MIXED = auto()  # in any other way, or in one that is not known


class MixingError(Exception):
    """An op is not known to keep examples apart."""


class Rows(NamedTuple):
    """The number of a feed's rows, which is known before a step begins."""

    feed: Output[Any]
    less: int = 0

    def among(self, batch: Mapping[Output[Any], Array]) -> int:
        return len(batch[self.feed]) - self.less


@dataclass(frozen=True)
class Length:
    """The size of the examples' axis."""

    source: Any  # `Rows`, the op that finds distinct values, or a part of a partition
    factor: Any = Fraction(1)  # NaN if only a run tells

    def __mul__(self, other: Any) -> Length:
        if isinstance(other, Length):
            raise MixingError
        return Length(self.source, self.factor * other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        if not isinstance(other, Length):
            return Length(self.source, self.factor / other if other else nan)
        is_known = other.source == self.source and other.factor
        ratio = self.factor / other.factor if is_known else nan
        return int(ratio) if ratio % 1 == 0 else nan


@dataclass(frozen=True, eq=False)
class Tensor:
    """What is known of an output. A size is an int, a `Length`, or NaN if it is fixed but unknown."""

    output: Output[Any]
    kind: Kind
    known_shape: tuple[Any, ...] | None
    value: Any = None  # an array: a constant, or sizes as objects. For offsets, their limit
    cause: Operation | None = None  # the op that first mixed the examples, or that made the places

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.known_shape is None:
            raise MixingError
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axis(self) -> int:
        """That of the examples. There must be just one."""
        axes = [axis for axis, size in enumerate(self.shape) if isinstance(size, Length)]
        if len(axes) != 1:
            raise MixingError
        return axes[0]

    @property
    def length(self) -> Length:
        found: Length = self.shape[self.axis]
        return found

    @property
    def sizes(self) -> list[Any]:
        """The elements of a small integer tensor."""
        if self.kind in (Kind.FIXED, Kind.SIZES) and self.value is not None:
            return list(self.value.ravel().tolist())
        if self.kind is Kind.FIXED and self.rank < 2 and all(n <= 64 for n in self.shape):
            return [nan] * (self.shape[0] if self.rank else 1)
        raise MixingError

    @property
    def integers(self) -> list[int]:
        """The same, if all are known."""
        if not all(isinstance(size, int) for size in self.sizes):
            raise MixingError
        return self.sizes

    def as_shape(self) -> Tensor:
        """A tensor that has these sizes."""
        shaped = replace(self, known_shape=tuple(self.sizes), value=None)
        if self.kind is Kind.FIXED:
            return shaped
        is_distinct = isinstance(shaped.length.source, Operation)
        return replace(shaped, kind=Kind.DISTINCT if is_distinct else Kind.EXAMPLES)


def unsplittable(reason: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"several workers cannot take this step as one process would: {reason}. Use at most one"
        " worker, or synchronous=False"
    )
