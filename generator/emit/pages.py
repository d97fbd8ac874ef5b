"""Every file of a pack."""

from __future__ import annotations

from dataclasses import replace

from ..analysis import Family
from ..diagnostics import Report
from .c_unit import c_pages, unit_of
from .page import Page
from .py_class import class_view
from .py_package import python_pages


def pack_pages(families: list[Family], *, defers_nests: bool = False) -> list[Page]:
    """Raises `SpecError` where a spec passes a limit of the generated code."""
    report = Report()
    units, classes = [], []
    for family in families:
        with report.recover():
            units.append(unit_of(family))
            classes += [class_view(op, family, units[-1]) for op in family.ops]
            for part in family.parts:
                units.append(unit_of(part))
                classes.append(
                    replace(class_view(part.ops[0], part, units[-1]), has_function=False)
                )
    report.raise_if_any()
    deferred = [page for unit in units for page in unit.take_nests()] if defers_nests else []
    return [*python_pages(classes), *c_pages(units), *deferred]
