"""Specs that would load and mean something else, warnings, and suggestions that do no harm."""

import json

import pytest
from spec_helpers import ROOT, UPDATE, families, mistakes, spec

from opwright.generator.analysis import analyse
from opwright.generator.emit.c_spelling import comment
from opwright.generator.spec.files import read_specs
from opwright.generator.unused import unused
from opwright.packs.builtin import builtin_ops

ROWS = {"inputs": '{x: "T[m, n]", w: "T[m]", s: "T[]"}', "outputs": '{y: "T[m, n]"}'}
SLOPE = "{slope: {type: float, default: 2}}"


def marked(text, diagnostic):
    return text[diagnostic.span.start : diagnostic.span.end]


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"kernel": "y = x - mean(mean(x))"}, "mean(mean(x))"),
        ({"kernel": "y = x / amax(2 * abs(amin(x)) + 1)"}, "amax(2 * abs(amin(x)) + 1)"),
        ({"kernel": ["a, b = sum(x), x", "a += 1", "y = sum(b) + sum(a)"]}, "sum(a)"),
        ({"kernel": ["y = mean(x)", "y = sum(y)"]}, "sum(y)"),
        ({"kernel": ["if s > 0:", "  a = 1", "else:", "  a = w", "y = sum(a)"]}, "sum(a)"),
        ({"kernel": "y = f(f(x))", "functions": "{f(a): mean(a)}"}, "mean(a)"),
        ({"kernel": "y = x * sum(w)"}, "sum(w)"),
        ({"kernel": "y = x * amin(s)"}, "amin(s)"),
        ({"kernel": "y = x / sum(1)"}, "sum(1)"),
        ({"kernel": "y = x", "gradient": "{x: sum(sum(grad_y))}"}, "sum(sum(grad_y))"),
        ({"gradient": '{x: "Mul(x, mean(sum(grad_y)))"}'}, "mean(sum(grad_y))"),
    ],
)
def test_a_value_without_a_row_cannot_be_reduced(keys, place):
    text = spec(**ROWS, **keys)
    (found,) = mistakes(text)
    assert "reduces the last axis" in found.message
    assert "which this value lacks" in found.message
    assert marked(text, found) == place


@pytest.mark.parametrize(
    "keys",
    [
        {"kernel": "y = mean((x - mean(x)) ** 2)"},
        {"kernel": "y = sum(w if arange(n) > 0 else 0)"},
        {"kernel": ["a = 0", "if x > 0:", "  a = 1", "y = sum(a)"]},
        {"kernel": "y = cast(sum(x < 0), T)", "attrs": "{T: [float32, uint8]}"},
        {"kernel": "y = x + sum(s * x)", "variants": "{Plain: {bind: {s: 0}}}"},
        {"kernel": "y = mean(x)", "gradient": "{x: mean(grad_y) + 0 * sum(y)}"},
    ],
)
def test_a_value_that_is_written_with_a_row_can_be_reduced(keys):
    assert families(spec(**ROWS, **keys))


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        (spec(kernel=">\n  y = x  # first\n  y *= 2"), "# first\n  y *= 2", "needs '|'"),
        (spec(c="a(); // first\n  b();"), "// first\n  b();", "needs '|'"),
        (spec(kernel="y = f(x)", functions="{f(a): a, f(b): -b}"), "f(b)", "defined twice"),
        (spec(inputs="{x: {type: T, doc: See #3.}}"), "#", "text with ' #' needs quotes"),
        (spec(inputs="{x: {type: T, doc: `x` it.}}"), "`", "starts with '`' needs quotes"),
        (spec(summary="*Twice* x."), "*", "starts with '*' needs quotes"),
        (spec(summary="`x` doubled."), "`", "starts with '`' needs quotes"),
        (spec(summary="|x| doubled."), "x", "starts with '|' needs quotes"),
        (spec(summary="'x' doubled."), "d", "needs quotes around all of it"),
        (spec(summary="a\u2028b"), "\u2028", "U+2028 breaks the line"),
        (spec(inputs="{x:T}"), "x:T", "put a space after ':'"),
        (spec(kernel=r"y = '\ud800'"), r"y = '\ud800'", "half of a surrogate pair"),
        (spec(summary=r'"\U00110000"'), "0", "out of range"),
        (spec(summary=r'"\UFFFFFFFF"'), "F", "out of range"),
        (spec(summary=r'"C:\Users"'), "s", "use single quotes"),
        (spec(examples=r'{inputs: {x: "\ud83d"}}'), r'"\ud83d"', "half of a surrogate pair"),
        (spec(op="Shop>Twice", kernel="y = x"), "Shop>Twice", "only a binding"),
    ],
)
def test_text_that_would_be_misread(text, place, message):
    found = mistakes(text)[0]
    assert message in found.message
    assert marked(text, found) == place


def test_a_question_mark_inside_braces_is_text():
    (family,) = families(spec(inputs="{x: {doc: Why? Is a?b so ?, type: T}}"))
    assert family.ops[0].signature.inputs[0].doc == "Why? Is a?b so ?"


def test_no_text_ends_a_c_comment_or_makes_a_trigraph():
    inside = comment("*/*/ ???/ \\")[2:-2]
    assert not any(part in inside for part in ("*/", "/*", "??"))


def test_json_escapes_of_one_character_are_joined():
    (family,) = families(spec(summary=json.dumps("Sum \N{MATHEMATICAL ITALIC SMALL X}.")))
    assert family.ops[0].summary == "Sum \N{MATHEMATICAL ITALIC SMALL X}."


OTHER_MATH = """asinh atanh log10 exp10 erfcx cumsum trunc cbrt isqrt fmax nanmax sinc sort
    flip cot sqr logit softmax maximum minimum tanf log1m lg sig mix gamma acosh"""


@pytest.mark.parametrize("name", OTHER_MATH.split())
def test_another_function_is_not_a_typo(name):
    for keys in ({"kernel": f"y = {name}(x)"}, {"gradient": f"{{x: {name}(grad_y)}}"}):
        assert "did you mean" not in mistakes(spec(**keys))[0].message


@pytest.mark.parametrize(
    ("typed", "right"),
    [
        ("sigmod", "sigmoid"),
        ("sqtr", "sqrt"),
        ("tanhh", "tanh"),
        ("Exp_", "exp"),
        ("rsqr", "rsqrt"),
    ],
)
def test_a_typo_is_corrected(typed, right):
    text = spec(kernel=f"y = {typed}(x)")
    assert f"did you mean '{right}'?" in mistakes(text)[0].message


@pytest.mark.parametrize("name", ["float", "float8", "bfloat32", "int128", "uint"])
def test_another_dtype_is_not_a_typo(name):
    assert "did you mean" not in mistakes(spec(kernel=f"y = cast(x, {name})"))[0].message


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        (spec(kernel=["y = x", "if x < 0:", "  yy = 0"]), ["this value of 'yy' is never read"]),
        (spec(kernel=["y = x", "y = 2 * x"]), ["this value of 'y' is never read"]),
        (spec(kernel=["a = x", "y = a", "a += 1"]), ["this value of 'a' is never read"]),
        (spec(kernel=["a = 0", "if x < 0:", "  a = x", "y = a"]), []),
        (spec(kernel=["a = 2 * x", "y = x * x"], gradient="{x: a * grad_y}"), []),
        (spec(kernel=["a = 2", "y = f(x)"], functions="{f(b): a * b}"), []),
        (spec(kernel="y = x", functions="{f(b): b}"), ["the function 'f' is never called"]),
        (spec(kernel="y = x", inputs="{x: T, z: T}"), ["the input 'z' is never used"]),
        (spec(kernel="y = 0", gradient="{x: none}"), []),
        (
            spec(kernel="y = x", options=SLOPE, requires="slope > 0"),
            ["the option 'slope' is never used"],
        ),
        (spec(c="y[0] = x[0]; /* slope */", options=SLOPE), ["the option 'slope' is never used"]),
        (spec(c="y[0] = slope * x_size;", options=SLOPE), []),
        (spec(python="host:foo", options=SLOPE), []),
        (spec(UPDATE, variants="{A: {bind: {lr: 0}}, B: {form: sparse}}"), []),
    ],
)
def test_warnings(text, warned):
    assert [each.message for each in unused(families(text))] == warned


def test_a_warning_is_laid_out_as_an_error_is():
    (found,) = unused(families(spec(kernel=["a = x", "y = x"])))
    assert str(found) == "ops.yaml:7:3: warning: this value of 'a' is never read\n  a = x\n  ^"


def test_the_library_gives_no_warning():
    assert not list(map(str, unused(analyse(read_specs(ROOT / "opdefs"), builtin_ops))))
