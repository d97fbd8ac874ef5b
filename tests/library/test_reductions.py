"""The reductions and the matrix products, against NumPy and exact arithmetic."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core import InvalidArgumentError, ShapeMismatchError

tf = ow.Ops.create()
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64", "float16", ml_dtypes.bfloat16]
REDUCTIONS = {"sum": tf.sum, "mean": tf.math.mean, "prod": tf.prod, "max": tf.max, "min": tf.min}
# Around the lengths at which the driver cuts rows, cuts columns and merges narrow ones.
SHAPES = [
    (),
    (7,),
    (8195,),
    (3, 1, 5),
    (131, 1027),
    (4099, 3),
    (259, 31),
    (2, 130, 3, 37),
    (1030, 2),
]


def every_choice_of_axes(rank):
    return [axes for n in range(rank + 1) for axes in itertools.combinations(range(rank), n)]


def random_values(shape, dtype):
    rng = np.random.default_rng(len(shape))
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return np.asarray(np.exp(rng.normal(0, 0.01, shape))).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_float_reductions_match_float64(name, dtype, isa):
    rtol = max(float(ml_dtypes.finfo(dtype).eps), 1e-12 if dtype == "float64" else 5e-7)
    for shape in SHAPES:
        x = random_values(shape, dtype)
        for axes in every_choice_of_axes(x.ndim):
            with np.errstate(over="ignore"):
                expected = getattr(np, name)(x.astype(np.float64), axes).astype(dtype)
            result = REDUCTIONS[name](x, list(axes)).numpy()
            assert (result.dtype, result.shape) == (x.dtype, expected.shape)
            np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol=rtol)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_reductions_wrap_as_numpy_does(dtype, isa):
    for shape in SHAPES:
        x = random_values(shape, dtype) | np.dtype(dtype).type(1)  # or products are soon 0
        for axes, name in itertools.product(every_choice_of_axes(x.ndim), REDUCTIONS):
            if name != "mean":
                expected = np.asarray(getattr(np, name)(x, axes)).astype(dtype)
                result = REDUCTIONS[name](x, list(axes)).numpy()
                np.testing.assert_array_equal(result, expected, strict=True)


def test_an_integer_mean_neither_wraps_nor_rounds_down():
    x = np.array([[127, 126], [-128, -127]], np.int8)
    assert tf.math.mean(x, 1).numpy().tolist() == [126, -127]
    assert int(tf.math.mean(np.array([2**63, 2], np.uint64), 0)) == 2**62 + 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape, axis", [((2**24,), 0), ((2**23, 2), 0), ((2**18, 40), 0)])
def test_long_sums_stay_within_a_few_ulp(shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    exact = float(x.flat[0]) * shape[axis]  # a power of two scales exactly
    error = np.abs(tf.sum(x, axis).numpy() - exact).max()
    assert error <= (2 if dtype == "float32" else 8) * np.spacing(x.dtype.type(exact))


@pytest.mark.parametrize("shape", [(1 << 20,), (700, 1500), (100_000, 7), (30, 200, 170)])
def test_bits_depend_on_neither_threads_nor_isa(shape, isa, set_isa, set_num_threads):
    x = np.random.default_rng(0).normal(size=shape)
    for axes in every_choice_of_axes(x.ndim)[1:]:
        results = set()
        for name, count in [("baseline", 1), (isa, 2), (isa, 7)]:
            set_isa(name)
            set_num_threads(count)
            results.add(tf.sum(x, list(axes)).numpy().tobytes())
        assert len(results) == 1


def test_reducing_no_elements_gives_the_identity():
    floats, ints = np.zeros((2, 0), np.float32), np.zeros((2, 0), np.int8)
    for name, real, whole in [
        ("sum", 0, 0),
        ("prod", 1, 1),
        ("mean", math.nan, 0),
        ("max", -math.inf, -128),
        ("min", math.inf, 127),
    ]:
        np.testing.assert_array_equal(REDUCTIONS[name](floats, 1).numpy(), [real] * 2)
        assert REDUCTIONS[name](ints, -1, keep_dims=True).numpy().tolist() == [[whole]] * 2
        assert REDUCTIONS[name](floats, 0).shape == (0,)


@pytest.mark.parametrize("special", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_special_values_propagate(name, special, isa):
    for position, axes in itertools.product([0, 4321, -1], [(0,), (1,), (0, 1)]):
        x = np.ones((301, 21), np.float32)
        x.flat[position] = special
        result = REDUCTIONS[name](x, list(axes)).numpy()
        np.testing.assert_array_equal(result, getattr(np, name)(x, axes))


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint16", "int32", "uint64", "bool"])
@pytest.mark.parametrize("name", ["max", "min"])
def test_positions_are_the_first_of_ties_and_of_nans(name, dtype, isa):
    rng = np.random.default_rng(1)
    pools = (
        [[0, 1, 2, 3]] if dtype not in FLOATS else [[-0.0, 0.0], [-1, 2, np.inf] * 20 + [np.nan]]
    )
    for shape, pool in itertools.product([(), (200,), (3, 4, 300), (5, 70, 2)], pools):
        x = np.asarray(rng.choice(pool, shape)).astype(dtype)
        for axes in every_choice_of_axes(x.ndim):
            kept = [axis for axis in range(x.ndim) if axis not in axes]
            flat = x.transpose([*kept, *axes]).reshape(*(shape[axis] for axis in kept), -1)
            result = getattr(tf.math, f"arg_{name}")(x, list(axes)).numpy()
            expected = getattr(np, f"arg{name}")(flat.astype(float), -1)
            np.testing.assert_array_equal(result, expected, strict=True)


def test_a_late_extreme_is_found_in_a_long_row(threads):
    x = np.zeros((40, 9001), np.float32)
    positions = np.arange(40, dtype=np.int32) * 230 + 30
    x[range(40), positions] = 1
    result = tf.math.arg_max(x, -1, output_type="int32").numpy()
    np.testing.assert_array_equal(result, positions, strict=True)


def gradient(function, x):
    with tf.scope.env.record():
        x = tf.constant(x)
        y = function(x)
    return ow.gradients(y, x).numpy()


def test_the_gradient_of_a_product_is_right_at_zeros():
    x = np.array([[2, 3, 4], [2, 0, 4], [0, 3, 0]], np.float32)
    assert gradient(lambda x: tf.prod(x, 1), x).tolist() == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]


def test_ties_share_the_gradient_however_many_they_are():
    x = np.array([[1, 3, 3], [np.nan, 5, 0]], np.float32)
    assert gradient(lambda x: tf.max(x, 1), x).tolist() == [[0, 0.5, 0.5], [1, 0, 0]]
    assert (gradient(lambda x: tf.min(x, 0), np.ones(2**17, np.float16)) == 2.0**-17).all()


def test_sum_like_undoes_broadcasting():
    x = np.arange(24.0).reshape(2, 3, 4)
    for shape, axes in [((), (0, 1, 2)), ((3, 1), (0, 2)), ((2, 1, 4), 1), ((2, 3, 4), ())]:
        result = tf.sum_like(x, np.zeros(shape)).numpy()
        np.testing.assert_array_equal(result, x.sum(axes).reshape(shape), strict=True)
    assert tf.sum_like(np.zeros((0, 2)), np.ones((1, 2))).numpy().tolist() == [[0, 0]]


def test_add_n_rounds_halves_once(threads):
    terms = [random_values((70_001,), "float16") * np.float16(k) for k in (500, 0.3, -500)]
    expected = sum(term.astype(np.float32) for term in terms).astype(np.float16)
    np.testing.assert_array_equal(tf.math.add_n(terms).numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int16", "uint8"])
@pytest.mark.parametrize("flip_a, flip_b", list(itertools.product([False, True], repeat=2)))
def test_matrix_products(flip_a, flip_b, dtype):
    rng = np.random.default_rng(2)
    a, b = rng.integers(0, 9, (2, 1, 3, 700)), rng.integers(0, 9, (4, 700, 5))
    expected = np.einsum("xyik,ykj->xyij", a, b).astype(dtype)
    a, b = (a.mT if flip_a else a).astype(dtype), (b.mT if flip_b else b).astype(dtype)
    batched = tf.train.batch_mat_mul(a, b, adj_x=flip_a, adj_y=flip_b).numpy()
    single = tf.linalg.mat_mul(a[0, 0], b[0], transpose_a=flip_a, transpose_b=flip_b).numpy()
    np.testing.assert_array_equal(batched, expected, strict=True)
    np.testing.assert_array_equal(single, expected[0, 0], strict=True)


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: tf.sum(X, 2), InvalidArgumentError, "Sum: reduction_indices has the axis 2"),
        (lambda: tf.max(X, [1, -1]), InvalidArgumentError, "Max: .* repeats an axis"),
        (lambda: tf.min(X, [[0]]), ShapeMismatchError, "Min: .* a scalar or a vector"),
        (lambda: tf.math.arg_max(X[:, :0], 1), InvalidArgumentError, "ArgMax: .* no elements"),
        (lambda: tf.sum_like(X, X.T), ShapeMismatchError, r"SumLike: like has shape \(3, 2\)"),
        (lambda: tf.math.add_n([X, X.T]), ShapeMismatchError, r"AddN: inputs\[1\] has shape"),
        (lambda: tf.linalg.mat_mul(X, X), ShapeMismatchError, "3 columns meet 2 rows"),
        (lambda: tf.linalg.mat_mul(X, X[0]), ShapeMismatchError, "MatMul: b .* rank 2"),
        (
            lambda: tf.train.batch_mat_mul(np.ones((2, 1, 1)), np.ones((3, 1, 1))),
            ShapeMismatchError,
            "batch axes do not broadcast",
        ),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
