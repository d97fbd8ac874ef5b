"""The sizes of a step's batches as symbols, and what must hold of them for the batches to be one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..core import Dim, FailedPreconditionError, Operation, Output, ShapeMismatchError
from ..core.dtypes import Array

Batch: TypeAlias = Mapping[Output[Any], Array]


class MixingError(Exception):
    """An op is not known to keep examples apart."""


def unsplittable(reason: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"several workers cannot take this step as one process would: {reason}. Use at most one"
        " worker, or synchronous=False"
    )


class BatchSizes:
    """A *length* is a size that varies with the batch. `ranks` has that of each feed."""

    def __init__(self, ranks: Mapping[Output[Any], int], run: Container[Operation]) -> None:
        self.shapes: dict[Output[Any], tuple[Any, ...]] = {}  # of the feeds
        self._run = run
        self.lengths: set[Any] = set()  # that tensors have
        self.picked: defaultdict[object, Dim] = defaultdict(self._new_length)  # that data decides
        self.distinct: set[str] = set()  # the symbols of those that count distinct values
        self._symbols: set[str] = set()  # of the lengths
        self._fed: dict[str, tuple[Output[Any], int]] = {}  # the axis that gives each symbol
        self._equalities: dict[tuple[Any, Any, bool], Operation] = {}  # with the node for each
        declared = {feed: feed.symbolic_shape or (None,) * rank for feed, rank in ranks.items()}
        for feed, examples in _example_axes(declared).items():
            shape: list[Any] = list(declared[feed])
            for axis, size in enumerate(shape):
                if axis == examples or not isinstance(size, int):
                    shape[axis] = self._new_length() if axis == examples else Dim.unknown()
                    self._fed[shape[axis].names[0]] = feed, axis
            self.shapes[feed] = tuple(shape)

    def _new_length(self) -> Dim:
        length = Dim.unknown()
        self._symbols.update(length.names)
        return length

    def axes(self, sizes: Iterable[Any] | None) -> list[int]:
        """The positions of the lengths."""
        names = (size.names if isinstance(size, Dim) else () for size in sizes or ())
        return [axis for axis, own in enumerate(names) if not self._symbols.isdisjoint(own)]

    def axis(self, sizes: Iterable[Any] | None) -> int:
        """That of the length, of which there must be just one."""
        if len(axes := self.axes(sizes)) != 1:
            raise MixingError
        return axes[0]

    def grows_by(self, size: Dim, factor: int) -> bool:
        """Whether batches of twice the size multiply `size` by this."""
        doubled = {name: 2 * Dim(name) for name in self._symbols.intersection(size.names)}
        return bool(size.substitute(doubled) == factor * size)

    def is_fed(self, *sizes: Any) -> bool:
        """Whether these are known before a step begins."""
        return all(n in self._fed for size in sizes if isinstance(size, Dim) for n in size.names)

    def equate(self, node: Operation, first: Any, second: Any, *, meet: bool = False) -> None:
        """Have `check` see that two sizes are equal in each batch. They may `meet` on one axis."""
        if first != second and not self.is_fed(first, second):
            raise MixingError
        if first != second and node in self._run:
            self._equalities.setdefault((first, second, meet), node)

    def value(self, size: Any, batch: Batch) -> int:
        if not isinstance(size, Dim):
            return int(size)
        axes = ((name, *self._fed[name]) for name in size.names)
        return int(size.evaluate({name: batch[feed].shape[axis] for name, feed, axis in axes}))

    def check(self, batches: Sequence[Batch]) -> None:
        """Refuse batches that are not the parts of one."""
        settings = [feed for feed, shape in self.shapes.items() if not self.axes(shape)]
        for batch in batches:
            for feed in settings:
                if not _is_same(batch[feed], batches[0][feed]):
                    raise unsplittable(
                        f"{feed.op.name!r} differs between the batches of one step, but is a"
                        " setting, as is any feed that lacks the examples' axis"
                    )
            for (*sizes, meet), node in self._equalities.items():
                first, second = (self.value(size, batch) for size in sizes)
                if first != second and meet and 1 not in (first, second):
                    raise ShapeMismatchError(
                        f"{node.name!r} meets {first} examples and {second} in one batch"
                    )
                if first != second:
                    raise unsplittable(
                        f"{node.name!r} would repeat one row of a batch, or make one from parts of"
                        f" two, since it meets the sizes {first} and {second}; declare the shape"
                        " of a feed that is a setting"
                    )


def _example_axes(shapes: Mapping[Output[Any], tuple[Any, ...]]) -> dict[Output[Any], int | None]:
    """Each feed's first axis with a batch's symbol, which is that of any feed's first axis.

    Where all of those are fixed, the batch's size is that of the largest feed.
    """
    firsts = {feed: shape[0] for feed, shape in shapes.items() if shape}
    if symbols := [size for size in firsts.values() if not isinstance(size, int)]:
        found = ([n for n, size in enumerate(each) if size in symbols] for each in shapes.values())
        return {feed: min(axes, default=None) for feed, axes in zip(shapes, found, strict=True)}
    largest = [firsts[feed] for feed in sorted(firsts, key=lambda feed: -(feed.size or 0))]
    return {feed: 0 if firsts.get(feed) in largest[:1] else None for feed in shapes}


def _is_same(first: Array, second: Array) -> bool:
    return np.array_equal(first, second) or (
        first.shape == second.shape and first.tobytes() == second.tobytes()  # as NaN does
    )
