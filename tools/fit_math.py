"""Fits the vector math's polynomials and writes their headers."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped, unused-ignore]

mp.mp.dps = 80
Function = Callable[[Any], Any]
GRID_POINTS = 600
INCLUDE = Path(__file__).parents[1] / "runtime/native/include"


def remez(target: Function, scale: Function, low: Any, high: Any, degree: int) -> tuple[Any, Any]:
    """Returns the p that minimises max |p(x) - target(x)| / scale(x), and that maximum."""
    # Chebyshev nodes avoid the ends and the middle, where targets have removable singularities.
    angles = [mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    nodes = [(low + high) / 2 - (high - low) / 2 * mp.cos(angle) for angle in angles]
    grid = [(x, target(x), scale(x)) for x in nodes]
    chosen = [GRID_POINTS * (2 * i + 1) // (2 * degree + 4) for i in range(degree + 2)]
    while True:
        points = [grid[i] for i in chosen]
        rows = [
            [x**k for k in range(degree + 1)] + [(-1) ** i * size]
            for i, (x, _, size) in enumerate(points)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in points])
        errors = [(mp.polyval(coefficients[::-1], x) - y) / size for x, y, size in grid]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return coefficients, worst
        runs = groupby(range(GRID_POINTS), key=lambda i: errors[i] > 0)
        chosen = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(chosen) > degree + 2:
            chosen.pop(0 if abs(errors[chosen[0]]) < abs(errors[chosen[-1]]) else -1)


class Fit(NamedTuple):
    """One polynomial P, with `scale` the change in P that changes the final result by 100%."""

    name: str
    identity: str
    target: Function
    scale: Function
    interval: tuple[Any, Any]
    degrees: dict[str, int]


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


# Intervals are a little wide because the argument reductions round.
EXP_RANGE = mp.mpf("0.3467")
TRIG_RANGE = mp.mpf("0.79")
ATANH_RANGE = mp.mpf("0.1716")
STEP_RANGE = mp.mpf("0.5001")
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)


def erfc_slope(u: Any) -> Any:
    x = 2 * (1 + u) / (1 - u)
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x


def erfc_scale(u: Any) -> Any:
    return erfc_slope(u) + (1 - u) / (2 * (1 + u))


def stirling_rest(r: Any) -> Any:
    x = 1 / r
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) / r


# fmt: off
FITS = (
    Fit("exp", "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r, lambda r: mp.exp(r) / abs(r),
        (-EXP_RANGE, EXP_RANGE), {"f32": 4, "f64": 10}),
    Fit("expm1", "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2, lambda r: abs(mp.expm1(r)) / r**2,
        (-EXP_RANGE, EXP_RANGE), {"f32": 4, "f64": 10}),
    Fit("coth", "r coth(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (r * mp.coth(r) - 1) / r**2), lambda z: 1 / z,
        (0, EXP_RANGE**2 / 4), {"f32": 1, "f64": 4}),
    Fit("atanh", "2 atanh(s) = 2 s + s^3 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), lambda z: 2 / z,
        (0, ATANH_RANGE**2), {"f32": 2, "f64": 6}),
    Fit("atanh_wide", "2 atanh(s) = 2 s + s^3 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), lambda z: 2 / z,
        (0, mp.mpf(1) / 9), {"f32": 3, "f64": 9}),
    Fit("erf", "erf(x) = x + x P(x^2)",
        of_square(lambda x: mp.erf(x) / x - 1), of_square(lambda x: mp.erf(x) / x),
        (0, mp.mpf(1)), {"f32": 5, "f64": 11}),
    # The 1e-7 tightens the far end, where the result must round to exactly 1.
    Fit("erfc_root", "erf(1 + t) = 1 - P(t)^4",
        lambda t: mp.erfc(1 + t) ** 0.25, lambda t: (mp.erfc(1 + t) + 1e-7) ** -0.75 / 4,
        (0, mp.mpf(3)), {"f32": 7}),
    Fit("erfc_root", "erf(1 + t) = 1 - P(t)^8",
        lambda t: mp.erfc(1 + t) ** 0.125, lambda t: mp.erfc(1 + t) ** -0.875 / 8,
        (0, mp.mpf(5)), {"f64": 18}),
    Fit("sin", "sin(r) = r + r^3 P(r^2)",
        of_square(lambda r: (mp.sin(r) - r) / r**3), of_square(lambda r: mp.sin(r) / r**3),
        (0, TRIG_RANGE**2), {"f32": 2, "f64": 5}),
    Fit("cos", "cos(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (mp.cos(r) - 1) / r**2), of_square(lambda r: mp.cos(r) / r**2),
        (0, TRIG_RANGE**2), {"f32": 2, "f64": 6}),
    # pow works above its own precision: in float64 for float32, in pairs of float64 for float64.
    Fit("pow_log2", "log2((1 + s) / (1 - s)) = s P(s^2)",
        of_square(lambda s: 2 * mp.atanh(s) / s / mp.ln2), lambda z: 2 / mp.ln2,
        (0, ATANH_RANGE**2), {"f64": 4}),
    Fit("pow_exp2", "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r, lambda r: 2**r / abs(r),
        (-mp.mpf(0.5), mp.mpf(0.5)), {"f64": 5}),
    Fit("pow_atanh", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), lambda z: 2 / z**2,
        (0, ATANH_RANGE**2), {"f64": 6}),
)
SPECIAL_FITS = (
    Fit("erfc", "erfc(x) = exp(-x^2) / (1 + x P((x - 2) / (x + 2)))",
        erfc_slope, erfc_scale, (-1, mp.mpf(9) / 13), {"f32": 9}),
    Fit("erfc", "erfc(x) = exp(-x^2) / (1 + x P((x - 2) / (x + 2)))",
        erfc_slope, erfc_scale, (-1, mp.mpf(26) / 30), {"f64": 25}),
    Fit("asin", "asin(s) = s + s^3 P(s^2)",
        of_square(lambda s: (mp.asin(s) - s) / s**3), of_square(lambda s: mp.asin(s) / s**3),
        (0, mp.mpf(1) / 4), {"f32": 4, "f64": 11}),
    Fit("atan", "atan(t) = t + t^3 P(t^2)",
        of_square(lambda t: (mp.atan(t) - t) / t**3), of_square(lambda t: mp.atan(t) / t**3),
        (0, mp.mpf(1)), {"f32": 7, "f64": 19}),
    Fit("sinpi", "sin(pi t) / pi = t + t^3 P(t^2)",
        of_square(lambda t: (mp.sinc(mp.pi * t) - 1) / t**2),
        of_square(lambda t: mp.sinc(mp.pi * t) / t**2),
        (0, mp.mpf(1) / 4), {"f32": 3, "f64": 7}),
    Fit("lgamma", "lgamma(x) = (x - 1) (x - 2) P(x - 7/4)",
        lambda u: mp.loggamma(u + 1.75) / ((u + 0.75) * (u - 0.25)), lambda u: 0.5,
        (-STEP_RANGE, STEP_RANGE), {"f32": 8, "f64": 19}),
    Fit("digamma", "digamma(x) = (x - root) P(x - 7/4)",
        lambda u: mp.digamma(u + 1.75) / (u + 1.75 - DIGAMMA_ROOT), lambda u: 0.7,
        (-STEP_RANGE, STEP_RANGE), {"f32": 9, "f64": 20}),
    Fit("stirling", "lgamma(1/r) = (1/r - 1/2) (log(1/r) - 1) + log(2 pi / e) / 2 + r P(r^2)",
        of_square(stirling_rest), of_square(lambda r: 8 / r),
        (0, mp.mpf(1) / 64), {"f32": 1, "f64": 4}),
    Fit("digamma_far", "digamma(1/r) = log(1/r) - r / 2 - r^2 P(r^2)",
        of_square(lambda r: (-mp.log(r) - r / 2 - mp.digamma(1 / r)) / r**2), lambda z: 2 / z,
        (0, mp.mpf(1) / 64), {"f32": 1, "f64": 5}),
)
# fmt: on

PREAMBLE = """\
/* Minimax polynomials of the vector math. Written by tools/fit_math.py: do not edit.
 * Errors are relative to the identity's value, before the coefficients are rounded. */
#ifndef {guard}
#define {guard}
"""


def definition(name: str, suffix: str, coefficients: Sequence[Any]) -> str:
    """Returns the C function that evaluates the polynomial at x.

    High terms are paired and summed in x^2, which halves the dependency chain. The low terms
    decide the rounding error, so they follow Horner's rule.
    """
    real, fma = {"f32": "float", "f64": "double"}[suffix], f"owm_fma_{suffix}"
    terms = [f"{float(c):.9e}f" if suffix == "f32" else f"{float(c):.17e}" for c in coefficients]
    lines = [f"{real} p = {terms.pop()};"]
    lines.append(f"p = {fma}(p, x, {terms.pop()});")
    while len(terms) > 2:
        lines.append(f"p = {fma}(p, x * x, {fma}({terms.pop()}, x, {terms.pop()}));")
    lines += [f"p = {fma}(p, x, {term});" for term in reversed(terms)]
    head = f"OWM_INLINE {real} owm_{name}_fit_{suffix}({real} x) {{"
    return "\n  ".join([head, *lines, "return p;"]) + "\n}"


def write_header(name: str, fits: Sequence[Fit]) -> None:
    parts = [PREAMBLE.format(guard=f"{name.upper()}_H")]
    for fit in fits:
        for suffix, degree in fit.degrees.items():
            low, high = fit.interval
            coefficients, error = remez(fit.target, fit.scale, low, high, degree)
            span = f"[{float(low):.4g}, {float(high):.4g}]"
            parts.append(
                f"/* {fit.identity}; P on {span}, error 2^{float(mp.log(error, 2)):.1f}. */"
            )
            parts.append(definition(fit.name, suffix, coefficients) + "\n")
    (INCLUDE / f"{name}.h").write_text("\n".join([*parts, "#endif\n"]))


if __name__ == "__main__":
    write_header("ow_math_fits", FITS)
    write_header("ow_math_special_fits", SPECIAL_FITS)
