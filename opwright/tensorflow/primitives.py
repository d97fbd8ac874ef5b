"""The primitives of the kernel language, with our conventions, in TensorFlow's ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..generator.ir.dtypes import DTYPES
from ..generator.ir.nodes import CONVERT, SELECT
from ..generator.ir.primitives import PRIMITIVES, ROUNDINGS, Typing
from .nodes import InexpressibleError, Nodes, Tensor


def widened(nodes: Nodes, value: Tensor) -> Tensor:
    """In the dtype that we compute with. TensorFlow would round 16-bit floats at every step."""
    return nodes.cast(value, DTYPES[value.dtype].compute.name)


def apply(nodes: Nodes, name: str, args: Sequence[Any], dtype: str) -> Tensor:
    """`dtype` is that of the result. A reduction keeps its axis."""
    if name == CONVERT:
        return _converted(nodes, args[0], dtype)
    if name == SELECT:
        return nodes.select(*args)
    if name in ROUNDINGS:
        return nodes.cast(nodes.cast(_to_odd(nodes, args[0]), ROUNDINGS[name]), dtype)
    if name == "same_text":
        return nodes.const(args[0] == args[1], dtype)
    if name == "philox":
        raise InexpressibleError("TensorFlow cannot draw the numbers of 'uniform'")
    primitive = PRIMITIVES[name]
    if primitive.typing is Typing.LOGIC:
        return nodes.logic(primitive.op_type, *args)
    if args[0].dtype == "bool":  # which TensorFlow neither orders nor reduces
        args = [nodes.cast(arg, "int64") for arg in args]
    if primitive.typing is Typing.REDUCTION:
        result = nodes.op(primitive.op_type, args[0], nodes.const(-1), keep_dims=True)
    elif special := (_OF_FLOATS if "float" in args[0].dtype else _OF_INTEGERS).get(name):
        result = special(nodes, *args)
    else:
        result = nodes.op(primitive.op_type, *args)
    return nodes.cast(result, dtype)


def _converted(nodes: Nodes, value: Tensor, dtype: str) -> Tensor:
    """A float saturates, and NaN gives 0, where TensorFlow's cast is undefined."""
    if "float" not in value.dtype or DTYPES[dtype].kind != "int":
        return nodes.cast(value, dtype)
    low, high = DTYPES[dtype].limits
    is_low, is_high = nodes.op("LessEqual", value, low), nodes.op("GreaterEqual", value, high)
    inside = nodes.cast(nodes.select(nodes.op("IsNan", value), 0, value), dtype)
    return nodes.select(is_high, high, nodes.select(is_low, low, inside))


def _to_odd(nodes: Nodes, value: Tensor) -> Tensor:
    """A float32 that rounds to 16 bits as `value` does. TensorFlow's cast would round twice."""
    if value.dtype == "float32":
        return value
    exact = nodes.cast(value, "float64")
    single = nodes.cast(exact, "float32")
    size, rounded = nodes.op("Abs", exact), nodes.op("Abs", nodes.cast(single, "float64"))
    bits = nodes.op("Bitcast", single, gives="int32", type="int32")
    bits = nodes.op("Sub", bits, nodes.cast(nodes.op("Greater", rounded, size), "int32"))
    bits = nodes.op("BitwiseOr", bits, nodes.cast(nodes.op("NotEqual", rounded, size), "int32"))
    return nodes.op("Bitcast", bits, gives="float32", type="float32")


def _floor_divide(nodes: Nodes, a: Tensor, b: Tensor) -> Tensor:
    """Python's. TensorFlow's is one too many where the quotient rounds up to a whole number."""
    rest = nodes.op("Mod", a, b)
    is_unlike = nodes.op("NotEqual", nodes.op("Less", rest, 0), nodes.op("Less", b, 0))
    is_past = nodes.logic("LogicalAnd", nodes.op("NotEqual", rest, 0), is_unlike)
    whole = nodes.op("Round", nodes.op("RealDiv", nodes.op("Sub", a, rest), b))
    quotient = nodes.op("Sub", whole, nodes.cast(is_past, a.dtype))
    return nodes.select(nodes.op("Equal", b, 0), nodes.op("RealDiv", a, b), quotient)


def _divide_integers(op: str, nodes: Nodes, a: Tensor, b: Tensor) -> Tensor:
    """TensorFlow raises at a zero divisor even in a branch that is not taken, and may overflow."""
    b = nodes.select(nodes.op("Equal", b, 0), 1, b)
    if _is_unsigned(a):
        return nodes.op(op, a, b)
    negates = nodes.op("Equal", b, -1)
    result = nodes.op(op, a, nodes.select(negates, 1, b))
    return nodes.select(negates, nodes.op("Neg", result), result)


def _integer_power(nodes: Nodes, a: Tensor, b: Tensor) -> Tensor:
    """Results wrap around, so an exponent matters only modulo 2^62, and in whether it is small."""
    if b.dtype == "uint64":
        reduced = nodes.op("AddV2", nodes.op("BitwiseAnd", b, 2**62 - 1), 2**62)
        b = nodes.op("Minimum", b, reduced)
    return nodes.op("Pow", nodes.cast(a, "int64"), nodes.op("Maximum", nodes.cast(b, "int64"), 0))


def _shifted(op: str, nodes: Nodes, a: Tensor, count: Tensor) -> Tensor:
    """A count out of range shifts every bit out, where TensorFlow's is undefined."""
    last = DTYPES[a.dtype].bits - 1
    inside = nodes.op("BitwiseAnd", count, last)
    beyond = nodes.op(op, nodes.op(op, a, last), 1)
    return nodes.select(nodes.op("Equal", inside, count), nodes.op(op, a, inside), beyond)


def _digamma(nodes: Nodes, a: Tensor) -> Tensor:
    """TensorFlow's is NaN at zero."""
    pole = nodes.op("RealDiv", -1, a)
    return nodes.select(nodes.op("Equal", a, 0), pole, nodes.op("Digamma", a))


def _is_unsigned(value: Tensor) -> bool:
    return value.dtype.startswith("u")


_OF_FLOATS: dict[str, Callable[..., Tensor]] = {
    # TensorFlow's gives NaN for a huge float64.
    "erf": lambda nodes, a: nodes.op("Erf", nodes.op("Minimum", nodes.op("Maximum", a, -6), 6)),
    "erfc": lambda nodes, a: nodes.op("Erfc", nodes.op("Minimum", nodes.op("Maximum", a, -6), 28)),
    "digamma": _digamma,
    "exp2": lambda nodes, a: nodes.op("Pow", 2, a),
    "floordiv": _floor_divide,
    "isinf": lambda nodes, a: nodes.op("IsInf", a, gives="bool"),
    "log2": lambda nodes, a: nodes.op("RealDiv", nodes.op("Log", a), math.log(2)),
}
_OF_INTEGERS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("floor", "ceil", "round"), lambda nodes, a: a),
    "abs": lambda nodes, a: a if _is_unsigned(a) else nodes.op("Abs", a),
    "floordiv": partial(_divide_integers, "FloorDiv"),
    "lshift": partial(_shifted, "LeftShift"),
    "rshift": partial(_shifted, "RightShift"),
    "mod": partial(_divide_integers, "FloorMod"),
    "neg": lambda nodes, a: nodes.op("Sub", 0, a),
    "pow": _integer_power,
    "sign": lambda nodes, a: nodes.op("Greater", a, 0) if _is_unsigned(a) else nodes.op("Sign", a),
}
