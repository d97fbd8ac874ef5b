"""Gradients of gradients, and forward mode."""

from pathlib import Path

import numpy as np
import pytest
from autodiff_helpers import assert_close
from orders import check_order

import opwright as ow

random = np.random.default_rng(0)


@pytest.fixture(scope="module")
def pack():
    return ow.load(Path(__file__).with_name("order_ops.yaml"))


def derivatives(function, x, count):
    y, found = function(x), []
    for _ in range(count):
        found.append(y := ow.gradients(y, x))
    return found


def test_the_derivatives_of_a_sine_come_round(mode):
    at = np.array([0.0, 0.5, -2.0])
    found = mode.run(derivatives(mode.tf.math.sin, mode.input(at), 3))
    assert_close(found, [np.cos(at), -np.sin(at), -np.cos(at)])


def test_a_gradient_of_zero_still_has_its_slope(mode):
    """At a minimum, which is where a Hessian is most often wanted."""
    math = mode.tf.math
    slope, curve = mode.run(derivatives(lambda x: math.square(math.sin(x)), mode.input([0.0]), 2))
    assert (slope.tolist(), curve.tolist()) == ([0], [2])


def test_a_branch_that_is_not_chosen_leaks_no_nan(mode):
    tf = mode.tf
    x = mode.input([-1.0, 4.0])
    _, curve = mode.run(derivatives(lambda x: tf.select(x > 0, tf.math.sqrt(x), 0 * x), x, 2))
    assert curve.tolist() == [0, -1 / 32]


def test_a_packs_op_with_inputs_that_broadcast(pack):
    check_order(pack.blend, [random.normal(size=shape) for shape in [(3, 4), (4,), ()]], order=2)


def test_only_some_of_a_backward_kernels_results_are_wanted(pack):
    x, scale = random.normal(size=(3, 4)), np.array(0.7)
    check_order(lambda shift: pack.blend(x, shift, scale), [random.normal(size=4)], order=2)


def test_an_input_without_a_gradient_has_none_at_any_order(pack):
    tf = ow.Ops.create()
    x, factor = tf.constant(np.float64(3)), tf.constant(np.float64(5))
    with tf.scope.env.record():
        slope = ow.gradients(pack.frozen(x, factor), x)
    of_x, of_factor = ow.gradients(slope, [x, factor])
    assert (float(of_x), of_factor) == (10, None)


def test_the_second_gradient_of_a_variable():
    tf = ow.Ops.create()
    w = tf.variable(np.array([1.0, 2.0]))
    with tf.scope.env.record():
        slope = ow.gradients(w * w * w, w)
    assert ow.gradients(slope, w).numpy().tolist() == [6, 12]


def test_an_order_that_is_not_available_names_the_op(pack):
    tf = ow.Ops.create()
    with tf.scope.env.record(), pytest.raises(ow.NotFoundError, match=r"digamma.*LogGammaGrad"):
        derivatives(pack.log_gamma, tf.constant(2.0), 2)


def test_without_a_compiler_the_error_names_the_op(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    tf = ow.Ops.create()
    with (
        tf.scope.env.record(),
        pytest.raises(ow.OpwrightError, match=r"order 2 of Erf is compiled.*no-such-compiler"),
    ):
        derivatives(tf.math.erf, tf.constant(2.0), 2)


def test_a_tangent_is_the_derivative_along_its_direction(mode):
    tf, (x, y, dx, dy) = mode.tf, random.normal(size=(4, 2, 3))
    primals, tangents = [mode.input(x), mode.input(y[0])], [mode.input(dx), mode.input(dy[0])]
    value, tangent = mode.run(list(ow.jvp(lambda x, y: tf.math.sin(x) * y, primals, tangents)))
    assert_close(value, np.sin(x) * y[0])
    assert_close(tangent, np.cos(x) * dx * y[0] + np.sin(x) * dy[0])


def test_arguments_and_results_may_be_nested():
    def function(parameters, count):
        return {
            "y": parameters["a"] * parameters["b"],
            "still": ow.Ops.create().constant(1.0),
            "n": count,
        }

    primals = ({"a": np.float64(2), "b": np.float64(3)}, 7)
    value, tangent = ow.jvp(function, primals, ({"b": 10, "a": 1}, None))
    assert (float(value["y"]), value["n"]) == (6, 7)
    assert (float(tangent["y"]), float(tangent["still"]), tangent["n"]) == (23, 0, None)


def test_an_op_with_several_outputs_has_a_tangent_for_each(pack):
    x, shift, way = random.normal(size=(3, 4))
    (y, _), (of_y, of_total) = ow.jvp(pack.blend, (x, shift, 1.0), (way, None, None))
    assert_close(of_y.numpy(), (1 - y.numpy() ** 2) * way)
    assert_close(of_total.numpy(), (2 * y.numpy() * of_y.numpy()).sum())


def test_a_list_of_numbers_is_one_tensor():
    _, tangent = ow.jvp(lambda x: x * x, [[[1.0, 2.0]]], [[[1, 10]]])
    assert tangent.numpy().tolist() == [[2, 40]]
    assert float(ow.jvp(lambda pair: pair[0] * pair[1], ([2.0, 3.0],), ([1, None],))[1]) == 3


def test_a_primal_moves_only_as_an_argument():
    x = ow.Ops.create().constant(np.float64(3))
    assert float(ow.jvp(lambda given: given * x, (x,), (1,))[1]) == 3
    assert float(ow.jvp(lambda a, b: a * b, (x, x), (1, 10))[1]) == 33


def test_the_two_modes_nest_either_way_and_in_a_traced_function():
    sin, env, x = ow.ops.math.sin, ow.EagerSession.default(), np.array([0.5, 2.0])

    def forward(function):
        return lambda x: ow.jvp(function, (x,), (np.ones(2),))[1]

    def reverse(function):
        def slope(x):
            with env.record():
                return ow.gradients(function(x), x)

        return slope

    for outer, inner in [(forward, forward), (forward, reverse), (reverse, forward)]:
        curve = outer(inner(sin))
        assert_close(curve(ow.Ops.create().constant(x)).numpy(), -np.sin(x))
        assert_close(ow.function(curve)(x).numpy(), -np.sin(x))


@pytest.mark.parametrize(
    ("primals", "tangents", "message"),
    [
        (np.ones(2), np.ones(2), r"primals is a tuple.*pass \(x,\)"),
        ((np.ones(2),), np.ones(2), "tangents must be laid out as primals"),
        (({"a": 1.0},), ({"b": 1.0},), r"tangents\[0\] must be laid out as primals\[0\]"),
        ((np.ones(2),), (np.ones(3),), r"tangents\[0\] has shape .3,?., but must"),
        ((np.ones(2),), (np.ones(2, "float32"),), r"tangents\[0\].*float32"),
        ((np.arange(2),), (np.ones(2),), r"primals\[0\] has dtype int64"),
    ],
)
def test_bad_arguments_are_named(primals, tangents, message):
    with pytest.raises(ow.OpwrightError, match=message):
        ow.jvp(lambda x: x, primals, tangents)


def test_a_surrogate_that_is_not_linear_has_no_tangent(pack):
    with pytest.raises(ow.NotFoundError, match=r"ClipGradient.*not linear"):
        ow.jvp(pack.clip_gradient, (2.0,), (1.0,))
