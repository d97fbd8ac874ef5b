"""An expression graph, written back in the kernel language."""

from __future__ import annotations

import ast
from collections import Counter
from itertools import count

import numpy as np

from ..ir.dtypes import FLOAT32
from ..ir.formulas import operator_syntax
from ..ir.nodes import ARANGE, CONST, CONVERT, READ, REDUCE, SELECT, Node, names_read, reachable
from ..ir.primitives import ROUNDINGS
from ..lower.program import Instance
from ..names import avoiding


def formula_of(instance: Instance) -> str:
    """One line for each result, and for each value that is used more than once."""
    nodes = reachable(instance.results.values())
    uses = Counter(arg for node in nodes for arg in node.args)
    taken = {*instance.results, *names_read(nodes)}
    unnamed = (f"t{number}" for number in count(1))
    written: dict[Node, ast.expr] = {}
    lines = []
    for node in nodes:
        written[node] = _expression(node, [written[arg] for arg in node.args], instance)
        text = ast.unparse(written[node])
        is_plain = node.op == CONST or isinstance(written[node], ast.Name)
        if not is_plain and (uses[node] > 1 or (uses[node] and len(text) > 60)):
            label = instance.labels.get(node)
            name = avoiding(taken, label.name if label else next(unnamed))
            taken.add(name)
            lines.append(f"{name} = {text}")
            written[node] = ast.Name(name)
    lines += [f"{name} = {ast.unparse(written[node])}" for name, node in instance.results.items()]
    return "\n".join(lines)


def _expression(node: Node, args: list[ast.expr], instance: Instance) -> ast.expr:
    if node.op == CONST:
        text = str(np.float32(node.value)) if node.type is FLOAT32 else repr(node.value)
        return ast.parse(text.removesuffix(".0"), mode="eval").body
    if node.op == READ:
        return ast.Name(node.value)
    if node.op == ARANGE:
        args = [ast.Name(node.value)]
    if node.op == REDUCE:
        return ast.Call(ast.Name(node.value.combine), args[:1], [])
    if node.op == SELECT:
        return ast.IfExp(*args)
    if node.op == CONVERT:
        if node.args[0].type.weak and node.type.kind == "float":
            return args[0]
        return ast.Call(ast.Name("cast"), [args[0], ast.Name(node.type.name)], [])
    if node.op in ROUNDINGS:
        return ast.Call(ast.Name("cast"), [args[0], ast.Name(ROUNDINGS[node.op])], [])
    name = "eq" if node.op == "same_text" else node.op
    return operator_syntax(name, args) or ast.Call(ast.Name(name), args, [])
