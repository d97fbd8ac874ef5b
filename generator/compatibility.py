"""The changes between two sets of specs, and which of them could break a caller."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

from .analysis import Family, Gradient
from .diagnostics import Report, SpecError
from .digests import digest
from .emit import prose
from .identity import c_tokens
from .ir.arrays import positions_of
from .ir.nodes import ARANGE, ARGSORT, CARRY, READ, REDUCE, SCAN, SUBSCRIPT, Node, reachable
from .lower.backward import Backward, lower_backward
from .lower.checks import Check
from .lower.kernel import lower_kernel
from .lower.program import Instance, Program
from .spec.code import Rename, copied
from .spec.model import Arg, Attr, CBody, KernelBody, Op, Signature
from .spec.variants import bound

_COMMUTATIVE = ("add", "mul", "and", "or", "eq", "ne")
_MIRRORED = {"gt": "lt", "ge": "le"}

_Finding: TypeAlias = tuple[bool, str]  # whether it breaks, and what it is


@dataclass(frozen=True)
class Change:
    op_type: str
    breaks: bool
    text: str


def compare(old: Iterable[Family], new: Iterable[Family]) -> list[Change]:
    before, after = (
        {op.name: (f, op) for f in families for op in f.ops} for families in (old, new)
    )
    changes = []
    for name in sorted(before.keys() | after.keys()):
        if name not in before or name not in after:
            changes.append(Change(name, name in before, "removed" if name in before else "added"))
        else:
            changes += [Change(name, *found) for found in _findings(*before[name], *after[name])]
    return changes


def _findings(old_family: Family, old: Op, new_family: Family, new: Op) -> Iterator[_Finding]:
    if old.class_name != new.class_name:
        yield True, f"the class was {old.class_name}, and is {new.class_name}"
    if old.group != new.group:
        yield True, f"the group was {old.group}, and is {new.group}"
    if old.broadcasts_to_largest != new.broadcasts_to_largest:
        how = "only to the largest" if new.broadcasts_to_largest else "in every way"
        yield new.broadcasts_to_largest, f"the inputs now broadcast {how}"
    dims = _old_axes(old.signature, new.signature)
    appended = _appended_inputs(old.signature, new.signature)
    for name in appended:
        yield False, f"the optional input '{name}' was added"
    inputs = tuple(arg for arg in new.signature.inputs if arg.name not in appended)
    yield from _tensors("input", old.signature.inputs, inputs, dims)
    yield from _tensors("output", old.signature.outputs, new.signature.outputs, dims)
    yield from _attrs(old.signature.attrs, new.signature.attrs)
    yield from _dim_entries(old.signature, new.signature, dims)
    old_conditions = _conditions(old_family.checks.get(old.name), {})
    new_conditions = _conditions(new_family.checks.get(new.name), dims)
    added = {attr.name: attr.default for attr in new.signature.options}
    added = {
        k: v for k, v in added.items() if k not in {a.name for a in old.signature.attrs}
    } | appended
    for text, (prints, names) in new_conditions.items():
        # A condition on new options alone binds only those who use them.
        if not any(prints & known for known, _ in old_conditions.values()):
            yield not (names and names <= added.keys()), f"now requires {text}"
    for text, (prints, _) in old_conditions.items():
        if not any(prints & known for known, _ in new_conditions.values()):
            yield False, f"no longer requires {text}"
    body = list(_body(old_family, old, new_family, new, dims, added))
    yield from body
    yield from _gradients(old_family, new_family, dims, math_changed=bool(body))


def _old_axes(old: Signature, new: Signature) -> dict[str, str]:
    """What each axis was called. It is known by its place in a tensor, its name, or its turn."""
    shapes = {arg.name: arg.shape or () for arg in old.args}
    pairs = [
        pair
        for arg in new.args
        for pair in zip((arg.shape or ())[::-1], shapes.get(arg.name, ())[::-1], strict=False)
    ]
    pairs += [(axis, axis) for axis in new.dims]
    pairs += product(new.dims, old.dims)
    found: dict[str, str] = {}
    for now, was in ((str(now), str(was)) for now, was in pairs):
        if now in new.dims and was in old.dims and now not in found and was not in found.values():
            found[now] = was
    return found


def _appended_inputs(old: Signature, new: Signature) -> dict[str, Any]:
    """The new last inputs that callers may leave out, with their defaults."""
    extra = () if old.required else new.inputs[len(old.inputs) :]
    known = {arg.name for arg in old.inputs}
    return {a.name: a.default for a in extra if a.default is not None and a.name not in known}


def _dim_entries(old: Signature, new: Signature, dims: Mapping[str, str]) -> Iterator[_Finding]:
    before = {entry.name: str(entry.size) for entry in old.dim_entries}
    after = {
        dims.get(entry.name, entry.name): ast.unparse(Rename(dims).visit(copied(entry.size.tree)))
        for entry in new.dim_entries
    }
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if was and now and was != now:
            yield True, f"the size of '{name}' was {was}, and is {now}"
        elif was != now and name in old.required_axes:
            yield bool(now), f"{'now' if now else 'no longer'} requires {name} == {now or was}"


def _tensors(
    what: str, old: tuple[Arg, ...], new: tuple[Arg, ...], dims: Mapping[str, str]
) -> Iterator[_Finding]:
    names = [", ".join(arg.name for arg in args) for args in (old, new)]
    if names[0] != names[1]:
        yield True, f"the {what}s were ({names[0]}), and are ({names[1]})"
    for a, b in ((a, b) for a in old for b in new if a.name == b.name):
        shape = b.shape and tuple(
            dims.get(dim, dim) if isinstance(dim, str) else dim for dim in b.shape
        )
        if (a.type, a.shape, a.is_ref, a.length_attr) != (b.type, shape, b.is_ref, b.length_attr):
            yield True, f"the {what} '{a.name}' was {a.spelled_type}, and is {b.spelled_type}"
        if repr(a.default) != repr(b.default):
            yield a.default is not None, f"the default of '{a.name}' was {a.default}, and is {b.default}"


def _attrs(old: tuple[Attr, ...], new: tuple[Attr, ...]) -> Iterator[_Finding]:
    before, after = ({attr.name: attr for attr in attrs} for attrs in (old, new))
    for name, attr in (before | after).items():
        label = f"the {'option' if attr.role == 'option' else 'attribute'} '{name}'"
        if name not in after:
            yield True, f"{label} was removed"
        elif name not in before:
            yield attr.role == "required", f"{label} was added"
        else:
            yield from _attr(label, before[name], attr)
    required = [[a.name for a in attrs if a.role == "required"] for attrs in (old, new)]
    if sorted(required[0]) == sorted(required[1]) and required[0] != required[1]:
        yield True, f"the attributes were ({', '.join(required[0])}), and are ({', '.join(required[1])})"


def _attr(label: str, old: Attr, new: Attr) -> Iterator[_Finding]:
    if (old.kind, old.role) != (new.kind, new.role):
        yield True, f"{label} was {old.kind} ({old.role}), and is {new.kind} ({new.role})"
        return
    if repr(old.default) != repr(new.default):
        yield True, f"the default of {label} was {old.default!r}, and is {new.default!r}"
    if old.minimum != new.minimum:
        is_tighter = new.minimum is not None and (old.minimum is None or new.minimum > old.minimum)
        yield is_tighter, f"the minimum of {label} was {old.minimum}, and is {new.minimum}"
    if old.choices is None or new.choices is None:
        if old.choices != new.choices:
            yield bool(
                new.choices
            ), f"{label} {'now has' if new.choices else 'no longer has'} choices"
        return
    if lost := [str(choice) for choice in old.choices if choice not in new.choices]:
        yield True, f"{label} no longer takes {', '.join(lost)}"
    if gained := [str(choice) for choice in new.choices if choice not in old.choices]:
        yield False, f"{label} now also takes {', '.join(gained)}"


def _conditions(
    check: Check | None, dims: Mapping[str, str]
) -> dict[str, tuple[set[str], set[str]]]:
    """By its text: what each condition computes in each dtype, and the names that it reads."""
    if check is None:
        return {}
    return {
        condition.text: (
            {_fingerprint(instance.tests[k], dims) for instance in check.instances},
            {*condition.scalars, *filter(None, [condition.each])},
        )
        for k, condition in enumerate(check.conditions)
    }


def _body(
    old_family: Family,
    old: Op,
    new_family: Family,
    new: Op,
    dims: Mapping[str, str],
    added: dict[str, Any],
) -> Iterator[_Finding]:
    a, b = old.rule.body, new.rule.body
    if old_family.program and new_family.program:
        program = _at_defaults(new_family.program, new, added)
        if not _same_math(
            old_family.program, dict(old.renames), program, {**dims, **dict(new.renames)}
        ):
            yield True, "the math changed" + _changed_lines(prose.formula(old), prose.formula(new))
    elif type(a) is not type(b):
        yield a is not None, "the body is of another kind" if a else "it now has a body"
    elif isinstance(a, CBody) and isinstance(b, CBody):
        if c_tokens(a) != c_tokens(b) or set(a.as_bits) != set(b.as_bits):
            yield True, "the 'c' body changed, and its results may have too"
    elif a != b:
        yield True, "the body names another function, whose results may differ"


def _at_defaults(program: Program, op: Op, added: dict[str, Any]) -> Program:
    """The kernel as it is for callers who do not know of the `added` options."""
    values = {k: v for k, v in added.items() if k in (*program.scalars, *program.operands)}
    if values:
        with suppress(SpecError):
            rule = bound(op, values).rule
            assert isinstance(rule.body, KernelBody)
            return lower_kernel(rule, rule.body.code, Report())
    return program


def _same_math(
    old: Program, old_names: Mapping[str, str], new: Program, new_names: Mapping[str, str]
) -> bool:
    """In each dtype that both have. Names of intermediate values, comments and layout are free."""

    def results(instance: Instance, names: Mapping[str, str]) -> dict[str, str]:
        return {names.get(k, k): _fingerprint(node, names) for k, node in instance.results.items()}

    def twin(program: Program, instance: Instance) -> Instance | None:
        types = tuple(instance.context.types.values())
        names = program.instances[0].context.types
        with suppress(ValueError):
            return program.instance_for(dict(zip(names, types, strict=True)))
        return None

    # Either may have instances of its own for the 16-bit floats.
    pairs = [(each, twin(new, each)) for each in old.instances]
    return all(
        results(a, old_names) == results(b, new_names)
        for a, b in (*pairs, *((twin(old, each), each) for each in new.instances))
        if a and b
    )


def _fingerprint(root: Node, names: Mapping[str, str]) -> str:
    def renamed(axis: str) -> str:
        stem = axis.rstrip("'")
        return names.get(stem, stem) + axis[len(stem) :]

    nodes = reachable([root])
    # A state is known by its place in its loop.
    states = {
        carry: (renamed(scan.value.axis), place)
        for scan in nodes
        if scan.op == SCAN
        for place, carry in enumerate(scan.value.carries)
    }
    prints: dict[Node, str] = {}
    for node in nodes:
        op, value, args = node.op, node.value, [prints[arg] for arg in node.args]
        if op in _MIRRORED:
            op, args = _MIRRORED[op], args[::-1]
        elif op in (READ, ARANGE):
            value = renamed(value)
        elif op in (REDUCE, SUBSCRIPT):
            positions = sorted((renamed(a), prints[at]) for a, at in positions_of(node).items())
            args = args[: len(args) - len(positions)]
            over = op == REDUCE and (value.combine, sorted(map(renamed, value.over)))
            value = (over, positions)
        elif op == ARGSORT:
            value = list(map(renamed, value))
        elif op == SCAN:
            value = (renamed(value.axis), value.is_reversed)
        elif op == CARRY:
            value = states[node]
        prints[node] = digest(
            op, node.type.name, value, sorted(args) if op in _COMMUTATIVE else args
        )
    return prints[root]


def _changed_lines(old: str, new: str) -> str:
    before, after = ([line.strip() for line in text.splitlines()] for text in (old, new))
    removed = (f"\n  - {line}" for line in before if line not in after)
    return "".join([*removed, *(f"\n  + {line}" for line in after if line not in before)])


def _gradients(
    old: Family, new: Family, dims: Mapping[str, str], *, math_changed: bool
) -> Iterator[_Finding]:
    def written(family: Family, name: str) -> object:
        given = next((each for each in family.rule.gradients if each.input == name), None)
        return given and (
            ast.dump(given.expression.tree) if given.expression else given.target or "none"
        )

    def alone(family: Family, name: str) -> Gradient:
        """A backward kernel is compared one input at a time."""
        if family.program and isinstance(family.gradients[name], Backward):
            targets = [arg for arg in family.rule.signature.inputs if arg.name == name]
            return lower_backward(family.program, targets)[name]
        return family.gradients[name]

    inputs = {arg.name for arg in old.rule.signature.inputs} & {
        a.name for a in new.rule.signature.inputs
    }
    for name in sorted(inputs & (old.gradients.keys() | new.gradients.keys())):
        if name not in old.gradients or name not in new.gradients:
            is_lost = name in old.gradients
            yield is_lost, f"the gradient of '{name}' is {'no longer' if is_lost else 'now'} available"
        elif not math_changed and (written(old, name) or written(new, name)):
            a, b = alone(old, name), alone(new, name)
            is_same = a == b or written(old, name) == written(new, name)
            if isinstance(a, Backward) and isinstance(b, Backward):
                is_same = _same_math(a.program, {}, b.program, dims)
            if not is_same:
                yield True, f"the gradient of '{name}' changed"
