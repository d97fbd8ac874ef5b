"""A value that is never stored whole is still one value: it equals itself wherever it is compared."""

from pathlib import Path

import numpy as np
import pytest

import opwright as ow


@pytest.fixture(scope="module")
def ops():
    return ow.load(Path(__file__).with_name("compared_ops.yaml"))


def factors(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal((count, 100), np.float32) for count in (rows, columns))


def test_a_picked_score_neither_beats_nor_misses_itself(ops):
    x, w = factors(60, 300)
    ranks = ops.ranks(x, w, (x @ w.T).argmax(1))
    assert ranks.above.numpy().tolist() == [0] * 60
    assert ranks.kept.numpy().tolist() == [3] * 60


@pytest.mark.parametrize(("rows", "columns"), [(49, 1027), (97, 257), (1027, 49)])
def test_some_score_reaches_each_maximum(ops, rows, columns):
    for seed in range(10):  # only the last tile, of one row, would round otherwise
        winners = ops.winners(*factors(rows, columns, seed))
        assert (winners.by_row.numpy().sum(), winners.by_column.numpy().sum()) == (columns, rows)


def test_a_maximum_is_found_again_behind_a_scatter(ops):
    (x, w), group = factors(400, 300), np.arange(400) % 2
    tf = ow.Ops.create()
    rows = tf.variable(x)
    with tf.scope.env.record():
        y = ops.pooled_best(rows, w, group)
    best = (np.stack([x[0::2].sum(0), x[1::2].sum(0)]) @ w.T).argmax(0)
    due = np.stack([w[best == 0].sum(0), w[best == 1].sum(0)])[group]
    np.testing.assert_allclose(ow.gradients(y, rows).numpy(), due, atol=1e-3)
