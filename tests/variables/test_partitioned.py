import numpy as np
import pytest

import opwright as ow
from opwright.runtime.state.variables import PartitionInfo

fixed = ow.partitioners.fixed_size_partitioner
by_bytes = ow.partitioners.variable_axis_size_partitioner
min_max = ow.partitioners.min_max_variable_partitioner
TABLE = np.random.default_rng(0).normal(size=(10, 4)).astype("float32")


def split(count, array=TABLE, axis=0, **settings):
    settings |= {"initializer": ow.initializers.Constant(array), "dtype": array.dtype}
    return ow.get_partitioned_variable("t", partitioner=fixed(count, axis), **settings)


@pytest.mark.parametrize(
    ("partitioner", "counts"),
    [
        (fixed(3), [3, 1]),
        (fixed(9, axis=1), [1, 4]),
        (by_bytes(50), [4, 1]),
        (by_bytes(1), [10, 1]),
        (by_bytes(1, max_shards=3), [3, 1]),
        (min_max(), [1, 1]),
        (min_max(8, 50), [4, 1]),
        (min_max(3, 1), [3, 1]),
        (min_max(99, 1), [10, 1]),
    ],
)
def test_partitioners(partitioner, counts):
    assert partitioner(np.dtype("float32"), (10, 4)) == counts


@pytest.mark.parametrize(
    "call",
    [
        lambda: fixed(0),
        lambda: by_bytes(1, 0),
        lambda: min_max(1, 0),
        lambda: fixed(2, axis=2)("float32", (3, 3)),
        lambda: PartitionInfo("t", (4,), (3,), (2,)),
    ],
)
def test_impossible_splits_are_refused(call):
    with pytest.raises(ow.InvalidArgumentError):
        call()


def test_parts_are_ordinary_variables_with_their_own_blocks(env, value):
    table = split(3, regularizer=ow.regularizers.L2())
    parts = list(table)
    assert (table.name, table.dtype, table.shape, table.partitions) == ("t", "f", (10, 4), (3, 1))
    assert [part.name for part in parts] == ["t/part_0", "t/part_1", "t/part_2"]
    texts = [str(part.partition_info) for part in parts]
    assert texts == ["10 4 0,4:0,4", "10 4 4,3:0,4", "10 4 7,3:0,4"]
    assert np.array_equal(value(parts[1]), TABLE[4:7])
    assert ow.collections.global_variables() == ow.collections.trainable_variables() == parts
    assert len(env.get_collection(ow.Keys.REGULARIZATION_LOSSES)) == 1
    with ow.variable_scope(
        ow.VariableScope(reuse=ow.Reuse.REUSE_EXISTING_ONLY, partitioner=fixed(3))
    ):
        assert ow.get_partitioned_variable("t") is table
        assert ow.get_variable("t/part_1") is parts[1]


def test_each_part_has_its_own_random_stream(value):
    initializer = ow.initializers.RandomNormal(seed=1)
    w = ow.get_partitioned_variable(
        "w", shape=[4, 3], partitioner=fixed(4), initializer=initializer
    )
    assert len(set(value(w).flat)) == 12


def test_a_getter_sees_each_part(value):
    def doubled(next_getter, name, **settings):
        return next_getter(name, **settings) * 2

    with ow.variable_scope("a", custom_getter=doubled, reuse=ow.Reuse.REUSE_OR_CREATE_NEW):
        for _ in range(2):
            assert np.array_equal(value(split(3).gather([9, 0])), TABLE[[9, 0]] * 2)
    assert np.array_equal(value(ow.VariableStore.current()["a/t"]), TABLE)


@pytest.mark.parametrize(("count", "axis"), [(1, 0), (3, 0), (3, 1)])
def test_as_an_operand_it_is_the_concatenation(tf, value, recording, count, axis):
    table, scale = split(count, axis=axis), tf.variable(1.0)
    loss = table * table * scale
    assert np.array_equal(value(loss), TABLE * TABLE)
    gradients = ow.gradients(loss, table)
    assert np.array_equal(np.concatenate([value(g) for g in gradients], axis), 2 * TABLE)
    nested, of_scale = ow.gradients(loss, [table, scale])
    assert (len(nested), of_scale.shape) == (count, ())


def test_an_unrecorded_use_is_noticed(eager):
    table = split(2)
    early = table * 2
    with eager.record(), pytest.raises(ow.FailedPreconditionError, match="not recorded"):
        ow.gradients(early * 2, table)


def test_a_fetch_adds_no_node_and_is_read_last(graph):
    table = split(2)
    update = list(table)[1].assign(np.zeros((5, 4), "float32"))
    graph.freeze()
    assert not ow.Session(graph).run({"t": table}, targets=update)["t"][5:].any()


@pytest.mark.parametrize("count", [1, 3, 7, 10])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_lookup_is_routed_by_offsets(value, count, dtype):
    array = (TABLE * 9).astype(dtype)
    table = split(count, array)
    many = np.random.default_rng(1).integers(10, size=(90, 70))
    for ids in (many, np.int32(9), np.zeros(0, "int32")):
        rows = table.gather(ids)
        assert rows.shape == array[ids].shape
        assert np.array_equal(value(rows), array[ids])


@pytest.mark.parametrize("bad", [-1, 10, 2**40])
def test_every_id_is_checked(value, bad):
    table = split(3)
    for lookup in (table.gather, lambda ids: table.embedding_bag(ids, [0])):
        with pytest.raises(ow.InvalidArgumentError, match=f"{bad}.*10"):
            value(lookup([0, bad]))


def test_lookup_needs_a_split_by_rows(env):
    with pytest.raises(ow.InvalidArgumentError, match="axis 1"):
        split(2, axis=1).gather([0])


def test_each_part_gets_slices_of_its_own_rows(value, recording):
    table = split(3)
    weights = np.arange(4, dtype="float32").reshape(2, 2, 1)
    slices = ow.gradients(table.gather([[9, 1], [7, 9]]) * weights, table)
    assert [value(each.indices).tolist() for each in slices] == [[1], [], [2, 0, 2]]
    assert [value(each.values)[:, 0].tolist() for each in slices] == [[1], [], [0, 2, 3]]
    assert [each.dense_shape for each in slices] == [(4, 4), (3, 4), (3, 4)]


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_bags_match_those_of_the_whole_table(tf, value, recording, mode, is_weighted):
    table, whole = split(3), tf.variable(TABLE)
    weights = [tf.variable([1.0, 2, 3, 4, 5])] * is_weighted
    bags = ([9, 0, 9, 4, 0], [0, 3, 3], *weights)
    op = tf.nn.weighted_embedding_bag if is_weighted else tf.nn.embedding_bag
    got, expected = table.embedding_bag(*bags, mode=mode), op(whole, *bags, mode=mode)
    assert np.array_equal(value(got), value(expected))
    slices, *others = ow.gradients(got * got, [table, *weights])
    of_whole, *expected_others = ow.gradients(expected * expected, [whole, *weights])
    dense = np.concatenate([value(each.to_dense()) for each in slices])
    assert np.array_equal(dense, value(of_whole.to_dense()))
    assert [value(g).tolist() for g in others] == [value(g).tolist() for g in expected_others]


def test_parts_whose_rows_differ_are_refused_even_after_one_of_unknown_shape():
    tf = ow.Ops.create(ow.Graph())
    parts = [tf.placeholder("float32", shape) for shape in (None, [2, 3], [2, 4])]
    with pytest.raises(ow.ShapeMismatchError, match=r"a row of parts\[2\] has shape \(4,\)"):
        ow.op_class("PartitionedGather").create(tf.scope, parts, [0])
