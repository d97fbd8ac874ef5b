"""Sizes that meet an op's `dims` and `requires`, and integers that are valid positions."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...generator.ir.arrays import positions_of
from ...generator.ir.dtypes import BOOL
from ...generator.ir.nodes import ARANGE, LEADING, READ, REDUCE, SUBSCRIPT, Node
from ...generator.lower.evaluate import RefusedError, bind, conditions, sized_axes
from ...generator.lower.program import Program
from .calls import Subject

_STEPS = 600
_USUAL = (*range(1, 10), 12, 16, 24, 32, 48, 64, 128)
_LONGEST = 4096
_MAX_VALUES = 2**17  # of one node, since the evaluator stores them all


class Sizes:
    """A kernel's axes, with the integer scalars that `dims` and `requires` tie to them."""

    def __init__(self, subject: Subject, program: Program, named: Sequence[int | float]) -> None:
        self.subject, signature = subject, subject.op.signature
        # An axis that only unused code runs along is still checked as a size.
        mixed = filter(str.isidentifier, program.instances[0].context.mixed)
        self.axes = [subject.op.own_name(axis) for axis in sorted({*sized_axes(program), *mixed})]
        self.defined = {each.name: each.size for each in signature.dim_entries}
        tied = [*self.axes, *(name for dim in self.defined.values() for name in dim.names)]
        check = subject.family.checks.get(subject.op.name)
        self.attrs = {attr.name: attr for attr in signature.attrs if attr.kind == "int"}
        integers = {a.name for a in signature.inputs if signature.kinds_of(a) == {"int"}}
        for condition in check.conditions if check else ():
            if not condition.each and not set(condition.scalars).isdisjoint(tied):
                tied += [name for name in condition.scalars if name in (*self.attrs, *integers)]
        self.free = [name for name in dict.fromkeys(tied) if name not in self.defined]
        self.pool = [*_USUAL, *(x for x in named if isinstance(x, int) and 0 < x <= _LONGEST)]
        nodes = program.instances[0].nodes if program.is_nest else []
        spans = {node.axes.union(node.value.over if node.op == REDUCE else ()) for node in nodes}
        self.spans = [[subject.op.own_name(axis.rstrip("'")) for axis in span] for span in spans]

    def fitted(
        self,
        wished: Mapping[str, int],
        fixed: Mapping[str, Any],
        random: np.random.Generator,
        *,
        rows: int,
        meets_requires: bool,
    ) -> dict[str, int]:
        """`wished`, changed one at a time until they fit, and the sizes that follow from them."""
        sizes = {name: fixed.get(name, wished[name]) for name in self.free}
        loose = [name for name in self.free if name not in fixed]
        longest = max(loose, key=sizes.__getitem__, default=None)

        def flaws(sizes: Mapping[str, int]) -> float:
            return self._flaws({**fixed, **sizes, LEADING: rows}, meets_requires=meets_requires)

        best = flaws(sizes)
        for _ in range(_STEPS if loose else 0):
            if not best:
                break
            name = loose[random.integers(len(loose))]
            near = (sizes[name] // 2, sizes[name] + int(random.integers(1, 17)))
            pool = near if random.random() < 0.5 else self.pool
            tried = sizes | {name: pool[random.integers(len(pool))]}
            if (found := flaws(tried)) < best or (found == best and name != longest):
                sizes, best = tried, found
        try:
            values = bind(self.subject.op.signature, {**fixed, **sizes})
        except RefusedError:  # the call will be too
            values = dict.fromkeys(self.defined, 1)
        return sizes | {name: values[name] for name in self.defined}

    def _flaws(self, given: Mapping[str, Any], *, meets_requires: bool) -> float:
        """0 where all is well. An empty axis that was not asked for is a small flaw."""
        family, op = self.subject.family, self.subject.op
        try:
            values = bind(op.signature, given)
        except RefusedError:
            return math.inf
        found = conditions(family, op, values) if meets_requires else []
        broken = sum(not holds.all() for _, holds in found)
        for name, attr in self.attrs.items():
            if name in self.free:
                broken += values[name] not in (attr.choices or [values[name]])
                broken += attr.minimum is not None and values[name] < attr.minimum
        broken += sum(values[axis] < 0 for axis in self.axes)
        is_emptied = all(given[k] for k in self.free) and not all(values[k] for k in self.defined)
        counts = (math.prod(values.get(axis, 3) for axis in span) for span in self.spans)
        excess = math.log(max(1, max(counts, default=1) / _MAX_VALUES))
        return 10 * broken + is_emptied + excess


class Role(NamedTuple):
    """What the elements of an integer input are for."""

    positions: set[str]  # along these axes
    bounds: set[str]  # of ranges along these


def roles_of(program: Program) -> dict[str, Role]:
    roles = {arg.name: Role(set(), set()) for arg in program.signature.inputs}
    for node in program.instances[0].nodes:
        if node.op in (SUBSCRIPT, REDUCE):
            for axis, position in positions_of(node).items():
                for name in _sources([position], READ, roles):
                    roles[name].positions.add(axis.rstrip("'"))
        elif node.type is BOOL and node.is_elementwise:
            axes = {axis.rstrip("'") for axis in _sources(node.args, ARANGE, node.axes)}
            for name in _sources(node.args, READ, roles):
                roles[name].bounds.update(axes)
    return roles


def _sources(roots: Sequence[Node], op: str, among: Collection[str]) -> Iterator[str]:
    """What the leaves of this kind name, from which integer arithmetic and subscripts lead here."""
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        if node.type.kind == "int" and node not in seen:
            seen.add(node)
            pending += node.args if node.is_elementwise else node.args[:1]
            if node.op == op and node.value in among:
                yield node.value
