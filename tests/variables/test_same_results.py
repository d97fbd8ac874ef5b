"""Partitioning, threads and copying change no result."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow
from opwright import initializers as init
from opwright import partitioners
from opwright.runtime.core import PartitionInfo


def table_and_next(kind, initializer, dtype, parts, axis=0):
    with ow.Ops.create(kind()) as tf:
        ow.set_random_seed(5)
        settings = {"shape": [7, 33, 9], "dtype": dtype, "initializer": initializer}
        if parts:
            split = partitioners.fixed_size_partitioner(parts, axis)
            table = ow.get_partitioned_variable("t", partitioner=split, **settings)
        else:
            table = ow.get_variable("t", **settings)
        both = [table, ow.get_variable("next", shape=[3])]
        values = ow.Session(tf.scope.env).run(both) if kind is ow.Graph else map(np.asarray, both)
        return [each.tobytes() for each in values]


@pytest.mark.parametrize(
    ("initializer", "dtype"),
    [
        (None, "float32"),
        (init.RandomUniform(-1, 2, seed=1), "bfloat16"),
        (init.RandomNormal(3, 2), "float64"),
        (init.RandomNormal(), "float16"),
        (init.TruncatedNormal(seed=1), "float32"),
        (init.RandomUniform(0, 1000), "int32"),
        (init.RandomUniform(-(2**50), 2**60), "int64"),
        (lambda *part: init.RandomNormal()(*part) - init.RandomNormal()(*part), "float32"),
    ],
)
def test_seeded_values_do_not_depend_on_the_parts_or_the_mode(initializer, dtype):
    whole = table_and_next(ow.EagerSession, initializer, dtype, None)
    assert any(whole[0])
    for kind, parts, axis in [(ow.Graph, 3, 0), (ow.EagerSession, 4, 1), (ow.EagerSession, 2, 2)]:
        assert table_and_next(kind, initializer, dtype, parts, axis) == whole


def test_a_part_of_an_integer_table_draws_only_itself(eager):
    last_row = PartitionInfo("t", (2**40, 4), (2**40 - 1, 0), (1, 4))
    assert init.RandomUniform(0, 9)((1, 4), np.dtype("int64"), last_row).shape == (1, 4)


@pytest.mark.parametrize("offsets", [[-1], [3], [2**62]])
def test_a_block_must_lie_in_its_whole(offsets):
    two, four = np.int64([2]), np.int64([4])
    with pytest.raises(ow.InvalidArgumentError, match="does not lie within"):
        ow.ops.random.stateless_scaled_random_block(two, [1, 2], four, np.int64(offsets))


def test_a_regularizer_sees_the_whole_of_a_partitioned_variable(tf, value):
    ow.get_partitioned_variable(
        "t",
        initializer=init.Constant(np.float32([1, 2, 6])),
        partitioner=partitioners.fixed_size_partitioner(2),
        regularizer=lambda table: tf.math.mean(table, 0),
    )
    assert value(ow.total_loss()) == 3


def test_eager_losses_cannot_pile_up(eager):
    def step(loss):
        eager.add_to_collection(ow.Keys.LOSSES, ow.ops.identity(loss))
        return float(ow.total_loss())

    assert step(1.0) == 1
    with pytest.raises(ow.FailedPreconditionError, match="those of an earlier total"):
        step(2.0)
    eager.clear_collection(ow.Keys.LOSSES)
    assert step(3.0) == 3


def seeds_of_threads(draw):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            runs = pool.map(lambda _: [int(np.asarray(draw())[1]) for _ in range(300)], range(4))
            return sorted(seed for run in runs for seed in run)
    finally:
        sys.setswitchinterval(interval)


def test_threads_never_share_a_seed(env):
    draw = ow.random.Generator(1).next_seed
    if env.is_graph:
        draw = ow.Session(env).make_callable(draw())
    assert seeds_of_threads(draw) == list(range(1, 1201))


@pytest.mark.parametrize(
    "held",
    [
        ow.Keys.WEIGHTS,
        ow.Keys.StringCollectionKey("copied"),
        init.GlorotNormal(seed=1),
        init.TruncatedNormal(1, 2),
        partitioners.variable_axis_size_partitioner(64),
        partitioners.min_max_variable_partitioner(3),
        ow.VariableScope("a", partitioner=partitioners.fixed_size_partitioner(2)),
    ],
)
def test_settings_are_copied_by_value(held):
    assert pickle.loads(pickle.dumps(held)) == copy.deepcopy(held) == held


def test_parts_that_draw_another_shape_do_not_repeat_each_other(eager):
    def flat(shape, dtype, info):
        return ow.ops.reshape(init.RandomNormal(seed=1)([3], dtype, info), shape)

    halves = partitioners.fixed_size_partitioner(2)
    table = ow.get_partitioned_variable("t", shape=[2, 3], initializer=flat, partitioner=halves)
    assert len(np.unique(np.asarray(table))) == 6
