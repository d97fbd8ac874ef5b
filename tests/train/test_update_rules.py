"""Every op computes its rule, in every type and setting."""

import itertools

import numpy as np
import pytest
from train import cases
from train.cases import FLOATS, HALVES, assert_close, assert_same_bits, for_dtypes, for_each
from train.catalog import ALL, BY_TYPE, DENSE, RESOURCE, SPARSE


@for_dtypes(FLOATS)
@for_each(ALL)
def test_every_setting_matches_the_oracle_eagerly_and_in_a_graph(op, dtype):
    for scalars, options, index_dtype in itertools.product(
        cases.branch_settings(op), cases.option_settings(op), cases.index_dtypes(op)
    ):
        inputs = cases.make_inputs(op, dtype, index_dtype=index_dtype, **scalars)
        context = (scalars, options, index_dtype)
        eager = cases.run_eagerly(op, inputs, **options)
        assert_close(op, eager, cases.run_oracle(op, inputs, **options), context)
        assert_same_bits(op, cases.run_in_graph(op, inputs, **options), eager, context)


@for_each(ALL)
def test_steps_chain_on_plain_arrays_as_the_scalars_change(op):
    inputs = cases.make_inputs(op, "float64")
    gradient = inputs[op.gradient].copy()
    for step in range(1, 4):
        inputs |= {name: cases.SCALARS[name] / step for name in op.scalars}
        inputs["global_step"] = step
        expected = cases.run_oracle(op, inputs)
        cases.call(op, inputs)
        assert_close(op, inputs, expected, step)
    np.testing.assert_array_equal(inputs[op.gradient], gradient)


@for_dtypes(FLOATS)
@for_each(RESOURCE)
@pytest.mark.parametrize(
    "wrap", [lambda array: array, lambda array: array[()]], ids=["0d", "scalar"]
)
def test_hyper_parameters_may_be_numpy_values(op, dtype, wrap):
    inputs = cases.make_inputs(op, dtype)
    for name in op.scalars:
        inputs[name] = wrap(np.array(inputs[name], "int64" if name == "global_step" else dtype))
    assert_close(op, cases.run_on_arrays(op, inputs), cases.run_oracle(op, inputs))


@for_dtypes(HALVES)
@for_each(RESOURCE)
def test_16_bit_types_compute_in_float32_and_round_once(op, dtype, isa):
    for scalars in cases.branch_settings(op):
        narrow = cases.make_inputs(op, dtype, (7, 37), ids=(5, 0, 3), **scalars)
        wide = narrow | {name: narrow[name].astype("float32") for name in (*op.state, op.gradient)}
        rounded = {name: x.astype(dtype) for name, x in cases.run_on_arrays(op, wide).items()}
        assert_same_bits(op, cases.run_on_arrays(op, narrow), rounded, scalars)


@for_dtypes(FLOATS)
@for_each(SPARSE)
def test_sparse_forms_are_the_dense_form_on_each_listed_row_in_turn(op, dtype):
    dense = BY_TYPE[op.type.replace("Sparse", "")]
    inputs = cases.make_inputs(op, dtype)
    expected = cases.state_of(op, inputs)
    for row, gradient in zip(inputs["indices"], inputs["grad"], strict=True):
        rows = {name: array[row] for name, array in expected.items()}
        cases.call(dense, inputs | rows | {dense.gradient: gradient})
    assert_same_bits(op, cases.run_on_arrays(op, inputs), expected)


# The op, its inputs in order, the state afterwards as worked out on paper, and options.
NESTEROV = {"use_nesterov": True}
SCALED = {"multiply_linear_by_lr": True}
WORKED = [
    ("ApplyGradientDescent", (3, 0.25, 4), (2,), {}),
    ("ApplyProximalGradientDescent", (-6, 0.5, 2, 6, 4), (-1.75,), {}),
    ("ApplyProximalGradientDescent", (2.5, 0.5, 2, 6, 4), (0,), {}),
    ("ApplyMomentum", (1, 4, 0.25, 2, 0.5), (0, 4), {}),
    ("ApplyMomentum", (1, 8, 0.25, 2, 0.5), (-0.25, 6), NESTEROV),
    ("ResourceApplyKerasMomentum", (1, 8, 0.25, 2, 0.5), (4.5, 3.5), {}),
    ("ResourceApplyKerasMomentum", (1, 8, 0.25, 2, 0.5), (2.25, 3.5), NESTEROV),
    ("ApplyAdagrad", (1, 7, 2, 3), (-0.5, 16), {}),
    ("ApplyAdagrad", (1, 4, 2, 3), (-2, 4), {"update_slots": False}),
    ("ApplyAdagradV2", (1, 7, 2, 4, 3), (0.25, 16), {}),
    ("ApplyProximalAdagrad", (6, 7, 2, 1, 2, 3), (2, 16), {}),
    ("ApplyAdagradDA", (99, 5, 7, 3, 0.5, 1, 2, 4), (-0.25, 8, 16), {}),
    ("ApplyAdadelta", (1, 4, 2, 2, 0.75, 2, 4), (1 - 16 / 3, 7, 1.5 + 16 / 9), {}),
    ("ApplyFtrl", (2, 9, 9, 4, 0.5, 1, 3, -0.5), (-0.25, 25, 5), {}),
    ("ApplyFtrl", (2, 9, 4.5, 4, 0.5, 1, 3, -0.5), (-0.25, 25, 2.5), SCALED),
    ("ApplyFtrl", (2, 9, -9, 4, 0.5, 1, 3, 0), (0.5, 25, -5), {}),
    ("ApplyFtrl", (1, 1, 3, 1, 0.5, 1, 0, -1), (-0.25, 2, 2), {}),
    ("ApplyFtrlV2", (2, 9, 9, 4, 0.5, 1, 3, 1, -0.5), (-0.5, 25, 9), {}),
    ("ApplyRMSProp", (5, 4, 2, 3, 0.75, 0.5, 2, 4), (0, 7, 5), {}),
    ("ApplyCenteredRMSProp", (5, 0, 4, 2, 3, 0.75, 0.5, 3, 4), (0, 1, 7, 5), {}),
    ("ApplyAdam", (1, 4, 2, 0.75, 0.75, 1, 0.75, 0.5, 1, -4), (0, 2, 9), {}),
    ("ApplyAdam", (1, 4, 2, 0.75, 0.75, 1, 0.75, 0.5, 1, -4), (0.75, 2, 9), NESTEROV),
    (
        "ResourceApplyAdamWithAmsgrad",
        (1, 4, 2, 49, 0.75, 0.75, 1, 0.75, 0.5, 1, -4),
        (0.5, 2, 9, 49),
        {},
    ),
    ("ApplyAdaMax", (1, 4, 14, 0.75, 1, 0.75, 0.5, 1, -4), (0, 2, 7), {}),
    ("ApplyAddSign", (1, 4, 0.5, 2, 0.5, 0.75, -4), (4, 2), {}),
    ("ApplyPowerSign", (1, 4, 0.5, np.log(16), 0.5, 0.75, -4), (1.5, 2), {}),
]


@pytest.mark.parametrize(("op_type", "arguments", "state", "options"), WORKED)
@pytest.mark.parametrize("run", [cases.run_on_arrays, cases.run_oracle], ids=["op", "oracle"])
def test_worked_values(run, op_type, arguments, state, options):
    op = BY_TYPE[op_type]
    inputs = cases.make_inputs(op, "float64", (1,), **dict(zip(op.inputs, arguments, strict=True)))
    result = [array.item() for array in run(op, inputs, **options).values()]
    assert result == pytest.approx(state, abs=1e-14)


def test_every_family_has_worked_values():
    assert {BY_TYPE[row[0]].family for row in WORKED} == {op.family for op in DENSE}
