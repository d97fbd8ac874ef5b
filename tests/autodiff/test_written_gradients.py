"""Gradients that a spec writes, and those that it lacks."""

import gradient_hosts
import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow


@pytest.fixture
def set_gradient(monkeypatch):
    return lambda function: monkeypatch.setattr(gradient_hosts, "behaviour", function)


def test_a_fused_expression_sees_the_options(mode):
    (slope,) = mode.slopes(lambda x: mode.pack.rounded(x, limit=2), [0.3, -1.5, 2.5])
    assert_close(slope, [1, 1, 0])


def test_a_composite_gradient_is_summed_like_a_derived_one(mode):
    a, b = mode.slopes(mode.pack.composed, [1, 2], [[1, 2], [3, 4]])
    assert_close(a, [4, 6])
    assert_close(b, [[1, 2], [1, 2]])


def test_calls_find_the_pack_first_and_operators_never(mode):
    assert_close(mode.slopes(mode.pack.shadowed, [1])[0], [-10])


def test_none_stops_the_flow_before_a_missing_gradient(mode):
    (slope,) = mode.slopes(lambda x: mode.pack.frozen(x, mode.pack.halve(x)), [6])
    assert_close(slope, [3])


def test_a_host_function_builds_in_the_gradient_scope(graph, set_gradient):
    set_gradient(lambda op: op.grad("y") * op["b"] + op["y"])
    x = graph.input([2])
    slope = ow.gradients(graph.pack.hosted(x, [3.0]), x)
    assert slope.op.name == "gradients/Hosted_grad/Add"
    assert_close(graph.run(slope), [9])


def test_a_host_function_may_give_none(mode, set_gradient):
    set_gradient(lambda op: None)
    assert mode.slopes(lambda x: mode.pack.hosted(x * x, x), [2]) == [None]


def test_lists_get_zeros_for_unused_outputs(mode, set_gradient):
    set_gradient(lambda op: op.grad("ys")[::-1])
    a, b = mode.slopes(lambda a, b: mode.pack.swap([a, b]).ys[0], [1, 2], [3])
    assert_close(a, [0, 0])
    assert_close(b, [1])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda op: op.call("Sum", op["a"], 0), ow.ShapeMismatchError, r"shape \(\), .* \(2,\)"),
        (lambda op: op.call("Cast", op["a"], "float32"), ow.InvalidDataTypeError, "float32.*64"),
        (lambda op: 0, ow.InvalidDataTypeError, "must be an operand"),
        (lambda op: op["c"], ow.NotFoundError, "'c'"),
        (lambda op: op.call("Timez", op["a"]), ow.NotFoundError, "Timez"),
        (
            lambda op: ow.IndexedSlices(op["a"], op.call("Shape", op["a"]), (2,)),
            ow.ShapeMismatchError,
            r"indices have shape \(1,\)",
        ),
    ],
)
def test_a_wrong_gradient_names_its_op(graph, set_gradient, function, error, message):
    set_gradient(function)
    with pytest.raises(error, match=message) as caught:
        graph.slopes(graph.pack.hosted, [1, 2], [3, 4])
    assert "<Hosted 'Hosted'> for its input 'a'" in str(caught.value)


def test_a_list_needs_a_gradient_for_each_tensor(graph, set_gradient):
    set_gradient(lambda op: op.grad("ys")[:1])
    with pytest.raises(ow.InvalidArgumentError, match=r"Swap.*'xs' must be a sequence of 2"):
        graph.slopes(lambda a, b: graph.pack.swap([a, b]).ys[0], [1], [3])


def test_unlisted_inputs_have_no_gradient(mode):
    a, b = mode.input([2]), mode.input([3])
    y = mode.pack.unlisted(a, b)
    assert_close(mode.run(ow.gradients(y, a)), [3])
    with pytest.raises(ow.NotFoundError, match=r"Unlisted.* input 'b'"):
        ow.gradients(y, [a, b])
    with pytest.raises(ow.NotFoundError, match=r"Halve.* input 'x'"):
        ow.gradients(mode.pack.halve(a), a)


def test_a_refusal_builds_nothing(graph):
    with pytest.raises(ow.NotFoundError):
        graph.slopes(lambda x: graph.pack.square(graph.pack.halve(x)), [1])
    assert graph.gradient_types() == []


def test_a_pack_without_its_specs_has_no_second_order(mode):
    x = mode.input([3])
    slope = ow.gradients(mode.pack.square(x), x)
    with pytest.raises(ow.NotFoundError, match=r"Square has no gradient of order 2.*its spec"):
        ow.gradients(slope, x)


def test_a_composite_gradient_has_a_gradient(mode):
    a, b = mode.input([2]), mode.input([3])
    slope = ow.gradients(mode.pack.unlisted(a, b), a)
    assert_close(mode.run(ow.gradients(slope * slope, b)), np.array([6]))
