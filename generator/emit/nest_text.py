"""A loop nest in outline, for people: its loops, what it stores, and what it costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..ir.nodes import ARANGE, CONST, LEADING, READ, Node
from ..loops import nest
from ..loops.nest import Amount, Body, Buffer, Nest, Task


def outline(planned: Nest) -> str:
    lines = [f"keep {_buffer(buffer)}" for buffer in planned.stored]
    for number, task in enumerate(planned.tasks, 1):
        lines += [f"stage {number}{_tiles(task)}:", *_indented(_task(task))]
    work = _sum(amount for task in planned.tasks for amount in task.work)
    return "\n".join([*lines, f"cost: about {work} additions, before masks"])


def _tiles(task: Task) -> str:
    apart = [each.axis for each in task.axes if each.tiling != "in_order"]
    return f", for each tile of {', '.join(apart)}" if apart else ""


def _task(task: Task) -> Iterator[str]:
    tiled = {each.axis: "chunk" if each.tiling == "in_order" else "tile" for each in task.axes}
    for buffer, _, _, repeat in task.scratch:
        cuts = {
            a: "chunks" if repeat == "around_chunks" and k == "chunk" else k
            for a, k in tiled.items()
        }
        yield f"scratch {_buffer(buffer, cuts)}" if buffer.dimensions else f"scratch {buffer.name}"
    yield from (f"add up {total.result.name} over the tiles" for total in task.totals)
    yield from _statements(task.body, next((a for a in tiled if tiled[a] == "chunk"), ""))


def _statements(body: Body, chunked: str) -> Iterator[str]:
    for statement in body:
        match statement:
            case nest.Compute():
                yield f"{statement.name}: {_loops(statement.body)}"
            case nest.When():
                yield from _statements(statement.body, chunked)
            case nest.Loop():
                is_step = statement.counter.op == ARANGE
                along = statement.counter.value if is_step else f"chunk of {chunked}"
                yield f"for each {along}{', backwards' * (statement.order == 'backward')}:"
                yield from _indented(_statements(statement.body, chunked))


def _loops(body: Body) -> str:
    axes: dict[str, str] = {}
    for statement in nest.walk(body):
        match statement:
            case nest.Contract():
                return f"contraction along {', '.join(statement.axes)}"
            case nest.Order():
                return ", ".join([*axes.values(), "a sort"])
            case nest.Loop():
                axis = statement.counter.value
                text = f"{axis} in vectors" if statement.order == "any" else axis
                axes.pop(axis, None)
                axes[axis] = text
            case nest.Terms() if statement.first.buffer.place != "strip":
                axis = statement.first.buffer.dimensions[-1].axis
                axes[axis] = f"{axis} in vectors"
    return f"loops along {', '.join(axes.values())}" if axes else "one value"


def _buffer(buffer: Buffer, cuts: dict[str, str] | None = None) -> str:
    axes = (each.axis for each in buffer.dimensions)
    listed = ", ".join(
        f"{cuts[axis]} of {axis}" if cuts and axis in cuts else axis for axis in axes
    )
    return f"{buffer.name}: {buffer.type.name}[{listed}]"


def _sum(amounts: Iterable[Amount]) -> str:
    terms = sorted(nest.gathered(amounts), key=lambda term: -len(term.sizes))
    return (
        " + ".join(" * ".join([f"{factor:g}", *map(_size, sizes)]) for factor, sizes in terms)
        or "0"
    )


def _size(node: Node) -> str:
    if node.op not in (READ, CONST):
        return _size(node.args[0])
    return "(...)" if node.value == LEADING else str(node.value)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)
