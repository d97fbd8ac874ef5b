"""Turns arrays into their elements at one position, for the innermost loop of a value.

That loop is cut wherever a condition on its counter changes. Within a piece such conditions are
constant, and a subscript is either wholly in range or wholly out, so no element needs a check.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..ir.affine import Affine, affine, minus, plus, times
from ..ir.arrays import all_of, axes_of, positions_of, rebuild
from ..ir.dtypes import INT64
from ..ir.nodes import ARANGE, CONST, SUBSCRIPT, Axis, Node
from ..ir.signs import sign_of
from .masks import comparison, turning_points
from .memory import Memory, View, is_given, load, size, variable
from .nest import DECAY, PEEK, RUN, WINDOW, Place
from .values import COPY, Value


class Elements:
    def __init__(
        self, memory: Memory, reader: Value, vector: Axis | None, origins: dict[Node, Node]
    ) -> None:
        self.memory, self.reader, self.vector, self.origins = memory, reader, vector, origins
        self.builder = memory.builder
        self.start = variable(self.builder, "start")
        self.cuts: dict[Affine, None] = {}
        self.has_windows = False
        self.rows: list[tuple[View, Mapping[Axis, Node]]] = []  # that positions pick
        self._twins = dict(memory.registers)

    def of(self, *nodes: Node) -> list[Node]:
        twins = self._twins
        pending = list(nodes)
        needed: dict[Node, View | None] = {}
        while pending:
            node = pending.pop()
            if node not in needed and node not in twins:
                view = needed[node] = self.memory.view(node, self.reader)
                pending += () if view else node.args[node.op == SUBSCRIPT :]
        for node in sorted(needed, key=lambda node: node.index):
            twins[node] = self._element(node, needed[node])
            self.origins.setdefault(twins[node], node)
        return [twins[node] for node in nodes]

    def run_length(self, most: Node, start: Node, *, is_reversed: bool = False) -> Node:
        """Of the piece that begins at `start`."""
        builder = self.builder
        for step, offset in self.cuts:
            value = plus(builder, times(builder, step, start), offset)
            args = (value, builder.apply("neg", step) if is_reversed else step, most)
            most = builder.node(RUN, args, INT64, None, axes_of(args))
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
        if self.vector and (form := affine(self.builder, offset, self.vector)):
            moved = times(self.builder, form.step, self.builder.arange(self.vector))
            offset = plus(self.builder, form.offset, moved)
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
            return self.builder.node("exp", args, node.type, DECAY, axes_of(args))
        return args[0] if node.op == COPY else self._by_piece(rebuild(self.builder, node, args))

    def _by_piece(self, node: Node) -> Node:
        """A comparison of positions, as it is throughout a piece."""
        builder = self.builder
        test = comparison(builder, node, self.vector) if self.vector else None
        if not test:
            return node
        self.cuts.update(dict.fromkeys(turning_points(builder, test)))
        sides = (plus(builder, times(builder, k, self.start), offset) for k, offset in test.sides)
        return builder.apply(test.op, *sides)

    def _load(self, view: View, positions: Mapping[Axis, Node]) -> Node:
        builder, zero = self.builder, self.builder.const(0, INT64)
        guards = [is_given(builder, view.buffer)] if view.is_optional else []
        for axis, position in positions.items():
            guards += [] if position.op == ARANGE else [builder.apply("ge", position, zero)]
            guards.append(builder.apply("lt", position, size(builder, axis)))
        value = self._guarded(self.place(view, positions), guards)
        if view.is_optional:
            return builder.select(guards[0], value, load(builder, Place(view.buffer, zero)))
        return value

    def _guarded(self, place: Place, guards: Sequence[Node]) -> Node:
        builder, vector, zero = self.builder, self.vector, self.builder.const(0, INT64)
        buffer, offset = place
        form = affine(builder, offset, vector) if vector in offset.axes and vector else None
        if guards and form and vector and all(map(self._is_known_by_piece, guards)):
            guard = all_of(builder, map(self._by_piece, guards))
            first = plus(builder, form.offset, times(builder, form.step, self.start))
            window = builder.node(
                WINDOW, [guard, first], buffer.type, buffer, axes_of([guard, first])
            )
            is_short = form.step.op == CONST and abs(form.step.value) <= 2
            step = form.step if is_short else builder.select(guard, form.step, zero)
            along = times(builder, step, minus(builder, builder.arange(vector), self.start))
            self.has_windows = True
            return builder.node(PEEK, [window, along], buffer.type, None, axes_of([window, along]))
        # Every buffer has a first element to read, even an empty one.
        return load(builder, Place(buffer, builder.select(all_of(builder, guards), offset, zero)))

    def _is_known_by_piece(self, guard: Node) -> bool:
        assert self.vector
        return self.vector not in guard.axes or bool(comparison(self.builder, guard, self.vector))
