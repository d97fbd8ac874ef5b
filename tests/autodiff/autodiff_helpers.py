"""One way to give inputs and get values, eagerly and in graphs."""

import numpy as np

import opwright as ow


class Mode:
    def __init__(self, pack, env):
        self.env = env
        self.tf = ow.Ops.create(env)
        self.pack = pack.Ops.create(env)

    def slopes(self, function, *values, seed=None, dtype=np.float64):
        """The gradients of `function` at `values`, as arrays."""
        xs = [self.input(value, dtype) for value in values]
        return self.run(ow.gradients(function(*xs), xs, output_gradients=seed))


class EagerMode(Mode):
    def __init__(self, pack):
        super().__init__(pack, ow.EagerSession())

    def input(self, value, dtype=np.float64):
        return self.tf.constant(np.asarray(value, dtype))

    def run(self, fetches):
        if isinstance(fetches, list):
            return [self.run(each) for each in fetches]
        return None if fetches is None else fetches.numpy()


class GraphMode(Mode):
    def __init__(self, pack, knowledge):
        super().__init__(pack, ow.Graph())
        self.session = ow.Session(self.env)
        self.knowledge = knowledge
        self.feeds = {}

    def input(self, value, dtype=np.float64):
        value = np.asarray(value, dtype)
        shapes = {"graph": value.shape, "unknown_sizes": [None] * value.ndim, "unknown_ranks": None}
        placeholder = self.tf.placeholder(dtype, shapes[self.knowledge])
        self.feeds[placeholder] = value
        return placeholder

    def run(self, fetches):
        if isinstance(fetches, list):
            return [self.run(each) for each in fetches]
        return None if fetches is None else self.session.run(fetches, self.feeds)

    def gradient_types(self):
        return [node.type for node in self.env.operations if node.name.startswith("gradients/")]


def assert_close(actual, expected, rtol=1e-12):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, equal_nan=False)
