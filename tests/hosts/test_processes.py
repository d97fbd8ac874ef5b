"""Exit, scarce processors and scarce memory, each in a fresh interpreter."""

import sys

import pytest
from native.native_helpers import run_script

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and Linux's limits")

KILOBYTES = """
        def kilobytes(field):
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith(field))
"""


def test_the_interpreter_exits_while_daemon_threads_run_plans_and_wait_for_locks():
    script = """
        import threading

        graph = ow.Graph()
        tf = ow.Ops.create(graph)
        w, x = tf.variable(np.zeros(1 << 18)), tf.placeholder("float64", [1 << 18])
        session, ones, started = ow.Session(graph), np.ones(1 << 18), threading.Barrier(5)
        update = tf.assign_add(w, tf.math.tanh(x * x), use_locking=True)

        def forever(step):
            step(ones)
            started.wait()
            while True:
                step(ones)

        run = session.make_callable((), [x], update)
        traced = ow.function(lambda x: ops.math.exp(x + x))
        for step in (run, run, traced, lambda x: ops.unique(x.astype("int64"))):
            threading.Thread(target=forever, args=[step], daemon=True).start()
        started.wait()
        print(session.run(w).all())
    """
    assert run_script(script, OPWRIGHT_NUM_THREADS="4") == "True"


@linux_only
def test_one_processor_starts_no_worker_but_can_serve_many():
    script = """
        import os

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        state, before = np.zeros(1 << 18), len(os.listdir("/proc/self/task"))
        for _ in range(2):
            for _ in range(20):
                ops.assign_add(state, np.ones(1 << 18))
            print(len(os.listdir("/proc/self/task")) - before, np.unique(state))
            ow.set_num_threads(4)
    """
    assert run_script(script).splitlines() == ["0 [20.]", "3 [40.]"]


@linux_only
@pytest.mark.real_allocator
def test_a_failed_allocation_is_a_memory_error_and_changes_nothing():
    script = """
        import resource

        N = 1 << 25
        big, ids = np.zeros(N), np.zeros(N, "int64")  # untouched pages take no memory
        row, grad, accum = np.zeros((1, N), "float16"), np.zeros((1, N), "float16"), np.ones(1)
        big[:4], grad[0, 0], accum = [1, 2, 3, 4], 1, accum.astype("float16")
        graph = ow.Graph()
        tf = ow.Ops.create(graph)
        w, x = tf.variable(np.float64(1)), tf.placeholder("float64", [None])
        session = ow.Session(graph)
        run = session.make_callable((), [x], tf.assign_add(w, tf.sum(x + 1, 0)))
        calls = {
            "output": lambda n: ops.math.neg(big[:n]),
            "overlap": lambda n: ops.assign(big[1:n], big[: n - 1]),
            "workspace": lambda n: ops.train.apply_rowwise_adagrad(
                row[:, :n], accum, 0.5, 0.0, grad[:, :n]
            ),
            "scratch": lambda n: ops.unique(ids[:n]),
            "variable": lambda n: ow.Ops.create().variable(big[:n]),
            "plan": lambda n: run(big[:n]),
            "function": lambda n, f=ow.function(lambda x: x + x): f(big[:n]),
        }

        def state():
            return [*big[:4], row[0, 0], accum[0], session.run(w)]

        for call in calls.values():
            call(2)
        spares = [ops.math.neg(big[: 3 << 20]) for _ in range(2)]
        del spares
        limit = (kilobytes("VmSize") << 10) + (16 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
        ops.math.neg(big[: 5 << 20])  # fits only if the spares are given up
        for name, call in calls.items():
            before = state()
            try:
                call(N)
            except MemoryError:
                assert state() == before, name
            else:
                raise AssertionError(f"{name} needed no memory")
            call(2)
        ow.set_num_threads(64)  # most of which can get no stack
        ops.assign(big[: 1 << 22], big[-(1 << 22) :])
        print(big[:4].any())
    """
    assert run_script(KILOBYTES + script, OPWRIGHT_NUM_THREADS="1") == "False"


@linux_only
@pytest.mark.real_allocator
def test_memory_does_not_grow_with_calls_or_shapes():
    script = """
        from contextlib import suppress
        from opwright.runtime.execution import compiling

        compiling.WORK_BEFORE_COMPILING = 0  # so that the generator is imported while it settles
        tf = ow.Ops.create()
        w, ids, ones = tf.variable(np.zeros(4)), np.arange(4), np.ones(4)
        graph = ow.Graph()
        x = ow.Ops.create(graph).placeholder("float64", [None, None])
        run = ow.Session(graph).make_callable(x * x + x, [x])
        traced = ow.function(lambda x: x * x + x)

        def repeat(start, stop):
            for _ in range(start, stop):
                for _ in range(48):
                    tf.assign_add(w, ones)
                    tf.math.neg(ones)
                ops.unique(ids)
                run(ones[None])
                traced(ones)
                with suppress(ow.InvalidArgumentError):
                    ops.scatter_add(w, ids + 1, ones)

        def reshape(start, stop):
            for count in range(start, stop):
                # Ever smaller, since larger arrays would raise the peak with no leak at all.
                array = np.ones((24 - count // 64, 2 + count % 64))
                ops.assign_add(tf.variable(array), array)
                run(array)
                traced(array)

        for work, settled, total in ((repeat, 100, 10_100), (reshape, 600, 1200)):
            work(0, settled)
            peak = kilobytes("VmHWM")
            work(settled, total)
            print(kilobytes("VmHWM") - peak)
    """
    growth = run_script(KILOBYTES + script)
    assert max(map(int, growth.split())) < 512, growth  # which is under a byte for each call
