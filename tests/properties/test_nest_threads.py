"""Tiles, totals, scatters, scans and sorts keep their bits at any thread count. TSan runs this."""

import numpy as np
import pytest
from gallery_calls import GALLERY
from properties.nest_trials import at_each_thread_count

import opwright as ow

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.uniform(0.1, 1, shape).astype(np.float32)


def ids(limit, count):
    return RANDOM.integers(limit, size=count)


CALLS = {
    "attention": [real(2, 300, 17), real(2, 300, 17), real(2, 300, 9)],
    "selective_scan": [*real(2, 3, 200, 70), -real(70, 5), real(3, 200, 5), real(1, 200, 5)],
    "messages": [real(50, 33), ids(50, 20_000), ids(50, 20_000), real(20_000)],
    "bag_mean": [real(50, 33), ids(50, 20_000), np.sort(ids(20_001, 900))],
    "neighbours": [real(700, 3), real(300, 3)],
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_keep_their_bits(name):
    function, attrs = getattr(ow.load(GALLERY), name), {"k": 4} if name == "neighbours" else {}

    def results():
        tf = ow.Ops.create(ow.EagerSession())
        inputs = [tf.variable(x) if x.dtype.kind == "f" else x for x in CALLS[name]]
        with tf.scope.env.record():
            outputs = function(*inputs, **attrs).op.outputs
        (y,) = (each for each in outputs if each.dtype == np.float32)
        slopes = ow.gradients(y, [x for x in inputs if not isinstance(x, np.ndarray)])
        return {k: each.numpy() for k, each in enumerate([*outputs, *slopes])}

    assert all(np.isfinite(x).all() for x in at_each_thread_count(results).values())
