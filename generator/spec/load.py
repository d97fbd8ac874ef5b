"""From the sources of a pack to its ops."""

from __future__ import annotations

from ..diagnostics import Report, Span
from . import fields
from .files import Specs
from .model import Op
from .record import read_record
from .tree import parse_documents


def load_checked_ops(specs: Specs) -> list[Op]:
    """The ops, whose code is parsed but not yet lowered. Raises `SpecError`."""
    report = Report()
    ops = load_ops(specs, report)
    report.raise_if_any()
    return ops


def load_ops(specs: Specs, report: Report) -> list[Op]:
    """The ops that could be read, sorted by name. Mistakes go to `report`."""
    ops = []
    for found in specs.unreadable:
        report.add(found.span, found.message)
    for source in specs.sources:
        with report.recover():
            for document in parse_documents(source, report):
                for record in fields.items(document):
                    with report.recover():
                        ops += read_record(record, report)
    if not ops and not report.count:
        report.add(Span(specs.sources[0], 0, 1), "no op is defined here")
    _check_collisions(ops, report)
    return sorted(ops, key=lambda op: op.name)


def _check_collisions(ops: list[Op], report: Report) -> None:
    """Names become files and functions, so those that differ in case alone collide too."""
    groups = {op.group: op for op in ops}
    seen: dict[tuple[str | None, str], Op] = {}
    for op in ops:
        first = seen.setdefault(("op type", _folded(op.name)), op)
        if first is not op:
            report.add(op.span, _collision("op", op.name, first.name), (first.span, "defined here"))
        first = seen.setdefault((op.group, _folded(op.class_name)), op)
        if first is not op:
            message = _collision("class", op.class_name, first.class_name)
            report.add(op.span, message, (first.span, "defined here"))
        first = seen.setdefault(("group name", _folded(op.group or "")), op)
        if first.group != op.group:
            message = _collision("group", op.group, first.group)
            report.add(op.span, message, (first.span, "which this op is in"))
        function = op.function_name
        if op.group is None and function in groups:
            message = f"the function '{function}' collides with the group of that name"
            report.add(op.span, message, (groups[function].span, "which this op is in"))


def _collision(what: str, name: str | None, other: str | None) -> str:
    if name == other:
        return f"the {what} '{name}' is defined twice; rename or remove one"
    return f"the {what} '{name}' collides with '{other}', since case and underscores do not count"


def _folded(name: str) -> str:
    return name.replace("_", "").replace(">", "").lower()
