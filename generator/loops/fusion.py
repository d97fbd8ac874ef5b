"""Values that share an outer loop, so that a row goes from one to the next in the nearest cache.

A scan's steps are such a loop. What only its own loop reads is held for just one position of it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ..ir.affine import affine
from ..ir.arrays import positions_of
from ..ir.nodes import ARGSORT, REDUCE, SCAN, SUBSCRIPT, Axis, Node
from .kernel import Kernel
from .masks import ragged_bounds
from .rewrites import is_contraction
from .values import Value, Values, dependencies, reads_of


class SharedLoop(NamedTuple):
    axis: Axis
    parts: list[Part]

    @property
    def scans(self) -> list[Value]:
        """Those that take a step at each of its positions."""
        return [part for part in self.parts if isinstance(part, Value) and part.is_scan]

    @property
    def is_reversed(self) -> bool:
        (way,) = {scan.node.value.is_reversed for scan in self.scans} or {False}
        return bool(way)

    @property
    def values(self) -> Iterator[Value]:
        for part in self.parts:
            yield from [part] if isinstance(part, Value) else part.values


Part: TypeAlias = Value | SharedLoop


class _Split(NamedTuple):
    before: list[Value]
    inside: list[Value]
    after: list[Value]


class Fuser(NamedTuple):
    kernel: Kernel
    values: Values
    needs: Mapping[Value, Sequence[Node]]
    totals: Collection[Value]
    whole: Collection[Value]  # those that are computed for all of a tile at once

    def fused(self, ordered: Sequence[Value], bound: frozenset[Axis] = frozenset()) -> list[Part]:
        """Each of `ordered` comes after what it reads. Every scan ends up in a loop."""
        parts: list[Part] = []
        pending = list(ordered)
        while pending:
            if not (found := self._first_loop(pending, bound)):
                return [*parts, *pending]
            axis, (before, inside, pending) = found
            has_scan = any(value.is_scan for value in inside)
            inner = inside if has_scan else self.fused(inside, bound | {axis})
            parts += [*self.fused(before, bound), SharedLoop(axis, [*inner])]
        return parts

    def held_briefly(
        self, parts: Sequence[Part], readers: Iterable[Value]
    ) -> dict[Value, frozenset[Axis]]:
        """For each value of `parts`, the axes of the loops that also hold all of it that `readers` read."""
        loops: dict[Value, list[SharedLoop]] = {}

        def visit(parts: Sequence[Part], around: list[SharedLoop]) -> None:
            for part in parts:
                if isinstance(part, SharedLoop):
                    visit(part.parts, [*around, part])
                else:
                    loops[part] = around

        visit(parts, [])
        common = dict(loops)
        for reader in readers:
            for read in reads_of(reader).keys() & common.keys():
                theirs = loops.get(reader, ())
                common[read] = [a for a, b in zip(common[read], theirs, strict=False) if a is b]
        return {value: frozenset(loop.axis for loop in each) for value, each in common.items()}

    def _first_loop(
        self, ordered: list[Value], bound: frozenset[Axis]
    ) -> tuple[Axis, _Split] | None:
        if scan := next((value for value in ordered if value.is_scan), None):
            axis = scan.node.value.axis
            return axis, self._split(ordered, scan, axis, bound)
        for seed in ordered:
            for outer in self._outer_axes(seed, bound)[:1]:
                if self._can_loop(seed, outer, bound):
                    split = self._split(ordered, seed, outer, bound)
                    if len(split.inside) > 1:
                        return outer, split
        return None

    def _split(
        self, ordered: list[Value], seed: Value, axis: Axis, bound: frozenset[Axis]
    ) -> _Split:
        """Around the loop that `seed` is in."""
        is_scan = seed.is_scan
        if is_scan and takes_rows_in_turn(seed):
            k = ordered.index(seed)
            return _Split(ordered[:k], [seed], ordered[k + 1 :])

        def fits(value: Value) -> bool:
            if value.is_scan:
                return value.node.value[:2] == seed.node.value[:2] and not takes_rows_in_turn(value)
            outer = self._outer_axes(value, bound)
            return axis in (outer if is_scan else outer[:1]) and self._can_loop(value, axis, bound)

        ready: set[Value] = set()  # what the seed needs, and cannot have a position at a time
        for value in reversed(dependencies([seed], ordered)):
            is_early = value in ready or not fits(value)
            ready.update([value] if is_early else [])
            ready.update(
                r for r in reads_of(value) if is_early or not self._in_step(value, r, axis)
            )

        split = before, inside, after = _Split([], [], [])
        for value in ordered:
            reads = reads_of(value).keys()
            near = [read for read in inside if read in reads]
            if value in ready:
                before.append(value)
            elif (
                reads.isdisjoint(after)
                and all(self._in_step(value, read, axis) for read in near)
                and (fits(value) or (near and self._is_one_number(value, axis, bound)))
            ):
                inside.append(value)
            elif near or value.is_scan or not reads.isdisjoint(after):
                after.append(value)
            else:
                before.append(value)
        for value in inside[::-1]:
            if value is not seed and self._can_wait(value, split, axis, bound):
                inside.remove(value)
                after.insert(0, value)
        return split

    def _outer_axes(self, value: Value, bound: frozenset[Axis]) -> list[Axis]:
        """Those that may be looped along around it, from the outside in."""
        vector = next((axis for axis in value.vectors if axis not in bound), None)
        # A total is added to anyway, and a fold leaves its registers at the end of each row.
        is_added_to = value in self.totals and vector in value.reduced
        axes = self.kernel.in_order(value.space) if is_added_to else value.layout
        return [axis for axis in axes if axis not in bound and axis != vector]

    def _can_loop(self, value: Value, axis: Axis, bound: frozenset[Axis]) -> bool:
        """Whether its own loop along `axis` would have no bounds, stripes or prefetches."""
        node = value.node
        if value in self.whole or node.op in (ARGSORT, SCAN) or is_contraction(node):
            return False
        if (node.op == REDUCE and node.value.into) or axis == value.crossing:
            return False
        conditions = [*value.mask, *self.needs.get(value, ())]
        picks = (positions_of(s).values() for s in value.sources if s.op == SUBSCRIPT)
        return (
            axis not in ragged_bounds(conditions)[0]
            and not any(each.axes <= bound | {axis} for each in conditions)
            and all(axis not in to.axes or affine(to, axis) for p in picks for to in p)
        )

    def _is_one_number(self, value: Value, axis: Axis, bound: frozenset[Axis]) -> bool:
        """Such as the logarithm of a row's sum. In the loop, it has no vectors."""
        return value.space - bound == {axis} == value.node.axes - bound and self._can_loop(
            value, axis, bound
        )

    def _in_step(self, value: Value, read: Value, axis: Axis) -> bool:
        """Whether it needs `read` only at its own position along `axis`."""
        if axis in reads_of(value)[read] or axis in read.reduced or read in self.totals:
            return False
        return not self.values.reads_end(value, read, axis)

    def _can_wait(self, value: Value, split: _Split, axis: Axis, bound: frozenset[Axis]) -> bool:
        """Whether it gains nothing from the loop, and may from a later one."""
        if value.is_scan or any(value in reads_of(each) for each in split.inside):
            return False
        if self._is_one_number(value, axis, bound):
            return True
        is_read_later = any(value in reads_of(each) for each in split.after)
        return is_read_later and reads_of(value).keys().isdisjoint(split.inside)


def takes_rows_in_turn(scan: Value) -> bool:
    """Where steps are neighbours in memory, each row takes all its steps in turn."""
    return all(state.layout[-1] == scan.node.value.axis for state in scan.nexts)
