"""Everything about each primitive, in one row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from .references import by_element, digamma, lgamma, philox, rounded, sigmoid, sort_key

# The casts to the 16-bit floats. Each gives a float32 that the narrower type holds exactly.
ROUNDINGS = {"to_float16": "float16", "to_bfloat16": "bfloat16"}

# fmt: off
_OP_TYPES = {
    "add": "AddV2", "div": "RealDiv", "floordiv": "FloorDiv", "mod": "FloorMod", "lt": "Less",
    "le": "LessEqual", "gt": "Greater", "ge": "GreaterEqual", "eq": "Equal", "ne": "NotEqual",
    "and": "LogicalAnd", "or": "LogicalOr", "not": "LogicalNot", "min": "Minimum", "max": "Maximum",
    "isnan": "IsNan", "isfinite": "IsFinite", "log1p": "Log1p", "amax": "Max", "amin": "Min",
    "isinf": "IsInf", "stop_gradient": "StopGradient", "bitand": "BitwiseAnd", "bitor": "BitwiseOr",
    "bitxor": "BitwiseXor", "lshift": "LeftShift", "rshift": "RightShift",
}
# fmt: on


class Typing(Enum):
    NUMBER = auto()  # numbers to their common type
    INTEGER = auto()  # the same, but floats are refused
    FLOAT = auto()  # as NUMBER, but integers become floats
    PREDICATE = auto()  # as FLOAT, giving bool
    COMPARISON = auto()  # anything to its common type, giving bool
    LOGIC = auto()  # bools to bool
    KEY = auto()  # a float to the signed integer of its width
    REDUCTION = auto()  # the elements of a row to one value


@dataclass(frozen=True)
class Primitive:
    """The arguments are `a` and `b`; a derivative also sees the result `r` and its gradient `g`.

    A derivative of the form `0 if ... else ...` is an untaken branch: that zero stays zero
    whatever it is later multiplied by. One that calls a function without a row cannot be built.
    """

    name: str
    typing: Typing
    reference: Callable[..., Any]
    derivatives: tuple[str, ...] = ("0",)
    infix: str | None = None  # a C operator; without one, C calls ow_<name>_<type>
    cost: int = 1  # relative to an addition
    public: bool = True  # whether a kernel may call it by name
    integer_fault: tuple[str, str] | None = None  # a condition, and what to call it
    has_near_form: bool = False  # ow_<name>_near_<type> vectorises, but only for small arguments
    header: str = "ow_scalar.h"  # the file under runtime/native/include that has its C
    is_new: bool = False  # a pack's own function of this name wins, as it may be the older one

    @property
    def op_type(self) -> str:
        """TensorFlow's name for it, and that of the built-in op if it `has_op`."""
        return _OP_TYPES.get(self.name, self.name.title())

    @property
    def has_op(self) -> bool:
        return self.header not in ("ow_math_special.h", "ow_bits.h", "ow_sort.h")

    @property
    def arity(self) -> int:
        return len(self.derivatives)


def _operator(
    name: str, typing: Typing, reference: Callable[..., Any], infix: str, *derivatives: str
) -> Primitive:
    return Primitive(name, typing, reference, derivatives or ("0", "0"), infix, public=False)


def _vector(name: str, reference: Callable[..., Any], *derivatives: str, **row: Any) -> Primitive:
    return Primitive(name, FLOAT, reference, derivatives, **{"header": "ow_math.h", **row})


def _bitwise(name: str, reference: Callable[..., Any], cost: int = 1) -> Primitive:
    return Primitive(
        name,
        INTEGER,
        reference,
        ("0", "0"),
        cost=cost,
        public=False,
        header="ow_bits.h",
        is_new=True,
    )


_special = partial(_vector, header="ow_math_special.h", is_new=True)


NUMBER, INTEGER, FLOAT, PREDICATE, COMPARISON, LOGIC, KEY, REDUCTION = Typing
_BY_ZERO = ("b == 0", "integer division by zero")

# fmt: off
_ROWS = (
    _operator("add", NUMBER, np.add, "+", "g", "g"),
    _operator("sub", NUMBER, np.subtract, "-", "g", "-g"),
    _operator("mul", NUMBER, np.multiply, "*", "g * b", "g * a"),
    _operator("neg", NUMBER, np.negative, "-", "-g"),
    _operator("lt", COMPARISON, np.less, "<"),
    _operator("le", COMPARISON, np.less_equal, "<="),
    _operator("gt", COMPARISON, np.greater, ">"),
    _operator("ge", COMPARISON, np.greater_equal, ">="),
    _operator("eq", COMPARISON, np.equal, "=="),
    _operator("ne", COMPARISON, np.not_equal, "!="),
    _operator("and", LOGIC, np.logical_and, "&"),
    _operator("or", LOGIC, np.logical_or, "|"),
    _operator("not", LOGIC, np.logical_not, "!", "0"),
    Primitive("div", FLOAT, np.divide, ("g / b", "-g * r / b"), "/", cost=4, public=False),
    Primitive("floordiv", NUMBER, np.floor_divide, ("0", "0"), cost=40, public=False,
              integer_fault=_BY_ZERO),
    Primitive("mod", NUMBER, np.mod, ("g", "-g * (a // b)"), cost=40, public=False,
              integer_fault=_BY_ZERO),
    Primitive("same_text", COMPARISON, np.equal, ("0", "0"), public=False),
    Primitive("abs", NUMBER, np.abs, ("0 if a == 0 else g * sign(a)",)),
    Primitive("sign", NUMBER, np.sign),
    Primitive("min", NUMBER, np.minimum, ("0 if a > b else g * (0.5 if a == b else 1)",
                                          "0 if a < b else g * (0.5 if a == b else 1)")),
    Primitive("max", NUMBER, np.maximum, ("0 if a < b else g * (0.5 if a == b else 1)",
                                          "0 if a > b else g * (0.5 if a == b else 1)")),
    Primitive("floor", NUMBER, lambda a: np.floor(a) if a.dtype.kind == "f" else a),
    Primitive("ceil", NUMBER, lambda a: np.ceil(a) if a.dtype.kind == "f" else a),
    Primitive("round", NUMBER, np.round),
    Primitive("stop_gradient", NUMBER, np.positive, cost=0, is_new=True),
    Primitive("to_float16", FLOAT, rounded(11, -14, 65504), ("g",), cost=8, public=False,
              header="ow_round.h"),
    Primitive("to_bfloat16", FLOAT, rounded(8, -126, math.inf), ("g",), cost=6, public=False,
              header="ow_round.h"),
    Primitive("isinf", PREDICATE, np.isinf, is_new=True),
    Primitive("isnan", PREDICATE, np.isnan),
    Primitive("isfinite", PREDICATE, np.isfinite),
    Primitive("sqrt", FLOAT, np.sqrt, ("g * 0.5 / r",), cost=5),
    Primitive("rsqrt", FLOAT, lambda a: 1 / np.sqrt(a), ("g * -0.5 * (r * r * r)",), cost=9),
    Primitive("pow", NUMBER, np.power, ("0 if b == 0 else g * (b * pow(a, b - 1))",
                                        "0 if a == 0 else g * r * log(a)"), cost=60,
              integer_fault=("b < 0", "an integer to a negative integer power"),
              header="ow_math.h"),
    _vector("exp", np.exp, "g * r", cost=12),
    _vector("expm1", np.expm1, "g * exp(a)", cost=16),
    _vector("log", np.log, "g / a", cost=16),
    _vector("log1p", np.log1p, "g / (1 + a)", cost=20),
    _vector("tanh", np.tanh, "g * (1 - r * r)", cost=16),
    _vector("sigmoid", sigmoid, "g * (r * (1 - r))", cost=16),
    _vector("softplus", lambda a: np.logaddexp(a, 0), "g * sigmoid(a)", cost=30),
    _vector("erf", by_element(math.erf), "g * (2 / sqrt(pi)) * exp(-a * a)", cost=20),
    _vector("sin", np.sin, "g * cos(a)", cost=20, has_near_form=True),
    _vector("cos", np.cos, "-g * sin(a)", cost=20, has_near_form=True),
    _special("exp2", np.exp2, f"g * r * {math.log(2)}", cost=12),
    _special("log2", np.log2, f"g / (a * {math.log(2)})", cost=16),
    _special("tan", np.tan, "g * (1 + r * r)", cost=24, has_near_form=True),
    _special("asin", np.arcsin, "g * rsqrt((1 - a) * (1 + a))", cost=20),
    _special("acos", np.arccos, "-g * rsqrt((1 - a) * (1 + a))", cost=20),
    _special("atan", np.arctan, "g / (1 + a * a)", cost=20),
    _special("atan2", np.arctan2, "0 if a == 0 and b == 0 else g * (b / (a * a + b * b))",
             "0 if a == 0 and b == 0 else -g * (a / (a * a + b * b))", cost=26),
    _special("sinh", np.sinh, "g * cosh(a)", cost=20),
    _special("cosh", np.cosh, "g * sinh(a)", cost=20),
    _special("erfc", by_element(math.erfc), "g * (-2 / sqrt(pi)) * exp(-a * a)", cost=36),
    _special("lgamma", by_element(lgamma), "g * digamma(a)", cost=90),
    _special("digamma", by_element(digamma), "g * trigamma(a)", cost=90),
    _bitwise("bitand", np.bitwise_and),
    _bitwise("bitor", np.bitwise_or),
    _bitwise("bitxor", np.bitwise_xor),
    _bitwise("lshift", np.left_shift),
    _bitwise("rshift", np.right_shift),
    _bitwise("philox", philox, cost=100),  # of two int64s: a key and a counter
    Primitive("sort_key", KEY, sort_key, cost=4, public=False, header="ow_sort.h", is_new=True),
    # These name the ops that other runtimes reduce with. Their derivatives are in shares.py.
    Primitive("sum", REDUCTION, np.sum, header="ow_fold.h"),
    Primitive("amax", REDUCTION, np.max, header="ow_fold.h"),
    Primitive("amin", REDUCTION, np.min, header="ow_fold.h"),
)
# fmt: on

PRIMITIVES = {row.name: row for row in _ROWS}

CONSTANTS = {"pi": math.pi, "inf": math.inf}


def cost_of(op: str) -> int:
    return PRIMITIVES[op].cost if op in PRIMITIVES else 1
