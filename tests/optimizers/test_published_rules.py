"""Every optimizer against NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimizers import published
from optimizers.harness import densified, first_weights, make_batches

import opwright as ow

opt = ow.optimizers
BETAS = {"lr": 0.1, "beta1": 0.8, "beta2": 0.7}
ADAM = {**BETAS, "epsilon": 1e-3}


class Case(NamedTuple):
    name: str
    rule: object
    settings: dict
    is_lazy: bool = True

    def make(self, convert=lambda value: value, **common):
        settings = {
            "learning_rate" if name == "lr" else name: convert(v) if type(v) is float else v
            for name, v in self.settings.items()
        }
        if self.name in ("Ftrl", "AdaGradDA"):  # as published, they forget the first weights
            common.setdefault("warm_start", False)
        return getattr(opt, self.name)(**settings, **common)

    def expected(self, w, batches):
        state = {}
        for t, batch in enumerate(batches, 1):
            before = dict(state)
            moved = self.rule(w, densified(batch, w.shape), state, t, **self.settings)
            if self.is_lazy and len(batch) == 2:
                rows = np.isin(np.arange(len(w)), batch[1]).reshape(-1, *[1] * (w.ndim - 1))
                moved = np.where(rows, moved, w)
                for name, value in state.items():
                    start = 1 if (self.rule, name) == (published.rms_prop, "n") else 0
                    state[name] = np.where(rows, value, before.get(name, start))
            w = moved
            yield w


TUNED = [
    Case("GradientDescent", published.momentum, {"lr": 0.1}),
    Case("GradientDescent", published.momentum, {"lr": 0.1, "momentum": 0.9}),
    Case("Momentum", published.momentum, {"lr": 0.1, "momentum": 0.9, "use_nesterov": True}),
    Case("AdaGrad", published.adagrad, {"lr": 0.1, "initial_accumulator_value": 0.5}),
    Case("RowwiseAdaGrad", published.rowwise_adagrad, {"lr": 0.1, "epsilon": 0.01}),
    Case("AdaDelta", published.adadelta, {"lr": 1.0, "rho": 0.8, "epsilon": 0.01}),
    Case("RMSProp", published.rms_prop, {"rho": 0.7, "momentum": 0.5, "epsilon": 0.01}),
    Case("RMSProp", published.rms_prop, {"momentum": 0.5, "centered": True}),
    Case("AdaGradDA", published.adagrad_da, {"lr": 0.5, "l1": 0.1, "l2": 0.2}),
    Case("Ftrl", published.ftrl, {"lr": 0.5, "l1": 0.3, "l2": 0.2, "l2_shrinkage": 0.1}),
    Case("Ftrl", published.ftrl, {"lr": 0.5, "learning_rate_power": -0.3}),
    Case("Lion", published.lion, {**BETAS, "weight_decay": 0.2}),
    Case("LazyAdam", published.adam, ADAM),
    Case("LazyAMSGrad", published.amsgrad, ADAM),
    Case("Adam", published.adam, {**ADAM, "use_nesterov": True}, False),
    Case("AMSGrad", published.amsgrad, ADAM, False),
    Case("Yogi", published.yogi, {**ADAM, "use_nesterov": True}, False),
    Case("Adamax", published.adamax, ADAM, False),
    Case("AdamW", published.adamw, {**ADAM, "weight_decay": 0.2}, False),
    Case("Nadam", published.nadam, ADAM, False),
]
ADAFACTOR = [
    Case("Adafactor", published.adafactor, settings, False)
    for settings in (
        {"lr": 0.1, "decay_rate": 0.8, "beta1": 0.6, "clipping_threshold": 0.5},
        {"multiply_by_parameter_scale": False, "clipping_threshold": None},
        {"factored": False, "beta1": 0.6},
    )
]
DEFAULT = list({case.name: case._replace(settings={}) for case in TUNED + ADAFACTOR}.values())


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


for_both_kinds = pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])


def trajectory(mode, optimizer, w, batches):
    return mode.train(optimizer, mode.tf.variable(w), batches, mode.tf.variable(0))


def test_every_optimizer_has_a_case():
    classes = [getattr(opt, name) for name in opt.__all__]
    names = {c.__name__ for c in classes if isinstance(c, type) and hasattr(c, "rule")}
    assert names == {case.name for case in DEFAULT} | {"YellowFin"}


@for_both_kinds
@for_each(TUNED + ADAFACTOR + DEFAULT)
def test_steps_follow_the_published_rule(mode, case, is_sparse):
    w, batches = first_weights((6, 3)), make_batches((6, 3), 6, is_sparse)
    found = trajectory(mode, case.make(), w, batches)
    assert_allclose(found, list(case.expected(w, batches)), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("shape", [(), (5,), (5, 2, 300)])
@for_each([*ADAFACTOR, TUNED[4], TUNED[14]])
def test_other_ranks(eager, case, shape):
    w, batches = first_weights(shape), make_batches(shape, 3, is_sparse=bool(shape))
    found = trajectory(eager, case.make(), w, batches)
    assert_allclose(found, list(case.expected(w, batches)), rtol=1e-10)


@for_each(TUNED + ADAFACTOR)
def test_hyperparameters_may_be_operands(mode, case):
    w, batches = first_weights((6, 3), "float32"), make_batches((6, 3), 3, True, "float32")
    optimizer = case.make(lambda value: mode.tf.variable(value, "float64", trainable=False))
    found = trajectory(mode, optimizer, w, batches)
    assert_allclose(found, list(case.expected(w, batches)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@for_each(TUNED + ADAFACTOR)
def test_sixteen_bit_variables(eager, case, dtype):
    w = eager.tf.dtypes.cast(first_weights((6, 3)), dtype).numpy()
    batches = [
        (rows.astype(w.dtype).astype(float), ids) for rows, ids in make_batches(w.shape, 3, 1)
    ]
    optimizer = case.make(decay=opt.WarmUpLinearSchedule(0))
    found = trajectory(eager, optimizer, w, batches)
    assert found[-1].dtype == w.dtype
    expected = list(case.expected(w.astype(float), batches))
    assert_allclose(np.array(found, float), expected, atol=0.004 if dtype == "float16" else 0.03)
    assert all(each.dtype.itemsize == 8 for each in optimizer._get_non_slot_variables())


@for_both_kinds
@for_each(TUNED + ADAFACTOR)
def test_partitioned_variables_train_as_whole_ones(mode, case, is_sparse):
    w, batches = first_weights((7, 3)), make_batches((7, 3), 3, is_sparse)
    table = ow.get_partitioned_variable(
        "table",
        shape=w.shape,
        dtype=w.dtype,
        initializer=ow.initializers.Constant(w),
        partitioner=ow.partitioners.fixed_size_partitioner(3),
    )
    optimizer, count = case.make(), mode.tf.variable(0)

    def step(values, ids=None):
        loss = (table if ids is None else table.gather(ids)) * values
        return optimizer.minimize(loss, iteration=count)

    found = [mode.value(table) for _ in mode.repeat(step, batches)]
    assert_allclose(found, list(case.expected(w, batches)), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@for_each([case for case in TUNED if not case.is_lazy])
def test_a_sparse_step_that_moves_every_row_has_the_bits_of_a_dense_one(eager, case, dtype):
    w, rng = first_weights((40, 5), dtype), np.random.default_rng(2)
    sparse = [(first_weights((4, 5), dtype), rng.permutation(40)[:4]) for _ in range(5)]
    dense = [(densified(batch, w.shape),) for batch in sparse]
    assert_array_equal(*(trajectory(eager, case.make(), w, each) for each in (sparse, dense)))


@for_each([case for case in TUNED if not case.is_lazy])
def test_those_steps_can_be_lazy_instead(eager, case):
    w, batches = first_weights((6, 3)), make_batches((6, 3), 4, True)
    found = trajectory(eager, case.make(lazy=True), w, batches)
    assert_allclose(found, list(case._replace(is_lazy=True).expected(w, batches)), rtol=1e-11)


@for_both_kinds
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lr": 0.1, "momentum": 0.5, "beta": 0.8, "curvature_window_width": 3},
        {"beta": 0.8, "zero_debias": False, "sparsity_debias": False},
    ],
)
def test_yellow_fin(mode, settings, is_sparse):
    w, batches = first_weights((6, 3)), make_batches((6, 3), 8, is_sparse)
    table, bias = mode.tf.variable(w), mode.tf.variable(np.zeros(()))
    optimizer = Case("YellowFin", None, settings).make()

    def step(values, ids=None):
        return optimizer.minimize(((table if ids is None else table.gather(ids)) + bias) * values)

    tuner, velocity, b, bias_state = published.YellowFinTuner(**settings), np.zeros_like(w), 0, {}
    for batch, _ in zip(batches, mode.repeat(step, batches), strict=True):
        g, rows = densified(batch, w.shape), np.unique(batch[1]) if is_sparse else slice(None)
        velocity[rows] = tuner.momentum * velocity[rows] + g[rows]
        w[rows] -= tuner.lr * velocity[rows]
        b = published.momentum(b, g.sum(), bias_state, None, tuner.lr, tuner.momentum)
        tuner.observe(np.append(g, g.sum()))
        assert_allclose(mode.value(table), w, rtol=1e-8)
        assert_allclose(mode.value(bias), b, rtol=1e-8)
    state = {variable.name: mode.value(variable) for variable in optimizer.state}
    assert_allclose(state["YellowFin/learning_rate"], tuner.lr, rtol=1e-8)
    assert_allclose(state["YellowFin/momentum"], tuner.momentum, rtol=1e-8)


def test_yellow_fin_passes_over_a_zero_gradient(eager):
    optimizer, batches = opt.YellowFin(0.1), [(np.full(2, g),) for g in (1.0, 0.0, 0.5, 0.25)]
    assert np.isfinite(trajectory(eager, optimizer, np.ones(2), batches)).all()


def test_repeated_ids_are_summed_before_they_are_squared(mode):
    w, optimizer = mode.tf.variable([1.0, 1.0]), opt.AdaGrad(0.5, initial_accumulator_value=9)
    (found,) = mode.train(optimizer, w, [(np.float32([1, 3]), np.array([0, 0]))])
    assert_allclose(found, [0.6, 1.0], rtol=1e-6)
    assert mode.value(optimizer.state[0]).tolist() == [25, 9]


@pytest.mark.parametrize("name", ["Adam", "AdamW", "Lion"])
def test_weight_decay_spares_excluded_names(mode, name):
    kernel, bias = (mode.tf.variable([2.0], name=each) for each in ("a/kernel", "a/bias"))
    optimizer = getattr(opt, name)(0.5, weight_decay=0.5, exclude_from_weight_decay=["bias"])
    mode.run(optimizer.apply_gradients([(np.zeros(1), kernel), (np.zeros(1), bias)]))
    assert (mode.value(kernel), mode.value(bias)) == (1.5, 2.0)


def test_adam_decays_the_indexed_rows_once_and_before_its_step(mode):
    w, batch = mode.tf.variable([2.0, 2.0]), (np.float32([1, 2]), np.array([1, 1]))
    assert_allclose(mode.train(opt.Adam(0.5, weight_decay=0.5), w, [batch]), [[2, 1]], rtol=1e-5)


@for_both_kinds
@pytest.mark.parametrize("power", [-0.5, -0.3, 0.0])
def test_ftrl_can_start_from_trained_weights(mode, power, is_sparse):
    trained = first_weights((6, 3)) * (np.arange(3) > 0)
    batches = [(0 * rows, *ids) for rows, *ids in make_batches((6, 3), 3, is_sparse)]
    found = {}
    for warm_start in (False, True):
        w = mode.tf.variable(np.zeros((6, 3)))
        optimizer = opt.Ftrl(0.1, power, l1=0.5, l2=0.2, warm_start=warm_start)
        optimizer.create_slots([w])
        mode.run(w.assign(trained))  # as a restore would, after the slots were initialised
        found[warm_start] = mode.train(optimizer, w, batches)[-1]
    assert_allclose(found[True], trained, rtol=1e-12)
    assert not found[False][batches[0][1] if is_sparse else ...].any()


def test_warm_started_ftrl_without_penalties_is_adagrad(eager):
    w, batches = first_weights((6, 3)), make_batches((6, 3), 6, True)
    ftrl, adagrad = opt.Ftrl(0.1, warm_start=True), opt.AdaGrad(0.1, 0.1)
    assert_allclose(*(trajectory(eager, each, w, batches) for each in (ftrl, adagrad)), rtol=1e-11)


def test_a_tiny_accumulator_does_not_round_to_zero_in_float16(eager):
    w = np.ones(2, "float16")
    assert_array_equal(trajectory(eager, opt.AdaGrad(), w, [(0 * w,)]), [w])


def test_a_scheduled_rate_keeps_float32_for_a_float16_variable(eager):
    optimizer = opt.GradientDescent(1e-8, decay=opt.CosineDecay(10))  # zero in float16
    found = trajectory(eager, optimizer, np.zeros(1, "float16"), [(np.float16([-(2**15)]),)])
    assert found == [np.float16(2**15 * 1e-8)]


def test_lion_takes_a_schedule_that_reaches_zero(eager):
    optimizer = opt.Lion(1.0, decay=opt.CosineDecay(1))
    assert trajectory(eager, optimizer, np.zeros(1), [(np.ones(1),)] * 2) == [-1, -1]
