"""One analysis of a pack, which every emitter then reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .diagnostics import Report, Source, mistake
from .dtypes import DType
from .ir.checks import Check, lower_requires
from .ir.instances import type_combinations
from .ir.program import Program, lower_kernel
from .spec.load import load_ops
from .spec.model import CBody, KernelBody, Op, Rule


@dataclass(frozen=True)
class Family:
    """A rule and the ops that are forms of it."""

    rule: Rule
    ops: tuple[Op, ...]
    checks: dict[str, Check]  # by op type
    program: Program | None = None  # of a `kernel`
    body_types: tuple[dict[str, DType], ...] = ()  # the instances of a `c` body


def analyse(sources: Iterable[Source], report: Report) -> list[Family]:
    """Raises `SpecError` with every mistake, those already in `report` included."""
    by_rule: dict[int, list[Op]] = {}
    for op in load_ops(sources, report):
        by_rule.setdefault(id(op.rule), []).append(op)
    families = []
    for ops in by_rule.values():
        with report.recover():
            families.append(_family(ops, report))
    report.raise_if_any()
    return families


def _family(ops: list[Op], report: Report) -> Family:
    rule = ops[0].rule
    checks = {}
    for op in ops:
        with report.recover():
            if op.requires and (check := lower_requires(op, report)):
                checks[op.name] = check
    if isinstance(rule.body, KernelBody):
        return Family(rule, tuple(ops), checks, lower_kernel(rule, rule.body.code, report))
    if isinstance(rule.body, CBody):
        signature = rule.signature
        for arg in signature.args:
            if "string" in signature.dtypes_of(arg):
                raise mistake(arg.span, "strings are outside 'c'; write a 'python' body")
        types = type_combinations(signature, signature.type_attrs, computed=False)
        return Family(rule, tuple(ops), checks, body_types=tuple(types))
    return Family(rule, tuple(ops), checks)
