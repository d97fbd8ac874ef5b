"""`Dim`, the symbolic size."""

import pickle
from operator import add, floordiv, mod, mul, sub
from random import Random

import pytest

from opwright.generator.ir.dim import Dim, DimSyntaxError, maximum, minimum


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


def test_a_number_is_no_expression():
    with pytest.raises(TypeError, match="made from text"):
        Dim(3)


def test_a_step_beyond_int64_is_an_error_even_if_the_result_would_fit():
    with pytest.raises(OverflowError, match=r"n \* n"):
        Dim("n * n // n").evaluate({"n": 2**32})


N, M = Dim("n"), Dim("m")


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (N + N, "2 * n"),
        ((N + 1) * (M - 1) + 1, "m * n + m - n"),
        (N + 3 - N, "3"),
        (4 * N // 2, "2 * n"),
        (16 * N // 32, "n // 2"),
        (16 * N // 5, "16 * n // 5"),
        ((N - 3) // 2 + 2, "(n + 1) // 2"),
        (6 * N * M // (3 * M), "2 * n"),
        ((N + 1) // (N + 1), "1"),
        ((4 * N + 3) % 2, "1"),
        (maximum(N + 1, 0), "n + 1"),
        (minimum(N, N + M), "n"),
        (maximum(maximum(N, M), N), "max(m, n)"),
        (Dim.unknown() + N, "?"),
    ],
)
def test_arithmetic_gives_a_normal_form(size, text):
    assert str(size) == text
    if text != "?":
        assert size == (int(text) if text.isdecimal() else Dim(text))
        assert hash(size) == hash(int(text) if text.isdecimal() else Dim(text))


def test_a_normal_form_has_the_value_of_what_was_computed():
    random = Random(0)
    functions = [add, sub, mul, floordiv, mod, maximum, minimum]
    for _ in range(300):
        sizes = {"n": random.randrange(9), "m": random.randrange(9)}
        pairs = [(N, sizes["n"]), (M, sizes["m"]), *((k, k) for k in (-2, 1, 2, 6))]
        for _ in range(6):
            function, (a, x), (b, y) = random.choice(functions), *random.choices(pairs, k=2)
            if y or function not in (floordiv, mod):
                pairs.append((function(a, b), function(x, y)))
        for size, value in pairs:
            assert (size.evaluate(sizes) if isinstance(size, Dim) else size) == value


def test_a_comparison_holds_only_if_it_does_for_all_sizes():
    assert N + 1 > N and N >= 0 and 2 * N >= N and -N <= 0
    assert not (N > 0 or N < M or N >= M or N - 1 >= 0 or N == M or N == 1)
    assert Dim.unknown() != Dim.unknown()


def test_substitution_keeps_the_other_names():
    assert (N * M + 1).substitute({"n": 2}) == 2 * M + 1
    assert (N // 2).substitute({"n": 4 * M}) == 2 * M
    assert Dim("1 if n > 0 else m").evaluate({"n": N, "m": 2}) is None
    assert Dim("1 if n > 0 else m").evaluate({"n": N + 1, "m": 2}) == 1


def test_a_formula_does_not_grow_without_bound():
    size = N + M + 1
    for _ in range(40):
        size = size * size // 3 + size
    assert not size.is_named
