"""Results do not depend on length, alignment, instruction set or thread count."""

import numpy as np
import pytest
from train import cases
from train.cases import FLOATS, assert_close, assert_same_bits, for_dtypes, for_each
from train.catalog import RESOURCE

from opwright.runtime.core.calls import available_isas

# Every length up to two of the widest vectors, and each side of the unrolled and blocked sizes.
LENGTHS = [*range(1, 35), *(size + step for size in (48, 64, 256, 1024) for step in (-1, 0, 1))]
SPARSE = [op for op in RESOURCE if op.is_sparse]
MARGIN = 3


def with_margins(array):
    """Copy into the middle of a buffer, off any vector boundary. Returns the view and buffer."""
    buffer = np.full(array.size + 2 * MARGIN, 7, array.dtype)
    view = buffer[MARGIN:-MARGIN].reshape(array.shape)
    view[...] = array
    return view, buffer


@for_dtypes(FLOATS)
@for_each(RESOURCE)
def test_every_length_gives_the_same_bits_and_stays_in_bounds(op, dtype, isa):
    shape = (3, max(LENGTHS)) if op.is_sparse else (max(LENGTHS),)
    inputs = cases.make_inputs(op, dtype, shape, ids=(2, 0, 2))
    longest = cases.run_on_arrays(op, inputs)
    assert_close(op, longest, cases.run_oracle(op, inputs))
    for length in LENGTHS:
        cut = {name: with_margins(inputs[name][..., :length]) for name in (*op.state, op.gradient)}
        views = {name: view for name, (view, _) in cut.items()}
        cases.call(op, inputs | views)
        assert_same_bits(op, views, {name: x[..., :length] for name, x in longest.items()}, length)
        for _, buffer in cut.values():
            assert buffer[:MARGIN].tolist() == buffer[-MARGIN:].tolist() == [7] * MARGIN


@for_each(SPARSE)
@pytest.mark.parametrize("shape", [(11,), (11, 3)], ids=str)
def test_every_count_of_ids(op, shape, isa):
    ids = np.random.default_rng(1).integers(0, 11, 40)
    inputs = cases.make_inputs(op, "float32", shape, ids)
    expected = cases.state_of(op, inputs)
    for count in range(1, len(ids) + 1):
        last, first = slice(count - 1, count), slice(count)
        cases.call(op, inputs | expected | {"grad": inputs["grad"][last], "indices": ids[last]})
        batch = inputs | {"grad": inputs["grad"][first], "indices": ids[first]}
        assert_same_bits(op, cases.run_on_arrays(op, batch), expected, count)
    assert_close(op, expected, cases.run_oracle(op, inputs))


@for_dtypes(FLOATS)
@for_each(RESOURCE)
def test_every_branch_on_every_instruction_set(op, dtype, set_isa):
    for scalars in cases.branch_settings(op):
        inputs = cases.make_inputs(op, dtype, (7, 19), **scalars)
        for options in cases.option_settings(op):
            expected = cases.run_oracle(op, inputs, **options)
            for isa in available_isas():
                set_isa(isa)
                actual = cases.run_on_arrays(op, inputs, **options)
                assert_close(op, actual, expected, (isa, scalars, options))


def assert_same_at_every_thread_count(op, inputs, set_num_threads):
    set_num_threads(1)
    alone = cases.run_on_arrays(op, inputs)
    for count in (2, 8):
        set_num_threads(count)
        assert_same_bits(op, cases.run_on_arrays(op, inputs), alone, f"{count} threads")
    return alone


@for_dtypes(FLOATS[1:])
@for_each([op for op in RESOURCE if not op.is_sparse])
def test_dense_results_are_the_same_at_every_thread_count(op, dtype, set_num_threads):
    inputs = cases.make_inputs(op, dtype, (2**18 + 13,))
    result = assert_same_at_every_thread_count(op, inputs, set_num_threads)
    assert_close(op, result, cases.run_oracle(op, inputs))


@for_each(SPARSE)
@pytest.mark.parametrize(
    ("dtype", "shape", "count", "index_dtype"),
    [
        ("float32", (20_000,), 70_001, "int32"),
        ("float64", (1000, 64), 4000, "int64"),
        ("float16", (9000, 17), 15_000, "int64"),
    ],
)
def test_repeated_ids_apply_in_order_at_every_thread_count(
    op, dtype, shape, count, index_dtype, set_num_threads
):
    ids = np.random.default_rng(2).integers(0, shape[0], count)
    inputs = cases.make_inputs(op, dtype, shape, ids, index_dtype)
    result = assert_same_at_every_thread_count(op, inputs, set_num_threads)
    if dtype != "float16":  # there, one rounding that falls the other way grows with each repeat
        assert_close(op, result, cases.run_oracle(op, inputs))
