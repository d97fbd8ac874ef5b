"""Threads, `use_locking`, the floating-point mode and fork."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from native_helpers import run_script

from opwright import ops
from opwright.runtime import core
from opwright.runtime.core import calls

PATIENCE = 60  # seconds; reached only when a test fails
LARGE = 1 << 20

HOLD = core.OpDef(
    core.Pack(__name__, {}),
    "Hold",
    class_name="Hold",
    inputs=(core.ArgDef("state", "float64", is_ref=True),),
    attrs=(core.AttrDef("use_locking", "bool", "option", False),),
    body=core.PythonBody(f"{__name__}:hold"),
)
meeting = threading.Barrier(2, timeout=PATIENCE)


def hold(state, use_locking):
    meeting.wait()
    meeting.wait()


@contextmanager
def locked_by_another_thread(state):
    with ThreadPoolExecutor(1) as executor:
        holder = executor.submit(calls.run_op, HOLD, (state,), {"use_locking": True})
        meeting.wait()
        try:
            yield
        finally:
            meeting.wait()
        holder.result()


def add_one(state, **options):
    ops.assign_add(state, np.ones(state.shape), **options)


def test_a_lock_excludes_views_of_its_bytes_and_nothing_else():
    memory = np.zeros(20)
    with ThreadPoolExecutor(2) as executor:
        with locked_by_another_thread(memory[:10]):
            excluded = executor.submit(add_one, memory[9:11], use_locking=True)
            executor.submit(add_one, memory[11:], use_locking=True).result(PATIENCE)
            executor.submit(add_one, memory[:2]).result(PATIENCE)
            with pytest.raises(TimeoutError):
                excluded.result(0.2)
            assert memory[9] == 0
        excluded.result(PATIENCE)
    assert memory.tolist() == [1] * 2 + [0] * 7 + [1] * 11


def test_locked_updates_lose_nothing_and_cannot_deadlock(threads):
    first, second, ones = np.zeros(100_000), np.zeros(100_000), np.ones(100_000)

    def work(number):
        # var -= 0 and accum += 1, with the two states in either order.
        var, accum = (first, second) if number % 2 else (second[::-1], first[::-1])
        for _ in range(50):
            ops.train.apply_momentum(var, accum, 0.0, ones, 1.0, use_locking=True)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(work, range(8)))
    assert (first == 200).all()
    assert (second == 200).all()


def test_callers_that_meet_at_the_pool_all_finish(set_num_threads):
    set_num_threads(4)
    ones = np.ones(LARGE // 4, np.float32)

    def work(_):
        state = np.zeros_like(ones)
        for _ in range(200):
            ops.assign_add(state, ones)
        return (state == 200).all()

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(work, range(4)))


def test_a_large_call_releases_the_gil():
    state, ones = np.zeros(LARGE), np.ones(LARGE)
    ops.assign_add(state, ones)
    go, has_run = threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only if we let go
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if has_run:
                break
            ops.assign_add(state, ones)
        assert has_run
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_updates_flush_denormals_on_every_thread_and_restore_the_mode(isa, threads, dtype):
    tiny = np.finfo(dtype).tiny
    for _ in range(5):
        state = np.full(LARGE, 1.5 * tiny, dtype)
        ops.assign_sub(state, np.full(LARGE, tiny, dtype))
        assert not state.view(np.uint8).any()
    assert (np.full(4, tiny, dtype) / 2).view(np.uint8).any()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_under_a_lock_can_run(set_num_threads):
    set_num_threads(4)
    state = np.zeros(LARGE)
    add_one(state)
    with locked_by_another_thread(state):
        child = os.fork()
        if child == 0:
            try:
                threading.Timer(PATIENCE, os._exit, [2]).start()
                add_one(state, use_locking=True)
                os._exit(0 if (state == 2).all() else 1)
            finally:
                os._exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_workers_start_only_for_large_calls_and_again_after_fork():
    script = """
        import os

        def workers_started_by(size):
            before = len(os.listdir("/proc/self/task"))
            ops.assign(np.zeros(size), np.ones(size))
            print(len(os.listdir("/proc/self/task")) - before, flush=True)

        ops.assign(np.zeros(1), np.ones(1))  # the first call may start BLAS's threads
        for size in (1000, 1 << 20, 1 << 20):
            workers_started_by(size)
        if os.fork() == 0:
            workers_started_by(1 << 20)
            os._exit(0)
        os.wait()
    """
    assert run_script(script, OPWRIGHT_NUM_THREADS="3").split() == ["0", "2", "0", "2"]


def test_the_interpreter_exits_while_workers_run():
    script = """
        import threading

        state, started = np.zeros((2, 1 << 20)), threading.Event()

        def forever():
            while True:
                ops.assign_add(*state, use_locking=True)
                started.set()

        threading.Thread(target=forever, daemon=True).start()
        print(started.wait())
    """
    assert run_script(script, OPWRIGHT_NUM_THREADS="4") == "True"
