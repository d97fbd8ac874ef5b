"""Small models, to train with and without a cluster."""

import numpy as np

import opwright as ow

ROWS, WIDTH, FIELDS = 60, 4, 3


class Recommender:
    """A table of embeddings and one of weights, a dense layer and a bias.

    `bags` may stand for the sum of each example's embeddings.
    """

    def __init__(
        self, optimizer=None, *, parts=3, reduce="mean", clip=None, regularizer=None, bags=None
    ):
        self.graph = ow.Graph()
        random = np.random.default_rng(0)

        def start(*shape):
            return ow.initializers.Constant(random.normal(0, 0.3, shape))

        partitioner = ow.partitioners.fixed_size_partitioner(parts)
        settings = {"partitioner": partitioner, "regularizer": regularizer, "dtype": "float64"}
        with ow.Ops.create(self.graph) as tf, ow.variable_scope("model", **settings):
            self.tf = tf
            self.ids = tf.placeholder("int64", [None, FIELDS])
            self.labels = tf.placeholder("float64", [None])
            self.table = ow.get_partitioned_variable("table", initializer=start(ROWS, WIDTH))
            linear = ow.get_partitioned_variable("linear", initializer=start(ROWS))
            dense = ow.get_variable("dense", initializer=start(WIDTH, 1))
            bias = ow.get_variable("bias", shape=[], initializer=start())
            bags = bags or (lambda table, ids: tf.sum(table.gather(ids), 1))
            hidden = tf.math.tanh(bags(self.table, self.ids))
            logits = tf.sum(hidden @ dense, 1) + tf.sum(linear.gather(self.ids), 1) + bias
            self.errors = tf.math.squared_difference(logits, self.labels)
            reductions = {"mean": tf.math.mean, "sum": tf.sum, "none": lambda x, _: x}
            self.loss = reductions[reduce](self.errors, 0)
            if regularizer is not None:
                self.loss = ow.total_loss(self.loss)
            optimizer = optimizer or ow.optimizers.AdaGrad(0.1)
            gradients, variables = zip(*optimizer.compute_gradients(self.loss), strict=True)
            if clip is not None:
                gradients, _ = ow.optimizers.clip_by_global_norm(gradients, clip)
            pairs = zip(gradients, variables, strict=True)
            self.step = optimizer.apply_gradients(pairs, iteration=ow.training.global_step())

    def batches(self, sizes, joined=1):
        """Batches of these sizes, of which each `joined` in a row are made one."""
        random = np.random.default_rng(1)
        ids = [random.zipf(1.3, (size, FIELDS)) * 7 % ROWS for size in sizes]
        labels = [random.normal(size=size) for size in sizes]
        return [
            {
                self.ids: np.concatenate(ids[first : first + joined]),
                self.labels: np.concatenate(labels[first : first + joined]),
            }
            for first in range(0, len(sizes), joined)
        ]

    def trainer(self, **settings):
        return ow.training.Trainer(self.graph, loss=self.loss, **settings)


class Tally:
    """Batch `n` adds one to row `n`, whatever it has read, so the table counts each batch's uses."""

    def __init__(self, count=20):
        self.graph = ow.Graph()
        with ow.Ops.create(self.graph) as tf:
            ids, self.scale = tf.placeholder("int64", [None]), tf.placeholder("float32", [])
            self.table = ow.get_partitioned_variable(
                "uses",
                shape=[2 * count],
                initializer=ow.initializers.Zeros(),
                partitioner=ow.partitioners.fixed_size_partitioner(2),
            )
            self.loss = -tf.sum(self.table.gather(ids), 0) * self.scale
            ow.optimizers.GradientDescent(1).minimize(
                self.loss, iteration=ow.training.global_step()
            )
        self.batches = [{ids: [n, count + n], self.scale: 1} for n in range(count)]

    def trainer(self, cluster, **settings):
        return ow.training.Trainer(self.graph, loss=self.loss, cluster=cluster, **settings)

    def uses(self, session):
        on_first, on_second = np.split(session.run(self.table), 2)
        assert on_first.tolist() == on_second.tolist()
        return on_first.tolist()


def state_of(session):
    """Every global variable by name, with parts joined, but for the count of batches."""
    found = {}
    for variable in session.graph.get_collection(ow.Keys.GLOBAL_VARIABLES):
        info = variable.partition_info
        found.setdefault(info.full_name if info else variable.name, []).append(variable)
    found.pop("global_epoch/batch", None)
    found.pop("global_epoch/data", None)
    values = session.run(found)
    return {name: np.concatenate(p) if len(p) > 1 else p[0] for name, p in values.items()}


def assert_same_state(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], tolerance, tolerance, err_msg=name)


def trained(model, batches, *, epochs=1, **settings):
    with model.trainer(**settings) as trainer:
        return trainer.train(batches, epochs=epochs), state_of(trainer.session)
