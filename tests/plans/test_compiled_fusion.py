"""A group that has run enough becomes one loop, which gives the same bits."""

import ml_dtypes
import numpy as np
import pytest
from plan_helpers import assert_same_bits, explained, normal

import opwright as ow
from opwright.runtime.core.calls import fused
from opwright.runtime.execution import compiling


@pytest.fixture(autouse=True)
def no_flags(monkeypatch):
    monkeypatch.delenv("OPWRIGHT_CFLAGS", raising=False)


@pytest.fixture
def at_once(monkeypatch):
    """Groups are compiled for their second run."""
    monkeypatch.setattr(compiling, "WORK_BEFORE_COMPILING", 1)
    monkeypatch.setattr(compiling, "_SECONDS_PER_RUN", 1000)


def compiled_as_eager(build, *arrays):
    """Checks that every run gives eager's bits, and counts the compiled steps."""
    eager, lazy = ow.Ops.create(ow.EagerSession()), ow.Ops.create(graph := ow.Graph())
    with eager.scope.env.record():
        expected = build(eager, *map(eager.constant, arrays))
    feeds = {lazy.placeholder(array.dtype): array for array in arrays}
    fetches, session = build(lazy, *feeds), ow.Session(graph)
    for _ in range(4):
        assert_same_bits(session.run(fetches, feeds), expected)
    return explained(session, fetches, feeds).count("C, compiled")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
def test_a_chain_gives_the_same_bits(at_once, threads, dtype):
    def build(tf, x, y):
        return [tf.math.sqrt(tf.math.abs(tf.math.tanh(x * y + 0.3) * 1.7 - y)) / (y * y + 1)]

    assert compiled_as_eager(build, *(normal(300, 701, dtype=dtype, seed=k) for k in (0, 1))) == 1


def test_inputs_may_broadcast_and_dtypes_change(at_once):
    def build(tf, x, row, column):
        wide = tf.dtypes.cast(tf.dtypes.cast(tf.nn.bias_add(x, row) * 30, "int8") * 3, "float64")
        return [tf.select(tf.math.less(x, column), wide, -wide * wide)]

    assert compiled_as_eager(build, normal(33, 101), normal(101), normal(33, 1)) == 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_packs_op_joins_and_results_may_be_fetched_shared_or_unused(at_once, dtype, mine):
    def build(tf, x):
        parts = mine.scaled_split(scaled := x * 0.1, np.dtype(dtype).type(3))
        return [scaled, tf.nn.leaky_relu(parts.above - 0.1, alpha=0.3) * scaled]

    assert compiled_as_eager(build, normal(5000, dtype=dtype)) == 1


def test_backward_kernels_join(at_once):
    def build(tf, x, y):
        return ow.gradients(tf.math.maximum(x * y, y) * x, [x])

    assert compiled_as_eager(build, normal(2000), normal(2000, seed=1)) == 1


def test_a_constant_result_does_not_change_how_the_next_op_rounds(at_once, mine):
    def build(tf, x):
        return [mine.power(abs(x), mine.threes(x)) * x + x - x]

    assert compiled_as_eager(build, normal(5000)) == 1


def test_a_compiled_group_takes_new_scalars_and_still_checks_them(at_once, tf, session, mine):
    x, scale = tf.placeholder("float32", [2]), tf.placeholder("float32", [])
    y = -mine.scaled_split(-x, scale).above
    for factor in (1, 2, 3):
        assert session.run(y, {x: [1, -2], scale: factor}).tolist() == [0, -2 * factor]
    assert "C, compiled" in explained(session, y, {x: [1, -2], scale: 1})
    with pytest.raises(ow.InvalidArgumentError, match=r"scale is -2.*node 'ScaledSplit'"):
        session.run(y, {x: [1, -2], scale: -2})


def test_a_group_of_any_length_is_compiled_too(at_once, tf, session):
    x = tf.placeholder("float32", [None, 3])
    y = x * x - x
    for length in range(2, 12):
        rows = normal(length, 3)
        assert_same_bits([session.run(y, {x: rows})], [rows * rows - rows])
    assert "C, compiled, any length" in explained(session, y, {x: normal(20, 3)})


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_compiler_the_ops_own_loops_go_on(at_once, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    assert compiled_as_eager(lambda tf, x: [abs(x * 3) * x - 7 * x], normal(999)) == 0


def test_a_users_flags_never_reach_a_group(at_once, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CFLAGS", "-ffp-contract=fast")
    assert compiled_as_eager(lambda tf, x: [abs(x * 1.01 - 0.3)], normal(999)) == 0


def test_a_kernel_that_checks_only_integers_joins_for_floats(at_once):
    assert compiled_as_eager(lambda tf, x: [-(x * 9 // 2) * x + x - x], normal(999)) == 1


def test_a_wheel_of_another_version_keeps_its_own_loops(at_once, monkeypatch, mine):
    monkeypatch.setattr(mine.ScaledSplit.DEFINITION.pack, "built_by", "another")
    assert compiled_as_eager(lambda tf, x: [mine.scaled_split(x, 2).below * x], normal(99)) == 0


def test_only_a_group_that_has_worked_long_enough_is_compiled(tf, session):
    x = tf.placeholder("float32", [None])
    y = x * x - x
    for size, is_compiled in [(100, False), (2**21, True)]:
        feeds = {x: np.ones(size, "float32")}
        for _ in range(50):
            session.run(y, feeds)
        assert ("C, compiled" in explained(session, y, feeds)) == is_compiled


def test_a_run_waits_for_one_compilation_at_most(at_once, monkeypatch, tf):
    clock = []
    monkeypatch.setattr(compiling, "monotonic", lambda: len(clock))
    monkeypatch.setattr(compiling, "_SECONDS_PER_RUN", 0.5)
    monkeypatch.setattr(fused, "_compiled", lambda *given: clock.append(given))  # takes a second
    monkeypatch.setattr(fused, "_entries", {})
    maps = {tf.placeholder("float32", [size]): size for size in (2, 3, 4)}
    ys = [x - sum([x] * size, x) for x, size in maps.items()]
    session, counts = ow.Session(tf.scope.env), []
    for _ in range(5):
        session.run(ys, {x: np.ones(size, "float32") for x, size in maps.items()})
        counts.append(len(clock))
    assert counts == [0, 1, 2, 3, 3]
