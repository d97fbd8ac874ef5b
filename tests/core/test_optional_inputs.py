"""Optional inputs and `dims`, in each way of calling an op."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright.runtime.core import eager

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def mine():
    return ow.load(Path(__file__).parents[1] / "specs" / "sized_ops.yaml")


def test_every_parameter_keeps_its_place(mine):
    parameters = inspect.signature(mine.affine).parameters
    assert list(parameters) == ["x", "gain", "shift", "mask"]
    takes_none = [each.annotation.endswith("| None") for each in parameters.values()]
    assert takes_none == [False, True, False, True]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_left_out_or_none_it_is_the_default(mine, dtype):
    x, scope = X.astype(dtype), ow.EagerSession().base_scope
    for y in (
        mine.affine(x, shift=x),
        mine.affine(x, None, x, None),
        mine.Affine.create(scope, x, shift=x),
        mine.Ops.create().affine(x, shift=x),
    ):
        assert_array_equal(y.numpy(), 3 * x, strict=True)
    assert_array_equal(mine.affine(x, x[0], x, x > 1), np.where(x > 1, x * x[0] + x, 0))
    assert_array_equal(mine.affine(x, 5, x), 6 * x)


def test_before_a_required_attribute(mine):
    for y in (mine.windows(X, width=2), mine.windows(X, None, 2), mine.windows(X, [0.5, 0.5], 2)):
        assert y.numpy().tolist() == [[0.5, 1.5], [3.5, 4.5]]


def test_what_follows_is_still_required(mine):
    with pytest.raises(ow.InvalidArgumentError, match="the attribute width is required"):
        mine.windows(X)
    with pytest.raises(ow.InvalidDataTypeError, match="Affine: shift must be an operand"):
        mine.affine(X)


def test_given_it_must_have_its_shape(mine):
    with pytest.raises(ow.ShapeMismatchError, match=r"gain has shape \(1,\)"):
        mine.affine(X, [1], X)


def test_a_repeated_call_is_not_checked_again(mine, monkeypatch):
    mine.windows(X, width=3)
    monkeypatch.delattr(eager, "bind")
    assert mine.windows(X, width=3).numpy().tolist() == [[1.5], [6]]


def test_a_builder_may_give_none_or_stop_early(mine):
    builder = ow.EagerSession().base_scope.op_builder(mine.Affine.DEFINITION, "y")
    built = builder.add_input(X).add_input(None).add_input(X).build()
    assert_array_equal(built.output(0), 3 * X)


def test_a_graph_holds_one_number_for_it(mine):
    tf = ow.Ops.create(graph := ow.Graph())
    x = tf.placeholder("float32", [None, 3])
    y = mine.affine(x, shift=x)
    assert (y.shape, mine.Affine.Inputs(y.op).gain.shape) == ((None, 3), ())
    assert_array_equal(ow.Session(graph).run(-y, {x: X}), -3 * X)


def test_a_traced_function_may_pass_none_on(mine):
    traced = ow.function(lambda x, weight=None: mine.windows(x, weight, 3))
    for _ in range(2):
        assert traced(X).numpy().tolist() == [[1.5], [6]]
        assert traced(X, X[0]).numpy().tolist() == [[5], [14]]


def test_a_size_follows_the_value_of_an_input(mine):
    tf = ow.Ops.create(graph := ow.Graph())
    radius = tf.placeholder("int32", [])
    fed, session = mine.ramp(1, radius), ow.Session(graph)
    assert (fed.shape, mine.ramp(tf.constant(1.0)).shape) == ((None,), (3,))
    for value in (0, 2, 0, 1):
        expected = list(range(1, 2 * value + 2))
        assert mine.ramp(1, value).numpy().tolist() == expected
        assert session.run(fed, {radius: value}).tolist() == expected
    with pytest.raises(ow.ShapeMismatchError, match=r"k = 2 \* radius \+ 1 with radius = -1 is -1"):
        session.run(fed, {radius: -1})


def test_a_plan_computes_a_size_for_each_length(mine):
    tf = ow.Ops.create(graph := ow.Graph())
    x = tf.placeholder("float32", [None])
    fetches, session = [mine.remainder(x), mine.remainder(tf.unique(x).y)], ow.Session(graph)
    for n in range(2, 12):
        for y in session.run(fetches, {x: np.arange(n, dtype="float32")}):
            assert y.tolist() == list(range(n - n % 5, n))
