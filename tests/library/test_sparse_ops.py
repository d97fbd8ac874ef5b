"""The ops that move rows by id, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.runtime.transforms.autodiff import IndexedSlices

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
WIDTHS = [0, 1, 2, 3, 8, 16, 24, 32, 120, 200, 203]

tf = ow.Ops.create()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def summed(rows, targets, count):
    """Adds in order, 16-bit floats in float32."""
    is_half = rows.dtype in FLOATS[:2]
    sums = np.zeros((count, *rows.shape[1:]), np.float32 if is_half else rows.dtype)
    np.add.at(sums, targets, rows.astype(sums.dtype))
    return sums.astype(rows.dtype)


def first_seen(ids):
    numbers = {}
    positions = [numbers.setdefault(each, len(numbers)) for each in ids.tolist()]
    return list(numbers), positions


def gradient(function, x, seed):
    with tf.scope.env.record():
        x = tf.constant(x)
        loss = function(x) * seed
    return ow.gradients([loss], [x])[0]


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("ids_shape", [(), (0,), (50,), (3, 4)])
def test_gather_on_every_axis(rng, dtype, ids_shape):
    for shape in [(7,), (7, 8), (5, 3, 16), (4, 32), (6, 0)]:
        params = rng.integers(0, 100, shape).astype(dtype)
        for axis in range(-len(shape), len(shape)):
            if shape[axis]:
                ids = rng.integers(0, shape[axis], ids_shape, np.int32)
                result = tf.gather(params, ids, axis).numpy()
                assert_array_equal(result, params.take(ids, axis), strict=True)


def test_a_large_gather_is_shared_between_threads(rng, threads):
    params, ids = rng.random((3, 1000, 16), np.float32), rng.integers(0, 1000, 9001)
    assert_array_equal(tf.gather(params, ids, 1).numpy(), params[:, ids])


@pytest.mark.parametrize("axis", [0, -2, 1, -1])
def test_gather_gradients(rng, axis):
    params, ids = rng.random((4, 4)), np.array([[3, 0], [3, 1]])
    seed = rng.random(params.take(ids, axis).shape)
    found = gradient(lambda x: tf.gather(x, ids, axis), params, seed)
    assert isinstance(found, IndexedSlices) == (axis in (0, -2))
    if isinstance(found, IndexedSlices):
        assert_array_equal(found.to_dense().numpy(), summed(seed.reshape(4, 4), ids.ravel(), 4))
    else:
        assert_array_equal(found.numpy(), summed(seed.reshape(4, 4).T, ids.ravel(), 4).T)


@pytest.mark.parametrize("shape", [(3, 2), (None, 2), (None, None), None])
@pytest.mark.parametrize("feeds_axis", [False, True])
def test_gather_gradients_with_unknown_shapes(shape, feeds_axis):
    graph = ow.Graph()
    g = ow.Ops.create(graph)
    params, ids = g.placeholder(np.float32, shape), g.placeholder(np.int32, None)
    axis = g.placeholder(np.int32, ()) if feeds_axis else g.constant(0)
    (found,) = ow.gradients([g.gather(params, ids, axis)], [params])
    feeds = {params: np.ones((3, 2), np.float32), ids: np.int32([[2, 0], [2, 2]])}
    feeds |= {axis: np.int32(0)} if feeds_axis else {}
    dense = ow.Session(graph).run(found if feeds_axis else found.to_dense(), feeds)
    assert dense.tolist() == [[1, 1], [0, 0], [3, 3]]


@pytest.mark.parametrize("lookup", ["gather", "bag"])
def test_a_table_gradient_outlives_an_update(lookup):
    table = tf.variable(np.ones((3, 2), np.float32))
    with tf.scope.env.record():
        rows = (
            tf.gather(table, [2], 0) if lookup == "gather" else tf.nn.embedding_bag(table, [2], [0])
        )
    tf.assign_add(table, np.ones((3, 2), np.float32))
    (found,) = ow.gradients([rows], [table])
    assert found.to_dense().numpy().tolist() == [[0, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int32, np.uint64, *FLOATS])
@pytest.mark.parametrize("count", [0, 1, 11, 3000])
def test_unique(rng, dtype, count):
    x = rng.integers(-500, 500, count).astype(dtype)
    distinct, positions = first_seen(x)
    result = tf.unique(x, out_idx=np.int64)
    assert_array_equal(result.y.numpy(), np.array(distinct, dtype), strict=True)
    assert_array_equal(result.idx.numpy(), np.int64(positions), strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_unique_compares_floats_as_numbers(dtype):
    result = tf.unique(np.array([-0.0, np.nan, 0.0, np.inf, np.nan, -np.inf, np.inf], dtype))
    assert result.idx.numpy().tolist() == [0, 1, 0, 2, 3, 4, 2]
    assert np.signbit(result.y.numpy()[0])


@pytest.mark.parametrize("stride", [1, 2**16, 2**32, 2**32 + 1, 2**46, 2971215073, -1])
def test_unique_on_strided_ids(stride):
    ids = np.arange(100_000) * stride
    result = tf.unique(np.tile(ids, 2))
    assert_array_equal(result.y.numpy(), ids)
    assert_array_equal(result.idx.numpy(), np.tile(np.arange(100_000), 2))


@pytest.mark.parametrize("count", [8191, 8192, 32_768, 70_001])
@pytest.mark.parametrize("repeating", [0.15, 1])  # the share of the ids that are skewed
def test_skewed_ids_are_numbered_in_order(rng, threads, count, repeating):
    ids = np.where(np.arange(count) < repeating * count, rng.zipf(1.3, count), np.arange(count))
    values = rng.random(count, np.float32)
    distinct, positions = first_seen(ids)
    assert tf.unique(ids).idx.numpy().tolist() == positions
    merged = tf.sparse.merge_slices(ids, values)
    assert merged.merged_indices.numpy().tolist() == distinct
    assert_array_equal(merged.merged_values.numpy(), summed(values, positions, len(distinct)))


@pytest.mark.parametrize("position", [0, 30_000, 59_999])
def test_any_thread_finds_a_bad_id(threads, position):
    ids = np.zeros(60_000, np.int64)
    ids[position:] = 3
    with pytest.raises(ow.InvalidArgumentError, match=rf"ids\[{position}\] is 3"):
        tf.nn.embedding_bag(ROWS, ids, [0])


def test_a_large_segment_gradient_is_shared_between_threads(rng, threads):
    grad, ids = rng.random((9, 16), np.float32), rng.integers(-1, 9, 9001)
    expected = grad[ids] * (ids >= 0)[:, None]
    assert_array_equal(tf.math.unsorted_segment_sum_grad(grad, ids).numpy(), expected)


def test_equal_elements_share_the_gradient_of_unique():
    found = gradient(lambda x: tf.unique(x).y, np.array([5.0, 7, 5]), np.array([4.0, 3]))
    assert found.numpy().tolist() == [2, 3, 2]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, *FLOATS])
def test_segment_sums(rng, dtype, isa):
    for width in WIDTHS:
        data, ids = (rng.random((60, width)) * 100).astype(dtype), rng.integers(-2, 9, 60)
        expected = summed(data[ids >= 0], ids[ids >= 0], 11)
        result = tf.math.unsorted_segment_sum(data.reshape(6, 10, width), ids.reshape(6, 10), 11)
        assert_array_equal(result.numpy(), expected, strict=True)
        ids = np.sort(ids + 3)
        assert_array_equal(tf.math.segment_sum(data, ids).numpy(), summed(data, ids, ids[-1] + 1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count", [0, 700])
def test_merge_slices(rng, dtype, count, threads):
    for width in WIDTHS:
        ids, values = rng.integers(-90, 90, count) << 40, rng.random((count, width)).astype(dtype)
        distinct, positions = first_seen(ids)
        result = tf.sparse.merge_slices(ids, values)
        assert result.merged_indices.numpy().tolist() == distinct
        assert_array_equal(result.merged_values.numpy(), summed(values, positions, len(distinct)))


def test_scatter_div_applies_repeats_in_order():
    table = np.float32([[12, 24], [5, 7]])
    tf.scatter_div(table, [0, 0], np.float32([[2, 3], [3, 4]]))
    assert table.tolist() == [[2, 2], [5, 7]]


@pytest.mark.parametrize("row", [(), (0,), (2,), (3, 5)])
def test_stitching_undoes_partitioning(rng, row):
    data, partitions = rng.random((4, 5, *row), np.float32), rng.integers(0, 3, (4, 5))
    parts = list(tf.dynamic_partition(data, partitions, 4))
    for k, part in enumerate(parts):
        assert_array_equal(part.numpy(), data[partitions == k], strict=True)
    places = list(tf.dynamic_partition(np.arange(20).reshape(4, 5), partitions, 4))
    assert_array_equal(tf.dynamic_stitch(places, parts).numpy(), data.reshape(20, *row))

    def round_trip(x):
        return tf.dynamic_stitch(places, list(tf.dynamic_partition(x, partitions, 4)))

    assert_array_equal(gradient(round_trip, data, data.reshape(20, *row)).numpy(), data)


def test_the_last_stitched_row_wins_and_gaps_are_zeros():
    def stitch(x):
        return tf.dynamic_stitch([[3, 0, 0], 3], [x, np.float64(9)])

    x = np.array([1.0, 2, 3])
    assert stitch(x).numpy().tolist() == [3, 0, 0, 9]
    assert gradient(stitch, x, np.array([5.0, 6, 7, 8])).numpy().tolist() == [0, 0, 5]


def random_bags(rng, count):
    lengths = rng.integers(0, 9, count)
    lengths[[0, -1]] = 0
    bag_of = np.repeat(np.arange(count), lengths)
    return rng.integers(0, 50, len(bag_of)), np.cumsum(lengths) - lengths, bag_of, lengths


@pytest.mark.parametrize("dtype", FLOATS)
def test_bags_are_summed_in_order(rng, dtype, isa, threads):
    ids, offsets, bag_of, _ = random_bags(rng, 200)
    distinct, positions = first_seen(ids)
    for width in WIDTHS:
        table, seed = (rng.random((rows, width)).astype(dtype) for rows in (50, 200))
        pooled = tf.nn.embedding_bag(table, ids, offsets)
        assert_array_equal(pooled.numpy(), summed(table[ids], bag_of, 200), strict=True)
        found = gradient(lambda x: tf.nn.embedding_bag(x, ids, offsets), table, seed)
        assert found.is_merged
        assert found.indices.numpy().tolist() == distinct
        assert_array_equal(found.values.numpy(), summed(seed[bag_of], positions, len(distinct)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("row", [(), (3,), (16,), (3, 8), (139,)])
def test_weighted_bags(rng, dtype, mode, row):
    ids, offsets, bag_of, lengths = random_bags(rng, 20)
    offsets = np.int32([*offsets, len(ids)])
    given = [rng.random(shape).astype(dtype) for shape in [(50, *row), len(ids), (20, *row)]]
    with tf.scope.env.record():
        xs = [tf.constant(array) for array in given[:2]]
        pooled = tf.nn.weighted_embedding_bag(
            xs[0], ids, offsets, xs[1], mode=mode, include_last_offset=True
        )
        loss = pooled * given[2]
    table_grad, weights_grad = ow.gradients([loss], xs)

    table, weights, seed = (array.astype(float).reshape(len(array), -1) for array in given)
    share = 1 / lengths[bag_of, None] if mode == "mean" else 1
    for found, expected in [
        (pooled, summed(table[ids] * weights * share, bag_of, 20)),
        (table_grad.to_dense(), summed(seed[bag_of] * weights * share, ids, 50)),
        (weights_grad, (table[ids] * seed[bag_of] * share).sum(1)),
    ]:
        tolerance = float(ml_dtypes.finfo(dtype).eps) * (1 if dtype in FLOATS[:2] else 8)
        assert_allclose(found.numpy().astype(float).ravel(), expected.ravel(), rtol=tolerance)


def test_bags_of_nothing():
    table, none = np.ones((0, 2), np.float32), np.int32([])
    assert tf.nn.embedding_bag(table, none, none).shape == (0, 2)
    assert tf.nn.embedding_bag(table, none, [0], include_last_offset=True).shape == (0, 2)
    assert tf.nn.embedding_bag(table, none, [0], mode="mean").numpy().tolist() == [[0, 0]]


def test_shapes_in_a_graph():
    g = ow.Ops.create(ow.Graph())
    rows, ids = g.placeholder(np.float32, (None, 4)), g.placeholder(np.int64, (None,))
    assert g.gather(rows, [[0, 1]], 1).shape == (None, 1, 2)
    assert g.sparse.merge_slices(ids, rows).merged_values.shape == (None, 4)
    assert g.math.segment_sum(rows, ids).shape == (None, 4)
    assert g.math.unsorted_segment_sum(rows, ids, 3).shape == (3, 4)
    assert [part.shape for part in g.dynamic_partition(rows, ids, 2)] == [(None, 4)] * 2
    assert g.dynamic_stitch([ids], [rows]).shape == (None, 4)
    assert g.nn.embedding_bag(rows, ids, [0, 1, 2], include_last_offset=True).shape == (2, 4)


ROWS, NO_IDS = np.ones((3, 2), np.float32), np.int32([])
MISTAKES = [
    (r"GatherV2: indices\[1\] is 3, .* \[0, 3\)", lambda: tf.gather(ROWS, [0, 3], 0)),
    (r"indices.flat\[1\] is -1", lambda: tf.gather(ROWS, [[0, -1]], 0)),
    (r"indices\[0\] is 0, .* \[0, 0\)", lambda: tf.gather(ROWS[:0], [0], 0)),
    (r"GatherV2: .*axis 2", lambda: tf.gather(ROWS, [0], 2)),
    (r"at least rank 1", lambda: tf.gather(1.0, [0], 0)),
    (r"GatherGrad: grad has shape", lambda: tf.gather_grad(ROWS, [0], 0, [3, 2])),
    (r"segment_ids\[2\] is 2", lambda: tf.math.unsorted_segment_sum(ROWS, [0, 1, 2], 2)),
    (r"num_segments .* -1", lambda: tf.math.unsorted_segment_sum(ROWS, [0, 1, 2], -1)),
    (r"does not start with \(2,\)", lambda: tf.math.unsorted_segment_sum(ROWS, [0, 1], 2)),
    (r"must be sorted", lambda: tf.math.segment_sum(ROWS, [0, 2, 1])),
    (r"segment_ids\[0\] is -1", lambda: tf.math.segment_sum(ROWS, [-1, 0, 1])),
    (r"MergeSlices: values has shape", lambda: tf.sparse.merge_slices([0, 1], ROWS)),
    (r"partitions\[2\] is 2", lambda: tf.dynamic_partition(ROWS, [0, 1, 2], 2)),
    (r"PartitionedGather: T has no input", lambda: tf.partitioned_gather([], [0])),
    (r"num_partitions", lambda: tf.dynamic_partition(ROWS, [0, 0, 0], 0)),
    (r"has 3 rows, but .* 2", lambda: tf.dynamic_partition_grad([ROWS], [0, 0])),
    (r"indices\[0\]\[1\] is -1", lambda: tf.dynamic_stitch([[0, -1, 1]], [ROWS])),
    (r"a row of data\[1\]", lambda: tf.dynamic_stitch([[0, 1, 2], [3, 4]], [ROWS, ROWS.T])),
    (r"EmbeddingBag: ids\[1\] is 3", lambda: tf.nn.embedding_bag(ROWS, [0, 3], [0])),
    (r"offsets\[0\] is 1", lambda: tf.nn.embedding_bag(ROWS, [0, 1], [1])),
    (r"offsets\[2\] is 1, .* before is 2", lambda: tf.nn.embedding_bag(ROWS, [0, 1], [0, 2, 1])),
    (r"offsets\[1\] is 3, .* 2 ids", lambda: tf.nn.embedding_bag(ROWS, [0, 1], [0, 3])),
    (r"offsets is empty", lambda: tf.nn.embedding_bag(ROWS, [0], NO_IDS)),
    (r"last offset is 0", lambda: tf.nn.embedding_bag(ROWS, [0], [0], include_last_offset=True)),
    (r"needs an element", lambda: tf.nn.embedding_bag(ROWS, [0], NO_IDS, include_last_offset=True)),
    (r"weights has shape", lambda: tf.nn.weighted_embedding_bag(ROWS, [0], [0], [1.0, 2.0])),
    (r"grad has shape", lambda: tf.nn.embedding_bag_grad(ROWS, [0], [0], [1.0])),
    (r"weight_count is 2", lambda: tf.nn.embedding_bag_grad(ROWS[:1], [0], [0], [1.0, 2.0])),
]


@pytest.mark.parametrize(("message", "call"), MISTAKES, ids=[message for message, _ in MISTAKES])
def test_mistakes_are_explained(message, call):
    with pytest.raises(ow.OpwrightError, match=message):
        call()


def test_an_id_that_implies_too_many_rows():
    with pytest.raises(MemoryError, match="SegmentSum"):
        tf.math.segment_sum(ROWS, np.int64([0, 0, 2**62]))
