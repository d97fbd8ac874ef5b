"""The facts of an op, which for a kernel are derived from its math.

Both linearity and totals are read from the *terms* of a value as a polynomial: each is a degree in
the unknowns, and a power of an axis's size. The unknowns are some inputs, or the sums along the axis.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence, Set

from .ir.facts import ONE, Facts
from .ir.nodes import (
    ARANGE,
    ARGSORT,
    CONVERT,
    READ,
    REDUCE,
    SCAN,
    SELECT,
    SUBSCRIPT,
    Node,
    names_read,
    reachable,
)
from .ir.primitives import ROUNDINGS
from .lower.language import ARITIES
from .lower.program import Instance, Program
from .spec.model import LEADING, Op, Rule

_Terms = Set[tuple[int, int]]
_FREE, _LINEAR, _SIZE, _MEAN, _OTHER = (0, 0), (1, 0), (0, 1), (1, -1), (2, 0)


def facts_of(op: Op, program: Program | None) -> Facts:
    facts = _derived(op, program) if program else op.rule.facts
    if op.requires:  # which a plan must check, so it cannot leave the op out
        facts = facts._replace(copies=None, adds=None)
    if op.rule.surrogates:  # which may see a part of the batch as the whole
        facts = facts._replace(sums=(), averages=(), linear=())
    return facts


def _derived(op: Op, program: Program) -> Facts:
    copies = _copied(op, program)
    if op.signature.refs:
        return Facts(copies=copies)
    every = program.instances
    floats = [x for x in every if all(node.type.kind == "float" for node in x.results.values())]
    sized = {name for x in program.signature.dim_entries for name in (x.name, *x.size.names)}
    kept = {axis for arg in op.signature.outputs for axis in program.layout.shapes[arg.name]}
    axes = [axis for axis in program.mixed_axes if axis not in sized | kept]
    return Facts(
        sums=tuple(x for x in axes if _terms(every, axis=x) - {_SIZE} == {_LINEAR}),
        averages=tuple(x for x in axes if _terms(floats, axis=x) - {_FREE} == {_MEAN}),
        linear=_linear_groups([arg.name for arg in op.signature.inputs], floats),
        copies=copies,
    )


def _copied(op: Op, program: Program) -> str | None:
    """The input that is the one result, if the op does nothing else."""
    signature, shapes = program.signature, program.layout.shapes
    if len(signature.args) != 2 or op.form.is_sparse or not program.instances[0].results:
        return None
    result, source = signature.inputs if signature.refs else signature.args[::-1]
    is_alike = (result.type, shapes[result.name]) == (source.type, shapes[source.name])
    nodes = (each.results.get(result.name) for each in program.instances)
    is_read = all(node and (node.op, node.value) == (READ, source.name) for node in nodes)
    return op.own_name(source.name) if is_alike and is_read and source.default is None else None


def _linear_groups(inputs: list[str], instances: Sequence[Instance]) -> tuple[tuple[str, ...], ...]:
    """Each input that is linear alone, with as many of the others as can join it."""

    def is_affine(*names: str) -> bool:
        return _terms(instances, names) - {_FREE} == {_LINEAR}

    alone = list(filter(is_affine, inputs))
    groups = []
    for first in alone:
        group = {first}
        for other in alone:
            group |= {other} if is_affine(*group, other) else set()
        offset = [ONE] if _FREE in _terms(instances, group) else []
        groups.append((*(name for name in inputs if name in group), *offset))
    return tuple(dict.fromkeys(groups))


def _terms(instances: Sequence[Instance], inputs: Iterable[str] = (), axis: str = "") -> _Terms:
    results = [node for each in instances for node in each.results.values()]
    known: dict[Node, _Terms] = {}
    for node in reachable(results):
        if node.op == READ:
            known[node] = {_SIZE if node.value == axis else (int(node.value in inputs), 0)}
        elif axis in (named.rstrip("'") for named in _named_axes(node)):
            known[node] = {_OTHER}
        else:
            terms = _combined(node, [known[arg] for arg in node.args], axis)
            known[node] = terms if all(d < 2 and abs(p) < 2 for d, p in terms) else {_OTHER}
    return {term for node in results for term in known[node]}


def _combined(node: Node, args: list[_Terms], axis: str) -> _Terms:
    varies = [not terms <= {_FREE} for terms in args]
    is_sum = node.op == REDUCE and node.value.combine == "sum"
    if is_sum and axis in node.value.over and not any(varies[1:]):
        return {(degree + 1, power) for degree, power in args[0]}
    if node.op == REDUCE and axis in node.value.over:
        return {_OTHER}
    if not any(varies):
        return set() if node.is_const(0) else {_FREE}
    if node.op in ("add", "sub") or (node.op == SELECT and not varies[0]):
        return {*args[-2], *args[-1]}
    if node.op == "mul":
        return {(a[0] + b[0], a[1] + b[1]) for a in args[0] for b in args[1]}
    if node.op == "div" and args[1] in ({_FREE}, {_SIZE}):
        return {(degree, power - varies[1]) for degree, power in args[0]}
    is_exact = node.op == CONVERT and (node.type.kind, node.args[0].type.kind) != ("int", "float")
    passes = is_sum or is_exact or node.op in ("neg", "stop_gradient", SUBSCRIPT, *ROUNDINGS)
    return args[0] if passes and not any(varies[1:]) else {_OTHER}


def _named_axes(node: Node) -> Iterable[str]:
    """Those along which its positions matter."""
    named = {ARANGE: [node.value], SUBSCRIPT: node.value, ARGSORT: node.value}.get(node.op, ())
    return node.value.into if node.op == REDUCE else [node.value.axis] if node.op == SCAN else named


def surrogate_axes(op: Op, program: Program | None) -> tuple[str, ...]:
    """Those along which a surrogate may mix positions, even if the op itself does not."""
    shapes = (arg.shape or () for arg in op.rule.signature.args)
    axes = {LEADING, *(axis for shape in shapes for axis in shape if isinstance(axis, str))}
    mixed: set[str] = set()
    for given in (each for each in op.rule.gradients if each.is_surrogate):
        if program and (written := program.instances[0].written.get(given.input)):
            nodes = reachable([written.gradient])
            mixed |= names_read(nodes).union(*map(_named_axes, nodes))
            mixed.update(*(node.value.over for node in nodes if node.op == REDUCE))
        elif given.expression:  # it is built from ops
            calls = (x for x in ast.walk(given.expression.tree) if isinstance(x, ast.Call))
            mixed |= axes if any(ast.unparse(x.func) not in ARITIES for x in calls) else set()
    return tuple(sorted(map(op.own_name, axes & mixed)))


def nonlinear_surrogates(rule: Rule) -> tuple[str, ...]:
    """The inputs whose surrogate is not plainly linear in the gradients. A call may hide anything."""
    seeds = {f"grad_{arg.name}" for arg in rule.signature.outputs}
    return tuple(
        given.input
        for given in rule.gradients
        if given.is_surrogate
        and (
            given.target
            or (given.expression and not _is_linear(given.expression.expression, seeds))
        )
    )


def _is_linear(node: ast.expr, seeds: Set[str]) -> bool:
    def is_factor(part: ast.expr) -> bool:
        return not any(isinstance(each, ast.Name) and each.id in seeds for each in ast.walk(part))

    match node:
        case ast.Name(name):
            return name in seeds
        case ast.Constant(value):
            return value == 0
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _is_linear(operand, seeds)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_linear(left, seeds) and _is_linear(right, seeds)
        case ast.BinOp(left, ast.Mult() | ast.Div(), right) if is_factor(right):
            return _is_linear(left, seeds)
        case ast.BinOp(left, ast.Mult(), right) if is_factor(left):
            return _is_linear(right, seeds)
        case ast.IfExp(test, body, other) if is_factor(test):
            return _is_linear(body, seeds) and _is_linear(other, seeds)
    return False
