"""The C of an op's `requires`."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.nodes import READ, Node, reachable
from ..loops.schedule import call_values
from ..lower.checks import Check, CheckInstance
from ..spec.model import Signature
from .c_spelling import Block, Names, c_type, comment, scalar_reader, suffix


@dataclass(frozen=True)
class Test:
    number: int
    comment: str
    before: tuple[str, ...]
    holds: str
    argument: int | None = None  # the tensor whose every element is tested
    element_type: str = ""
    per_element: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckView:
    suffix: str
    dtypes: tuple[str, ...]
    tests: tuple[Test, ...]


def check_views(check: Check, signature: Signature) -> tuple[CheckView, ...]:
    return tuple(_instance(check, each, signature) for each in check.instances)


def _instance(check: Check, instance: CheckInstance, signature: Signature) -> CheckView:
    read_scalar = scalar_reader(check.scalars, "frame->scalars")

    def read(node: Node) -> str:
        return read_scalar(node) if node.is_per_call else "values[i]"

    names = Names(("frame", "values", "tensor", "all_hold", "i", "copysign"))
    block = Block(names, {}, read)
    tests = []
    for number, (condition, test) in enumerate(
        zip(check.conditions, instance.tests, strict=True), 1
    ):
        remark = comment(condition.text)
        if test.is_per_call:
            (holds,) = block.compute([test], used_once=[test])
            tests.append(Test(number, remark, block.take_lines(), holds))
            continue
        block.compute(call_values([test]))
        element = next(n for n in reachable([test]) if n.op == READ and n.axes)
        position = [arg.name for arg in signature.inputs].index(element.value)
        with block.inner() as loop:
            (holds,) = loop.compute([test], used_once=[test])
        before, body = block.take_lines(), loop.take_lines()
        tests.append(Test(number, remark, before, holds, position, c_type(element.type), body))
    types = instance.types.values()
    return CheckView(
        "".join(f"_{suffix(dtype)}" for dtype in types),
        tuple(dtype.name for dtype in types),
        tuple(tests),
    )
