"""The C of a kernel: a prologue, a function of one row, and the loop that applies it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ..abi import MAX_PARAMS
from ..diagnostics import mistake
from ..ir.dtypes import FLOAT32
from ..ir.nodes import READ, Node, names_read, reachable
from ..ir.primitives import PRIMITIVES, cost_of
from ..loops.levels import Level, tensor_levels
from ..loops.schedule import Pass, Schedule, branches, call_values, per_element, schedule
from ..lower.instances import dtype_of
from ..lower.program import Instance, Program
from .c_spelling import Block, Names, c_type, scalar_reader, stored_type, suffix

_CHEAP = 4


@dataclass(frozen=True)
class Fold:
    family: str  # the start of its functions' names
    suffix: str
    state: str
    terms: str  # an expression for the chunk's terms
    buffer: str | None  # the declaration of `terms`, unless they lie in an operand already


@dataclass(frozen=True)
class PassView:
    before: tuple[str, ...]
    folds: tuple[Fold, ...]
    body: tuple[str, ...]
    scan: tuple[str, ...] = ()  # sets `huge` if `body` is not valid for some element
    careful_body: tuple[str, ...] = ()
    is_unrolled: bool = False


@dataclass(frozen=True)
class Case:
    test: str
    call: str


@dataclass(frozen=True)
class RowFunction:
    name: str
    gives_faults: bool
    parameters: tuple[str, ...]
    passes: tuple[PassView, ...]
    ending: tuple[str, ...]
    cases: tuple[Case, ...]
    uses_params: bool


@dataclass(frozen=True)
class InstanceView:
    prefix: str
    dtypes: tuple[str, ...]
    fields: tuple[str, ...]
    prologue: tuple[str, ...]
    functions: tuple[RowFunction, ...]
    scratch_rows: int


def kernel_views(program: Program, stem: str, *, sparse: bool) -> tuple[InstanceView, ...]:
    return tuple(_instance(program, each, stem, sparse) for each in program.instances)


def _instance(program: Program, instance: Instance, stem: str, sparse: bool) -> InstanceView:
    types = instance.context.types.values()
    prefix = "_".join([stem, *map(suffix, types)])
    faults = {fault.message: fault.happens for fault in instance.faults}
    values = call_values([*instance.results.values(), *faults.values()])
    if len(values) > MAX_PARAMS:
        raise mistake(program.span, f"a kernel has at most {MAX_PARAMS} values per call")
    prologue = Block(Names(), instance.labels, {}, scalar_reader(program.scalars))
    fields = dict(zip(values, prologue.compute(values), strict=True))
    prologue.lines += [f"p->{name} = {name};" for name in fields.values()]

    writers = [_RowWriter(program, instance, fields, sparse, instance.results, {})]
    if faults:
        bits = {1 << program.faults.index(message): node for message, node in faults.items()}
        writers.append(_RowWriter(program, instance, fields, sparse, {}, bits))
    return InstanceView(
        prefix,
        tuple(dtype.name for dtype in types),
        tuple(
            f"{'const ' * (node.type.kind == 'string')}{c_type(node.type)} {name}"
            for node, name in fields.items()
        ),
        prologue.take_lines(),
        tuple(writer.function(prefix) for writer in writers),
        max(len(writer.schedule.scratch) for writer in writers),
    )


class _RowWriter:
    """Writes the function of one row, which either stores results or looks for faults."""

    def __init__(
        self,
        program: Program,
        instance: Instance,
        fields: Mapping[Node, str],
        sparse: bool,
        results: Mapping[str, Node],
        faults: Mapping[int, Node],
    ) -> None:
        self.program = program
        self.instance = instance
        self.fields = fields
        self.sparse = sparse
        self.results = results
        self.faults = faults
        self.roots = [*results.values(), *faults.values()]
        self.axis, levels = program.layout.last_axis, tensor_levels(program)
        self.per_row = {k: node for k, node in results.items() if levels[k] is Level.ROW}
        self.per_element = {k: node for k, node in results.items() if k not in self.per_row}
        self.schedule: Schedule = schedule(
            [*self.per_element.values(), *faults.values()], list(self.per_row.values()), self.axis
        )
        self.names = Names()
        read = names_read(reachable(self.roots))
        self.pointers = {
            name: self.names.fresh(name)
            for name in program.operands
            if name in read or name in results
        }
        self.scratch = {node: self.names.fresh("kept") for node in self.schedule.scratch}
        self.flags = {
            node: self.names.fresh("branch" if fields[node][:2] in ("t", "t_") else fields[node])
            for node in branches(self.roots, self.axis)
        }

    def function(self, prefix: str) -> RowFunction:
        name = f"{prefix}_{'precheck' if self.faults else 'loop'}"
        known = {node: f"p.{field}" for node, field in self.fields.items()} | self.flags
        known |= {
            node: f"(!{self.flags[node.args[0]]})"
            for node in self.fields
            if node.op == "not" and node.args[0] in self.flags
        }
        row = Block(self.names, self.instance.labels, known, self._read)
        passes = tuple(self._pass(row, each) for each in self.schedule.passes)
        values = row.compute(self.per_row.values())
        row.lines += [
            f"*{self.pointers[k]} = {v};" for k, v in zip(self.per_row, values, strict=True)
        ]

        needed = call_values(self.roots)
        uses_p = any(known[node].startswith("p.") for node in needed)
        # Each parameter, with what the loop passes for it.
        passed = {f"const {prefix}_params p": "p"} if uses_p else {}
        passed |= {f"const bool {flag}": f"{{{k}}}" for k, flag in enumerate(self.flags.values())}
        passed |= self._pointer_parameters()
        passed["const int64_t n OW_UNUSED" if not passes[-1].body else "const int64_t n"] = "n"
        call = f"{'faults |= ' * bool(self.faults)}{name}_row({', '.join(passed.values())})"
        cases = tuple(
            self._case(call, choice) for choice in product((True, False), repeat=len(self.flags))
        )
        return RowFunction(
            name, bool(self.faults), tuple(passed), passes, row.take_lines(), cases, bool(needed)
        )

    def _pointer_parameters(self) -> dict[str, str]:
        passed = {}
        for arg in self.program.signature.args:
            if arg.name in self.pointers:
                dtype = dtype_of(arg, self.instance.context.types).compute
                const = "" if arg.name in self.results else "const "
                declared = f"{const}{stored_type(dtype)} *restrict {self.pointers[arg.name]}"
                macro = "OW_STATE" if arg.is_ref else "OW_OPERAND"
                passed[declared] = f"{macro}({self.program.operands.index(arg.name)})"
        for k, (node, name) in enumerate(self.scratch.items()):
            passed[f"{stored_type(node.type)} *restrict {name}"] = f"OW_SCRATCH({k})"
        return passed

    def _case(self, call: str, choice: tuple[bool, ...]) -> Case:
        tests = (
            f"{'' if holds else '!'}p.{self.fields[node]}"
            for node, holds in zip(self.flags, choice, strict=True)
        )
        call = call.format(*("true" if holds else "false" for holds in choice))
        operands = self.program.operands
        if not self.sparse:
            return Case(" && ".join(tests), f"OW_EACH_ROW({len(operands)}, {call})")
        states = sum(1 << operands.index(ref.name) for ref in self.program.signature.refs)
        return Case(" && ".join(tests), f"OW_EACH_ID({len(operands)}, {states:#x}, {call})")

    def _read(self, node: Node) -> str:
        pointer = self.pointers[node.value]
        return f"{pointer}[i]" if self.axis in node.axes else f"*{pointer}"

    def _pass(self, row: Block, this: Pass) -> PassView:
        row.compute(this.before)
        before = row.take_lines()
        folds = {node: self._fold(node) for node in this.reductions}
        if folds:
            sinks = [
                (f"{f.terms}[i - start] = {{}};", n.args[0]) for n, f in folds.items() if f.buffer
            ]
        else:
            sinks = [(f"{self.pointers[k]}[i] = {{}};", v) for k, v in self.per_element.items()]
            sinks += [(f"faults |= {{}} ? {bit} : 0;", node) for bit, node in self.faults.items()]
        sinks += [(f"{self.scratch[node]}[i] = {{}};", node) for node in this.kept]

        angles = [
            (f"huge |= ow_abs_{suffix(n.type)}({{}}) > OW_TRIG_LIMIT_F{n.type.bits};", n.args[0])
            for n in self._computed(this, sinks)
            if n not in this.reloaded and n.op in PRIMITIVES and PRIMITIVES[n.op].has_near_form
        ]
        view = PassView(
            before,
            tuple(folds.values()),
            self._loop(row, this, sinks, near=True),
            self._loop(row, this, angles, near=True),
            self._loop(row, this, sinks, near=False) if angles else (),
            is_unrolled=not self.sparse and _is_cheap(self._computed(this, sinks), this),
        )
        for node, fold in folds.items():
            row.define(node, f"{fold.family}_end_{fold.suffix}({fold.state})")
        return view

    def _fold(self, node: Node) -> Fold:
        term, state = node.args[0], self.names.fresh(node.value.combine)
        if term.op == READ and self.axis in term.axes and term.type.kind != "bool":
            terms, buffer = f"{self.pointers[term.value]} + start", None
        else:
            terms = self.names.fresh("terms")
            buffer = f"{stored_type(term.type)} {terms}[OW_CHUNK]"
        return Fold(f"ow_{node.value.combine}", suffix(node.type), state, terms, buffer)

    def _loop(
        self, row: Block, this: Pass, sinks: Sequence[tuple[str, Node]], *, near: bool
    ) -> tuple[str, ...]:
        with self.names.scope():
            block = row.inner(near=near)
            for node in self._computed(this, sinks):
                if node in this.reloaded:
                    block.define(node, f"{self.scratch[node]}[i]")
            values = block.compute(node for _, node in sinks)
            stores = (form.format(value) for (form, _), value in zip(sinks, values, strict=True))
            return (*block.take_lines(), *stores)

    def _computed(self, this: Pass, sinks: Sequence[tuple[str, Node]]) -> list[Node]:
        return per_element([node for _, node in sinks], self.axis, this.reloaded)


def _is_cheap(nodes: Sequence[Node], this: Pass) -> bool:
    """Unrolling saves such a loop a tenth. Other types than float32 are not worth the build time."""
    cost = sum(cost_of(node.op) for node in nodes if node.args and node not in this.reloaded)
    return 0 < cost <= _CHEAP and all(node.type is FLOAT32 for node in nodes)
