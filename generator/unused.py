"""Warnings of what a spec declares or computes and then never uses, and of doubtful code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from .analysis import Family
from .diagnostics import Diagnostic, Span
from .identity import c_tokens
from .names import c_name
from .spec.code import Code
from .spec.model import CBody, KernelBody, Op, Rule

_C_SUFFIX = re.compile(r"_(shape|rank|size|count|tensor|compute|load|store)$")


def unused(families: Iterable[Family]) -> list[Diagnostic]:
    """In the order of the files. A `python` body is handed everything, so gives none."""
    # Variants that bind inputs are families of their own, but were written once.
    by_record: dict[Span, list[Op]] = {}
    found: dict[tuple[Span, str], None] = {}
    for family in families:
        for op in family.ops:
            by_record.setdefault((op.rule.unbound or op.rule).span, []).append(op)
        for instance in family.program.instances if family.program else ():
            found |= dict.fromkeys(instance.context.doubts.items())
    in_use: set[Span] = set()  # records may share functions through an anchor
    for ops in by_record.values():
        rule = ops[0].rule.unbound or ops[0].rule
        gradients = [given.expression for given in rule.gradients if given.expression]
        requires = [code for op in ops for code in op.requires]
        kernel = [rule.body.code] if isinstance(rule.body, KernelBody) else []
        called = {name for x in (*kernel, *gradients, *requires) for name in rule.calls(x.tree)}
        in_use |= {function.span for function in rule.functions if function.name in called}
        for function in rule.functions:
            found[function.span, f"the function '{function.name}' is never called"] = None
        read = {name for code in gradients for name in _reads(rule, code.tree)}
        # A condition on one name alone only restricts it, and is no use of it.
        related = {name for code in requires if len(code.names) > 1 for name in code.names}
        found |= dict.fromkeys(_unused_declarations(rule, read | related))
        for code in kernel:
            written = {arg.name for arg in (*rule.signature.refs, *rule.signature.outputs)}
            found |= dict.fromkeys(_unread(rule, code, code.tree.body, read | written))
    warnings = (Diagnostic(*each, severity="warning") for each in found if each[0] not in in_use)
    return sorted(warnings, key=lambda each: (each.span.source.path, each.span.start))


def _reads(rule: Rule, tree: ast.AST) -> set[str]:
    """A function sees its caller's names, so what it reads counts too."""
    called = rule.calls(tree)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return names.union(
        *(set(f.body.names) - set(f.parameters) for f in rule.functions if f.name in called)
    )


def _unused_declarations(rule: Rule, read: set[str]) -> Iterator[tuple[Span, str]]:
    """Functions in Python may read anything."""
    signature, body = rule.signature, rule.body
    read = read | {str(dim) for arg in signature.args for dim in arg.shape or ()}
    read |= {name for entry in signature.dim_entries for name in entry.size.names}
    if isinstance(body, KernelBody):
        read |= _reads(rule, body.code.tree)
    elif isinstance(body, CBody) and not any(arg.shape_function for arg in signature.outputs):
        tokens = {token for part in c_tokens(body) for token in part}
        tokens |= {_C_SUFFIX.sub("", token) for token in tokens}
        read |= {item.name for item in signature.declarations if c_name(item.name) in tokens}
        read |= {dim for dim in signature.dims if c_name(dim) in tokens}
    else:
        return
    # An input whose gradient is declared to be none may be there for its shape alone.
    read |= {given.input for given in rule.gradients if not given.expression}
    read |= {name for arg in signature.args for name in (arg.type, arg.length_attr) if name}
    for arg in signature.inputs:
        if arg.name not in read:
            yield arg.span, f"the input '{arg.name}' is never used"
    for entry in signature.dim_entries:
        if entry.name not in read:
            yield entry.span, f"the axis '{entry.name}' is never used"
    if not any(given.target for given in rule.gradients):
        for attr in signature.attrs:
            if attr.name not in read and not (signature.refs and attr.name == "use_locking"):
                what = "option" if attr.role == "option" else "attribute"
                yield attr.span, f"the {what} '{attr.name}' is never used"


def _unread(
    rule: Rule, code: Code, block: list[ast.stmt], live: set[str]
) -> Iterator[tuple[Span, str]]:
    """Works backwards, and changes `live` from what is read after `block` to what is before."""
    for statement in reversed(block):
        match statement:
            case ast.If():
                otherwise = set(live)
                yield from _unread(rule, code, statement.orelse, otherwise)
                yield from _unread(rule, code, statement.body, live)
                live |= otherwise | _reads(rule, statement.test)
            case ast.For():
                # What the body reads before it assigns it, the step before must provide.
                carried: set[str] = set()
                list(_unread(rule, code, statement.body, carried))
                inside = live | carried
                yield from _unread(rule, code, statement.body, inside)
                live |= inside | _reads(rule, statement.iter)  # there may be no steps
            case ast.Assign() | ast.AugAssign():
                names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
                targets = [name for name in names if isinstance(name.ctx, ast.Store)]
                for target in targets:
                    if target.id not in live and not target.id.startswith("_"):
                        yield code.span(target), f"this value of '{target.id}' is never read"
                if isinstance(statement, ast.Assign):
                    live -= {target.id for target in targets}
                else:
                    live |= {target.id for target in targets}
                live |= _reads(rule, statement.value)
