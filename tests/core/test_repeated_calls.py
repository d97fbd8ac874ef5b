"""A graph checks a repeated call once, and must not take a different call for a repeat."""

import pytest

import opwright as ow


def test_dtypes_shapes_attributes_and_graphs_tell_calls_apart():
    tf = ow.Ops.create(ow.Graph())
    for dtype, shape, result in [
        ("float32", (2,), "int32"),
        ("float32", (2,), "int32"),
        ("float32", (2,), "int64"),
        ("float32", (None,), "int64"),
        ("float64", (None,), "int64"),
    ]:
        x = tf.placeholder(dtype, shape)
        cast = tf.dtypes.cast(x, result)
        assert (cast.op.inputs, cast.dtype, cast.shape) == ((x.as_output(),), result, shape)
        assert tf.math.neg(x).dtype == dtype
    with pytest.raises(ow.InvalidArgumentError, match="not of"):
        tf.math.neg(ow.Ops.create(ow.Graph()).placeholder("float32", [2]))
