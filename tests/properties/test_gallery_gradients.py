"""The gallery's compiled backward kernels: their own gradients, and NaN in what they leave out."""

import numpy as np
import pytest
from gallery_calls import GALLERY, UPDATES, calls

import opwright as ow
from opwright.generator import analysis
from opwright.generator.lower.backward import lower_backward

CALLS = {name: call for name, call in calls(3, "float64").items() if name not in UPDATES}


@pytest.fixture(scope="module")
def gallery():
    return ow.load(GALLERY)


@pytest.fixture(scope="module")
def derived_twice(tmp_path_factory):
    """The gallery, with the backward kernel of each backward kernel in that one's place."""

    def twice(program, targets):
        if not targets:
            return {}
        first = lower_backward(program, targets)[targets[0].name].program
        floats = [arg for arg in first.signature.inputs if first.signature.can_be_float(arg)]
        second = lower_backward(first, floats)[targets[0].name]
        return {arg.name: second for arg in targets}

    path = tmp_path_factory.mktemp("twice") / "twice.yaml"
    path.write_text(f"{GALLERY.read_text()}# Another text, so that it is cached by itself.\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "lower_backward", twice)
        return ow.load(path)


def applied(op_def, values):
    """`values` has inputs and attributes by name. Every output is wanted."""
    values = values | {arg.wanted_by: True for arg in op_def.outputs}
    attrs = {attr.name: values[attr.name] for attr in op_def.attrs}
    inputs = [values[arg.name] for arg in op_def.inputs]
    outputs = ow.Ops.create().scope.apply(op_def, inputs, attrs).outputs
    return {arg.name: y.numpy() for arg, y in zip(op_def.outputs, outputs, strict=True)}


@pytest.mark.parametrize("name", CALLS)
def test_the_second_order_compiles_and_is_the_finite_differences(gallery, derived_twice, name):
    (inputs, attrs), random = CALLS[name], np.random.default_rng(0)
    with ow.EagerSession.default().record():
        forward, other = (getattr(p, name)(*inputs, **attrs).op for p in (gallery, derived_twice))
    op_def = forward.op_def
    first, second = op_def.backward, other.op_def.backward
    values = {arg.name: x.numpy() for arg, x in zip(op_def.inputs, forward.inputs, strict=True)}
    values |= forward.attrs
    values |= applied(op_def, values)
    values |= {seed: random.normal(size=values[y].shape) for seed, y in first.seeds.items()}
    values |= applied(first.op_def, values)
    values |= {seed: random.normal(size=values[y].shape) for seed, y in second.seeds.items()}
    found = applied(second.op_def, values)

    def weighted(change):
        gradients = applied(first.op_def, values | change)
        return sum((gradients[y] * values[seed]).sum() for seed, y in second.seeds.items())

    assert first.seeds.keys() <= second.results.keys()
    for target, result in second.results.items():
        way = random.normal(size=values[target].shape)
        ahead, behind = (weighted({target: values[target] + h * way}) for h in (1e-6, -1e-6))
        slope = (ahead - behind) / 2e-6
        assert (found[result] * way).sum() == pytest.approx(slope, 1e-5, 1e-6), target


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
