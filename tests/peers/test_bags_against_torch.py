"""Pooled lookups against PyTorch: values and gradients."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import opwright as ow

tf = ow.Ops.create()


@pytest.mark.parametrize(("mode", "is_weighted"), [("sum", False), ("mean", False), ("sum", True)])
@pytest.mark.parametrize("include_last_offset", [False, True])
@pytest.mark.parametrize("width", [1, 5, 16, 72])
def test_values_and_gradients(mode, is_weighted, include_last_offset, width):
    rng = np.random.default_rng(0)
    ids, offsets = rng.integers(0, 20, 50), np.array([0, 0, 1, 9, 9, 41, 50])
    arrays = [rng.random((20, width), np.float32), rng.random(50, np.float32)][: 1 + is_weighted]
    options = {"mode": mode, "include_last_offset": include_last_offset}

    theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = torch.nn.functional.embedding_bag(
        torch.tensor(ids),
        theirs[0],
        torch.tensor(offsets),
        per_sample_weights=theirs[1] if is_weighted else None,
        **options,
    )
    (expected * expected).sum().backward()

    with tf.scope.env.record():
        xs = [tf.constant(array) for array in arrays]
        lookup = tf.nn.weighted_embedding_bag if is_weighted else tf.nn.embedding_bag
        pooled = lookup(xs[0], ids, offsets, *xs[1:], **options)
        table_grad, *others = ow.gradients([pooled * pooled], xs)
    assert_allclose(pooled.numpy(), expected.detach(), rtol=1e-5)
    for found, tensor in zip([table_grad.to_dense(), *others], theirs, strict=True):
        assert_allclose(found.numpy(), tensor.grad, rtol=1e-5)
