"""State must be writable and its own; inputs that overlap it are read as they were."""

import numpy as np
import pytest
from native_helpers import unaligned
from numpy.lib.stride_tricks import as_strided

import opwright as ow
from opwright import ops


def momentum(var, accum):
    ops.train.apply_momentum(var, accum, 1.0, np.ones(var.shape), 0.5)


@pytest.mark.parametrize("accum", [slice(0, 8), slice(7, 15), slice(14, 6, -1), slice(0, 16, 2)])
def test_overlapping_states_are_refused(accum):
    memory = np.arange(16.0)
    momentum(np.zeros(16)[:8], np.zeros(16)[accum])  # the same signature, now cached
    with pytest.raises(ow.OpwrightError, match=r"ApplyMomentum: var and accum .* overlap"):
        momentum(memory[:8], memory[accum])
    np.testing.assert_array_equal(memory, np.arange(16.0))


def test_interleaved_states_are_updated():
    memory = np.full((100, 2), 4.0)
    momentum(memory[:, 0], memory[:, 1])
    momentum(memory[:, 0], memory[:, 1])
    assert (memory == [4 - 3 - 2.5, 2.5]).all()


@pytest.mark.parametrize("start", range(6))
def test_c_tells_interleaved_columns_from_overlapping_ones(start, monkeypatch):
    memory = np.zeros((10, 8))
    var, accum = memory[:, 2:4], memory[:, start : start + 2]
    if np.shares_memory(var, accum):
        with pytest.raises(ow.OpwrightError, match="overlap"):
            momentum(var, accum)
    else:
        monkeypatch.delattr(np, "shares_memory")
        momentum(var, accum)
        assert memory.sum(0).tolist().count(0) == 4


@pytest.mark.parametrize("value", [slice(0, -1), slice(1, None), slice(None, 0, -1)])
def test_an_input_that_overlaps_state_is_read_first(threads, value):
    memory = np.arange(300_000.0)
    for _ in range(2):
        expected = memory[1:] + memory[value]
        ops.assign_add(memory[1:], memory[value])
        np.testing.assert_array_equal(memory[1:], expected)


def test_ids_that_overlap_state_are_read_first():
    table = np.arange(2000)[::-1].copy()
    ops.scatter_add(table, table, np.full(2000, 10**9))
    np.testing.assert_array_equal(table, np.arange(2000)[::-1] + 10**9)


def read_only(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    ("state", "problem"),
    [
        (read_only(np.zeros((3, 3))), "read-only"),
        (unaligned(np.zeros((3, 3))), "not aligned"),
        (as_strided(np.zeros(3), (3, 3), (0, 8)), "overlaps itself"),
        (as_strided(np.zeros(5), (3, 3), (8, 8)), "overlaps itself"),
    ],
)
def test_unusable_state_is_refused(state, problem):
    ops.assign(np.zeros((3, 3)), np.ones((3, 3)))
    with pytest.raises(ow.OpwrightError, match=f"Assign: .*ref.*{problem}"):
        ops.assign(state, np.ones((3, 3)))
    assert not state.any()
