"""A forked child can go on, whatever the parent's other threads held."""

import os
import re
import signal
import subprocess
import threading
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.build.compiler import Compiler
from opwright.runtime.execution import Plan

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

PATIENCE = 60  # seconds; reached only when a test fails
RUNTIME = Path(__file__).parents[2] / "runtime"


def check_in_child(check):
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@contextmanager
def held_by_another_thread(locks):
    meeting = threading.Barrier(2, timeout=2 * PATIENCE)

    def hold():
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            meeting.wait()
            meeting.wait()

    threading.Thread(target=hold).start()
    meeting.wait()
    try:
        yield
    finally:
        meeting.wait()


def test_a_child_can_build_run_and_save_under_the_parents_locks(tmp_path):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    w, x = tf.variable(np.ones(1)), tf.placeholder("float64", [None])
    session, saver = ow.Session(graph), ow.Saver([w])
    run = session.make_callable(w * x, [x])

    def check():
        assert run([2.0, 3.0]).tolist() == [2, 3]
        assert session.run(tf.math.neg(w)) == -1
        saver.save(session, tmp_path / "model")

    locks = [
        graph._ledger.lock,
        graph._ledger.names._lock,
        session._init_lock,
        run.plan()._lock,
        saver._lock,
    ]
    with held_by_another_thread([*locks, Plan._careful_table.lock, ow.Ops.math.lock]):
        check_in_child(check)


def test_a_child_can_call_a_function_that_another_thread_was_tracing():
    parent, meeting = os.getpid(), threading.Barrier(2, timeout=2 * PATIENCE)

    @ow.function
    def double(x):
        if os.getpid() == parent:
            meeting.wait()
            meeting.wait()
        return x + x

    tracer = threading.Thread(target=double, args=[np.ones(2)])
    tracer.start()
    meeting.wait()
    try:
        check_in_child(lambda: np.testing.assert_array_equal(double(np.ones(2)), [2, 2]))
    finally:
        meeting.wait()
        tracer.join()


def test_the_runtime_makes_no_lock_that_a_child_could_not_take():
    unsafe = re.compile(r"\b(R?Lock|Semaphore)\(|functools(\.| import .*)cached_property")
    files = [*RUNTIME.rglob("*.py"), RUNTIME.parent / "generated" / "_ops.py"]
    files += (RUNTIME.parent / "opwright").rglob("*.py")
    assert [file.name for file in files if unsafe.search(file.read_text())] == ["locks.py"]


def test_children_forked_amid_locked_parallel_runs_can_run(set_num_threads):
    set_num_threads(3)
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    w, x = tf.variable(np.zeros(100_000)), tf.placeholder("float64", [100_000])
    session, ones, stop = ow.Session(graph), np.ones(100_000), threading.Event()
    step = session.make_callable([-x], [x], tf.assign_add(w, x * x, use_locking=True))
    step(ones)

    def keep_running():
        while not stop.is_set():
            step(ones)

    def check():
        before = session.run(w)  # which the fork may have caught half updated
        step(ones)
        assert (session.run(w) == before + 1).all()

    runners = [threading.Thread(target=keep_running) for _ in range(2)]
    for runner in runners:
        runner.start()
    try:
        for _ in range(8):
            check_in_child(check)
    finally:
        stop.set()
        for runner in runners:
            runner.join()


@pytest.mark.real_allocator
def test_a_child_forked_while_the_spare_buffers_were_in_use_keeps_its_own(tmp_path):
    program, source = tmp_path / "program", Path(__file__).with_name("forked_spares.c")
    command = [*Compiler.find().command, f"-I{RUNTIME / 'native'}", source, "-pthread"]
    subprocess.run([*command, "-o", program], check=True)
    subprocess.run([program], check=True, timeout=PATIENCE)
