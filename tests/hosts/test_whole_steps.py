"""Steps of several ops stay whole when threads share the variables."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.steps import StepGate

SHAPE = (2048, 32)  # large enough to release the GIL
MODES = ["eager", "function", "graph", "imported"]


class ReadThenWrite(ow.optimizers.Optimizer):
    """No op of its own holds a lock, and another thread's step could fall between them."""

    def apply_dense(self, gradient, variable, iteration):
        return variable.assign(variable.read() - gradient)

    def apply_sparse(self, gradient, variable, iteration):
        return self.apply_dense(gradient.to_dense(), variable, iteration)


def training(mode, optimizer, stack, folder):
    """A function that takes one sparse step, one that reads all state, and the session."""
    env = ow.EagerSession() if mode in ("eager", "function") else ow.Graph()
    tf = stack.enter_context(ow.Ops.create(env))
    table, count = tf.variable(np.zeros(SHAPE, "float32"), name="table"), tf.variable(0)
    rows = ow.IndexedSlices(tf.constant(np.ones((1, 32), "float32")), tf.constant([5]), SHAPE)
    optimizer.create_slots([table])
    state = [table, count, *optimizer.state]

    def step():
        return optimizer.apply_gradients([(rows, table)], iteration=count)

    if env.is_eager:
        step = ow.function(step) if mode == "function" else step
        return step, lambda: [each.numpy() for each in state], None
    target, names = step().op.name, [each.name for each in state]
    if mode == "imported":
        ow.export_graph(env, folder / "graph.json")
        env = ow.import_graph(folder / "graph.json")
    session = stack.enter_context(ow.Session(env))
    return lambda: session.run(targets=target), lambda: session.run(names), session


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", [ow.optimizers.Adam, ow.optimizers.Nadam, ReadThenWrite])
def test_locked_steps_give_the_bits_of_steps_taken_in_turn(mode, kind, tmp_path):
    def trained(threads):
        with ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
            step, read, _ = training(mode, kind(use_locking=True), stack, tmp_path)
            list(pool.map(lambda _: step(), range(60)))
            return read()

    for shared, alone in zip(trained(4), trained(1), strict=True):
        np.testing.assert_array_equal(shared, alone)


def test_steps_overlap_and_a_pause_waits_for_them_all():
    gate, meeting, ended = StepGate(), threading.Barrier(3, timeout=60), []

    def step(_):
        with gate.step():
            meeting.wait()
            time.sleep(0.05)
            with gate.locked_step():  # nested, while the pause waits
                ended.append(True)

    with ThreadPoolExecutor(2) as pool:
        pool.map(step, range(2))
        meeting.wait()
        with gate.paused("the test"):
            assert ended == [True, True]
