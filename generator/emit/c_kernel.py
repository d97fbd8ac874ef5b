"""The C of a kernel: a prologue, a function of one row, and the loop that applies it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from ..abi import MAX_PARAMS
from ..diagnostics import mistake
from ..ir.nodes import READ, REDUCE, SELECT, Node
from ..loops.nest import labels_for
from ..loops.rows import plan_row
from ..loops.schedule import branches, call_values
from ..lower.program import Instance, Program
from ..lower.statements import Label
from .c_loops import Braces, Line, lines_of
from .c_scope import Scope
from .c_spelling import Block, Names, c_type, scalar_reader, stored_type, suffix
from .descriptions import describe

_IN_PROLOGUE = ("p", "params", "scalars", "copysign")
_TAKEN = ("p", "faults", "huge", "copysign")


@dataclass(frozen=True)
class Case:
    test: str
    call: str


@dataclass(frozen=True)
class RowFunction:
    name: str
    gives_faults: bool
    parameters: tuple[str, ...]
    lines: tuple[Line, ...]
    cases: tuple[Case, ...]
    uses_params: bool


@dataclass(frozen=True)
class InstanceView:
    prefix: str
    fields: tuple[str, ...]
    prologue: tuple[str, ...]
    functions: tuple[RowFunction, ...]
    scratch_rows: int

    @property
    def members(self) -> str:
        """Of its `ow_entry`."""
        names = [f"{self.prefix}_prologue"] * bool(self.fields) + [f.name for f in self.functions]
        return ", ".join(f".{name.rpartition('_')[2]} = {name}" for name in names)


def kernel_view(program: Program, instance: Instance, stem: str, sparse: bool) -> InstanceView:
    types = instance.context.types.values()
    prefix = "_".join([stem, *map(suffix, types)])
    faults = {fault.message: fault.happens for fault in instance.faults}
    values = call_values([*instance.results.values(), *faults.values()])
    if len(values) > MAX_PARAMS:
        raise mistake(program.span, f"a kernel has at most {MAX_PARAMS} values per call")
    prologue = Block(Names(_IN_PROLOGUE), instance.labels, scalar_reader(program.scalars))
    fields = {}
    for node, text in zip(values, prologue.compute(values, used_once=values), strict=True):
        fields[node] = prologue.known.get(node) or prologue.fresh(node)
        prologue.quote(node)
        prologue.lines.append(f"p->{fields[node]} = {text};")
    instance = replace(instance, labels=_with_reductions(instance))

    writers = [_RowWriter(program, instance, fields, sparse, instance.results, {})]
    if faults:
        bits = {1 << program.faults.index(message): node for message, node in faults.items()}
        writers.append(_RowWriter(program, instance, fields, sparse, {}, bits))
    return InstanceView(
        prefix,
        tuple(
            f"{'const ' * (node.type.kind == 'string')}{c_type(node.type)} {name}"
            for node, name in fields.items()
        ),
        prologue.take_lines(),
        tuple(writer.function(prefix) for writer in writers),
        max(len(writer.row.scratch) for writer in writers),
    )


def _with_reductions(instance: Instance) -> dict[Node, Label]:
    """Its labels, and one for each reduction that the spec does not name."""
    labels = dict(instance.labels)
    for node in instance.nodes:
        if node.op == REDUCE and node not in labels:
            name = describe(node, lambda arg: labels[arg].name if arg in labels else None)
            labels[node] = Label(name, "")
    return labels


@dataclass
class _RowWriter:
    """Writes the function of one row, which either stores results or looks for faults."""

    program: Program
    instance: Instance
    fields: Mapping[Node, str]
    sparse: bool
    results: Mapping[str, Node]
    faults: Mapping[int, Node]

    def __post_init__(self) -> None:
        program, results, faults = self.program, self.results, self.faults
        self.roots = [*results.values(), *faults.values()]
        conditions = branches(self.roots, program.layout.last_axis)
        # A loop that is specialised for leaving an output out does not store it.
        flags = {node.value: node for node in conditions if node.op == READ}
        self.wanted = {
            arg.name: flags[arg.wanted_by]
            for arg in program.signature.outputs
            if arg.wanted_by in flags and arg.name in results and results[arg.name].op == SELECT
        }
        stored = {k: node.args[1] if k in self.wanted else node for k, node in results.items()}
        row = self.row = plan_row(program, self.instance, stored, faults, unrolls=not self.sparse)
        self.names = Names(taken=_TAKEN)
        self.length = self.names.fresh("n")
        self.pointers = {
            buffer: self.names.fresh(buffer.name)
            for buffer in (*row.operands.values(), *row.scratch)
        }
        self.flags = {node: self.names.fresh(self.fields[node]) for node in conditions}

    def function(self, prefix: str) -> RowFunction:
        name = f"{prefix}_{'precheck' if self.faults else 'loop'}"
        known = {node: f"p.{field}" for node, field in self.fields.items()} | self.flags
        known |= {
            node: f"(!{self.flags[node.args[0]]})"
            for node in self.fields
            if node.op == "not" and node.args[0] in self.flags
        }
        known |= {self.row.length: self.length, self.row.faults: "faults"}
        labels = labels_for(self.instance.labels, self.row.origins)
        scope = Scope(self.names, labels)
        scope.known, scope.buffers = known, dict(self.pointers)
        scope.wanted = {self.row.operands[k]: self.flags[flag] for k, flag in self.wanted.items()}
        lines = lines_of(scope, self.row.body, hoists=True)

        needed = call_values(self.roots)
        uses_p = any(known[node].startswith("p.") for node in needed)
        # Each parameter, with what the loop passes for it.
        passed = {f"const {prefix}_params p": "p"} if uses_p else {}
        passed |= {f"const bool {flag}": f"{{{k}}}" for k, flag in enumerate(self.flags.values())}
        passed |= self._pointer_parameters()
        has_loops = any(isinstance(line, Braces) for line in lines)
        passed["const int64_t n" if has_loops else "const int64_t n OW_UNUSED"] = "n"
        call = f"{'faults |= ' * bool(self.faults)}{name}_row({', '.join(passed.values())})"
        cases = tuple(
            self._case(call, choice) for choice in product((True, False), repeat=len(self.flags))
        )
        return RowFunction(name, bool(self.faults), tuple(passed), lines, cases, bool(needed))

    def _pointer_parameters(self) -> dict[str, str]:
        passed = {}
        for arg in self.program.signature.args:
            if buffer := self.row.operands.get(arg.name):
                const = "" if arg.name in self.results else "const "
                declared = f"{const}{stored_type(buffer.type)} *restrict {self.pointers[buffer]}"
                macro = "OW_STATE" if arg.is_ref else "OW_OPERAND"
                passed[declared] = f"{macro}({self.program.operands.index(arg.name)})"
        for k, kept in enumerate(self.row.scratch):
            passed[f"{stored_type(kept.type)} *restrict {self.pointers[kept]}"] = f"OW_SCRATCH({k})"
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
