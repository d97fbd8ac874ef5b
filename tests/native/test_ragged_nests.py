"""Ragged ranges cost their own lengths. At these sizes, all pairs of rows and terms would take hours."""

from pathlib import Path

import numpy as np
import pytest

import opwright as ow

ROWS, LENGTH = 400_000, 3
TERMS = ROWS * LENGTH
OFFSETS = np.arange(ROWS + 1) * LENGTH


@pytest.fixture(scope="module")
def ops():
    return ow.load(Path(__file__).with_name("ragged_ops.yaml"))


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def with_gradients(function, *arrays):
    """The result, and the gradients of its sum."""
    tf = ow.Ops.create()
    variables = [tf.variable(array) for array in arrays]
    with tf.scope.env.record():
        y = function(*variables)
    return [np.asarray(each.numpy()) for each in (y, *ow.gradients(y, variables))]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


def test_compressed_rows(ops):
    values, x = draw(TERMS, TERMS)
    columns = np.random.default_rng(1).permutation(TERMS)
    found = with_gradients(lambda a, b: ops.sparse_product(a, columns, OFFSETS, b), values, x)
    y = (values * x[columns]).reshape(ROWS, LENGTH).sum(1)
    assert_close(found, [y, x[columns], values[np.argsort(columns)]])


def test_a_position_counts_only_within_a_range(ops):
    (values,), columns = draw(TERMS), np.zeros(TERMS, np.int64)
    columns[-1] = 7
    y = ops.sparse_product(values, columns, OFFSETS[:-1], np.ones(1, np.float32))
    assert_close([y.numpy()], [values.reshape(ROWS, LENGTH).sum(1)[:-1]])
    with pytest.raises(ow.InvalidArgumentError, match="position 7 is out of range for axis 'n'"):
        ops.sparse_product(values, columns, OFFSETS, np.ones(1, np.float32))


def test_gathered_rows(ops):
    table, scores = draw((TERMS // 2, 2), TERMS)
    ids = np.random.default_rng(1).integers(len(table), size=TERMS)
    found = with_gradients(lambda a, b: ops.weighted_bags(a, b, ids, OFFSETS), table, scores)
    share = np.exp(scores).reshape(ROWS, LENGTH, 1)
    share /= share.sum(1, keepdims=True)
    rows = table[ids].reshape(ROWS, LENGTH, 2)
    y = (share * rows).sum(1)
    of_table = np.bincount(ids, share.ravel(), len(table))[:, None].repeat(2, 1)
    assert_close(found, [y, of_table, (share * (rows - y[:, None])).sum(2).ravel()])


@pytest.mark.parametrize(
    ("rows", "length", "lows"),
    [
        (ROWS, LENGTH, np.random.default_rng(1).permutation),
        (ROWS, LENGTH, np.arange),
        (600, 100, lambda count: np.arange(count) // 100 * 100),
    ],
    ids=["scattered", "sliding", "blocks"],
)
def test_products_within_ranges(ops, rows, length, lows):
    q, k, v = draw((rows, 2), (rows + length, 2), (rows + length, 1))
    low = lows(rows)
    high = low + length * (np.arange(rows) % 7 > 0)
    found = with_gradients(lambda *qkv: ops.range_products(*qkv, low, high), q, k, v)
    seen = low[:, None] + np.arange(length)
    kept = (seen < high[:, None])[..., None]
    score = (q[:, None] * k[seen]).sum(2, keepdims=True) * kept
    of_k, of_v = np.zeros_like(k), np.zeros_like(v)
    np.add.at(of_k, seen, q[:, None] * v[seen] * kept)
    np.add.at(of_v, seen, score)
    assert_close(found, [(score * v[seen]).sum(1), (k[seen] * v[seen] * kept).sum(1), of_k, of_v])
