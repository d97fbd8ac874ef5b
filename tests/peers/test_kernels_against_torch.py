"""Compiled kernels and their derived gradients, against plain PyTorch in float64."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from torch_formulas import FORMULAS

import opwright as ow
from opwright.torch import op

HERE = Path(__file__).parent
# Relative to the largest element of a result.
TOLERANCES = {"float64": 1e-11, "float32": 1e-4, "float16": 6e-3, "bfloat16": 5e-2}
UPDATES = [name for name in FORMULAS if name.startswith("apply_")]
PURE = [name for name in FORMULAS if name not in UPDATES]


@pytest.fixture(scope="module")
def find():
    packs = [ow.load(HERE.parent / "specs/gallery.yaml"), ow.load(HERE / "further_ops.yaml")]
    return lambda name: next(getattr(pack, name) for pack in packs if hasattr(pack, name))


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def rounded(tensors, dtype):
    return [each.to(getattr(torch, dtype)) if is_float(each) else each for each in tensors]


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.numpy()


def in_torch(function, inputs, attrs, wanted, seeds=None):
    """The outputs and then the gradients, and the seeds that gave those."""
    inputs = [each.detach().requires_grad_(k in wanted) for k, each in enumerate(inputs)]
    outputs = function(*inputs, **attrs)
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)
    floats, random = list(filter(is_float, outputs)), torch.manual_seed(1)
    seeds = seeds or [torch.randn(y.shape, generator=random).bfloat16().double() for y in floats]
    total = sum((y * seed).sum() for y, seed in zip(floats, seeds, strict=True))
    gradients = torch.autograd.grad(total, [inputs[k] for k in wanted])
    return [each.detach().double().numpy() for each in (*outputs, *gradients)], seeds


def natively(function, inputs, attrs, wanted, seeds):
    tf = ow.Ops.create()
    inputs = [tf.constant(to_numpy(each)) for each in inputs]
    with tf.scope.env.record():
        outputs = function(*inputs, **attrs).op.outputs
    floats = [y for y in outputs if y.dtype == inputs[0].dtype]
    seeds = [tf.constant(to_numpy(seed)) for seed in seeds]
    gradients = ow.gradients(floats, [inputs[k] for k in wanted], output_gradients=seeds)
    return [each.numpy() for each in (*outputs, *gradients)]


def assert_close(actual, expected, dtype):
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        bound = TOLERANCES[dtype] * np.abs(theirs).max()
        ours = np.asarray(ours, np.float64)
        np.testing.assert_allclose(ours, theirs, 0, bound, err_msg=f"result {number}", strict=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", PURE)
def test_values_and_gradients(find, name, dtype):
    formula, inputs, attrs = FORMULAS[name]
    inputs, wanted = rounded(inputs, dtype), [k for k, x in enumerate(inputs) if is_float(x)]
    expected, seeds = in_torch(formula, rounded(inputs, "float64"), attrs, wanted)
    seeds = rounded(seeds, dtype)
    assert_close(natively(find(name), inputs, attrs, wanted, seeds), expected, dtype)
    assert_close(in_torch(op(find(name)), inputs, attrs, wanted, seeds)[0], expected, dtype)


@pytest.mark.parametrize("name", PURE)
def test_each_gradient_alone(find, name):
    formula, inputs, attrs = FORMULAS[name]
    for wanted in ([k] for k, x in enumerate(inputs) if is_float(x)):
        expected, seeds = in_torch(formula, inputs, attrs, wanted)
        assert_close(in_torch(op(find(name)), inputs, attrs, wanted, seeds)[0], expected, "float64")


def compiled(function):
    torch.compiler.reset()
    ours = op(function)
    return torch.compile(lambda *x, **k: ours(*x, **k), fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("name", PURE)
def test_values_and_gradients_under_torch_compile(find, name):
    formula, inputs, attrs = FORMULAS[name]
    wanted = [k for k, x in enumerate(inputs) if is_float(x)]
    expected, seeds = in_torch(formula, inputs, attrs, wanted)
    found, _ = in_torch(compiled(find(name)), inputs, attrs, wanted, seeds)
    assert_close(found, expected, "float64")


@pytest.mark.parametrize("name", UPDATES)
def test_updates_under_torch_compile(find, name):
    formula, inputs, _ = FORMULAS[name]
    expected = [each.numpy() for each in formula(*inputs)]
    inputs = [each.clone() if is_float(each) else each for each in inputs]
    compiled(find(name))(*inputs)
    assert_close(inputs[: len(expected)], expected, "float64")


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", UPDATES)
def test_updates(find, name, dtype):
    formula, inputs, _ = FORMULAS[name]
    inputs = [each.clone() if is_float(each) else each for each in rounded(inputs, dtype)]
    expected = [each.numpy() for each in formula(*rounded(inputs, "float64"))]
    count, tf = len(expected), ow.Ops.create()
    state = [tf.variable(to_numpy(each)) for each in inputs[:count]]
    find(name)(*state, to_numpy(inputs[count]), *inputs[count + 1 :])
    assert_close([each.numpy() for each in state], expected, dtype)
    op(find(name))(*inputs)
    assert_close([each.double() for each in inputs[:count]], expected, dtype)
