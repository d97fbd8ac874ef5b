"""`Dim`, the integer expression that an entry of `dims` is."""

import pickle

import pytest

from opwright.generator.ir.dim import Dim, DimSyntaxError


@pytest.mark.parametrize(
    "text",
    [
        "(h + 2 * pad - k) // 2 + 1",
        "h - (k - pad)",
        "-h % k",
        "-h // k",
        "max(h, k, 9) - min(h, k)",
        "pad if k > 0 else h // 0",
        "1 + (h if h <= k else pad if k != 3 else 9)",
    ],
)
def test_a_dim_prints_and_computes_as_python_does(text):
    sizes = {"h": 7, "pad": 1, "k": 3}
    dim = Dim(text.replace(" ", "  "))
    assert str(dim) == text
    assert dim == Dim(text) == pickle.loads(pickle.dumps(dim)) != Dim("h")
    assert dim.evaluate(sizes) == eval(text, dict(sizes))
    assert dim.evaluate({**sizes, "k": None}) is None


def test_names_come_in_order_without_the_functions():
    assert Dim("max(b, a) + b").names == ("b", "a")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("1 + n / 2", 4),
        ("n + 1.5", 4),
        ("2 * True", 4),
        ("n ** 2", 0),
        ("1 + min(n)", 4),
        ("abs(n)", 0),
        ("1 if n else 2", 0),
        ("1 if 0 < n < 3 else 2", 0),
        ("1 if n is 3 else 2", 0),
        ("1 if n / 2 > 3 else 2", 5),
        (f"n + {2**63}", 4),
        (" + ".join("n" * 60), 0),
    ],
)
def test_anything_else_is_refused_with_its_place(text, column):
    with pytest.raises(DimSyntaxError) as caught:
        Dim(text)
    assert caught.value.node.col_offset == column


def test_a_step_beyond_int64_is_an_error_even_if_the_result_would_fit():
    with pytest.raises(OverflowError, match=r"n \* n"):
        Dim("n * n // n").evaluate({"n": 2**32})
