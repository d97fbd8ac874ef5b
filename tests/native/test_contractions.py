"""The runtime's contraction, against NumPy. Each operand ends with its last element, so the
sanitizers see any access beyond it."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opwright as ow

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def contract(isa):
    return ow.load(Path(__file__).with_name("contraction.yaml")).contract


class Problem:
    """An einsum whose operands lie in memory as they are spelled, with `gaps` between elements."""

    def __init__(self, formula, sizes, dtype, gaps=(0, 0, 0)):
        self.formula, self.sizes = formula, sizes
        self.spellings = formula.replace("->", ",").split(",")
        rng = np.random.default_rng(0)
        self.strides, self.flat = [], []
        for names, gap in zip(self.spellings, gaps, strict=True):
            strides, extent = {}, 1
            for name in reversed(names):
                strides[name] = extent + gap
                extent += strides[name] * max(sizes[name] - 1, 0)
            self.strides.append(strides)
            # Small whole numbers add up exactly, in any order.
            self.flat.append(rng.integers(-4, 5, extent).astype(dtype))

    def view(self, k, flat=None):
        flat, names = self.flat[k] if flat is None else flat, self.spellings[k]
        strides = [self.strides[k][name] * flat.itemsize for name in names]
        return as_strided(flat, [self.sizes[name] for name in names], strides)

    def run(self, contract, **options):
        names = sorted(set("".join(self.spellings)))
        axes = [[self.sizes[n], *(each.get(n, 0) for each in self.strides)] for n in names]
        return contract(*self.flat, np.array(axes, np.int64).reshape(-1, 4), **options).numpy()

    def check(self, contract):
        sums = np.einsum(self.formula, self.view(0), self.view(1))
        for accumulates in (False, True):
            expected = self.flat[2].copy()
            self.view(2, expected)[...] = sums + accumulates * self.view(2)
            found = self.run(contract, accumulates=accumulates)
            assert np.array_equal(found, expected), (self.formula, self.sizes, self.strides)


@DTYPES
def test_matrices_of_every_edge_and_transposition(contract, dtype):
    shapes = [(m, 23, 5) for m in range(18)] + [(7, n, 37) for n in range(83)]
    shapes += [(m, n, 9) for m in (1, 2, 3, 4) for n in (16, 17, 32, 39, 40, 75)]
    shapes += [(13, 19, k) for k in (0, 1, 2, 3, 128, 129, 256, 257, 601, 4096, 4200, 9000)]
    shapes += [(97, 9, 6), (250, 33, 4), (200, 3, 70), (1, 1, 5000), (101, 66, 4200)]
    for (m, n, k), a, b in product(shapes, ("mk", "km"), ("kn", "nk")):
        Problem(f"{a},{b}->mn", {"m": m, "n": n, "k": k}, dtype).check(contract)


@DTYPES
def test_any_axes_in_any_order_and_with_gaps(contract, dtype):
    rng = np.random.default_rng(1)
    for _ in range(300):
        names = list("abcdefg"[: rng.integers(8)])
        sizes = {name: int(rng.choice([1, 2, 3, 5, 8, 9, 18, 35])) for name in names}
        while np.prod(list(sizes.values())) > 50_000:
            sizes[rng.choice(names)] = 2
        holders = {name: rng.choice(["01", "02", "12", "012", "01", "0", "1"]) for name in names}
        a, b, result = (
            "".join(rng.permutation([n for n in names if k in holders[n]])) for k in "012"
        )
        Problem(f"{a},{b}->{result}", sizes, dtype, rng.choice([0, 0, 1], 3)).check(contract)


def test_operands_and_an_accumulated_result_may_overlap_themselves(contract):
    x, w = np.arange(44, dtype=np.float32), np.float32([1, -2, 3, 5, 7])
    valid = contract(x, w, np.zeros(40, np.float32), np.array([[40, 1, 0, 1], [5, 1, 1, 0]]))
    assert np.array_equal(valid.numpy(), np.correlate(x, w))
    axes = np.array([[44, 1, 0, 1], [5, 0, 1, 1]])
    full = contract(x, w, np.zeros(48, np.float32), axes, accumulates=True)
    assert np.array_equal(full.numpy(), np.convolve(x, w))


def test_a_negative_size_is_an_empty_axis(contract):
    ones = np.ones(3, np.float32)
    assert not contract(ones, ones, ones, np.array([[3, 1, 0, 1], [-2, 1, 1, 0]])).numpy().any()
    assert contract(ones, ones, ones, np.array([[-3, 1, 0, 1], [-2, 1, 1, 0]])).numpy().all()


@DTYPES
@pytest.mark.parametrize("masked", [0, 1])
def test_what_a_mask_leaves_out_changes_no_bit(contract, dtype, masked):
    option = {("is_a_masked", "is_b_masked")[masked]: True}
    formulas = ["mk,kn->mn", "mk,nk->mn", "km,kn->nm"]
    for formula, (m, n) in product(
        formulas, [(1, 1), (2, 3), (2, 40), (13, 21), (9, 47), (7, 64), (40, 3)]
    ):
        problem = Problem(formula, {"m": m, "n": n, "k": 77}, dtype)
        problem.flat[:2] = [each / dtype(7) for each in problem.flat[:2]]
        marked, other = (
            np.moveaxis(problem.view(k), problem.spellings[k].index("k"), 0)
            for k in (masked, 1 - masked)
        )
        marked[::4] = -0.0
        expected = problem.run(contract, **option)
        other[::4], other[::8] = np.inf, np.nan
        assert np.array_equal(problem.run(contract, **option), expected)
        assert np.isnan(problem.run(contract)).all()
        marked[::4] = 0.0
        assert np.isnan(problem.run(contract, **option)).all()


@DTYPES
@pytest.mark.parametrize("terms", [(1, 5), (3, 64), (70, 70)])
def test_a_repeated_sum_has_the_same_bits_in_any_tile_and_layout(contract, dtype, terms):
    rng = np.random.default_rng(2)
    a, b = rng.standard_normal((2, 40, *terms)).astype(dtype)
    formulas = ["mjk,njk->mn", "kjm,jkn->nm", "jmk,kjn->mn", "mkj,nkj->nm"]
    expected = None
    for formula, (m, n) in product(formulas, [(40, 40), (1, 1), (1, 40), (3, 2), (17, 1)]):
        problem = Problem(formula, dict(zip("mnjk", (m, n, *terms), strict=True)), dtype)
        problem.view(0)[...] = np.einsum(f"mjk->{problem.spellings[0]}", a[:m])
        problem.view(1)[...] = np.einsum(f"njk->{problem.spellings[1]}", b[:n])
        found = problem.view(2, problem.run(contract, is_repeated=True))
        found = np.einsum(f"{problem.spellings[2]}->mn", found)
        expected = found if expected is None else expected
        assert np.array_equal(found, expected[:m, :n])
    np.testing.assert_allclose(expected, np.einsum("mjk,njk->mn", a, b), atol=1e-3)


@pytest.mark.parametrize("n", [1, 16])
def test_a_long_sum_stays_accurate(contract, n):
    tenth, terms = np.full(16, 0.1, np.float32), 3_000_000
    axes = np.array([[n, 0, 1, 1], [terms, 0, 0, 0]])
    found = contract(tenth, tenth, np.zeros(n, np.float32), axes).numpy()
    np.testing.assert_allclose(found, terms * np.float64(tenth[0]) ** 2, rtol=5e-6)
