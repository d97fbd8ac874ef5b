"""Works out, from static shapes, along which axes an input was broadcast."""

from __future__ import annotations

from ...core import ArgDef, Nest, Operation, RowKernel, Shape


def broadcast_axes(operation: Operation, name: str, like: Shape, full: Shape) -> list[int] | None:
    """The axes of `full` to sum for the input `name` of shape `like`. None if only a run tells."""
    if like is None or full is None:
        return None
    added = len(full) - len(like)
    if added < 0:
        return []  # a wrong gradient, which the check of the result reports
    axes = list(range(added))
    for axis, size in enumerate(like, added):
        if full[axis] == 1:
            continue
        if size == 1:
            axes.append(axis)
        elif size is None and _may_stretch(operation, name, len(full) - axis):
            return None
    return axes


def has_shape(operation: Operation, name: str, like: Shape, full: Shape) -> bool:
    """Whether it is certain that the input or output `name` was not broadcast to `full`."""
    if like is None or like != full:
        return False
    is_input = any(arg.name == name for arg in operation.op_def.inputs)
    return None not in like or not is_input or broadcast_axes(operation, name, like, full) == []


def _may_stretch(operation: Operation, name: str, from_end: int) -> bool:
    """Whether anything but the input `name` can decide the size of this axis of it."""
    kernel, args = operation.op_def.body, operation.op_def.inputs
    if not isinstance(kernel, RowKernel | Nest):
        return True
    own = next(arg for arg in args if arg.name == name)
    leading = from_end - _named_count(own, kernel)
    if leading <= 0:
        return own.shape is None  # a declared axis has its full size
    for arg, tensor in zip(args, operation.inputs, strict=True):
        if arg is own or (arg.shape is not None and "..." not in arg.shape):
            continue
        aligned = leading + _named_count(arg, kernel)
        if tensor.shape is None or (aligned <= len(tensor.shape) and tensor.shape[-aligned] != 1):
            return True
    return False


def _named_count(arg: ArgDef, kernel: RowKernel | Nest) -> int:
    return sum(dim != "..." for dim in (kernel.axes if arg.shape is None else arg.shape))
