"""The statements of a loop nest as C."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, assert_never

from ..ir.dtypes import BOOL, FLOAT32
from ..ir.nodes import CONST, Node, reachable
from ..ir.primitives import PRIMITIVES
from ..loops import nest
from ..loops.kernel import CHECK
from ..loops.nest import LOAD, Body, Buffer, Place, Statement
from .c_scope import Scope, identifier
from .c_spelling import c_type, comment, stored_type, suffix

_PRAGMAS = {"any": "OW_INDEPENDENT", "unrolled": "OW_INDEPENDENT OW_UNROLLED"}
_INFIX = {"sum": "+=", "prod": "*="}


@dataclass(frozen=True)
class Braces:
    head: str
    lines: tuple[Line, ...]


Line: TypeAlias = str | Braces


def lines_of(scope: Scope, body: Body, *, hoists: bool = False) -> tuple[Line, ...]:
    """With `hoists`, what does not change in a loop is computed before it."""
    lines: list[Line] = []
    for statement in body:
        if hoists and hasattr(statement, "body"):
            scope.hoist(_invariants(statement, scope), statement)
        scope.is_ending = statement is body[-1]
        for line in _lines(scope, statement, hoists):
            lines += [*scope.take_lines(), line]
    return tuple(lines)


def _invariants(statement: Statement, scope: Scope) -> list[Node]:
    inside = list(nest.walk((statement,)))
    varying = {node for each in inside for node in nest.variables_set(each)}
    nodes = reachable(nest.nodes_in(inside), scope.known.__contains__)
    for node in nodes:
        is_strip = node.op == LOAD and node.value.place == "strip"
        if is_strip or (node not in scope.known and not varying.isdisjoint(node.args)):
            varying.add(node)
    used = [arg for node in nodes if node in varying for arg in node.args]
    used += [value for each in inside if isinstance(each, nest.Store) for _, value in each.values]
    return [n for n in dict.fromkeys(used) if n.args and n not in varying and n not in scope.known]


def _lines(scope: Scope, statement: Statement, hoists: bool) -> Iterator[Line]:
    """The lines that `scope` has gathered go before each one."""
    match statement:
        case nest.Compute():
            with scope.inner() as inner:
                inner.begin(statement)
                lines = lines_of(inner, statement.body, hoists=True)
            yield comment(_heading(statement))
            is_one_loop = len(lines) == 1 and isinstance(lines[0], Braces)
            yield lines[0] if is_one_loop else Braces("", lines)
        case nest.Loop():
            yield from _loop(scope, statement, hoists)
        case nest.Pieces():
            yield _pieces(scope, statement, hoists)
        case nest.When():
            (test,) = scope.texts(statement.condition)
            with scope.inner() as inner:
                lines = lines_of(inner, statement.body, hoists=hoists)
            yield Braces(f"if ({test})", lines)
        case nest.Assign():
            (value,) = scope.texts(statement.value)
            if statement.how == "declare":
                name = scope.declare(statement.variable)
                yield f"{c_type(statement.variable.type)} {name} = {value};"
            else:
                yield f"{scope.known[statement.variable]} {'|' * (statement.how == 'add_bits')}= {value};"
        case nest.Store():
            yield from _store(scope, statement)
        case nest.Fold():
            yield from _fold(scope, statement)
        case nest.Terms():
            first, count = _address(scope, statement.first), scope.texts(statement.count)[0]
            total, combine, _ = statement.accumulator
            yield f"ow_{combine}_fold_{suffix(total.type)}(&{scope.known[total]}, {first}, {count});"
        case nest.Lanes():
            yield from _lanes(scope, statement)
        case nest.Round():
            if _spills(statement):
                lanes = scope.buffers[statement.strip]
                yield f"ow_end_round(&spill, {lanes}, {scope.texts(statement.count)[0]});"
        case nest.Contract():
            yield from _contract(scope, statement)
        case nest.Invoke():
            listed = ", ".join(["frame", "stored", "tile", *scope.texts(*statement.arguments)])
            yield f"{statement.function}({listed});"
        case nest.Prefetch():
            offset, count = scope.texts(statement.first.offset, statement.count)
            yield f"OW_PREFETCH_ROW({scope.buffers[statement.first.buffer]}, {offset}, {count});"
        case nest.Order():
            keys, result = _address(scope, statement.keys), _address(scope, statement.result)
            row = scope.texts(statement.key_stride, statement.length)
            taken = scope.texts(statement.result_stride, statement.count)
            listed = ", ".join([keys, *row, result, *taken, scope.buffers[statement.scratch]])
            yield f"ow_argsort_{suffix(statement.keys.buffer.type)}({listed});"
        case _:
            assert_never(statement)


def _heading(compute: nest.Compute) -> str:
    name, statement = compute.name, compute.statement
    is_named = statement.startswith(f"{name} ") or statement == CHECK.statement
    return statement if is_named else f"{name}, for {statement}" if statement else name


def _address(scope: Scope, place: Place) -> str:
    name = scope.buffers[place.buffer]
    (offset,) = scope.texts(place.offset)
    return (
        name if offset == "0" else f"{name} + {offset if offset.isidentifier() else f'({offset})'}"
    )


def _loop(scope: Scope, loop: nest.Loop, hoists: bool) -> Iterator[Line]:
    angles = _angles(scope, loop)
    # The compiler unrolls a loop only if it sees the count, which a sum that may wrap would hide.
    is_counted = loop.is_vector and loop.has_fixed_count and not angles
    begin, end = scope.texts(loop.begin, loop.end.args[1] if is_counted else loop.end)

    def along(*, near: bool = True) -> Iterator[Line]:
        with scope.inner(near=near and loop.is_vector) as inner:
            i = inner.declare(loop.counter)
            lines = lines_of(inner, loop.body, hoists=hoists)
        if loop.order == "backward":
            yield Braces(f"for (int64_t {i} = {end}; {i}-- > {begin};)", lines)
        elif is_counted:
            counter = f"const int64_t {i} = {begin} + i;"
            yield from (
                f"OW_BLOCK({end})" if loop.order == "any" else _PRAGMAS[loop.order],
                Braces(f"for (int64_t i = 0; i < {end}; i++)", (counter, *lines)),
            )
        else:
            yield from [_PRAGMAS[loop.order]] if loop.is_vector else []
            yield Braces(f"for (int64_t {i} = {begin}; {i} < {end}; {i}++)", lines)

    if not angles:
        yield from along()
        return
    # Only the forms for small angles vectorise.
    with scope.inner(near=True) as inner:
        i = inner.declare(loop.counter)
        tests = [
            f"huge |= ow_abs_{suffix(angle.type)}({text}) > OW_TRIG_LIMIT_F{angle.type.bits};"
            for angle, text in zip(angles, inner.texts(*angles), strict=True)
        ]
        scan = Braces(f"for (int64_t {i} = {begin}; {i} < {end}; {i}++)", (*inner.lines, *tests))
    careful, fast = Braces("if (huge)", (*along(near=False),)), Braces("else", (*along(),))
    yield Braces("", ("int huge = 0;", "OW_INDEPENDENT", scan, careful, fast))


def _angles(scope: Scope, loop: nest.Loop) -> list[Node]:
    nodes = scope.needed(nest.nodes_in(loop.body if loop.is_vector else ()))
    new = (node for node in nodes if node.op in PRIMITIVES)
    return [node.args[0] for node in new if PRIMITIVES[node.op].has_near_form]


def _pieces(scope: Scope, pieces: nest.Pieces, hoists: bool) -> Braces:
    begin, end = scope.texts(pieces.begin, pieces.end)
    with scope.inner() as inner:
        start, stop = inner.declare(pieces.start), inner.declare(pieces.stop)
        (length,) = inner.texts(pieces.length)
        first = (*inner.take_lines(), f"{stop} = {start} + {length};")
        head = f"for (int64_t {start} = {begin}, {stop}; {start} < {end}; {start} = {stop})"
        return Braces(head, (*first, *lines_of(inner, pieces.body, hoists=hoists)))


def _store(scope: Scope, store: nest.Store) -> Iterator[str]:
    for (place, _), (offset, value) in zip(store.values, scope.stored(store), strict=True):
        target = f"{scope.buffers[place.buffer]}[{offset}]"
        if place.buffer in scope.wanted:
            yield f"if ({scope.wanted[place.buffer]}) {target} = {value};"
        elif store.combine in ("amax", "amin") and place.buffer.type is BOOL:
            yield f"{target} {'|=' if store.combine == 'amax' else '&='} {value};"
        elif store.combine in ("amax", "amin"):
            function = f"ow_{store.combine[1:]}_{suffix(place.buffer.type)}"
            yield f"{target} = {function}({target}, {value});"
        else:
            yield f"{target} {_INFIX.get(store.combine or '', '=')} {value};"


def _strip(scope: Scope, strip: Buffer, length: str = "OW_STRIP") -> str:
    name = scope.buffers[strip] = scope.names.fresh(identifier(strip.name))
    return f"{stored_type(strip.type)} {name}[{length}];"


def _fold(scope: Scope, fold: nest.Fold) -> Iterator[Line]:
    for result, combine, strip in fold.accumulators:
        state = scope.known[result] = scope.names.fresh(
            f"{result.value[0].removesuffix('_i')}_so_far"
        )
        kind = suffix(result.type)
        yield f"ow_{combine}_{kind} {state} = ow_{combine}_start_{kind}();"
        yield from [_strip(scope, strip)] if strip else []
    yield from lines_of(scope, fold.body, hoists=True)
    for result, combine, _ in fold.accumulators:
        value = f"ow_{combine}_end_{suffix(result.type)}({scope.known[result]})"
        yield f"const {c_type(result.type)} {scope.declare(result)} = {value};"


def _spills(statement: Statement) -> bool:
    rounds = (each for each in nest.walk((statement,)) if isinstance(each, nest.Round))
    return any(each.combine == "sum" and each.strip.type is FLOAT32 for each in rounds)


def _lanes(scope: Scope, lanes: nest.Lanes) -> Iterator[Line]:
    yield _strip(scope, lanes.strip, *scope.texts(lanes.count) if lanes.count.op == CONST else ())
    name, (start, count) = scope.buffers[lanes.strip], scope.texts(lanes.start, lanes.count)
    yield f"for (int64_t i = 0; i < {count}; i++) {name}[i] = {start};"
    yield from ["ow_spill spill;", "spill.rounds = 0;"] if _spills(lanes) else []
    yield from lines_of(scope, lanes.body, hoists=True)
    yield from [f"ow_end_lanes(&spill, {name}, {count});"] if _spills(lanes) else []


def _contract(scope: Scope, contract: nest.Contract) -> Iterator[Line]:
    rows = tuple(
        f"{{{', '.join(scope.texts(*each))}}}, {comment(axis)}"
        for axis, each in contract.axes.items()
    )
    places = [_address(scope, place) for place in (contract.a, contract.b, contract.result)]
    flags = [
        str(flag).lower() for flag in (contract.accumulates, *contract.masked, contract.is_repeated)
    ]
    dtype = f"OW_{contract.result.buffer.type.name.upper()}"
    yield "const ow_contracted_axis axes[] = {"
    yield from (f"    {row}" for row in rows)
    yield "};"
    yield f"const ow_contraction product = {{{dtype}, {len(rows)}, axes,"
    yield from (f"    {place}," for place in places)
    yield f"    {', '.join(flags)}}};"
    yield "frame->services->contract(frame, &product);"
