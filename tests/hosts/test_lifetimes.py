"""A variable's memory lives for as long as anything leads to it, and no longer."""

import gc
import weakref

import numpy as np
import pytest

import opwright as ow

SIZE = 1 << 16  # large enough that freed memory is unmapped or reused


def churn():
    """Overwrite whatever has been freed."""
    gc.collect()
    return [ow.ops.math.neg(np.full(SIZE, 7.0)) for _ in range(4)]


def through_view(variable):
    view = np.asarray(variable)[1:]
    return lambda: view


def through_capsule(variable):
    capsule, device = variable.__dlpack__(), variable.__dlpack_device__()

    class Exported:
        def __dlpack__(self, **_):
            return self.capsule

        def __dlpack_device__(self):
            return device

    exported = Exported()
    exported.capsule = capsule
    return lambda: np.from_dlpack(exported)


def through_update(variable):
    return variable.assign_add(np.zeros(SIZE)).numpy


def through_function(variable):
    handle = variable.handle
    traced = ow.function(lambda: ow.ops.assign_add(handle, np.zeros(SIZE)) + 0.0)
    traced()
    return lambda: traced().numpy()


@pytest.mark.parametrize("reach", [through_view, through_capsule, through_update, through_function])
def test_memory_outlives_its_variable_but_not_its_last_user(reach):
    memory = np.ones(SIZE)
    watch = weakref.ref(memory)
    read = reach(ow.Ops.create().variable(memory, copy=False))
    del memory
    churn()
    assert watch() is not None
    assert (read() == 1).all()
    del read
    gc.collect()
    assert watch() is None


def test_a_view_outlives_its_environment():
    with ow.EagerSession() as env:
        tf = ow.Ops.create(env)
        views = [np.asarray(each) for each in (tf.variable(np.ones(SIZE)), tf.fill([SIZE], 1.0))]
    del env, tf
    churn()
    assert all((view == 1).all() for view in views)


SPEC = """
- op: Meanwhile
  summary: Runs the test's code in the middle of a plan.
  inputs: {x: float64}
  outputs: {y: float64}
  python: test_lifetimes:meanwhile
"""
actions = []


def meanwhile(x):
    while actions:
        actions.pop()()
    return x


def test_a_run_finishes_although_its_session_is_closed_under_it(tmp_path):
    (tmp_path / "meanwhile.yaml").write_text(SPEC)
    pack, graph = ow.load(tmp_path / "meanwhile.yaml"), ow.Graph()
    tf = ow.Ops.create(graph)
    w, x = tf.variable(np.zeros(SIZE)), tf.placeholder("float64", [SIZE])
    total = tf.assign_add(w, pack.meanwhile(x + x) * np.full(SIZE, 0.5)) + x
    session, ones = ow.Session(graph), np.ones(SIZE)
    session.run(total, {x: ones})
    actions.extend([churn, session.close])
    assert (session.run(total, {x: ones}) == 3).all()
    with pytest.raises(ow.FailedPreconditionError, match="closed"):
        session.run(total, {x: ones})
