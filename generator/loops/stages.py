"""Groups values into stages. A stage is cut into tiles, and each tile computes its part of them all.

A stage's *roots* are values that no other stage computes. With them come the local values that they
need, which exist only in a tile. So what is larger than any tensor is never stored whole.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from ..ir.nodes import (
    ARGSORT,
    LEADING,
    LOOPING,
    READ,
    REDUCE,
    STATES,
    SUBSCRIPT,
    Axis,
    Node,
    axes_of,
)
from .kernel import Kernel
from .masks import ragged_bounds
from .rewrites import is_contraction
from .values import Value, Values, dependencies, parts_of, reads_of

MAX_TILED = 8  # OW_MAX_TILED

# The shortest tiles that are still fast.
_VECTOR, _LONG_VECTOR, _STEPS, _VECTOR_OF_STEPS = 64, 256, 16, 1024
_CONTRACTED, _SUMMED, _SUMMED_IN_STEPS = 48, 32, 16
_SLIDING = 4  # windows overlap only within a tile


@dataclass
class Stage:
    roots: list[Value]
    members: list[Value]  # with the local values, each after what it reads
    allowed: frozenset[Axis]  # may be cut into tiles
    tiled: dict[Axis, int] = field(default_factory=dict)  # those that are, and their least extents
    in_order: Axis | None = None  # the one of them that scans run along
    is_closed: bool = False  # it stores the states of a scan, which joining would run again

    @property
    def totals(self) -> list[Value]:
        """The reductions over several tiles, which only later stages can read."""
        return [root for root in self.roots if not root.reduced.isdisjoint(self.tiled)]

    @property
    def vectors(self) -> frozenset[Axis]:
        return _vectors(value for value in self.members if not is_contraction(value.node))

    def is_summed(self, axis: Axis) -> bool:
        return any(axis in root.reduced for root in self.roots)


def choose_stages(kernel: Kernel, values: Values) -> list[Stage]:
    """Refs are written by the last stages, the largest first, since it may read the others."""
    grouper = _Grouper(kernel, values)
    refs = [value for value in values.results if value.tensor and value.tensor.is_ref]
    for_checks = [read for check in values.checks for read in check.reads]
    for value in dependencies([*for_checks, *values.checks, *values.results]):
        if value.node.op in STATES and value.node.args[0] in values.kept:
            grouper.place_states(value.node.args[0])
        elif not value.is_local and value not in refs:
            grouper.place(value)
    shapes = dict.fromkeys(ref.node.axes for ref in refs)
    for axes in sorted(shapes, key=lambda axes: -len(axes)):
        roots = [ref for ref in refs if ref.node.axes == axes]
        grouper.stages.append(Stage(roots, dependencies(roots, grouper.locals), axes))
    for stage in grouper.stages:
        grouper.choose_tiles(stage)
    return grouper.stages


def needed_whole(value: Value, within: Container[Value], *, is_root: bool = False) -> set[Axis]:
    """The axes that cannot be cut, if the values `within` exist only in the piece."""
    node = value.node
    axes = {axis for read, moved in value.reads.items() if read in within for axis in moved}
    if node.op == ARGSORT:
        axes.update(node.value)
    if node.op == REDUCE:
        sent = set(node.value.into)
        axes |= sent - value.reduced if is_root else sent | value.reduced
        # Each piece along such an axis would look at every range.
        axes |= ragged_bounds(value.mask)[0]
    return axes


class _Grouper:
    def __init__(self, kernel: Kernel, values: Values) -> None:
        self.kernel, self.values = kernel, values
        self.locals = {value for value in values.by_node.values() if value.is_local}
        self.heavy = {v for v in values.by_node.values() if not kernel.shapes.can_hold(v.space)}
        self.stages: list[Stage] = []
        self.alone: dict[Value, Stage] = {}

    def place(self, root: Value) -> None:
        members = dependencies([root], self.locals)
        alone = self.alone[root] = Stage([root], members, self.allowed_axes(root, members))
        self.stages.append(alone)
        number: int | None = len(self.stages) - 1
        while number is not None:
            number = self.move_up(number)

    def place_states(self, scan: Node) -> None:
        stored = self.values.by_node
        roots = [
            value for node, value in stored.items() if node.op in STATES and node.args[0] is scan
        ]
        if not any(stage.roots == roots for stage in self.stages):
            each = (self.allowed_axes(root, dependencies([root], self.locals)) for root in roots)
            members = dependencies(roots, self.locals)
            self.stages.append(Stage(roots, members, frozenset.intersection(*each), is_closed=True))

    def move_up(self, number: int) -> int | None:
        """Joins a stage to an earlier one if it can, and gives the number of that."""
        stage = self.stages[number]
        reads = {read for member in stage.members for read in reads_of(member)}
        for earlier in reversed(range(number)):
            if joined := self.join(self.stages[earlier], stage):
                self.stages[earlier] = joined
                del self.stages[number]
                return earlier
            if not reads.isdisjoint(self.stages[earlier].roots):
                break
        return None

    def allowed_axes(self, root: Value, members: list[Value]) -> frozenset[Axis]:
        scanned = _scanned(members)
        allowed = set((root.space - self.kernel.few) | scanned)
        for part in parts_of(members):
            allowed -= needed_whole(part, self.locals, is_root=part is root)
            if part.is_scan and part.node.carries:
                allowed.discard(part.node.value.axis)
        possible = self.with_one_scan(allowed, members)
        # A reduction that lacks an axis would be repeated for each tile along it.
        for member in members[:-1]:
            if member.node.op in LOOPING:
                allowed &= member.node.axes | scanned
        for member in members:
            for axis in self.kernel.in_order(possible & member.node.axes):
                if not self.kernel.shapes.can_hold(member.node.axes - allowed - self.kernel.few):
                    allowed.add(axis)
        return self.with_one_scan(allowed, members)

    def with_one_scan(self, axes: Iterable[Axis], members: list[Value]) -> frozenset[Axis]:
        """Only one axis can be walked in order: that of the largest states."""
        axes = frozenset(axes)
        scans = [m.node for m in members if m.is_scan and m.node.value.axis in axes]
        chosen = sorted(scans, key=lambda scan: len(scan.axes))[-1:]
        return axes - _scanned(members) | {scan.value.axis for scan in chosen}

    def join(self, stage: Stage, later: Stage) -> Stage | None:
        """None where sharing tiles would cost memory or threads."""
        if stage.is_closed:
            return None
        roots = stage.roots + later.roots
        members = list(dict.fromkeys(stage.members + later.members))
        allowed = set(stage.allowed & later.allowed)
        is_related = False
        for member in later.members:
            for read, moved in reads_of(member).items():
                if read in stage.roots:
                    is_related = True
                    allowed -= moved | read.reduced | (read.node.axes - read.space)
        joined = Stage(roots, members, self.with_one_scan(allowed, members))
        shares_work = any(
            member in self.heavy or member.is_scan
            for member in set(later.members).intersection(stage.members)
        )
        # The tiles of the earlier stage are as large already, and have what the later one reads.
        rides_along = (
            joined.allowed == stage.allowed
            and all(any(m.space <= other.space for other in stage.members) for m in later.members)
            and (is_related or not _streamed(stage).isdisjoint(_streamed(later)))
        )
        is_light = self.heavy.isdisjoint(later.members)
        spaces = frozenset().union(*(member.space for member in later.members))
        for before in (stage, later):
            lost = before.allowed - joined.allowed
            if not lost.isdisjoint(_scanned(self.heavy.intersection(before.members))):
                return None
            if not lost or shares_work or (before is later and rides_along):
                continue
            is_heavy = not self.heavy.isdisjoint(before.members)
            has_rows = bool(self.spreading(joined) - {LEADING})
            spare = _vectors(before.members) if has_rows else ()
            is_spare = all(before.is_summed(axis) or axis in spare for axis in lost)
            if not is_related or (is_heavy and not is_spare):
                return None
            # What ends a sum is too little work for all the others to lose an axis by it.
            if (
                is_heavy
                and is_light
                and lost & axes_of(root.node for root in before.roots) - spaces
            ):
                return None
            if self.spreading(before) and not self.spreading(joined):
                return None
        for own in (self.alone[root] for root in roots):
            if self.excess(own.members, joined.allowed) > self.excess(own.members, own.allowed):
                return None
        return joined if joined.allowed or not (stage.allowed or later.allowed) else None

    def excess(self, members: list[Value], tiled: Iterable[Axis]) -> int:
        """How many of them would be, even in one tile, larger than any tensor."""
        can_hold = self.kernel.shapes.can_hold
        return sum(
            m.is_local and not can_hold(m.node.axes.difference(tiled, self.kernel.few))
            for m in members
        )

    def spreading(self, stage: Stage, among: Iterable[Axis] | None = None) -> frozenset[Axis]:
        """The axes that can give many tiles."""
        axes = frozenset(stage.allowed if among is None else among)
        return axes - _vectors(stage.members) - _scanned(stage.members)

    def choose_tiles(self, stage: Stage) -> None:
        members, allowed = stage.members, stage.allowed
        scanned, vectors = _scanned(members) & allowed, _vectors(members)
        stage.in_order = min(scanned, default=None)
        beside_leading = {a for s in self.kernel.shapes.shapes if LEADING in s for a in s}
        order = sorted(
            self.kernel.in_order(allowed), key=lambda a: (a in vectors, a not in beside_leading)
        )
        chosen = {axis for axis in order if axis in scanned or not stage.is_summed(axis)}
        for axis in order:
            if axis not in chosen and self.is_worth_totals(stage, axis, chosen):
                chosen.add(axis)
        kept = sorted(chosen, key=lambda a: (a not in scanned, order.index(a)))[:MAX_TILED]
        order = [axis for axis in order if axis in kept]
        stage.tiled = {axis: self.least_extent(stage, axis, order) for axis in order}

    def is_worth_totals(self, stage: Stage, axis: Axis, chosen: set[Axis]) -> bool:
        """Whether to cut an axis that some roots reduce, which then need partial results."""
        members, can_hold = stage.members, self.kernel.shapes.can_hold
        # Those that have partial results anyway get no more of them.
        roots = (root for root in stage.roots if axis in root.reduced)
        if all(
            len(root.node.axes) < 2 or root.reduced & (chosen - _scanned(members)) for root in roots
        ):
            return True
        large = [m for m in members if m.is_local and not can_hold(m.node.axes)]
        factors = {read for m in members if is_contraction(m.node) for read in m.reads}
        if any(axis == m.layout[-1] and m not in factors for m in large if not m.is_scan):
            return True
        # Such an axis may be of any length.
        shapes = self.kernel.shapes.shapes
        is_outer = any(LEADING in shape and axis in shape[:-1] for shape in shapes)
        if is_outer and any(axis in m.node.axes for m in large):
            return True
        if self.excess(members, chosen | {axis}) < self.excess(members, chosen):
            return True
        if axis in _vectors(members):
            return not chosen - _scanned(members)
        return not self.spreading(stage, chosen)

    def least_extent(self, stage: Stage, axis: Axis, order: list[Axis]) -> int:
        members = stage.members
        if axis == stage.in_order:
            return _VECTOR_OF_STEPS if axis in _vectors(members) else _STEPS
        is_heavy = not self.heavy.isdisjoint(members) and not stage.in_order
        if axis in _vectors(members):
            return _LONG_VECTOR if is_heavy else _VECTOR
        copies = [r for m in members if is_contraction(m.node) for r in m.reads if r.is_local]
        if any(copy.vectors[:1] == (axis,) for copy in copies):
            return _VECTOR
        for part in (part.node for member in members for part in member.parts):
            if is_contraction(part):
                a, b = (factor.axes for factor in part.args[0].args)
                for group in (a - b, b - a, set(part.value.over)):
                    if [each for each in order if each in group][-1:] == [axis]:
                        return _CONTRACTED
        if axis == LEADING:
            return 1
        if not stage.is_summed(axis):
            picks = (s.args[1:] for copy in copies for s in copy.sources if s.op == SUBSCRIPT)
            return _SLIDING if any({axis} < to.axes for each in picks for to in each) else 1
        return _SUMMED if is_heavy else _SUMMED_IN_STEPS if stage.in_order else 1


def _streamed(stage: Stage) -> set[Node]:
    """The tensors of which some member loads a new element at each position."""
    return {
        source
        for member in stage.members
        for source in member.sources
        if source.op == READ and source.axes == member.space
    }


def _scanned(members: Iterable[Value]) -> frozenset[Axis]:
    return frozenset(member.node.value.axis for member in members if member.is_scan)


def _vectors(members: Iterable[Value]) -> frozenset[Axis]:
    """Of the values that take most of the time: those with the most axes."""
    parts = [part for part in parts_of(members) if not part.is_scan]
    spaces = {part.space for part in parts}
    largest = (part for part in parts if not any(part.space < space for space in spaces))
    return frozenset(axis for part in largest for axis in part.vectors[:1] or part.layout[-1:])
