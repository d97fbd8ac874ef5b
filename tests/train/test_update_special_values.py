"""Zeros, NaN, infinities and tiny numbers, including where TensorFlow's kernels go wrong."""

import numpy as np
import pytest
from train import cases
from train.cases import HALVES, assert_close, assert_same_bits, for_dtypes, for_each
from train.catalog import ALL, BY_TYPE, DENSE, RESOURCE, of_families

FTRL = of_families("Ftrl", "FtrlV2")
DUAL_AVERAGING = of_families("AdagradDA")
FLOAT16, BFLOAT16 = HALVES

pytestmark = pytest.mark.usefixtures("isa")


def run_uniform(op, dtype="float32", options=None, **values):
    """The new state as numbers, when every element of a tensor starts the same.

    One-element rows, vector lanes and loop tails must all agree on it.
    """
    values = dict.fromkeys((*op.state, op.gradient), 1.0) | values
    results = [
        cases.run_on_arrays(
            op, cases.make_inputs(op, dtype, shape, (0,), **values), **options or {}
        )
        for shape in [(1, 1), (1, 37)]
    ]
    state = {name: float(array[0, 0]) for name, array in results[0].items()}
    for name, array in results[1].items():
        np.testing.assert_array_equal(array.astype("float64"), state[name], name)
    return state


def at_rest(op):
    """Zero accumulators and a zero gradient."""
    return dict.fromkeys((*op.state[1:], op.gradient), 0.0)


@for_each(FTRL)
def test_ftrl_gives_zero_inside_the_threshold_even_if_the_divisor_is_zero(op):
    for options in cases.option_settings(op):
        for l1 in (0.0, 0.5):
            state = run_uniform(op, options=options, **at_rest(op), l1=l1, l2=0.0, l2_shrinkage=0.0)
            assert state["var"] == 0


@for_each(FTRL)
@pytest.mark.parametrize(
    "cause", [{"grad": np.nan}, {"grad": np.inf}, {"var": np.nan}, {"accum": -9}]
)
def test_ftrl_does_not_hide_divergence(op, cause):
    state = run_uniform(op, **cause)
    assert np.isnan(state["linear"]) and np.isnan(state["var"])


@for_each(FTRL)
def test_ftrl_takes_zero_to_the_power_zero_as_one(op):
    state = run_uniform(op, **at_rest(op) | {"linear": 3, "var": 0}, lr_power=0, lr=0.5, l1=1, l2=0)
    assert state == {"var": -1, "accum": 0, "linear": 3}


@for_each(of_families("Ftrl", "FtrlV2", among=DENSE))
def test_dense_ftrl_evaluates_its_rule_out_of_range(op):
    state = run_uniform(op, lr=0.0)
    assert np.isinf(state["linear"]) and np.isnan(state["var"])
    for values in ({"lr": -0.5}, {"l1": -0.5}, {"lr_power": 0.5}):
        assert np.isfinite(run_uniform(op, **values)["var"])


@for_each(DUAL_AVERAGING)
@pytest.mark.parametrize(("step", "expected"), [(0, -0.5), (-1, -1.5)])
def test_dual_averaging_is_finite_before_the_first_step(op, step, expected):
    sums = {"gradient_accumulator": 1, "gradient_squared_accumulator": 3}
    assert run_uniform(op, **sums, lr=0.5, l1=1, l2=2, global_step=step)["var"] == expected


@for_each(DUAL_AVERAGING)
def test_dual_averaging_does_not_round_a_large_step_to_float32(op):
    step = 2**24 + 1
    state = run_uniform(op, "float64", gradient_accumulator=step, l1=1, global_step=step)
    assert state["var"] == pytest.approx(-0.35 / (0.15 * 0.35 * step + 2**0.5), rel=1e-13, abs=0)


@for_each(DUAL_AVERAGING)
def test_dual_averaging_ignores_the_old_weights(op):
    assert run_uniform(op, var=np.nan) == run_uniform(op, var=5.0)


@for_each(of_families("AdagradDA", "ProximalGradientDescent"))
@pytest.mark.parametrize("l1", [-0.5, np.nan])
def test_an_l1_that_is_not_positive_acts_as_zero(op, l1):
    assert run_uniform(op, l1=l1) == run_uniform(op, l1=0.0)


@for_each(of_families("CenteredRMSProp"))
def test_centered_rms_prop_keeps_a_small_epsilon_when_the_variance_is_zero(op):
    state = run_uniform(op, mom=0.0, lr=1.0, epsilon=1e-10)
    assert state["mom"] == pytest.approx(1e5)


@for_each(of_families("CenteredRMSProp"))
def test_centered_rms_prop_is_nan_for_a_negative_variance(op):
    assert np.isnan(run_uniform(op, mg=3.0)["var"])


@for_each(of_families("RMSProp", "CenteredRMSProp"))
def test_rms_prop_decays_listed_rows_whose_gradient_is_zero(op):
    assert run_uniform(op, grad=0.0, ms=8.0, rho=0.75)["ms"] == 6


@for_each(of_families("Adam", "AdamWithAmsgrad", "AdaMax"))
def test_a_beta1_power_of_one_is_an_infinite_step(op):
    assert run_uniform(op, beta1_power=1.0)["var"] == -np.inf


@for_each(ALL)
def test_zero_accumulators_are_harmless_under_a_gradient(op):
    inputs = cases.make_inputs(op, **dict.fromkeys(op.state[1:], 0.0))
    state = cases.run_on_arrays(op, inputs)
    assert np.isfinite(state["var"]).all()
    assert_close(op, state, cases.run_oracle(op, inputs))


@for_each(ALL)
def test_zero_accumulators_and_a_zero_gradient(op):
    unguarded = op.family in ("Adagrad", "ProximalAdagrad")
    assert np.isnan(run_uniform(op, **at_rest(op))["var"]) == unguarded
    guard_off = "epsilon" in op.inputs or op.family == "AdagradDA"
    state = run_uniform(op, **at_rest(op), epsilon=0.0, l2=0.0)
    assert np.isnan(state["var"]) == (unguarded or guard_off)


@for_each(of_families("Adagrad"))
def test_adagrad_is_infinite_if_its_accumulator_stays_zero(op):
    assert run_uniform(op, accum=0.0, grad=1e-30)["var"] == -np.inf
    assert run_uniform(op, accum=0.0, options={"update_slots": False})["var"] == -np.inf


@for_dtypes(cases.FLOATS)
@for_each(RESOURCE)
def test_a_nan_gradient_reaches_all_state_of_its_element_and_no_other(op, dtype):
    inputs = cases.make_inputs(op, dtype, (2, 21), ids=(0, 1))
    expected = cases.run_on_arrays(op, inputs)
    inputs[op.gradient][1, [2, 20]] = np.nan
    state = cases.run_on_arrays(op, inputs)
    for name in op.state:
        assert np.isnan(state[name][1, [2, 20]]).all(), name
        state[name][1, [2, 20]] = expected[name][1, [2, 20]]
    assert_same_bits(op, state, expected)


@pytest.mark.parametrize(
    ("op_type", "peak"), [("ApplyAdaMax", "v"), ("ResourceApplyAdamWithAmsgrad", "vhat")]
)
def test_a_nan_peak_stays(op_type, peak):
    assert np.isnan(run_uniform(BY_TYPE[op_type], **{peak: np.nan})[peak])


@for_each(of_families("AddSign", "PowerSign"))
def test_the_sign_of_zero_is_zero_and_of_nan_is_nan(op):
    assert run_uniform(op, m=-1.0, beta=0.5, lr=0.25, alpha=1.0)["var"] == 0.75
    assert np.isnan(run_uniform(op, m=np.nan)["var"])


@for_dtypes([np.dtype("float32"), np.dtype("float64")])
@for_each(of_families("Momentum"))
def test_denormals_are_flushed_inside_the_kernel_only(op, dtype):
    smallest = np.finfo(dtype).smallest_normal
    assert run_uniform(op, dtype, accum=smallest, momentum=0.5, grad=0.0)["accum"] == 0
    assert (smallest / 2).tobytes() != dtype.type(0).tobytes()


@for_each(of_families("Momentum"))
def test_float16_denormals_are_kept(op):
    assert run_uniform(op, FLOAT16, accum=2**-20, momentum=0.5, grad=0.0)["accum"] == 2**-21


@for_each(of_families("Adam"))
def test_python_numbers_are_not_rounded_to_16_bits(op):
    # Rounded, this epsilon would be 0, giving NaN, and this beta2 would be 1, freezing v.
    assert run_uniform(op, FLOAT16, **at_rest(op), epsilon=1e-8)["var"] == 1
    assert run_uniform(op, BFLOAT16, v=0.0, beta2=0.999)["v"] == pytest.approx(1e-3, rel=2**-8)
