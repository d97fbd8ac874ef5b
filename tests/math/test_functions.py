"""The functions without a built-in op, the operators on bits, and `uniform`, called from kernels."""

import math
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.ir.primitives import PRIMITIVES
from opwright.generator.ir.references import digamma, philox

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SMOOTH = ["exp2", "log2", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "erfc", "lgamma"]


@pytest.fixture(scope="module")
def ops():
    return ow.load(Path(__file__).with_name("function_ops.yaml"))


def reference(name, x, z):
    return PRIMITIVES[name].reference(*(x, z)[: PRIMITIVES[name].arity])


@pytest.mark.parametrize("name", [*SMOOTH, "digamma", "isinf"])
def test_a_function_equals_its_reference(ops, name):
    x = np.array([0, -0.0, 0.3, -0.7, 1, -3, -4.5, 9.25, 1e9, 1e308, np.inf, -np.inf, np.nan])
    got = getattr(ops.floats(x, x[::-1]), name).numpy()
    np.testing.assert_allclose(got, reference(name, x, x[::-1]), rtol=1e-14, atol=1e-15)


def test_the_reference_of_digamma_at_known_values():
    gamma, ln2 = np.euler_gamma, math.log(2)
    known = {1: -gamma, 0.5: -gamma - 2 * ln2, -0.5: 2 - gamma - 2 * ln2, 4: 11 / 6 - gamma}
    assert [digamma(x) for x in known] == pytest.approx(list(known.values()), abs=2e-15)


def slopes(ops, name, *arrays):
    tf = ow.Ops.create()
    inputs = [tf.variable(np.array(array, np.float64)) for array in arrays]
    with tf.scope.env.record():
        y = getattr(ops.floats(*inputs), name)
    return np.array([gradient.numpy() for gradient in ow.gradients(y, inputs)])


@pytest.mark.parametrize("name", SMOOTH)
def test_a_slope_equals_its_finite_difference(ops, name):
    point = np.array([[0.1, 0.45, 0.8], [-2, 0.3, 1]])
    steps = 1e-6 * np.eye(2)[..., None]
    rises = [reference(name, *point + step) - reference(name, *point - step) for step in steps]
    np.testing.assert_allclose(slopes(ops, name, *point), np.array(rises) / 2e-6, rtol=1e-7)


def test_slopes_that_are_conventions(ops):
    assert slopes(ops, "held", [3], [0]).tolist() == [[3], [0]]
    assert slopes(ops, "atan2", [0], [0]).tolist() == [[0], [0]]


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_bits_are_numpys_for_any_count(ops, dtype, isa):
    info = np.iinfo(dtype)
    ends = np.array([info.min, info.min + 1, info.max - 1, info.max], dtype)
    values = np.concatenate([np.arange(-70, 70).astype(dtype), ends])
    a, b = np.meshgrid(values, values)
    op = ops.bits(a, b)
    got = [each.numpy() for each in (op.both, op.either, op.one, op.left, op.right)]
    np.testing.assert_array_equal(got, [a & b, a | b, a ^ b, a << b, a >> b], strict=True)


def test_requires_may_use_them(ops):
    assert ops.blocks(np.float32(1), 8).numpy() == 3
    for width, condition in [(6, "width &"), (16, "lgamma")]:
        with pytest.raises(ow.InvalidArgumentError, match=condition):
            ops.blocks(np.float32(1), width)


def test_the_generator_gives_the_published_block_for_zeros():
    assert philox(0, 0).astype(np.uint64) == 0xE169C58D_6627E8D5


def test_uniform_follows_only_from_the_seed_and_the_positions(ops, isa, threads):
    for seed, m, n in [(0, 1, 1), (-1, 3, 37), (2**40 + 7, 200, 301)]:
        op = ops.noise(seed, m, n)
        line, grid = (philox(key, np.arange(n)) for key in (seed, philox(seed, np.c_[:m])))
        for got, words in [(op.line, line), (op.grid, grid), (op.wide, grid)]:
            np.testing.assert_array_equal(got.numpy(), words % 2**24 / 2**24)


def test_uniform_is_even_and_independent_across_seeds_and_axes(ops):
    draws = np.array([ops.noise(seed, 64, 64).wide.numpy() for seed in range(64)])
    assert 0 <= draws.min() < draws.max() < 1
    neighbours = [np.roll(draws, 1, axis) for axis in range(3)]
    # These would be equal if the seed and the positions were merely added, or combined by xor.
    mirrored = [np.swapaxes(draws, *pair) for pair in [(0, 1), (0, 2), (1, 2)]]
    for other in neighbours + mirrored:
        pairs = (draws[draws != other], other[draws != other])
        assert len(pairs[0]) > 0.98 * draws.size
        counts = np.histogram2d(*pairs, bins=16, range=[(0, 1)] * 2)[0]
        chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
        assert 150 < chi_squared < 400  # its mean is 255
