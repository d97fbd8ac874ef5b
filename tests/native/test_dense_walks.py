"""Dense updates reach every element once, whatever the layout, and nothing beside them."""

import numpy as np
import pytest
from native_helpers import FLOATS, HALVES, LAYOUTS, small_integers, unaligned

from opwright import ops

SHAPES = [(), (0,), (3, 0, 2), (1,), (67,), (700, 3), (3, 5001), (90, 2, 3), (2, 3, 1, 70, 65)]


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int16])
@pytest.mark.parametrize("state_layout", LAYOUTS)
def test_every_pair_of_layouts(isa, state_layout, dtype):
    for shape in SHAPES:
        start, step = small_integers(shape, dtype, 1), small_integers(shape, dtype, 2)
        for lay_out in LAYOUTS.values():
            state = LAYOUTS[state_layout](start)
            ops.assign_add(state, lay_out(step))
            np.testing.assert_array_equal(state, start + step)
            if state.base is not None:
                assert (state.base == 99).sum() == state.base.size - state.size


@pytest.mark.parametrize("shape", [(700, 3), (3, 5001), (40, 50, 7)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_inputs_with_zero_strides(shape, dtype):
    for axis in [*range(len(shape)), None]:
        repeated = [1 if axis in (None, a) else n for a, n in enumerate(shape)]
        step = np.broadcast_to(small_integers(repeated, dtype, 3), shape)
        state = np.ones(shape, dtype)
        ops.assign_add(state, step)
        np.testing.assert_array_equal(state, 1 + step)


def test_the_highest_rank():
    state = np.zeros((2,) * 12 + (1,) * 20, np.float32)
    step = small_integers(state.shape, np.float32)
    ops.assign(state, step.T.copy().T)
    np.testing.assert_array_equal(state, step)


def test_an_unaligned_input_is_read():
    state = np.ones(100)
    for _ in range(2):
        ops.assign_add(state, unaligned(np.arange(100.0)))
    np.testing.assert_array_equal(state, 1 + 2 * np.arange(100.0))


@pytest.mark.parametrize("layout", ["contiguous", "stepped"])
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("factor", [1.0, 0.5, 0.3, 1.5, 1000.7, 1e-4])
def test_all_16_bit_patterns_widen_exactly_and_round_once(isa, dtype, layout, factor):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    state = LAYOUTS[layout](np.zeros_like(values))
    ops.train.apply_gradient_descent(state, factor, LAYOUTS[layout](values))

    def flushed(x):
        return np.where(abs(x) < np.finfo(np.float32).tiny, 0, x)

    with np.errstate(all="ignore"):
        product = flushed(flushed(values.astype(np.float32)) * np.float32(factor))
        expected = (0 - product).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(state.astype(np.float32), expected)


@pytest.mark.parametrize("dtype", HALVES)
def test_assign_keeps_every_16_bit_number(isa, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    state = np.zeros_like(values)
    ops.assign(state, values)
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(values)
        np.testing.assert_array_equal(np.isnan(state), is_nan)
    np.testing.assert_array_equal(state.view(np.uint16)[~is_nan], values.view(np.uint16)[~is_nan])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["contiguous", "padded"])
def test_thread_count_changes_no_bit(set_num_threads, dtype, layout):
    values = np.random.default_rng(0).uniform(0.1, 1, (4, 601, 499)).astype(dtype)
    results = set()
    for threads in (1, 2, 8):
        set_num_threads(threads)
        var, m, v, grad = map(LAYOUTS[layout], values)
        ops.train.apply_adam(var, m, v, 0.9, 0.99, 0.1, 0.9, 0.99, 1e-3, grad)
        results.add(var.tobytes() + m.tobytes() + v.tobytes())
    assert len(results) == 1
    assert results != {values[:3].tobytes()}
