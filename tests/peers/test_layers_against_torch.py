"""Values and gradients of the built-in layers, against PyTorch and TensorFlow."""

from functools import partial

import numpy as np
import pytest
import tensorflow
import torch
from torch.nn import functional
from torch.testing import assert_close

import opwright.torch as owt
from opwright.torch.schema import leaves

GENERATOR = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, generator=GENERATOR, dtype=torch.float64)


def on_channels_last(function):
    return lambda x, *rest: function(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)


def convolution(**options):
    def function(x, filters, bias=None):
        return functional.conv2d(x, filters.permute(3, 2, 0, 1), bias, **options)

    return on_channels_last(function)


def max_pool(**options):
    return on_channels_last(partial(functional.max_pool2d, **options))


def avg_pool(**options):
    return on_channels_last(partial(functional.avg_pool2d, **options))


def attention(q, k, v, key_mask=None, *, offset=None, **options):
    seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool)
    seen = seen if offset is None else seen.tril(offset)
    seen = seen if key_mask is None else seen & key_mask[..., None, :]
    return functional.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True, **options)


def rope(x, cosine, sine):
    r = cosine.shape[-1]
    turned = torch.complex(x[..., :r], x[..., r : 2 * r]) * torch.complex(cosine, sine)
    return torch.cat([turned.real, turned.imag, x[..., 2 * r :]], -1)


def causal_conv(x, filters, bias=None):
    padded = functional.pad(x.mT, (len(filters) - 1, 0))
    return functional.conv1d(padded, filters.T[:, None], bias, groups=x.shape[-1]).mT


def selective_scan(u, dt, a, b, c, skip=0, h=0):
    steps = []
    for i in range(u.shape[1]):
        h = (dt[:, i, :, None] * a).exp() * h + (dt * u)[:, i, :, None] * b[:, i, None]
        steps.append(torch.einsum("bds,bs->bd", h, c[:, i]))
    return torch.stack(steps, 1) + skip * u, h


def batch_norm(x, gain, bias, correction=0):
    rows = x.flatten(0, -2)
    y = functional.batch_norm(rows, None, None, gain, bias, training=True)
    return y.view(x.shape), rows.mean(0), rows.var(0, correction=correction)


def batch_norm_inference(x, mean, variance, gain, bias):
    """PyTorch's own has no gradient for the statistics."""
    y = (x - mean) * (variance + 1e-5).rsqrt() * gain + bias
    assert_close(y, functional.batch_norm(x, mean.detach(), variance.detach(), gain, bias))
    return y


def cross_entropy(**options):
    return partial(functional.cross_entropy, reduction="none", **options)


IMAGES, FILTERS, BIAS = normal(2, 13, 11, 5), normal(3, 2, 5, 19), normal(19)
# Without ties in any dtype, since PyTorch gives a window's gradient to the first of equals.
DISTINCT = torch.randperm(256, generator=GENERATOR).double().view(2, 8, 8, 2) - 128
QKV = [normal(2, 3, 37, 8), normal(2, 3, 70, 8), normal(2, 3, 70, 5)]
KEY_MASK = normal(2, 1, 70) > 0
KEY_MASK[0, 0, :4] = False  # so the first causal queries see nothing
SCAN = [normal(2, 45, 19), normal(2, 45, 19).sigmoid(), -normal(19, 4).abs(), *normal(2, 2, 45, 4)]
ROWS, TIED = normal(7, 300) * 3, (normal(7, 300) * 3).round()
LABELS = torch.tensor([0, 299, -100, 5, 5, -100, 17])
WIDTHS = {"stride": 2, "stride_w": 1, "padding": 1, "padding_w": 0}

# The op, its inputs, its options, and the same in PyTorch.
CASES = [
    ("SwiGlu", [ROWS, TIED], {}, lambda gate, up: functional.silu(gate) * up),
    ("CrossEntropy", [ROWS, LABELS], {}, cross_entropy()),
    *(
        ("CrossEntropy", [ROWS, LABELS.abs()], options, cross_entropy(**options))
        for options in ({"ignore_index": 5, "label_smoothing": 0.1}, {"label_smoothing": 1.0})
    ),
    ("Rope", [QKV[0], *normal(2, 37, 4)], {}, rope),
    ("Rope", [QKV[0], *normal(2, 2, 1, 37, 3)], {}, rope),
    ("CausalConv", [SCAN[0], normal(50, 19)], {}, causal_conv),
    (
        "CausalConv",
        [SCAN[0], normal(4, 19), BIAS],
        {"silu": True},
        lambda *inputs: functional.silu(causal_conv(*inputs)),
    ),
    ("SelectiveScan", SCAN, {}, selective_scan),
    ("SelectiveScan", [*SCAN, BIAS, normal(2, 19, 4)], {}, selective_scan),
    ("Attention", QKV, {}, functional.scaled_dot_product_attention),
    (
        "Attention",
        QKV,
        {"causal": True, "scale": 0.5},
        partial(functional.scaled_dot_product_attention, is_causal=True, scale=0.5),
    ),
    ("Attention", [QKV[0], QKV[1][:, :1], QKV[2][:, :1], KEY_MASK], {}, attention),
    *(
        ("Attention", [*QKV, KEY_MASK], {"causal": True, "offset": k}, partial(attention, offset=k))
        for k in (0, 33, -2)
    ),
    ("Convolution2d", [IMAGES, FILTERS], {}, convolution()),
    *(
        ("Convolution2d", [IMAGES, FILTERS, BIAS], options, convolution(**options))
        for options in ({"padding": 4}, {"stride": 3, "padding": 1, "dilation": 2})
    ),
    (
        "Convolution2d",
        [IMAGES, FILTERS, BIAS],
        {**WIDTHS, "dilation_w": 3},
        convolution(stride=(2, 1), padding=(1, 0), dilation=(1, 3)),
    ),
    ("MaxPool2d", [DISTINCT], {"size": 3}, max_pool(kernel_size=3)),
    ("MaxPool2d", [DISTINCT], {"size": 3, "size_w": 2}, max_pool(kernel_size=(3, 2))),
    (
        "MaxPool2d",
        [DISTINCT],
        {"size": 3, "stride": 2, "padding": 1, "dilation": 2},
        max_pool(kernel_size=3, stride=2, padding=1, dilation=2),
    ),
    (
        "MaxPool2d",
        [DISTINCT],
        {"size": 2, **WIDTHS, "dilation_w": 3},
        max_pool(kernel_size=2, stride=(2, 1), padding=(1, 0), dilation=(1, 3)),
    ),
    ("AvgPool2d", [IMAGES], {"size": 3, "size_w": 2}, avg_pool(kernel_size=(3, 2))),
    *(
        ("AvgPool2d", [IMAGES], {"size": 5, **options}, avg_pool(kernel_size=5, **options))
        for options in ({"stride": 2, "padding": 2}, {"padding": 2, "count_include_pad": False})
    ),
    (
        "AvgPool2d",
        [IMAGES],
        {"size": 3, **WIDTHS},
        avg_pool(kernel_size=3, stride=(2, 1), padding=(1, 0)),
    ),
    ("BatchNorm", [IMAGES + 30, *normal(2, 5)], {}, batch_norm),
    ("BatchNorm", [ROWS, *normal(2, 300)], {"unbiased": True}, partial(batch_norm, correction=1)),
    (
        "BatchNormInference",
        [ROWS, normal(300), normal(300).exp(), *normal(2, 300)],
        {},
        batch_norm_inference,
    ),
    ("CumulativeSum", [ROWS], {}, partial(torch.cumsum, dim=-1)),
    ("CumulativeSum", [ROWS], {"reverse": True}, lambda x: x.flip(-1).cumsum(-1).flip(-1)),
    ("CumulativeSum", [ROWS], {"exclusive": True}, lambda x: x.cumsum(-1) - x),
    *(
        ("Sort", [TIED], options, partial(torch.sort, stable=True, **options))
        for options in ({}, {"descending": True})
    ),
    (
        "TopKV2",
        [DISTINCT.view(2, 128)],
        {"k": 9, "index_type": torch.int64},
        partial(torch.topk, k=9),
    ),
]


def results(function, inputs, dtype, rounded_to):
    """The outputs, and then the gradients. Every float starts as a value of `rounded_to`."""

    def converted(x):
        return x.to(rounded_to).to(dtype, copy=True)

    inputs = [converted(x).requires_grad_() if x.is_floating_point() else x for x in inputs]
    outputs = list(leaves(function(*inputs)))
    floats = [y for y in outputs if y.is_floating_point()]
    seeds = [converted(torch.tensor(np.random.default_rng(1).normal(size=y.shape))) for y in floats]
    return [*outputs, *torch.autograd.grad(floats, [x for x in inputs if x.requires_grad], seeds)]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_and_gradients(case, dtype):
    op_type, inputs, options, function = case
    ours = results(partial(owt.op(op_type), **options), inputs, dtype, dtype)
    for got, wanted in zip(ours, results(function, inputs, torch.float64, dtype), strict=True):
        if wanted.is_floating_point():
            assert got.dtype == dtype
            error = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 32)
            assert_close(got.double(), wanted, rtol=0, atol=error * wanted.abs().max().item())
        else:
            assert_close(got, wanted)


@pytest.mark.parametrize("descending", [False, True])
def test_sorts_place_special_values_as_pytorch_does(descending):
    special = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1e-45, 1])
    extremes = torch.tensor([-(2**63), 2**63 - 1, 0, -1])
    for pool in (special, special.double(), extremes):
        x = pool[torch.randint(len(pool), (3, 700), generator=GENERATOR)]
        wanted = torch.sort(x, stable=True, descending=descending)
        assert_close(owt.op("Sort")(x, descending=descending)[1], wanted.indices)
        if descending:
            assert_close(owt.op("TopKV2")(x, 200)[1], wanted.indices[:, :200].int())


@pytest.mark.parametrize("k", [0, 1, 40, 300])
def test_top_k_breaks_ties_as_tensorflow_does(k):
    x, seed = tensorflow.constant(TIED.numpy()), normal(7, k)
    with tensorflow.GradientTape() as tape:
        tape.watch(x)
        values, indices = tensorflow.raw_ops.TopKV2(input=x, k=k)
    wanted = (values, indices, tape.gradient(values, x, seed.numpy()) if k else 0 * x)
    ours = owt.op("TopKV2")(tracked := TIED.clone().requires_grad_(), k)
    for got, each in zip(
        (*ours, *torch.autograd.grad(ours[0], tracked, seed)), wanted, strict=True
    ):
        np.testing.assert_array_equal(got.detach().numpy(), each.numpy(), strict=True)
