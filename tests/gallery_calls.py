"""A call of each op of the gallery, with one size that can vary."""

from pathlib import Path

import numpy as np

GALLERY = Path(__file__).with_name("specs") / "gallery.yaml"
UPDATES = {"apply_trust_ratio": 2, "apply_factored": 3}  # how many inputs are state


def calls(n, dtype="float32"):
    """The inputs and attributes, by function name. The first input has `n` rows."""
    rng = np.random.default_rng(n)

    def real(*shape):
        return rng.uniform(0.1, 1, shape).astype(dtype)

    def ids(limit, count):
        return rng.integers(limit, size=count)

    return {
        "cross_entropy": ([real(n, 5), ids(5, n)], {"smoothing": 0.1}),
        "rope": ([real(n, 3, 4), real(3, 4), real(3, 4)], {}),
        "causal_conv": ([real(n, 2, 6), real(2, 3)], {}),
        "convolve": ([real(n, n + 3, 6, 2), real(3, 2, 2, 3)], {"stride": 2, "pad": 1}),
        "pool": ([real(n, 2 * n + 1, 4, 3)], {"size": 2}),
        "gated_scan": ([real(n, 5, 3), real(5, 3)], {}),
        "selective_scan": (
            [real(n, 4, 3), real(n, 4, 3), -real(3, 2), real(n, 4, 2), real(1, 4, 2)],
            {},
        ),
        "advantage": ([real(n, 5), real(n, 5), real(n, 5) > 0.7, real(n)], {}),
        "kernel_sum": ([real(n, 3), real(4, 3), real(4)], {}),
        "nearest": ([real(n, 3), real(4, 3)], {}),
        "attention": ([real(n, 4, 3), real(n, 4, 3), real(n, 4, 2)], {}),
        "dot_interaction": ([real(n, 3, 4)], {}),
        "messages": ([real(n, 3), ids(n, 8), ids(n, 8), real(8)], {}),
        "apply_trust_ratio": ([real(n, 3), real(n, 3), real(n, 3), real(), real()], {}),
        "apply_factored": ([real(n, 3), real(n), real(3), real(n, 3), real(), real()], {}),
        "bag_mean": ([real(n, 3), ids(n, 9), np.sort(ids(10, n + 1))], {}),
        "neighbours": ([real(n, 3), real(6, 3)], {"k": 2}),
    }
