"""What a step touches and allocates, counted in pages and bytes and never in time."""

import ctypes
import gc
import mmap
import sys
import tracemalloc

import numpy as np
import pytest

import opwright as ow

opt = ow.optimizers
ROWS = 10**8


def resident_share(variable):
    array = np.asarray(variable)
    start = array.ctypes.data - array.ctypes.data % mmap.PAGESIZE
    pages = np.zeros(array.nbytes // mmap.PAGESIZE, np.uint8)
    arguments = (start, pages.size * mmap.PAGESIZE, pages.ctypes.data)
    assert ctypes.CDLL(None).mincore(*map(ctypes.c_void_p, arguments)) == 0
    return np.mean(pages & 1)


@pytest.mark.parametrize(
    "make",
    [
        opt.GradientDescent,
        lambda: opt.Momentum(0.1, 0.9),
        lambda: opt.AdaGrad(initial_accumulator_value=0),
        lambda: opt.Ftrl(initial_accumulator_value=0, warm_start=True),
        lambda: opt.LazyAdam(weight_decay=0.1),
        opt.RowwiseAdaGrad,
    ],
)
def test_a_lazy_step_neither_reads_nor_writes_other_rows(eager, make):
    # On Linux even a read maps a page, and mincore reports it.
    table = ow.get_variable("table", shape=[ROWS, 1], initializer=ow.initializers.Zeros())
    optimizer, ids = make(), [3, ROWS - 1, 3]
    for _ in range(2):
        with eager.env.record():
            loss = table.gather(ids) * 2.0
        ((gradient, _),) = optimizer.compute_gradients(loss)
        optimizer.apply_gradients([(opt.clip_by_norm(gradient, 1), table)])
    assert (table.gather(ids).numpy() < 0).all()
    tables = [each for each in (table, *optimizer.state) if each.shape]
    assert max(map(resident_share, tables)) < 0.02  # a few huge pages


def peak_bytes(step):
    step()
    tracemalloc.start()
    try:
        step()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["Adam", "Nadam", "YellowFin"])
def test_moving_every_row_builds_no_dense_gradient(graph, name):
    table = graph.tf.variable(np.ones((10**5, 4), "float32"))
    op = getattr(opt, name)().minimize(table.gather([3, 7, 3]))
    assert "UnsortedSegmentSum" not in {node.type for node in graph.env.operations}
    assert peak_bytes(lambda: graph.run(op)) < 10**5


@pytest.mark.parametrize("name", ["Adam", "Adafactor", "YellowFin"])
def test_an_eager_loop_keeps_nothing_from_step_to_step(eager, name):
    table, step = eager.tf.variable(np.ones((9, 2), "float32")), eager.tf.variable(0)
    optimizer = getattr(opt, name)(0.01, decay=opt.CosineDecay(1000))
    average = opt.ExponentialMovingAverage(0.9, step, zero_debias=True)

    def objects_after(steps):
        for _ in range(steps):
            with eager.env.record():
                loss = table.gather([1, 2, 1]) * 2.0
            last = optimizer.minimize(loss, iteration=step)
            average.compute_for_variables()
            average.compute_for_values({"loss": loss})
        gc.collect()
        sys._clear_type_cache()  # it keeps some thousand attribute names
        return sys.getallocatedblocks(), last.op.name

    (before, first_name), (later, last_name) = objects_after(50), objects_after(200)
    assert later - before < 100 and first_name == last_name
