"""Compiles the kernels of several element-wise ops into one."""

from __future__ import annotations

import os
from collections.abc import Generator, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from ....generator.build.toolchain import BuildError, find_command
from ....generator.digests import first_generator_digest
from ....generator.ir.dtypes import DTYPES
from ..errors import OpwrightError
from ..op_def import OpDef, RowKernel
from ..registry import builtin_pack
from .library import find_entry, library

if TYPE_CHECKING:
    from ....generator.build.deferred import Library
    from ....generator.lower.compose import Member


class FusedOp(NamedTuple):
    op_def: OpDef
    types: tuple[tuple[str, str], ...]  # each type attribute, with the name of its dtype
    flags: tuple[tuple[str, bool], ...]
    places: tuple[Hashable, ...]  # of its kernel's operands: a number is an operand of the whole


_entries: dict[tuple[tuple[FusedOp, ...], int], Any] = {}  # also by instruction set


def compile_fused(ops: tuple[FusedOp, ...]) -> Generator[None, None, Any]:
    """Returns the `ow_entry` that does the work of `ops` with the same bits, or else None.

    It yields between the parts of that work, so that its caller can spread them over several runs.
    """
    key = ops, library().isa
    if key not in _entries and _can_compile(ops):
        from ....generator.on_demand import fused

        members = []
        for op in ops:
            yield
            members.append(_member(op))
        found = fused(list(filter(None, members))) if all(members) else None
        yield
        _entries[key] = found and _compiled(*found, key[1])
    return _entries.get(key)


def _can_compile(ops: tuple[FusedOp, ...]) -> bool:
    if os.environ.get("OPWRIGHT_CFLAGS"):  # they may round otherwise, or be meant for a debugger
        return False
    try:
        find_command()
    except BuildError:
        return False
    # Another version's functions may round differently from those that would be compiled here.
    return all(each.op_def.pack.built_by in (None, first_generator_digest()) for each in ops)


def _compiled(name: str, code: Library, isa: int) -> Any:
    builtin_pack().deferred[name] = code
    try:
        return find_entry(builtin_pack(), isa, name)
    except (OpwrightError, OSError):  # such as a full disk, or a cache from which no code may run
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
