"""Chooses the values that are stored. Any other is computed inside the loops that need it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..ir.arrays import conjuncts
from ..ir.dtypes import INT64
from ..ir.nodes import (
    ARGSORT,
    CARRY,
    CONVERT,
    LAST,
    LOOPING,
    READ,
    REDUCE,
    SCAN,
    STATES,
    SUBSCRIPT,
    Axis,
    Node,
    axes_of,
    reachable,
)
from ..ir.primitives import cost_of
from .kernel import Kernel, Tensor
from .masks import ragged_bounds
from .nest import GAP
from .rewrites import PRODUCT

COPY = "copy"  # its argument, spread along its own axes and stored; `value` tells copies apart

_WORTH_HOISTING = 4  # out of loops along axes that it lacks
_WORTH_SHARING = 10
_WORTH_KEEPING = 64  # from one stage for another
_PER_SPREAD = 16  # a computed value with fewer axes, such as a mean, may end a stage
_ON_POSITIONS = {"add", "sub", "mul", "neg", "abs", "min", "max", CONVERT, "and", "or", "not"}
_ON_POSITIONS |= {"lt", "le", "gt", "ge", "eq", "ne", GAP}


@dataclass(eq=False)
class Value:
    """A node that has memory, and loops of its own."""

    node: Node
    name: str
    is_local: bool = False  # lives in a tile, so each stage that needs it computes it
    tensor: Tensor | None = None  # where it goes, if it is a result
    # What its loops load, and along which axes they do so at other positions than their own.
    reads: dict[Value, set[Axis]] = field(default_factory=dict)
    sources: list[Node] = field(default_factory=list)  # the loads: of tensors and states too
    is_repeated: bool = False  # computed in several places, which must agree to the bit
    layout: tuple[Axis, ...] = ()
    crossing: Axis | None = None  # along which it loads neighbours, where its vectors do not
    vectors: tuple[Axis, ...] = ()  # the axes for its innermost loop, best first
    transposed: dict[Node, Value] = field(default_factory=dict)  # copies to load instead
    # Of a scan: the start of each state, what a step computes, and each state's next value.
    starts: list[Value] = field(default_factory=list)
    body: list[Value] = field(default_factory=list)
    nexts: list[Value] = field(default_factory=list)
    sequences: set[int] = field(default_factory=set)  # the states that are read at each step

    @cached_property
    def space(self) -> frozenset[Axis]:
        """The axes that its loops run along."""
        node = self.node
        if node.op == REDUCE:
            return axes_of(node.args).union(node.value.over)
        return node.axes | {node.value.axis} if node.op == ARGSORT else node.axes

    @cached_property
    def reduced(self) -> frozenset[Axis]:
        return frozenset(self.node.value.over if self.node.op == REDUCE else ())

    @property
    def is_scan(self) -> bool:
        return self.node.op == SCAN

    @property
    def mask(self) -> list[Node]:
        return conjuncts(self.node.args[1]) if self.node.op == REDUCE else []

    @property
    def parts(self) -> list[Value]:
        """Itself, and all that it holds if it is a scan."""
        return [self, *parts_of(self.starts + self.body + self.nexts)]


@dataclass
class Values:
    by_node: dict[Node, Value]
    scans: dict[Node, Value]  # by carry
    results: list[Value]  # of outputs and refs
    checks: list[Value]
    kept: set[Node] = field(default_factory=set)  # the scans that run once, and store their states
    sliding: set[Axis] = field(default_factory=set)  # the axes of windows that slide along others

    def source(self, node: Node) -> Value | None:
        """What holds `node`."""
        return self.by_node.get(node) or self.scan_of(node)

    def scan_of(self, node: Node) -> Value | None:
        """The scan that `node` is a state of."""
        return self.by_node[node.args[0]] if node.op in STATES else self.scans.get(node)

    def reads_end(self, value: Value, scan: Value, axis: Axis | None) -> bool:
        """Whether `value` loads a state of `scan` as it is after all of `axis`."""
        sources = (source for part in value.parts for source in part.sources)
        return any(
            self.scan_of(node) is scan and axis not in node.axes
            for source in sources
            for node in (source, *source.args[:1])
        )

    def fill_bodies(self) -> None:
        """Gives each scan the values that its steps compute."""
        held = {part for scan in self.scans.values() for part in scan.starts + scan.nexts}
        stepped = (
            value for node, value in self.by_node.items() if node.carries and value not in held
        )
        # A transposed copy is younger than its readers.
        for value in sorted(
            stepped,
            key=lambda v: ((v.node.args[0] if v.node.op == COPY else v.node).index, v.node.index),
        ):
            scans = (self.scans[carry] for carry in value.node.carries)
            min(scans, key=lambda scan: scan.node.index).body.append(value)

    def inlined(self, roots: Iterable[Node]) -> list[Node]:
        """What computing `roots` takes, down to what is loaded."""
        return reachable(roots, lambda node: node in self.by_node or node.op in STATES)


def choose_values(kernel: Kernel) -> Values:
    return _Chooser(kernel).run()


def dependencies(roots: Iterable[Value], through: Iterable[Value] | None = None) -> list[Value]:
    """`roots` and what they read, each after all that it reads: of `through` alone, if given."""
    allowed = None if through is None else set(through)
    ordered: dict[Value, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            ordered[value] = None
        elif value not in ordered:
            pending.append((value, True))
            reads = (read for read in reads_of(value) if allowed is None or read in allowed)
            pending += [(read, False) for read in reversed(list(reads))]
    return list(ordered)


def parts_of(values: Iterable[Value]) -> list[Value]:
    return [part for value in values for part in value.parts]


def reads_of(value: Value) -> dict[Value, set[Axis]]:
    """What it reads from outside itself."""
    parts = value.parts
    found: dict[Value, set[Axis]] = {}
    for part in parts:
        for read, axes in part.reads.items():
            if read not in parts:
                found.setdefault(read, set()).update(axes)
    return found


class _Chooser:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.builder = kernel, kernel.builder
        self.values = Values({}, {}, [], [])
        self.nodes = reachable([*kernel.results.values(), *kernel.checks])
        self.costs: dict[Node, int] = {}
        self.repeats: dict[Node, int] = {}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            self.costs[node] = self._cost(node)
            for arg in node.args:
                self.users[arg].append(node)
        for node in self.nodes:
            self.repeats[node] = self._repeat(node)
        self.owners: dict[Node, dict[Value, None]] = defaultdict(dict)  # whose loops need it
        self.steps: set[Value] = set()  # those that a scan computes at each step

    def run(self) -> Values:
        values = self.values
        values.kept.update(node for node in self.nodes if node.op == SCAN and self._is_kept(node))
        values.checks += [
            self._copy(node, "check", k, ()) for k, node in enumerate(self.kernel.checks)
        ]
        values.results += [self._result(*pair) for pair in self.kernel.results.items()]
        for node in reversed(self.nodes):
            self._visit(node)
        for value in values.by_node.values():
            self._find_reads(value)
        return values

    def _cost(self, node: Node) -> int:
        if not node.axes or not node.is_elementwise:
            return int(node.op == SUBSCRIPT)
        # An argument with fewer axes is cheap, or else stored.
        inlined = sum(self.costs[arg] for arg in node.args if arg.axes == node.axes)
        is_rounded = node.op == CONVERT and node.type is INT64 and node.args[0].type.kind == "float"
        return min((_WORTH_SHARING if is_rounded else cost_of(node.op)) + inlined, _WORTH_KEEPING)

    def _repeat(self, node: Node) -> int:
        """What another stage would pay to compute it again, from the values that are kept."""
        if not node.is_elementwise:
            return 0
        cost = cost_of(node.op)
        for arg in dict.fromkeys(node.args):
            if arg.axes != node.axes:
                cost += _PER_SPREAD * bool(arg.args and not arg.is_per_call)
            elif len(self.users[arg]) < 2 or self.repeats[arg] < _WORTH_KEEPING:
                cost += self.repeats[arg]
        return cost

    def _is_kept(self, scan: Node) -> bool:
        """Whether its steps are costly, and all its states together no larger than tensors."""
        if scan.carries or not all(self.kernel.shapes.can_hold(s.axes) for s in scan.value.carries):
            return False
        steps = [node for node in reachable(scan.args, lambda n: not n.carries) if node.carries]
        is_looping = any(node.op in LOOPING for node in steps)
        return is_looping or sum(cost_of(node.op) for node in steps) >= _WORTH_KEEPING

    def _is_kept_state(self, node: Node) -> bool:
        return node.op in STATES and node.args[0] in self.values.kept

    def _add(self, node: Node, name: str, *, is_local: bool = False) -> Value:
        value = self.values.by_node[node] = Value(node, name, is_local)
        if node.carries:
            self.steps.add(value)
        for arg in () if node.op == SCAN else node.args:
            self.owners[arg][value] = None
        return value

    def _copy(self, node: Node, name: str, key: object, axes: Iterable[Axis]) -> Value:
        return self._add(self.builder.node(COPY, [node], node.type, (name, key), axes), name)

    def _result(self, name: str, node: Node) -> Value:
        tensor = self.kernel.tensors[name]
        is_taken = node in self.values.by_node or tensor.is_ref
        # An unwanted output has no memory for others to read.
        is_shared = bool(self.users[node]) or list(self.kernel.results.values()).count(node) > 1
        if tensor.is_ref and not self._can_overwrite(node) and node not in self.values.by_node:
            self._add(node, f"new_{name}")
        if (
            (node.op in (REDUCE, ARGSORT) or self._is_kept_state(node))
            and node.axes == set(tensor.axes)
            and not (is_taken or (tensor.is_optional and is_shared))
        ):
            value = self._add(node, name)
        else:
            value = self._copy(node, name, "result", tensor.axes)
        value.tensor = tensor
        return value

    def _can_overwrite(self, result: Node) -> bool:
        """Whether it needs refs only at the position that is being written, or once stored."""

        def is_stored(node: Node) -> bool:
            return node.op in (REDUCE, ARGSORT) and self.kernel.shapes.can_hold(node.axes)

        return not any(
            node.op in (SUBSCRIPT, REDUCE, ARGSORT, SCAN) and not is_stored(node)
            for node in reachable([result], is_stored)
        )

    def _visit(self, node: Node) -> None:
        """All that use `node` have been visited."""
        if node in self.values.by_node:
            return
        is_small = self.kernel.shapes.can_hold(node.axes) and not node.carries
        name = self.kernel.label(node).name
        if node.op == SCAN:
            self._add_scan(node)
        elif node.op in (REDUCE, ARGSORT):
            self._add(node, name, is_local=not is_small and not self._outlasts_scan(node))
        elif self._is_read_elsewhere(node, is_small):
            # A copy is quick to make again, and then stays in the cache.
            self._add(node, name, is_local=not is_small or node.op == SUBSCRIPT)
        elif self._is_shared(node):
            is_kept = is_small and self.repeats[node] >= _WORTH_KEEPING
            self._add(node, name, is_local=not is_kept)
        elif node.op not in STATES:
            for arg in node.args:
                self.owners[arg].update(self.owners[node])

    def _add_scan(self, node: Node) -> None:
        scan = self._add(node, "scan", is_local=True)
        carries = node.value.carries
        scan.sequences = {user.value for user in self.users[node] if user.op != LAST}
        for k, held in enumerate(carries):
            name = self.kernel.label(held if held in self.kernel.labels else node).name
            before = held.axes - {node.value.axis}
            scan.starts.append(self._copy(node.args[k], name, (held, "start"), before))
            scan.nexts.append(self._copy(node.args[len(carries) + k], name, held, held.axes))
            self.values.scans[held] = scan
        self.steps.update(scan.nexts)

    def _outlasts_scan(self, node: Node) -> bool:
        """A sum over all steps is kept whole, so that larger states need not be."""
        if node.op != REDUCE or node.carries:
            return False
        scans = (n for n in reachable([node]) if n.op == SCAN and n.value.axis in node.value.over)
        return any(node.axes <= state.axes for scan in scans for state in scan.value.carries)

    def _is_read_elsewhere(self, node: Node, is_small: bool) -> bool:
        """Whether some loops need it at other positions than their own, or many times."""
        users, owners = self.users[node], self.owners[node]
        is_addressed = any(
            user.op in (PRODUCT, ARGSORT) or (user.op == SUBSCRIPT and user.args[0] is node)
            for user in users
        )
        spreads = [owner for owner in owners if owner.space != node.axes]
        if node.op in STATES:
            is_wanted = is_addressed or bool(spreads) or node.op == LAST
            return is_small and (is_wanted or self._is_kept_state(node))
        if tensor := self.kernel.tensor_of(node):
            # An optional input may be one number, and has no strides to hand to a routine.
            return tensor.is_optional and any(user.op in (PRODUCT, ARGSORT) for user in users)
        if is_addressed:
            return node.op != CARRY
        if not self._is_costly(node, _WORTH_HOISTING):
            return False
        # A ragged loop would use a few positions of a local value, and pay for all.
        return any(is_small or not self._is_ragged_along(owner, node) for owner in spreads)

    def _is_ragged_along(self, owner: Value, node: Node) -> bool:
        return not node.axes.issuperset(ragged_bounds(owner.mask)[1])

    def _is_shared(self, node: Node) -> bool:
        owners = self.owners[node]
        if not self._is_costly(node, _WORTH_SHARING) or any(o.space != node.axes for o in owners):
            return False
        # Steps and scatters may not be vector loops, so their math gets one of its own.
        return len(owners) > 1 or any(
            (owner in self.steps and not node.carries)
            or (owner.node.op == REDUCE and owner.node.value.into)
            for owner in owners
        )

    def _is_costly(self, node: Node, least: int) -> bool:
        """Arithmetic on positions stays in sight, where it can become bounds and strides."""
        on_positions = node.op in _ON_POSITIONS and node.args[0].type.kind != "float"
        return self.costs[node] >= least and not on_positions and node.op != PRODUCT

    def _find_reads(self, value: Value) -> None:
        for load, source in self._loads(value.node):
            value.sources.append(load)
            is_itself = source is value.node
            if read := (self.values.scan_of if is_itself else self.values.source)(source):
                value.reads.setdefault(read, set()).update(() if load is source else load.value)

    def _loads(self, root: Node) -> Iterator[tuple[Node, Node]]:
        """Each load that computing `root` makes, and what it loads from."""
        if root.op in (SCAN, *STATES, READ):
            yield from [(root, root)] if root.op in STATES or self.kernel.tensor_of(root) else []
            return
        stored = self.values.by_node
        seen = {root}
        pending = [root]
        while pending:
            node = pending.pop()
            if node is not root and (node in stored or node.op in STATES or not node.args):
                if self.values.source(node) or self.kernel.tensor_of(node):
                    yield node, node
                continue
            if node.op == SUBSCRIPT:
                yield node, node.args[0]
            args = node.args[1:] if node.op == SUBSCRIPT else node.args
            pending += [arg for arg in dict.fromkeys(args) if arg not in seen]
            seen.update(args)
