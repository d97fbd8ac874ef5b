"""`opwright explain`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..generator.analysis import Family
from ..generator.emit import prose
from ..generator.emit.c_unit import c_pages, unit_of
from ..generator.emit.formula import formula_of
from ..generator.emit.outline import outline
from ..generator.emit.reference import call_signature, gradient_notes
from ..generator.emit.render import render
from ..generator.ir.dtypes import DTYPES, DType
from ..generator.lower.backward import Backward
from ..generator.lower.program import Program
from ..generator.spec.model import CBody, Op, PythonBody
from .lookup import chosen_types, find_op


def explain(name: str, path: Path, dtype: str | None) -> bool:
    family, op = find_op(name, path)
    family = _narrowed(family, op, {k: DTYPES[v] for k, v in chosen_types(op, dtype).items()})
    print(f"{op.name} ({op.span.source.name}:{op.span.line}): {op.summary}")
    body = op.rule.body
    sections = {
        "Signature": "\n".join([call_signature(op), "", *_declarations(op)]),
        "Sizes": "\n".join(prose.sizes(op)),
        "Requires": "\n".join(prose.requirements(op)),
        "Formula": prose.formula(op),
        "Python body": body.target if isinstance(body, PythonBody) else "",
        "Forward pass": _outline(family.program),
        "Gradient": "\n".join(_gradients(family)),
        "Backward pass, with every gradient wanted": _outline(
            family.backward.program if family.backward else None
        ),
        "C": _c(family),
    }
    for title, text in sections.items():
        if text:
            print(f"\n{title}\n{textwrap.indent(text.strip(), '    ')}")
    return True


def _declarations(op: Op) -> Iterator[str]:
    signature = op.signature
    rows = [("input", arg.name, arg.spelled_type, prose.arg_doc(arg)) for arg in signature.inputs]
    rows += [("output", arg.name, arg.spelled_type, arg.doc) for arg in signature.outputs]
    for attr in signature.attrs:
        values = ", ".join(map(str, attr.choices or ())) if attr.role == "inferred" else ""
        kind = "option" if attr.role == "option" else "attr"
        rows.append((kind, attr.name, attr.kind, values or prose.attr_doc(attr)))
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    for *cells, doc in rows:
        start = "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=True))
        yield textwrap.fill(start + " ".join(doc.split()), 96, subsequent_indent=" " * len(start))


def _gradients(family: Family) -> Iterator[str]:
    notes = gradient_notes(family)
    for note in dict.fromkeys(notes.values()):
        yield f"# {', '.join(name for name in notes if notes[name] == note)}: {note}"
    if family.backward:
        yield "# each is then summed over any axes along which its input was broadcast"
        yield formula_of(family.backward.program.instances[0])


def _outline(program: Program | None) -> str:
    return outline(program, program.instances[0]) if program else ""


def _c(family: Family) -> str:
    pages = c_pages([unit_of(family)])[:-1]
    shown = pages[1:] if isinstance(family.rule.body, CBody) else pages
    return "\n".join(render(page).partition("\n")[2] for page in shown)


def _narrowed(family: Family, op: Op, types: Mapping[str, DType]) -> Family:
    """The family with one instance of everything, which is all that a reader needs."""

    def fits(given: Mapping[str, DType]) -> bool:
        return all(dtype.compute == types[name].compute for name, dtype in given.items())

    def one(program: Program) -> Program:
        try:
            return replace(program, instances=(program.instance_for(types),))
        except ValueError:  # a gradient, asked for with an integer dtype
            return replace(program, instances=program.instances[:1])

    return replace(
        family,
        checks={
            name: replace(check, instances=tuple(c for c in check.instances if fits(c.types)))
            for name, check in family.checks.items()
            if name == op.name
        },
        program=family.program and one(family.program),
        gradients={
            name: replace(each, program=one(each.program)) if isinstance(each, Backward) else each
            for name, each in family.gradients.items()
        },
    )
