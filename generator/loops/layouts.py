"""Chooses the order of each value's axes in memory, and the axis that its loops vectorise along.

Sizes are not known yet. An axis that is last in a tensor of many axes is taken to be long.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..ir.affine import affine
from ..ir.arrays import positions_of
from ..ir.nodes import (
    ARANGE,
    ARGSORT,
    CONST,
    LEADING,
    REDUCE,
    SCAN,
    STATES,
    SUBSCRIPT,
    Axis,
    Node,
    operation,
    reachable,
)
from .kernel import Kernel
from .masks import ragged_bounds
from .rewrites import is_contraction
from .values import COPY, Value, Values

# What speaks against a vector axis.
_STRIDED = 10
_STRIDED_STORE = 11
_TRANSPOSED = 1
_STRIDED_RESULT = 2  # of a reduction, which is stored seldom
_REDUCED = 3
_SHORTER = 4  # for each axis fewer in the largest array that ends in it
_SLIDING = 20
_SHORT = 50
_RAGGED = 100


class _Access(NamedTuple):
    layout: tuple[Axis, ...]
    positions: Mapping[Axis, Node]  # where they are not the loops' own
    source: Node | None  # if a transposed copy of it would be used many times


def choose_layouts(kernel: Kernel, values: Values) -> None:
    _Layouts(kernel, values).run()


def _sliding(kernel: Kernel, values: Iterable[Value]) -> set[Axis]:
    """The axes whose positions are added to those of a larger tensor's axis. Most are short."""

    def rank(axis: Axis) -> int:
        return max((len(shape) for shape in kernel.shapes.shapes if axis in shape), default=0)

    found = set()
    for node in reachable(value.node for value in values):
        if node.op in ("add", "sub") and all(affine(node, a) for a in node.axes):
            found |= {axis for axis in node.axes if rank(axis) < max(map(rank, node.axes))}
    return found


class _Layouts:
    def __init__(self, kernel: Kernel, values: Values) -> None:
        self.kernel, self.values, self.builder = kernel, values, kernel.builder
        self.all = list(values.by_node.values())
        self.scanned = {v.node.value.axis for v in self.all if v.is_scan}
        self.ragged = ragged_bounds(c for v in self.all for c in v.mask)[1]
        self.sliding = values.sliding = _sliding(kernel, self.all)

    def run(self) -> None:
        for value in self.all:
            value.layout = value.tensor.axes if value.tensor else self.layout(value.node.axes)
        for scan in self.all:
            for start, after in zip(scan.starts, scan.nexts, strict=True):
                start.layout = tuple(axis for axis in after.layout if axis in start.node.axes)
        for value in self.all:
            if value.node.op not in (SCAN, ARGSORT) and not is_contraction(value.node):
                self.choose_vector(value)
        self.values.fill_bodies()

    def layout(self, axes: frozenset[Axis]) -> tuple[Axis, ...]:
        if (like_a_tensor := self.kernel.shapes.laid_out(axes)) is not None:
            return like_a_tensor
        ordered = self.kernel.in_order(axes)
        last = max(reversed(ordered), key=self.length)
        return (*(axis for axis in ordered if axis != last), last)

    def length(self, axis: Axis) -> tuple[bool, int]:
        """Orders the candidates for the last axis of a value that is like no tensor."""
        tensors = [
            t.axes for t in self.kernel.tensors.values() if not (t.is_optional and t.is_written)
        ]
        # A scan's time goes into its sequences. One number for each head or row says nothing.
        sequences = [axes for axes in tensors if not self.scanned.isdisjoint(axes)]
        matrices = (axes for axes in sequences or tensors if len(set(axes) - {LEADING}) > 1)
        votes = sum(len(axes) for axes in matrices if axes[-1] == axis.rstrip("'"))
        return (
            axis not in {LEADING, *self.scanned, *self.ragged, *self.kernel.short, *self.sliding},
            votes,
        )

    def choose_vector(self, value: Value) -> None:
        loads = [self.access(load, value) for load in value.sources]
        is_reduction = value.node.op == REDUCE
        result = _Access(value.layout, positions_of(value.node) if is_reduction else {}, None)
        ragged = ragged_bounds(value.mask)[1]
        strided_result = (
            _STRIDED_RESULT if is_reduction and not result.positions else _STRIDED_STORE
        )

        def cost(axis: Axis) -> int:
            ranks = (self.rank(a) for a in (*loads, result) if self.runs_along(a, axis))
            return (
                sum(
                    _TRANSPOSED if self.turned(a, axis) else _STRIDED
                    for a in loads
                    if self.strides(a, axis)
                )
                + strided_result * self.strides(result, axis)
                + _REDUCED * (axis in value.reduced)
                + _SLIDING * (axis in self.sliding)
                + _SHORT * (axis in self.kernel.short)
                + _RAGGED * (axis in ragged)
                - _SHORTER * max(ranks, default=0)
            )

        candidates = self.kernel.in_order(value.space)[::-1]  # the later of equals wins
        value.vectors = tuple(sorted(candidates, key=cost))
        for vector in set(value.vectors[:1]) - self.scanned:
            if is_reduction and not result.positions and self.can_end_in(value, vector):
                value.layout = (*(axis for axis in value.layout if axis != vector), vector)
            for access in loads:
                if last := self.turned(access, vector):
                    self.transpose(value, access, last)
                elif not access.positions and self.strides(access, vector):
                    value.crossing = access.layout[-1]

    def can_end_in(self, value: Value, axis: Axis) -> bool:
        """Whether its layout matters only to itself, since its readers have far less to do."""
        readers = (each for each in self.all if value in each.reads)
        is_free = not value.tensor and not value.is_local and axis in value.layout
        return is_free and all(each.space < value.space for each in readers)

    def runs_along(self, access: _Access, axis: Axis) -> bool:
        last = access.layout[-1] if access.layout else None
        position = access.positions.get(last or "")
        return (
            position is self.builder.arange(axis)
            if position and position.op == ARANGE
            else last == axis
        )

    def rank(self, access: _Access) -> int:
        can_hold = self.kernel.shapes.can_hold
        axes = [axis for axis in access.layout if axis not in self.scanned or can_hold([axis])]
        return len(axes) + 2 * (not can_hold(axes))

    def access(self, load: Node, value: Value) -> _Access:
        is_own = load is value.node
        is_subscript = load.op == SUBSCRIPT and (is_own or load not in self.values.by_node)
        source = load.args[0] if is_subscript else load
        held = None if source is value.node else self.values.by_node.get(source)
        tensor = None if held else self.kernel.tensor_of(source)
        if held:
            layout, is_whole = held.layout, not held.is_local or self.is_small_step(source)
        elif tensor:
            layout, is_whole = tensor.axes, not tensor.is_optional and not tensor.is_ref
        else:
            layout, is_whole = self.state_layout(source), self.is_small_step(source)
        positions = positions_of(load) if is_subscript else {}
        # A subscript may pick just a little of what would be copied.
        covers = all(a in self.kernel.short or to.op == ARANGE for a, to in positions.items())
        is_reused = is_whole and covers and load.axes != value.space
        return _Access(layout, positions, source if is_reused else None)

    def is_small_step(self, node: Node) -> bool:
        """Whether a scan has it at each step, no larger than a tensor."""
        is_stepped = not node.axes.isdisjoint(self.scanned)
        return is_stepped and self.kernel.shapes.can_hold(node.axes - self.scanned)

    def state_layout(self, node: Node) -> tuple[Axis, ...]:
        scan = self.values.scan_of(node)
        assert scan
        number = node.value if node.op in STATES else scan.node.value.carries.index(node)
        return tuple(axis for axis in scan.nexts[number].layout if axis in node.axes)

    def strides(self, access: _Access, axis: Axis) -> bool:
        """Whether a step along `axis` moves other than to a neighbouring element."""
        positions = [access.positions.get(a) or self.builder.arange(a) for a in access.layout]
        if any(axis in position.axes for position in positions[:-1]):
            return True
        form = affine(positions[-1], axis) if positions else None
        return bool(positions) and not (form and form.step.op == CONST and abs(form.step.value) < 2)

    def turned(self, access: _Access, axis: Axis) -> Axis | None:
        """The axis that a transposed copy should end in, for steps along `axis` not to stride."""
        for last in access.layout[:-1] if access.source and self.strides(access, axis) else ():
            layout = (*(each for each in access.layout if each != last), last)
            if not self.strides(access._replace(layout=layout), axis):
                return last
        return None

    def transpose(self, value: Value, access: _Access, last: Axis) -> None:
        source = access.source
        assert source
        node = operation(COPY, [source], source.type, last)
        if node not in self.values.by_node:
            held = self.values.source(source)
            order = (*(axis for axis in access.layout if axis != last), last)
            self.values.by_node[node] = Value(
                node,
                f"{self.kernel.label(source).name if held else source.value}_by_{last}",
                is_local=bool(held and held.is_local),
                reads={held: set()} if held else {},
                sources=[source],
                layout=order,
                crossing=access.layout[-1],
                vectors=order[::-1],
            )
        copy = value.transposed[source] = self.values.by_node[node]
        value.reads.setdefault(copy, set()).update(access.positions)
