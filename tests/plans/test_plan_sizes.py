"""Sizes that change from run to run."""

from itertools import product

import numpy as np
import pytest
from plan_helpers import COUNTS, assert_same_bits, explained, normal, noted_shapes

import opwright as ow


def merged_step(tf, table, ids, rows):
    merged = tf.sparse.merge_slices(ids, rows)
    values = tf.math.tanh(merged.merged_values) * 2
    norm = tf.sum(values * values, [0, 1])
    return [values, norm], table.assign_scatter_add(merged.merged_indices, values / norm)


def test_data_sized_results_stay_in_c(tf, session, python_work):
    eager = ow.Ops.create(ow.EagerSession())
    tables = [each.variable(normal(3000, 4)) for each in (tf, eager)]
    ids, rows = tf.placeholder("int64"), normal(3000, 4, seed=1)
    fetches, update = merged_step(tf, tables[0], ids, rows)
    for number, distinct in enumerate([5, 2, 3000, 1, 77, 1500]):
        batch = np.arange(3000) % distinct
        python_work.clear()
        results = session.run(fetches, {ids: batch}, update)
        assert python_work == [] or number == 0 or distinct == 1
        assert_same_bits(results, merged_step(eager, tables[1], batch, rows)[0])
    assert_same_bits([session.run(tables[0])], tables[1:])


def test_no_ids_at_all(tf, session):
    table, ids, rows = tf.variable(normal(3, 4)), tf.placeholder("int64"), tf.placeholder("float32")
    fetches, update = merged_step(tf, table, ids, rows)
    values, norm = session.run(fetches, {ids: np.arange(0), rows: normal(0, 4)}, update)
    assert (values.shape, norm) == ((0, 4), 0)


def test_a_dimension_follows_the_length(tf, session, mine):
    x = tf.placeholder("float32")
    y = -mine.share(-tf.unique(x).y)
    assert session.run(y, {x: [2, 4, 4, 4]}).tolist() == [1, 2]
    assert session.run(y, {x: [2, 4, 8, 12]}).tolist() == [0.5, 1, 2, 3]


def test_unrelated_lengths_broadcast_or_are_refused(tf, session):
    x, y = tf.placeholder("int32"), tf.placeholder("int32")
    total = -(tf.unique(x).y + tf.unique(y).y)
    assert session.run(total, {x: [1, 2, 3], y: [4, 5, 6]}).tolist() == [-5, -7, -9]
    assert session.run(total, {x: [1, 1, 1], y: [4, 5, 6]}).tolist() == [-5, -6, -7]
    with pytest.raises(ow.ShapeMismatchError, match="node 'Add'"):
        session.run(total, {x: [1, 1, 2], y: [4, 5, 6]})


def test_shapes_that_follow_from_a_length_or_from_a_feed(tf, session):
    x, shape = tf.placeholder("int32"), tf.placeholder("int32")
    distinct = tf.unique(x).y
    fetches = [-tf.concat([distinct, distinct], 0), tf.slice(distinct, [1], [2])]
    fetches.append(-tf.reshape(x, shape))
    twice, part, matrix = session.run(fetches, {x: [1, 2, 3, 3], shape: [2, 2]})
    assert (twice.tolist(), part.tolist()) == ([-1, -2, -3] * 2, [2, 3])
    assert matrix.tolist() == [[-1, -2], [-3, -3]]
    assert session.run(fetches, {x: [1, 2, 3, 3], shape: [4, 1]})[2].shape == (4, 1)
    with pytest.raises(ow.OpwrightError, match="node 'Slice'"):
        session.run(fetches, {x: [1, 2, 2, 2], shape: [2, 2]})


def test_a_changing_batch_is_soon_bound_once_for_all(tf, session, python_work):
    def model(tf, x):
        return [tf.math.mean(tf.nn.softmax(tf.nn.relu(x @ normal(8, 5) + 1)), 0)]

    eager, x = ow.Ops.create(ow.EagerSession()), tf.placeholder("float32", [None, 8])
    run = session.make_callable(model(tf, x), [x])
    for size in range(2, 40):
        python_work.clear()
        results = run(batch := normal(size, 8))
        assert python_work == [] or size < 10
        assert_same_bits(results, model(eager, eager.constant(batch)))
    with pytest.raises(ow.ShapeMismatchError, match=r"must have shape \[\?, 8\]"):
        run(normal(50, 7))


def test_feeds_of_unrelated_lengths_are_soon_bound_once_for_all(tf, session, python_work):
    x, y, z = (tf.placeholder("float32", [None]) for _ in range(3))
    run = session.make_callable([tf.sum(x * y + 1, 0), tf.sum(z * z, 0)], [x, y, z])
    random = np.random.default_rng(0)
    for number in range(60):
        a, c = (np.ones(random.integers(2, 12), "float32") for _ in range(2))
        python_work.clear()
        assert run(a, a, c) == [2 * len(a), len(c)]
        assert python_work == [] or number < 10
    assert len(run.plan()._tables) <= 6
    assert run(np.ones(30, "float32"), np.ones(1, "float32"), c) == [60, len(c)]


def test_the_tables_of_a_plan_are_bounded(tf, session):
    x = tf.placeholder("float32")
    run = session.make_callable(tf.size(-x), [x])
    assert [run(normal(2, size)) for size in range(100)] == list(range(0, 200, 2))
    assert len(run.plan()._tables) <= 32


@pytest.mark.parametrize("optimizer", [ow.optimizers.AdaGrad, ow.optimizers.Ftrl])
def test_a_pooled_step_builds_no_row_for_each_id(tf, session, optimizer, python_work):
    table, ids = tf.variable(normal(500, 16)), tf.placeholder("int64", [None])
    pooled = tf.nn.embedding_bag(table, ids, np.arange(0, 4000, 40))
    step = optimizer(0.1).minimize(tf.sum(pooled * pooled, [0, 1]))
    feeds = {ids: np.arange(4000) % 300}
    plan = explained(session, feeds=feeds, targets=step)
    assert "[4000" not in plan and "(copy)" not in plan and "float32[?, 16]" in plan
    session.run(feeds=feeds, targets=step)
    python_work.clear()
    session.run(feeds={ids: np.arange(4000) % 77}, targets=step)
    assert python_work == []


def length_of(tf, x):
    return tf.gather(tf.shape(x), 0, 0)


RESIZED = {
    "concat": lambda tf, x, y: tf.concat([x, y, x], 0),
    "rest": lambda tf, x, y: tf.slice(x, [3, 1], [-1, 2]),
    "box": lambda tf, x, y: tf.slice(x, [2, 0], [4, 4]),
    "halves": lambda tf, x, y: tf.split(0, x, 2)[1],
    "rows": lambda tf, x, y: tf.reshape(x, [-1, 6]),
    "view": lambda tf, x, y: tf.sum(tf.expand_dims(-x, 1), 2),
    "pad": lambda tf, x, y: tf.pad(x, [[1, 2], [0, 1]]),
    "sum": lambda tf, x, y: tf.math.tanh(x) * y + x,
    "fixed": lambda tf, x, y: x * normal(6, 4),
    "product": lambda tf, x, y: tf.linalg.mat_mul(x, y, transpose_a=True),
    "measured": lambda tf, x, y: tf.fill(tf.stack([2 * length_of(tf, x), 3]), 1.0),
    "like": lambda tf, x, y: tf.reshape(y, tf.shape(x)),
    "counted": lambda tf, x, y: tf.gather(y, tf.range(1, length_of(tf, x), 2), 0),
    "axis": lambda tf, x, y: tf.sum(tf.sum(x, 1), length_of(tf, y) - 6),
}


@pytest.mark.parametrize("name", RESIZED)
def test_a_resizable_table_gives_the_eager_result_or_error(tf, session, python_work, name):
    eager = ow.Ops.create(ow.EagerSession())
    feeds = [tf.placeholder("float32", [None, 4]) for _ in range(2)]
    run = session.make_callable(-RESIZED[name](tf, *feeds), feeds)
    for lengths in [(n, n) for n in range(12, 42, 6)] + list(product(range(9), (0, 1, 6, 8))):
        arrays = [normal(n, 4, seed=seed) for seed, n in enumerate(lengths)]
        python_work.clear()
        try:
            expected = -RESIZED[name](eager, *map(eager.constant, arrays))
        except ow.OpwrightError as error:
            with pytest.raises(type(error)):
                run(*arrays)
            continue
        python_work.clear()
        assert_same_bits([run(*arrays)], [expected])
        assert python_work == [] or lengths != (6, 6) or name == "axis"


def test_a_kernel_may_compute_with_the_length(tf, session, mine, python_work):
    x = tf.placeholder("float32", ["n"])
    steps = mine.differences(-x)
    assert str(steps.symbolic_shape) == "[n - 1]"
    run = session.make_callable(steps, [x])
    for size in [*range(12, 0, -1)]:
        python_work.clear()
        assert_same_bits([run(values := normal(size))], [np.diff(-values)])
        assert python_work == [] or not 2 < size < 8
    with pytest.raises(ow.ShapeMismatchError, match="must be at least 0"):
        run(normal(0))


@pytest.mark.parametrize("rule", range(len(COUNTS)))
def test_a_packs_shape_function_may_compute_with_the_length(tf, session, mine, python_work, rule):
    x = tf.placeholder("float32", [None])
    head = mine.head(tf.unique(x).y, rule)
    run = session.make_callable(tf.fill(tf.shape(head), 0.0) - head, [x])
    for count in range(1, 14):
        python_work.clear()
        found = run(np.arange(20, dtype="float32") % count)
        assert found.tolist() == [-k for k in range(COUNTS[rule](count))]
    assert ("Head" in python_work) == (rule == 3) and "Sub" not in python_work


def test_a_packs_shape_function_is_shown_no_symbol(tf, session, mine):
    noted_shapes.clear()
    x = tf.placeholder("float32", ["batch", 2])
    y = mine.note(x)
    assert noted_shapes == [(None, 2)] and y.shape == (None, 2)
    for size in range(2, 9):
        assert session.run(-y, {x: normal(size, 2)}).shape == (size, 2)
    assert {type(size) for shape in noted_shapes for size in shape} == {int, type(None)}
