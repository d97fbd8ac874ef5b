"""Optimizers, schedules, clipping and moving averages against `tf.compat.v1.train`."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from optimizers.harness import Mode, first_weights, make_batches

import opwright as ow

opt, v1 = ow.optimizers, tf.compat.v1.train
SHAPE, STEPS = (8, 3), 50
PENALTIES = {"l1": 0.01, "l2": 0.02}
STRENGTHS = {"l1_regularization_strength": 0.01, "l2_regularization_strength": 0.02}
ProximalDescent = opt.from_op("ApplyProximalGradientDescent", names={"alpha": "learning_rate"})
ProximalAdagrad = opt.from_op("ApplyProximalAdagrad", initial={"accum": 0.1})

# Ours, and theirs given the global step.
PAIRS = {
    "descent": (lambda: opt.GradientDescent(0.1), lambda _: v1.GradientDescentOptimizer(0.1)),
    "momentum": (lambda: opt.Momentum(0.05, 0.9), lambda _: v1.MomentumOptimizer(0.05, 0.9)),
    "nesterov": (
        lambda: opt.GradientDescent(0.05, 0.9, use_nesterov=True),
        lambda _: v1.MomentumOptimizer(0.05, 0.9, use_nesterov=True),
    ),
    "adagrad": (lambda: opt.AdaGrad(0.1, 0.1), lambda _: v1.AdagradOptimizer(0.1)),
    "adadelta": (lambda: opt.AdaDelta(1, 0.9, 1e-3), lambda _: v1.AdadeltaOptimizer(1, 0.9, 1e-3)),
    "rms_prop": (lambda: opt.RMSProp(0.01), lambda _: v1.RMSPropOptimizer(0.01)),
    "centered": (
        lambda: opt.RMSProp(0.01, momentum=0.5, centered=True),
        lambda _: v1.RMSPropOptimizer(0.01, momentum=0.5, centered=True),
    ),
    "adam": (lambda: opt.Adam(0.05), lambda _: v1.AdamOptimizer(0.05)),
    "scheduled": (
        lambda: opt.Adam(0.05, decay=opt.ExponentialDecay(0.5, 10)),
        lambda step: v1.AdamOptimizer(v1.exponential_decay(0.05, step, 10, 0.5)),
    ),
    "dual_averaging": (
        lambda: opt.AdaGradDA(0.1, warm_start=False, **PENALTIES),
        lambda step: v1.AdagradDAOptimizer(0.1, step, **STRENGTHS),
    ),
    "ftrl": (
        lambda: opt.Ftrl(0.1, l2_shrinkage=0.03, warm_start=False, **PENALTIES),
        lambda _: v1.FtrlOptimizer(0.1, l2_shrinkage_regularization_strength=0.03, **STRENGTHS),
    ),
    "ftrl_power": (
        lambda: opt.Ftrl(0.1, -0.3, warm_start=False),
        lambda _: v1.FtrlOptimizer(0.1, -0.3),
    ),
    "proximal_descent": (
        lambda: ProximalDescent(0.1, **PENALTIES),
        lambda _: v1.ProximalGradientDescentOptimizer(0.1, **STRENGTHS),
    ),
    "proximal_adagrad": (
        lambda: ProximalAdagrad(0.1, **PENALTIES),
        lambda _: v1.ProximalAdagradOptimizer(0.1, **STRENGTHS),
    ),
}

for_both_modes = pytest.mark.parametrize("kind", ["eager", "graph"])


def half_squared_error(w, gather, targets, ids=None):
    error = (w if ids is None else gather(w, ids)) - targets
    return error * error * 0.5


def their_trajectory(build, batches):
    """`build(w, global step, *inputs)` gives the op to run and the variable to watch."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        w = tf.Variable(first_weights(SHAPE, batches[0][0].dtype))
        inputs = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in batches[0]]
        op, watched = build(w, v1.get_or_create_global_step(), *inputs)
        session.run(tf.compat.v1.global_variables_initializer())
        for batch in batches:
            session.run(op, dict(zip(inputs, batch, strict=True)))
            yield session.run(watched)


def test_no_optimizer_of_tensorflow_is_left_out():
    with tf.Graph().as_default():
        step = v1.get_or_create_global_step()
        covered = {type(theirs(step)).__name__ for _, theirs in PAIRS.values()}
    listed = {name for name in dir(v1) if name.endswith("Optimizer")}
    assert listed - covered == {"Optimizer", "SyncReplicasOptimizer"}


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float32") for name in PAIRS]
    + [(name, "float64") for name in PAIRS if "proximal" not in name],  # theirs take float32 alone
)
def test_fifty_steps_follow_tensorflow(name, is_sparse, dtype):
    ours, theirs = PAIRS[name]
    batches = make_batches(SHAPE, STEPS, is_sparse, dtype)

    def build(w, step, *inputs):
        return theirs(step).minimize(half_squared_error(w, tf.gather, *inputs), step), w

    def our_trajectory(mode):
        w, step = mode.tf.variable(first_weights(SHAPE, dtype)), mode.tf.variable(0)
        optimizer = ours()

        def train(*inputs):
            loss = half_squared_error(w, ow.Variable.gather, *inputs)
            return optimizer.minimize(loss, iteration=step)

        return [mode.value(w) for _ in mode.repeat(train, batches)]

    expected = list(their_trajectory(build, batches))
    # TensorFlow rounds its hyper-parameters to float32, and Adam's 1 - beta2 magnifies that.
    tolerance = 2e-5 if dtype == "float32" or name in ("adam", "scheduled") else 1e-6
    for kind in ("eager", "graph"):
        assert_allclose(our_trajectory(Mode(kind)), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (opt.ExponentialDecay(0.7, 9), lambda t: v1.exponential_decay(0.3, t, 9, 0.7)),
        (opt.ExponentialDecay(0.7, 9, True), lambda t: v1.exponential_decay(0.3, t, 9, 0.7, True)),
        (opt.CosineDecay(40, 0.1), lambda t: v1.cosine_decay(0.3, t, 40, 0.1)),
        (opt.WarmUpLinearSchedule(20), lambda t: v1.polynomial_decay(0.3 * 0.35, t, 20, 0.3)),
    ],
)
def test_schedules(ours, theirs):
    assert_allclose(ours(0.3, np.arange(STEPS)).numpy(), theirs(np.arange(STEPS))(), rtol=2e-6)


@for_both_modes
@pytest.mark.parametrize(  # TensorFlow debiases a ramp as if its decay were constant
    ("source", "has_ramp"),
    [
        ("variable", False),
        ("variable", True),
        ("value", False),
        ("value", True),
        ("debiased value", False),
    ],
)
def test_moving_averages(kind, source, has_ramp):
    batches, zero_debias = make_batches(SHAPE, STEPS, False, "float32"), source == "debiased value"
    batches[0] = (first_weights(SHAPE, "float32"),)  # an eager shadow starts at its first update

    def build(w, step, x):
        average = v1.ExponentialMovingAverage(0.8, step if has_ramp else None, zero_debias)
        watched = w if source == "variable" else x
        with tf.control_dependencies([w.assign(x), step.assign_add(1)]):
            return average.apply([watched]), average.average(watched)

    mode = Mode(kind)
    w, step = mode.tf.variable(batches[0][0]), mode.tf.variable(0)
    average = opt.ExponentialMovingAverage(0.8, step if has_ramp else None, zero_debias)

    def update(x):
        with mode.tf.with_control_dependencies([w.assign(x), step.assign_add(1)]):
            if source == "variable":
                return average.compute_for_variables([w])
            return average.compute_for_values({"x": x})

    with mode.tf:
        watched = w if source == "variable" else "x"
        found = [mode.value(average.average(watched)) for _ in mode.repeat(update, batches)]
    assert_allclose(found, list(their_trajectory(build, batches)), atol=2e-6)


@pytest.mark.parametrize("limit", [0.5, 100.0])
def test_clipping(limit):
    gradients = [first_weights(SHAPE), first_weights((5,))]
    clipped, norm = opt.clip_by_global_norm(gradients, limit)
    expected, expected_norm = tf.clip_by_global_norm(gradients, np.float64(limit))
    assert_allclose(norm.numpy(), expected_norm)
    for ours, theirs, given in zip(clipped, expected, gradients, strict=True):
        assert_allclose(ours.numpy(), theirs)
        assert_allclose(opt.clip_by_norm(given, limit).numpy(), tf.clip_by_norm(given, limit))
