"""Compiles the kernels of several element-wise ops into one."""

from __future__ import annotations

import os
from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ....generator.build.toolchain import BuildError, find_command
from ....generator.digests import first_generator_digest
from ....generator.ir.dtypes import DTYPES
from ..op_def import OpDef, RowKernel
from ..registry import builtin_pack
from .library import find_entry, library

if TYPE_CHECKING:
    from ....generator.lower.compose import Member


class FusedOp(NamedTuple):
    op_def: OpDef
    types: tuple[tuple[str, str], ...]  # each type attribute, with the name of its dtype
    flags: tuple[tuple[str, bool], ...]
    places: tuple[Hashable, ...]  # of its kernel's operands: a number is an operand of the whole


def compile_fused(ops: tuple[FusedOp, ...]) -> Any:
    """The `ow_entry` that does the work of `ops` with the same bits, or None if none can be had."""
    if os.environ.get("OPWRIGHT_CFLAGS"):  # they may round otherwise, or be meant for a debugger
        return None
    return _entry(ops, library().isa)


@lru_cache(maxsize=1024)
def _entry(ops: tuple[FusedOp, ...], isa: int) -> Any:
    # Another version's functions may round differently from those that would be compiled here.
    if any(each.op_def.pack.built_by not in (None, first_generator_digest()) for each in ops):
        return None
    try:
        find_command()  # before the imports, which take a while
        from ....generator.on_demand import fused

        members = [_member(each) for each in ops]
        if all(members) and (found := fused(list(filter(None, members)))):
            name, compile_it = found
            builtin_pack().deferred[name] = compile_it
            return find_entry(builtin_pack(), isa, name)
    except (BuildError, OSError):
        pass
    return None


def _member(op: FusedOp) -> Member | None:
    from ....generator.lower.compose import Member

    kernel, lowered = op.op_def.body, op.op_def.lowered
    if not isinstance(kernel, RowKernel) or not lowered or not lowered.program:
        return None
    program, ours = lowered.program, {own: name for name, own in lowered.renames.items()}
    built = [[ours.get(name, name) for name in each] for each in (kernel.operands, kernel.scalars)]
    if built != [list(program.operands), list(program.scalars)]:
        return None
    types = {ours.get(name, name): DTYPES[dtype] for name, dtype in op.types}
    return Member(program, types, {ours.get(name, name): on for name, on in op.flags}, op.places)
