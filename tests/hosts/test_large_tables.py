"""An int32 id reaches the last row of a table of over 2**31 elements."""

import mmap
from math import prod

import numpy as np
import pytest

import opwright as ow
from opwright import ops

pytestmark = pytest.mark.parametrize("width", [2, 64, 1 << 17])


def table_and_ids(width, dtype):
    shape = ((1 << 31) // width + 2, width)
    # Untouched pages take no memory.
    memory = mmap.mmap(-1, prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype).reshape(shape), np.array([shape[0] - 1, 0], "int32")


def assert_rows(table, last, first):
    # An offset cut to 31 bits would reach row 1.
    for row, value in {-1: last, -2: 0, 1: 0, 0: first}.items():
        assert (table[row] == value).all()


@pytest.mark.parametrize("dtype", ["int8", "float16"])  # in place, and through a buffer
def test_updates_and_gathers(isa, width, dtype):
    table, ids = table_and_ids(width, dtype)
    rows = np.array([[3], [5]], dtype).repeat(width, axis=1)
    ops.scatter_add(table, ids, rows)
    assert_rows(table, 3, 5)
    np.testing.assert_array_equal(ops.gather(table, ids, 0), rows)


def test_a_traced_training_step(width):
    table, ids = table_and_ids(width, "float16")
    table[-1] = 4
    variable = ow.Ops.create().variable(table, copy=False)

    @ow.function
    def step(ids):
        ops.train.sparse_apply_gradient_descent(variable, 0.25, variable.gather(ids), ids)
        return ops.nn.embedding_bag(variable, ids, np.zeros(1, "int32"))

    assert (step(ids).numpy() == 3).all()
    assert_rows(table, 3, 0)
