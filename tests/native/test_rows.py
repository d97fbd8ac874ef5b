"""Rows of every length around the blocks, and their edges. Small whole numbers add up exactly."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.ir.nodes import REDUCE, reachable
from opwright.generator.spec.files import read_specs

SPECS = Path(__file__).with_name("row_ops.yaml")
LENGTHS = [1, 2, 15, 16, 17, 19, 31, 32, 33, 63, 64, 67, 83, 700]


@pytest.fixture(scope="module")
def ops():
    return ow.load(SPECS)


def numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def with_gradients(function, *arrays):
    """The result, and the gradients for a seed of `numbers`."""
    inputs = [ow.Ops.create().constant(array) for array in arrays]
    with ow.EagerSession.default().record():
        y = function(*inputs)
    return [y, *ow.gradients(y, inputs, output_gradients=numbers(*y.numpy().shape))]


def picked(x, w, sources, kept):
    """The same for `sum(x[{t: sources}] * w, k, where=kept)`."""
    seed, gradient = numbers(*x.shape)[..., None], np.zeros_like(x)
    windows = x[:, sources] * kept
    np.add.at(gradient, (slice(None), sources), seed * w * kept)
    return windows @ w, gradient, (windows * seed).sum((0, 1))


def sources_of(t, k):
    return np.arange(t)[:, None] + np.arange(k) - k // 2


def assert_equal(found, expected):
    for got, due in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, due)


@pytest.mark.parametrize("k", [1, 4, 41, 65])
def test_windows_are_whole_at_both_ends(ops, k):
    for t in LENGTHS:
        x, w, sources = numbers(3, t), numbers(k), sources_of(t, k)
        expected = picked(x, w, sources % t, (sources >= 0) & (sources < t))
        assert_equal(with_gradients(ops.window, x, w), expected)


@pytest.mark.parametrize("m", [1, 64, 65, 3000])
def test_blocks_that_overlap_add_each_term_once(ops, m):
    for n in LENGTHS:
        x, w, seed = numbers(m, n), numbers(m), numbers(n)
        assert_equal(with_gradients(ops.weighted, x, w), [w @ x, np.outer(w, seed), x @ seed])


def test_each_term_of_a_ragged_range_folds_its_own_row(ops):
    ids, start, end = [4, 0, 4, 2, 1, 3], [0, 1, 5, 3], [3, 4, 5, 2]
    inside = (np.c_[start] <= np.arange(6)) & (np.arange(6) < np.c_[end])
    for d in [0, *LENGTHS]:
        table, rows = numbers(5, d), numbers(4, d)
        expected = (rows @ table[ids].T * inside).sum(0)
        np.testing.assert_array_equal(ops.dots(table, ids, rows, start, end), expected)


@pytest.mark.parametrize("k", [1, 4, 41])
def test_edges_are_clamped_wrapped_and_mirrored(ops, k):
    for t in LENGTHS:
        x, w, sources = numbers(3, t), numbers(k), sources_of(t, k)
        found = with_gradients(lambda x, w: ops.edges(x, w).clamped, x, w)
        assert_equal(found, picked(x, w, sources.clip(0, t - 1), True))

        y, to_x, to_w = picked(x, w, sources % t, True)
        expected = [y + np.roll(x, 1, 0), to_x + np.roll(numbers(3, t), -1, 0), to_w]
        assert_equal(with_gradients(lambda x, w: ops.edges(x, w).wrapped, x, w), expected)

        found = with_gradients(lambda x, w: ops.edges(x, w).mirrored, x, w)
        mirrored = abs(np.c_[:t] - 1).clip(0, t - 1)
        assert_equal(found, [*picked(x, np.ones(1), mirrored, True)[:2], 0 * w])


def test_the_gradient_of_a_clamped_or_mirrored_position_needs_no_scatter():
    (family,) = (each for each in analyse(read_specs(SPECS)) if each.rule.name == "Edges")
    nodes = reachable(family.backward.program.instances[0].results.values())
    # The one that is left is the wrapped window's.
    sent = {node.args[2] for node in nodes if node.op == REDUCE and node.value.into}
    assert sent and all(
        node.op not in ("min", "max", "abs") for to in sent for node in [to, *to.args]
    )


def test_an_exponential_that_cannot_overflow_keeps_its_value(ops):
    x = np.float32([[*np.linspace(-16, 16, 999), np.inf, np.nan]])
    found = ops.gaussian(x, 1.0)
    np.testing.assert_array_max_ulp(found.plain.numpy()[:, 1:], found.hidden.numpy()[:, 1:], 1)
    assert np.isnan(found.plain.numpy()[0, 0]) and found.rising.numpy()[0, 1] == np.inf


@pytest.mark.parametrize(("squash", "strict"), [*product([False, True], repeat=2)])
def test_what_a_steady_choice_drops_leaves_no_trace(ops, squash, strict):
    x, keep = numbers(2, 70), np.array([True, False])
    x[:, ::7], x[:, 3::7] = np.nan, -np.inf
    before = np.pad(x, [(0, 0), (1, 0)])[:, :-1]
    chosen = np.where(keep[:, None] & ((before > 0) | (not strict)), before, -1)
    found = ops.steady(x, keep, squash=squash, strict=strict)
    np.testing.assert_allclose(found, (np.tanh(x) if squash else x) + chosen, atol=1e-6)
