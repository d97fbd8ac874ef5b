"""The loop nest: what every back end is given. Its expressions are nodes at one position.

`arange(k)` is the counter of the loop along `k`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ..ir.affine import minus
from ..ir.dtypes import DType
from ..ir.elementwise import apply
from ..ir.nodes import CONST, Axis, Combine, Node
from ..lower.statements import Label

STRIP = 512  # OW_STRIP: the most positions in a piece of a loop
ROUNDS = 64  # OW_ROUNDS: the most terms in a running float32 sum

VARIABLE = "variable"  # `value` is its name
LOAD = "load"  # args: an offset in the buffer `value`
WINDOW = "window"  # args: a condition, an offset. That place in the buffer `value`, or else zeros
PEEK = "peek"  # args: a window, an offset from it of at most twice STRIP either way
RUN = "run"  # args: value, step, most. For how many steps `value >= 0` stays as it is
GAP = "gap"  # args: a, b. `a - b`, or the nearest int64
BLEND = "blend"  # args: a condition and two floats. A choice that is no branch
DECAY = "decay"  # the `value` of an `exp` whose argument is never above 0, which is cheaper
IS_GIVEN = "is_given"  # whether the optional tensor `value` is there


class Amount(NamedTuple):
    """A product that may be too large for an integer."""

    factor: float
    sizes: tuple[Node, ...]


class Dimension(NamedTuple):
    axis: Axis
    first: Node
    length: Node


@dataclass(frozen=True, eq=False)
class Buffer:
    """Contiguous memory. A partial one is a tile's share of a total, and a strip is on the stack."""

    name: str
    type: DType
    place: Literal["tensor", "stored", "tile", "partial", "strip"]
    dimensions: tuple[Dimension, ...] = ()


class Place(NamedTuple):
    buffer: Buffer
    offset: Node


@dataclass(frozen=True)
class Loop:
    """`end` is read before each step."""

    counter: Node
    begin: Node
    end: Node
    body: Body
    order: Literal["forward", "backward", "any", "unrolled"] = "forward"

    @property
    def is_vector(self) -> bool:
        return self.order in ("any", "unrolled")

    @property
    def has_fixed_count(self) -> bool:
        """Whether `end` is `begin` plus a constant."""
        end = self.end
        return end.op == "add" and end.args[0] is self.begin and end.args[1].op == CONST


@dataclass(frozen=True)
class Pieces:
    """A loop over pieces [start, stop) of a range. `length` is at least 1, given `start`."""

    start: Node
    stop: Node
    begin: Node
    end: Node
    length: Node
    body: Body

    @classmethod
    def of(
        cls, most: int, piece: tuple[Node, Node], whole: tuple[Node, Node], body: Body
    ) -> Pieces:
        """Each but the last has `most` positions."""
        return cls(*piece, *whole, apply("min", minus(whole[1], piece[0]), most), body)


@dataclass(frozen=True)
class When:
    condition: Node
    body: Body


@dataclass(frozen=True)
class Assign:
    variable: Node
    value: Node
    how: Literal["declare", "replace", "add_bits"] = "declare"


@dataclass(frozen=True)
class Store:
    """All the values are computed before any is stored."""

    values: tuple[tuple[Place, Node], ...]
    combine: Combine | None = None  # with what is there


class Accumulator(NamedTuple):
    result: Node  # a variable
    combine: Combine
    strip: Buffer | None  # for terms that lie nowhere yet


@dataclass(frozen=True)
class Fold:
    """Reduces all that the `Terms` in its body give."""

    accumulators: tuple[Accumulator, ...]
    body: Body


@dataclass(frozen=True)
class Terms:
    accumulator: Accumulator
    first: Place
    count: Node


@dataclass(frozen=True)
class Lanes:
    """Starts `count` reductions side by side in `strip`. Its body adds to them, in `Round`s."""

    strip: Buffer
    combine: Combine
    start: Node
    count: Node
    body: Body


@dataclass(frozen=True)
class Round:
    """Each lane has had at most one more term, so a long sum may be moved to more precision."""

    strip: Buffer
    combine: Combine
    count: Node


@dataclass(frozen=True)
class Contract:
    """Sums a * b. In a masked factor, -0 marks a term that is left out."""

    a: Place
    b: Place
    result: Place
    axes: Mapping[Axis, tuple[Node, Node, Node, Node]]  # size, and the stride of each place
    accumulates: bool
    masked: tuple[bool, bool]
    is_repeated: bool  # elsewhere, with the same bits


@dataclass(frozen=True)
class Order:
    """The first `count` positions of a stable sort."""

    keys: Place
    key_stride: Node
    length: Node
    result: Place
    result_stride: Node
    count: Node
    scratch: Buffer


@dataclass(frozen=True)
class Prefetch:
    """These elements will soon be needed. They may be out of range."""

    first: Place
    count: Node


@dataclass(frozen=True)
class Compute:
    """The loops of one value. Nothing in them loads what they have stored."""

    name: str
    statement: str  # of the spec
    body: Body


@dataclass(frozen=True)
class Invoke:
    """Runs statements of the same tile that have become a function."""

    function: str
    arguments: tuple[Node, ...]  # variables


Statement: TypeAlias = (
    Invoke
    | Loop
    | Pieces
    | When
    | Assign
    | Store
    | Fold
    | Terms
    | Lanes
    | Round
    | Contract
    | Order
    | Prefetch
    | Compute
)
Body: TypeAlias = tuple[Statement, ...]


class TiledAxis(NamedTuple):
    axis: Axis
    size: Node
    least: int
    tiling: Literal["apart", "summed", "in_order"]
    is_vector: bool
    begin: Node
    end: Node
    extent: Node


Repeat: TypeAlias = Literal["once", "around_steps", "around_chunks"]


class Scratch(NamedTuple):
    buffer: Buffer
    elements: Amount  # for each position of a tile along `axes`
    axes: tuple[Axis, ...]
    repeat: Repeat = "once"


class Footprint(NamedTuple):
    """Memory that each turn of an outer loop uses again."""

    bytes: Amount  # for each position of a tile along `axes`
    axes: tuple[Axis, ...]


class Total(NamedTuple):
    partial: Buffer
    result: Buffer
    combine: Combine
    is_wanted: Node


class TiledStage(NamedTuple):
    """A stage, as what each of its tiles does."""

    condition: Node  # false if no wanted output needs it
    axes: tuple[TiledAxis, ...]
    scratch: tuple[Scratch, ...]
    footprints: tuple[Footprint, ...]
    totals: tuple[Total, ...]
    work: tuple[Amount, ...]
    body: Body


class LoopNest(NamedTuple):
    stored: tuple[Buffer, ...]
    stages: tuple[TiledStage, ...]
    checks: tuple[Buffer, ...]  # one element each, for the kernel's `checks`
    checked_after: int  # how many stages they take
    labels: Mapping[Node, Label]  # of the nodes that the spec names


def labels_for(labels: Mapping[Node, Label], origins: Mapping[Node, Node]) -> dict[Node, Label]:
    """A nest's nodes have the labels of those that they came from."""
    found = dict(labels)
    for node, origin in origins.items():
        if origin in found:
            found.setdefault(node, found[origin])
    return found


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        yield from walk(getattr(statement, "body", ()))


def mentioned(thing: object) -> Iterator[Node | Buffer]:
    """The nodes and buffers that a statement names, without those of its body."""
    if isinstance(thing, Node | Buffer):
        yield thing
    elif isinstance(thing, tuple | Mapping):
        for item in thing.values() if isinstance(thing, Mapping) else thing:
            yield from mentioned(item)
    elif isinstance(thing, Statement) and not isinstance(thing, Compute):
        yield from mentioned(tuple(v for key, v in vars(thing).items() if key != "body"))


def nodes_in(things: Iterable[object]) -> list[Node]:
    return [part for thing in things for part in mentioned(thing) if isinstance(part, Node)]


def variables_set(statement: Statement) -> tuple[Node, ...]:
    match statement:
        case Loop():
            return (statement.counter,)
        case Pieces():
            return statement.start, statement.stop
        case Assign():
            return (statement.variable,)
        case Fold():
            return tuple(each.result for each in statement.accumulators)
    return ()


def gathered(amounts: Iterable[Amount]) -> list[Amount]:
    """The same sum, with one term for each product of sizes."""
    factors: dict[tuple[Node, ...], float] = {}
    for factor, sizes in amounts:
        factors[sizes] = factors.get(sizes, 0) + factor
    return [Amount(factor, sizes) for sizes, factor in factors.items()]
