"""One small regression, as a graph and as an eager step function, for the loop's tests."""

from contextlib import contextmanager

import numpy as np

import opwright as ow

MODES = ("graph", "eager")
PER_EPOCH = 5
_ROWS = np.random.default_rng(0).normal(size=(PER_EPOCH, 4, 2)).astype("float32")


class Regression:
    """Adam, so that resuming needs slots. A batch's `scale` multiplies the gradient alone."""

    def __init__(self, mode):
        self.env = ow.Graph() if mode == "graph" else ow.EagerSession()
        self.tf = tf = ow.Ops.create(self.env)
        with tf:
            self.w = tf.variable(np.zeros((2, 1), "float32"), name="w")
            self.optimizer, self.counter = ow.optimizers.Adam(0.1), ow.training.global_step()
            if mode == "graph":
                self.x, self.scale = tf.placeholder("float32", [None, 2]), tf.placeholder(
                    "float32", []
                )
                self.loss = self.loss_of(self.x)
                self.update(self.loss, self.scale)

    def loss_of(self, x):
        error = self.tf.linalg.mat_mul(x, self.w - np.float32([[1], [-2]]))
        return self.tf.math.mean(error * error, [0, 1])

    def update(self, loss, scale):
        pairs = [(ow.gradients(loss, self.w) * scale, self.w)]
        self.optimizer.apply_gradients(pairs, iteration=self.counter)

    def step(self, batch):
        with self.env.record():
            loss = self.loss_of(batch[0])
        self.update(loss, batch[1])
        return loss

    def batch(self, x=_ROWS[0], scale=1.0):
        return {self.x: x, self.scale: scale} if self.env.is_graph else (x, scale)

    def shuffled(self, epoch):
        return [self.batch(x) for x in np.random.default_rng(epoch).permutation(_ROWS)]

    @contextmanager
    def trainer(self, **settings):
        with self.tf:
            if self.env.is_graph:
                self._trainer = ow.training.Trainer(self.env, loss=self.loss, **settings)
            else:
                self._trainer = ow.training.Trainer(self.step, **settings)
        with self._trainer:
            yield self._trainer

    def read(self, variable):
        return self._trainer.session.run(variable) if self.env.is_graph else variable.numpy()

    def state(self):
        variables = self.env.get_collection(ow.Keys.GLOBAL_VARIABLES)
        return {variable.name: self.read(variable).tobytes() for variable in variables}


def state_after(mode, **rules):
    model = Regression(mode)
    with model.trainer() as trainer:
        trainer.train(model.shuffled, **rules)
        return model.state()
