"""A small model of built-in ops, against finite differences of the same model in NumPy."""

import numpy as np
from autodiff_helpers import assert_close

import opwright as ow

IDS = np.int32([2, 0, 2])


def reference_loss(table, weights, bias):
    hidden = np.tanh(table[IDS] @ weights + bias)
    return np.mean((hidden - hidden.max(1, keepdims=True)) ** 2)


def test_an_embedding_and_a_dense_layer(mode):
    random = np.random.default_rng(0)
    values = [random.normal(size=shape) for shape in [(4, 2), (2, 3), (3,)]]
    tf = mode.tf
    table, weights, bias = tf.variable(values[0]), tf.variable(values[1]), mode.input(values[2])
    hidden = tf.math.tanh(table.gather(IDS) @ weights + bias)
    loss = tf.math.mean((hidden - tf.max(hidden, 1, keep_dims=True)) ** 2, [0, 1])
    sparse, *dense = ow.gradients(loss, [table, weights, bias])

    for value, slope in zip(values, mode.run([sparse.to_dense(), *dense]), strict=True):
        expected = np.zeros_like(value)
        for index in np.ndindex(value.shape):
            for step in (1e-6, -1e-6):
                kept, value[index] = value[index], value[index] + step
                expected[index] += reference_loss(*values) / (2 * step)
                value[index] = kept
        assert_close(slope, expected, rtol=1e-5)
