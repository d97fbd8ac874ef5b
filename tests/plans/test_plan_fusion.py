"""Fused groups give the bits of their members run one by one."""

import ml_dtypes
import numpy as np
import pytest
from plan_helpers import explained, normal, planned_as_eager, steps

import opwright as ow


def chain(tf, x, y):
    return [tf.math.sqrt(tf.math.abs(tf.math.tanh(x * y + 0.3) * 1.7 - y)) / (y * y + 1)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        [(2,), (2,)],
        [(100_003,), (100_003,)],
        [(300, 70), (70,)],
        [(3000, 3), (3,)],
        [(70, 300), (70, 1)],
        [(9, 1, 40), (7, 1)],
        [(5000,), ()],
    ],
)
def test_a_chain_is_one_step(dtype, shapes):
    arrays = [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    assert "Mul+AddV2+Tanh+Mul+Sub+Abs+Sqrt" in planned_as_eager(chain, *arrays)[-1]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_results_may_be_fetched_shared_or_unused(dtype, mine):
    def build(tf, x):
        parts = mine.scaled_split(scaled := x * 0.1, np.dtype(dtype).type(3))
        return [scaled, tf.math.exp(parts.above) * scaled, tf.sum(parts.above, 0)]

    fused = planned_as_eager(build, normal(5000, dtype=dtype))
    assert fused == ["Mul+ScaledSplit+Exp+Mul", "Sum"]


def test_dtypes_may_change_within_a_group():
    def build(tf, x):
        wide = tf.dtypes.cast(tf.dtypes.cast(x * 50, "int8"), "float64")
        return [tf.select(tf.math.less(x, 0), wide, -wide * wide)]

    assert len(planned_as_eager(build, normal(33, 101))) == 1


def test_a_group_ends_where_its_result_is_reduced_or_reshaped():
    def build(tf, x):
        y = tf.math.exp(-x)
        return [-(y / tf.sum(y, 0)), -tf.reshape(y, [-1, 1]) + y]

    assert planned_as_eager(build, normal(50))[:2] == ["Neg+Exp", "Sum"]


def test_a_long_chain_with_many_operands_is_cut_into_groups():
    def build(tf, x):
        for number in range(100):
            x = x * (1 + number / 1000) if number < 50 else -x
        return [x]

    assert 4 < len(planned_as_eager(build, normal(999))) < 10


def test_backward_kernels_fuse_with_the_forward_ones(tf, session):
    x = tf.placeholder("float32", [None])
    (grad,) = ow.gradients(tf.math.tanh(tf.math.exp(x) * x), [x])
    values = normal(2000)
    assert len(steps(session, grad, {x: values})) == 1
    expected = (1 + values) * np.exp(values) * (1 - np.tanh(np.exp(values) * values) ** 2)
    np.testing.assert_allclose(session.run(grad, {x: values}), expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "step_count"), [("float32", 1), ("float16", 2)])
def test_a_sum_of_several_joins_a_group_unless_it_would_round(dtype, step_count):
    def build(tf, x):
        return [tf.math.add_n([x * 0.1, tf.math.exp(x), x])]

    assert len(planned_as_eager(build, normal(999, dtype=dtype))) == step_count


def test_intermediates_take_no_memory(tf, session):
    x = tf.placeholder("float32")
    assert "arena: 0 bytes" in explained(session, chain(tf, x, x), {x: normal(4096)})


def test_a_group_reads_a_variable_before_a_later_update(tf, session):
    w = tf.variable(np.ones(100, "float32"))
    before = w * 2 + 1
    step = w.assign_add(np.ones(100, "float32"))
    assert set(session.run(before + w, targets=step)) == {5}


def test_a_members_error_names_its_node(tf, session, mine):
    x, scale, n = tf.placeholder("float32"), tf.placeholder("float32"), tf.placeholder("int32")
    y = -mine.scaled_split(-x, scale).above
    assert steps(session, y, {x: [1, -2], scale: 2}) == ["Neg+ScaledSplit+Neg"]
    with pytest.raises(ow.InvalidArgumentError, match=r"scale is -2.*node 'ScaledSplit'"):
        session.run(y, {x: [1, -2], scale: -2})
    with pytest.raises(ow.InvalidArgumentError, match=r"zero.*node 'FloorDiv'"):
        session.run(tf.math.floor_div(n + 1, n - 1) + 1, {n: [3, 1]})


def test_backward_kernels_that_share_their_operands_stay_in_one_group(tf, session):
    x, y, seed = (tf.placeholder("float32", [999]) for _ in range(3))
    z = x
    for _ in range(20):
        z = z * y
    grad = ow.gradients(z, x, output_gradients=seed)
    assert steps(session, grad, {y: normal(999), seed: normal(999)}) == ["+".join(["MulGrad"] * 20)]
