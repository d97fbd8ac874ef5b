"""Ops with named axes, `dims` and optional inputs, as PyTorch ops and optimizers."""

import numpy as np
import pytest
import torch
from gallery_calls import GALLERY, UPDATES, calls
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close

import opwright as ow
from opwright.runtime.core import Dim
from opwright.torch import op, optim
from opwright.torch.fake import Symbols
from opwright.torch.schema import leaves

PURE = [name for name in calls(1) if name not in UPDATES]


@pytest.fixture(scope="module")
def gallery():
    return ow.load(GALLERY)


@pytest.fixture(scope="module")
def mine():
    return ow.load(GALLERY.with_name("sized_ops.yaml"))


def tensors(arrays, tracked=False):
    return [torch.tensor(x, requires_grad=tracked and x.dtype.kind == "f") for x in arrays]


@pytest.mark.parametrize("name", calls(1))
def test_the_gallery_passes_pytorchs_checks(gallery, name):
    function, (arrays, attrs) = op(getattr(gallery, name)), calls(3)[name]
    inputs = tensors(arrays, tracked=name in PURE)
    results = function(*inputs, **attrs)
    expected = [y.numpy() for y in getattr(gallery, name)(*arrays, **attrs).op.outputs]
    pairs = (
        zip(leaves(results), expected, strict=True)
        if name in PURE
        else zip(inputs, arrays, strict=True)
    )
    for ours, theirs in pairs:
        np.testing.assert_array_equal(ours.detach().numpy(), theirs, strict=True)
    if name in ("nearest", "neighbours"):  # opcheck adds all outputs into the first, an integer
        inputs = tensors(arrays)
    torch.library.opcheck(function.overload, function.pack(*inputs, **attrs))


@pytest.mark.parametrize("name", ["convolve", "pool", "bag_mean", "neighbours", "dot_interaction"])
def test_one_compiled_graph_serves_every_size(gallery, name):
    function, (_, attrs) = op(getattr(gallery, name)), calls(1)[name]

    def model(*inputs):
        return leaves(function(*inputs, **attrs))[-1].square().sum()

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for n in (11, 17, 22):
        inputs = tensors(calls(n)[name][0], tracked=True)
        with torch.compiler.set_stance("default" if n == 11 else "fail_on_recompile"):
            losses = [compiled(*inputs), model(*inputs)]
        assert_close(*losses)
        assert_close(*(torch.autograd.grad(loss, inputs[0]) for loss in losses))


def test_a_lookup_may_give_a_leaf_a_sparse_gradient(gallery):
    table = torch.randn(50, 3, dtype=torch.float64, requires_grad=True)
    bags = torch.tensor([7, 2, 7, 40]), torch.tensor([0, 1, 4])
    sparse, dense = (
        torch.autograd.grad(
            op(gallery.bag_mean, sparse_grad=each)(table, *bags).square().sum(), table
        )[0]
        for each in (True, False)
    )
    assert sparse._indices().tolist() == [[7, 2, 7, 40]]
    assert_close(sparse.to_dense(), dense)


def test_a_size_may_be_computed_from_a_symbolic_number(mine):
    ramp = op(mine.ramp)
    compiled = torch.compile(
        lambda x: ramp(x.sum(), x.shape[0]), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for n in (3, 5):
        with torch.compiler.set_stance("default" if n == 3 else "fail_on_recompile"):
            assert_close(compiled(torch.zeros(n)), torch.arange(2.0 * n + 1))


def test_min_and_max_of_symbols_stay_symbolic():
    dim = Dim("max(n - 4, 0) + min(3, n)")
    symbol = ShapeEnv().create_unbacked_symint()
    symbols = Symbols()
    expression = symbols.size_of(dim.evaluate({"n": symbols.dim_of(symbol)})).node.expr
    values = [expression.subs(symbol.node.expr, n) for n in range(7)]
    assert values == [dim.evaluate({"n": n}) for n in range(7)]


def test_an_optional_input_is_left_out_or_none(mine):
    affine, windows = op(mine.affine), op(mine.windows)
    x, gain = torch.rand(2, 3, requires_grad=True), torch.rand(3, requires_grad=True)
    for y in (affine(x, shift=x), affine(x, None, x), affine(x, None, x, None)):
        assert_close(y, 3 * x)
        assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full((2, 3), 3.0))
    for y in (windows(x, width=3), windows(x, None, 3)):
        assert_close(y, x.sum(1, keepdim=True) / 2)
    assert_close(torch.autograd.grad(windows(x, gain, 3).sum(), gain)[0], x.sum(0))
    scalar = torch.tensor(2.0, requires_grad=True)
    assert_close(torch.autograd.grad(windows(x, scalar, 3).sum(), scalar)[0], x.sum())
    torch.library.opcheck(affine.overload, affine.pack(x, shift=x))
    with pytest.raises(ow.InvalidDataTypeError, match="needs the argument 'width'"):
        windows(x)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (3, 1, 1), (5,), ()])
def test_gradients_of_broadcast_inputs_in_another_memory_format(shape):
    x = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    y, multiply = torch.rand(shape, requires_grad=True), op("Mul")
    for wanted in ([x, y], [y]):
        x.requires_grad_(len(wanted) == 2)
        ours, theirs = (torch.autograd.grad(f(x, y), wanted, x) for f in (multiply, torch.mul))
        assert_close(ours, theirs)
        torch.library.opcheck(multiply.overload, multiply.pack(x, y))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_optimizers_of_rules_along_axes(gallery, mine, is_sparse):
    rules = [
        (gallery.ApplyTrustRatio, {"beta": 0.5}),
        (gallery.ApplyFactored, {"beta": 0.5}),
        (mine.ApplyColumnScaled, {}),
        (mine.ApplyBlocked, {}),
    ]
    for rule, defaults in rules:
        param = torch.rand(5, 3, dtype=torch.float64)
        variable = ow.Ops.create(ow.EagerSession()).variable(param.numpy())
        theirs = ow.optimizers.from_op(rule, **defaults)(0.1)
        ours = optim.from_op(rule, **defaults)([param], lr=0.1)
        for _ in range(2):
            grad = torch.rand_like(param) * torch.tensor([[1], [0], [1], [1], [0]])
            param.grad = grad.to_sparse(1) if is_sparse else grad
            ours.step()
            theirs.apply_gradients([(grad.numpy(), variable)])
        assert_close(param.numpy(), variable.numpy())
