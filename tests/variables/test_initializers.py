import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright import get_variable
from opwright import initializers as init

FLOATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", *FLOATS])
def test_fills(value, dtype):
    for name, initializer, expected in [("a", init.Zeros(), 0), ("b", init.Ones(), 1)]:
        w = get_variable(name, shape=[2, 1], dtype=dtype, initializer=initializer)
        assert (w.dtype.name, value(w).tolist()) == (dtype, [[expected]] * 2)


def test_constants(tf, value):
    assert np.signbit(value(get_variable("a", shape=[2], initializer=init.Constant(-0.0)))).all()
    source = get_variable("b", initializer=init.Constant([[1, 2]]))
    copy = get_variable("c", shape=[None, 2], initializer=init.Constant(source))
    value(source.assign([[0, 0]]))
    assert value(copy).tolist() == [[1, 2]]


def test_the_defaults(value):
    assert value(get_variable("i", shape=[2], dtype="int32")).tolist() == [0, 0]
    assert value(get_variable("b", shape=[], dtype="bool")).tolist() is False
    assert 0.099 < abs(value(get_variable("w", shape=[200, 400]))).max() <= 0.1001


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_values_are_the_stateless_ops(tf, value, dtype):
    ow.set_random_seed(7)
    wide = "float64" if dtype == "float64" else "float32"
    for name, initializer, op in [
        ("a", init.RandomUniform(2, 5, seed=1), tf.random.stateless_random_uniform),
        ("b", init.RandomNormal(2, 3, seed=1), tf.random.stateless_random_normal),
        ("c", init.TruncatedNormal(2, 3, seed=1), tf.random.stateless_truncated_normal),
    ]:
        w = get_variable(name, shape=[301, 99], dtype=dtype, initializer=initializer)
        draws = value(op([301, 99], [7, 1], dtype=dtype))
        assert value(w).tobytes() == (draws.astype(wide) * 3 + 2).astype(draws.dtype).tobytes()


def test_uniform_integers(value):
    w = get_variable("w", shape=[500], dtype="int64", initializer=init.RandomUniform(-1, 2))
    assert set(value(w).tolist()) == {-1, 0, 1}


@pytest.mark.parametrize(
    ("initializer", "shape", "variance", "is_uniform"),
    [
        (init.VarianceScaling(seed=1), [100, 400], 1 / 100, False),
        (init.VarianceScaling(2, "fan_out", "uniform", seed=1), [100, 400], 2 / 400, True),
        (init.VarianceScaling(seed=1), [40000], 1 / 40000, False),
        (init.GlorotNormal(seed=1), [2, 5, 40, 100], 1 / 700, False),
        (init.GlorotUniform(seed=1), [100, 400], 1 / 250, True),
    ],
)
def test_variance_scaling_uses_the_full_shape(value, initializer, shape, variance, is_uniform):
    split = ow.partitioners.fixed_size_partitioner(2)
    w = value(
        ow.get_partitioned_variable("w", shape=shape, initializer=initializer, partitioner=split)
    )
    limit = (3 * variance) ** 0.5 if is_uniform else 2 * variance**0.5 / 0.87962566
    assert w.var() == pytest.approx(variance, rel=0.03)
    assert abs(w).max() == pytest.approx(limit, rel=0.003)


def test_scalars_and_empty_shapes_have_a_fan(value):
    assert abs(value(get_variable("a", shape=[]))) <= 3**0.5
    assert value(get_variable("b", shape=[0, 0])).shape == (0, 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: init.VarianceScaling(0),
        lambda: init.VarianceScaling(mode="fan"),
        lambda: init.VarianceScaling(distribution="cauchy"),
        lambda: init.RandomUniform(2, 1),
        lambda: init.RandomNormal(0, -1),
        lambda: init.RandomNormal(seed=2**63),
    ],
)
def test_bad_parameters_are_refused(env, make):
    with pytest.raises(ow.InvalidArgumentError):
        get_variable("w", shape=[1], initializer=make())


def _two_variables(kind, graph_seed, seed):
    with kind().base_scope as scope:
        ow.set_random_seed(99)
        ow.set_random_seed(graph_seed)
        pair = [get_variable(n, shape=[4], initializer=init.RandomNormal(seed=seed)) for n in "ab"]
    arrays = ow.Session(scope.env).run(pair) if kind is ow.Graph else map(np.asarray, pair)
    return [array.tolist() for array in arrays]


@pytest.mark.parametrize("kind", [ow.EagerSession, ow.Graph])
def test_how_seeds_combine(kind):
    first, second = _two_variables(kind, 1, None)
    assert first != second
    assert [first, second] == _two_variables(kind, 1, None) != _two_variables(kind, 2, None)
    assert _two_variables(kind, None, 5) == _two_variables(ow.Graph, None, 5)
    assert _two_variables(kind, 1, 5) != _two_variables(kind, 2, 5)
    assert _two_variables(kind, None, None) != _two_variables(kind, None, None)


def test_unseeded_sessions_differ(graph):
    w = get_variable("w", shape=[4])
    assert ow.Session(graph).run(w).tolist() != ow.Session(graph).run(w).tolist()


def test_two_seeds_are_refused(env):
    ow.set_random_seed(1)
    env.add_to_collection(ow.Keys.RANDOM_SEEDS, 2)
    with pytest.raises(ow.FailedPreconditionError, match="1, 2"):
        get_variable("w", shape=[1])


@pytest.mark.parametrize("keep", [lambda x: x, np.asarray, lambda x: x.numpy()[1:]])
@pytest.mark.parametrize("initializer", [init.Zeros(), init.Ones()])
def test_a_value_that_is_kept_elsewhere_is_not_adopted(eager, keep, initializer):
    kept = []

    def keeping(*arguments):
        result = initializer(*arguments)
        kept.append(keep(result))
        return result

    w = get_variable("w", shape=[1 << 20], initializer=keeping)
    assert not np.shares_memory(w, kept[0])
    assert np.asarray(w).ctypes.data % 4096 == 0


def test_a_session_adopts_no_feed_fetch_or_other_variable(graph):
    tf, shape = ow.Ops.create(graph), (1 << 20,)
    fed, computed = tf.placeholder("float32", shape), tf.zeros(shape)
    first = tf.variable(fed)
    variables = [first, tf.variable(first), tf.variable(computed), tf.variable(computed)]
    source = tf.zeros(shape)
    fetched_from = tf.variable(source)
    feed = np.asarray(ow.Ops.create().variable(np.zeros(shape, "float32")))  # aligned
    session = ow.Session(graph, auto_init=False)
    fetched = session.run(source, {fed: feed}, ow.collections.global_variables_initializer())
    session.run(targets=[w.assign_scatter_add([0], [1]) for w in (*variables, fetched_from)])
    assert [array[0] for array in (feed, fetched, *session.run(variables))] == [0, 0, 1, 1, 1, 1]


def test_a_shape_that_is_known_late_is_checked_then(graph):
    fed = ow.Ops.create(graph).placeholder("float32")
    w = get_variable("w", shape=[2, 2], initializer=lambda *_: fed)
    with pytest.raises(ow.ShapeMismatchError):
        ow.Session(graph).run(w, {fed: [1, 2, 3, 4]})
    assert ow.Session(graph).run(w, {fed: [[1, 2], [3, 4]]}).sum() == 10


PEAKS = """
import re, sys, opwright as ow
from opwright import initializers as init

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 2**10

with getattr(ow, sys.argv[1])().base_scope as scope:
    run = ow.Session(scope.env).run if scope.env.is_graph else lambda _: None
    run(ow.get_variable("first", shape=[1]))
    kinds = [init.Zeros(), init.Constant(0), init.Constant(2), init.GlorotUniform()]
    for k, initializer in enumerate([*kinds, lambda shape, *_: ow.ops.fill(shape, 3.0)]):
        before = peak()
        run(ow.get_variable(f"w{k}", shape=[2**20, 16], initializer=initializer).gather([5]))
        print((peak() - before) / 64)
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
@pytest.mark.parametrize("kind", ["EagerSession", "Graph"])
def test_a_table_never_exists_twice_and_zeros_are_not_touched(kind):
    result = subprocess.run([sys.executable, "-c", PEAKS, kind], capture_output=True, text=True)
    tables = [float(line) for line in result.stdout.split()]
    assert tables == pytest.approx([0, 0, 1, 1, 1], abs=0.2), result.stderr
