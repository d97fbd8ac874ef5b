"""One backward kernel for each operation: what it is asked for, and what it is given."""

from pathlib import Path

import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow
from opwright.runtime.execution.program import PlanProgram

RANDOM = np.random.default_rng(0)
X, W, BIAS = (RANDOM.normal(size=shape) for shape in [(2, 5, 3), (3, 4), (4,)])


@pytest.fixture(scope="module")
def nests():
    return ow.load(Path(__file__).with_name("nest_ops.yaml"))


def affine(graph):
    inputs = [graph.input(each) for each in (X, W[:, 0], X[..., 0], 2)]
    return inputs, graph.pack.affine(*inputs)


def test_one_node_gives_every_gradient_with_its_inputs_shape(graph):
    inputs, y = affine(graph)
    slopes = ow.gradients(y, inputs)
    assert graph.gradient_types() == ["OnesLike", "AffineGrad"]
    assert [each.shape for each in slopes] == [each.shape for each in inputs]
    assert_close(graph.run(slopes[1]), 2 * X.sum((0, 1)))


def test_only_the_inputs_on_a_path_are_wanted(graph):
    (_, gain, _, _), y = affine(graph)
    outputs = ow.gradients(y, gain).op.outputs
    assert [each.shape for each in outputs] == [(0,), (3,), (0,), (0,)]


def test_a_run_computes_only_the_gradients_that_it_uses(graph):
    inputs, y = affine(graph)
    slopes = ow.gradients(y, inputs)
    op = PlanProgram([slopes[2]], [], [x.as_output() for x in inputs]).instructions[-1].op
    assert y.op.op_def.backward.wanted(op.attrs) == ["shift"]
    assert_close(graph.run(slopes[2]), 12 * X[..., 0])


def test_an_input_that_would_only_give_its_shape_need_not_be_fed(graph):
    a, b, seed = (graph.tf.placeholder("float64", shape) for shape in [(None, 2), (2,), (None, 2)])
    slope = ow.gradients(graph.pack.times(a, b), a, output_gradients=seed)
    assert_close(graph.session.run(slope, {b: [2, 3], seed: [[1, 10]]}), [[2, 30]])


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_a_stale_read_is_refused_only_if_a_wanted_gradient_reads_it(eager, shape):
    w, x = eager.tf.variable(np.ones(shape)), eager.input(X[:, 0])
    with eager.env.record():
        y = eager.pack.times(w, x)
    w.assign(np.zeros(shape))
    assert_close(
        ow.gradients(y, w).numpy(), X[:, 0] if len(shape) == 2 else np.full(shape, X[:, 0].sum())
    )
    with pytest.raises(ow.FailedPreconditionError, match=r"updated after .*inputs \['a', 'b'\]"):
        ow.gradients(y, [w, x])


def test_a_nest_sums_what_was_broadcast_and_ignores_an_unused_output(mode, nests):
    of_x, of_w, of_bias = mode.slopes(lambda *xs: nests.dense(*xs).y, X, W, BIAS)
    assert_close(of_x, np.broadcast_to(W.sum(1), X.shape))
    assert_close(of_w, np.repeat(X.sum((0, 1))[:, None], 4, 1))
    assert_close(of_bias, np.full(4, 10))
    of_x, of_w = mode.slopes(lambda *xs: nests.dense(*xs).energy, X, W)
    assert_close(of_x, 2 * X)
    assert_close(of_w, np.zeros_like(W))


def test_an_optional_input_may_be_left_out_or_be_a_scalar(mode, nests):
    slope = 1 - np.tanh(X) ** 2
    assert_close(mode.slopes(nests.gained, X)[0], 2 * slope)
    of_x, of_gain = mode.slopes(nests.gained, X, 3)
    assert_close(of_x, 3 * slope)
    assert_close(of_gain, np.tanh(X).sum())
    assert_close(mode.slopes(lambda *xs: nests.dense(*xs).y, X, W, 1)[2], np.array(40))


def test_a_traced_function_gives_the_eager_gradients(eager, nests):
    w, bias = eager.tf.variable(W), eager.tf.variable(BIAS)

    def slopes(x):
        with eager.env.record():
            y = nests.gained(nests.dense(x, w, bias).y)
        return ow.gradients(y, [w, bias])

    traced = ow.function(slopes)
    for x in (X, X + 1, X[:1]):
        for found, expected in zip(traced(x), slopes(x), strict=True):
            assert_close(found.numpy(), expected.numpy())


def test_a_run_of_the_gradient_alone_still_finds_a_position_out_of_range(graph, nests):
    table, ids = graph.tf.placeholder("float64", [None]), graph.tf.placeholder("int64", [2])
    slope = ow.gradients(nests.taken(table, ids), table, output_gradients=np.ones(2)).to_dense()
    assert_close(graph.session.run(slope, {table: W[:, 0], ids: [2, 2]}), [0, 0, 2])
    with pytest.raises(ow.InvalidArgumentError, match="out of range"):
        graph.session.run(slope, {table: W[:, 0], ids: [0, 3]})


def test_a_written_gradient_reads_the_output_that_it_names(graph):
    y = graph.tf.nn.log_softmax(graph.input(X))
    assert y.op.op_def.backward.reads == {"logits": ("logsoftmax", "grad_logsoftmax")}


def test_a_traced_gradient_alone_still_finds_a_position_out_of_range(eager, nests):
    @ow.function
    def slope(table, ids):
        with eager.env.record():
            y = nests.taken(table, ids)
        return ow.gradients(y, table, output_gradients=np.ones(2))

    table, tf = eager.input(W[:, 0]), eager.tf
    for _ in range(2):
        assert_close(slope(table, tf.constant(np.array([2, 2]))).numpy(), [0, 0, 2])
    with pytest.raises(ow.InvalidArgumentError, match="out of range"):
        slope(table, tf.constant(np.array([0, 3])))
