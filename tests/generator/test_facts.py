"""The facts that follow from a kernel's math, and those that a spec declares."""

import pytest
from spec_helpers import UPDATE, families, mistakes, spec

from opwright.generator.facts import facts_of
from opwright.generator.ir.facts import Facts

TOTAL = {"inputs": '{x: "T[m, n]", w: "T[m]", a: "T[]"}', "outputs": '{y: "T[]"}'}
MAP = {"inputs": "{x: T, a: T, b: T}"}
PYTHON = {"python": "numpy:copy", "inputs": '{x: "T[..., n]", ids: int64, xs: list(T)}'}


def facts(text):
    (family,) = families(text)
    return facts_of(family.ops[0], family.program)


@pytest.mark.parametrize(
    ("code", "sums", "averages"),
    [
        ("sum(x * x * w, m, n)", "mn", ""),
        ("a * mean(tanh(x), m, n) / 2", "", "mn"),
        ("sum(exp(x), m, n) / m", "n", "m"),
        ("sum(x / m, m, n) - mean(w, m)", "", "m"),
        ("mean(logsumexp(x, n), m) + a * a", "", "m"),
        ("sum(x, m, n, where=x > 0) + m", "m", ""),
        ("sum(w, m) if a > 0 else 0", "m", ""),
        ("sum(w, m) + a", "", ""),
        ("sum(w, m) + mean(w, m)", "", ""),
        ("sqrt(mean(w, m))", "", ""),
        ("mean(w, m, where=w > 0)", "", ""),
        ("mean((w - mean(w, m)) ** 2, m)", "", ""),
        ("sum(w, m) * sum(w, m)", "", ""),
        ("sum(w, m) / (m - 1)", "", ""),
        ("sum(w, m) / m / m", "", ""),
        ("sum(w * arange(m), m)", "", ""),
        ("sum(w * w[{m: 0}], m)", "", ""),
        ("sum(w, m) if sum(w, m) > 0 else 0", "", ""),
        ("amax(w, m)", "", ""),
        ("cast(cast(sum(w, m), int32), T)", "", ""),
    ],
)
def test_totals(code, sums, averages):
    found = facts(spec(**TOTAL, kernel=[f"y = {code}"]))
    assert (found.sums, found.averages) == (tuple(sums), tuple(averages))


@pytest.mark.parametrize(
    ("code", "groups"),
    [
        ("x - 2 * a + b / 3", ["xab"]),
        ("x * a * b", ["x", "a", "b"]),
        ("x * a + b", ["xb", "ab"]),
        ("x / a + b * b", ["x1"]),
        ("x if a > b else 0", ["x"]),
        ("x * x + abs(a) + max(b, 0)", []),
    ],
)
def test_linear_inputs(code, groups):
    assert facts(spec(**MAP, kernel=f"y = {code}")).linear == tuple(map(tuple, groups))


@pytest.mark.parametrize(
    ("text", "copies"),
    [
        (spec(kernel="y = x"), "x"),
        (spec(UPDATE, inputs="{w: ref T, g: T}", kernel="w = g"), "g"),
        (spec(kernel="y = -x"), None),
        (spec(kernel="y = x", inputs='{x: "T[m, n]"}', outputs='{y: "T[n, m]"}'), None),
        (spec(kernel="y = x", inputs='{x: "T[n]"}', requires="n > 2"), None),
    ],
)
def test_copies(text, copies):
    assert facts(text).copies == copies


def test_a_surrogate_may_see_a_part_as_the_whole():
    text = spec(**TOTAL, kernel="y = mean(w, m)", gradient="{w: {surrogate: grad_y}}")
    assert not any(facts(text))


def test_declared_facts():
    declared = "{apart: [..., ids], sums: n, linear: [[x, xs], ids], scatters: [x, ids]}"
    linear, scatters = (("x", "xs"), ("ids",)), ("x", "ids")
    expected = Facts(("...", "ids"), ("n",), linear=linear, scatters=scatters)
    assert facts(spec(**PYTHON, facts=declared)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spec(kernel="y = x", facts="{linear: x}"), "follow from its math"),
        (spec(facts="{linear: x}"), "for a 'c' or 'python' body"),
        (spec(**PYTHON, facts="{sum: n}"), "did you mean 'sums'?"),
        (spec(**PYTHON, facts="{apart: x}"), "unknown axis 'x'"),
        (spec(**PYTHON, facts="{linear: y}"), "unknown input 'y'"),
        (spec(**PYTHON, facts="{adds: x}"), "'adds' names one list"),
        (spec(**PYTHON, facts="{draws: xs}"), "'draws' names one input"),
        (spec(**PYTHON, facts="{counts: x}"), "'counts' names two inputs"),
        (spec(**PYTHON, facts="{copies: ids}"), "has one output, of its type"),
        (spec(**PYTHON, outputs="{y: T, z: T}", facts="{draws: x}"), "has one output"),
    ],
)
def test_mistakes(text, message):
    (found,) = mistakes(text)
    assert message in found.message
