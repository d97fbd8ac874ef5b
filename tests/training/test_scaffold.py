"""The scaffold's defaults, what overrides them, and summary ops."""

import json

import pytest

import opwright as ow
from opwright import Keys
from opwright.runtime.core.operand import build_operand
from opwright.runtime.state.collections import register_resource
from opwright.runtime.train.training import Scaffold, merge_all_summaries, scalar_summary


@pytest.fixture
def tf():
    with ow.Ops.create(ow.Graph()) as ops:
        yield ops


def resource(tf, name, *, shared):
    handle = build_operand(tf.scope.with_name(name), "VarHandleOp", dtype="int32", shape=())
    is_initialized = build_operand(tf.scope, "VarIsInitializedOp", handle)
    register_resource(handle, tf.assign_variable_op(handle, 5), is_initialized, shared=shared)


@pytest.fixture
def w(tf):
    """A global variable, a local one that starts from it, and a resource of each sort."""
    w = tf.variable(1.0, name="w")
    ow.local_variable("copy", shape=[], initializer=lambda *_: w.read())
    resource(tf, "shared", shared=True)
    resource(tf, "own", shared=False)
    return w


def test_each_op_initialises_or_reports_its_share(w):
    scaffold = Scaffold(w.env)
    session = ow.Session(w.env, auto_init=False)

    def missing():
        reports = session.run([scaffold.ready_for_local_init_op, scaffold.ready_op])
        return [report.tolist() for report in reports]

    assert missing() == [["w"], ["w", "shared", "copy", "own"]]
    session.run(scaffold.init_op)
    assert missing() == [[], ["copy", "own"]]
    session.run(scaffold.local_init_op)
    assert missing() == [[], []]


def test_local_state_is_initialised_after_a_restore(w, tmp_path):
    scaffold = Scaffold(w.env)
    session = scaffold.create_session()
    session.run(w.assign(3.0))
    restored = scaffold.create_session(scaffold.saver.save(session, tmp_path / "model"))
    assert restored.run(["w", "copy", "shared", "own"]) == [3, 3, 5, 5]


def test_defaults_are_stored_and_found_again(w):
    first = Scaffold(w.env)
    w.env.freeze()
    second = Scaffold(w.env)
    for key in (Keys.INIT_OP, Keys.LOCAL_INIT_OP, Keys.READY_OP, Keys.READY_FOR_LOCAL_INIT_OP):
        assert (
            w.env.get_collection(key) == [getattr(first, key.name)] == [getattr(second, key.name)]
        )
    assert w.env.get_collection(Keys.SAVERS) == [first.saver] == [second.saver]
    assert first.summary_op is None and w.env.get_collection(Keys.SUMMARY_OP) == []


def test_an_empty_graph_is_ready():
    scaffold = Scaffold(ow.Graph())
    assert scaffold.create_session().run(scaffold.ready_op).size == 0


def test_a_given_init_op_is_used_with_its_feeds(tf):
    w, start = tf.variable(1.0), tf.placeholder("float32", [])
    w.env.add_to_collection(Keys.INIT_OP, w.assign(start))
    assert Scaffold(w.env).create_session(feeds={start: 9.0}).run(w) == 9


@pytest.mark.parametrize(("key", "left"), [(Keys.INIT_OP, "'w'"), (Keys.LOCAL_INIT_OP, "'copy'")])
def test_what_a_given_op_leaves_out_is_named(tf, w, key, left):
    w.env.add_to_collection(key, tf.no_op())
    with pytest.raises(ow.FailedPreconditionError, match=f"not initialised: .{left}"):
        Scaffold(w.env).create_session()


def test_two_elements_are_refused(w):
    for _ in range(2):
        w.env.add_to_collection(Keys.SAVERS, ow.Saver())
    with pytest.raises(ow.FailedPreconditionError, match="'savers' may hold one element"):
        Scaffold(w.env)


def test_the_summary_op_merges_the_collection(w):
    scalar_summary("w", w)
    scalar_summary("größe/two", 2)
    scalar_summary("elsewhere", 3, collections=())
    scaffold = Scaffold(w.env)
    summary = scaffold.create_session().run(scaffold.summary_op)
    assert json.loads(summary.item()) == {"w": 1, "größe/two": 2}


def test_bad_summaries(tf):
    with pytest.raises(ow.ShapeMismatchError):
        scalar_summary("vector", [1.0, 2.0])
    scalar_summary("twice", 1)
    scalar_summary("twice", 2)
    with pytest.raises(ow.InvalidArgumentError, match="two summaries have the tag 'twice'"):
        ow.Session(tf.scope.env).run(merge_all_summaries())


def test_eager_summaries_do_not_pile_up():
    with ow.Ops.create(ow.EagerSession()):
        assert scalar_summary("x", 0.5).numpy() == '{"x": 0.5}'
        assert merge_all_summaries() is None
