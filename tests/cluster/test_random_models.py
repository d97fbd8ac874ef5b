"""On random models, synchronous workers either match one process or say that they cannot."""

import os

import numpy as np
import pytest
from cluster_models import Recommender, assert_same_state, trained
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process_cluster import InProcessCluster

import opwright as ow

EXAMPLES = os.environ.get("OPWRIGHT_EXAMPLES")
SIZES = [3, 6, 2, 5, 4]


def transposed(tf, x):
    return tf.linalg.transpose(x, [1, 0])


# Each maps a row of four for each example to another.
LAYERS = {
    "tanh": lambda m, tf, x: tf.math.tanh(x),
    "dense": lambda m, tf, x: x @ m.variable(4, 4) + m.variable(4),
    "tied": lambda m, tf, x: x @ m.shared.value,
    "dense by columns": lambda m, tf, x: transposed(tf, m.shared @ transposed(tf, x)),
    "lookup": lambda m, tf, x: x * m.table.gather(tf.gather(m.ids, 1, 1)),
    "bag": lambda m, tf, x: x + m.table.embedding_bag(m.flat, tf.range(0, tf.size(m.flat), 3)),
    "softmax": lambda m, tf, x: tf.nn.softmax(x),
    "row maximum": lambda m, tf, x: x - tf.max(x, -1, keep_dims=True),
    "reshaped": lambda m, tf, x: tf.reshape(tf.math.sin(tf.reshape(x, [-1, 2, 2])), [-1, 4]),
    "sliced": lambda m, tf, x: tf.slice(tf.concat([x, x * x], 1), [0, 2], [-1, 4]),
    "filled": lambda m, tf, x: x + tf.fill(tf.shape(x), np.float64(0.5)),
}
MIXING_LAYERS = {
    "centred": lambda m, tf, x: x - tf.math.mean(x, 0),
    "plus total": lambda m, tf, x: x + tf.sum(x, 0),
    "column maximum": lambda m, tf, x: x - tf.max(x, -2),
    "column softmax": lambda m, tf, x: transposed(tf, tf.nn.softmax(transposed(tf, x))),
    "covariance": lambda m, tf, x: x @ (transposed(tf, x) @ x),
    "attention": lambda m, tf, x: tf.math.tanh(x @ transposed(tf, x)) @ x,
    "by size": lambda m, tf, x: x / tf.dtypes.cast(tf.gather(tf.shape(x), 0, 0), "float64"),
}
TERMS = {
    "all": lambda m, reduce, x: reduce(x * x, [0, 1]),
    "columns first": lambda m, reduce, x: m.tf.sum(reduce(x, 0) * m.variable(4), 0),
    "rows first": lambda m, reduce, x: reduce(m.tf.math.mean(x, 1) * m.labels, 0) / 3,
    "penalised": lambda m, reduce, x: reduce(x, [0, 1]) + m.tf.sum(m.shared.value**2, [0, 1]),
}


class Drawn(Recommender):
    def __init__(self, layers, terms, is_mean, is_regularized, is_clipped, gating):
        self.graph = ow.Graph()
        start = ow.initializers.RandomNormal(stddev=0.5, seed=1)
        penalty = ow.regularizers.L1L2() if is_regularized else None
        settings = {"dtype": "float64", "initializer": start, "regularizer": penalty}
        with ow.Ops.create(self.graph) as tf, ow.variable_scope("model", **settings):
            self.tf, self.ids = tf, tf.placeholder("int64", [None, 3])
            self.labels, self.flat = tf.placeholder("float64", [None]), tf.reshape(self.ids, [-1])
            halves = ow.partitioners.fixed_size_partitioner(2)
            self.table = ow.get_partitioned_variable("table", shape=[60, 4], partitioner=halves)
            self.shared = ow.get_variable("shared", shape=[4, 4], caching_device="/worker")
            x = tf.sum(self.table.gather(self.ids), 1)
            for layer in layers:
                x = (LAYERS | MIXING_LAYERS)[layer](self, tf, x)
            reduce = tf.math.mean if is_mean else tf.sum
            self.loss = ow.total_loss(*(TERMS[term](self, reduce, x) for term in terms))
            optimizer = ow.optimizers.AdaGrad(0.05)
            pairs = optimizer.compute_gradients(self.loss, gating=gating)
            gradients, variables = zip(*pairs, strict=True)
            if is_clipped:
                gradients, _ = ow.optimizers.clip_by_global_norm(gradients, 0.5)
            pairs = zip(gradients, variables, strict=True)
            optimizer.apply_gradients(pairs, iteration=ow.training.global_step())

    def variable(self, *shape):
        return ow.get_variable(f"v{len(self.graph.operations)}", shape=shape)


@settings(max_examples=int(EXAMPLES or 15), deadline=None, derandomize=not EXAMPLES, database=None)
@given(
    st.lists(st.sampled_from([*LAYERS, *LAYERS, *LAYERS, *MIXING_LAYERS]), max_size=5),
    st.lists(st.sampled_from(list(TERMS)), min_size=1, max_size=2),
    st.tuples(st.booleans(), st.booleans(), st.booleans(), st.sampled_from(ow.Gating)),
)
def test_random_models(layers, terms, choices):
    one, many = (Drawn(layers, terms, *choices) for _ in range(2))
    with InProcessCluster(2, 3) as cluster:
        if MIXING_LAYERS.keys() & set(layers):
            with pytest.raises(ow.FailedPreconditionError, match="mixes the examples"):
                trained(many, many.batches(SIZES), cluster=cluster)
            return
        result, state = trained(many, many.batches(SIZES), cluster=cluster)
    expected, plain = trained(one, one.batches(SIZES, joined=3))
    assert_same_state(state, plain, 1e-9)
    assert result.loss == pytest.approx(expected.loss, abs=1e-9)
