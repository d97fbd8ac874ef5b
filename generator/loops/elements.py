"""Turns arrays into their elements at one position, for the innermost loop of a value.

That loop is cut wherever a condition on its counter changes. Within a piece such conditions are
constant, and a subscript is either wholly in range or wholly out, so no element needs a check.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from ..ir.affine import Affine, affine, minus, plus, times
from ..ir.arrays import all_of, positions_of, rebuild
from ..ir.dtypes import INT64
from ..ir.elementwise import apply, select
from ..ir.nodes import ARANGE, CONST, SUBSCRIPT, Axis, Node, closure, in_order, operation
from ..ir.signs import sign_of
from .masks import comparison, turning_points
from .memory import Memory, View, is_given, load, size, variable
from .nest import DECAY, PEEK, RUN, WINDOW, Place
from .values import COPY, Value


class Elements:
    def __init__(self, memory: Memory, reader: Value, vector: Axis | None) -> None:
        self.memory, self.reader, self.vector = memory, reader, vector
        self.builder = memory.builder
        self.start = variable(self.builder, "start")
        self.cuts: dict[Affine, None] = {}
        self.has_windows = False
        self.rows: list[tuple[View, Mapping[Axis, Node]]] = []  # that positions pick
        self._twins = dict(memory.registers)

    def of(self, *nodes: Node) -> list[Node]:
        twins, view = self._twins, partial(self.memory.view, reader=self.reader)

        def computed_from(node: Node) -> tuple[Node, ...]:
            return () if node in twins or view(node) else node.args[node.op == SUBSCRIPT :]

        for node in in_order(closure(nodes, computed_from).difference(twins)):
            twins[node] = self._element(node, view(node))
            self.memory.origins.setdefault(twins[node], node)
        return [twins[node] for node in nodes]

    def run_length(self, most: Node, start: Node, *, is_reversed: bool = False) -> Node:
        """Of the piece that begins at `start`."""
        for step, offset in self.cuts:
            value = plus(times(step, start), offset)
            args = (value, apply("neg", step) if is_reversed else step, most)
            most = operation(RUN, args, INT64)
        return most

    def place(self, view: View, positions: Mapping[Axis, Node] | None = None) -> Place:
        """With the counter of the innermost loop added last, so that the rest can leave it."""
        buffer, offset = self.memory.place(view, positions)
        if (
            positions
            and buffer.place != "tile"
            and buffer.dimensions[-1].axis == self.vector
            and self.vector not in positions
        ):
            self.rows.append((view, positions))
        if self.vector and (form := affine(offset, self.vector)):
            moved = times(form.step, self.builder.arange(self.vector))
            offset = plus(form.offset, moved)
        return Place(buffer, offset)

    def _element(self, node: Node, view: View | None) -> Node:
        if view:
            return self._load(view, {})
        if node.op == SUBSCRIPT:
            source = self.memory.view(node.args[0], self.reader)
            assert source
            return self._load(source, {a: self._twins[to] for a, to in positions_of(node).items()})
        args = [self._twins[arg] for arg in node.args]
        if node.op == "exp" and sign_of(node.args[0]) < 0:
            return operation("exp", args, node.type, DECAY)
        return args[0] if node.op == COPY else self._by_piece(rebuild(node, args))

    def _by_piece(self, node: Node) -> Node:
        """A comparison of positions, as it is throughout a piece."""
        test = comparison(node, self.vector) if self.vector else None
        if not test:
            return node
        self.cuts.update(dict.fromkeys(turning_points(test)))
        sides = (plus(times(k, self.start), offset) for k, offset in test.sides)
        return apply(test.op, *sides)

    def _load(self, view: View, positions: Mapping[Axis, Node]) -> Node:
        builder, zero = self.builder, self.builder.const(0, INT64)
        guards = [is_given(builder, view.buffer)] if view.is_optional else []
        for axis, position in positions.items():
            guards += [] if position.op == ARANGE else [apply("ge", position, zero)]
            guards.append(apply("lt", position, size(builder, axis)))
        value = self._guarded(self.place(view, positions), guards)
        if view.is_optional:
            return select(guards[0], value, load(Place(view.buffer, zero)))
        return value

    def _guarded(self, place: Place, guards: Sequence[Node]) -> Node:
        builder, vector, zero = self.builder, self.vector, self.builder.const(0, INT64)
        buffer, offset = place
        form = affine(offset, vector) if vector in offset.axes and vector else None
        if guards and form and vector and all(map(self._is_known_by_piece, guards)):
            guard = all_of(builder, map(self._by_piece, guards))
            first = plus(form.offset, times(form.step, self.start))
            window = operation(WINDOW, [guard, first], buffer.type, buffer)
            is_short = form.step.op == CONST and abs(form.step.value) <= 2
            step = form.step if is_short else select(guard, form.step, zero)
            along = times(step, minus(builder.arange(vector), self.start))
            self.has_windows = True
            return operation(PEEK, [window, along], buffer.type)
        # Every buffer has a first element to read, even an empty one.
        return load(Place(buffer, select(all_of(builder, guards), offset, zero)))

    def _is_known_by_piece(self, guard: Node) -> bool:
        assert self.vector
        return self.vector not in guard.axes or bool(comparison(guard, self.vector))
