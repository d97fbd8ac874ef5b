"""Contractions over windows that share their memory. Small whole numbers add up exactly."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.ir.nodes import SELECT
from opwright.generator.loops import nest
from opwright.generator.loops.plan import plan_nest
from opwright.generator.spec.files import read_specs

SPECS = Path(__file__).with_name("overlapping_ops.yaml")


def numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def slide_and_gradient(x, filters, seed, stride, dilation, pad):
    (h, w), y, gradient = x.shape[1:3], np.zeros_like(seed), np.zeros_like(filters)
    for i, j in np.ndindex(filters.shape[:2]):
        rows, cols = np.arange(h) * stride + i * dilation - pad, np.arange(w) + j - pad
        inside = np.outer((rows >= 0) & (rows < h), (cols >= 0) & (cols < w))
        window = x[:, rows % h][:, :, cols % w] * inside[..., None]
        y += window @ filters[i, j]
        gradient[i, j] = np.tensordot(window, seed, [(0, 1, 2)] * 2)
    return y, gradient


STEPS = list(product((-1, 0, 1, 2, 3, 6), (0, 1, 2), (0, 2)))


@pytest.mark.parametrize(
    ("image", "window", "steps"),
    [
        ((2, 5, 4, 3), (3, 2), STEPS),
        ((1, 1, 1, 2), (4, 3), STEPS),
        ((2, 9, 3, 1), (1, 1), STEPS),
        # Cut into tiles. A call this large is compiled anew for each of its steps.
        ((1, 14, 53, 67), (5, 3), [(2, 1, 2)]),
    ],
)
def test_windows_at_any_steps(image, window, steps):
    x, filters, seed = numbers(*image), numbers(*window, image[-1], 5), numbers(*image[:-1], 5)
    slide, weights = ow.load(SPECS).slide, ow.Ops.create().constant(filters)
    for stride, dilation, pad in steps:
        with ow.EagerSession.default().record():
            y = slide(x, weights, stride=stride, dilation=dilation, pad=pad)
        found = [y, *ow.gradients(y, [weights], output_gradients=seed)]
        expected = slide_and_gradient(x, filters, seed, stride, dilation, pad)
        assert all(map(np.array_equal, found, expected)), (stride, dilation, pad)


def test_windows_that_differ_where_they_overlap_stay_apart():
    x, filters = numbers(9, 2), numbers(3, 2, 4)
    padded = np.pad(x, [(0, 2), (0, 0)])
    expected = sum((k + 1) * padded[k : k + 9] @ filters[k] for k in range(3))
    assert np.array_equal(ow.load(SPECS).tapered(x, filters), expected)


def test_only_equal_windows_are_planned_to_overlap():
    for family, expected in zip(analyse(read_specs(SPECS)), [{"kh", "kw"}, set()], strict=True):
        stage = plan_nest(family.program, family.program.instances[0]).stages[-1]
        loops = (each for each in nest.walk(stage.body) if isinstance(each, nest.Loop))
        # Such a loop skips what the window before has written.
        assert {loop.counter.value for loop in loops if loop.begin.op == SELECT} == expected
