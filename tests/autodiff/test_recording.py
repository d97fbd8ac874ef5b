"""Eager paths that leave `record()` are errors, and data from outside it is not."""

import sys
import weakref

import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow


def test_an_unrecorded_y_is_an_error(eager):
    x = eager.input([3])
    for y in (x * x, eager.input([1]) * 2):
        with pytest.raises(ow.FailedPreconditionError, match=r"Mul.*not recorded"):
            ow.gradients(y, x)


@pytest.mark.parametrize("kind", ["variable", "constant", "result"])
@pytest.mark.parametrize("length", [1, 3000])
def test_a_path_that_leaves_the_recording_is_an_error(eager, kind, length):
    x = eager.tf.variable([3], np.float64) if kind == "variable" else eager.input([3])
    x = outside = x + 1 if kind == "result" else x
    with eager.env.record():
        outside = outside * 2
    for _ in range(length):
        outside = outside + 1
    with eager.env.record():
        y = outside * x
    with pytest.raises(ow.FailedPreconditionError, match=r"AddV2.*depends on.*not recorded"):
        ow.gradients(y, x)


@pytest.mark.parametrize(
    "leave", [ow.Variable.read, lambda w: w.assign([1]) * 2, lambda w: w.gather([0])]
)
def test_every_kind_of_read_is_followed(eager, leave):
    w = eager.tf.variable([3], np.float64)
    outside = leave(w)
    with eager.env.record():
        y = outside * outside
    with pytest.raises(ow.FailedPreconditionError, match="depends on 'Variable'"):
        ow.gradients(y, w)


def test_what_no_gradient_would_reach_is_a_constant(eager):
    w, other = (eager.tf.variable([3], np.float64) for _ in range(2))
    w * w  # used outside the recording, but not on the way to y
    constants = [
        eager.input([1]) * 2,
        other - 1,
        eager.tf.stop_gradient(w * 1) - 1,
        eager.tf.dtypes.cast(eager.tf.dtypes.cast(w, np.int32), np.float64) - 1,
    ]
    with eager.env.record():
        ys = [constant * w for constant in constants]
    assert_close(ow.gradients(ys, w).numpy(), [8])


def test_x_itself_need_not_be_recorded(eager):
    x = eager.input([1]) + 2
    with eager.env.record():
        y = x * x
    assert_close(ow.gradients([y, x], x).numpy(), [7])


def test_a_training_loop_may_go_on_from_an_updates_out(eager):
    w = current = eager.tf.variable([8], np.float64)
    for _ in range(3):
        with eager.env.record():
            loss = current * current
        current = eager.tf.train.apply_gradient_descent(current, 0.25, ow.gradients(loss, w))
    assert_close(w.numpy(), [1])


def test_a_gradient_built_outside_the_recording_is_not_a_constant(eager):
    x = eager.input([3])
    with eager.env.record():
        y = eager.pack.square(x)
    slope = ow.gradients(y, x)
    with eager.env.record():
        penalised = y + slope * slope
    for second in (slope, penalised):
        with pytest.raises(ow.FailedPreconditionError, match=r"SquareGrad.*not recorded"):
            ow.gradients(second, x)


def test_a_long_loop_hoards_neither_values_nor_lineage(eager):
    total = eager.input([0]) + 1
    first = weakref.ref(np.asarray(total).base)
    total = total + total * 0
    before = sys.getallocatedblocks()
    for _ in range(20_000):
        total = total + total * 0
    assert first() is None
    assert sys.getallocatedblocks() - before < 5000


def test_a_long_chain_of_kept_results_is_followed_and_freed(eager):
    x = eager.input([1])
    kept = [x]
    for _ in range(200_000):
        kept.append(-kept[-1])
    last = kept[-1]
    del kept
    for _ in range(2):
        with eager.env.record():
            y = last * x
        with pytest.raises(ow.FailedPreconditionError, match="depends on"):
            ow.gradients(y, x)
        for _ in range(1000):
            last = -last
