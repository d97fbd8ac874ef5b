"""The kernels that no pack holds, because only a running program tells which it needs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from .abi import MAX_SCALARS
from .build.deferred import Library, library
from .diagnostics import SpecError
from .emit.c_unit import Unit
from .emit.page import Page, notice
from .emit.py_gradient import gradients_view
from .emit.py_types import NAMED_DTYPES
from .emit.render import render
from .errors import NotFoundError
from .lower.compose import Member, compose
from .lower.program import Program
from .lowered import Origin, family_of
from .names import snake_case


def gradients_of(
    origin: Origin, names: tuple[list[str], list[str]], pack: object
) -> tuple[dict[str, Any], dict[str, Library]]:
    """A backward kernel's `OpDef.gradients`, and the entries that they run.

    `names` are those of its inputs and of its outputs, as it was built.
    """
    try:
        family = family_of(origin)
        if family is None:
            raise _missing(origin, "its pack does not have its spec")
        if not family.program or _names(family.program) != names:
            raise _missing(origin, "this backward kernel was made by another version of opwright")
        unit = _unit(family.backward.program if family.backward else None)
    except SpecError as error:
        raise _missing(origin, error.diagnostics[0].message) from None
    code = render(Page("", "python/gradients.py.j2", gradients_view(family, unit)))
    module: dict[str, Any] = {"PACK": pack, **NAMED_DTYPES}
    exec(code, module)
    what = f"The gradient of order {origin.order + 1} of {origin.op_type}"
    return module["GRADIENTS"], _libraries(unit, what)


def fused(members: Sequence[Member]) -> tuple[str, Library] | None:
    """The entry of one loop that computes all of `members`. None if that passes a kernel's limits."""
    program = compose(members)
    if len(program.scalars) > MAX_SCALARS:
        return None
    try:
        [found] = _libraries(_unit(program), "A fused kernel").items()
    except SpecError:
        return None
    return found


def _names(program: Program) -> tuple[list[str], ...]:
    sides = program.signature.inputs, program.signature.outputs
    return tuple([arg.name for arg in side] for side in sides)


def _unit(program: Program | None) -> Unit:
    unit = Unit(snake_case(program.name) if program else "", notice())
    if program:
        unit.add_kernel(program, sparse=False)
    return unit


def _libraries(unit: Unit, what: str) -> dict[str, Library]:
    files = {entry.name: render(unit.alone(entry), wraps=False).encode() for entry in unit.entries}
    return {name: partial(library, what, code, None) for name, code in files.items()}


def _missing(origin: Origin, reason: str) -> Exception:
    return NotFoundError(f"{origin.op_type} has no gradient of order {origin.order + 1}: {reason}")
