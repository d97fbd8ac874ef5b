"""Digests of what a spec says that an op computes. Exported graphs record them.

They must never change, so they depend on the spec as written, less comments and layout, and on
nothing that the generator derives from it.
"""

from __future__ import annotations

import ast
import hashlib
import json
import re
from typing import assert_never

from .spec.model import Body, CBody, IntrinsicBody, KernelBody, Op, PythonBody, Rule

_C_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|("(?:\\.|[^"\\])*"|\w+|\S)', re.DOTALL)
# Named here, since Python adds fields to its nodes from version to version.
_FIELDS = (
    *("id", "arg", "target", "targets", "func", "args", "keywords", "elts", "value", "values"),
    *("left", "op", "ops", "right", "operand", "comparators", "test", "body", "orelse"),
    *("iter", "slice", "keys"),
)


def math_of(op: Op) -> str:
    return _digest([_rule(op.rule), op.form.value, sorted(op.renames)])


def backward_math_of(rule: Rule, name: str) -> str:
    """That of the kernel for the gradient of the input `name`."""
    written = (each.expression for each in (rule.unbound or rule).gradients if each.input == name)
    return _digest([_rule(rule), name, [_syntax(code.tree) for code in written if code]])


def c_tokens(body: CBody) -> list[list[str]]:
    parts = (part.text if part else "" for part in (body.main, body.parallel, body.helpers))
    return [list(filter(None, _C_TOKEN.findall(text))) for text in parts]


def _rule(rule: Rule) -> object:
    written = rule.unbound or rule
    functions = {f.name: [f.parameters, _syntax(f.body.tree)] for f in written.functions}
    signature = written.signature
    dims = {entry.name: _syntax(entry.size.tree) for entry in signature.dim_entries}
    defaults = {arg.name: arg.default for arg in signature.inputs if arg.default is not None}
    further = [dims, defaults] if dims or defaults else []
    return [_body(written.body), functions, dict(rule.bindings), *further]


def _body(body: Body | None) -> object:
    match body:
        case KernelBody():
            return ["kernel", _syntax(body.code.tree)]
        case CBody():
            return ["c", c_tokens(body)]
        case PythonBody():
            return ["python", body.target]
        case IntrinsicBody():
            return ["intrinsic", body.kind]
        case None:
            return None
        case _:
            assert_never(body)


def _syntax(node: object) -> object:
    if isinstance(node, list):
        return list(map(_syntax, node))
    if not isinstance(node, ast.AST):
        return node
    match node:
        # Whether a cast rounds depends on the dtype, so graphs record that apart.
        case ast.Call(ast.Name("cast"), [value, ast.Name(dtype)]):
            node = ast.Call(node.func, [value, ast.Name(dtype.removesuffix("_compute"))], [])
    present = (name for name in _FIELDS if name in node._fields)
    return [type(node).__name__, *(_syntax(getattr(node, name)) for name in present)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
