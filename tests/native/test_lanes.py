"""Sums side by side: whole blocks of them stay in registers if they have few terms."""

import numpy as np
import pytest

import opwright as ow

SPEC = """
op: Distances
summary: The squared distance between each pair of points.
inputs: {x: "float32[m, d]", y: "float32[d, n]"}
outputs: {apart: "float32[m, n]"}
kernel: apart = sum((x - y) ** 2, d)
"""


@pytest.fixture(scope="module")
def distances(tmp_path_factory):
    path = tmp_path_factory.mktemp("lanes") / "distances.yaml"
    path.write_text(SPEC)
    return ow.load(path).distances


@pytest.mark.parametrize("n", [0, 1, 63, 64, 65, 128, 700])
@pytest.mark.parametrize("d", [0, 1, 3, 64, 65])
def test_blocks_and_their_rest_add_in_the_same_order(distances, d, n):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, d), np.float32), rng.standard_normal((d, n), np.float32)
    expected = np.zeros((2, n), np.float32)
    for k in range(d):
        expected += (x[:, k, None] - y[k]) ** 2
    np.testing.assert_array_equal(distances(x, y).numpy(), expected)
