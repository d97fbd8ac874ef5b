"""The expression graph. A `Builder` makes the nodes, so equal expressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .dtypes import BOOL, INT64, STRING, WEAK_FLOAT, WEAK_INT, DType

MAX_STEPS = 20_000

_Item = TypeVar("_Item")

# The name of an axis. One of a fixed size is named by that size, as in "3". Primes make further
# axes of the same size, for a value that needs one axis twice.
Axis: TypeAlias = str
LEADING = "..."  # all the leading axes, as one


# The operations that are not primitives.
CONST = "const"  # `value` is the number
READ = "read"  # `value` names an input, an attribute or a dimension
ARANGE = "arange"  # the position along the axis `value`
CONVERT = "convert"
SELECT = "select"  # args: condition, if true, if false
REDUCE = "reduce"  # args: term, mask, and a position for each axis of `value.into`
SUBSCRIPT = "subscript"  # args: source, and a position for each axis in `value`
ARGSORT = "argsort"  # args: keys; `value` is a `Sort`
SCAN = "scan"  # args: the start of each state, then its next value; `value` is a `Scan`
CARRY = "carry"  # inside a scan: a state before the step
BEFORE = "before"  # args: a scan. Its state number `value` before each step,
AFTER = "after"  # after each step,
LAST = "last"  # and after all of them

STATES = (BEFORE, AFTER, LAST)
LOOPING = (REDUCE, ARGSORT, SCAN)
ACROSS_POSITIONS = {*LOOPING, SUBSCRIPT, *STATES}

Combine: TypeAlias = Literal["sum", "prod", "amax", "amin"]


class Reduction(NamedTuple):
    """The term may lack axes of `over`. One that is sent out of range is left out."""

    combine: Combine
    over: tuple[Axis, ...]
    into: tuple[Axis, ...]


class Sort(NamedTuple):
    """The positions along `axis` in order, for as many as the axis `result` holds."""

    axis: Axis
    result: Axis


class Scan(NamedTuple):
    axis: Axis
    is_reversed: bool
    carries: tuple[Node, ...]  # what the next values are computed from; no other scan has these


@dataclass(frozen=True, eq=False)
class Node:
    """An array over `axes`. Operations align axes by name, so their order means nothing."""

    builder: Builder = field(repr=False)  # which also makes all that is computed from it
    op: str
    args: tuple[Node, ...] = field(repr=False)
    type: DType
    value: Any
    index: int  # greater than that of every argument
    axes: frozenset[Axis] = field(repr=False)
    carries: frozenset[Node] = field(repr=False)  # those it depends on, of the scans that it is in
    is_per_call: bool = field(repr=False)  # whether it follows from scalars alone

    @property
    def is_elementwise(self) -> bool:
        """Whether each position follows from the same position of its arguments."""
        return bool(self.args) and self.op not in ACROSS_POSITIONS

    @property
    def has_data(self) -> bool:
        """Whether it depends on the elements of a tensor."""
        return any(node.op == READ and node.axes for node in reachable([self]))

    def is_const(self, value: object) -> bool:
        return self.op == CONST and bool(self.value == value)


class Invalid(Exception):
    """An expression without a meaning. Whoever knows its place turns this into a diagnostic."""


class Builder:
    """The nodes of one graph. `elementwise` and `arrays` make those that have arguments."""

    def __init__(self, size_types: Mapping[str, DType] | None = None) -> None:
        """`size_types` has the scalar integer inputs, since one of them may be an axis."""
        self._size_types = size_types or {}
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._steps = 0
        self.origin: dict[Node, Node] = {}  # of a node that was made by rewriting an older one

    @property
    def is_exhausted(self) -> bool:
        return self._steps > MAX_STEPS

    def step(self) -> None:
        """Counts work, as functions that call each other twice grow exponentially."""
        self._steps += 1
        if self.is_exhausted:
            raise Invalid(f"the code takes more than {MAX_STEPS:,} steps with functions inlined")

    def const(self, value: bool | int | float | str, dtype: DType | None = None) -> Node:
        dtype = dtype or {bool: BOOL, int: WEAK_INT, float: WEAK_FLOAT, str: STRING}[type(value)]
        if dtype.kind == "int" and not dtype.limits[0] <= int(value) <= dtype.limits[1]:
            raise Invalid(f"{value} does not fit {dtype.name}")
        if dtype.kind == "float":
            with np.errstate(all="ignore"):
                value = np.array(value, dtype.name).item()
        elif dtype is not STRING:
            value = bool(value) if dtype is BOOL else int(value)
        return self.node(CONST, (), dtype, value, ())

    def read(self, name: str, dtype: DType, axes: Iterable[Axis] = ()) -> Node:
        return self.node(READ, (), dtype, name, axes)

    def arange(self, axis: Axis) -> Node:
        return self.node(ARANGE, (), INT64, axis, [axis])

    def size(self, axis: Axis) -> Node:
        """As a spec's code sees it: weak, unless an input gives it."""
        name = axis.rstrip("'")
        if name.isdecimal():
            return self.const(int(name))
        size = self.read(name, self._size_types.get(name, WEAK_INT))
        return size if size.type in (WEAK_INT, INT64) else operation(CONVERT, [size], INT64)

    def node(
        self, op: str, args: Sequence[Node], dtype: DType, value: Any, axes: Iterable[Axis]
    ) -> Node:
        """As it is given, with no check and no simplification."""
        args, axes = tuple(args), frozenset(axes)
        # repr tells -0.0 from 0.0, and equates NaNs.
        key = (op, args, dtype, repr(value) if op == CONST else value, axes)
        if (node := self._nodes.get(key)) is None:
            carries = frozenset().union(*(arg.carries for arg in args))
            carries -= frozenset(value.carries if op == SCAN else ())
            is_per_call = (
                not axes and op not in ACROSS_POSITIONS and all(a.is_per_call for a in args)
            )
            node = Node(self, op, args, dtype, value, self.count, axes, carries, is_per_call)
            if op == CARRY:
                object.__setattr__(node, "carries", frozenset([node]))
            self._nodes[key] = node
        return node

    @property
    def count(self) -> int:
        return len(self._nodes)


def operation(op: str, args: Sequence[Node], dtype: DType, value: Any = None) -> Node:
    """A node with all the axes of its arguments, and no check or simplification."""
    return args[0].builder.node(op, args, dtype, value, axes_of(args))


def axes_of(nodes: Iterable[Node]) -> frozenset[Axis]:
    return frozenset().union(*(node.axes for node in nodes))


class Fault(NamedTuple):
    """An error of a call, sought before anything is written. `values` fill the `{}`s of `message`.

    In a nest no node here has axes. In a row kernel `happens` may, and there are no values.
    """

    message: str
    happens: Node
    may_happen: Node  # holds whenever `happens` does, and is cheaper to find
    values: tuple[Node, ...] = ()

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.happens, self.may_happen, *self.values)


def closure(roots: Iterable[_Item], leads_to: Callable[[_Item], Iterable[_Item]]) -> set[_Item]:
    """`roots`, what they lead to, and so on."""
    found = set(roots)
    pending = list(found)
    while pending:
        for item in leads_to(pending.pop()):
            if item not in found:
                found.add(item)
                pending.append(item)
    return found


def reachable(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that `roots` need, arguments first. What lies behind `stop` is left out."""
    return in_order(closure(roots, lambda node: () if stop and stop(node) else node.args))


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """Arguments first, and the same in every run."""
    return sorted(nodes, key=attrgetter("index"))


def names_read(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.op == READ}
