"""Making element-wise nodes: promotion, and the simplifications that hold for every input."""

from __future__ import annotations

import operator
from typing import TypeAlias

import numpy as np

from .dtypes import BOOL, DTYPES, FLOAT32, INT64, STRING, WEAK_FLOAT, WEAK_INT, DType
from .nodes import CONST, CONVERT, SELECT, Invalid, Node, operation
from .primitives import PRIMITIVES, ROUNDINGS, Typing

Operand: TypeAlias = Node | bool | int | float  # a number stands for a weak constant

# Correctly rounded everywhere, so folding them cannot make output depend on the machine.
_FOLDED = {"add", "sub", "mul", "div", "neg", "sqrt", "abs", "min", "max", "not"}
_FOLDED |= {"bitand", "bitor", "bitxor", "lshift", "rshift", "stop_gradient"}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_FOLDED |= set(_COMPARISONS)
_CAN_OVERFLOW = {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "lshift")}
_OF_BOOLS = {"bitand": "and", "bitor": "or", "bitxor": "ne"}


def convert(node: Node, dtype: DType) -> Node:
    if node.type == dtype:
        return node
    if node.type is STRING:
        raise Invalid("text can only be compared with == or !=")
    if dtype is BOOL:
        return apply("ne", node, 0)
    if node.op == CONST and not (node.type.kind == "float" and dtype.kind == "int"):
        return node.builder.const(node.value, dtype)
    if node.op == SELECT and node.type.weak:
        # Choosing between plain numbers must not drag a loop into double precision.
        condition, *arms = node.args
        return select(condition, *(convert(arm, dtype) for arm in arms))
    return operation(CONVERT, (node,), dtype)


def cast(node: Node, dtype: DType) -> Node:
    """A 16-bit float is computed as a float32, but is rounded first, and only once."""
    name = f"to_{dtype.name}"
    is_exact = node.op == name or (node.type.kind != "float" and node.type.bits <= 8)
    if name not in ROUNDINGS or is_exact:
        return convert(node, dtype.compute)
    if node.op == CONST:
        with np.errstate(all="ignore"):
            value = PRIMITIVES[name].reference(np.array(node.value, node.type.name))
        return node.builder.const(value.item(), FLOAT32)
    if node.op == SELECT and node.type.weak:
        condition, *arms = node.args
        return select(condition, *(cast(arm, dtype) for arm in arms))
    if node.type.kind == "int" and (dtype.name == "float16" or node.type.bits == 16):
        node = convert(node, FLOAT32)  # exact, or else far beyond float16
    return operation(name, (node,), FLOAT32)


def select(condition: Node, *arms: Operand) -> Node:
    """The first of two `arms` where `condition` holds, and elsewhere the second."""
    require_bool(condition)
    _, if_true, if_false = _nodes(condition, *arms)
    dtype = common_type(if_true.type, if_false.type)
    if_true, if_false = convert(if_true, dtype), convert(if_false, dtype)
    if condition.op == CONST or if_true is if_false:
        return if_true if condition.value else if_false
    if condition.op == "not":
        condition, if_true, if_false = condition.args[0], if_false, if_true
    return operation(SELECT, (condition, if_true, if_false), dtype)


def apply(name: str, *operands: Operand) -> Node:
    primitive, args = PRIMITIVES[name], _nodes(*operands)
    if name in ("eq", "ne") and all(arg.type is STRING for arg in args):
        same = operation("same_text", args, BOOL)
        return same if name == "eq" else apply("not", same)
    if name in _OF_BOOLS and all(arg.type is BOOL for arg in args):
        return apply(_OF_BOOLS[name], *args)
    if name == "stop_gradient" and args[0].type.kind != "float":
        return args[0]
    dtype = _argument_type(name, args)
    args = tuple(convert(arg, dtype) for arg in args)
    result = dtype if primitive.typing in (Typing.NUMBER, Typing.INTEGER, Typing.FLOAT) else BOOL
    if primitive.typing is Typing.KEY:
        result = DTYPES[f"int{dtype.bits}"]
    if name in _CAN_OVERFLOW and dtype is WEAK_INT and all(arg.op == CONST for arg in args):
        return args[0].builder.const(_plain_integer(name, *(arg.value for arg in args)))
    if name in _FOLDED and all(arg.op == CONST for arg in args):
        with np.errstate(all="ignore"):
            folded = primitive.reference(*(np.array(arg.value, dtype.name) for arg in args))
        return args[0].builder.const(folded.item(), result)
    return _simplified(name, args) or operation(name, args, result)


def _nodes(*operands: Operand) -> tuple[Node, ...]:
    builder = next(each.builder for each in operands if isinstance(each, Node))
    return tuple(each if isinstance(each, Node) else builder.const(each) for each in operands)


def _plain_integer(name: str, a: int, b: int) -> int:
    """Tensors wrap around, but whoever writes `10**20` means that number."""
    if name == "pow" and b < 0:
        raise Invalid(f"{a} is an integer, so cannot have the power {b}; write {a}.0")
    if name == "lshift" and b < 0:
        return 0
    is_vast = b > WEAK_INT.bits and {"pow": abs(a) > 1, "lshift": a != 0}.get(name)
    low, high = WEAK_INT.limits
    if is_vast or not low <= (value := _CAN_OVERFLOW[name](a, b)) <= high:
        raise Invalid("this integer does not fit int64; write it as a float, such as 1e20")
    return int(value)


def _simplified(name: str, args: tuple[Node, ...]) -> Node | None:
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
        return _small_power(a, int(b.value))
    if PRIMITIVES[name].typing is Typing.COMPARISON and a.type.kind != "float":
        outcomes = {_COMPARISONS[name](order, 0) for order in _possible_orders(a, b)}
        return a.builder.const(outcomes.pop()) if len(outcomes) == 1 else None
    if name in ("and", "or"):
        return _simplified_logic(name == "or", a, b)
    return None


def _small_power(base: Node, exponent: int) -> Node:
    if exponent < 2:
        return base if exponent else base.builder.const(1, base.type)
    half = exponent // 2
    return apply("mul", *(_small_power(base, k) for k in (exponent - half, half)))


def _simplified_logic(deciding: bool, a: Node, b: Node) -> Node | None:
    for one, other in ((a, b), (b, a)):
        if one.is_const(deciding) or (one.op == "not" and one.args[0] is other):
            return a.builder.const(deciding)
        if one.is_const(not deciding) or one is other:
            return other
    return None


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
