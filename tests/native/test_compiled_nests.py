"""Sparse forms and pieces, from specs."""

from pathlib import Path

import numpy as np
import pytest
from native_helpers import assert_same, small_integers, summed_to

import opwright as ow


@pytest.fixture(scope="module")
def nests():
    return ow.load(Path(__file__).with_name("nest_ops.yaml"))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_sparse_form_is_the_dense_one_on_each_row_in_turn(nests, dtype):
    var, rows = small_integers((4, 3), dtype), small_integers((6, 3), dtype, 1)
    cursor, ids = np.zeros(4, np.int32), [2, 0, 2, 3, 2, 0]
    expected = var.copy(), cursor.copy()
    for row, grad in zip(ids, rows, strict=True):
        nests.apply_picked(*(each[row : row + 1] for each in expected), grad[None], 0.3)
    nests.sparse_apply_picked(var, ids, 0.3, rows, cursor)
    assert_same(var, expected[0])
    assert cursor.tolist() == [2, 0, 3, 1]


def test_a_fault_that_only_a_repeated_id_meets_changes_nothing(nests):
    var, cursor = np.ones((4, 3), np.float32), np.int32([0, 2, 0, 0])
    with pytest.raises(ow.OpwrightError, match="'c'"):
        nests.sparse_apply_picked(var, [0, 1, 1], 0.5, np.ones((3, 3), np.float32), cursor)
    assert (var == 1).all() and cursor.tolist() == [0, 2, 0, 0]


def test_a_row_kernel_has_a_sparse_form_along_a_named_axis(nests):
    var, total = np.zeros((2, 2), np.float32), np.zeros(2, np.float32)
    nests.sparse_apply_row_norm(var, total, np.float32([[1, 2], [3, 4], [1, 0]]), [1, 0, 1])
    assert (var.tolist(), total.tolist()) == ([[-21, -28], [-7, -6]], [7, 4])


def test_a_sparse_form_needs_no_tensor_with_all_the_axes(nests):
    var = np.ones((2, 2), np.float32)
    nests.sparse_apply_outer(var, np.float32([[1, 2, 3], [0, 0, 1], [1, 1, 1]]), [1, 1, 1])
    assert var.tolist() == [[1, 1], [37, 37]]


@pytest.fixture(scope="module")
def many():
    """Inputs that take several pieces."""
    return small_integers((200_000, 4), np.float16) / 64, small_integers((4, 3), np.float16, 1)


def test_an_output_without_leading_axes_is_not_added_up_over_pieces(nests, many):
    x, w = many
    assert_same(nests.mix(x, w).twice.numpy(), 2 * w)


def gradients(function, *arrays):
    tf = ow.Ops.create()
    inputs = [tf.variable(array) for array in arrays]
    with tf.scope.env.record():
        y = function(*inputs)
    return [gradient.numpy() for gradient in ow.gradients(y, inputs)]


def test_nor_is_a_gradient_that_is_no_sum_over_positions(nests, many):
    x, w = many
    assert_same(gradients(nests.decayed, x, w)[1], 3 * w)
    total = x.astype(np.float64).sum(0)[:, None] + np.full(w.shape, 2)
    assert_same(gradients(lambda *xs: nests.mix(*xs).op.outputs, x, w)[1], total.astype(w.dtype))


def test_other_gradients_are_added_up_over_pieces(nests, many):
    x, w = many[0].reshape(4, 50_000, 4), many[1]
    shift = np.zeros((50_000, 3), np.float16)
    _, dw, dshift = gradients(nests.project, x, w, shift)
    assert_same(dw, summed_to(x.astype(np.float64)[..., None] + np.zeros(3), w))
    assert_same(dshift, np.full_like(shift, 4))
