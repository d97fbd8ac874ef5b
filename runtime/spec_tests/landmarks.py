"""The values that a spec names, since that is where its behaviour changes."""

from __future__ import annotations

import ast
import inspect
import math
import re
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ...generator.identity import c_tokens
from ...generator.ir.evaluate import Array, compute
from ...generator.ir.nodes import ARANGE, CONST, READ, Node, reachable
from ...generator.spec.examples import leaves
from ...generator.spec.model import CBody, PythonBody
from ..core import NotFoundError
from .calls import Subject

_C_NUMBER = re.compile(r"(?<![\w.])(?:(0[xX][\da-fA-F]+)|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)")
_C_WORD = re.compile(r'strcmp\(\w+, *"(\w*)"')
_INFINITIES = (math.inf, -math.inf)
# The values that a name stands for or looks for, in a kernel, C or NumPy.
_NON_FINITE = {
    "isnan": (math.nan,),
    "isfinite": (math.nan, *_INFINITIES),
    **dict.fromkeys(("isinf", "inf", "INFINITY"), _INFINITIES),
}


class Landmarks:
    def __init__(self, subject: Subject) -> None:
        family, op = subject.family, subject.op
        check = family.checks.get(op.name)
        self.tests = check.instances[0].tests if check else ()
        programs = [family.backward.program] if family.backward else []
        programs += [family.program] if family.program else []
        self.nodes = [node for each in programs for node in each.instances[0].nodes]
        self.nodes += reachable(self.tests)
        program = family.program
        self.row_axis = program.layout.row_axis if program and not program.is_nest else None
        found = [node.value for node in self.nodes if node.op == CONST]
        found += [*_written(subject), *(attr.default for attr in op.signature.options)]
        names = {node.op for node in self.nodes}
        for function in _python_functions(subject):
            found += numbers_among(list(_constants(function)))
            names.update(function.__code__.co_names)
        if isinstance(family.rule.body, CBody):
            names.update(*c_tokens(family.rule.body))
        self.non_finite = [x for name, xs in _NON_FINITE.items() if name in names for x in xs]
        self.non_finite += [x for x in _INFINITIES if x in found]
        self.words = sorted({each for each in found if isinstance(each, str)})
        self.numbers = numbers_among(found)

    def per_call(self, values: Mapping[str, Any]) -> dict[Node, Array]:
        """What follows from the scalars in `values`, which may be arrays of them.

        A position in the row counts as the last one.
        """
        known: dict[Node, Array] = {}
        with np.errstate(all="ignore"):
            for node in self.nodes:
                if node.op == CONST:
                    known[node] = np.asarray(node.value)
                elif node.op == READ and not node.axes and node.value in values:
                    known[node] = np.asarray(values[node.value])
                elif node.op == ARANGE and self.row_axis in values:
                    known[node] = np.asarray(values[str(self.row_axis)]) - 1
                elif node.is_elementwise and known.keys() >= set(node.args):
                    known[node] = compute(node, [known[arg] for arg in node.args])
        return known

    def of_call(self, values: Mapping[str, Any]) -> list[int | float]:
        """The numbers of the spec and of one call, and those computed from them."""
        computed = (each.item() for each in self.per_call(values).values())
        return numbers_among([*self.numbers, *values.values(), *computed])


def numbers_among(values: list[Any]) -> list[int | float]:
    """Whole ones as ints, so that they suit every dtype."""
    numbers = (x for x in values if type(x) in (int, float) and math.isfinite(x))
    return sorted({int(x) if x == int(x) and abs(x) < 2**63 else x for x in numbers})


def _written(subject: Subject) -> Iterator[Any]:
    """The constants of the code that has no nodes: gradients made of ops, C, and examples."""
    rule = subject.family.rule
    for example in () if subject.family.program else subject.op.examples:
        yield from leaves([value for _, value in example.attrs])
        for _, value in example.inputs:
            numbers = numbers_among(list(leaves(value)))
            yield from numbers[:1] + numbers[-1:]
    codes = [given.expression for given in rule.gradients if given.expression]
    for code in (*codes, *(function.body for function in rule.functions)):
        for node in ast.walk(code.tree):
            match node:
                case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                    yield -number
                case ast.Constant():
                    yield node.value
    if isinstance(rule.body, CBody):
        for part in filter(None, (rule.body.main, rule.body.parallel, rule.body.helpers)):
            for found in _C_NUMBER.finditer(part.text):
                yield int(found[1], 16) if found[1] else float(found[0])
            yield from _C_WORD.findall(part.text)


def _python_functions(subject: Subject) -> list[FunctionType]:
    """The `python` body and the gradients in Python, and the functions beside them that they name."""
    body = subject.family.rule.body
    targets = [*subject.family.gradients.values(), isinstance(body, PythonBody) and body.target]
    try:
        named = [subject.cls.DEFINITION.pack.resolve(t) for t in targets if isinstance(t, str)]
    except NotFoundError:  # which the first call reports
        return []
    found = [each for each in map(inspect.unwrap, named) if isinstance(each, FunctionType)]
    for function in found:  # which grows
        for each in map(function.__globals__.get, function.__code__.co_names):
            if isinstance(each, FunctionType) and each not in found:
                found += [each] if each.__module__ == function.__module__ else []
    return found


def _constants(function: FunctionType) -> Iterator[Any]:
    """Its literals, its defaults and the globals that it names."""
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    codes = [function.__code__]
    for code in codes:  # which grows by those of comprehensions and inner functions
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        for value in (*code.co_consts, *map(function.__globals__.get, code.co_names)):
            yield from value if isinstance(value, tuple | frozenset) else [value]
