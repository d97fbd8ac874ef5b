"""The update ops against `tf.raw_ops`. Without TensorFlow, collecting this file fails."""

import inspect
import itertools
import platform

import numpy as np
import tensorflow as tf
from peers.tensorflow_updates import run_tensorflow
from tensorflow.python.framework import op_def_registry
from train import cases
from train.cases import assert_close, for_dtypes, for_each
from train.catalog import ALL, BY_TYPE

import opwright as ow
from opwright import InvalidArgumentError

SHAPES = [(7,), (7, 37), (7, 2, 3)]


def should_match_exactly(op, inputs):
    """Dense float64 does, unless it needs `exp` or `pow`, or TensorFlow was built to fuse."""
    return (
        inputs["var"].dtype == "float64"
        and not op.is_sparse
        and op.family != "PowerSign"
        and inputs.get("lr_power", -0.5) == -0.5
        and platform.machine() == "x86_64"
    )


def test_no_update_op_of_tensorflow_is_missing():
    prefixes = ("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply")
    assert {name for name in dir(tf.raw_ops) if name.startswith(prefixes)} == set(BY_TYPE)


@for_each(ALL)
def test_signature_matches_the_registry(op):
    theirs, cls = op_def_registry.get(op.type), ow.op_class(op.type)
    names = [arg.name for arg in theirs.input_arg]
    ours = cls.DEFINITION
    assert [arg.name for arg in ours.inputs] == names
    assert list(inspect.signature(cls.create).parameters)[1 : len(names) + 1] == names
    assert [arg.name for arg in ours.outputs] == [arg.name for arg in theirs.output_arg]
    for arg, peer in zip(ours.inputs, theirs.input_arg, strict=True):
        is_resource = peer.type == tf.resource.as_datatype_enum
        assert arg.is_ref == (peer.is_ref or is_resource)
        assert is_resource or arg.type == (peer.type_attr or tf.as_dtype(peer.type).name)
    assert {attr.name: (attr.kind, attr.default) for attr in ours.attrs} == {
        attr.name: (attr.type, attr.default_value.b if attr.HasField("default_value") else None)
        for attr in theirs.attr
    }


@for_dtypes(["float32", "float64"])
@for_each(ALL)
def test_three_steps_match_in_every_setting(op, dtype):
    for options, index_dtype, scalars, shape in itertools.product(
        cases.option_settings(op), cases.index_dtypes(op), cases.branch_settings(op), SHAPES
    ):
        inputs = cases.make_inputs(op, dtype, shape, index_dtype=index_dtype, **scalars)
        context = str((options, index_dtype, scalars, shape))
        for _ in range(3):
            expected = run_tensorflow(op, inputs, **options)
            cases.call(op, inputs, **options)
            assert_close(op, inputs, expected, context)
            if should_match_exactly(op, inputs):
                for name in op.state:
                    np.testing.assert_array_equal(inputs[name], expected[name], f"{name} {context}")
            inputs[op.gradient] = np.roll(inputs[op.gradient], 1)


@for_each(ALL)
def test_the_oracle_of_the_peerless_tests_matches_too(op):
    for options, scalars in itertools.product(cases.option_settings(op), cases.branch_settings(op)):
        inputs = cases.make_inputs(op, "float64", **scalars)
        expected = run_tensorflow(op, inputs, **options)
        assert_close(op, cases.run_oracle(op, inputs, **options), expected, (options, scalars))


@for_each(ALL)
def test_zero_over_zero_is_nan_where_tensorflow_has_it(op):
    zeros = dict.fromkeys((*op.state[1:], op.gradient, "epsilon", "l2", "l2_shrinkage"), 0.0)
    inputs = cases.make_inputs(op, "float64", ids=(4, 0), **zeros)
    expected = run_tensorflow(op, inputs)
    if op.is_sparse and "Ftrl" in op.family:  # a fault there: its dense form gives 0, as we do
        assert np.isnan(expected["var"][[4, 0]]).all()
        expected["var"][[4, 0]] = 0
    assert_close(op, cases.run_on_arrays(op, inputs), expected)


def is_refused(run, error, op, inputs, options):
    try:
        run(op, inputs, **options)
    except error:
        return True
    return False


@for_each(ALL)
def test_the_same_hyper_parameters_are_refused(op):
    valid = cases.make_inputs(op)
    for options, name in itertools.product(cases.option_settings(op), op.scalars):
        floats = (-np.inf, -0.5, -0.0, 0.0, 1.0, 2.5, np.inf, np.nan)
        for value in (-3, 0, 2**40) if name == "global_step" else floats:
            call = (op, valid | {name: value}, options)
            theirs = is_refused(run_tensorflow, tf.errors.InvalidArgumentError, *call)
            ours = is_refused(cases.run_on_arrays, InvalidArgumentError, *call)
            assert ours == theirs, (name, value, options)
