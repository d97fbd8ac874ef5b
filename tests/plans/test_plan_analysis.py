"""What a plan leaves out, and what it must not."""

import json
from pathlib import Path

import numpy as np
import pytest
from plan_helpers import assert_same_bits, explained, normal, steps

import opwright as ow


@pytest.fixture
def session(graph):
    return ow.Session(graph, fuse=False)


def test_constants_and_shapes_are_folded(tf, session):
    x = tf.placeholder("float32", [None, 2])
    y = x * (tf.constant(2.0) + 1) / tf.dtypes.cast(tf.size(x * x), "float32")
    for rows in (1, 3):
        feeds = {x: np.full((rows, 2), 4, "float32")}
        assert session.run(y, feeds).tolist() == [[6 / rows] * 2] * rows
        assert steps(session, y, feeds) == ["Mul", "Mul", "RealDiv"]
    assert "folded: Add, Size, Cast" in explained(session, y, feeds)


def test_nothing_large_is_folded(tf, session):
    assert steps(session, tf.fill([4], 1.0)) == []
    assert steps(session, tf.fill([2**16], 1.0)) == ["Fill"]


def test_a_folded_result_is_the_callers_own(tf, session):
    y = tf.constant([1.0]) + 1
    session.run(y)[0] = 9
    assert session.run(y).tolist() == [2]


def test_a_python_body_is_neither_folded_nor_shared(tf, session, mine, noted):
    one = tf.constant(1.0)
    both = [mine.note(one), mine.note(one)]
    session.explain(both)
    assert not noted
    session.run(both)
    session.run(both)
    assert len(noted) == 4


def test_a_constant_error_waits_for_its_turn(tf, session):
    count = tf.variable(0)
    before, bad, after = count.assign_add(1), tf.math.floor_div(1, 0), count.assign_add(10)
    session.explain(bad)
    for _ in range(2):
        with pytest.raises(ow.InvalidArgumentError, match=r"zero.*node 'FloorDiv'"):
            session.run([before, bad, after])
    assert session.run(count) == 2


def test_equal_expressions_run_once_but_share_no_result(tf, session):
    x = tf.placeholder("float32")
    fetches, feeds = [tf.math.exp(x * 2), tf.math.exp(x * 2)], {x: normal(3)}
    assert steps(session, fetches, feeds) == ["Mul", "Exp"]
    assert "shared: Mul_1 = Mul, Exp_1 = Exp" in explained(session, fetches, feeds)
    first, second = session.run(fetches, feeds)
    assert_same_bits([first], [second])
    assert not np.shares_memory(first, second)


def test_zeros_of_either_sign_are_told_apart(tf, session):
    x = tf.placeholder("float32")
    fetches = [x * 0.0, x * -0.0, tf.nn.leaky_relu(-x, alpha=0.0), tf.nn.leaky_relu(-x, alpha=-0.0)]
    assert np.signbit(session.run(fetches, {x: 1})).tolist() == [False, True, True, False]


def test_nothing_is_shared_across_an_update(tf, session):
    w = tf.variable([1.0, 2.0])
    fetches = [w * 2, w * 2, w.assign_add([1, 1]).op, w * 2]
    assert steps(session, fetches) == ["Mul", "AssignAdd", "Mul"]
    assert np.array(session.run(fetches)[::3]).tolist() == [[4, 6], [6, 8]]


def test_a_read_is_copied_only_if_it_outlives_an_update(tf, session):
    w = tf.variable([1.0, 2.0])
    read = w.read()
    early, flat, step = -read, tf.reshape(read, [2, 1]), w.assign_add([1, 1])
    assert "(copy)" not in explained(session, early, targets=step)
    assert "(copy)" in explained(session, late := -tf.math.abs(read), targets=step)
    assert session.run(late, targets=step).tolist() == [-1, -2]
    assert session.run(-flat, targets=step).tolist() == [[-2], [-3]]


def test_reshaping_takes_no_step(tf, session, mine, noted):
    x = tf.placeholder("float32")
    y = -tf.identity(tf.reshape(negated := -x, [3, 2]))
    fetches, feeds = [y, mine.note(tf.expand_dims(negated, 0)), negated], {x: normal(6)}
    assert steps(session, fetches, feeds) == ["Neg", "Neg", "Note"]
    assert_same_bits(
        session.run(fetches, feeds), [feeds[x].reshape(3, 2), -feeds[x][None], -feeds[x]]
    )


def test_a_chain_takes_turns_with_two_buffers(tf, session):
    y = x = tf.placeholder("float32")
    for _ in range(20):
        y = y + 1
    assert "arena: 8,192 bytes in 2 buffers" in explained(session, y, {x: normal(1024)})
    assert session.run(y, {x: np.zeros(1024, "float32")}).tolist() == [20] * 1024


def test_a_profile_is_a_table_and_a_trace(tf, session, mine, tmp_path):
    count, x = tf.variable(0), tf.placeholder("float32")
    profile = session.profile(mine.note(-x), {x: normal(9)}, count.assign_add(1), runs=3)
    assert session.run(count) == 3
    assert [timing.name for timing in profile.timings] == ["Neg", "Note", "AssignAdd"]
    assert all(word in str(profile) for word in ("Neg", "Note", "AssignAdd", "total"))
    profile.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["Neg", "Note", "AssignAdd"] * 3
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    with pytest.raises(ow.InvalidArgumentError, match="runs is 0"):
        session.profile(x, {x: 1}, runs=0)


def test_the_guide_shows_what_its_example_prints(capsys):
    code, shown = (Path(__file__).parents[2] / "docs/plans.md").read_text().split("```")[1:4:2]
    exec(code.removeprefix("python"), {})
    assert capsys.readouterr().out.startswith(shown.removeprefix("text\n"))
