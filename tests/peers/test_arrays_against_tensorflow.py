"""Array ops, reductions and matrix products: TensorFlow's signatures, values and gradients."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import opwright as ow

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape)


def ints(*values):
    return np.array(values, np.int32)


X, AXIS = floats(2, 3, 4), np.int32(-2)
TIED = rng.integers(0, 3, (3, 4, 5)).astype(float)  # zeros too, for Prod

# The op type, its inputs and its attributes. A tuple is a list of tensors.
CASES = [
    *(
        (name, [TIED, axes], {"keep_dims": keep})
        for name in ("Sum", "Mean", "Prod", "Max", "Min")
        for axes, keep in [(AXIS, False), (ints(2, 0), True), (ints(0, -1), False), (ints(), False)]
    ),
    *(
        ("MatMul", [floats(3, 3), floats(3, 3)], {"transpose_a": a, "transpose_b": b})
        for a in (False, True)
        for b in (False, True)
    ),
    *(
        ("BatchMatMulV2", [floats(2, 1, 3, 3), floats(4, 3, 3)], {"adj_x": a, "adj_y": b})
        for a in (False, True)
        for b in (False, True)
    ),
    ("ArgMax", [X, AXIS], {}),
    ("ArgMin", [X, AXIS], {}),
    ("AddN", [(X, X + 1, X * 2)], {}),
    ("Shape", [X], {}),
    ("Size", [X], {}),
    ("Reshape", [X, ints(4, -1)], {}),
    ("ExpandDims", [X, AXIS], {}),
    ("Squeeze", [floats(1, 3, 1)], {"squeeze_dims": [2]}),
    ("Transpose", [X, ints(1, 2, 0)], {}),
    ("BroadcastTo", [floats(3, 1), ints(2, 3, 4)], {}),
    ("Tile", [X, ints(2, 1, 3)], {}),
    ("ConcatV2", [(X, floats(2, 1, 4)), AXIS], {}),
    ("Split", [np.int32(-1), X], {"num_split": 2}),
    ("SplitV", [X, ints(-1, 1), AXIS], {"num_split": 2}),
    ("Pack", [(X, X + 1)], {"axis": -2}),
    ("Unpack", [X], {"num": 3, "axis": 1}),
    ("Slice", [X, ints(1, 0, 1), ints(1, -1, 2)], {}),
    ("Pad", [X, ints([1, 0], [0, 2], [3, 1])], {}),
    ("Fill", [ints(2, 3), floats()], {}),
    ("Range", [np.int32(9), np.int32(-2), np.int32(-3)], {}),
    ("OneHot", [ints([0, 2], [-1, 7]), np.int32(3), np.int32(5), np.int32(1)], {"axis": 1}),
]


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def converted(inputs, convert):
    nested = [list(map(convert, x)) if isinstance(x, tuple) else convert(x) for x in inputs]
    return nested, [x for group in nested for x in as_list(group) if "float" in x.dtype.name]


@pytest.mark.parametrize("name", dict.fromkeys(case[0] for case in CASES))
def test_signature(name):
    ours, theirs = ow.op_class(name).DEFINITION, op_def_registry.get(name)
    assert [arg.name for arg in ours.inputs] == [arg.name for arg in theirs.input_arg]
    assert [arg.name for arg in ours.outputs] == [arg.name for arg in theirs.output_arg]
    assert {attr.name for attr in ours.attrs} <= {attr.name for attr in theirs.attr}


@pytest.mark.parametrize("name, inputs, attrs", CASES, ids=[case[0] for case in CASES])
def test_values_and_gradients(name, inputs, attrs):
    cls, ops = ow.op_class(name), ow.Ops.create()
    with ops.scope.env.record():
        our_inputs, our_xs = converted(inputs, ops.constant)
        operation = cls.create(ops.scope, *our_inputs, **attrs).op
    our_ys = [operation.output(i) for i in range(operation.num_outputs)]

    their_inputs, their_xs = converted(inputs, tf.constant)
    names = inspect.signature(getattr(tf.raw_ops, name)).parameters
    keywords = dict(zip(names, their_inputs, strict=False))
    attrs = {"axis" if key == "squeeze_dims" else key: value for key, value in attrs.items()}
    with tf.GradientTape() as tape:
        tape.watch(their_xs)
        their_ys = as_list(getattr(tf.raw_ops, name)(**keywords, **attrs))
    for ours, theirs in zip(our_ys, their_ys, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-12, strict=True)

    if their_ys[0].dtype.is_floating:
        weights = [floats(*y.shape) for y in our_ys]
        found = ow.gradients(our_ys, our_xs, output_gradients=weights)
        expected = tape.gradient(their_ys, their_xs, list(map(tf.constant, weights)))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-12, strict=True)
