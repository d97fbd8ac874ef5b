"""Shape rules of the ops that make, reshape, cut and join arrays."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, isfinite, prod
from typing import Any

from ...runtime.core import Dim, InvalidArgumentError, ShapeMismatchError, TensorInfo
from ...runtime.core.dtypes import DType, compute_dtype
from ...runtime.core.shapes import Dims, differ
from ..shapes import (
    Shape,
    at_least,
    axis_of,
    check_broadcast,
    check_shape,
    common_shape,
    has_symbols,
    inserted,
    integer,
    integers,
    per_axis,
    replaced,
    settle_axes,
    settle_axis,
    size_of,
    sizes,
    unknown,
)

Tensors = tuple[TensorInfo, ...]


def shape_shape(input: TensorInfo, out_type: DType) -> Shape:
    return (None if input.shape is None else len(input.shape),)


def reshape_shape(tensor: TensorInfo, shape: TensorInfo) -> Shape:
    wanted, count = sizes("shape", shape, least=-1), size_of(tensor.shape)
    if wanted is None:
        return None
    if wanted.count(-1) > 1:
        raise InvalidArgumentError(f"shape is {wanted}, but only one size may be -1")
    rest = prod(size for size in wanted if size != -1)
    if -1 in wanted and rest == 0:
        raise InvalidArgumentError(f"shape is {wanted}, where -1 could be any size")
    if differ(count % rest, 0) if -1 in wanted else differ(count, rest):
        raise ShapeMismatchError(
            f"tensor has shape {tensor.shape}, "
            f"whose {count} elements do not fit the shape {wanted}"
        )
    return tuple(count // rest if size == -1 else size for size in wanted)


def reshape_like_shape(input: TensorInfo, like: TensorInfo) -> Shape:
    if differ(size_of(input.shape), size_of(like.shape)):
        raise ShapeMismatchError(
            f"input has shape {input.shape} and like has shape {like.shape}, "
            "which differ in size"
        )
    return like.shape


def expand_dims_shape(input: TensorInfo, dim: TensorInfo) -> Shape:
    return inserted("dim", input.shape, integer("dim", dim), 1)


def squeeze_shape(input: TensorInfo, squeeze_dims: Sequence[int]) -> Shape:
    shape = input.shape
    if shape is None or (not squeeze_dims and has_symbols(shape)):
        return None
    if not squeeze_dims:
        return tuple(size for size in shape if size != 1)
    axes = settle_axes("squeeze_dims", tuple(squeeze_dims), len(shape))
    for axis in axes:
        if differ(shape[axis], 1):
            raise ShapeMismatchError(f"input has shape {shape}, but axis {axis} must have size 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _permuted(x: TensorInfo, perm: TensorInfo, *, is_inverse: bool) -> Shape:
    aligned = per_axis(x=x.shape, perm=integers("perm", perm))
    if aligned is None:
        return None
    shape, listed = aligned
    order = settle_axes("perm", listed, len(shape))
    if has_symbols(listed):
        return unknown(len(shape))
    return tuple(shape[order.index(i) if is_inverse else axis] for i, axis in enumerate(order))


def transpose_shape(x: TensorInfo, perm: TensorInfo) -> Shape:
    return _permuted(x, perm, is_inverse=False)


def inverse_transpose_shape(x: TensorInfo, perm: TensorInfo) -> Shape:
    return _permuted(x, perm, is_inverse=True)


def broadcast_to_shape(input: TensorInfo, shape: TensorInfo) -> Shape:
    target = sizes("shape", shape)
    check_broadcast("input", input.shape, target)
    return target


def broadcast_like_shape(input: TensorInfo, like: TensorInfo) -> Shape:
    check_broadcast("input", input.shape, like.shape)
    return like.shape


def tile_shape(input: TensorInfo, multiples: TensorInfo) -> Shape:
    aligned = per_axis(input=input.shape, multiples=sizes("multiples", multiples))
    return None if aligned is None else tuple(map(size_of, zip(*aligned, strict=True)))


def sum_tiles_shape(input: TensorInfo, like: TensorInfo, multiples: TensorInfo) -> Shape:
    check_shape("input", input.shape, tile_shape(like, multiples))
    return like.shape


def _joined(name: str, parts: Tensors, given_axis: TensorInfo) -> Shape:
    shapes = per_axis(**{f"{name}[{i}]": part.shape for i, part in enumerate(parts)})
    first = shapes[0] if shapes else None
    if (axis := axis_of(first, "axis", given_axis)) is None:
        return replaced(first, None, None)
    common = common_shape(name, [part.shape for part in parts], but=axis)
    return replaced(common, axis, sum(shape[axis] for shape in shapes or ()))


def concat_shape(values: Tensors, axis: TensorInfo) -> Shape:
    return _joined("values", values, axis)


def split_like_shapes(input: TensorInfo, like: Tensors, axis: TensorInfo) -> list[Shape]:
    check_shape("input", input.shape, _joined("like", like, axis))
    return [part.shape for part in like]


def _split(value: TensorInfo, split_dim: TensorInfo) -> tuple[int | None, Any]:
    """The axis and its size."""
    axis = axis_of(value.shape, "split_dim", split_dim)
    return axis, Dim.unknown() if axis is None or value.shape is None else value.shape[axis]


def split_shapes(split_dim: TensorInfo, value: TensorInfo, num_split: int) -> list[Shape]:
    axis, size = _split(value, split_dim)
    if differ(size % num_split, 0):
        raise ShapeMismatchError(
            f"value has shape {value.shape}, "
            f"whose axis {axis} does not divide into {num_split} equal parts"
        )
    return [replaced(value.shape, axis, size // num_split)] * num_split


def split_v_shapes(
    value: TensorInfo, size_splits: TensorInfo, split_dim: TensorInfo, num_split: int
) -> list[Shape]:
    axis, whole = _split(value, split_dim)
    wanted = sizes("size_splits", size_splits, least=-1) or unknown(num_split)
    if wanted.count(-1) > 1:
        raise InvalidArgumentError(f"size_splits is {wanted}, but only one may be -1")
    left = whole - (taken := sum(size for size in wanted if size != -1))
    if left < 0 if -1 in wanted else differ(whole, taken):
        raise ShapeMismatchError(
            f"value has shape {value.shape}, whose axis {axis} is not the sum of {wanted}"
        )
    return [replaced(value.shape, axis, left if size == -1 else size) for size in wanted]


def stack_shape(values: Tensors, axis: int) -> Shape:
    return inserted("axis", common_shape("values", [v.shape for v in values]), axis, len(values))


def unstack_shapes(value: TensorInfo, num: int, axis: int) -> list[Shape]:
    if value.shape is None:
        return [None] * num
    axis = settle_axis("axis", axis, len(value.shape))
    check_shape("value", value.shape, replaced(value.shape, axis, num))
    return [replaced(value.shape, axis)] * num


def _box_within(**named: Shape) -> list[Dims] | None:
    """A tensor's shape, and a box's start and sizes, as `per_axis` gives them."""
    if aligned := per_axis(**named):
        whole, begin, box = aligned
        if any(at > size or at + length > size for size, at, length in zip(*aligned, strict=True)):
            raise InvalidArgumentError(
                f"a box of size {box} that begins at {begin} is outside the shape {whole}"
            )
    return aligned


def slice_shape(input: TensorInfo, begin: TensorInfo, size: TensorInfo) -> Shape:
    starts, lengths = sizes("begin", begin), sizes("size", size, least=-1)
    if (aligned := _box_within(input=input.shape, begin=starts, size=lengths)) is None:
        return None
    return tuple(whole - at if n == -1 else n for whole, at, n in zip(*aligned, strict=True))


def slice_like_shape(input: TensorInfo, like: TensorInfo, begin: TensorInfo) -> Shape:
    _box_within(input=input.shape, begin=sizes("begin", begin), like=like.shape)
    return like.shape


def pad_like_shape(input: TensorInfo, like: TensorInfo, begin: TensorInfo) -> Shape:
    _box_within(like=like.shape, begin=sizes("begin", begin), input=input.shape)
    return like.shape


def pad_shape(input: TensorInfo, paddings: TensorInfo) -> Shape:
    flat = at_least("paddings", integers("paddings", paddings, (2,)), 0)
    if flat is None:
        return input.shape and unknown(len(input.shape))
    aligned = per_axis(input=input.shape, paddings=flat[::2]) or []
    return tuple(map(sum, zip(*aligned, flat[1::2], strict=True)))


def fill_shape(dims: TensorInfo, value: TensorInfo) -> Shape:
    return sizes("dims", dims)


def range_shape(start: TensorInfo, limit: TensorInfo, delta: TensorInfo) -> Shape:
    values = [given.value.item() for given in (start, limit, delta) if given.value is not None]
    if len(values) < 3 or any(value is None for value in values):
        return (None,)
    first, last, step = values
    if has_symbols((first, last, step)):
        return (-((first - last) // step) if isinstance(step, int) and step else None,)
    where = f"start is {first}, limit is {last} and delta is {step}"
    if step == 0 or not all(map(isfinite, [*values, (last - first) / step])):
        raise InvalidArgumentError(f"{where}, but all must be finite, and so must the length")
    if first != last and (first < last) != (step > 0):
        raise InvalidArgumentError(f"{where}, which leads away from the limit")
    if isinstance(step, int):
        return (-((first - last) // step),)
    # Rounded as the arithmetic is, or 0.3 / 0.1 in float32 would be a little over 3.
    count = (last - first) / step
    return (ceil(float(compute_dtype(start.dtype).type(count)) if count < 2**24 else count),)


def one_hot_shape(indices: TensorInfo, depth: TensorInfo, *values: TensorInfo, axis: int) -> Shape:
    return inserted("axis", indices.shape, axis, integer("depth", depth, least=0))
