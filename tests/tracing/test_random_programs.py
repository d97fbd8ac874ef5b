"""Every way to run a program gives the same bits."""

import os

import numpy as np
from hypothesis import HealthCheck, given, settings
from random_programs import programs

import opwright as ow

CALLS = 2  # the second reuses the plan and its buffers, and meets updated variables
EXAMPLES = os.environ.get("OPWRIGHT_EXAMPLES")
seeded = settings(
    max_examples=int(EXAMPLES or 40),
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def in_python(program, wrap):
    with ow.EagerSession() as env:
        tf = ow.Ops.create(env)
        variables = program.variables(tf)

        @wrap
        def step(*inputs):
            with env.record():
                return program.build(tf, variables, *inputs)[0]

        results = [step(*map(tf.constant, program.feeds(call))) for call in range(CALLS)]
        return [each.numpy() for group in (*results, variables) for each in group]


def in_graph(program, *, fuse, knows_id_count=True):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    variables = program.variables(tf)
    ids, *arrays = program.feeds(0)
    inputs = [tf.placeholder(ids.dtype, ids.shape if knows_id_count else [None])]
    inputs += [tf.placeholder(array.dtype, array.shape) for array in arrays]
    fetches, updates = program.build(tf, variables, *inputs)
    with ow.Session(graph, fuse=fuse) as session:
        results = [
            session.run(fetches, dict(zip(inputs, program.feeds(call), strict=True)), updates)
            for call in range(CALLS)
        ]
        return [each for group in (*results, session.run(variables)) for each in group]


def assert_same_bits(actual, expected, what):
    for position, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        where = f"{what}, result {position}"
        np.testing.assert_array_equal(found, wanted, where, strict=True)
        # Which NaN an operation gives depends on the order of its operands in registers.
        is_number = ~np.isnan(wanted)
        assert (np.signbit(found) == np.signbit(wanted))[is_number].all(), where


@seeded
@given(programs)
def test_eager_planned_fused_and_traced_agree(program):
    expected = in_python(program, lambda step: step)
    assert_same_bits(in_graph(program, fuse=False), expected, "planned")
    assert_same_bits(in_graph(program, fuse=True, knows_id_count=False), expected, "fused")
    assert_same_bits(in_python(program, ow.function), expected, "traced")


@settings(seeded, max_examples=seeded.max_examples // 3)
@given(programs.filter(lambda program: np.prod(program.size) > 100_000))
def test_every_thread_count_gives_the_same_bits(set_num_threads, program):
    set_num_threads(1)
    expected = in_python(program, lambda step: step)
    for count in (1, 2, 8):
        set_num_threads(count)
        assert_same_bits(in_graph(program, fuse=True), expected, f"fused, {count} threads")
    assert_same_bits(in_graph(program, fuse=False), expected, "planned, 8 threads")
