"""The IR of a generated op, from the specs that its pack keeps. Imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from ...generator.analysis import analyse_op
from ...generator.lower.checks import Check
from ...generator.lower.program import Program
from ...generator.spec.files import read_specs
from ...generator.spec.load import load_checked_ops
from ...generator.spec.model import Op
from .registry import Pack, builtin_pack


class Lowered(NamedTuple):
    program: Program | None  # of a `kernel`
    renames: Mapping[str, str]  # from the program's names to the op's
    check: Check | None  # of `requires`


def lower(pack: Pack, op_type: str, *, backward: bool) -> Lowered | None:
    """An op, or its backward kernel. None if the pack does not have its spec."""
    ops = _ops_of(pack)
    if op_type not in ops:
        return None
    family = analyse_op(ops[op_type], ops.values(), lambda: builtin_pack().ops)
    if backward:
        return Lowered(family.backward.program, {}, None) if family.backward else None
    return Lowered(family.program, dict(ops[op_type].renames), family.checks.get(op_type))


@cache
def _ops_of(pack: Pack) -> dict[str, Op]:
    folder = pack.spec_folder
    return {op.name: op for op in load_checked_ops(read_specs(folder))} if folder.is_dir() else {}
