"""Digests, `diff`, warnings and reference pages know loops, subscripts, `dims` and defaults."""

import pytest
from spec_helpers import families, rendered, spec

from opwright.generator.compatibility import compare
from opwright.generator.emit.reference import reference_pages
from opwright.generator.emit.render import render
from opwright.generator.identity import math_of
from opwright.generator.unused import unused

SCAN = """\
op: Foo
summary: S.
attrs: {T: float}
inputs: {x: "T[t, d]", ids: "int64[k]", b: {type: "T[d]", default: 0}}
dims: {e: 2 * d}
outputs: {y: "T[t, e]"}
kernel: |
  h, g = 0, 1
  for i in arange(t):
      h, g = g + x, h + b
      z = h
  y = sum(z[{t: ids}], k, d, where=ids > 0, into={e: arange(d)})
examples: [{inputs: {x: [[1]], ids: [0]}, outputs: {y: [[0, 0]]}}]
"""
CHANGES = [
    ("in arange(t)", "in reversed(arange(t))", "the math changed"),
    ("g + x, h + b", "h + x, g + b", "the math changed"),
    ("{t: ids}", "{t: ids + 1}", "the math changed"),
    ("ids > 0", "ids > 1", "the math changed"),
    ("{e: arange(d)}", "{e: 2 * arange(d)}", "the math changed"),
    ("{e: 2 * d}", "{e: 3 * d}", "the size of 'e' was 2 * d, and is 3 * d"),
    ("{e: 2 * d}", "{e: 2 * d, k: t}", "now requires k == t"),
    ("default: 0", "default: 1", "the default of 'b' was 0.0, and is 1.0"),
]


@pytest.mark.parametrize(("old", "new", "text"), CHANGES)
def test_a_change_of_meaning_breaks_and_has_another_digest(old, new, text):
    before, after = families(SCAN), families(SCAN.replace(old, new))
    (change,) = compare(before, after)
    assert change.breaks and change.text.startswith(text)
    assert math_of(before[0].ops[0]) != math_of(after[0].ops[0])


def test_other_names_for_axes_and_states_change_nothing():
    renamed = SCAN.replace("h, g", "p, g").replace("h + b", "p + b").replace("= h\n", "= p\n")
    renamed = renamed.replace("[k]", "[a]").replace(" k, d", " d, a").replace("{e:", "{f:")
    assert compare(families(SCAN), families(renamed.replace("t, e]", "t, f]"))) == []


def test_the_order_of_dims_changes_nothing():
    code = "y = x * sum(arange(a), a) + sum(arange(b), b)"
    orders = ("{a: 2, b: 3}", "{b: 3, a: 2}")
    assert compare(*(families(spec(kernel=code, dims=dims)) for dims in orders)) == []


def test_an_optional_input_may_be_added():
    new = spec(inputs="{x: T, b: {type: T, default: 0}}", kernel="y = x + b", gradient="{x: none}")
    (change,) = compare(families(spec(kernel="y = x", gradient="{x: none}")), families(new))
    assert (change.breaks, change.text) == (False, "the optional input 'b' was added")


@pytest.mark.parametrize(
    ("old", "new", "warnings"),
    [
        ("", "", []),
        ("z = h", "z, spare = h, g", ["this value of 'spare' is never read"]),
        ("      z = h", "      z = 0\n      z = h", ["this value of 'z' is never read"]),
        ("2 * d}", "2 * d, spare: 2}", ["the axis 'spare' is never used"]),
        ("dims: {e: 2 * d}", "dims: {e: n}\noptions: {n: {type: int, default: 2}}", []),
    ],
)
def test_warnings(old, new, warnings):
    assert [each.message for each in unused(families(SCAN.replace(old, new)))] == warnings


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        (["y = x - max(x, t)"], "along the axis, use 'amax'"),
        (["y = x / min(arange(t) + 1, t)"], None),
        (["y = 0", "for i in arange(t):", "  y += x"], "its last value fills all of 't'"),
        (["y = 0", "for i in arange(t):", "  y += x", "y = x / y"], None),
    ],
)
def test_warnings_of_numpy_habits(code, warning):
    found = unused(families(spec(inputs='{x: "T[t]"}', kernel=code)))
    assert [warning in each.message for each in found] == ([True] if warning else [])


def test_the_reference_page_gives_sizes_and_defaults():
    page = render(reference_pages(families(SCAN))[1])
    for text in ("ops.foo(x, ids, b=None)", "`e = 2 * d`", "Default: 0.0.", "for i in arange(t):"):
        assert text in page


def test_the_docstring_gives_the_axes_that_the_formula_names():
    text = rendered(SCAN, "_ungrouped/_foo.py")
    assert "x: T[t, d]" in text and "e = 2 * d" in text
