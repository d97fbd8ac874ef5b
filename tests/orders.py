"""Checks a gradient of any order against finite differences of the order below."""

import numpy as np

import opwright as ow


def dense(gradient):
    return gradient.to_dense() if isinstance(gradient, ow.IndexedSlices) else gradient


def along(function, xs, ways, order):
    """The derivative of this order of a scalar that depends on all the function's float outputs."""
    tf = ow.Ops.create(xs[0].env)
    found = function(*xs)
    outputs = [y for y in found.op.outputs if y.dtype.kind == "f"]
    # A cube, so that the seeds depend on `xs` too.
    terms = [tf.reshape(y * y * y + y, [-1]) for y in outputs]
    for _ in range(order):
        gradients = ow.gradients(terms, xs)
        pairs = zip(map(dense, gradients), ways, strict=True)
        terms = [tf.reshape(g * way, [-1]) for g, way in pairs if g is not None]
    return tf.sum(tf.concat(terms, 0) if len(terms) > 1 else terms[0], 0)


def eagerly(function, values, ways, order):
    tf = ow.Ops.create()
    with tf.scope.env.record():
        return float(along(function, [tf.constant(each) for each in values], ways, order))


def in_a_graph(function, values, ways, order):
    """Its sizes are unknown."""
    graph = ow.Graph()
    xs = [ow.Ops.create(graph).placeholder(each.dtype, [None] * each.ndim) for each in values]
    with graph.base_scope:
        found = along(function, xs, ways, order)
    return float(ow.Session(graph).run(found, dict(zip(xs, values, strict=True))))


def traced(function, values, ways, order):
    @ow.function
    def run(*xs):
        with ow.EagerSession.default().record():
            return along(function, xs, ways, order)

    return float(run(*values))


def check_order(function, values, order, runs=(eagerly, in_a_graph, traced)):
    random = np.random.default_rng(order)
    values = [np.asarray(each, np.float64) for each in values]
    ways = [random.uniform(-1, 1, each.shape) for each in values]

    def below(step):
        moved = [np.asarray(x + step * way) for x, way in zip(values, ways, strict=True)]
        return eagerly(function, moved, ways, order - 1)

    slope = (below(1e-6) - below(-1e-6)) / 2e-6
    assert np.isfinite(slope)
    for run in runs:
        np.testing.assert_allclose(run(function, values, ways, order), slope, 2e-5, 1e-6)


def of_floats(function, inputs, attrs):
    """The function of just its float inputs, and those."""
    places = [k for k, each in enumerate(inputs) if np.asarray(each).dtype.kind == "f"]

    def call(*floats):
        given = dict(zip(places, floats, strict=True))
        return function(*(given.get(k, each) for k, each in enumerate(inputs)), **attrs)

    return call, [inputs[k] for k in places]
