"""Activations, softmaxes and norms against their textbook forms, and at the extremes."""

import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow

floats = pytest.mark.parametrize("dtype", ["float32", "float64"])
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


# The op, its options, its formula, and its value and slope far to the left.
ACTIVATIONS = [
    ("Relu", {}, lambda x: np.maximum(x, 0), 0, 0),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.maximum(x, x / 4), -inf, 0.25),
    ("Elu", {}, lambda x: np.where(x > 0, x, np.expm1(x)), -1, 0),
    (
        "Selu",
        {},
        lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)),
        -SELU_SCALE * SELU_ALPHA,
        0,
    ),
    ("Gelu", {}, lambda x: x / 2 * np.vectorize(math.erfc)(-x / 2**0.5), 0, 0),
    ("Gelu", {"approximate": True}, tanh_gelu, 0, 0),
    ("Silu", {}, lambda x: x / (1 + np.exp(-x)), 0, 0),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0)), 0, 0),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0), 0, 0),
]
activations = pytest.mark.parametrize(
    ("op_type", "options", "formula", "left_value", "left_slope"), ACTIVATIONS
)


def run(op_type, *arrays, seed=None, **options):
    """The op's first output, then its gradient for each input."""
    with ow.EagerSession() as env, env.record():
        tf = ow.Ops.create(env)
        inputs = [tf.constant(array) for array in arrays]
        y = ow.op_class(op_type).create(tf.scope, *inputs, **options).op.output(0)
        gradients = ow.gradients(
            y, [x for x in inputs if x.dtype.kind == "f"], output_gradients=seed
        )
        return [tensor.numpy() for tensor in (y, *gradients)]


def assert_close(actual, expected, ulps=16):
    tolerance = ulps * np.finfo(actual.dtype).eps
    assert_allclose(actual, expected, tolerance, tolerance)


def normal(dtype, *shape):
    return np.random.default_rng(shape).normal(0, 3, shape).astype(dtype)


def log_softmax(x):
    x = x.astype("float64")
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


@floats
@activations
def test_activations_and_their_slopes(
    op_type, options, formula, left_value, left_slope, dtype, isa
):
    x = np.linspace(-50, 50, 2000).astype(dtype)
    y, slope = run(op_type, x, **options)
    x, step = x.astype("float64"), 1e-5
    assert_close(y, formula(x))
    assert_allclose(slope, (formula(x + step) - formula(x - step)) / (2 * step), atol=2e-6)


@floats
@activations
def test_activations_far_from_zero(op_type, options, formula, left_value, left_slope, dtype, isa):
    huge = np.finfo(dtype).max / 2
    x = np.array([-inf, -huge, 100, huge, inf, nan], dtype)
    y, slope = run(op_type, x, seed=np.full(6, 4, dtype), **options)
    right = SELU_SCALE if op_type == "Selu" else 1
    assert_close(y, [left_value, max(left_value, -huge / 4), *(right * x[2:])])
    assert_close(slope[:5] / 4, [left_slope, left_slope, right, right, right])


@pytest.mark.parametrize(("op_type", "slope"), [("Relu", 0), ("LeakyRelu", 0.2), ("Elu", 1)])
def test_slopes_at_the_corner(op_type, slope):
    assert run(op_type, np.zeros(1))[1] == slope


@floats
@pytest.mark.parametrize("approximate", [False, True])
def test_the_negative_tail_of_gelu_dies_away_from_below(approximate, dtype, isa):
    x = np.linspace(-60, -5, 5000).astype(dtype)
    y, slope = run("Gelu", x, approximate=approximate)
    assert np.all((y <= 0) & (y > -2e-6) & (np.abs(slope) < 1e-5))
    assert not y[x < -30].any()


def test_mish_is_accurate_even_where_it_is_tiny(isa):
    x = np.linspace(-80, 30, 20_001, dtype="float32")
    exact = x * np.tanh(np.logaddexp(x.astype("float64"), 0))
    assert_allclose(run("Mish", x)[0], exact, 5 * np.finfo("float32").eps)


@floats
@pytest.mark.parametrize("offset", [0, 1000, -1000])
def test_softmaxes(offset, dtype, isa):
    x = normal(dtype, 2, 3, 700) + offset
    x[..., 5] = -inf
    expected = log_softmax(x - offset)
    for op_type, values in [("Softmax", np.exp(expected)), ("LogSoftmax", expected)]:
        y, gradient = run(op_type, x, seed=normal(dtype, *x.shape))
        assert_close(y, values)
        assert np.isfinite(gradient).all()


@pytest.mark.parametrize("row", [[0, nan], [0, inf], [-inf, -inf]])
def test_a_row_without_a_softmax_is_nan_and_spares_the_others(row):
    assert_array_equal(run("Softmax", np.array([row, [3.0, 3.0]]))[0], [[nan, nan], [0.5, 0.5]])


@floats
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_softmax_cross_entropies_with_masked_classes(index_dtype, dtype, isa):
    x, classes = normal(dtype, 3, 600), np.array([0, 599, 17], index_dtype)
    x[:, 1:9] = -inf
    one_hot, logs = np.eye(600, dtype=dtype)[classes], log_softmax(x)
    for prefix, labels in [("", one_hot), ("Sparse", classes)]:
        loss, *gradients = run(f"{prefix}SoftmaxCrossEntropyWithLogits", x, labels)
        assert_close(loss, -logs[range(3), classes])
        assert_close(gradients[0], np.exp(logs) - one_hot)
        assert np.isfinite(gradients).all()


def test_a_masked_true_class_costs_infinitely_much():
    x = np.array([[0, -inf]])
    for prefix, labels in [("", [[0.0, 1.0]]), ("Sparse", [1])]:
        loss, gradient, *_ = run(f"{prefix}SoftmaxCrossEntropyWithLogits", x, np.array(labels))
        assert (loss.tolist(), gradient.tolist()) == ([inf], [[1, -1]])


@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_label_must_name_a_class(label):
    with pytest.raises(ow.InvalidArgumentError, match=f"labels.*{label}"):
        run("SparseSoftmaxCrossEntropyWithLogits", np.zeros((2, 3)), np.array([0, label]))


@floats
def test_sigmoid_cross_entropy(dtype, isa):
    labels = np.array([1, 0, 1, 0, 0.25, 1, 1, 0], dtype)
    logits = np.array([inf, -inf, -inf, 1e30, 0, 30, -2, nan], dtype)
    loss, _, slope = run("SigmoidCrossEntropyWithLogits", labels, logits)
    expected = [0, 0, inf, 1e30, math.log(2), math.log1p(math.exp(-30)), math.log1p(math.e**2), nan]
    assert_allclose(loss, expected, 1e-6)
    assert_close(slope, [0, 0, -1, 1, 0.25, -math.exp(-30), -1 / (1 + math.exp(-2)), nan])


@floats
def test_layers(dtype, isa):
    x, (gain, bias) = normal(dtype, 2, 3, 700), normal(dtype, 2, 700)
    wide = x.astype("float64")
    standard = (wide - wide.mean(-1, keepdims=True)) / (wide.var(-1, keepdims=True) + 0.5) ** 0.5
    scaled = wide / ((wide**2).mean(-1, keepdims=True) + 0.5) ** 0.5
    assert_close(run("LayerNorm", x, gain, bias, epsilon=0.5)[0], standard * gain + bias)
    assert_close(run("RmsNorm", x, gain, epsilon=0.5)[0], scaled * gain)
    assert_array_equal(run("BiasAdd", x, bias)[0], x + bias)


def test_layer_norm_survives_a_large_offset():
    x, ones = np.array([[-1, 1] * 64], "float32"), np.ones(128, "float32")
    assert_close(run("LayerNorm", x + 10_000, ones, 0 * ones, epsilon=0.0)[0], x)


@pytest.mark.parametrize(("op_type", "vectors"), [("LayerNorm", 2), ("RmsNorm", 1)])
@pytest.mark.parametrize("factor", [2.0**-55, 2.0**55])
def test_the_gradient_of_a_norm_scales_inversely_with_its_input(op_type, vectors, factor):
    x, others = normal("float32", 2, 9), normal("float32", vectors, 9)
    plain, scaled = (run(op_type, x * k, *others, epsilon=0.0)[1] for k in (1, factor))
    assert_close(scaled * factor, plain)
