"""A kernel in outline, for people: its loops, what it stores, and what it costs."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ..ir.nodes import ARANGE, CONST, LEADING, READ, Axis, Node, reachable
from ..loops import nest
from ..loops.kernel import CHECK
from ..loops.nest import Amount, Body, Buffer, Compute, Scratch, TiledStage
from ..loops.plan import plan_nest
from ..loops.rows import plan_row
from ..lower.program import Instance, Program

_WIDTH = 92
_VECTORS = "in vectors"


def outline(program: Program, instance: Instance) -> str:
    if program.is_nest:
        loops, stored, work = _Outliner(program, instance).parts()
    else:
        loops, stored, work = _row_parts(program, instance)
    cost = textwrap.wrap(_polynomial(work), _WIDTH - 4)
    parts = {
        "loops": loops or ["none"],
        "stored": stored or ["no intermediate array"],
        "cost, roughly, in additions": [line.replace("*", " * ") for line in cost],
    }
    return "\n".join(line for title, lines in parts.items() for line in _under(title, lines))


_Term = tuple[float, tuple[str, ...]]  # a factor, and the axes whose sizes it multiplies
_Parts = tuple[list[str], list[str], list[_Term]]


def _row_parts(program: Program, instance: Instance) -> _Parts:
    row = plan_row(program, instance, instance.results, {}, unrolls=False)
    axes = tuple(map(str, program.layout.axes))
    along = f"for {axes[-1]} ({_VECTORS})" if axes else "once"
    loops = []
    for statement in row.body:
        if isinstance(statement, nest.Fold):
            results = (each.result.value[0] for each in statement.accumulators)
            loops.append(f"{', '.join(results)}: {along}")
        elif written := [each.name for each in _targets((statement,)) if each.place == "tensor"]:
            how = along if isinstance(statement, nest.Loop) else "once"
            loops.append(f"{', '.join(written)}: {how}")
    if axes[:-1]:
        loops = list(_under(f"for each row of [{', '.join(axes[:-1])}]", loops))
    rows = [f"a value that two passes need: {each.type.name}[{axes[-1]}]" for each in row.scratch]
    checks = ["look for faults first"] if instance.faults else []
    return checks + loops, list(_under("in each thread", rows)), [(program.cost, axes)]


class _Outliner:
    def __init__(self, program: Program, instance: Instance) -> None:
        planned = self.planned = plan_nest(program, instance)
        self.names: dict[Buffer, str] = {}
        self.counts = Counter(program.operands)
        self.totals = {t.partial: t.result for stage in planned.stages for t in stage.totals}
        self.statement = ""  # of the spec: the last that was quoted

    def parts(self) -> _Parts:
        loops: list[str] = []
        scratch: list[str] = []
        # A stage that has no loops only combines single numbers.
        stages = [stage for stage in self.planned.stages if any(each.sizes for each in stage.work)]
        for number, stage in enumerate(stages or self.planned.stages, 1):
            tiled = ", ".join(each.axis for each in stage.axes if each.tiling != "in_order")
            title = f"stage {number}" + (f", for each tile of [{tiled}]" if tiled else "")
            chunked = "".join(each.axis for each in stage.axes if each.tiling == "in_order")
            self.statement = ""
            loops += _under(title, self.lines(stage.body, chunked))
            scratch += _under(f"in each thread of stage {number}", self.scratch(stage))
            shares = (self.declared(t.partial) for t in stage.totals if t.partial.dimensions)
            scratch += _under(f"for each group of tiles of stage {number}, then combined", shares)
        whole = (self.declared(each) for each in self.planned.stored if each.dimensions)
        work = [_term(each) for stage in stages for each in stage.work]
        return loops, [*_under("whole", whole), *scratch], work

    def lines(self, body: Body, chunked: Axis) -> Iterator[str]:
        previous = ""
        for statement in _unwrapped(body):
            if isinstance(statement, nest.Loop):
                counter = statement.counter
                along = counter.value if counter.op == ARANGE else f"each chunk of {chunked}"
                title = f"for {along}{', backwards' * (statement.order == 'backward')}"
                yield from _under(title, self.lines(statement.body, chunked))
            elif isinstance(statement, nest.Pieces):
                axis, _, piece = statement.start.value[0].rpartition("_")
                yield from _under(
                    f"for each {piece} of {axis}", self.lines(statement.body, chunked)
                )
            elif isinstance(statement, Compute) and statement.statement == CHECK.statement:
                line = f"{CHECK.statement}: {_loops(statement.body)}"
                yield from [line] if line != previous and not line.endswith("once") else []
                previous = line
            elif isinstance(statement, Compute):
                if statement.statement not in ("", self.statement):
                    self.statement = statement.statement
                    yield textwrap.shorten(f"# {self.statement}", _WIDTH - 12, placeholder=" ...")
                names = ", ".join(map(self.name, _targets(statement.body)))
                yield f"{names or statement.name}: {_loops(statement.body)}"

    def scratch(self, stage: TiledStage) -> Iterator[str]:
        for each in stage.scratch:
            if each.buffer.dimensions:
                yield self.declared(each.buffer, _cuts(stage, each))
            elif each.elements.sizes:
                size = _polynomial([_term(each.elements)]).replace("*", " * ")
                yield f"{self.name(each.buffer)}: {each.buffer.type.name}[{size}]"

    def declared(self, buffer: Buffer, cuts: Mapping[Axis, str] | None = None) -> str:
        axes = ((cuts or {}).get(each.axis, each.axis) for each in buffer.dimensions)
        return f"{self.name(buffer)}: {buffer.type.name}[{', '.join(axes)}]"

    def name(self, buffer: Buffer) -> str:
        """Values that the spec does not name may be called alike, so they are numbered."""
        buffer = self.totals.get(buffer, buffer)
        if buffer.place == "tensor":
            return buffer.name
        if buffer not in self.names:
            self.counts[buffer.name] += 1
            count = self.counts[buffer.name]
            self.names[buffer] = buffer.name + (f"_{count}" if count > 1 else "")
        return self.names[buffer]


def _cuts(stage: TiledStage, scratch: Scratch) -> dict[Axis, str]:
    steps = "chunks" if scratch.repeat == "around_chunks" else "chunk"
    cuts = {
        each.axis: f"{steps if each.tiling == 'in_order' else 'tile'} of {each.axis}"
        for each in stage.axes
    }
    for axis, _, length in scratch.buffer.dimensions:
        if length.op in (CONST, "min"):
            cuts[axis] = str(length.value) if length.op == CONST else f"band of {axis}"
    return cuts


def _unwrapped(body: Body) -> Iterator[nest.Statement]:
    """Without the tests for what is wanted."""
    for statement in body:
        if isinstance(statement, nest.When):
            yield from _unwrapped(statement.body)
        else:
            yield statement


def _targets(body: Body) -> list[Buffer]:
    found: list[Buffer] = []
    for statement in nest.walk(body):
        if isinstance(statement, nest.Store):
            found += [place.buffer for place, _ in statement.values]
        elif isinstance(statement, nest.Contract | nest.Order):
            found.append(statement.result.buffer)
    return [buffer for buffer in dict.fromkeys(found) if buffer.place != "strip"]


def _loops(body: Body) -> str:
    """The loops of one value, from the outside in."""
    axes: dict[Axis, None] = {}
    how, bounded, pieces = "", set(), False
    statements = list(nest.walk(body))
    limits = {s.variable for s in statements if isinstance(s, nest.Assign) and s.how == "replace"}

    def is_bounded(*ends: Node) -> bool:
        return any(node.op in ("min", "max") or node in limits for node in reachable(ends))

    def enter(axis: Axis, is_short: bool) -> None:
        axes[axis] = axes.pop(axis, None)
        bounded.update([axis] if is_short else [])

    for statement in statements:
        match statement:
            case nest.Contract():
                axes, how = dict.fromkeys(statement.axes), "a matrix product"
                bounded = {axis for axis, each in statement.axes.items() if is_bounded(each[0])}
            case nest.Order():
                how = "a sort"
            case nest.Pieces():
                pieces = is_bounded(statement.begin, statement.end)
            case nest.Loop() if statement.counter.op == ARANGE:
                is_short = not statement.has_fixed_count and is_bounded(
                    statement.begin, statement.end
                )
                enter(statement.counter.value, is_short or (pieces and statement.is_vector))
                how = _VECTORS if statement.is_vector else how
            case nest.Terms() if statement.first.buffer.place != "strip":
                enter(statement.first.buffer.dimensions[-1].axis, pieces)
                how = _VECTORS
    stores = [each for each in statements if isinstance(each, nest.Store)]
    if len(stores) == 1 and _is_copy(stores[0]):
        how = "a copy"
    short = ", ".join(axis for axis in axes if axis in bounded)
    notes = "; ".join(filter(None, [how, short and f"a mask bounds {short}"]))
    return (f"for {', '.join(axes)}" if axes else "once") + (f" ({notes})" if notes else "")


def _is_copy(store: nest.Store) -> bool:
    loads = (node.op == nest.LOAD and node.value.place != "strip" for _, node in store.values)
    return not store.combine and all(loads)


def _term(amount: Amount) -> _Term:
    sizes = []
    for node in amount.sizes:
        while node.op not in (READ, CONST):
            node = node.args[0]
        sizes.append(str(node.value))
    return amount.factor, tuple(sizes)


def _polynomial(terms: Iterable[_Term]) -> str:
    """The largest terms first. A product has no spaces, so that it stays on one line."""
    factors: dict[tuple[str, ...], float] = {}
    for factor, sizes in terms:
        named = tuple("(...)" if s == LEADING else s for s in sizes if not s.isdecimal())
        fixed = math.prod(int(size) for size in sizes if size.isdecimal())
        factors[named] = factors.get(named, 0) + factor * fixed
    products = sorted(filter(None, factors), key=lambda sizes: -len(sizes))
    products = products or [()]
    return " + ".join("*".join([f"{factors.get(each, 1):.0f}", *each]) for each in products)


def _under(title: str, lines: Iterable[str]) -> Iterator[str]:
    if body := list(lines):
        yield f"{title}:"
        yield from (f"    {line}" for line in body)
