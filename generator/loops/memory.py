"""Where the values of a stage lie, and the loads that read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ir.affine import minus, plus, times
from ..ir.dtypes import BOOL, INT64, DType
from ..ir.elementwise import apply, convert
from ..ir.nodes import Axis, Builder, Node, operation
from .kernel import Kernel, Tensor
from .masks import Range
from .nest import IS_GIVEN, LOAD, VARIABLE, Buffer, Dimension, Place
from .values import Value, Values


class View(NamedTuple):
    """A buffer as an array over its axes."""

    buffer: Buffer
    shifted: Axis | None = None  # along which it starts one position in
    fixed: tuple[Axis, Node] | None = None  # an axis that the array lacks, and the position on it
    is_optional: bool = False
    ring: Axis | None = None  # along which its few positions are used in turn
    overlapped: tuple[Dimension, ...] = ()  # in place of the buffer's, if equal elements coincide

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return self.overlapped or self.buffer.dimensions


@dataclass
class Memory:
    kernel: Kernel
    values: Values
    tensors: Mapping[str, Buffer]
    origins: dict[Node, Node]  # the array that each node of the loops is an element of
    views: dict[Value, View] = field(default_factory=dict)
    states: dict[tuple[Value, str, int], View] = field(default_factory=dict)  # scan, op, number
    registers: dict[Node, Node] = field(default_factory=dict)  # a variable for some carries

    @property
    def builder(self) -> Builder:
        return self.kernel.builder

    def view(self, node: Node, reader: Value) -> View | None:
        """None if `reader` has to compute `node`."""
        held = reader.transposed.get(node) or self.values.by_node.get(node)
        if held and held is not reader:
            return self.views[held]
        if scan := self.values.scan_of(node):
            number = node.value if node.args else scan.node.value.carries.index(node)
            return self.states[scan, node.op, number]
        if tensor := self.kernel.tensor_of(node):
            return View(self.tensors[tensor.name], is_optional=tensor.is_optional)
        return None

    def place(self, view: View, positions: Mapping[Axis, Node] | None = None) -> Place:
        """At `positions`, and along other axes where the loops are."""
        builder = self.builder
        positions = {**(positions or {}), **dict([view.fixed] if view.fixed else [])}
        offset = zero = builder.const(0, INT64)
        for axis, first, length in view.dimensions:
            position = minus(positions.get(axis) or builder.arange(axis), first)
            position = plus(position, int(axis == view.shifted))
            if axis == view.ring:
                position = apply("mod", position, length) if not length.is_const(1) else zero
            offset = plus(times(offset, length), position)
        return Place(view.buffer, offset)

    def stride(self, view: View, axis: Axis) -> Node:
        stride = self.builder.const(0, INT64)
        for each in view.dimensions:
            is_it = each.axis == axis and not (view.fixed and view.fixed[0] == axis)
            one = self.builder.const(1, INT64)
            stride = one if is_it else times(stride, each.length)
        return stride


def load(place: Place) -> Node:
    return operation(LOAD, [place.offset], place.buffer.type, place.buffer)


def variable(builder: Builder, name: str, dtype: DType = INT64) -> Node:
    return builder.node(VARIABLE, (), dtype, (name, builder.count), ())


def piece(builder: Builder, name: str) -> Range:
    """Variables for its ends."""
    return Range(variable(builder, name), variable(builder, f"{name}_end"))


def size(builder: Builder, axis: Axis) -> Node:
    return convert(builder.size(axis), INT64)


def whole(builder: Builder, axes: tuple[Axis, ...]) -> tuple[Dimension, ...]:
    return tuple(Dimension(axis, builder.const(0, INT64), size(builder, axis)) for axis in axes)


def tensor_buffer(builder: Builder, tensor: Tensor) -> Buffer:
    return Buffer(tensor.name, tensor.type, "tensor", whole(builder, tensor.axes))


def is_given(builder: Builder, tensor: Buffer) -> Node:
    return builder.node(IS_GIVEN, (), BOOL, tensor, ())
