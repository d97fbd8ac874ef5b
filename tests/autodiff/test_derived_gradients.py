"""Backward kernels that the generator derives, against slopes worked out on paper."""

import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow


def random(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("safe_sqrt", [-4, 0, 9], [0, 0, 1 / 6]),
        ("square", [0, -3], [0, -6]),
        ("mish", [100, 1000, -1000], [1, 1, 0]),
        ("magnitude", [-2, 0, 2], [-1, 0, 1]),
        ("floored", [-1, 0, 0.1, 2], [0, 0, 0, 0.5]),
        ("nested", [-4, 0, 0.25, 1, 9], [-0.25, 0, 1, 0.5, 1 / 12]),
        ("root_sum", [[-4, 0, 9], [-1, -1, -1]], [[0, 0, 1 / 6], [0, 0, 0]]),
        ("normalize", [[0, 0], [3, 4]], [[0, 0], [0.032, -0.024]]),
        ("positive_share", [[-1, -2], [5, -1]], [[0, 0], [0.5 - 5 / 16, -5 / 16]]),
        ("row_max", [[1, 3, 3, 3], [4, 0, 0, 0]], [[0, 1 / 3, 1 / 3, 1 / 3], [1, 0, 0, 0]]),
    ],
)
def test_kinks_and_untaken_branches(mode, name, x, expected):
    assert_close(mode.slopes(getattr(mode.pack, name), x)[0], expected)


def test_mish_saturates_in_float32(mode):
    assert_close(mode.slopes(mode.pack.mish, 100, dtype=np.float32)[0], 1)


def test_ties_share_equally(mode):
    assert_close(mode.slopes(mode.pack.larger, [1, 2, 3], [2, 2, 2]), [[0, 0.5, 1], [1, 0.5, 0]])


def test_powers_of_zero_and_to_zero(mode):
    slopes = mode.slopes(mode.pack.power, [0, 0, 2], [2, 0, 3])
    assert_close(slopes, [[0, 0, 12], [0, 0, 8 * np.log(2)]])


def test_a_rounded_output_still_finds_its_maximum(mode):
    (slope,) = mode.slopes(mode.pack.half_row_max, [0, 1], dtype=np.float16)
    assert_close(slope, [0, np.e], rtol=1e-3)


@pytest.mark.parametrize(
    "shapes",
    [[(2, 3), (3,)], [(2, 1), (1, 3)], [(), (2, 3)], [(4, 2, 3), (2, 1)], [(0, 3), (1, 3)]],
    ids=str,
)
def test_broadcast_axes_are_summed(mode, shapes):
    a, b = (random(*shape) for shape in shapes)
    seed = random(*np.broadcast_shapes(*shapes)) - 1
    slopes = mode.slopes(mode.pack.times, a, b, seed=seed)
    for slope, own, other in zip(slopes, (a, b), (b, a), strict=True):
        units = np.eye(own.size).reshape(own.size, *own.shape)
        assert_close(slope, np.reshape([(unit * other * seed).sum() for unit in units], own.shape))


def test_row_column_and_scalar_inputs(mode):
    x, gain, shift, scale, seed = random(1, 3, 4), random(4), random(2, 1), 1.5, random(2, 3, 4)
    slopes = mode.slopes(mode.pack.affine, x, gain, shift, scale, seed=seed)
    assert_close(slopes[0], (seed * gain * scale).sum(0, keepdims=True))
    assert_close(slopes[1], (seed * x * scale).sum((0, 1)))
    assert_close(slopes[2], 2 * shift * scale * seed.sum((1, 2))[:, None])
    assert_close(slopes[3], (seed * (x * gain + shift[..., None] ** 2)).sum())


def test_outer_product_shapes(mode):
    a, b, seed = random(3), random(2, 4), random(2, 3, 4)
    slopes = mode.slopes(mode.pack.outer, a, b, seed=seed)
    assert_close(slopes[0], np.einsum("bmn,bn->m", seed, b))
    assert_close(slopes[1], np.einsum("bmn,m->bn", seed, a))
    slopes = mode.slopes(mode.pack.outer_sum, a, b, seed=seed)
    assert_close(slopes[0], seed.sum((0, 2)))
    assert_close(slopes[1], seed.sum(1))


def test_a_gradient_that_passes_through_sums_the_axis_that_its_input_lacks(mode):
    seed = random(2, 2, 3)
    assert_close(mode.slopes(mode.pack.shift_rows, seed, random(2, 3), seed=seed)[1], seed.sum(1))


def test_an_only_input_may_repeat_along_an_axis_from_an_attribute(mode):
    assert_close(mode.slopes(lambda step: mode.pack.ramp(step, 4), [[1], [2]])[0], [[6], [6]])


def test_several_outputs_add_up(mode):
    x = mode.input([4, 9])
    both = mode.pack.both(x, np.float64)
    slope = ow.gradients([both.twice, both.root], x, output_gradients=[None, [4, 12]])
    assert_close(mode.run(slope), [3, 4])


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_an_unused_output_leaks_no_nan(mode, dtype):
    assert_close(mode.slopes(lambda x: mode.pack.both(x, dtype).twice, [-1, 0])[0], [2, 2])


def test_a_float32_scalar_beside_16_bit_tensors_may_be_any_operand(mode):
    x, by = mode.input([3], np.float16), mode.tf.constant(np.float32(0.25)) * 2
    for_x, for_by = mode.run(ow.gradients(mode.pack.scaled(x, by), [x, by]))
    assert (for_x.tolist(), for_by.tolist(), for_by.dtype) == ([0.5], 3, np.float32)
    assert mode.run(ow.gradients(mode.pack.scaled_by_ops(x, by), x)).tolist() == [0.5]


def test_a_python_number_keeps_its_precision_beside_16_bit_tensors(mode):
    seed = np.float16([2.0**-10])
    (slope,) = mode.slopes(lambda x: mode.pack.scaled(x, 2.0**20), [0], seed=seed, dtype=np.float16)
    assert slope.dtype == np.float16
    assert_close(slope, [1024])
    (slope,) = mode.slopes(lambda x: mode.pack.scaled_by_ops(x, 0.5), [1], dtype=np.float16)
    assert_close(slope, [0.5])


@pytest.mark.parametrize(
    ("own", "other", "sums"),
    [
        ((2, 3), (2, 3), []),
        ((2, 3), None, ["SumLike"]),
        ((None, 3), (3,), []),
        ((None, None), (), []),
        ((None, 3), (1, 3), []),
        ((None, 3), (None, 3), ["SumLike"]),
        ((3,), (None, 3), ["Sum"]),
        ((2, 1), (2, None), ["Sum"]),
    ],
)
def test_only_what_may_have_been_broadcast_is_summed(graph, own, other, sums):
    a, b = (graph.tf.placeholder(np.float64, shape) for shape in (own, other))
    ow.gradients(a + b, a)  # whose gradient only passes through, so that no kernel sums it
    assert [name for name in graph.gradient_types() if name.startswith("Sum")] == sums


@pytest.mark.parametrize("name", ["sqrt", "log", "rsqrt", "reciprocal"])
def test_the_op_that_select_does_not_choose_leaks_no_nan(name):
    tf = ow.Ops.create(ow.EagerSession())
    x, w = tf.variable([-1.0, 0.0, 1.0]), tf.variable(2.0)
    with tf.scope.env.record():
        y = tf.select([False, False, True], w * getattr(tf.math, name)(x), x)
    of_x, of_w = (each.numpy() for each in ow.gradients(y, [x, w]))
    slope = {"sqrt": 1, "log": 2, "rsqrt": -1, "reciprocal": -2}[name]
    assert of_x.tolist() == [1, 1, slope] and of_w == (name != "log")
