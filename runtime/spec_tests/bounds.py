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

from ...generator.ir.evaluate import Arithmetic, Array, compute
from ...generator.ir.nodes import REDUCE, Node
from ...generator.lower.program import Program

# As stated in docs/accuracy.md.
ULP_BOUNDS = {
    "exp": 2.5, "expm1": 2.5, "log": 2, "log1p": 2.5, "pow": 1.5, "tanh": 3, "sigmoid": 4,
    "softplus": 3.5, "erf": 3, "sin": 2.5, "cos": 2.5, "exp2": 2.5, "log2": 2.5, "tan": 4,
    "asin": 3, "acos": 2, "atan": 2.5, "atan2": 2.5, "sinh": 3, "cosh": 2, "erfc": 4.5,
    "lgamma": 4.5, "digamma": 8,
}  # fmt: skip
_REFERENCE_ULPS = 2  # NumPy's own error, where it computes in no wider a type than the kernel
_SUM_DEPTH = 44  # the most additions that a term of a row kernel passes through
_GAMMAS = ("lgamma", "digamma")  # their terms cancel, so their errors follow those of the terms
_PLAIN = Arithmetic()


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
    def __init__(self, program: Program) -> None:
        self.flushes, self.is_nest = bool(program.signature.refs), program.is_nest

    def lift(self, array: Array) -> Array:
        return array if array.dtype.names else intervals(array, array)

    def cast(self, value: Array, dtype: np.dtype[Any]) -> Array:
        if value.dtype["low"] == dtype:
            return value
        return intervals(value["low"].astype(dtype), value["high"].astype(dtype), value["unknown"])

    def apply(self, node: Node, args: Sequence[Array]) -> Array:
        result = _mapped(node, [self.flushed(arg) for arg in args])
        if node.op in ("min", "max", "sign") and node.type.kind == "float":
            # Flushed, a denormal ties with zero, and so `min` or `max` may pick it.
            ties = self.flushes and node.op != "sign"
            result = _any_zero(result, np.finfo(node.type.name).tiny if ties else 0.0)
        return self.flushed(result)

    def select(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return self.flushed(_selected(condition, if_true, if_false))

    def reduce(self, node: Node, rows: Array) -> Array:
        rows, combine = self.flushed(rows), node.value.combine
        unknown = np.any(rows["unknown"], -1)
        if combine in ("amax", "amin") or node.type.kind != "float":
            may_wrap = combine in ("sum", "prod") and _is_wide(rows).any(-1)
            ends = [_PLAIN.reduce(node, rows[end]) for end in ("low", "high")]
            result = _hull(ends, unknown | may_wrap)
        elif combine == "sum":
            result = _summed(rows, unknown, is_nest=self.is_nest, flushes=self.flushes)
        else:
            result = _multiplied(rows, unknown)
        return self.flushed(_any_zero(result, 0.0)) if node.type.kind == "float" else result

    def argsort(self, rows: Array) -> Array:
        """Keys that overlap form a group. Its order is in doubt unless all of them are exact."""
        rows = self.flushed(rows)
        order = _PLAIN.argsort(rows["low"])
        keys = np.take_along_axis(rows, order, -1)
        begins = np.ones(order.shape, bool)
        begins[..., 1:] = ~(
            np.maximum.accumulate(keys["high"], -1)[..., :-1] >= keys["low"][..., 1:]
        )
        group = np.cumsum(begins) - 1
        is_wide = (keys["low"] < keys["high"]).ravel()
        mingles = (np.bincount(group) > 1) & (np.bincount(group, is_wide) > 0)
        unknown = mingles[group].reshape(order.shape) | rows["unknown"].any(-1, keepdims=True)
        return intervals(order, order, unknown)

    def decided(self, value: Array) -> tuple[Array, Array]:
        return value["low"], np.asarray(value["unknown"] | _is_wide(value))

    def doubted(self, value: Array, where: Array) -> Array:
        return intervals(value["low"], value["high"], value["unknown"] | where)

    def flushed(self, value: Array) -> Array:
        return _perhaps_flushed(value) if self.flushes else value


def _any_zero(value: Array, zero: Any) -> Array:
    value["low"][value["low"] == 0] = -zero
    value["high"][value["high"] == 0] = zero
    return value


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
            is_sure = _is_sole_extreme(node, may_meet)
            candidates = [np.where(is_sure, node.op == "eq", each) for each in candidates]
        elif node.op == "mod":
            unknown = unknown | _is_wide(_hull([np.floor_divide(*each) for each in corners], False))
        elif node.op == "pow":
            unknown = unknown | ((a["low"] < 0) & _is_wide(b))
        elif node.op == "tan":
            low, high = (a[end].astype(np.float64) for end in ("low", "high"))
            unknown = unknown | (is_wide & ~((np.tan(low) <= np.tan(high)) & (high - low < 3)))
        elif node.op in _GAMMAS:
            is_near = a["high"] - a["low"] < np.finfo(node.type.name).eps ** 0.5
            unknown = unknown | (is_wide & ((a["low"] <= 0) | (~is_near & (a["low"] < 1.5))))
    return _hull(candidates, unknown)


def _is_sole_extreme(node: Node, may_meet: Array) -> Any:
    """In `e == amax(e)` some term must match, so one that has no rival does."""
    axes = sorted(node.axes)
    for term, total in (node.args, node.args[::-1]):
        is_its_own = total.op == REDUCE and total.args[0] is term and not total.value.into
        if is_its_own and total.value.combine in ("amax", "amin"):
            dims = tuple(k for k, axis in enumerate(axes) if axis in total.value.over)
            return may_meet & (may_meet.sum(dims, keepdims=True) == 1)
    return False


def _approximations(node: Node, corner: Sequence[Array], argument: Array) -> list[Array]:
    """The least and greatest result within a function's bound. Neither has the wrong sign."""
    dtype, info = node.type.name, np.finfo(node.type.name)
    exact = compute(node, [each.astype(np.float64) for each in corner])
    ulps = ULP_BOUNDS[node.op] + _REFERENCE_ULPS * (dtype == "float64")
    if node.op in _GAMMAS:
        size = np.abs(exact) + np.abs(compute(node, [np.abs(corner[0].astype(np.float64)) + 4]))
        error = np.where(np.isfinite(size), size * (2 * ulps * float(info.eps)), 0)
        return [np.asarray(exact + sign * error).astype(dtype) for sign in (-1, 1)]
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


def _summed(terms: Array, unknown: Array, *, is_nest: bool, flushes: bool) -> Array:
    """A nest adds in any order, and need not round a product before it adds it."""
    info = np.finfo(terms.dtype["low"])
    ends = [terms["low"], terms["high"]]
    sizes = np.maximum(np.abs(ends[0]), np.abs(ends[1]))
    size = np.sum(np.where(np.isfinite(sizes), sizes, 0), -1, np.longdouble)
    count = np.count_nonzero(sizes, axis=-1)
    roundings = (count + 1) * (count > 1) if is_nest else np.clip(count - 1, 0, _SUM_DEPTH)
    error = roundings * size * (info.eps / 2 + np.finfo(np.longdouble).eps)
    if is_nest:
        least = np.longdouble(info.tiny if flushes else info.smallest_subnormal)
        error = error + (count > 0) * terms.shape[-1] * least
        unknown = unknown | (np.isinf(sizes).any(-1) & (count > 1))
    low, high = (np.sum(end, -1, np.longdouble) for end in ends)
    ends = [(low - error).astype(info.dtype), (high + error).astype(info.dtype)]
    return _hull(ends, unknown | (size + error > info.max))


def _multiplied(terms: Array, unknown: Array) -> Array:
    """In any order, so nothing is known if some of the terms overflow or underflow."""
    info = np.finfo(terms.dtype["low"])
    low, high = (terms[end].astype(np.longdouble) for end in ("low", "high"))
    least, greatest = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high))
    error = terms.shape[-1] * np.longdouble(info.eps)
    near, far = least.prod(-1) * (1 - error), greatest.prod(-1) * (1 + error)
    sign = np.where(low < 0, -1, 1).prod(-1)
    overflows = np.fmax(greatest, 1).prod(-1) > info.max / 2
    underflows = np.where(greatest == 0, 1, np.fmin(least, 1)).prod(-1) < 2 * info.tiny
    unknown = unknown | overflows | underflows | ((low < 0) & (high > 0)).any(-1)
    return _hull([(sign * end).astype(info.dtype) for end in (near, far)], unknown)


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
