"""The C of a loop nest: a function for the tiles of each stage, and one that runs the stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..ir.dtypes import INT64, DType
from ..ir.nodes import CONST, CONVERT, READ, Fault, Node, reachable
from ..loops.functions import Function, in_functions
from ..loops.nest import (
    IS_GIVEN,
    Amount,
    Buffer,
    Footprint,
    LoopNest,
    Scratch,
    TiledAxis,
    TiledStage,
    Total,
    gathered,
    mentioned,
    nodes_in,
    walk,
)
from ..loops.plan import plan_faults, plan_nest
from ..lower.program import Instance, Program
from .c_loops import Line, lines_of
from .c_scope import Scope, identifier
from .c_spelling import Names, c_type, comment, scalar_reader, stored_type, string_literal, suffix

# The names that the template and the statements use themselves.
_TAKEN = {"frame", "stored", "tile", "axes", "buffers", "footprints", "totals", "stage", "spill"}
_TAKEN |= {"product", "i", "huge", "snprintf", "copysign", "status"}
_REDUCTIONS = {"sum": "OW_SUM", "prod": "OW_PROD", "amax": "OW_MAX", "amin": "OW_MIN"}


@dataclass(frozen=True)
class FaultView:
    happens: str
    arguments: tuple[str, ...]  # of printf


@dataclass(frozen=True)
class FunctionView:
    function: str
    parameters: tuple[str, ...]  # beside those of its stage
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class StageView:
    function: str
    parts: tuple[FunctionView, ...]
    lines: tuple[Line, ...]
    guard: str
    axes: tuple[str, ...]
    buffers: tuple[str, ...]
    footprints: tuple[str, ...]
    totals: tuple[str, ...]
    members: tuple[str, ...]  # of its ow_stage
    suspicion: str  # if it is known after this stage: whether a fault may happen


@dataclass(frozen=True)
class NestView:
    prefix: str
    declarations: tuple[str, ...]
    stored: tuple[tuple[str, str], ...]  # a comment, and the bytes
    stages: tuple[StageView, ...]
    faults: tuple[FaultView, ...] = ()  # that it reports in the end
    search: NestView | None = None  # for the faults that it suspects

    @property
    def members(self) -> str:
        """Of its `ow_entry`."""
        return f".body = {self.prefix}"


def nest_view(program: Program, instance: Instance, stem: str) -> NestView:
    prefix = "_".join([stem, *map(suffix, instance.context.types.values())])
    view = _Writer(program, instance, plan_nest(program, instance), f"{prefix}_nest").view()
    if not instance.faults:
        return view
    search = _Writer(program, instance, plan_faults(program, instance), f"{prefix}_faults")
    return replace(view, search=replace(search.view(), faults=search.faults()))


class _Writer:
    def __init__(self, program: Program, instance: Instance, nest: LoopNest, prefix: str) -> None:
        self.program, self.instance, self.nest, self.prefix = program, instance, nest, prefix
        self.arguments = {arg.name: k for k, arg in enumerate(program.signature.args)}

    def view(self) -> NestView:
        nest = self.nest
        whole = [*nest.stored, *(total.result for stage in nest.stages for total in stage.totals)]
        lengths = [each.length for buffer in whole for each in buffer.dimensions]
        scope = self.scope(lengths + nodes_in(stage._replace(body=()) for stage in nest.stages))
        stored = tuple((comment(each.name), _bytes(scope, each)) for each in nest.stored)
        stages = tuple(self.stage(scope, k, stage) for k, stage in enumerate(nest.stages))
        return NestView(self.prefix, scope.take_lines(), stored, stages)

    def scope(self, nodes: Iterable[Node]) -> Scope:
        """That of a function, with the scalars among `nodes` declared."""
        scope = Scope(Names(taken=_TAKEN), self.nest.labels)
        for node in reachable(nodes):
            if node.op == READ:
                name = scope.known[node] = scope.names.fresh(identifier(node.value))
                const = "const" * (node.type.kind == "string")
                scope.lines.append(
                    f"const {c_type(node.type)}{const} {name} = {self.scalar(node)};"
                )
            elif node.op == CONVERT and node.type is INT64 and node.args[0].type.name == "int64":
                if node.args[0].op == READ:
                    scope.known[node] = scope.known[node.args[0]]
            elif node.op == IS_GIVEN:
                tensor = f"frame->tensors[{self.arguments[node.value.name]}]"
                is_output = node.value.name in self.instance.results
                test = f"{tensor}.data != NULL" if is_output else f"{tensor}.rank > 0"
                verb = "wants" if is_output else "has"
                name = scope.known[node] = scope.names.fresh(f"{verb}_{node.value.name}")
                scope.lines.append(f"const bool {name} = {test};")
        return scope

    def scalar(self, node: Node) -> str:
        if node.type.name in ("int64", "bool"):
            return f"OW_SCALAR({self.program.scalars.index(node.value)}, {node.type.name})"
        return scalar_reader(self.program.scalars, "frame->scalars")(node)

    def stage(self, scope: Scope, number: int, stage: TiledStage) -> StageView:
        function = f"{self.prefix}_{number}"
        order = [each.axis for each in stage.axes]
        arrays = {
            "axes": tuple(_axis(scope, each) for each in stage.axes),
            "buffers": tuple(_scratch(scope, each, order) for each in stage.scratch),
            "footprints": tuple(_footprint(scope, each, order) for each in stage.footprints),
            "totals": tuple(self.total(scope, each) for each in stage.totals),
        }
        work = " + ".join(_amount(scope, each) for each in gathered(stage.work)) or "0"
        members = [f".run = {function}", ".stored = stored", f".work = {work}"]
        for (name, items), one in zip(
            arrays.items(), ("axis", "buffer", "footprint", "total"), strict=True
        ):
            members += [f".{one}_count = {len(items)}, .{name} = {name}"] if items else []
        guard = "" if stage.condition.is_const(True) else f"if ({_text(scope, stage.condition)}) "
        axes, buffers, footprints, totals = arrays.values()
        suspicion = next(self.checks()) if number + 1 == self.nest.checked_after else ""
        whole, parts = in_functions(function, stage.body)
        called = tuple(self.part(stage, each) for each in parts)
        lines = self.part(stage, whole).lines
        return StageView(
            function,
            called,
            lines,
            guard,
            axes,
            buffers,
            footprints,
            totals,
            (*members,),
            suspicion,
        )

    def total(self, scope: Scope, total: Total) -> str:
        result = self.pointer(total.result)
        if not total.is_wanted.is_const(True):
            result = f"{_text(scope, total.is_wanted)} ? {result} : NULL"
        count = _amount(scope, Amount(1, tuple(each.length for each in total.result.dimensions)))
        dtype, is_wide = total.result.type, total.partial.type is not total.result.type
        kind = f"OW_{dtype.name.upper()}, {_REDUCTIONS[total.combine]}, {str(is_wide).lower()}"
        return f"{{{result}, {count}, {kind}}} {comment(total.result.name)}"

    def pointer(self, buffer: Buffer) -> str:
        if buffer.place == "tensor":
            return f"ow_elements(frame, {self.arguments[buffer.name]})"
        return f"stored[{self.nest.stored.index(buffer)}]"

    def checks(self) -> Iterator[str]:
        return (f"*({stored_type(b.type)} *){self.pointer(b)}" for b in self.nest.checks)

    def faults(self) -> tuple[FaultView, ...]:
        places = self.checks()

        def view(fault: Fault) -> FaultView:
            happens, values = next(places), [f"(long long){next(places)}" for _ in fault.values]
            text = fault.message.replace("%", "%%").rsplit("{}", len(values))
            return FaultView(happens, (string_literal("%lld".join(text)), *values))

        return tuple(map(view, self.instance.faults))

    def part(self, stage: TiledStage, function: Function) -> FunctionView:
        parts = [part for statement in walk(function.body) for part in mentioned(statement)]
        nodes = reachable(part for part in parts if isinstance(part, Node))
        used = set(nodes).difference(function.parameters)
        rows = [each for each in stage.axes if each.is_vector and each.tiling != "in_order"]
        rows = [each for each in rows if used & {each.begin, each.end, each.extent}]
        scope = self.scope([*nodes, *(each.size for each in rows)])
        parameters = tuple(f"{c_type(n.type)} {scope.declare(n)}" for n in function.parameters)
        for k, axis in enumerate(stage.axes):
            members = {"extent": axis.extent}
            members |= {} if axis.tiling == "in_order" else {"begin": axis.begin, "end": axis.end}
            for member, node in ((m, node) for m, node in members.items() if node in used):
                name = scope.known[node] = scope.names.fresh(identifier(node.value[0]))
                value = f"tile->{member}[{k}]"
                if axis in rows:
                    size = _text(scope, axis.size)
                    value = f"OW_UNCUT({size}, {0 if member == 'begin' else size}, {value})"
                scope.lines.append(f"const int64_t {name} = {value};")
        places = {each.buffer: f"tile->buffers[{k}]" for k, each in enumerate(stage.scratch)}
        places |= {each.partial: f"tile->partials[{k}]" for k, each in enumerate(stage.totals)}
        loaded = (node.value for node in nodes if node.op != IS_GIVEN)
        for buffer in dict.fromkeys(each for each in (*parts, *loaded) if isinstance(each, Buffer)):
            if buffer.place != "strip":
                name = scope.buffers[buffer] = scope.names.fresh(identifier(buffer.name))
                is_input = buffer.place == "tensor" and buffer.name not in self.instance.results
                declared = f"{'const ' * is_input}{stored_type(buffer.type)} *restrict {name}"
                scope.lines.append(f"{declared} = {places.get(buffer) or self.pointer(buffer)};")
        lines = (*scope.take_lines(), *lines_of(scope, function.body))
        return FunctionView(function.name, parameters, lines)


def _text(scope: Scope, node: Node) -> str:
    return scope.texts(node)[0]


def _amount(scope: Scope, amount: Amount) -> str:
    return " * ".join([repr(float(amount.factor)), *(_factor(scope, n) for n in amount.sizes)])


def _factor(scope: Scope, node: Node) -> str:
    text = _text(scope, node)
    return text if node in scope.known or node.op == CONST else f"({text})"


def _size_of(dtype: DType) -> int:
    return dtype.bits // 8


def _bytes(scope: Scope, buffer: Buffer) -> str:
    return _amount(scope, Amount(_size_of(buffer.type), tuple(d.length for d in buffer.dimensions)))


def _axis(scope: Scope, axis: TiledAxis) -> str:
    kind = f"OW_{axis.tiling.upper()}, {str(axis.is_vector).lower()}"
    return f"{{{_text(scope, axis.size)}, {axis.least}, {kind}}} {comment(axis.axis)}"


def _scratch(scope: Scope, scratch: Scratch, order: list[str]) -> str:
    buffer, (factor, sizes), axes, repeat = scratch
    bytes_ = _amount(scope, Amount(factor * _size_of(buffer.type), sizes))
    return f"{{{bytes_}, {_bits(axes, order)}, OW_{repeat.upper()}}} {comment(buffer.name)}"


def _footprint(scope: Scope, footprint: Footprint, order: list[str]) -> str:
    return f"{{{_amount(scope, footprint.bytes)}, {_bits(footprint.axes, order)}, OW_ONCE}}"


def _bits(axes: Iterable[str], order: list[str]) -> str:
    return hex(sum(1 << order.index(axis) for axis in axes))
