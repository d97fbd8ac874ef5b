"""What the shape functions of the built-in ops share. Their caller names the op in an error.

A size that only a run tells is a `Dim`. Comparisons with one are false unless they always hold,
so a check tests for what is wrong, and leaves the rest to the run.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from math import prod
from typing import Any, TypeAlias

from ..runtime.core import Dim, InvalidArgumentError, ShapeMismatchError, TensorInfo
from ..runtime.core.shapes import (
    MAX_RANK,
    Dims,
    differ,
    is_compatible,
    symbolic,
    unify,
    with_symbols,
    wrong_shape,
)

Shape: TypeAlias = Dims | None  # None: even the rank is unknown


def unknown(count: int) -> Dims:
    return tuple(Dim.unknown() for _ in range(count))


def has_symbols(values: Dims) -> bool:
    return Dim in map(type, values)


def integers(name: str, given: TensorInfo, ranks: Sequence[int] = (1,)) -> Shape:
    """The elements of a small integer input, or None if even their number is unknown."""
    if given.shape is not None and len(given.shape) not in ranks:
        kinds = " or ".join(("a scalar", "a vector", "a matrix")[rank] for rank in ranks)
        raise ShapeMismatchError(f"{name} must be {kinds}, but has shape {given.shape}")
    count = size_of(given.shape)
    if given.value is not None:
        values = with_symbols(tuple(given.value.ravel().tolist()))
    else:
        values = unknown(count) if isinstance(count, int) and count <= 2 * MAX_RANK else None
    found: Shape = symbolic(values)
    return found


def integer(name: str, given: TensorInfo, least: int | None = None) -> Any:
    """The value of a scalar integer input."""
    (value,) = integers(name, given, (0,)) or unknown(1)
    if least is not None and value < least:
        raise InvalidArgumentError(f"{name} must be at least {least}, but is {value}")
    return value


def sizes(name: str, given: TensorInfo, least: int = 0) -> Shape:
    """A vector of sizes, each at least `least`."""
    return at_least(name, integers(name, given), least)


def given_shape(shape: TensorInfo, *others: TensorInfo, **options: object) -> Shape:
    """The shape function of an op whose first input, `shape`, lists its output's sizes."""
    return sizes("shape", shape)


def at_least(name: str, values: Shape, least: int) -> Shape:
    if any(value < least for value in values or ()):
        raise InvalidArgumentError(
            f"every element of {name} must be at least {least}, but they are {values}"
        )
    return values


def size_of(shape: Shape) -> Any:
    return Dim.unknown() if shape is None else prod(shape)


def settle_axis(name: str, axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidArgumentError(
            f"{name} has the axis {axis}, which is out of range for rank {rank}"
        )
    return axis % rank


def axis_of(shape: Shape, name: str, given: TensorInfo) -> int | None:
    """The axis of `shape` that a scalar input names, counted from the front, if that is known."""
    axis = integer(name, given)
    return None if shape is None or type(axis) is Dim else settle_axis(name, axis, len(shape))


def settle_axes(name: str, axes: Dims, rank: int) -> list[int]:
    """Those of `axes` that are known, counted from the front. None may be listed twice."""
    settled = [settle_axis(name, axis, rank) for axis in axes if type(axis) is not Dim]
    if len(set(settled)) < len(settled) or len(axes) > rank:
        raise InvalidArgumentError(f"{name} is {axes}, which repeats an axis of rank {rank}")
    return settled


def per_axis(**named: Shape) -> list[Dims] | None:
    """Shapes and vectors that have one entry per axis, with unknown ones filled in."""
    known = {name: values for name, values in named.items() if values is not None}
    ranks = set(map(len, known.values()))
    if len(ranks) > 1:
        found = ", ".join(f"{name} has {len(values)}" for name, values in known.items())
        raise ShapeMismatchError(f"the numbers of axes must agree, but {found}")
    return [known.get(name) or unknown(min(ranks)) for name in named] if ranks else None


def common_shape(name: str, shapes: Sequence[Shape], but: int | None = None) -> Shape:
    """All that is known of the shape that a list's tensors share, but for the axis `but`."""
    common: Shape = None
    for position, given in enumerate(shapes):
        if given is None:
            continue
        shape = tuple(None if axis == but else n for axis, n in enumerate(given))
        common = unify(shape if common is None else common, shape)
        if common is None:
            earlier = dict.fromkeys(str(symbolic(other)) for other in shapes[:position])
            raise ShapeMismatchError(
                f"{name}[{position}] has shape {symbolic(given)}, "
                f"which does not go with {', '.join(earlier)}"
            )
    return common


def check_shape(name: str, shape: Shape, expected: Shape) -> None:
    if not is_compatible(shape, expected):
        raise wrong_shape(name, shape, expected)


def check_broadcast(name: str, shape: Shape, target: Shape) -> None:
    if shape is None or target is None:
        return
    pairs = zip_longest(reversed(shape), reversed(target), fillvalue=1)
    if len(shape) > len(target) or any(a != 1 and differ(a, b) for a, b in pairs):
        raise ShapeMismatchError(f"{name} has shape {shape}, which does not broadcast to {target}")


def replaced(shape: Shape, axis: int | None, *new: Any) -> Shape:
    """`shape` with any number of sizes in place of one, which only a run may tell."""
    if shape is None or axis is None:
        return None if shape is None else unknown(len(shape) - 1 + len(new))
    return (*shape[:axis], *new, *shape[axis + 1 :])


def inserted(name: str, shape: Shape, axis: Any, size: Any) -> Shape:
    """`shape` with a new axis, which `axis` numbers among those of the result."""
    if shape is None or type(axis) is Dim:
        return None if shape is None else unknown(len(shape) + 1)
    axis = settle_axis(name, axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])
