"""The sparse and random ops against TensorFlow: names, values and gradients."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.framework import op_def_registry

import opwright as ow

SHARED = """
GatherV2 Unique SegmentSum UnsortedSegmentSum ScatterDiv DynamicPartition DynamicStitch
StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal StatelessRandomUniformInt
"""
DATA = np.random.default_rng(0).normal(size=(4, 3, 5))
IDS = np.int32([[2, 0, 2], [1, 1, 0], [0, 2, 2], [2, 2, 1]])
CALLS = {
    "gather": lambda tf, x: tf.gather(x, IDS, axis=0),
    "gather along 1": lambda tf, x: tf.gather(x, IDS, axis=-2),
    "segment_sum": lambda tf, x: tf.math.segment_sum(x, np.int32([1, 1, 3, 4])),
    "unsorted_segment_sum": lambda tf, x: tf.math.unsorted_segment_sum(x, IDS - 1, 3),
    "dynamic_partition": lambda tf, x: list(tf.dynamic_partition(x, IDS, 4))[2],
    "dynamic_stitch": lambda tf, x: tf.dynamic_stitch([[6, 0, 2, 1], [3, 7, 5, 4]], [x, x * x]),
}

ours = ow.Ops.create()


@pytest.mark.parametrize("op_type", SHARED.split())
def test_names_match_the_registry(op_type):
    mine, theirs = ow.op_class(op_type).DEFINITION, op_def_registry.get(op_type)
    assert [arg.name for arg in mine.inputs] == [arg.name for arg in theirs.input_arg]
    assert [arg.name for arg in mine.outputs] == [arg.name for arg in theirs.output_arg]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_values_and_gradients(call):
    variable = tensorflow.Variable(DATA)
    with tensorflow.GradientTape() as tape:
        expected = call(tensorflow, variable)
        loss = expected * expected
    with ours.scope.env.record():
        x = ours.constant(DATA)
        y = call(ours, x)
        (found,) = ow.gradients([y * y], [x])
    assert_allclose(y.numpy(), expected, rtol=1e-14)
    found = found.to_dense() if isinstance(found, ow.IndexedSlices) else found
    assert_allclose(found.numpy(), tensorflow.convert_to_tensor(tape.gradient(loss, variable)))


def test_unique():
    x = np.float32([3, np.nan, -0.0, 3, 0, np.nan, 1])
    found, expected = ours.unique(x), tensorflow.unique(x)
    assert_array_equal(found.y.numpy(), expected.y)
    assert_array_equal(found.idx.numpy(), expected.idx)


@pytest.mark.parametrize("seed", [np.int32([1, -2]), np.int64([-(2**50), 2**33])])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_random_numbers(seed, dtype):
    given = {"shape": [3, 1001], "seed": seed, "dtype": dtype}
    expected = tensorflow.raw_ops.StatelessRandomUniform(**given).numpy()
    assert_array_equal(ours.random.stateless_random_uniform(**given).numpy(), expected, strict=True)
    expected = tensorflow.raw_ops.StatelessRandomNormal(**given).numpy().astype(float)
    found = ours.random.stateless_random_normal(**given).numpy().astype(float)
    epsilon = float(ml_dtypes.finfo(dtype).eps)
    assert_allclose(found, expected, atol=epsilon * (4 if np.dtype(dtype).itemsize == 2 else 32))
