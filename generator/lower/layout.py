"""Which axes a kernel iterates over, and which of them each tensor has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..diagnostics import mistake
from ..ir.nodes import Axis
from ..spec.model import LEADING, Arg, Dim, Signature


@dataclass(frozen=True)
class Layout:
    axes: tuple[Dim, ...]  # those of a bare T
    shapes: Mapping[str, tuple[Axis, ...]]  # of each tensor

    @property
    def last_axis(self) -> Axis | None:
        """What the elements of a row lie along. It may be `...`."""
        return str(self.axes[-1]) if self.axes else None

    @property
    def named_axes(self) -> tuple[Dim, ...]:
        return tuple(axis for axis in self.axes if axis != LEADING)

    @property
    def row_axis(self) -> Dim | None:
        """The declared last axis, which reductions run over."""
        return self.axes[-1] if self.axes and self.axes[-1] != LEADING else None


def layout_of(signature: Signature) -> Layout:
    for arg in signature.args:
        if arg.length_attr or arg.shape_function or "string" in signature.dtypes_of(arg):
            what = (
                "lists"
                if arg.length_attr
                else "shape functions" if arg.shape_function else "strings"
            )
            raise mistake(arg.span, f"{what} are outside 'kernel'; write a 'c' or 'python' body")
        if arg.shape and len(set(arg.shape)) < len(arg.shape):
            raise mistake(arg.span, "in a kernel op, each axis of a tensor has its own name")
    axes = _axes(signature)
    for arg in signature.args:
        if arg.is_ref or arg in signature.outputs:
            _check_written(arg, axes)
        for dim in set(arg.shape or ()) & set(signature.free_dims):
            raise mistake(arg.span, f"no input has the dimension '{dim}', so its size is unknown")
    return Layout(axes, {arg.name: shape_of(arg, axes) for arg in signature.args})


def shape_of(arg: Arg, bare: tuple[Dim, ...]) -> tuple[Axis, ...]:
    return tuple(map(str, bare if arg.shape is None else arg.shape))


def _axes(signature: Signature) -> tuple[Dim, ...]:
    def named(arg: Arg) -> tuple[Dim, ...]:
        return tuple(dim for dim in arg.shape or () if dim != LEADING)

    widest = max(signature.args, key=lambda arg: len(named(arg)))
    for arg in signature.args:
        if named(arg) != tuple(dim for dim in named(widest) if dim in named(arg)):
            message = f"a kernel runs over one set of axes, and '{arg.name}' has others"
            raise mistake(arg.span, message, (widest.span, f"'{widest.name}' sets them"))
    leading = any(arg.has_leading_axes for arg in signature.args)
    return (LEADING, *named(widest)) if leading else named(widest)


def _check_written(arg: Arg, axes: tuple[Dim, ...]) -> None:
    if arg.shape in (None, axes) or (arg.shape == axes[:-1] and axes[-1] != LEADING):
        return
    whole = ", ".join(map(str, axes))
    raise mistake(
        arg.span,
        f"'{arg.name}' is written, so it needs a value per element, [{whole}], or per row; "
        "a kernel reduces the last axis only",
    )
