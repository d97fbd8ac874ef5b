import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow

opt = ow.optimizers
T = np.arange(120)
S = T - 7  # counted from a start_step of 7
FACTORS = [
    (opt.FixedSchedule(), 1),
    (opt.ExponentialDecay(0.8, 10), 0.8 ** (T / 10)),
    (opt.ExponentialDecay(0.8, 10, True, 7), np.where(S < 0, 1, 0.8 ** np.floor(S / 10))),
    (opt.LuongExponentialDecay(100), np.where(T < 50, 1, 0.5 ** np.floor((T - 50) / 10))),
    (opt.CosineDecay(50), (1 + np.cos(np.pi * np.minimum(T, 50) / 50)) / 2),
    (
        opt.CosineDecay(50, 0.2, 7),
        np.where(S < 0, 1, 0.2 + 0.4 * (1 + np.cos(np.pi * np.minimum(S, 50) / 50))),
    ),
    (
        opt.CycleLinear10xDecay(20, 7),
        np.where(S < 0, 1, np.interp(S, [0, 20], [0.3, 3.3], period=40)),
    ),
    (opt.RSqrtDecay(), 500 / np.sqrt(np.maximum(T, 1))),
    (opt.RSqrtDecay(3, 2, 5, 7), np.where(S < 0, 1, 3 / np.sqrt(np.maximum(S / 5, 2)))),
    (opt.WarmUpLinearSchedule(30), np.interp(T, [0, 30], [0.35, 1])),
    (opt.WarmUpExponentialSchedule(30), np.exp(np.interp(T, [0, 30], [np.log(0.01), 0]))),
    (opt.WarmUpExponentialSchedule(0), 1),
]


@pytest.mark.parametrize(("schedule", "factors"), FACTORS, ids=lambda each: type(each).__name__)
def test_factors(mode, schedule, factors):
    found = mode.value(schedule(0.1, mode.tf.constant(T)))
    assert_allclose(found, 0.1 * factors, rtol=1e-12, atol=1e-16)
    single = mode.value(schedule(mode.tf.constant(0.1), mode.tf.constant(T.astype("int32"))))
    assert single.dtype == "float32"
    assert_allclose(single, 0.1 * factors, rtol=1e-5, atol=1e-8)


def test_the_order_of_composition(eager):
    def add_one(value, step):
        return value + 1

    halve = opt.ExponentialDecay(0.5, 1)
    assert float((halve >> add_one)(4, 1)) == 3
    assert float(halve.compose(add_one)(4, 1)) == 2.5
    assert float((halve >> halve >> opt.FixedSchedule())(4, 1)) == 1


def test_only_the_fixed_schedule_needs_no_step(eager):
    assert float(opt.FixedSchedule()(0.1, None)) == 0.1
    for schedule, _ in FACTORS[1:]:
        with pytest.raises(ow.InvalidArgumentError, match="needs a step"):
            schedule(0.1, None)


def test_bad_settings():
    with pytest.raises(ow.InvalidArgumentError, match="decay_steps must be above 0, but is 0"):
        opt.ExponentialDecay(0.5, 0)
    with pytest.raises(ow.InvalidDataTypeError, match="only schedules compose"):
        opt.CosineDecay(3) >> 0.5
