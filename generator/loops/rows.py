"""The loop nest of a row kernel. Its driver brings the rows, so these are the loops of just one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ..ir.arrays import rewrite
from ..ir.dtypes import BOOL, DTYPES, FLOAT32, INT64
from ..ir.elementwise import apply, select
from ..ir.nodes import ARANGE, READ, Node, in_order, reachable
from ..ir.primitives import cost_of
from ..lower.instances import dtype_of
from ..lower.program import Instance, Program
from .memory import load, variable
from .nest import (
    STRIP,
    Accumulator,
    Assign,
    Body,
    Buffer,
    Fold,
    Loop,
    Pieces,
    Place,
    Statement,
    Store,
    Terms,
)
from .schedule import Pass, passes_for, per_element, row_operands

_CHEAP = 4


class Row(NamedTuple):
    """Its per-call values are left as they are, for a prologue to compute."""

    length: Node
    faults: Node  # a variable, to which the body adds the bit of each fault that it finds
    operands: Mapping[str, Buffer]  # those that it uses
    scratch: tuple[Buffer, ...]
    body: Body
    origins: Mapping[Node, Node]


def plan_row(
    program: Program,
    instance: Instance,
    results: Mapping[str, Node],
    faults: Mapping[int, Node],
    *,
    unrolls: bool,
) -> Row:
    """It stores `results`, and looks for `faults`, which are given by their bits."""
    roots = [*results.values(), *faults.values()]
    return _Planner(program, instance, roots, unrolls).run(results, faults)


class _Planner:
    def __init__(
        self, program: Program, instance: Instance, roots: Sequence[Node], unrolls: bool
    ) -> None:
        builder = self.builder = instance.context.builder
        self.program, self.labels, self.unrolls = program, instance.labels, unrolls
        self.axis = program.layout.last_axis
        self.counter, self.length = variable(builder, "i"), variable(builder, "n")
        self.zero = builder.const(0, INT64)
        self.buffers = {
            arg.name: Buffer(arg.name, dtype_of(arg, instance.context.types).compute, "tensor")
            for arg in program.signature.args
            if arg.name in program.operands
        }
        self.used: set[str] = set()
        self.origins: dict[Node, Node] = {}
        self.known: dict[Node, Node] = {}
        self.kept: dict[Node, Buffer] = {}
        for node in reachable(roots, lambda node: node.is_per_call):
            if node.is_per_call or node.op == ARANGE:
                self.known[node] = node if node.is_per_call else self.counter
            elif node.op == READ:
                self.known[node] = load(self.place(node.value, self.axis in node.axes))

    def run(self, results: Mapping[str, Node], faults: Mapping[int, Node]) -> Row:
        builder, by_row = self.builder, row_operands(self.program)
        per_row = {name: node for name, node in results.items() if name in by_row}
        stores = [(self.place(k, True), node) for k, node in results.items() if k not in per_row]
        passes = passes_for(
            [*(node for _, node in stores), *faults.values()], [*per_row.values()], self.axis
        )
        kept = in_order(node for each in passes for node in each.kept)
        self.kept = {node: Buffer("kept", node.type, "tile") for node in kept}
        *reducing, last = passes
        body: list[Statement] = [self.fold(each) for each in reducing]

        int32 = DTYPES["int32"]
        found = variable(builder, "faults", int32)
        bits = [
            select(happens, builder.const(bit, int32), builder.const(0, int32))
            for bit, happens in zip(faults, self.elements(last, [*faults.values()]), strict=True)
        ]
        if bits:
            looking = tuple(Assign(found, bit, "add_bits") for bit in bits)
            body.append(Loop(self.counter, self.zero, self.length, looking, "any"))
        body += self.loop(last, stores, self.zero, self.length)
        if per_row:
            places = [self.place(name, False) for name in per_row]
            body.append(
                Store(tuple(zip(places, self.elements(last, [*per_row.values()]), strict=True)))
            )
        operands = {name: buffer for name, buffer in self.buffers.items() if name in self.used}
        return Row(self.length, found, operands, (*self.kept.values(),), (*body,), self.origins)

    def place(self, operand: str, is_per_element: bool) -> Place:
        self.used.add(operand)
        return Place(self.buffers[operand], self.counter if is_per_element else self.zero)

    def elements(self, this: Pass, nodes: Sequence[Node]) -> list[Node]:
        reloaded = {
            n: load(Place(self.kept[n], self.counter)) for n in self.kept if n in this.reloaded
        }
        twins = rewrite(nodes, lambda node: node, self.known | reloaded)
        self.origins |= {twin: node for node, twin in twins.items() if twin is not node}
        return [twins[node] for node in nodes]

    def loop(self, this: Pass, stores: list[tuple[Place, Node]], begin: Node, end: Node) -> Body:
        stores = [*stores, *((Place(self.kept[node], self.counter), node) for node in this.kept)]
        if not stores:
            return ()
        places, nodes = zip(*stores, strict=True)
        store = Store(tuple(zip(places, self.elements(this, nodes), strict=True)))
        return (Loop(self.counter, begin, end, (store,), self.order(this, nodes)),)

    def order(self, this: Pass, roots: Sequence[Node]) -> Literal["any", "unrolled"]:
        """Unrolling saves a cheap loop a tenth. Other types than float32 are not worth the build time."""
        nodes = per_element(roots, self.axis, this.reloaded)
        cost = sum(cost_of(node.op) for node in nodes if node.args and node not in this.reloaded)
        is_cheap = 0 < cost <= _CHEAP and all(node.type is FLOAT32 for node in nodes)
        return "unrolled" if self.unrolls and is_cheap else "any"

    def fold(self, this: Pass) -> Fold:
        builder = self.builder
        start, stop = variable(builder, "start"), variable(builder, "stop")
        stores, accumulators, terms = [], [], []
        for node in this.reductions:
            term, label = node.args[0], self.labels.get(node)
            strip = None
            if term.op == READ and self.axis in term.axes and term.type is not BOOL:
                first = Place(self.buffers[term.value], start)
            else:
                strip = Buffer("terms", term.type, "strip")
                first = Place(strip, self.zero)
                stores.append((Place(strip, apply("sub", self.counter, start)), term))
            result = variable(builder, label.name if label else node.value.combine, node.type)
            accumulators.append(Accumulator(result, node.value.combine, strip))
            terms.append(Terms(accumulators[-1], first, apply("sub", stop, start)))
        body = (*self.loop(this, stores, start, stop), *terms)
        self.known |= {
            n: each.result for n, each in zip(this.reductions, accumulators, strict=True)
        }
        pieces = Pieces.of(STRIP, (start, stop), (self.zero, self.length), body)
        return Fold((*accumulators,), (pieces,))
