"""Everything about each primitive, in one row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

_VECTOR_MATH = (
    "exp",
    "expm1",
    "log",
    "log1p",
    "pow",
    "tanh",
    "sigmoid",
    "softplus",
    "erf",
    "sin",
    "cos",
)

# The casts to the 16-bit floats. Each gives a float32 that the narrower type holds exactly.
ROUNDINGS = {"to_float16": "float16", "to_bfloat16": "bfloat16"}

# fmt: off
_OP_TYPES = {
    "add": "AddV2", "div": "RealDiv", "floordiv": "FloorDiv", "mod": "FloorMod", "lt": "Less",
    "le": "LessEqual", "gt": "Greater", "ge": "GreaterEqual", "eq": "Equal", "ne": "NotEqual",
    "and": "LogicalAnd", "or": "LogicalOr", "not": "LogicalNot", "min": "Minimum", "max": "Maximum",
    "isnan": "IsNan", "isfinite": "IsFinite", "log1p": "Log1p", "amax": "Max", "amin": "Min",
}
# fmt: on


class Typing(Enum):
    NUMBER = auto()  # numbers to their common type
    FLOAT = auto()  # the same, but integers become floats
    PREDICATE = auto()  # as FLOAT, giving bool
    COMPARISON = auto()  # anything to its common type, giving bool
    LOGIC = auto()  # bools to bool
    REDUCTION = auto()  # the elements of a row to one value


@dataclass(frozen=True)
class Primitive:
    """The arguments are `a` and `b`; a derivative also sees the result `r` and its gradient `g`.

    A derivative of the form `0 if ... else ...` is an untaken branch: that zero stays zero
    whatever it is later multiplied by.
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

    @property
    def header(self) -> str:
        """The file under runtime/native/include that has its C."""
        if self.typing is Typing.REDUCTION:
            return "ow_fold.h"
        if self.name in ROUNDINGS:
            return "ow_round.h"
        return "ow_math.h" if self.name in _VECTOR_MATH else "ow_scalar.h"

    @property
    def op_type(self) -> str:
        """The built-in op that does the same, for gradients that are made of ops."""
        return _OP_TYPES.get(self.name, self.name.title())

    @property
    def arity(self) -> int:
        return len(self.derivatives)


def _operator(
    name: str, typing: Typing, reference: Callable[..., Any], infix: str, *derivatives: str
) -> Primitive:
    return Primitive(name, typing, reference, derivatives or ("0", "0"), infix, public=False)


def _erf(a: Any) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(a).astype(a.dtype)


def _sigmoid(a: Any) -> Any:
    small = np.exp(-np.abs(a))
    return np.where(a < 0, small, 1) / (1 + small)


def _rounded(bits: int, least: int, greatest: float) -> Callable[[Any], Any]:
    """To the nearest float of `bits` significant bits, whose normal numbers start at 2**least."""

    def reference(a: Any) -> Any:
        if a.dtype.kind != "f":  # a double cannot hold the low bits, so one bit stands for them
            a = np.where(np.abs(a * 1.0) < 2.0**53, a, (a >> 11 | (a % 2048 != 0)) << 11)
        a = a.astype(np.float64)
        unit = np.ldexp(1.0, np.maximum(np.frexp(a)[1], least + 1) - bits)
        near = np.rint(a / unit) * unit
        return np.where(np.abs(near) > greatest, near * np.inf, near).astype(np.float32)

    return reference


def _along_row(reduce: np.ufunc, start: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda a: reduce.reduce(a, axis=-1, keepdims=True, initial=start(a.dtype))


def _lowest(dtype: np.dtype[Any]) -> Any:
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: np.dtype[Any]) -> Any:
    return np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max


NUMBER, FLOAT, PREDICATE, COMPARISON, LOGIC, REDUCTION = Typing
_BY_ZERO = ("b == 0", "integer division by zero")
_SHARED_BY_TIES = ("0 if a != r else g / sum(cast(a == r, T))",)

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
    Primitive("to_float16", FLOAT, _rounded(11, -14, 65504), ("g",), cost=8, public=False),
    Primitive("to_bfloat16", FLOAT, _rounded(8, -126, math.inf), ("g",), cost=6, public=False),
    Primitive("isnan", PREDICATE, np.isnan),
    Primitive("isfinite", PREDICATE, np.isfinite),
    Primitive("sqrt", FLOAT, np.sqrt, ("g * 0.5 / r",), cost=5),
    Primitive("rsqrt", FLOAT, lambda a: 1 / np.sqrt(a), ("g * -0.5 * (r * r * r)",), cost=9),
    Primitive("exp", FLOAT, np.exp, ("g * r",), cost=12),
    Primitive("expm1", FLOAT, np.expm1, ("g * exp(a)",), cost=16),
    Primitive("log", FLOAT, np.log, ("g / a",), cost=16),
    Primitive("log1p", FLOAT, np.log1p, ("g / (1 + a)",), cost=20),
    Primitive("pow", NUMBER, np.power, ("0 if b == 0 else g * (b * pow(a, b - 1))",
                                        "0 if a == 0 else g * r * log(a)"), cost=60,
              integer_fault=("b < 0", "an integer to a negative integer power")),
    Primitive("tanh", FLOAT, np.tanh, ("g * (1 - r * r)",), cost=16),
    Primitive("sigmoid", FLOAT, _sigmoid, ("g * (r * (1 - r))",), cost=16),
    Primitive("softplus", FLOAT, lambda a: np.logaddexp(a, 0), ("g * sigmoid(a)",), cost=30),
    Primitive("erf", FLOAT, _erf, ("g * (2 / sqrt(pi)) * exp(-a * a)",), cost=20),
    Primitive("sin", FLOAT, np.sin, ("g * cos(a)",), cost=20, has_near_form=True),
    Primitive("cos", FLOAT, np.cos, ("-g * sin(a)",), cost=20, has_near_form=True),
    Primitive("sum", REDUCTION, _along_row(np.add, lambda _: 0), ("g",)),
    Primitive("amax", REDUCTION, _along_row(np.maximum, _lowest), _SHARED_BY_TIES),
    Primitive("amin", REDUCTION, _along_row(np.minimum, _highest), _SHARED_BY_TIES),
)
# fmt: on

PRIMITIVES = {row.name: row for row in _ROWS}

# Functions written in terms of the primitives. `n` is the length of the row.
COMPOSITES = {
    "clip": (("a", "low", "high"), "min(max(a, low), high)"),
    "mean": (("a",), "sum(a) / n"),
}
CONSTANTS = {"pi": math.pi, "inf": math.inf}


def is_reduction(op: str) -> bool:
    return op in PRIMITIVES and PRIMITIVES[op].typing is REDUCTION


def cost_of(op: str) -> int:
    return PRIMITIVES[op].cost if op in PRIMITIVES else 1
