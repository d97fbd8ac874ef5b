"""What the shape functions of the array ops share. Each check names the op that it is for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod
from typing import cast

from ..runtime.core import InvalidArgumentError, Shape, ShapeMismatchError, TensorInfo
from ..runtime.core.shape_rules import MAX_RANK, Sizes, is_compatible


def integers(op: str, name: str, given: TensorInfo, ranks: Sequence[int] = (1,)) -> Shape:
    """The elements of a small integer input. None stands for each, or all, that is unknown."""
    if given.shape is not None and len(given.shape) not in ranks:
        kinds = " or ".join(("a scalar", "a vector", "a matrix")[rank] for rank in ranks)
        raise ShapeMismatchError(f"{op}: {name} must be {kinds}, but has shape {given.shape}")
    if given.value is not None:
        return tuple(given.value.ravel().tolist())
    count = size_of(given.shape)
    return None if count is None or count > 2 * MAX_RANK else (None,) * count


def integer(op: str, name: str, given: TensorInfo) -> int | None:
    """The value of a scalar integer input, if it is known."""
    return (integers(op, name, given, (0,)) or (None,))[0]


def sizes(op: str, name: str, given: TensorInfo, least: int = 0) -> Shape:
    """A vector of sizes, each at least `least`."""
    return at_least(op, name, integers(op, name, given), least)


def given_shape(op: str) -> Callable[..., Shape]:
    """The shape function of an op whose first input, `shape`, lists its output's sizes."""

    def rule(shape: TensorInfo, *others: TensorInfo, **options: object) -> Shape:
        return sizes(op, "shape", shape)

    return rule


def at_least(op: str, name: str, values: Shape, least: int) -> Shape:
    if any(value is not None and value < least for value in values or ()):
        raise InvalidArgumentError(
            f"{op}: every element of {name} must be at least {least}, but they are {values}"
        )
    return values


def size_of(shape: Shape) -> int | None:
    if shape is not None and 0 in shape:
        return 0
    return None if shape is None or None in shape else prod(cast("tuple[int, ...]", shape))


def total(*terms: int | None) -> int | None:
    return None if None in terms else sum(cast("tuple[int, ...]", terms))


def settle_axis(op: str, name: str, axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidArgumentError(
            f"{op}: {name} has the axis {axis}, which is out of range for rank {rank}"
        )
    return axis % rank


def settle_axes(op: str, name: str, axes: Sizes, rank: int) -> list[int]:
    """Those of `axes` that are known, counted from the front. None may be listed twice."""
    settled = [settle_axis(op, name, axis, rank) for axis in axes if axis is not None]
    if len(set(settled)) < len(settled) or len(axes) > rank:
        raise InvalidArgumentError(f"{op}: {name} is {axes}, which repeats an axis of rank {rank}")
    return settled


def per_axis(op: str, **named: Shape) -> list[Sizes] | None:
    """Shapes and vectors that have one entry per axis, with unknown ones filled in."""
    known = {name: values for name, values in named.items() if values is not None}
    ranks = set(map(len, known.values()))
    if len(ranks) > 1:
        found = ", ".join(f"{name} has {len(values)}" for name, values in known.items())
        raise ShapeMismatchError(f"{op}: the numbers of axes must agree, but {found}")
    return [known.get(name, (None,) * min(ranks)) for name in named] if ranks else None


def common_shape(
    op: str, name: str, tensors: Sequence[TensorInfo], but: int | None = None
) -> Shape:
    """All that is known of the shape that a list's tensors share, but for the axis `but`."""
    common: Shape = None
    for position, tensor in enumerate(tensors):
        if tensor.shape is None:
            continue
        shape = tuple(None if axis == but else n for axis, n in enumerate(tensor.shape))
        if not is_compatible(common, shape):
            earlier = [other.shape for other in tensors[:position]]
            raise ShapeMismatchError(
                f"{op}: {name}[{position}] has shape {tensor.shape}, "
                f"which does not go with {', '.join(map(str, dict.fromkeys(earlier)))}"
            )
        common = tuple(b if a is None else a for a, b in zip(common or shape, shape, strict=True))
    return common


def check_shape(op: str, name: str, shape: Shape, expected: Shape) -> None:
    if not is_compatible(shape, expected):
        raise ShapeMismatchError(f"{op}: {name} has shape {shape}, but must have {expected}")


def check_broadcast(op: str, name: str, shape: Shape, target: Shape) -> None:
    if shape is None or target is None:
        return
    pairs = zip_longest(reversed(shape), reversed(target), fillvalue=1)
    if len(shape) > len(target) or any(b is not None and a not in (None, 1, b) for a, b in pairs):
        raise ShapeMismatchError(
            f"{op}: {name} has shape {shape}, which does not broadcast to {target}"
        )


def replaced(shape: Sizes, axis: int, *new: int | None) -> Sizes:
    """`shape` with any number of sizes in place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def inserted(op: str, name: str, shape: Shape, axis: int | None, size: int | None) -> Shape:
    """`shape` with a new axis, which `axis` numbers among those of the result."""
    if shape is None or axis is None:
        return None if shape is None else (None,) * (len(shape) + 1)
    axis = settle_axis(op, name, axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])
