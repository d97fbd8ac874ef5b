"""Runs the same steps eagerly and in a graph."""

import numpy as np

import opwright as ow


class Mode:
    """An environment of its own, and a way to repeat a step in it."""

    def __init__(self, kind):
        self.env = ow.EagerSession() if kind == "eager" else ow.Graph()
        self.tf = ow.Ops.create(self.env)
        self.session = None if self.env.is_eager else ow.Session(self.env)

    def value(self, operand):
        return operand.numpy() if self.session is None else self.session.run(operand)

    def run(self, op):
        if self.session is not None:
            self.session.run([], targets=[op])

    def repeat(self, step, batches):
        """Call `step` on each tuple of arrays, and yield. A graph is built once and then fed."""
        if self.session is None:
            for batch in batches:
                with self.env.record():
                    step(*map(self.tf.constant, batch))
                yield
            return
        inputs = [self.tf.placeholder(array.dtype, array.shape) for array in batches[0]]
        op = step(*inputs)
        for batch in batches:
            self.session.run([], feeds=dict(zip(inputs, batch, strict=True)), targets=[op])
            yield

    def train(self, optimizer, variable, batches, iteration=None):
        """The variable after each batch, which is `(gradient,)` or `(rows, ids)`."""

        def step(values, ids=None):
            gradient = values if ids is None else ow.IndexedSlices(values, ids, variable.shape)
            return optimizer.apply_gradients([(gradient, variable)], iteration=iteration)

        return [self.value(variable) for _ in self.repeat(step, batches)]


def make_batches(shape, steps, is_sparse, dtype="float64"):
    """Sparse ones repeat an id, and never name the last row."""
    rng = np.random.default_rng(0)
    if not is_sparse:
        return [(rng.normal(size=shape).astype(dtype),) for _ in range(steps)]
    ids = [rng.integers(shape[0] - 1, size=3)[[0, 1, 0, 2]] for _ in range(steps)]
    return [(rng.normal(size=(4, *shape[1:])).astype(dtype), each) for each in ids]


def densified(batch, shape):
    if len(batch) == 1:
        return batch[0]
    dense = np.zeros(shape, batch[0].dtype)
    np.add.at(dense, batch[1], batch[0])
    return dense


def first_weights(shape, dtype="float64"):
    return np.random.default_rng(1).normal(size=shape).astype(dtype)
