"""Sparse updates apply repeated ids in order, and check every id first."""

import numpy as np
import pytest
from native_helpers import LAYOUTS, small_integers, unaligned

import opwright as ow
from opwright import ops


def last_writes(table, ids, updates):
    expected = table.copy()
    for position, row in enumerate(ids):
        expected[row] = updates[position]
    return expected


@pytest.mark.parametrize("row_shape", [(), (16,), (3, 5)])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_repeats_apply_in_order(isa, threads, row_shape, index):
    rng = np.random.default_rng(0)
    ids = (rng.zipf(1.2, 30_000) % 2000).astype(index)
    updates = rng.normal(size=(len(ids), *row_shape)).astype(np.float32)
    table = np.zeros((2000, *row_shape), np.float32)

    expected = last_writes(table, ids, updates)
    ops.scatter_update(table, ids, updates)
    np.testing.assert_array_equal(table, expected)

    np.add.at(expected, ids, updates)  # float sums, which depend on their order
    ops.scatter_add(table, ids, updates)
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 511, 512, 513, 575, 576, 577, 1088, 1089])
def test_counts_around_a_batch(count):
    table = np.zeros(7, np.int64)
    ids = np.arange(count) % 7
    ops.scatter_add(table, ids, np.arange(count))
    np.testing.assert_array_equal(table, np.bincount(ids, np.arange(count), 7))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(threads, layout, dtype):
    for row_shape, count in [((), 9000), ((5,), 9000), ((4, 3), 9000), ((20_000,), 40), ((0,), 9)]:
        ids = np.random.default_rng(0).integers(0, 30, count)
        start = small_integers((30, *row_shape), dtype, 1)
        updates = small_integers((count, *row_shape), dtype, 2)
        expected = start.copy()
        np.add.at(expected, ids, updates)
        for other in (layout, "contiguous"):
            table = LAYOUTS[layout](start)
            ops.scatter_add(table, LAYOUTS[other](ids), LAYOUTS[other](updates))
            np.testing.assert_array_equal(table, expected)


def test_unaligned_ids():
    table = np.zeros(3)
    ops.scatter_add(table, unaligned(np.array([2, 0, 2])), np.ones(3))
    assert table.tolist() == [1, 0, 2]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("row_count", [50, 3000])  # ids repeat often, or now and then
def test_sparse_ftrl_equals_dense_ftrl_row_by_row(isa, threads, row_count, dtype):
    rng = np.random.default_rng(0)
    for width, count in [(1, 3000), (1, 1), (2, 65), (3, 577), (4, 1089), (8, 64), (15, 3000)]:
        ids = rng.integers(0, row_count, count)
        grad = rng.normal(size=(count, width)).astype(dtype)
        dense = rng.uniform(0.1, 1, (3, row_count, width)).astype(dtype)
        sparse = np.stack(dense, 1).swapaxes(0, 1)  # each row lies beside its slots
        ops.train.sparse_apply_ftrl_v1(*sparse, grad, ids, 0.1, 0.01, 0.02, -0.5)
        while len(ids):
            rows, firsts = np.unique(ids, return_index=True)
            state = dense[:, rows]
            ops.train.apply_ftrl_v1(*state, grad[firsts], 0.1, 0.01, 0.02, -0.5)
            dense[:, rows] = state
            ids, grad = np.delete(ids, firsts), np.delete(grad, firsts, 0)
        np.testing.assert_array_equal(sparse, dense)


@pytest.mark.parametrize(
    ("index", "bad"),
    [(np.int32, bad) for bad in (-1, 10, 2**31 - 1, -(2**31))]
    + [(np.int64, bad) for bad in (-1, 10, 2**32 + 1, 2**63 - 1, -(2**63))],
)
@pytest.mark.parametrize("position", [0, 70, 100])
def test_a_bad_id_changes_nothing(isa, index, bad, position):
    table, ids = np.zeros(10), np.full(101, 9, index)
    ids[position] = bad
    with pytest.raises(ow.OpwrightError) as caught:
        ops.scatter_add(table, ids, np.ones(101))
    assert str(caught.value) == (
        f"ScatterAdd: indices[{position}] is {bad}, which is not in [0, 10): ref has 10 rows"
    )
    assert not table.any()


@pytest.mark.parametrize("shape", [(0, 2), (4, 0)])
def test_ids_into_an_empty_table_are_checked(shape):
    with pytest.raises(ow.OpwrightError, match=f"has {shape[0]} rows"):
        ops.scatter_add(np.zeros(shape), np.array([shape[0]]), np.ones((1, shape[1])))


def test_an_int32_id_reaches_past_2_to_the_31_elements():
    table = np.zeros((2**21 + 1, 1024), np.int8)  # untouched pages take no memory
    ops.scatter_add(table, np.array([2**21], np.int32), np.ones((1, 1024), np.int8))
    assert table[-1].all()
    assert not table[0].any()
