"""The random ops: their generator, their distributions, and that a seed fixes them."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.runtime.core.calls import available_isas

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
COUNT, SEED, LOW = 200_001, [7, -3], 2**32 - 1

tf = ow.Ops.create()
uniform, normal = tf.random.stateless_random_uniform, tf.random.stateless_random_normal
truncated, integers = tf.random.stateless_truncated_normal, tf.random.stateless_random_uniform_int


def philox(counter, key):
    a, b, c, d = counter
    for step in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        keys = (key[0] + step * 0x9E3779B9) & LOW, (key[1] + step * 0xBB67AE85) & LOW
        a, b, c, d = (
            second >> 32 ^ b ^ keys[0],
            second & LOW,
            first >> 32 ^ d ^ keys[1],
            first & LOW,
        )
    return [a, b, c, d]


def words(seed, count):
    mixed = philox(
        [part >> shift & LOW for part in seed for shift in (0, 32)], [0x3EC8F720, 0x2461E29]
    )
    return [word for i in range(count // 4) for word in philox([i, 0, *mixed[2:]], mixed[:2])]


@pytest.mark.parametrize(
    "vector",
    [
        "0 0 0 0  0 0  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_the_reference_gives_the_known_answers_of_random123(vector):
    numbers = [int(word, 16) for word in vector.split()]
    assert philox(numbers[:4], numbers[4:6]) == numbers[6:]


@pytest.mark.parametrize("seed", [[0, 0], [7, -3], [-1, 2**40], [2**32 - 1, 5]])
def test_every_op_draws_the_words_of_the_reference(seed, isa):
    drawn, seed = words(seed, 2400), np.int64(seed)
    assert (uniform([2400], seed).numpy() * 2**23).tolist() == [word % 2**23 for word in drawn]
    kept = tf.nn.dropout(np.ones(2400, np.float32), 0.25, seed).numpy() > 0
    assert kept.tolist() == [word >= 2**30 for word in drawn]
    for dtype, low, high in [(np.int32, -(2**31), 2**31 - 1), (np.int64, -(2**63), 2**62 + 1)]:
        bits = 2 * np.iinfo(dtype).bits
        rows = np.array(drawn, "<u4").reshape(-1, bits // 32)
        expected = [low + (int.from_bytes(row, "little") * (high - low) >> bits) for row in rows]
        assert integers([len(rows)], seed, dtype(low), dtype(high)).numpy().tolist() == expected


def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x / math.sqrt(2))


def assert_follows(draws, edges, cdf):
    """A chi-squared test, at five standard deviations of the statistic."""
    counts = np.histogram(draws, edges)[0]
    expected = np.diff([cdf(edge) for edge in edges]) * len(draws)
    assert counts.sum() == len(draws)
    assert ((counts - expected) ** 2 / expected).sum() < len(counts) + 5 * (2 * len(counts)) ** 0.5


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_is_uniform_and_below_one(dtype):
    draws = uniform([COUNT], SEED, dtype=dtype).numpy().astype(float)
    assert draws.max() < 1
    assert_follows(draws, np.linspace(0, 1, 129), lambda x: x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normals_are_normal(dtype):
    draws = normal([COUNT], SEED, dtype=dtype).numpy()
    assert_follows(draws, [-9, *np.linspace(-3.5, 3.5, 71), 9], normal_cdf)
    within = truncated([COUNT], SEED, dtype=dtype).numpy()
    assert_follows(within, np.linspace(-2, 2, 41), lambda x: normal_cdf(x) / math.erf(2**0.5))
    assert_array_equal(within[abs(draws) <= 2], draws[abs(draws) <= 2])
    redrawn = within[abs(draws) > 2]
    assert len(np.unique(redrawn)) > 0.99 * len(redrawn)


@pytest.mark.parametrize("draw", [normal, truncated])
@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_16_bit_normals_are_rounded_from_float32(draw, dtype):
    assert_array_equal(
        draw([999], SEED, dtype=dtype).numpy(), draw([999], SEED).numpy().astype(dtype)
    )


@pytest.mark.parametrize("draw", [uniform, normal, truncated])
def test_neighbours_and_nearby_seeds_are_unrelated(draw):
    series = [draw([COUNT], seed).numpy() for seed in ([1, 1], [1, 2], [2, 1])]
    series += [np.roll(series[0], lag) for lag in (1, 2, 4, 512)]
    assert_allclose(np.corrcoef(series), np.eye(len(series)), atol=5 / COUNT**0.5)


@pytest.mark.parametrize(
    ("dtype", "span"), [(np.int32, 3), (np.int32, 3 << 29), (np.int64, 3 << 61)]
)
def test_integers_are_unbiased_where_a_remainder_would_not_be(dtype, span):
    draws = integers([COUNT], SEED, dtype(-5), dtype(span - 5)).numpy() + 5
    assert_follows(draws // (span // 3), [0, 1, 2, 3], lambda x: x / 3)
    assert_follows(draws % 3, [0, 1, 2, 3], lambda x: x / 3)


@pytest.mark.parametrize("dtype", FLOATS)
def test_only_the_seed_and_the_position_matter(dtype, set_isa, set_num_threads):
    def draws(count):
        results = [draw([count], SEED, dtype=dtype) for draw in (uniform, normal, truncated)]
        results += [integers([count], SEED, 0, 9), tf.nn.dropout(np.ones(count, dtype), 0.3, SEED)]
        return [result.numpy() for result in results]

    expected = draws(50_001)
    for isa in available_isas():
        set_isa(isa)
        for threads, count in [(1, 50_001), (2, 40_000), (8, 50_001), (1, 515), (1, 0)]:
            set_num_threads(threads)
            for found, wanted in zip(draws(count), expected, strict=True):
                assert found.tobytes() == wanted[:count].tobytes()


def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask():
    with tf.scope.env.record():
        x = tf.constant(np.full(COUNT, 2.0))
        y = tf.nn.dropout(x, 0.2, SEED)
    assert set(y.numpy()) == {0, 2.5}
    assert abs(y.numpy().mean() - 2) < 5 / COUNT**0.5
    assert_array_equal(ow.gradients([y], [x])[0].numpy(), y.numpy() / 2)


def test_dropout_at_its_edges():
    x = np.float32([np.inf, np.nan, -0.0, 3] * 8)
    assert tf.nn.dropout(x, 0.0, SEED).numpy().tobytes() == x.tobytes()
    assert not tf.nn.dropout(x, 1 - 2**-24, SEED).numpy().any()
    for rate in (1.0, -0.1, math.nan):
        with pytest.raises(ow.OpwrightError, match="Dropout: requires 0 <= rate < 1"):
            tf.nn.dropout(x, rate, SEED)


def test_shapes_and_mistakes():
    assert normal(np.int32([]), SEED).shape == ()
    g = ow.Ops.create(ow.Graph())
    assert g.random.stateless_random_normal([2, 3], SEED).shape == (2, 3)
    assert g.random.stateless_random_normal(g.placeholder(np.int32, (2,)), SEED).shape == (
        None,
        None,
    )
    with pytest.raises(ow.OpwrightError, match=r"StatelessRandomUniform: .*shape.*-1"):
        uniform([2, -1], SEED)
    with pytest.raises(ow.OpwrightError, match=r"seed has shape \(3,\)"):
        uniform([2], [1, 2, 3])
    with pytest.raises(ow.OpwrightError, match="minval is 4 and maxval is 4"):
        integers([2], SEED, 4, 4)
