"""Making typed nodes: promotion, and the simplifications that hold for every input."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .dtypes import BOOL, DTYPES, FLOAT32, INT64, STRING, WEAK_FLOAT, WEAK_INT, DType
from .nodes import ACROSS_POSITIONS, ARANGE, CARRY, CONST, CONVERT, READ, SCAN, SELECT, Axis, Node
from .primitives import PRIMITIVES, ROUNDINGS, Typing

MAX_STEPS = 20_000

# Correctly rounded everywhere, so folding them cannot make output depend on the machine.
_FOLDED = {"add", "sub", "mul", "div", "neg", "sqrt", "abs", "min", "max", "not"}
_FOLDED |= {"bitand", "bitor", "bitxor", "lshift", "rshift", "stop_gradient"}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_FOLDED |= set(_COMPARISONS)
_CAN_OVERFLOW = {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "lshift")}
_OF_BOOLS = {"bitand": "and", "bitor": "or", "bitxor": "ne"}


class Invalid(Exception):
    """An expression without a meaning. Whoever knows its place turns this into a diagnostic."""


class Builder:
    def __init__(self, size_types: Mapping[str, DType] | None = None) -> None:
        """`size_types` has the scalar integer inputs, since one of them may be an axis."""
        self._size_types = size_types or {}
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._steps = 0
        self.origin: dict[Node, Node] = {}  # of a node that was made by rewriting an older one

    @property
    def is_exhausted(self) -> bool:
        return self._steps > MAX_STEPS

    def step(self) -> None:
        """Counts work, as functions that call each other twice grow exponentially."""
        self._steps += 1
        if self.is_exhausted:
            raise Invalid(f"the code takes more than {MAX_STEPS:,} steps with functions inlined")

    def const(self, value: bool | int | float | str, dtype: DType | None = None) -> Node:
        dtype = dtype or {bool: BOOL, int: WEAK_INT, float: WEAK_FLOAT, str: STRING}[type(value)]
        if dtype.kind == "int" and not dtype.limits[0] <= int(value) <= dtype.limits[1]:
            raise Invalid(f"{value} does not fit {dtype.name}")
        if dtype.kind == "float":
            with np.errstate(all="ignore"):
                value = np.array(value, dtype.name).item()
        elif dtype is not STRING:
            value = bool(value) if dtype is BOOL else int(value)
        return self._node(CONST, (), dtype, value)

    def read(self, name: str, dtype: DType, axes: Iterable[Axis] = ()) -> Node:
        return self.node(READ, (), dtype, name, axes)

    def arange(self, axis: Axis) -> Node:
        return self.node(ARANGE, (), INT64, axis, [axis])

    def size(self, axis: Axis) -> Node:
        name = axis.rstrip("'")
        if name.isdecimal():
            return self.const(int(name))
        size = self._node(READ, (), self._size_types.get(name, WEAK_INT), name)
        return size if size.type.weak else self.convert(size, INT64)

    def node(
        self, op: str, args: Sequence[Node], dtype: DType, value: Any, axes: Iterable[Axis]
    ) -> Node:
        """As it is given, with no check and no simplification."""
        return self._node(op, tuple(args), dtype, value, frozenset(axes))

    def rewritten(self, old: Node, new: Node) -> Node:
        if new.index > old.index:
            self.origin.setdefault(new, old)
        return new

    @property
    def count(self) -> int:
        return len(self._nodes)

    def convert(self, node: Node, dtype: DType) -> Node:
        if node.type == dtype:
            return node
        if node.type is STRING:
            raise Invalid("text can only be compared with == or !=")
        if dtype is BOOL:
            return self.apply("ne", node, self.const(0))
        if node.op == CONST and not (node.type.kind == "float" and dtype.kind == "int"):
            return self.const(node.value, dtype)
        if node.op == SELECT and node.type.weak:
            # Choosing between plain numbers must not drag a loop into double precision.
            condition, *arms = node.args
            return self.select(condition, *(self.convert(arm, dtype) for arm in arms))
        return self._node(CONVERT, (node,), dtype)

    def cast(self, node: Node, dtype: DType) -> Node:
        """A 16-bit float is computed as a float32, but is rounded first, and only once."""
        name = f"to_{dtype.name}"
        is_exact = node.op == name or (node.type.kind != "float" and node.type.bits <= 8)
        if name not in ROUNDINGS or is_exact:
            return self.convert(node, dtype.compute)
        if node.op == CONST:
            with np.errstate(all="ignore"):
                value = PRIMITIVES[name].reference(np.array(node.value, node.type.name))
            return self.const(value.item(), FLOAT32)
        if node.op == SELECT and node.type.weak:
            condition, *arms = node.args
            return self.select(condition, *(self.cast(arm, dtype) for arm in arms))
        if node.type.kind == "int" and (dtype.name == "float16" or node.type.bits == 16):
            node = self.convert(node, FLOAT32)  # exact, or else far beyond float16
        return self._node(name, (node,), FLOAT32)

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        require_bool(condition)
        dtype = common_type(if_true.type, if_false.type)
        if_true, if_false = self.convert(if_true, dtype), self.convert(if_false, dtype)
        if condition.op == CONST or if_true is if_false:
            return if_true if condition.value else if_false
        if condition.op == "not":
            condition, if_true, if_false = condition.args[0], if_false, if_true
        args = (condition, if_true, if_false)
        return self._node(SELECT, args, dtype)

    def apply(self, name: str, *args: Node) -> Node:
        primitive = PRIMITIVES[name]
        if name in ("eq", "ne") and all(arg.type is STRING for arg in args):
            same = self._node("same_text", args, BOOL)
            return same if name == "eq" else self.apply("not", same)
        if name in _OF_BOOLS and all(arg.type is BOOL for arg in args):
            return self.apply(_OF_BOOLS[name], *args)
        if name == "stop_gradient" and args[0].type.kind != "float":
            return args[0]
        dtype = _argument_type(name, args)
        args = tuple(self.convert(arg, dtype) for arg in args)
        result = (
            dtype if primitive.typing in (Typing.NUMBER, Typing.INTEGER, Typing.FLOAT) else BOOL
        )
        if primitive.typing is Typing.KEY:
            result = DTYPES[f"int{dtype.bits}"]
        if name in _CAN_OVERFLOW and dtype is WEAK_INT and all(arg.op == CONST for arg in args):
            return self._plain_integer(name, *(arg.value for arg in args))
        if name in _FOLDED and all(arg.op == CONST for arg in args):
            with np.errstate(all="ignore"):
                folded = primitive.reference(*(np.array(arg.value, dtype.name) for arg in args))
            return self.const(folded.item(), result)
        return self._simplified(name, args) or self._node(name, args, result)

    def _plain_integer(self, name: str, a: int, b: int) -> Node:
        """Tensors wrap around, but whoever writes `10**20` means that number."""
        if name == "pow" and b < 0:
            raise Invalid(f"{a} is an integer, so cannot have the power {b}; write {a}.0")
        if name == "lshift" and b < 0:
            return self.const(0)
        is_vast = b > WEAK_INT.bits and {"pow": abs(a) > 1, "lshift": a != 0}.get(name)
        low, high = WEAK_INT.limits
        if is_vast or not low <= (value := _CAN_OVERFLOW[name](a, b)) <= high:
            raise Invalid("this integer does not fit int64; write it as a float, such as 1e20")
        return self.const(value)

    def _simplified(self, name: str, args: tuple[Node, ...]) -> Node | None:
        a, b = args[0], args[-1]
        if name in ("mul", "div") and b.is_const(1):
            return a
        if name == "mul" and a.is_const(1):
            return b
        if name in ("neg", "not") and a.op == name:
            return a.args[0]
        if name in ("floor", "ceil", "round") and a.type.kind == "int":
            return a
        if name == "pow" and b.op == CONST and b.value in (0, 1, 2, 3, 4):
            return self._small_power(a, int(b.value))
        if PRIMITIVES[name].typing is Typing.COMPARISON and a.type.kind != "float":
            outcomes = {_COMPARISONS[name](order, 0) for order in _possible_orders(a, b)}
            return self.const(outcomes.pop()) if len(outcomes) == 1 else None
        if name in ("and", "or"):
            return self._simplified_logic(name == "or", a, b)
        return None

    def _small_power(self, base: Node, exponent: int) -> Node:
        if exponent < 2:
            return base if exponent else self.const(1, base.type)
        half = exponent // 2
        return self.apply("mul", *(self._small_power(base, k) for k in (exponent - half, half)))

    def _simplified_logic(self, deciding: bool, a: Node, b: Node) -> Node | None:
        for one, other in ((a, b), (b, a)):
            if one.is_const(deciding) or (one.op == "not" and one.args[0] is other):
                return self.const(deciding)
            if one.is_const(not deciding) or one is other:
                return other
        return None

    def _node(
        self,
        op: str,
        args: tuple[Node, ...],
        dtype: DType,
        value: Any = None,
        axes: frozenset[Axis] | None = None,
    ) -> Node:
        if axes is None:
            axes = frozenset().union(*(arg.axes for arg in args))
        # repr tells -0.0 from 0.0, and equates NaNs.
        key = (op, args, dtype, repr(value) if op == CONST else value, axes)
        if key not in self._nodes:
            carries = frozenset().union(*(arg.carries for arg in args))
            carries -= frozenset(value.carries if op == SCAN else ())
            is_per_call = (
                not axes and op not in ACROSS_POSITIONS and all(a.is_per_call for a in args)
            )
            node = Node(op, args, dtype, value, len(self._nodes), axes, carries, is_per_call)
            if op == CARRY:
                object.__setattr__(node, "carries", frozenset([node]))
            self._nodes[key] = node
        return self._nodes[key]


def require_bool(node: Node) -> None:
    if node.type is not BOOL:
        raise Invalid(f"a condition is true or false, but this is {node.type.name}; compare it")


def _argument_type(name: str, args: tuple[Node, ...]) -> DType:
    typing = PRIMITIVES[name].typing
    if typing is Typing.LOGIC:
        for arg in args:
            require_bool(arg)
        return BOOL
    dtype = common_type(args[0].type, args[-1].type)
    if typing is Typing.COMPARISON:
        # A plain integer beyond the range of what it is compared with must not wrap around.
        narrow = dtype.kind == "int" and dtype.bits < 64
        return INT64 if narrow and not all(_fits(arg, dtype) for arg in args) else dtype
    if typing in (Typing.FLOAT, Typing.PREDICATE):
        return dtype if dtype.kind == "float" else WEAK_FLOAT
    if typing is Typing.INTEGER and dtype.kind == "float":
        hint = "write a power as '**'" if name == "bitxor" else "put comparisons in parentheses"
        raise Invalid(f"the bits of a float cannot be combined or shifted; {hint}")
    return WEAK_INT if dtype is BOOL and typing in (Typing.NUMBER, Typing.INTEGER) else dtype


def _possible_orders(a: Node, b: Node) -> list[int]:
    """The signs that `a - b` may have. Compilers warn of a comparison that these decide."""
    if a is b:
        return [0]
    (a_low, a_high), (b_low, b_high) = _range(a), _range(b)
    may_be = {-1: a_low < b_high, 0: a_low <= b_high and b_low <= a_high, 1: a_high > b_low}
    return [order for order, is_possible in may_be.items() if is_possible]


def _range(node: Node) -> tuple[int, int]:
    """The least and greatest value of an integer or a bool."""
    if node.op == CONST:
        return node.value, node.value
    low, high = (0, 1) if node.type is BOOL else node.type.limits
    if node.op == CONVERT and node.args[0].type.kind != "float":
        least, greatest = _range(node.args[0])
        if low <= least and greatest <= high:
            return least, greatest
    return low, high


def _fits(node: Node, dtype: DType) -> bool:
    low, high = dtype.limits
    return not node.type.weak or (node.op == CONST and low <= node.value <= high)


def common_type(a: DType, b: DType) -> DType:
    if STRING in (a, b):
        raise Invalid("text can only be compared with other text, by == or !=")
    if a.kind != b.kind:
        return max(a, b, key=lambda dtype: ("bool", "int", "float").index(dtype.kind))
    if a == b or a.weak or b.weak:
        return b if a.weak else a
    common = DTYPES[np.promote_types(a.name, b.name).name]
    if common.kind != a.kind:
        raise Invalid(f"no integer type holds both {a.name} and {b.name}; cast one")
    return common
