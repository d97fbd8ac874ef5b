"""No legal setting makes NaN, loses the weights or stalls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimizers.harness import first_weights, make_batches

import opwright as ow

opt = ow.optimizers
SHAPE = (6, 3)
ADAMS = ["Adam", "LazyAdam", "AMSGrad", "LazyAMSGrad", "Yogi", "Adamax", "Nadam", "AdamW"]
NO_SUM = {"initial_accumulator_value": 0}
PENALTIES = {"l1": 0.05, "l2": 0.1}
EDGES = [
    *((name, {"epsilon": 0}) for name in ADAMS),
    *((name, {"beta1": 0, "beta2": 0, "epsilon": 0}) for name in ADAMS),
    ("GradientDescent", {}),
    ("Momentum", {"momentum": 0.5}),
    ("AdaGrad", NO_SUM),
    ("AdaGrad", {"initial_accumulator_value": 1e-60}),
    ("RowwiseAdaGrad", {"epsilon": 0}),
    ("AdaDelta", {"rho": 0, "epsilon": 0.1}),
    ("RMSProp", {"rho": 0, "epsilon": 0}),
    ("RMSProp", {"epsilon": 0, "centered": True}),
    ("AdaGradDA", NO_SUM),
    ("AdaGradDA", PENALTIES),
    ("Ftrl", NO_SUM),
    ("Ftrl", NO_SUM | {"l1": 0.05}),
    ("Ftrl", NO_SUM | PENALTIES | {"learning_rate_power": 0}),
    ("Lion", {"beta1": 0, "beta2": 0}),
    ("Adafactor", {"decay_rate": 0, "epsilon1": 0}),
    ("Adafactor", {"epsilon1": 0, "factored": False}),
    ("YellowFin", {"beta": 0}),
]
for_edges = pytest.mark.parametrize(("name", "settings"), EDGES, ids=[name for name, _ in EDGES])
for_both_kinds = pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
for_solvers = pytest.mark.parametrize("name", ["Ftrl", "AdaGradDA"])


def train(mode, optimizer, w, batches):
    found = mode.train(optimizer, mode.tf.variable(w), batches, mode.tf.variable(0))
    return np.array(found).astype(float)


def make(name, rate, settings, **common):
    settings = settings | ({"weight_decay": 0} if name == "AdamW" else {})
    return getattr(opt, name)(rate, **settings, **common)


@for_edges
def test_nothing_moves_until_there_is_a_gradient(eager, name, settings):
    for dtype in ("float16", "float32", "float64"):
        w, rows = first_weights(SHAPE, dtype), np.zeros((2, 3), dtype)
        idle = [(0 * w,), (rows, np.array([1, 1])), (rows[:0], np.zeros(0, int))]
        found = train(eager, make(name, 0.1, settings), w, [*idle, (np.ones_like(w),)])
        assert_array_equal(found[:-1], [w] * len(idle))
        assert np.isfinite(found[-1]).all() and (found[-1] < w).all()


@for_edges
@pytest.mark.parametrize("rate", [0.0, -4.7e-18])
def test_a_rate_of_zero_is_a_pause(eager, name, settings, rate):
    w = first_weights(SHAPE, "float32")
    batches = make_batches(SHAPE, 2, False, "float32") + make_batches(SHAPE, 2, True, "float32")

    def paused(value, step):
        return value if int(step) in (0, 3) else eager.tf.constant(rate)

    found = train(eager, make(name, 0.1, settings, decay=paused), w, batches)
    assert_array_equal(found[1:3], [found[0]] * 2)
    assert np.isfinite(found[3]).all() and (found[3] != found[2]).any()
    if name != "YellowFin":  # which goes on to find a rate of its own
        assert_array_equal(train(eager, make(name, rate, settings), w, batches)[-1], w)


@for_solvers
@for_both_kinds
@pytest.mark.parametrize("penalties", [{}, {"l1": 1e-3, "l2": 1e-3}])
def test_a_schedule_that_falls_to_zero_keeps_what_was_learnt(mode, name, penalties, is_sparse):
    w, goal = mode.tf.variable(np.zeros(2)), np.array([1.0, -2.0])
    optimizer = getattr(opt, name)(2.0, **penalties, decay=opt.CosineDecay(80))
    count = mode.tf.variable(0)

    def step(target):
        error = (w.gather([0, 1]) if is_sparse else w) - target
        return optimizer.minimize(error * error, iteration=count)

    list(mode.repeat(step, [(goal,)] * 85))
    assert_allclose(mode.value(w), goal, atol=0.05)


@for_solvers
@for_both_kinds
def test_from_zero_a_warm_start_changes_nothing(eager, name, is_sparse):
    batches = make_batches(SHAPE, 30, is_sparse)
    warm, cold = (
        train(
            eager,
            getattr(opt, name)(0.5, l1=0.3, l2=0.1, warm_start=each),
            np.zeros(SHAPE),
            batches,
        )
        for each in (True, False)
    )
    assert_allclose(warm, cold, rtol=1e-10)
    assert 0 < np.count_nonzero(warm[:, :-1]) < warm[:, :-1].size


@for_solvers
def test_weights_that_are_assigned_between_steps_are_kept(eager, name):
    w, optimizer = eager.tf.variable(np.zeros(2)), getattr(opt, name)(0.1)
    optimizer.apply_gradients([(np.ones(2), w)])
    w.assign([5.0, 0.0])
    optimizer.apply_gradients([(np.zeros(2), w)])
    assert_allclose(w.numpy(), [5, 0])


@for_solvers
def test_without_a_warm_start_a_rate_of_zero_is_a_pause_too(eager, name):
    optimizer = getattr(opt, name)(0.1, **NO_SUM, warm_start=False, decay=opt.CosineDecay(1))
    first, second = train(eager, optimizer, np.zeros(2), [(np.array([1.0, 0.0]),)] * 2)
    assert first.tolist() == second.tolist() == [-0.1, 0]


@for_solvers
def test_a_gradient_of_nan_is_not_hidden(eager, name):
    assert np.isnan(train(eager, getattr(opt, name)(), np.ones(1), [(np.array([np.nan]),)]))


def test_a_variance_that_rounds_below_zero_makes_no_nan(eager):
    gradient = np.linspace(1, 2, 64, dtype="float32")
    found = train(eager, opt.RMSProp(rho=0.5, centered=True), 0 * gradient, [(gradient,)] * 40)
    assert np.isfinite(found).all()


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("AdaDelta", {"epsilon": 0}),
        ("Adafactor", {"decay_rate": 1}),
        ("Adafactor", {"epsilon2": 0}),
        ("Adam", {"learning_rate": -1e-6}),
        ("Adam", {"beta2": 1 - 1e-9}),
        ("RSqrtDecay", {"decay_factor": 0}),
    ],
)
def test_settings_under_which_nothing_is_learnt_are_refused(name, keywords):
    with pytest.raises(ow.InvalidArgumentError, match=f"{next(iter(keywords))} must be"):
        getattr(opt, name)(**keywords)


def test_clipping_zeros_to_a_norm_of_zero(eager):
    (clipped,), norm = opt.clip_by_global_norm([eager.tf.constant([0.0])], 0)
    assert (float(clipped), float(norm)) == (0, 0)


def test_dual_averaging_keeps_a_weight_that_is_small_beside_its_steps(eager):
    start = np.float32([0, 1e-4, 5e-4, 1e-2])
    w, optimizer = eager.tf.variable(start), opt.AdaGradDA(0.1)
    for _ in range(3):
        optimizer.apply_gradients([(np.ones(4, "float32"), w)])
    np.testing.assert_allclose(w.numpy() - w.numpy()[0], start, atol=1e-7)
