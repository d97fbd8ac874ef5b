"""The built-in layers at the extremes, and the calls that they refuse."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.ops import math as math_ops
from opwright.ops import nn

floats = pytest.mark.parametrize("dtype", ["float32", "float64"])


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def run(function, *arrays, seed=None):
    """The first output, then its gradient for each float input."""
    with ow.EagerSession() as env, env.record():
        inputs = [ow.Ops.create(env).constant(array) for array in arrays]
        y = function(*inputs).op.output(0)
        tracked = [x for x in inputs if "float" in x.dtype.name]
        return [each.numpy() for each in (y, *ow.gradients(y, tracked, output_gradients=seed))]


def test_a_closed_gate_gives_zero():
    y, by_gate, by_up = run(nn.swi_glu, np.float32([-inf, -1e30, 1e30]), np.float32([2, 2, 2]))
    assert_array_equal([y, by_gate, by_up], np.float32([[0, 0, 2e30], [0, 0, 2], [0, 0, 1e30]]))


@floats
def test_cross_entropy_of_large_masked_and_ignored_scores(dtype):
    logits = np.array([[1e30, 1e30, -inf], [nan, inf, 0], [-inf] * 3, [0, -inf, -inf]], dtype)
    loss, gradient = run(nn.cross_entropy, logits, np.int64([1, -100, -100, 1]))
    assert_allclose(loss, [math.log(2), 0, 0, inf], 1e-6)
    assert_array_equal(gradient, [[0.5, -0.5, 0], [0, 0, 0], [0, 0, 0], [1, -1, 0]])


def test_an_ignored_label_is_compared_at_its_full_width():
    logits = np.zeros((1, 2), "float32")
    loss = nn.cross_entropy(logits, np.int32([1]), ignore_index=2**32 + 1)
    assert_allclose(loss.numpy(), [math.log(2)], 1e-6)
    assert nn.cross_entropy(logits, np.int64([2**32]), ignore_index=2**32).numpy() == [0]


@floats
def test_equal_large_scores_share_the_attention(dtype):
    query, key = np.array([[1e15]], dtype), np.array([[1e15], [1e15], [-1e15]], dtype)
    y, *_, by_value = run(nn.attention, query, key, np.array([[1], [3], [100]], dtype))
    assert (y.tolist(), by_value.tolist()) == ([[2]], [[0.5], [0.5], [0]])


@pytest.mark.parametrize("junk", [nan, inf])
@pytest.mark.parametrize("length", [0, 21])
def test_masked_keys_and_values_reach_nothing(length, junk):
    query, key, value = normal(33, 8), normal(40, 8), normal(40, 5)
    y, *gradients = run(nn.attention, query, key[:length], value[:length])
    key[length:], value[length:] = junk, junk
    masked, *masked_gradients = run(nn.attention, query, key, value, np.arange(40) < length)
    assert_allclose(masked, y, 1e-5, 1e-6, equal_nan=False)
    assert y.any() == bool(length)
    for got, wanted in zip(masked_gradients, gradients, strict=True):
        assert_allclose(got[: len(wanted)], wanted, 1e-5, 1e-6, equal_nan=False)
        assert not got[len(wanted) :].any()


def test_a_causal_query_does_not_see_a_later_nan():
    query, key, value = normal(3, 50, 8)
    attend = partial(nn.attention, causal=True)
    wanted = run(attend, query, key, value)
    key[30:], value[30:] = nan, nan
    for got, clean in zip(run(attend, query, key, value)[:2], wanted[:2], strict=True):
        assert_allclose(got[:30], clean[:30], 1e-5, 1e-6)
        assert np.isnan(got[30:]).all()


def test_an_offset_beyond_the_keys_shows_all_of_them_or_none():
    inputs = normal(3, 5, 4)
    every, none = (nn.attention(*inputs, causal=True, offset=k) for k in (2**63 - 1, -(2**63)))
    assert_array_equal(every.numpy(), nn.attention(*inputs).numpy())
    assert not none.numpy().any()


def test_rope_pairs_neighbours_after_a_reshape():
    x, angles = normal(2, 5, 6), normal(5, 3)
    y = nn.rope(x.reshape(2, 15, 2), np.cos(angles).reshape(15, 1), np.sin(angles).reshape(15, 1))
    wanted = (x.view("complex64") * np.exp(1j * angles)).astype("complex64").view("float32")
    assert_allclose(y.numpy().reshape(x.shape), wanted, 1e-5, 1e-6)


@pytest.mark.parametrize("cut", [0, 4, 9])
def test_a_scan_goes_on_from_its_last_state(cut):
    (u, dt), a, (b, c) = normal(2, 3, 9, 5), -abs(normal(5, 2)), normal(2, 3, 9, 2)

    def scan(steps, initial=None):
        return nn.selective_scan(
            u[:, steps], abs(dt[:, steps]), a, b[:, steps], c[:, steps], initial=initial
        )

    whole, first = scan(slice(None)), scan(slice(cut))
    second = scan(slice(cut, None), first.last)
    assert_array_equal(np.concatenate([first.y.numpy(), second.y.numpy()], 1), whole.y.numpy())
    assert_array_equal(second.last.numpy(), whole.last.numpy())


def test_max_pool_of_ties_nan_and_minus_infinity():
    x = np.float32([2, 2, 1, nan, -inf, -inf]).reshape(1, 6, 1)
    y, gradient = run(partial(nn.max_pool2d, size=1, size_w=2), x)
    assert_array_equal(y.ravel(), [2, nan, -inf])
    assert_array_equal(gradient.ravel(), [0.5, 0.5, 0, 0, 0.5, 0.5])


def test_an_empty_result_costs_nothing_however_long_its_other_axes_are():
    x = np.empty((2, 2**40, 0), "float32")
    assert nn.max_pool2d(x, 2).shape == (1, 2**39, 0)
    assert math_ops.sort(x).values.shape == math_ops.cumulative_sum(x).shape == x.shape


def test_a_vast_window_costs_only_what_it_covers():
    x = np.float32([1, 2, 3, 6]).reshape(2, 2, 1)
    options = {"size": 2**20, "padding": 2**19 - 1}
    assert nn.max_pool2d(x, **options).numpy().item() == 6
    assert nn.avg_pool2d(x, **options, count_include_pad=False).numpy().item() == 3
    assert nn.avg_pool2d(x, **options).numpy().item() == 12 / 2**40


@pytest.mark.parametrize(
    ("dtype", "centre", "width"),
    [("float32", 1e6, 1), ("float32", 0, 1e16), (ml_dtypes.bfloat16, 100, 1), ("float16", 0, 1e3)],
)
def test_batch_norm_of_a_large_mean_or_variance(dtype, centre, width):
    """In float16 the variance overflows as it is stored, which `y` and the gradient must not see."""
    x, seed = (normal(5000, 3) * width + centre).astype(dtype), normal(3, 5000).T.astype(dtype)
    y, by_x, *_ = run(nn.batch_norm, x, np.ones(3, dtype), np.zeros(3, dtype), seed=seed)
    x, seed = x.astype(float), seed.astype(float)
    scale = (x.var(0) + 1e-5) ** -0.5
    unit = (x - x.mean(0)) * scale
    error = 4 * float(ml_dtypes.finfo(dtype).eps)
    assert_allclose(y.astype(float), unit, error, error)
    wanted = seed - seed.mean(0) - unit * (seed * unit).mean(0)
    assert_allclose(by_x.astype(float) / scale, wanted, error, error)


@pytest.mark.parametrize("count", [1, 3, 1001])
def test_a_constant_channel_normalises_to_its_bias(count):
    x = np.tile(np.float32([0.1, 10000.1, -3e12]), (count, 1))
    result = nn.batch_norm(x, np.ones(3, "float32"), np.float32([1, 2, 3]), unbiased=True)
    assert_array_equal(result.y.numpy(), np.tile([1, 2, 3], (count, 1)))
    assert_array_equal([result.mean.numpy(), result.variance.numpy()], [x[0], [0, 0, 0]])


def test_an_empty_batch_has_no_statistics_and_moves_no_weight():
    inputs = (normal(0, 3), normal(3), normal(3))
    assert np.isnan(nn.batch_norm(*inputs).mean.numpy()).all()
    assert_array_equal(run(nn.batch_norm, *inputs)[2:], np.zeros((2, 3)))


def test_a_long_cumulative_sum_and_its_gradient_stay_accurate():
    x = np.full(10**6, 0.1, "float32")
    y, gradient = run(math_ops.cumulative_sum, x, seed=x)
    assert_array_equal(y, np.cumsum(x, dtype=float).astype("float32"))
    assert_array_equal(gradient, y[::-1])


def test_an_exclusive_sum_does_not_subtract():
    sums = math_ops.cumulative_sum(np.float32([1, inf, nan]), exclusive=True)
    assert sums.numpy().tolist() == [0, 1, inf]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_are_summed_exactly_and_wrap_around(dtype):
    x = np.array([np.iinfo(dtype).max - 2, 1, 1, 1], dtype)
    assert_array_equal(math_ops.cumulative_sum(x).numpy(), np.cumsum(x, dtype=dtype), strict=True)


@floats
def test_nan_sorts_as_the_greatest_value_and_equals_keep_their_order(dtype):
    x = np.array([0.0, inf, nan, -0.0, -inf, -nan, inf], dtype)
    assert math_ops.sort(x).indices.numpy().tolist() == [4, 0, 3, 1, 6, 2, 5]
    assert math_ops.sort(x, descending=True).indices.numpy().tolist() == [2, 5, 1, 6, 0, 3, 4]
    assert nn.top_k(x, 3).indices.numpy().tolist() == [2, 5, 1]


def test_the_least_integer_is_not_among_the_greatest():
    assert nn.top_k(np.int32([-(2**31), -5, 2**31 - 1]), 2).values.numpy().tolist() == [
        2**31 - 1,
        -5,
    ]


IMAGE, FILTERS, ROWS = normal(5, 5, 2), normal(3, 3, 2, 1), normal(3, 4)
REFUSED = [
    (lambda: nn.cross_entropy(ROWS, [0, 4, 0]), "0 <= labels < n or labels == ignore_index"),
    (lambda: nn.cross_entropy(ROWS, np.int64([0, 2**32, 0])), "0 <= labels < n"),
    (lambda: nn.cross_entropy(ROWS, 0, label_smoothing=1.5), "0 <= label_smoothing <= 1"),
    (lambda: nn.attention(ROWS, ROWS, ROWS, offset=1), "causal or offset == 0"),
    (lambda: nn.attention(ROWS, ROWS, ROWS, scale=nan), r"isfinite\(scale\)"),
    (lambda: nn.attention(ROWS, ROWS, ROWS[:2]), "n cannot be both"),
    (lambda: nn.rope(ROWS, ROWS, ROWS), r"2 \* r <= d"),
    (lambda: nn.convolution2d(IMAGE, FILTERS, stride=0), "stride"),
    (lambda: nn.convolution2d(IMAGE, FILTERS, padding=-1), "padding"),
    (lambda: nn.convolution2d(IMAGE, FILTERS, padding=2**62), "does not fit in int64"),
    (lambda: nn.convolution2d(IMAGE, FILTERS, dilation_w=4), "the size ow = .* is -3"),
    (lambda: nn.convolution2d(IMAGE, FILTERS[:0]), "kh >= 1"),
    (lambda: nn.convolution2d(IMAGE[..., :1], FILTERS), "c cannot be both"),
    (lambda: nn.max_pool2d(IMAGE, 0), "size"),
    (lambda: nn.max_pool2d(IMAGE, 3, padding=2), "padding <= kh // 2"),
    (lambda: nn.avg_pool2d(IMAGE, 3, padding_w=2), "pw <= kw // 2"),
    (lambda: nn.batch_norm(ROWS, *ROWS[:2], epsilon=-1), "epsilon >= 0"),
    (lambda: nn.top_k(ROWS, 5), "k <= n"),
    (lambda: nn.top_k(ROWS, -1), "k is a size and must be at least 0"),
    (lambda: math_ops.sort(1.0), r"must have shape \[\.\.\., n\]"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(ow.OpwrightError, match=message):
        call()


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nn.attention(nn.rope(x, ROWS[:, :2], ROWS[:, 2:]), x, x, causal=True),
        lambda x: nn.selective_scan(nn.causal_conv(x, ROWS), x * x, -abs(ROWS.T @ ROWS), x, x).y,
        lambda x: nn.avg_pool2d(nn.max_pool2d(x, 2, padding=1), 2, padding=1),
        lambda x: nn.batch_norm(nn.convolution2d(x, normal(1, 2, 4, 4)), *ROWS[:2]).y,
        lambda x: math_ops.cumulative_sum(math_ops.sort(nn.top_k(x, 3).values).values),
        lambda x: nn.cross_entropy(nn.swi_glu(x, x), [0, -100, 3]),
    ],
)
def test_a_trace_and_an_exported_graph_give_the_eager_bits(layer, tmp_path):
    def with_gradient(x):
        y = layer(x).op.output(0)
        return [y, ow.gradients(y * y, x)]

    graph, traced = ow.Graph(), ow.function(with_gradient)
    with ow.Ops.create(graph) as tf:
        fetches = with_gradient(tf.with_name("x").placeholder("float32", None))
    ow.export_graph(graph, tmp_path / "graph.json")
    session = ow.Session(ow.import_graph(tmp_path / "graph.json"))
    for batch in (2, 3, 5, 6, 1):
        x = normal(batch, 3, 4)
        with ow.EagerSession() as env, env.record():
            wanted = [each.numpy() for each in with_gradient(ow.Ops.create(env).constant(x))]
        for found in (traced(x), session.run([y.as_output().name for y in fetches], {"x": x})):
            for got, each in zip(found, wanted, strict=True):
                assert_array_equal(np.asarray(got), each, strict=True)
