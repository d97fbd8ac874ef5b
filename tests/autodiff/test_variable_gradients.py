"""Reads, updates and gathers."""

import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow


def test_every_read_counts(mode):
    w = mode.tf.variable([3], np.float64)
    assert_close(mode.run(ow.gradients([w * w.read(), w], w)), [7])


def test_an_updates_out_is_a_read_of_the_variable(mode):
    w = mode.tf.variable([1], np.float64)
    out = w.assign([2]).op.output(0)
    out = mode.tf.assign_add(out, [1])
    assert_close(mode.run(ow.gradients(out * out, [w, out])), [[6], [6]])


def test_an_update_has_no_gradient(mode):
    w, accum = (mode.tf.variable([1], np.float64) for _ in range(2))
    delta = mode.input([2])
    with pytest.raises(ow.NotFoundError, match=r"AssignAdd.* input 'value'.*update"):
        ow.gradients(mode.tf.assign_sub(w.assign_add(delta * 2), [1]) * 2, [w, delta])
    with pytest.raises(ow.NotFoundError, match=r"ApplyAdagrad.* input 'accum'"):
        ow.gradients(mode.tf.train.apply_adagrad(w, accum, 0.1, delta), accum)


@pytest.mark.parametrize("through_out", [False, True])
def test_a_graph_keeps_the_value_that_was_read(graph, through_out):
    w = graph.tf.variable([3], np.float64)
    y = graph.pack.square(w.assign([3]) if through_out else w)
    update = w.assign([100])
    assert_close(graph.session.run(ow.gradients(y, w), targets=[y, update]), [6])
    assert_close(graph.run(w), [100])


def test_a_stale_value_is_an_error_but_a_copy_is_not(eager):
    w = eager.tf.variable([3], np.float64)
    with eager.env.record():
        borrowed, copied = eager.pack.square(w), eager.pack.square(w.read())
    w.assign([100])
    with pytest.raises(ow.FailedPreconditionError, match=r"updated after it was read.*Square"):
        ow.gradients(borrowed, w)
    assert_close(ow.gradients(copied, w).numpy(), [6])


def test_a_stale_read_still_has_its_shape(eager):
    w = eager.tf.variable(np.ones((2, 1)))
    with eager.env.record():
        rows, shifted = w.gather([1]), w + np.ones((4, 2, 3))
        repeated = eager.pack.ramp(w, 3)
    w.assign(np.zeros((2, 1)))
    assert_close(ow.gradients(rows, w).to_dense().numpy(), [[0], [1]])
    assert_close(ow.gradients([shifted, repeated], w).numpy(), [[15], [15]])


def test_gathers_stay_sparse(mode):
    table = mode.tf.variable(np.ones((4, 2)))
    ys = [table.gather(np.int32([3, 0, 3])) * 2, table.gather(np.int64([[0]]))]
    slices = ow.gradients(ys, table)
    assert (slices.dense_shape, slices.is_merged) == ((4, 2), False)
    assert sorted(mode.run(slices.indices)) == [0, 0, 3, 3]
    assert_close(mode.run(slices.to_dense()), [[3, 3], [0, 0], [0, 0], [4, 4]])


@pytest.mark.parametrize("aggregation", ow.Aggregation)
def test_a_mix_is_dense(mode, aggregation):
    x = mode.input([1, 2, 3])
    ys = [mode.tf.gather(x, [2, 2], 0), x * x, mode.tf.gather(x, [0], 0)]
    assert_close(mode.run(ow.gradients(ys, x, aggregation=aggregation)), [3, 4, 8])


def test_slices_are_dense_for_an_ordinary_op(mode):
    assert_close(mode.slopes(lambda x: mode.tf.gather(x * x, [2, 2], 0), [1, 2, 3])[0], [0, 0, 12])


@pytest.mark.parametrize("shape", [(3, 2), (None, 2)])
def test_a_session_fetches_slices(graph, shape):
    x = graph.tf.placeholder(np.float64, shape)
    slices = ow.gradients(graph.tf.gather(x, [2, 2], 0), x)
    assert slices.shape == shape
    fetched = graph.session.run({"slices": slices, "x": x}, {x: np.zeros((3, 2))})["slices"]
    assert (fetched.indices.tolist(), fetched.dense_shape) == ([2, 2], (3, 2))
    assert_close(fetched.values, np.ones((2, 2)))
    assert_close(fetched.to_dense().numpy(), [[0, 0], [0, 0], [2, 2]])
