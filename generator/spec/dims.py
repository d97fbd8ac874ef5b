"""Reading `dims`: the sizes that follow from other sizes."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from ..diagnostics import Report, mistake, unknown
from ..ir.dim import Dim, DimSyntaxError
from . import fields
from .code import parse_expression
from .model import DimEntry, Signature
from .tree import Node, Scalar


def read_dims(
    given: Mapping[str, tuple[Scalar, Node]],
    signature: Signature,
    spellings: Mapping[str, str],
    report: Report,
) -> tuple[DimEntry, ...]:
    """In an order in which each can be computed. An entry for an input's axis is only a check."""
    of_inputs = {*signature.sizing_integers, *signature.required_axes}
    entries = {}
    for name, (key, node) in given.items():
        with report.recover():
            for item in signature.declarations:
                if item.name == name:
                    message = f"'{key.text}' is declared already; an entry of 'dims' names an axis"
                    raise mistake(key.span, message, (item.span, "declared here"))
            size = _size(node, of_inputs.union(given), spellings)
            entries[name] = DimEntry(name, size, key.span)
    needs = {
        name: [each for each in entry.size.names if each in entries and each not in of_inputs]
        for name, entry in entries.items()
    }
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        name = error.args[1][0]
        report.add(entries[name].span, f"the size of '{name}' depends on itself")
        order = list(entries)
    return tuple(entries[name] for name in order)


def _size(node: Node, known: set[str], spellings: Mapping[str, str]) -> Dim:
    code = parse_expression(fields.scalar(node, "a size, as in 2 * n + 1"), spellings)
    try:
        size = Dim(code.expression)
        value = size.evaluate({})
    except DimSyntaxError as error:
        raise mistake(code.span(error.node), str(error)) from None
    except ArithmeticError as error:
        raise mistake(node.span, f"this size has no value: {error}") from None
    if value is not None and value < 0:
        raise mistake(node.span, f"a size cannot be negative, but this is {value}")
    for name in code.name_nodes:
        if name.id not in known:
            raise mistake(code.span(name), unknown("size or integer attribute", name.id, known))
    return size
