"""Positions, bounds and sizes at the ends of int64, on compiled nests."""

from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.lower.evaluate import RefusedError, evaluate
from opwright.generator.spec.files import read_specs

SPECS = Path(__file__).with_name("bounded_ops.yaml")
LEAST, MOST = -(2**63), 2**63 - 1
OUTSIDE = (LEAST, LEAST + 1, -1, 3, 2**32, MOST)
X = np.float32([1, 2, 4])


@pytest.fixture(scope="module")
def ops():
    return ow.load(SPECS)


def refused(text, position, size=3):
    line = next(k for k, each in enumerate(SPECS.read_text().splitlines(), 1) if text in each)
    message = f"line {line}: position {position} is out of range for axis 'r', of size {size}\\b"
    return pytest.raises(ow.InvalidArgumentError, match=message)


@pytest.mark.parametrize(("size", "position"), [*product([3], OUTSIDE), (0, 0)])
def test_a_position_out_of_range_is_named(ops, size, position):
    table, ids = np.ones((size, 2), np.float32), [0, position, 0]
    with refused("x[{r: ids}]", position, size):
        ops.take(table, ids)
    with refused("into={r: rows", position, size):
        ops.put(X, ids, table.astype(np.int32))


@pytest.mark.parametrize("position", OUTSIDE)
def test_an_update_that_fails_in_its_last_step_changes_nothing(ops, position):
    count, var = np.zeros((), np.float32), X.copy()
    with refused("total += var", position):
        ops.apply_chased(count, var, [1, 2, position], 3)
    assert (count, var.tolist()) == (0, [1, 2, 4])
    ops.apply_chased(count, var, [1, 2, position], 2)
    assert (count, var.tolist()) == (1, [7, 8, 10])


@pytest.mark.parametrize("offset", [*OUTSIDE, MOST - 1, 2])
def test_a_window_may_lie_anywhere(ops, offset):
    found = ops.shifted(X, np.float32([3, 5]), offset)
    read, written = {-1: ([0, 1], [5, 0, 0]), 2: ([4, 0], [0, 0, 3])}.get(
        offset, ([0] * 2, [0] * 3)
    )
    assert (found.read.numpy().tolist(), found.written.numpy().tolist()) == (read, written)


def test_bounds_may_be_any_integers(ops):
    bounds = list(product([LEAST, LEAST + 2, -1, 1, 2**40, MOST - 2, MOST], repeat=3))
    found = ops.between(X, *np.array(bounds).T).numpy()
    for (low, below, most), y in zip(bounds, found, strict=True):
        assert y == sum(X[k] for k in range(3) if low < k < below and k <= most)


def test_a_sum_that_would_wrap_around_in_a_bound_is_refused(ops):
    lines = enumerate(SPECS.read_text().splitlines(), 1)
    line = next(k for k, each in lines if "arange(n) + start >= 0" in each)
    with pytest.raises(ow.InvalidArgumentError, match=f"line {line}: a sum with 'arange'"):
        ops.later(X, [0, MOST], [True, True])
    assert ops.later(X, [-1, MOST], [True, False]).numpy().tolist() == [6, 0]
    assert ops.later(X, [2**62, -(2**62)], [True, True]).numpy().tolist() == [7, 0]


@pytest.mark.parametrize("op", ["StridedMask", "StridedRead", "ShiftedMask"])
def test_vast_steps_and_offsets_wrap_around_or_are_refused(ops, op):
    family = next(each for each in analyse(read_specs(SPECS)) if each.rule.name == op)
    function, x = getattr(ops, family.ops[0].function_name), 2.0 ** np.arange(9)
    clear = 2**63 - 2**60
    near = [0, 1, -3, 2**62, 2**62 + 1, 2**64 // 3, clear - 12, clear, MOST - 4, MOST]
    numbers, outcomes = {*near, *(~each for each in near), *(-each for each in near)}, Counter()
    for a, b in product(numbers, repeat=2):
        inputs = {"x": x, "a": np.int64(a), "b": np.int64(b)}
        try:
            expected = evaluate(family, family.ops[0], inputs, {})["y"]
        except RefusedError:
            outcomes["refused"] += 1
            with pytest.raises(ow.InvalidArgumentError, match="a sum with 'arange'"):
                function(**inputs)
            continue
        outcomes["computed"] += 1
        with ow.EagerSession.default().record():
            given = ow.ops.identity(x)
            y = function(given, inputs["a"], inputs["b"])
        assert y.numpy().tolist() == expected.tolist(), (a, b)
        # It is linear, and each element of x is a bit of its own.
        for row, total in zip(np.eye(len(expected)), expected, strict=True):
            (gradient,) = ow.gradients(y, [given], output_gradients=row)
            assert gradient.numpy() @ x == total, (a, b)
    assert outcomes["computed"] > 100
    assert bool(outcomes["refused"]) == (op != "StridedRead")


@pytest.mark.parametrize(
    ("width", "y", "z"),
    [(MOST, [7] * 3, [7] * 3), (0, [1, 2, 4], [17, 11, 7]), (LEAST, [0] * 3, [24] * 3)],
)
def test_a_window_may_have_any_width(ops, width, y, z):
    found = ops.windowed(X, width)
    assert (found.y.numpy().tolist(), found.z.numpy().tolist()) == (y, z)


def test_sizes_that_cannot_be_run_are_refused(ops):
    one = np.float32(1)
    with pytest.raises(ow.InvalidArgumentError, match=r"would take about \de\+\d+ additions"):
        ops.vast(one, 2**32, 2**31, 1)
    with pytest.raises(ow.InvalidArgumentError, match=f"may have at most {2**48} positions"):
        ops.take(np.empty((2**50, 0), np.float32), [0])
    with pytest.raises(MemoryError, match="VastState: not enough memory"):
        ops.vast_state(X, 2**24, 2**24)
    with pytest.raises(MemoryError, match=r"y would have shape \(4294967296, 4294967296\)"):
        ops.vast_output(one, 2**32, 2**32)
