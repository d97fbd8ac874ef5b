"""The model of `release_0_1/`, which that release trained for three of these five batches."""

import numpy as np

import opwright as ow

BATCHES = [np.int64([k, 5 - k]) for k in range(5)]


def build(tf, parts):
    """A function from ids to the loss, and one from that to a step."""
    table = ow.get_partitioned_variable(
        "table",
        shape=[6, 2],
        initializer=ow.initializers.Ones(),
        partitioner=ow.partitioners.fixed_size_partitioner(parts),
    )
    half = ow.get_variable("half", shape=[2], dtype="float16", initializer=ow.initializers.Ones())
    rowwise, momentum = ow.optimizers.RowwiseAdaGrad(0.5), ow.optimizers.GradientDescent(
        0.125, momentum=0.5
    )
    counter = ow.training.global_step()

    def loss_of(ids):
        return tf.sum(table.gather(ids) * tf.dtypes.cast(half, "float32"), [0, 1])

    def update(loss):
        *sparse, dense = rowwise.compute_gradients(loss, variables=[table, half])
        rowwise.apply_gradients(sparse)
        momentum.apply_gradients([dense], iteration=counter)

    return loss_of, update
