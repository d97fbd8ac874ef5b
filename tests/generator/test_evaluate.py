"""The NumPy evaluator of the IR, on graphs that are made by hand."""

import numpy as np
import pytest

from opwright.generator.ir import arrays
from opwright.generator.ir.dtypes import FLOAT64, INT64
from opwright.generator.ir.elementwise import apply
from opwright.generator.ir.evaluate import evaluate
from opwright.generator.ir.nodes import AFTER, BEFORE, LAST, Builder, Scan

RANDOM = np.random.default_rng(0)


def test_axes_are_aligned_by_name_and_a_dimension_of_one_repeats():
    b = Builder()
    x, y = b.read("x", FLOAT64, "km"), b.read("y", FLOAT64, ["...", "k"])
    product = arrays.reduce("sum", apply("mul", x, y), "k")
    inputs = {"x": RANDOM.random((3, 4)), "y": RANDOM.random((2, 1))}
    (got,) = evaluate([product], inputs, {"...": 2, "k": 3, "m": 4})
    np.testing.assert_allclose(got, inputs["y"].repeat(3, 1) @ inputs["x"])


@pytest.mark.parametrize(
    ("combine", "expected"),
    [("sum", [4, 0, 2]), ("prod", [3, 1, 2]), ("amax", [3, -np.inf, 2]), ("amin", [1, np.inf, 2])],
)
def test_terms_that_are_masked_or_sent_out_of_range_are_left_out(combine, expected):
    b = Builder()
    x, slot = b.read("x", FLOAT64, "n"), b.read("slot", INT64, "n")
    node = arrays.reduce(combine, x, "n", apply("eq", x, x), {"n": slot})
    inputs = {"x": [1, 2, 3, np.nan, 5, 6], "slot": [0, 2, 0, 1, -1, 6]}
    assert evaluate([node], inputs, {"n": 6})[0][:3].tolist() == expected


def test_subscripts_replace_their_axes_at_once_and_survive_an_empty_source():
    b = Builder()
    swapped = arrays.subscript(b.read("x", FLOAT64, "mn"), {"m": b.arange("n"), "n": b.arange("m")})
    x = RANDOM.random((3, 3))
    assert (evaluate([swapped], {"x": x}, {"m": 3, "n": 3})[0] == x.T).all()
    picked = arrays.subscript(b.read("x", FLOAT64, "mn"), {"m": b.const(0)})
    assert evaluate([picked], {"x": x[:0]}, {"m": 0, "n": 3})[0].shape == (3,)


def test_a_sort_is_stable_with_nan_last():
    b = Builder()
    x = b.read("x", FLOAT64, "n")
    roots = [arrays.argsort(x, "n"), arrays.argsort(x, "n", "k")]
    whole, top = evaluate(roots, {"x": [np.nan, 0.0, 2, -0.0]}, {"n": 4, "k": 2})
    assert (whole.tolist(), top.tolist()) == ([1, 3, 2, 0], [1, 3])


@pytest.mark.parametrize(("steps", "inner_steps"), [(4, 3), (1, 1), (0, 3), (4, 0)])
def test_a_reversed_scan_holds_another(steps, inner_steps):
    b = Builder()
    x = b.read("x", FLOAT64, "st")
    h, g = arrays.carry(b, FLOAT64, "t"), arrays.carry(b, FLOAT64, "st")
    step = apply("add", apply("mul", g, b.const(0.5)), x)
    inner = arrays.scan(Scan("s", False, (g,)), [h], [step])
    outer = arrays.scan(Scan("t", True, (h,)), [b.const(1)], [arrays.state(LAST, inner, 0)])
    values = RANDOM.random((inner_steps, steps))
    state, before, after = 1, np.zeros(steps), np.zeros(steps)
    for t in reversed(range(steps)):
        before[t] = state
        for s in range(inner_steps):
            state = state * 0.5 + values[s, t]
        after[t] = state
    roots = [arrays.state(when, outer, 0) for when in (BEFORE, AFTER, LAST)]
    got = evaluate(roots, {"x": values}, {"s": inner_steps, "t": steps})
    assert [each.tolist() for each in got] == [before.tolist(), after.tolist(), state]
