"""The gallery's compiled backward kernels: their own gradients, and NaN in what they leave out."""

import numpy as np
import pytest
from gallery_calls import GALLERY, UPDATES, calls
from orders import check_order, of_floats

import opwright as ow

CALLS = {name: call for name, call in calls(3, "float64").items() if name not in UPDATES}


@pytest.fixture(scope="module")
def gallery():
    return ow.load(GALLERY)


@pytest.mark.parametrize("name", CALLS)
def test_the_second_order_is_the_finite_differences(gallery, name):
    check_order(*of_floats(getattr(gallery, name), *CALLS[name]), order=2)


@pytest.mark.parametrize("name", ["gated_scan", "cross_entropy", "messages"])
def test_the_third_order_is_too(gallery, name):
    check_order(*of_floats(getattr(gallery, name), *CALLS[name]), order=3)


def gradients(function, inputs, attrs):
    tf = ow.Ops.create()
    inputs = [tf.constant(each) for each in inputs]
    with tf.scope.env.record():
        y = function(*inputs, **attrs).op.outputs[-1]
    floats = [each for each in inputs if each.dtype == y.dtype]
    return [each.numpy() for each in (y, *ow.gradients(y, floats))]


def left_out():
    """By op: inputs, attributes, and by input the elements that reach no output."""
    random = np.random.default_rng(0)

    def real(*shape):
        return random.uniform(0.1, 1, shape)

    done = np.arange(5) == 4
    return {
        "attention": (
            [real(20, 17), real(70, 17), real(70, 19)],
            {},
            {1: np.s_[20:], 2: np.s_[20:]},
        ),
        "cross_entropy": ([real(3, 40), np.array([1, -100, 2])], {"smoothing": 0.1}, {0: 1}),
        "advantage": ([real(5), real(5), done, real()], {}, {3: ()}),
        "bag_mean": ([real(4, 20), np.array([3, 0, 1, 3]), np.array([1, 1, 3])], {}, {0: 3}),
        "messages": ([real(3, 20), np.array([0, 2]), np.array([1, 1]), real(2)], {}, {0: 1}),
        "convolve": ([real(7, 7, 5), real(2, 2, 5, 18)], {"stride": 3}, {0: np.s_[2::3]}),
        "causal_conv": ([real(20, 2), real(20, 4)], {}, {1: np.s_[:, :2]}),
        "pool": ([real(5, 4, 20)], {"size": 2}, {0: 4}),
    }


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("name", left_out())
def test_what_is_left_out_changes_no_value_and_no_gradient(gallery, name, poison):
    inputs, attrs, places = left_out()[name]
    expected = gradients(getattr(gallery, name), inputs, attrs)
    for number, place in places.items():
        inputs[number][place] = poison
    for found, clean in zip(
        gradients(getattr(gallery, name), inputs, attrs), expected, strict=True
    ):
        np.testing.assert_allclose(found, clean, 1e-12, equal_nan=False)


@pytest.mark.parametrize("name", ["nearest", "neighbours"])
def test_a_point_at_infinity_that_is_not_chosen_has_no_gradient(gallery, name):
    (x, others), attrs = CALLS[name]
    far = np.concatenate([others, np.full((1, 3), np.inf)])
    *found, of_far = gradients(getattr(gallery, name), [x, far], attrs)
    *expected, of_others = gradients(getattr(gallery, name), [x, others], attrs)
    for ours, clean in zip([*found, of_far[:-1]], [*expected, of_others], strict=True):
        np.testing.assert_allclose(ours, clean, 1e-12, equal_nan=False)
    assert not of_far[-1].any()
