"""Reading what a spec vouches for in a `c` or `python` body."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..diagnostics import Report, mistake, unknown
from ..ir.facts import Facts
from . import fields, tree
from .model import LEADING, Signature

AXIS_FACTS = ("apart", "sums", "averages")
PAIR_FACTS = ("scatters", "counts")


def read_facts(
    node: tree.Node, signature: Signature, spellings: Mapping[str, str], report: Report
) -> Facts:
    inputs = {arg.name: arg for arg in signature.inputs}
    # The elements of an integer input may be the sizes of axes.
    axes = {axis for arg in inputs.values() for axis in arg.shape or (LEADING,)}
    axes.update(name for name, arg in inputs.items() if signature.kinds_of(arg) == {"int"})

    def names(listed: tree.Node, what: str) -> tuple[str, ...]:
        known = sorted(map(str, axes if what == "axis" else inputs))
        given = [fields.scalar(item, f"the name of an {what}") for item in fields.items(listed)]
        for item in given:
            if spellings.get(item.text, item.text) not in known:
                raise mistake(item.span, unknown(what, item.text, known))
        return tuple(spellings.get(item.text, item.text) for item in given)

    facts: dict[str, Any] = {}
    for key, value in fields.record(node, "'facts'", Facts._fields, report).items():
        if key in AXIS_FACTS:
            facts[key] = names(value, "axis")
        elif key == "linear":
            facts[key] = tuple(names(group, "input") for group in fields.items(value))
        elif key == "looks_up":
            facts[key] = names(value, "input")
            if not 2 <= len(facts[key]) <= 3 or any(inputs[n].length_attr for n in facts[key][1:]):
                raise mistake(value.span, "'looks_up' names a table, its ids, and perhaps an axis")
        else:
            found, is_pair = names(value, "input"), key in PAIR_FACTS
            is_right = [bool(inputs[name].length_attr) == (key == "adds") for name in found]
            if is_right != [True] * (1 + is_pair):
                wanted = "two inputs" if is_pair else "one list" if key == "adds" else "one input"
                raise mistake(value.span, f"'{key}' names {wanted}")
            facts[key] = found if is_pair else found[0]
    results = [(arg.type, arg.length_attr) for arg in signature.outputs]
    for key in facts.keys() & {"copies", "adds"}:
        if results != [(inputs[facts[key]].type, None)]:
            raise mistake(node.span, f"an op that {key} '{facts[key]}' has one output, of its type")
    if facts.keys() & {"draws", "offsets", "counts"} and [n for _, n in results] != [None]:
        raise mistake(node.span, "an op with 'draws', 'offsets' or 'counts' has one output")
    return Facts(**facts)
