"""Draws a graph in Graphviz's DOT language."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from .operand import Operation, Output
from .operation import intrinsic_kind
from .shapes import describe_tensor

_STYLES = {
    "constant": 'fillcolor="#f2f2f2" color="#b0b0b0"',
    "placeholder": 'fillcolor="#dff0d8"',
    "variable": 'fillcolor="#fdebc8" shape=cylinder',
    "update": 'fillcolor="#f8d7d4"',
}


def to_dot(nodes: Sequence[Operation]) -> str:
    """Sub scopes are clusters. Control edges are dashed, and references to state are bold."""
    lines = [
        'graph [fontname=Helvetica fontsize=11 labeljust=l color="#909090" style=rounded]',
        'node [fontname=Helvetica fontsize=10 shape=box style="rounded,filled" fillcolor=white]',
        "edge [fontname=Helvetica fontsize=9]",
        *_scope(nodes, ""),
        *(edge for node in nodes for edge in _edges(node)),
    ]
    return "".join(["digraph {\n", *(f"  {line}\n" for line in lines), "}\n"])


def _scope(nodes: Sequence[Operation], prefix: str) -> Iterator[str]:
    inner: defaultdict[str, list[Operation]] = defaultdict(list)
    for node in nodes:
        child, slash, _ = _scope_name(node).removeprefix(prefix).partition("/")
        if slash:
            inner[child].append(node)
        else:
            yield _node(node, prefix)
    for child, members in inner.items():
        yield f"subgraph {_quoted(f'cluster {prefix}{child}')} {{"
        yield f"  label={_quoted(child)}"
        yield from (f"  {line}" for line in _scope(members, f"{prefix}{child}/"))
        yield "}"


def _scope_name(node: Operation) -> str:
    """An op's own constants and reads are named under it, but that makes it no sub scope."""
    if intrinsic_kind(node.op_def) == "variable":
        return node.name
    return node._scope.prefix if node.name.startswith(node._scope.prefix) else ""


def _node(node: Operation, prefix: str) -> str:
    kind = "update" if node.op_def.is_update else intrinsic_kind(node.op_def)
    name, detail = node.name.removeprefix(prefix), node.type
    if kind == "constant" and node.attrs["value"].shape == ():
        detail = str(node.attrs["value"][()])
    label = _quoted(name if name == detail else f"{name}\n{detail}")
    return f"{_quoted(node.name)} [label={label} {_STYLES.get(kind or '', '')}]"


def _edges(node: Operation) -> Iterator[str]:
    target = _quoted(node.name)
    for tensor in node.inputs:
        style = " style=bold" if tensor.is_reference else ""
        yield f"{_quoted(tensor.op.name)} -> {target} [label={_quoted(_describe(tensor))}{style}]"
    for control in node.control_inputs:
        yield f"{_quoted(control.name)} -> {target} [style=dashed]"


def _describe(tensor: Output[Any]) -> str:
    index = f"{tensor.index}: " if tensor.op.num_outputs > 1 else ""
    return f" {index}{describe_tensor(tensor.dtype, tensor.symbolic_shape)}"


def _quoted(text: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("&", "&amp;")):
        text = text.replace(plain, escaped)
    return f'"{text}"'
