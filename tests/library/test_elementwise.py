"""The elementwise math ops against NumPy, on ordinary and extreme values."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MAGNITUDES = [0, 1e-30, 1e-6, 0.5, 1, 1.5, 2.5, 3, 17.25, 100, 1e30, np.inf]
VALUES = np.array([*MAGNITUDES, *np.negative(MAGNITUDES, dtype=float), np.nan])
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

NUMBER_UNARY = {"Neg": np.negative, "Abs": np.abs, "Sign": np.sign, "Square": np.square}
UNARY = {
    **NUMBER_UNARY,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Erf": np.vectorize(math.erf),
    "Sin": np.sin,
    "Cos": np.cos,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "IsFinite": np.isfinite,
    "ZerosLike": np.zeros_like,
    "OnesLike": np.ones_like,
    "Identity": np.copy,
    "StopGradient": np.copy,
}
EXACT_BINARY = {
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
}
BINARY = {
    **EXACT_BINARY,
    "RealDiv": np.divide,
    "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "Pow": np.power,
}
floats = pytest.mark.parametrize("dtype", ["float32", "float64"])


def run(op_type, *arguments):
    return ow.op_class(op_type).create(ow.Ops.create().scope, *arguments).numpy()


def assert_rounds_to(actual, exact):
    if actual.dtype == bool:
        assert_array_equal(actual, exact, strict=True)
    else:
        limits = np.finfo(actual.dtype)
        assert_allclose(actual, exact.astype(actual.dtype), 4 * limits.eps, limits.tiny)


def spread(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, -7, -1, 0, 1, 3, 100]).astype(dtype)


@floats
@pytest.mark.parametrize("op_type", UNARY)
def test_unary_floats(op_type, dtype, isa):
    x = VALUES.astype(dtype)
    assert_rounds_to(run(op_type, x), UNARY[op_type](x.astype("float64")))


@floats
@pytest.mark.parametrize("op_type", BINARY)
def test_binary_floats(op_type, dtype, isa):
    x = VALUES.astype(dtype)
    assert_rounds_to(run(op_type, x[:, None], x), BINARY[op_type](x[:, None], x))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_as_in_numpy(dtype):
    x = spread(dtype)
    for op_type, oracle in NUMBER_UNARY.items():
        assert_array_equal(run(op_type, x), oracle(x), op_type, strict=True)
    for op_type, oracle in {**EXACT_BINARY, "Pow": np.power}.items():
        y = x[(x >= 0) & (x <= 100)] if op_type == "Pow" else x[x != 0]
        assert_array_equal(run(op_type, x[:, None], y), oracle(x[:, None], y), op_type, strict=True)


@pytest.mark.parametrize(("op_type", "y"), [("FloorDiv", 0), ("FloorMod", 0), ("Pow", -1)])
def test_undefined_integer_results_are_errors(op_type, y):
    with pytest.raises(ow.InvalidArgumentError, match=op_type):
        run(op_type, np.array([4, 5]), np.array([1, y]))


def test_logic():
    x, y = np.array([[False], [True]]), np.array([False, True])
    assert_array_equal(run("LogicalAnd", x, y), x & y, strict=True)
    assert_array_equal(run("LogicalOr", x, y), x | y, strict=True)
    assert_array_equal(run("LogicalNot", x), ~x, strict=True)
    assert_array_equal(run("Equal", x, y), x == y, strict=True)


def test_select_broadcasts_all_three_inputs():
    inputs = np.array([True, False]).reshape(2, 1, 1), VALUES[:, None], VALUES
    assert_array_equal(run("SelectV2", *inputs), np.where(*inputs), strict=True)


def test_clipping_keeps_nan_and_prefers_the_lower_limit():
    t, low, high = np.meshgrid(VALUES, VALUES, VALUES, sparse=True)
    assert_array_equal(run("ClipByValue", t, low, high), np.maximum(np.minimum(t, high), low))


def test_casts_between_all_types(isa):
    dtypes = ["bool", *INTEGERS, "float16", "float32", "float64"]
    for source, target in itertools.product(dtypes, dtypes):
        x = spread(source) if source in INTEGERS else np.linspace(0, 99, 41).astype(source)
        assert_array_equal(run("Cast", x, target), x.astype(target), source, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_cast_to_an_integer_saturates(dtype):
    limits = np.iinfo(dtype)
    actual = run("Cast", np.array([-np.inf, -1e30, np.nan, 1e30], "float32"), dtype)
    assert actual.tolist() == [limits.min, limits.min, 0, limits.max]
