"""How often a value of a row kernel changes: its loop knows only calls, rows and elements."""

from __future__ import annotations

from enum import IntEnum

from ..ir.nodes import ARANGE, Axis, Node
from ..lower.program import Program


class Level(IntEnum):
    CALL = 0
    ROW = 1
    ELEMENT = 2


def level_of(node: Node, last_axis: Axis | None) -> Level:
    if node.is_per_call:
        return Level.CALL
    return Level.ELEMENT if last_axis in node.axes else Level.ROW


def tensor_levels(program: Program) -> dict[str, Level]:
    """A tensor that is written is never per call, even if it has no axes."""
    last_axis, signature = program.layout.last_axis, program.signature
    levels = {}
    for arg in signature.args:
        shape = program.layout.shapes[arg.name]
        if not shape and not arg.is_ref and arg not in signature.outputs:
            levels[arg.name] = Level.CALL
        else:
            levels[arg.name] = Level.ROW if last_axis and last_axis not in shape else Level.ELEMENT
    return levels


def needs_whole_rows(program: Program) -> bool:
    levels = tensor_levels(program)
    return any(levels[operand] is Level.ROW for operand in program.operands) or any(
        node.op == ARANGE or level_of(node, program.layout.last_axis) is Level.ROW
        for instance in program.instances
        for node in instance.nodes
    )
