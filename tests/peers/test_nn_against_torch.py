"""Values and gradients of the neural-network ops, and whole optimizer runs, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import opwright as ow

RANDOM = np.random.default_rng(0)
X, OTHER = RANDOM.normal(0, 3, (2, 5, 37))
GAIN, BIAS = RANDOM.normal(size=(2, 37))
LABELS = RANDOM.uniform(size=X.shape)
CLASSES = RANDOM.integers(0, 37, 5)


def cross_entropy(x, labels):
    dense = labels if labels.is_floating_point() else functional.one_hot(labels, x.shape[-1])
    return functional.cross_entropy(x, labels, reduction="none"), x.softmax(-1) - dense


def sigmoid_cross_entropy(labels, logits):
    return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")


SAME_NAME = "Neg Abs Sign Square Reciprocal Exp Expm1 Tanh Sigmoid Erf Sin Cos Floor Ceil Round"
CASES = [
    *((name, getattr(torch, name.lower()), [X], {}) for name in SAME_NAME.split()),
    *(
        (name, getattr(torch, name.lower()), [LABELS], {})
        for name in ("Sqrt", "Rsqrt", "Log", "Log1p")
    ),
    *(
        (name, getattr(torch, name.lower()), [X, GAIN], {})
        for name in ("Sub", "Mul", "Maximum", "Minimum")
    ),
    *(
        (name, getattr(functional, name.lower()), [X], {})
        for name in ("Relu", "Elu", "Selu", "Gelu", "Silu", "Mish", "Softplus")
    ),
    ("AddV2", torch.add, [X, GAIN], {}),
    ("RealDiv", torch.div, [X, GAIN], {}),
    ("DivNoNan", torch.div, [X, GAIN], {}),
    ("FloorMod", torch.remainder, [X, GAIN], {}),
    ("Pow", torch.pow, [LABELS, GAIN], {}),
    ("SquaredDifference", lambda x, y: (x - y) ** 2, [X, GAIN], {}),
    ("ClipByValue", torch.clamp, [X, GAIN, GAIN + 2], {}),
    ("SelectV2", torch.where, [OTHER > 0, X, GAIN], {}),
    ("BiasAdd", torch.add, [X, BIAS], {}),
    ("LeakyRelu", lambda x: functional.leaky_relu(x, 0.2), [X], {}),
    ("Gelu", lambda x: functional.gelu(x, approximate="tanh"), [X], {"approximate": True}),
    ("Softmax", lambda x: x.softmax(-1), [X], {}),
    ("LogSoftmax", lambda x: x.log_softmax(-1), [X], {}),
    ("LayerNorm", lambda x, *rest: functional.layer_norm(x, (37,), *rest), [X, GAIN, BIAS], {}),
    ("RmsNorm", lambda x, gain: functional.rms_norm(x, (37,), gain, 1e-6), [X, GAIN], {}),
    ("SigmoidCrossEntropyWithLogits", sigmoid_cross_entropy, [LABELS, X], {}),
    ("SoftmaxCrossEntropyWithLogits", cross_entropy, [X, LABELS], {}),
    ("SparseSoftmaxCrossEntropyWithLogits", cross_entropy, [X, CLASSES], {}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_and_gradients(case):
    op_type, function, arrays, options = case
    tensors = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    theirs = function(*tensors)
    theirs = theirs if isinstance(theirs, tuple) else (theirs,)
    seeds = [np.random.default_rng(1).normal(size=y.shape) for y in theirs]
    torch.autograd.backward(theirs, list(map(torch.tensor, seeds)))
    expected = [*(y.detach() for y in theirs), *(x.grad for x in tensors if x.requires_grad)]

    with ow.EagerSession() as env, env.record():
        tf = ow.Ops.create(env)
        inputs = [tf.constant(array) for array in arrays]
        op = ow.op_class(op_type).create(tf.scope, *inputs, **options).op
        ys = [op.output(k) for k in range(len(theirs))]
        xs = [x for x in inputs if x.dtype.kind == "f"]
        actual = [*ys, *ow.gradients(ys, xs, output_gradients=seeds)]
        for ours, wanted in zip(actual, expected, strict=True):
            assert_allclose(ours.numpy(), wanted, 1e-11, 1e-12)


def steps_beside(optimizer_class, **settings):
    """Yields our state and a gradient for each step, and then holds the weights to PyTorch's."""
    var, m, v = X.copy(), np.zeros_like(X), np.zeros_like(X)
    weights = torch.tensor(X)
    optimizer = optimizer_class([weights], lr=0.1, betas=(0.9, 0.99), eps=0.01, **settings)
    for t in range(1, 21):
        grad = np.random.default_rng(t).normal(size=X.shape)
        yield t, (var, m, v), grad
        weights.grad = torch.tensor(grad)
        optimizer.step()
        assert_allclose(var, weights, 1e-12, 1e-12)


def test_adam_w():
    for t, state, grad in steps_beside(torch.optim.AdamW, weight_decay=0.3):
        ow.ops.train.apply_adam_w(*state, 0.9**t, 0.99**t, 0.1, 0.9, 0.99, 0.01, 0.3, grad)


@pytest.fixture
def float64_by_default():
    """PyTorch keeps NAdam's product of momenta in its default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_nadam(float64_by_default):
    product = 1
    for t, state, grad in steps_beside(torch.optim.NAdam):
        now, ahead = (0.9 * (1 - 0.5 * 0.96 ** (0.004 * step)) for step in (t, t + 1))
        product *= now
        ow.ops.train.apply_nadam(*state, now, ahead, product, 0.99**t, 0.1, 0.9, 0.99, 0.01, grad)
