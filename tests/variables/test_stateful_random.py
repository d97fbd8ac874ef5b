import numpy as np
import pytest

import opwright as ow


def _runs(env, build):
    """A function that gives the next value, and the session that it uses."""
    if env.is_eager:
        return (lambda: build().numpy().tolist()), None
    operand, session = build(), ow.Session(env)
    return (lambda: session.run(operand).tolist()), session


def test_distributions(value):
    ow.set_random_seed(0)
    uniform = value(ow.random.uniform([9999], 2, 4))
    assert (uniform.min(), uniform.max()) == pytest.approx((2, 4), abs=0.01)
    normal = value(ow.random.normal([9999], 5, 2, "float64"))
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.1)
    assert abs(value(ow.random.truncated_normal([9999]))).max() == pytest.approx(2, abs=0.01)
    assert set(value(ow.random.uniform([99], 0, 2, "int32")).tolist()) == {0, 1}


def test_each_op_and_each_run_differs(env, tf):
    step, _ = _runs(env, lambda: tf.stack([ow.random.normal([]), ow.random.normal([])]))
    assert len({*step(), *step()}) == 4
    assert [each.name for each in ow.collections.global_variables()] == ["random_state"]
    assert ow.collections.trainable_variables() == []


def test_a_seed_gives_one_series_in_both_modes(env):
    generator = ow.random.Generator(3)
    step, _ = _runs(env, lambda: generator.uniform([2]))
    with ow.EagerSession().base_scope:
        same, other = ow.random.Generator(3), ow.random.Generator(4)
    for _ in range(3):
        assert step() == same.uniform([2]).numpy().tolist() != other.uniform([2]).numpy().tolist()


def test_setting_the_seed_restarts_eager_draws(eager):
    series = []
    for seed in (1, 1, 2):
        ow.set_random_seed(seed)
        series.append([float(ow.random.uniform([])) for _ in range(2)])
    assert series[0] == series[1] != series[2]


@pytest.mark.parametrize("kind", [ow.EagerSession, ow.Graph])
def test_a_restored_run_gives_the_same_bits_even_unseeded(kind, tmp_path):
    with kind().base_scope as scope:
        step, session = _runs(scope.env, lambda: ow.random.normal([3]))
        step()
        prefix = ow.Saver().save(session, tmp_path / "model")
        expected = [step(), step()]
    with kind().base_scope as scope:
        ow.random.default_generator()
        step, session = _runs(scope.env, lambda: ow.random.normal([3]))
        ow.Saver().restore(session, prefix)
        assert [step(), step()] == expected


def test_the_gradient_of_dropout_uses_the_forward_masks(tf, value, recording):
    x = tf.variable(np.ones(400, "float32"))
    y = ow.random.dropout(ow.random.dropout(x, 0.5), 0.5)
    forward, backward = value(tf.stack([y, ow.gradients(y, x)]))
    assert np.array_equal(forward, backward)
    assert 50 < np.count_nonzero(forward) < 150
