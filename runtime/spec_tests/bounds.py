"""Interval arithmetic that encloses every result which a correct kernel may give.

Rounding is monotonic, so a correctly rounded operation maps the ends of intervals to ends, and a
single value to a single value. Width comes only from the stated errors of the vector math, the
order of a sum, and flushed denormals. It then spreads just as the error itself would, through
cancellation and through branches that could go either way.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ...generator.ir.nodes import REDUCE, SELECT, Node
from ...generator.lower.evaluate import Arithmetic, Array, compute, numpy_dtype

# As stated in docs/accuracy.md.
ULP_BOUNDS = {
    "exp": 2.5, "expm1": 2.5, "log": 2, "log1p": 2.5, "pow": 1.5, "tanh": 3, "sigmoid": 4,
    "softplus": 3.5, "erf": 3, "sin": 2.5, "cos": 2.5,
}  # fmt: skip
_REFERENCE_ULPS = 2  # NumPy's own error, where it computes in no wider a type than the kernel
_SUM_DEPTH = 44  # the most additions that a term passes through in ow_fold.h
_ANY_ZERO = {"min", "max", REDUCE, "sign"}  # a zero of either sign is right


def intervals(low: Any, high: Any, unknown: Any = False) -> Array:
    """Both ends are NaN where the value must be. Where it is `unknown`, anything is right."""
    low, high = np.asarray(low), np.asarray(high)
    fields = [("low", low.dtype), ("high", low.dtype), ("unknown", np.bool_)]
    result = np.empty(np.broadcast(low, high, unknown).shape, fields)
    result["low"], result["high"], result["unknown"] = low, high, unknown
    return result


def admits(bounds: Array, got: Array) -> Array:
    """By element, whether `got` is within `bounds`. The sign of a zero counts."""
    low, high = bounds["low"], bounds["high"]
    if got.dtype.kind in "biu":
        return np.asarray(bounds["unknown"] | ((low <= got) & (got <= high)))
    with np.errstate(invalid="ignore"):
        low, high, got = (np.asarray(each, np.float64) for each in (low, high, got))
    inside = ~(_is_below(got, low) | _is_below(high, got)) & (np.isnan(got) == np.isnan(low))
    return np.asarray(bounds["unknown"] | inside)


def count_informative(bounds: Array) -> int:
    """How many elements are held to finite limits."""
    with np.errstate(invalid="ignore"):
        low, high = (np.asarray(bounds[end], np.float64) for end in ("low", "high"))
    return int(np.sum(~bounds["unknown"] & np.isfinite(low) & np.isfinite(high)))


class Bounds(Arithmetic):
    def lift(self, array: Array) -> Array:
        return intervals(array, array)

    def cast(self, value: Array, dtype: str) -> Array:
        wanted = numpy_dtype(dtype)
        if value.dtype["low"] == wanted:
            return value
        return intervals(
            value["low"].astype(wanted), value["high"].astype(wanted), value["unknown"]
        )

    def is_ever_true(self, value: Array) -> bool:
        return bool((value["low"] & ~value["unknown"]).any())

    def apply(self, node: Node, args: Sequence[Array], *, flushes: bool) -> Array:
        if flushes:
            args = [_perhaps_flushed(arg) for arg in args]
        if node.op == SELECT:
            result = _selected(*args)
        elif node.op == REDUCE:
            result = _reduced(node, args[0])
        else:
            result = _mapped(node, args)
        if node.op in _ANY_ZERO and node.type.kind == "float":
            # Flushed, a denormal ties with zero, and so `min` or `max` may pick it.
            zero = np.finfo(node.type.name).tiny if flushes and node.op in ("min", "max") else 0.0
            result["low"][result["low"] == 0] = -zero
            result["high"][result["high"] == 0] = zero
        return _perhaps_flushed(result) if flushes else result


def _is_below(a: Array, b: Array) -> Any:
    """`<`, with -0 below 0."""
    if a.dtype.kind != "f":
        return a < b
    return (a < b) | ((a == b) & np.signbit(a) & ~np.signbit(b))


def _is_wide(value: Array) -> Any:
    low = value["low"]
    return np.False_ if low.dtype.kind == "U" else _is_below(low, value["high"])


def _hull(candidates: Sequence[Array], unknown: Any) -> Array:
    low = high = candidates[0]
    for each in candidates[1:]:
        if each.dtype.kind == "f":
            unknown = unknown | (np.isnan(each) != np.isnan(low))
        low = np.where(_is_below(each, low), each, low)
        high = np.where(_is_below(high, each), each, high)
    return intervals(low, high, unknown)


def _corners(value: Array) -> list[Array]:
    """Where a primitive may be extreme: at the ends, and on each side of a zero between them."""
    low, high, is_wide = value["low"], value["high"], _is_wide(value)
    if not is_wide.any():
        return [low]
    if low.dtype.kind == "f" and (crosses := np.signbit(low) & ~np.signbit(high)).any():
        return [low, high, np.where(crosses, -0.0, low), np.where(crosses, 0.0, high)]
    return [low, high]


def _mapped(node: Node, args: Sequence[Array]) -> Array:
    unknown = reduce(np.logical_or, (arg["unknown"] for arg in args))
    corners = list(product(*map(_corners, args)))
    a, b = args[0], args[-1]
    if node.op in ULP_BOUNDS and node.type.kind == "float":
        candidates = [end for corner in corners for end in _approximations(node, corner, a)]
    else:
        candidates = [compute(node, corner) for corner in corners]
    if len(corners) > 1:
        # These are not monotonic, so the corners say too little.
        is_wide = _is_wide(a) | _is_wide(b)
        if node.args[0].type.kind == "int":
            unknown = unknown | is_wide
        elif node.op in ("eq", "ne"):
            may_meet = (a["low"] <= b["high"]) & (b["low"] <= a["high"])
            candidates.append(np.where(may_meet, node.op == "eq", candidates[0]))
        elif node.op == "mod":
            unknown = unknown | _is_wide(_hull([np.floor_divide(*each) for each in corners], False))
        elif node.op == "pow":
            unknown = unknown | ((a["low"] < 0) & _is_wide(b))
    return _hull(candidates, unknown)


def _approximations(node: Node, corner: Sequence[Array], argument: Array) -> list[Array]:
    """The least and greatest result within a function's bound. Neither has the wrong sign."""
    dtype, info = node.type.name, np.finfo(node.type.name)
    exact = compute(node, [each.astype(np.float64) for each in corner])
    ulps = ULP_BOUNDS[node.op] + _REFERENCE_ULPS * (dtype == "float64")
    ulp = np.maximum(np.ldexp(float(info.eps), np.frexp(exact)[1] - 1), info.smallest_subnormal)
    error = np.where(exact == 0, float(info.smallest_subnormal), ulp) * ulps
    error = np.where(np.isfinite(exact), error, 0)
    nearer = np.copysign(np.maximum(np.abs(exact) - error, 0), exact)
    ends = [nearer, exact + np.copysign(error, exact)]
    if node.op in ("sin", "cos"):  # between the corners they have turning points, but slope <= 1
        width = np.where(_is_wide(argument), argument["high"] - argument["low"], 0)
        ends += [np.where(width, exact + sign * (error + width), exact) for sign in (-1, 1)]
    return [np.asarray(end).astype(dtype) for end in ends]


def _selected(condition: Array, if_true: Array, if_false: Array) -> Array:
    first = np.where(condition["low"], if_true, if_false)
    if not _is_wide(condition).any():
        first["unknown"] |= condition["unknown"]
        return first
    second = np.where(condition["high"], if_true, if_false)
    ends = [each[end] for each in (first, second) for end in ("low", "high")]
    return _hull(ends, condition["unknown"] | first["unknown"] | second["unknown"])


def _reduced(node: Node, terms: Array) -> Array:
    unknown = terms["unknown"].any(axis=-1, keepdims=True)
    ends = [terms["low"], terms["high"]]
    if node.value.combine != "sum" or node.type.kind != "float":
        return _hull([compute(node, [end]) for end in ends], unknown)
    info = np.finfo(node.type.name)
    sizes = np.maximum(np.abs(ends[0]), np.abs(ends[1]))
    size = np.sum(np.where(np.isfinite(sizes), sizes, 0), -1, np.longdouble, keepdims=True)
    additions = np.clip(np.count_nonzero(sizes, axis=-1, keepdims=True) - 1, 0, _SUM_DEPTH)
    error = additions * size * (info.eps / 2 + np.finfo(np.longdouble).eps)
    low, high = (np.sum(end, -1, np.longdouble, keepdims=True) for end in ends)
    ends = [(low - error).astype(info.dtype), (high + error).astype(info.dtype)]
    return _hull(ends, unknown | (size + error > info.max))


def _perhaps_flushed(value: Array) -> Array:
    """Arithmetic flushes a denormal and a copy does not, so both are right."""
    low, high = value["low"], value["high"]
    if low.dtype.kind != "f":
        return value
    tiny = np.finfo(low.dtype).tiny
    lower, higher = (low > 0) & (low <= tiny), (high < 0) & (high >= -tiny)
    if not (lower | higher).any():
        return value
    return intervals(np.where(lower, 0.0, low), np.where(higher, -0.0, high), value["unknown"])
