"""Products in which every example meets the same matrix."""

import itertools
import tracemalloc

import numpy as np
import pytest

import opwright as ow

BATCHES = [((5,), ()), ((), (5,)), ((2, 3), (1,)), ((3,), (1, 1)), ((1, 1), (3,)), ((2, 1), (3,))]


def transposed(array, flag):
    return np.ascontiguousarray(array.mT) if flag else array


def summed_like(gradient, array):
    padded = (1,) * (gradient.ndim - array.ndim) + array.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return gradient.sum(axes).reshape(array.shape)


@pytest.mark.parametrize(("left", "right"), [*BATCHES, ((0,), ())])
@pytest.mark.parametrize(("m", "k", "n"), [(2, 6, 5), (5, 6, 2), (1, 3, 1), (9, 2, 9), (2, 0, 3)])
def test_products_and_gradients_match_numpy(left, right, m, k, n):
    draw = np.random.default_rng(0).integers
    x, y = draw(-3, 4, (*left, m, k)) * 1.0, draw(-3, 4, (*right, k, n)) * 1.0
    seed = draw(-3, 4, (x @ y).shape) * 1.0
    for adj_x, adj_y in itertools.product([False, True], repeat=2):
        tf = ow.Ops.create()
        factors = [tf.constant(transposed(x, adj_x)), tf.constant(transposed(y, adj_y))]
        with tf.scope.env.record():
            product = tf.train.batch_mat_mul(*factors, adj_x=adj_x, adj_y=adj_y)
            loss = product * seed
        of_x, of_y = ow.gradients(loss, factors)
        assert np.array_equal(product, x @ y)
        assert np.array_equal(transposed(of_x.numpy(), adj_x), summed_like(seed @ y.mT, x))
        assert np.array_equal(transposed(of_y.numpy(), adj_y), summed_like(x.mT @ seed, y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("m", "k", "n"), [(33, 70, 19), (64, 128, 128), (65, 128, 128)])
def test_products_on_either_side_of_the_size_that_goes_to_blas(isa, dtype, m, k, n):
    draw = np.random.default_rng(0).integers
    a, b = draw(-3, 4, (m, k)).astype(dtype), draw(-3, 4, (k, n)).astype(dtype)
    for of_a, of_b in itertools.product([False, True], repeat=2):
        factors = transposed(a, of_a), transposed(b, of_b)
        product = ow.ops.linalg.mat_mul(*factors, transpose_a=of_a, transpose_b=of_b)
        assert np.array_equal(product, a @ b)


@pytest.mark.parametrize("shape", [(None, 2, 3), (None, None, 3), (4, 2, 3)])
def test_a_graph_makes_no_batch_of_weight_gradients(shape):
    tf = ow.Ops.create(graph := ow.Graph())
    x, w = tf.placeholder("float32", shape), tf.variable(np.ones((3, 5), "float32"))
    y = x @ w
    gradient = ow.gradients(y, w)
    assert gradient.op.type == "MatMul"
    session = ow.Session(graph)
    for rows in [4] if shape[0] else [4, 7, 1, 0]:
        fed = np.arange(rows * 6, dtype="float32").reshape(rows, 2, 3)
        product, total = session.run([y, gradient], {x: fed})
        assert np.array_equal(product, fed @ np.ones((3, 5)))
        assert np.array_equal(total[:, 0], fed.sum((0, 1)))


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_gradient_needs_memory_like_the_inputs(side):
    tf = ow.Ops.create()
    w, x = tf.variable(np.ones((64, 64), "float32")), np.ones((256, 2, 64), "float32")
    with tf.scope.env.record():
        y = w @ x.mT if side == "left" else x @ w
    ow.gradients(y, w)  # imports its ops
    tracemalloc.start()
    ow.gradients(y, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.nbytes
