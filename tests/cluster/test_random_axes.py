"""Whatever is said of a tensor of a random graph holds, when it is run on batches and on them joined."""

import os
from contextlib import suppress
from random import Random

import numpy as np

import opwright as ow
from opwright.runtime.cluster.batches import BatchSizes
from opwright.runtime.cluster.dependence import EXAMPLES, FIXED, MEAN, SUM
from opwright.runtime.cluster.examples import ExampleFlow

GRAPHS = int(os.environ.get("OPWRIGHT_EXAMPLES", "30"))


def axis(r, x):
    return r.randrange(x.rank)


def sizes(r, tf, x, y, choices):
    """One for each axis of `x`: its own, one of `y`'s, or a number."""

    def size(at):
        own, other = tf.gather(tf.shape(x), at, 0), tf.gather(tf.shape(y), axis(r, y), 0)
        return r.choice([own, own, own, other, *map(np.int32, choices)])

    return tf.stack([size(at) for at in range(x.rank)])


def ids(tf, x):
    return tf.dtypes.cast(x > 0, "int32")


OPS = [
    lambda r, tf, x, y: x * y,
    lambda r, tf, x, y: x @ y,
    lambda r, tf, x, y: tf.math.add_n([x, y]),
    lambda r, tf, x, y: tf.nn.softmax(x),
    lambda r, tf, x, y: r.choice([tf.sum, tf.math.mean, tf.max])(x, axis(r, x), keep_dims=True),
    lambda r, tf, x, y: r.choice([tf.sum, tf.math.mean])(x, axis(r, x)),
    lambda r, tf, x, y: tf.linalg.transpose(x, r.sample(range(x.rank), x.rank)),
    lambda r, tf, x, y: tf.expand_dims(x, r.randint(0, x.rank)),
    lambda r, tf, x, y: tf.concat([x, y], axis(r, x)),
    lambda r, tf, x, y: tf.stack([x, y], axis=axis(r, x)),
    lambda r, tf, x, y: tf.split(axis(r, x), x, 2).output[1],
    lambda r, tf, x, y: tf.reshape(x, r.sample([-1, 2, r.choice([1, 2])], 3)[: r.randint(2, 3)]),
    lambda r, tf, x, y: tf.reshape(x, sizes(r, tf, x, y, [-1, 2])),
    lambda r, tf, x, y: tf.slice(x, [0] * x.rank, sizes(r, tf, x, y, [-1, 1])),
    lambda r, tf, x, y: tf.tile(x, sizes(r, tf, x, y, [1] * 8 + [2])),
    lambda r, tf, x, y: tf.broadcast_to(x, tf.shape(y)),
    lambda r, tf, x, y: tf.fill(sizes(r, tf, x, y, [2]), np.float64(2)),
    lambda r, tf, x, y: tf.pad(x, [[r.choice([0, 0, 1]), 0] for _ in range(x.rank)]),
    lambda r, tf, x, y: tf.gather(x, ids(tf, y), axis(r, x)),
    lambda r, tf, x, y: tf.math.unsorted_segment_sum(x, ids(tf, y), 2),
    lambda r, tf, x, y: tf.dynamic_partition(x, ids(tf, y), 2).outputs[1],
]


def random_graph(seed):
    r, numbers = Random(seed), np.random.default_rng(seed)
    with ow.Ops.create(graph := ow.Graph()) as tf:
        feeds = [tf.placeholder("float64", shape) for shape in ([None, 4], [None], [None, None])]
        shapes = [4], [1, 4], [4, 4], [8, 2]
        tensors = [*feeds, *feeds, *(tf.constant(numbers.normal(size=each)) for each in shapes)]
        for _ in range(40):
            with suppress(ow.OpwrightError):
                y = r.choice(OPS)(r, tf, r.choice(tensors), r.choice(tensors))
                tensors += [y] if y.rank and y.rank < 4 else []
    # Some are as long as they are wide.
    batches = [[numbers.normal(size=s) for s in ((n, 4), n, (n, 4))] for n in (4, r.choice([2, 4]))]
    return graph, [each.as_output() for each in feeds], tensors[10:], batches


def check(seed):
    """Gives how many tensors that depend on the batch it could compare."""
    graph, feeds, tensors, batches = random_graph(seed)
    flow = ExampleFlow(graph, BatchSizes({feed: feed.rank for feed in feeds}, ()))
    session, checked = ow.Session(graph), 0
    given = [
        dict(zip(feeds, x, strict=True))
        for x in (*batches, map(np.concatenate, zip(*batches, strict=True)))
    ]
    for tensor in tensors:
        dependence, _, at, source, _ = flow[tensor.as_output()]
        if dependence not in (EXAMPLES, FIXED, MEAN, SUM):
            continue
        try:
            parts = [session.run(tensor, each) for each in given[:2]]
        except ow.OpwrightError:
            continue  # as a worker would raise
        if dependence is EXAMPLES:
            pooled = np.concatenate(parts, at)
        elif dependence is MEAN:
            weights = [session.run(source, each).size for each in given[:2]]
            pooled = sum(x * n for x, n in zip(parts, weights, strict=True) if n) / sum(weights)
        else:
            pooled = sum(parts) if dependence is SUM else parts[1]
        np.testing.assert_allclose(pooled, session.run(tensor, given[2]), atol=1e-9, strict=True)
        checked += dependence is not FIXED
    return checked


def test_random_graphs():
    assert sum(map(check, range(GRAPHS))) > GRAPHS
