import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow

opt = ow.optimizers


def repeated(mode):
    """Its norm is 4, though that of its values is not."""
    return ow.IndexedSlices(mode.tf.constant([[1.0], [3.0]]), mode.tf.constant([5, 5]), (10**12, 1))


def test_clip_by_norm(mode):
    x = mode.tf.constant([3.0, -4.0])
    assert mode.value(opt.clip_by_norm(x, 2.5)).tolist() == [1.5, -2]
    assert mode.value(opt.clip_by_norm(x, mode.tf.constant(6))).tolist() == [3, -4]
    assert mode.value(opt.clip_by_norm(x * 0.0, 0)).tolist() == [0, 0]
    assert opt.clip_by_norm(None, 1) is None
    slices = opt.clip_by_norm(repeated(mode), 1)
    assert slices.is_merged and slices.dense_shape == (10**12, 1)
    assert (mode.value(slices.indices).tolist(), mode.value(slices.values).tolist()) == ([5], [[1]])


def test_clip_by_global_norm(mode):
    half = mode.tf.constant([3.0], "float16")
    (dense, missing, sparse), norm = opt.clip_by_global_norm([half, None, repeated(mode)], 2.5)
    assert (mode.value(norm), missing, dense.dtype) == (5, None, "float16")
    assert (mode.value(dense), mode.value(sparse.values)) == (1.5, 2)
    assert mode.value(opt.global_norm([None])) == 0


@pytest.mark.parametrize(("dtype", "size"), [("float16", 6e4), ("float32", 1e30)])
def test_squares_do_not_overflow(eager, dtype, size):
    assert_allclose(opt.clip_by_norm(np.full(4, size, dtype), 2).numpy(), 1, rtol=1e-3)


def test_the_norm_has_the_same_bits_at_any_thread_count(eager, set_num_threads):
    x, norms = np.random.default_rng(0).normal(size=1_000_003), set()
    for count in (1, 2, 8):
        set_num_threads(count)
        norms.add(float(opt.global_norm([x])))
    assert list(norms) == [pytest.approx(np.linalg.norm(x), 1e-13)]


def test_nan_is_not_hidden(eager):
    (_, other), norm = opt.clip_by_global_norm([np.array([np.nan]), np.ones(1)], 1)
    assert np.isnan(float(norm)) and np.isnan(float(other))


def test_a_negative_limit_is_refused(eager):
    with pytest.raises(ow.InvalidArgumentError, match="max_norm must be at least 0, but is -1"):
        opt.clip_by_norm(np.ones(1), -1)
