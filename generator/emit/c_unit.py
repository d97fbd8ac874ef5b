"""One C file for each rule, and the table that lists them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ..analysis import Family
from ..digests import digest
from ..ir.nodes import ARGSORT, REDUCE, reachable
from ..ir.primitives import PRIMITIVES
from ..lower.program import Program
from ..lower.sharing import served_by
from ..names import avoiding, snake_case
from ..spec.model import CBody
from .c_body import BodyView, body_view
from .c_check import CheckView, check_views
from .c_kernel import InstanceView, kernel_view
from .c_nest import NestView, nest_view
from .page import Page, notice

_Kernel = InstanceView | NestView
_View = TypeVar("_View", InstanceView, NestView)


@dataclass(frozen=True)
class Entry:
    name: str
    members: str
    kernel: _Kernel | None = None  # that it runs


@dataclass
class Unit:
    """The native code of a family. A symbol ends in a digest of its code, so that Python never
    calls a library that was compiled from other specs."""

    stem: str
    notice: str
    includes: list[str] = field(default_factory=list)
    checks: dict[str, tuple[CheckView, ...]] = field(default_factory=dict)
    body: BodyView | None = None
    entries: list[Entry] = field(default_factory=list)
    symbols: dict[str, str] = field(default_factory=dict)  # of the kernels and the body, by name
    scratch_rows: dict[str, int] = field(default_factory=dict)  # of the kernels, by name
    check_symbols: dict[str, str] = field(default_factory=dict)  # by op type

    @property
    def kernels(self) -> list[InstanceView]:
        return self._kernels(InstanceView)

    @property
    def nests(self) -> list[NestView]:
        return self._kernels(NestView)

    def _kernels(self, kind: type[_View]) -> list[_View]:
        found = (entry.kernel for entry in self.entries if isinstance(entry.kernel, kind))
        return list({view.prefix: view for view in found}.values())

    def add_kernel(self, program: Program, *, sparse: bool) -> None:
        stem = snake_case(program.name)
        self.include_for(node.op for each in program.instances for node in each.nodes)
        serving = served_by(program.instances)
        compiled = sorted(set(serving))
        entries = {
            tuple(dtype.name for dtype in each.context.types.values()): compiled.index(position)
            for each, position in zip(program.instances, serving, strict=True)
        }
        instances = [program.instances[k] for k in compiled]
        views: tuple[_Kernel, ...]
        if program.is_nest:
            views = tuple(nest_view(program, each, stem) for each in instances)
            self.includes = sorted({*self.includes, "ow_nest.h"})
        else:
            views = rows = tuple(kernel_view(program, each, stem, sparse) for each in instances)
            self.scratch_rows[program.name] = max(view.scratch_rows for view in rows)
        symbol = self.symbols[program.name] = _symbol(stem, views)
        for dtypes, k in entries.items():
            self.add_entry(symbol, dtypes, views[k].members, views[k])

    def alone(self, entry: Entry) -> Page:
        """A file that is a library of just this entry, and is named after it."""
        unit = Unit(self.stem, self.notice, self.includes, entries=[entry])
        view = {"unit": unit, "table": _table([unit])}
        return Page(f"deferred/{entry.name.replace('/', '.')}.c", "c/alone.c.j2", view)

    def take_nests(self) -> list[Page]:
        nests = [entry for entry in self.entries if isinstance(entry.kernel, NestView)]
        self.entries = [entry for entry in self.entries if not isinstance(entry.kernel, NestView)]
        return list(map(self.alone, nests))

    def add_check(self, op_type: str, views: tuple[CheckView, ...]) -> None:
        twin = next((name for name, others in self.checks.items() if others == views), None)
        name = twin or f"{snake_case(op_type)}_requires"
        symbol = self.check_symbols[op_type] = _symbol(name, views)
        if not twin:
            self.checks[name] = views
            for view in views:
                self.add_entry(symbol, view.dtypes, f".body = {name}{view.suffix}")

    def add_entry(
        self, symbol: str, dtypes: tuple[str, ...], members: str, kernel: _Kernel | None = None
    ) -> None:
        self.entries.append(Entry("/".join([symbol, *dtypes]), members, kernel))

    def include_for(self, operations: Iterable[str]) -> None:
        used = set(operations)
        headers = {PRIMITIVES[op].header for op in used if op in PRIMITIVES}
        headers |= {"ow_fold.h"} if REDUCE in used else set()
        headers |= {"ow_sort.h"} if ARGSORT in used else set()
        self.includes = sorted({*self.includes, *headers} - {"ow_scalar.h"})


def unit_of(family: Family) -> Unit:
    rule = family.rule
    # Every op type is unique in its pack; the name of a rule with named variants need not be.
    stem = avoiding(
        {"table"}, snake_case(min(family.ops, key=lambda op: (len(op.name), op.name)).name)
    )
    unit = Unit(stem, notice(rule.span.source.name))
    if family.program:
        unit.add_kernel(family.program, sparse=any(op.form.is_sparse for op in family.ops))
    if family.backward:
        unit.add_kernel(family.backward.program, sparse=False)
    if isinstance(rule.body, CBody):
        body = unit.body = body_view(rule, rule.body, stem, family.body_types)
        symbol = unit.symbols[rule.name] = _symbol(stem, body)
        unit.includes.append("ow_body.h")
        for dtypes, function in body.entries:
            unit.add_entry(symbol, dtypes, f".body = {function}")
    for op in family.ops:
        if check := family.checks.get(op.name):
            unit.add_check(op.name, check_views(check, op.signature))
            unit.include_for(n.op for each in check.instances for n in reachable(each.tests))
    return unit


def c_pages(units: list[Unit]) -> list[Page]:
    units = [unit for unit in units if unit.entries]
    pages = [Page(f"kernels/{unit.stem}.c", "c/unit.c.j2", unit) for unit in units]
    pages += [
        Page(f"kernels/{unit.stem}.inc", "c/body.inc.j2", unit) for unit in units if unit.body
    ]
    return [*pages, Page("kernels/table.c", "c/table.c.j2", _table(units))]


def _table(units: list[Unit]) -> dict[str, object]:
    return {"notice": notice(), "stems": sorted(unit.stem for unit in units)}


def _symbol(name: str, code: object) -> str:
    return f"{name}@{digest(code)[:8]}"
