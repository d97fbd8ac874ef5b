"""Which axes each tensor of a kernel has, and whether a row kernel can walk them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..diagnostics import mistake
from ..ir.nodes import ACROSS_POSITIONS, ARANGE, LEADING, READ, REDUCE, Axis, Node
from ..ir.subscripts import Tensors
from ..spec.model import Arg, Extent, Signature


@dataclass(frozen=True)
class Layout:
    axes: tuple[Extent, ...]  # those of a bare T; none, if no one tensor has them all
    shapes: Mapping[str, tuple[Axis, ...]]  # of each tensor

    @property
    def last_axis(self) -> Axis | None:
        """What the elements of a row lie along. It may be `...`."""
        return str(self.axes[-1]) if self.axes else None

    @property
    def named_axes(self) -> tuple[Extent, ...]:
        return tuple(axis for axis in self.axes if axis != LEADING)

    @property
    def row_axis(self) -> Extent | None:
        """The last of `named_axes`."""
        return self.axes[-1] if self.axes and self.axes[-1] != LEADING else None


def layout_of(signature: Signature) -> Layout:
    for arg in signature.args:
        if arg.length_attr or arg.shape_function or "string" in signature.dtypes_of(arg):
            what = "shape functions" if arg.shape_function else "strings"
            what = "lists" if arg.length_attr else what
            raise mistake(arg.span, f"{what} are outside 'kernel'; write a 'c' or 'python' body")
        if arg.shape and len(set(arg.shape)) < len(arg.shape):
            message = "in a kernel op, each axis of a tensor has its own name"
            raise mistake(arg.span, f"{message}; a square is T[e, d] with dims: {{e: d}}")
        for dim in (dim for dim in arg.shape or () if dim in signature.free_dims):
            message = f"no input has the dimension '{dim}', so its size is unknown"
            raise mistake(arg.span, f"{message}; give it in 'dims'")
    for arg in (arg for arg in signature.args if arg.shape is None and not signature.widest):
        message = f"a bare '{arg.type}' has the axes of the tensor that has them all"
        raise mistake(arg.span, f"{message}, and here none does; declare those of '{arg.name}'")
    axes = signature.bare_axes
    return Layout(axes, {arg.name: shape_of(arg, axes) for arg in signature.args})


def tensors_of(signature: Signature, layout: Layout) -> Tensors:
    entries = signature.dim_entries
    axes = {axis for shape in layout.shapes.values() for axis in shape}
    axes.update(entry.name for entry in entries if entry.size.names)
    bounds = []
    for entry in entries:
        if bound := entry.size.bound(axes):
            bounds.append((entry.name, bound))
            bounds += [(bound, entry.name)] if str(entry.size) == bound else []
    return Tensors(tuple(layout.shapes.values()), tuple(bounds))


def shape_of(arg: Arg, bare: tuple[Extent, ...]) -> tuple[Axis, ...]:
    return tuple(map(str, bare if arg.shape is None else arg.shape))


def declared_last_axis(signature: Signature) -> Axis | None:
    """What a reduction runs over if it names no axis."""
    ends = {arg.named_axes[-1:] for arg in signature.widest}
    return str(end[0]) if len(ends) == 1 and (end := ends.pop()) else None


def fits_rows(signature: Signature, layout: Layout, nodes: Iterable[Node]) -> bool:
    """Whether the kernel is only maps, and reductions of the last axis, over one set of axes."""
    axes, row = tuple(map(str, layout.axes)), layout.row_axis
    along = () if row is None else (str(row),)

    def is_walked(arg: Arg) -> bool:
        shape = layout.shapes[arg.name]
        if arg.is_ref or arg in signature.outputs:
            return axes in (shape, shape + along)
        if (arg.default is not None and shape) or (arg.shape is None and LEADING not in axes):
            return False
        return shape == tuple(axis for axis in axes if axis in shape)

    def is_of_row(node: Node) -> bool:
        if node.op == REDUCE:
            combine, over, into = node.value
            return combine != "prod" and over == along and not into and node.args[1].is_const(True)
        if node.op == ARANGE:
            return (node.value,) == along
        return node.op not in ACROSS_POSITIONS and (node.op, node.value) != (READ, LEADING)

    return all(map(is_walked, signature.args)) and all(map(is_of_row, nodes))
