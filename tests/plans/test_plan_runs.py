"""Where C hands over to Python, and what runs share."""

import gc
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from plan_helpers import assert_same_bits, normal, planned_as_eager

import opwright as ow
from opwright.opdefs.linalg import blas as _blas


def test_a_training_step_runs_no_python(tf, session, python_work):
    w1, w2 = tf.variable(normal(8, 16)), tf.variable(normal(16, 3))
    x, labels = tf.placeholder("float32", [None, 8]), tf.placeholder("int64", [None])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.nn.relu(x @ w1) @ w2, labels).loss
    loss = tf.math.mean(losses, 0)
    step = session.make_callable(loss, [x, labels], ow.optimizers.Adam(0.05).minimize(loss))
    batch = normal(12, 8), np.arange(12) % 3
    first = step(*batch)
    python_work.clear()
    assert [step(*batch) for _ in range(50)][-1] < first / 10
    assert set(python_work) == (set() if _blas._address("sgemm") else {"MatMul"})
    with pytest.raises(ow.InvalidArgumentError, match="each of 2 feeds, but got 1"):
        step(batch[0])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_products_of_every_form(dtype, flips):
    def product(tf, a, b):
        return [tf.linalg.mat_mul(a, b, transpose_a=flips[0], transpose_b=flips[1])]

    eager = ow.Ops.create(ow.EagerSession())
    for m, k, n in [(5, 7, 3), (1, 7, 3), (5, 7, 1), (5, 1, 3), (1, 7, 1), (5, 0, 3), (0, 7, 3)]:
        a, b = (normal(m, k) * 4).astype(dtype), (normal(k, n) * 4).astype(dtype)
        given = [each.T.copy() if flip else each for each, flip in zip((a, b), flips, strict=True)]
        planned_as_eager(product, *given)
        np.testing.assert_allclose(product(eager, *given)[0].numpy(), a @ b, atol=1e-4)


def test_products_need_no_blas_symbols(tf, session, monkeypatch, python_work):
    monkeypatch.setattr(_blas, "_address", lambda function: 0)
    x, a, b = tf.placeholder("float32", [11, 13]), normal(11, 13), normal(13, 17)
    np.testing.assert_allclose(session.run(-(-x @ b), {x: a}), a @ b, atol=1e-5)
    assert "MatMul" in python_work


def test_a_python_body_may_keep_its_input(tf, session, mine, noted):
    x = tf.placeholder("float32")
    run = session.make_callable(tf.sum(mine.note(-x) * 2, 0), [x])
    assert [run(np.full(50_000, value, "float32")) for value in (1, 2)] == [-100_000, -200_000]
    assert [set(array) for array in noted] == [{-1}, {-2}]


def test_results_outlive_later_runs(tf, session):
    x = tf.placeholder("float32")
    run = session.make_callable(-x, [x])
    results = [run(np.full(50_000, value, "float32")) for value in range(4)]
    assert [set(result) for result in results] == [{0}, {-1}, {-2}, {-3}]


def test_feeds_and_variables_may_be_strided(tf, session):
    w, x = tf.variable(np.zeros((4, 3), "float32")), tf.placeholder("float32")
    run = session.make_callable(w.assign_add(-x * 2) + 1, [x])
    values = normal(3, 4).T
    assert_same_bits([run(values)], [-values * 2 + 1])
    storage = np.zeros((4, 3, 2), "float32")
    session._adopt(w.op, storage[..., 1])
    assert_same_bits([run(values.copy())], [-values * 2 + 1])
    assert not storage[..., 0].any()


def test_a_feed_may_overlap_the_state(tf, session):
    w, x = tf.variable(np.zeros(3, "float32")), tf.placeholder("float32")
    session.initialize()
    memory = np.arange(4, dtype="float32")
    session._adopt(w.op, memory[1:])
    assert session.run(w.assign_add(x), {x: memory[:3]}).tolist() == [1, 3, 5]


def test_a_bad_id_stops_the_run_at_its_node(tf, session):
    w, ids = tf.variable([0.0, 0.0]), tf.placeholder("int32")
    updates = [w.assign_add([1, 1]), w.assign_scatter_add(ids, [5]), w.assign_add([10, 10])]
    session.run(feeds={ids: [0]}, targets=updates)
    with pytest.raises(ow.InvalidArgumentError, match=r"is 2, .*node 'ScatterAdd'"):
        session.run(feeds={ids: [2]}, targets=updates)
    assert session.run(w).tolist() == [17, 12]


def test_each_thread_has_its_own_arena(tf, session):
    x = tf.placeholder("float64", [None])
    run = session.make_callable(tf.sum((x + 1) * tf.max(x, 0), 0), [x])

    def work(value):
        size = 20_000 + value % 50
        return run(np.full(size, float(value))) / size

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(300))) == [value * (value + 1) for value in range(300)]
    assert len(session._state.idle_arenas) <= 6


def test_a_dropped_session_frees_its_variables_at_once(tf, graph):
    session, w = ow.Session(graph), tf.variable([1.0])
    session.run(w.assign_add([1]))
    storage = weakref.ref(session._state.storage(w.op))
    gc.disable()
    try:
        del session
        assert storage() is None
    finally:
        gc.enable()


def test_a_failed_run_remembers_the_initializers_that_ran(tf, graph):
    session, first, second = ow.Session(graph, auto_init=False), tf.variable(1), tf.variable(2)
    with pytest.raises(ow.FailedPreconditionError):
        session.run(first, targets=second.initializer)
    session.run(second.assign(5))
    session.initialize()
    assert session.run([first, second]) == [1, 5]


def test_a_scalar_may_be_wider_than_its_kernel(mine):
    def build(tf, x):
        return [mine.scaled_split(x, scale).above for scale in (0.1, np.float16(0.1))]

    planned_as_eager(build, normal(100, dtype="float16"))


def test_a_signal_is_handled_between_steps(tf, session, request):
    # A shell starts a background job with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    count, x = tf.variable(0), tf.placeholder("float32")
    y, updates = x, []
    for _ in range(3000):
        updates.append(count.assign_add(1))
        y = tf.math.sin(y)
    session.initialize()
    session._adopt(count.op, progress := np.zeros((), "int32"))

    def interrupt():
        while progress == 0:
            pass
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(y, {x: normal(2**22)}, updates)
    assert 0 < progress < 3000
    assert session.run(-x, {x: 1}) == -1
