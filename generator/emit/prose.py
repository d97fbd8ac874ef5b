"""What is said about an op wherever it is documented."""

from __future__ import annotations

from ..spec.code import Rename
from ..spec.model import Arg, Attr, KernelBody, Op


def formula(op: Op) -> str:
    """The kernel and its functions, in this op's own names."""
    if not isinstance(op.rule.body, KernelBody):
        return ""
    functions = [
        f"def {function.name}({', '.join(function.parameters)}): return {function.body.one_line}"
        for function in op.own_functions
    ]
    return "\n".join([*functions, op.rule.body.code.rewritten(Rename(dict(op.renames))).text])


def requirements(op: Op) -> list[str]:
    """The conditions that still mention something once inputs are bound."""
    return [code.one_line for code in op.requires if code.names]


def sizes(op: Op) -> list[str]:
    return [f"{entry.name} = {entry.size}" for entry in op.signature.dim_entries]


def axes(op: Op) -> list[str]:
    """What a reader needs to follow a formula that has several axes."""
    args, found = op.signature.args, sizes(op)
    if len({axis for arg in args for axis in arg.named_axes}) < 2 and not found:
        return []
    return [*(f"{arg.name}: {arg.spelled_type}" for arg in args), *found]


def arg_doc(arg: Arg) -> str:
    return arg.doc if arg.default is None else f"{arg.doc} Default: {arg.default!r}.".strip()


def form_note(op: Op) -> str:
    if not op.signature.refs:
        return ""
    names = [f"`{ref.name}`" for ref in op.signature.refs]
    state = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    where = f"the rows `indices` of {state}" if op.form.is_sparse else state
    result = "has no output" if op.form.is_resource else f"returns {names[0]}"
    return f"Updates {where} in place, and {result}."


def attr_doc(attr: Attr) -> str:
    if attr.role != "option":
        return attr.doc
    default = list(attr.default) if isinstance(attr.default, tuple) else attr.default
    return f"{attr.doc} Default: {default!r}.".strip()
