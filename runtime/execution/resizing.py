"""Writes down how C finds the lengths of a resizable step, and checks its guards."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ...generator.ir.dim import Dim
from ..core.calls.library import library
from .specialize import PlanStep

_OPERATIONS = {
    ast.Add: "ADD",
    ast.Sub: "SUBTRACT",
    ast.Mult: "MULTIPLY",
    ast.FloorDiv: "DIVIDE",
    ast.Mod: "MODULO",
}


def resizing_code(step: PlanStep, sources: Mapping[str, int]) -> list[tuple[int, int]]:
    """Its `ow_size_op`s. `sources` has, for each symbol, the location whose length it is."""
    guards = {guard for task in step.tasks for guard in task.prepared.guards}
    uses: list[tuple[Dim | None, str, int]] = [(dim, gap.upper(), 0) for dim, gap in guards]
    uses += [(tensor.length, "SLOT", slot) for slot, tensor in enumerate(step.inputs)]
    for slot, tensor in enumerate(step.outputs, len(step.inputs)):
        if tensor.length is not None and sources.get(tensor.length.names[0]) != tensor.location:
            uses.append((tensor.length, "SLOT", slot))  # unless the body decides it
    uses += [(dim, "SLOT", slot) for slot, dim in step.tasks[0].prepared.formulas]
    code = [
        each
        for dim, use, slot in uses
        if dim is not None
        for each in (*_postfix(dim.tree, sources), (use, slot))
    ]
    return [(getattr(library().lib, f"OW_SIZE_{name}"), operand) for name, operand in code]


def _postfix(node: Any, sources: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    match node:
        case ast.Constant(value=int(number)):
            yield "NUMBER", min(number, sys.maxsize)  # no tensor is that long
            return
        case ast.Name():
            yield "LENGTH", sources[node.id]
            return
        case ast.UnaryOp():
            name, operands = "SUBTRACT", [ast.Constant(0), node.operand]
        case ast.BinOp():
            name, operands = _OPERATIONS[type(node.op)], [node.left, node.right]
        case _:
            name, operands = node.func.id.upper(), node.args
    yield from _postfix(operands[0], sources)
    for operand in operands[1:]:
        yield from _postfix(operand, sources)
        yield name, 0
