"""The expression graph. A `Builder` makes the nodes, so equal expressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from .dtypes import DType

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
ACROSS_POSITIONS = {REDUCE, SUBSCRIPT, ARGSORT, SCAN, *STATES}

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

    def is_const(self, value: object) -> bool:
        return self.op == CONST and bool(self.value == value)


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


def reachable(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The nodes that `roots` need, arguments first. What lies behind `stop` is left out."""
    found = set(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        for arg in () if stop(node) else node.args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda node: node.index)


def names_read(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.op == READ}
