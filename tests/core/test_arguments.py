"""How Python values, arrays and attributes are converted and checked."""

import ml_dtypes
import numpy as np
import pytest
from core_helpers import f32

import opwright as ow
from opwright import InvalidArgumentError, InvalidDataTypeError, ShapeMismatchError


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "float32"),
        ([[1, 2.5]], "float32"),
        ([], "float32"),
        (range(3), "int32"),
        ([1, -(2**31)], "int32"),
        ([1, 2**31], "int64"),
        ([True], "bool"),
        (["a", "bc"], object),
        (np.array(["a"]), object),
        (np.float64(0.1), "float64"),
        (np.int8(3), "int8"),
        ([np.float16(1), 2], "float16"),
        ([np.ones(2), np.ones(2)], "float64"),
        (np.ones(2, ml_dtypes.bfloat16), ml_dtypes.bfloat16),
    ],
)
def test_default_dtypes(tf, evaluate, value, dtype):
    x = tf.constant(value)
    assert x.dtype == dtype
    assert evaluate(x) == np.array(value).tolist()


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (0.1, float, np.float64),
        (np.float64(0.5), "float16", np.float16),
        ([1, True], np.uint8, np.uint8),
        (2**64 - 1, np.uint64, np.uint64),
        (float("inf"), ow.BFloat16, ml_dtypes.bfloat16),
        ([], str, object),
    ],
)
def test_python_values_adapt(eager, value, dtype, expected):
    array = eager.constant(value, dtype).numpy()
    assert array.dtype == expected and array.tolist() == value


@pytest.mark.parametrize(
    ("value", "dtype", "error", "message"),
    [
        (1.5, "int32", InvalidDataTypeError, "must be int32, but is 1.5"),
        (2**40, "int32", InvalidArgumentError, "does not cover 1099511627776"),
        ([-1], "uint8", InvalidArgumentError, "uint8"),
        (2**70, None, InvalidArgumentError, "int64"),
        (1e40, None, InvalidArgumentError, "float32"),
        (2, "bool", InvalidDataTypeError, "must be bool"),
        ("1", "float32", InvalidDataTypeError, "but is '1'"),
        (1, "string", InvalidDataTypeError, "must be string"),
        ([1, "a"], None, InvalidDataTypeError, "only numbers or only strings"),
        ([1, None], None, InvalidDataTypeError, "has None"),
        (None, None, InvalidDataTypeError, "but is None"),
        (1j, None, InvalidDataTypeError, "but is 1j"),
        ([[1], [2, 3]], None, ShapeMismatchError, "not a rectangular list"),
        ([[1], 2], None, ShapeMismatchError, "not a rectangular list"),
        (np.ones(1), "float32", InvalidDataTypeError, "float64, but must be float32"),
        (np.int32(1), "int64", InvalidDataTypeError, "int32, but must be int64"),
        ([np.int8(1), np.int16(1)], None, InvalidDataTypeError, "int16 and int8"),
        (np.ones(1, np.dtype("f4").newbyteorder()), None, InvalidDataTypeError, "byte-swapped"),
        (np.ones(1, complex), None, InvalidDataTypeError, "complex128"),
        (np.array([1], object), None, InvalidDataTypeError, "must hold strings"),
        (np.ma.array([1.0]), None, InvalidDataTypeError, "masked"),
        (1, "float33", InvalidDataTypeError, "'float33' is not a dtype"),
        (1, dict, InvalidDataTypeError, "is not a dtype"),
    ],
)
def test_nothing_is_lost_or_cast(tf, value, dtype, error, message):
    with pytest.raises(error, match=r"^Const: ") as caught:
        tf.constant(value, dtype)
    assert message in str(caught.value)
    assert isinstance(caught.value, ow.OpwrightError)


def test_a_sibling_fixes_the_dtype_wherever_it_stands(tf, extra, evaluate):
    assert evaluate(extra.add_v2(0.1, tf.constant(np.zeros(1)))) == [0.1]


def test_literals_alone_share_a_default_or_else_the_first_allowed_dtype(tf, extra):
    assert extra.AddV2.create(tf.scope, 1, 2.5).dtype == np.float32
    assert extra.AddV2.create(tf.scope, 1.0, np.float64(2)).dtype == np.float64
    assert extra.RealDiv.create(tf.scope, 1, 2).dtype == np.float32


def test_an_earlier_call_never_changes_how_a_number_binds(eager, extra):
    dtypes = [extra.Neg.create(eager.scope, x).dtype for x in (2**40, 1, 2**40, 1.0, np.float64(1))]
    assert dtypes == ["int64", "int32", "int64", "float32", "float64"]


def test_inputs_that_share_a_type_variable_must_agree(tf):
    with pytest.raises(InvalidDataTypeError) as caught:
        tf.train.apply_gradient_descent(tf.variable(f32(1)), 0.1, np.ones(1))
    assert str(caught.value) == (
        "ApplyGradientDescent: delta has dtype float64, but must be float32 like var"
    )
    with pytest.raises(InvalidDataTypeError, match="dtype of var is int32, but must be one of"):
        tf.train.apply_gradient_descent(tf.variable([1]), 1, [1])


@pytest.mark.parametrize("indices", [[0.0], [True], np.zeros(1, np.uint8), ["0"]])
def test_indices_are_int32_or_int64(tf, indices):
    with pytest.raises(InvalidDataTypeError, match="indices"):
        tf.variable([1.0]).assign_scatter(indices, [2.0])


def test_a_hyper_parameter_keeps_float32_precision(tf, evaluate):
    var = tf.variable([0], "float16")
    # As a float16 this rate would be zero.
    assert evaluate(tf.train.apply_gradient_descent(var, 2.0**-26, [1024])) == [-(2.0**-16)]
    other, rate = tf.variable([0], "float16"), tf.constant(2.0**-26)
    assert evaluate(tf.train.apply_gradient_descent(other, rate, [1024])) == [-(2.0**-16)]
    with pytest.raises(InvalidDataTypeError, match="alpha has dtype float64"):
        tf.train.apply_gradient_descent(var, np.array(1.0), [1])


class OnlyArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize("wrap", [np.asarray, OnlyArray, lambda a: a.view(np.recarray)])
def test_arrays_pass_without_a_copy(eager, extra, watchers, wrap):
    array, seen = f32(1, 2), []
    watchers.append(seen.append)
    extra.Watch.create(eager.scope, wrap(array))
    assert np.shares_memory(seen[0], array)


def test_an_object_that_gives_no_array_is_named(tf):
    with pytest.raises(InvalidArgumentError, match="Assign: value cannot be read as an array"):
        tf.variable(1.0).assign(OnlyArray(None))


def test_state_must_be_memory_that_an_update_would_reach(eager):
    class Tensor:
        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

    array = f32(1)
    eager.assign_add(Tensor(), [1])
    eager.assign_add(array, Tensor())
    assert array.tolist() == [4] and array.flags.writeable
    constant = eager.constant([1.0])
    for wrong in ([1.0], 1.0, np.float32(1), OnlyArray(array), constant, constant.numpy()):
        with pytest.raises(InvalidArgumentError, match="AssignAdd: ref is"):
            eager.assign_add(wrong, [1.0])


def test_a_graph_updates_only_references(lazy):
    variable = lazy.variable([1.0])
    for wrong in (f32(1), lazy.constant([1.0]), variable.read(), lazy.placeholder("float32")):
        with pytest.raises(InvalidArgumentError, match="ref is state, so must be a Variable"):
            lazy.assign(wrong, [2.0])


def test_constants_copy(tf, evaluate, extra):
    array = f32(1)
    x, y = tf.constant(array), extra.Neg.create(tf.scope, array)
    array[0] = 5
    assert (evaluate(x), evaluate(y)) == ([1], [-1])


def test_attributes_are_normalised(tf, extra):
    defaults = extra.Configured.create(tf.scope).op.attrs
    assert list(defaults.values()) == [True, 3, 0.5, "sum", np.int32, None, (0,)]
    given = extra.Configured.create(
        tf.scope, flag=np.False_, level=np.int8(1), rate=2, kind=int, extent=[None, 2], axes=[1, 2]
    )
    assert list(map(repr, given.op.attrs.values())) == list(
        map(repr, [False, 1, 2.0, "sum", np.dtype("int64"), (None, 2), (1, 2)])
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("flag", 1),
        ("level", 1.0),
        ("level", True),
        ("level", 2**63),
        ("rate", "1"),
        ("mode", "max"),
        ("kind", "float32"),
        ("extent", [-1]),
        ("extent", 3),
        ("axes", 1),
        ("axes", [0.5]),
    ],
)
def test_a_bad_attribute_is_named(tf, extra, name, value):
    extra.Configured.create(tf.scope, flag=True, level=1)
    with pytest.raises(ow.OpwrightError, match=f"Configured: {name}"):
        extra.Configured.create(tf.scope, **{"flag": True, "level": 1, name: value})
