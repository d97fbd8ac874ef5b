"""A model with a dense layer under Adam and a partitioned table under sparse FTRL."""

import numpy as np
from saving_helpers import Model

import opwright as ow

optimizers = ow.optimizers


def batch(step):
    random = np.random.default_rng(step)
    return random.integers(0, 11, 6).astype("int32"), random.normal(size=(6, 2)).astype("float32")


class Trainer(Model):
    def __init__(self, mode, parts, seed):
        super().__init__(mode)
        with self.tf:
            first = ow.initializers.RandomNormal(seed=seed)
            split = ow.partitioners.fixed_size_partitioner(parts)
            self.table = ow.get_partitioned_variable(
                "table", shape=(11, 3), initializer=first, partitioner=split
            )
            self.w = ow.get_variable("w", shape=(3, 2), initializer=first)
            self.step = ow.get_or_create_counter(ow.Keys.GLOBAL_STEP)
            decay = optimizers.ExponentialDecay(0.5, 3)
            self.adam = optimizers.Adam(0.1, decay=decay)
            self.ftrl = optimizers.Ftrl(0.3, decay=decay)
            if self.session:
                ids = self.tf.with_name("ids").placeholder("int32", [None])
                labels = self.tf.with_name("labels").placeholder("float32", [None, 2])
                self.env.add_to_collection(UPDATE, self.update(self.loss(ids, labels)))
            else:
                self.adam.create_slots([self.w])
                self.ftrl.create_slots(list(self.table))
            self.saver = ow.Saver()
        self.env.add_to_collection(ow.Keys.SAVERS, self.saver)

    def loss(self, ids, labels):
        error = self.tf.math.tanh(self.table.gather(ids) @ self.w) - labels
        return self.tf.sum(self.tf.math.square(error), [0, 1])

    def update(self, loss):
        dense, *sparse = self.adam.compute_gradients(loss, variables=[self.w, self.table])
        first = self.ftrl.apply_gradients(sparse, iteration=self.step)
        with self.tf.with_control_dependencies([first]):
            return self.adam.apply_gradients([dense], iteration=self.step)

    def train(self, steps):
        if self.session:
            return run_steps(self.session, steps)
        for step in steps:
            with self.tf:
                with self.env.record():
                    loss = self.loss(*batch(step))
                self.update(loss)


UPDATE = ow.Keys.OpCollectionKey("whole_update")


def run_steps(session, steps):
    for step in steps:
        ids, labels = batch(step)
        session.run((), {"ids": ids, "labels": labels}, session.graph.get_collection(UPDATE))


def resume(how, prefix, result):
    """Steps 4 to 6, from other first values and another partitioning, or from the saved graph."""
    if how == "imported":
        session = ow.Session(ow.import_graph(prefix))
        (saver,) = session.graph.get_collection(ow.Keys.SAVERS)
        saver.restore(session, prefix)
        run_steps(session, range(4, 7))
    else:
        trainer = Trainer(how, parts=2, seed=2)
        saver, session = trainer.saver, trainer.session
        saver.restore(session, prefix)
        trainer.train(range(4, 7))
    saver.save(session, result)
