"""Random programs of reads and updates give on a cluster what they give in one process."""

import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process_cluster import InProcessCluster

import opwright as ow

EXAMPLES = os.environ.get("OPWRIGHT_EXAMPLES")
INDEX = st.integers(0, 99)
VALUES = {
    "read": lambda tf, v, a, b: v.read(),
    "value": lambda tf, v, a, b: v.value,
    "scale": lambda tf, v, a, b: v * 3,
    "add": lambda tf, v, a, b: a + b,
    "total": lambda tf, v, a, b: a * tf.sum(b, 0),
    "gather": lambda tf, v, a, b: tf.gather(b, tf.math.floor_mod(a, 4), 0),
}
UPDATES = {
    "assign": lambda tf, v, a, b: v.assign_add(a),
    "scatter": lambda tf, v, a, b: v.assign_scatter_add(tf.math.floor_mod(a, 4), b),
}
ACTIONS = st.sampled_from([*VALUES, *UPDATES, "lookup", "pin", "wait"])


def build(tf, program):
    """The placeholder, the variables, every value, and the updates."""
    initializer = ow.initializers.RandomUniform(0, 9, seed=1)
    with ow.variable_scope("v", dtype="int64", initializer=initializer):
        halves = ow.partitioners.fixed_size_partitioner(2)
        table = ow.get_partitioned_variable("table", shape=[8], partitioner=halves)
        cached = ow.get_variable("cached", shape=[4], caching_device="/worker")
        variables = [*table, cached, ow.get_variable("plain", shape=[4])]
    values, updates = [tf.placeholder("int64", [4]), tf.constant(np.arange(4))], []
    for action, i, j, k in program:
        a, b = (values[-1 - each % len(values)] for each in (j, k))
        if action == "pin":
            tf = tf.with_device(f"/shard:{i % 3}" if j % 2 else "")
        elif action == "wait":
            tf = tf.with_control_dependencies(updates[-1:])
        else:
            with tf:
                if action == "lookup":
                    values.append(table.gather(tf.math.floor_mod(a, 8)))
                else:
                    values.append((VALUES | UPDATES)[action](tf, variables[i % 4], a, b))
            updates += values[-1:] * (action in UPDATES)
    return values[0], variables, values, updates


@settings(max_examples=int(EXAMPLES or 60), deadline=None, derandomize=not EXAMPLES, database=None)
@given(
    st.lists(st.tuples(ACTIONS, INDEX, INDEX, INDEX), min_size=4, max_size=20),
    st.lists(INDEX, min_size=1, max_size=4),
)
def test_random_programs(program, chosen):
    with ow.Ops.create(graph := ow.Graph()) as tf:
        fed, variables, values, updates = build(tf, program)
    fetchable = [*values, *variables]
    fetches = [fetchable[-1 - each % len(fetchable)] for each in chosen]
    with InProcessCluster(3) as cluster:
        sessions = cluster.session(graph), ow.Session(graph)
        for run in range(2):
            feeds = {fed: np.arange(4) + run}
            assert np.array_equal(*(each.run(fetches, feeds, updates[::2]) for each in sessions))
        assert np.array_equal(*(each.run(variables) for each in sessions))
