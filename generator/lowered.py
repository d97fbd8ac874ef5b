"""The IR of an op that is already built, from the specs that its pack keeps."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from .analysis import Family, analyse_op, next_order
from .diagnostics import Report, Source
from .identity import math_of
from .lower.checks import Check
from .lower.program import Program
from .spec.files import Specs
from .spec.load import load_ops
from .spec.model import Op


class Origin(NamedTuple):
    """Where an op's math is written."""

    specs: Specs
    op_types: Callable[[], Collection[str]]  # those that its gradients may call
    op_type: str
    math: str  # as it was built
    order: int  # 1 for that op's backward kernel, 2 for the backward kernel of that, and so on


class Lowered(NamedTuple):
    program: Program | None  # of a `kernel`
    renames: Mapping[str, str]  # from the program's names to the op's
    check: Check | None  # of `requires`


def lower(origin: Origin) -> Lowered | None:
    """None if the specs do not hold the op."""
    if origin.order:
        family = family_of(origin._replace(order=origin.order - 1))
        backward = family.backward if family else None
        return Lowered(backward.program, {}, None) if backward else None
    if (family := family_of(origin)) is None:
        return None
    (op,) = (op for op in family.ops if op.name == origin.op_type)
    return Lowered(family.program, dict(op.renames), family.checks.get(op.name))


def family_of(origin: Origin) -> Family | None:
    """Its nodes are new, so the caller may add to them, and the C is the same each time."""
    # Reading a file takes longer than lowering, so those that mention the op go first.
    name = re.compile(rf"\b{re.escape(origin.op_type)}\b")
    sources = sorted(origin.specs.sources, key=lambda source: not name.search(source.text))
    for ops in map(_ops_in, sources):
        for op in ops:
            # The parts of a lookup are named after their op, and have its math.
            if origin.op_type.startswith(op.rule.name) or op.name == origin.op_type:
                whole = analyse_op(op, ops, origin.op_types) if math_of(op) == origin.math else None
                for family in (whole, *whole.parts) if whole else ():
                    if any(each.name == origin.op_type for each in family.ops):
                        for _ in range(origin.order):
                            family = next_order(family)
                        return family
    return None


@lru_cache(maxsize=128)
def _ops_in(source: Source) -> list[Op]:
    return load_ops(Specs((source,)), Report())
