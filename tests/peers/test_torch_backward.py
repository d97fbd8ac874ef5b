"""A backward pass in PyTorch is one call of the backward kernel, which keeps only what it reads."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import opwright as ow
from opwright.torch import op
from opwright.torch.schema import leaves


@pytest.fixture(scope="module")
def nests():
    return ow.load(Path(__file__).parents[1] / "autodiff" / "nest_ops.yaml")


def tracked(*shapes):
    generator = torch.manual_seed(0)
    return [
        torch.randn(s, dtype=torch.float64, generator=generator).requires_grad_() for s in shapes
    ]


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.shapes = []  # of the results of each of our ops

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        results = function(*args, **(kwargs or {}))
        if function.namespace.startswith("opwright"):
            self.shapes.append([tuple(each.shape) for each in results])
        return results


def test_one_call_gives_the_gradients_that_are_needed(nests):
    x, w, bias = tracked((2, 5, 3), (3, 4), (4,))
    for inputs, expected in [
        ((x, w, bias), [(2, 5, 3), (3, 4), (4,)]),
        ((x.detach(), w), [(0,), (3, 4), (0,)]),
    ]:
        loss = op(nests.dense)(*inputs)[0].sum()
        with Calls() as calls:
            loss.backward()
        assert calls.shapes == [expected]


@pytest.mark.parametrize("shape", [(2, 3), (3,), ()])
def test_only_what_a_needed_gradient_reads_is_saved(shape):
    a, b = tracked(shape, (2, 3))
    saved, fixed = [], b.detach()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        y = op("Mul")(a, fixed)
    assert [each.data_ptr() for each in saved] == [fixed.data_ptr()]
    assert_close(torch.autograd.grad(y.sum(), a), torch.autograd.grad((a * fixed).sum(), a))


@pytest.mark.parametrize("bias", [None, (), (4,)])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_nests_and_optional_inputs_agree_with_pytorch(nests, bias, is_compiled):
    dense, gained = op(nests.dense), op(nests.gained)

    def ours(x, w, bias=None):
        return gained(dense(x, w, bias)[0], bias).sum()

    def theirs(x, w, bias=None):
        return (
            (x @ w + (0.5 if bias is None else bias)).tanh() * (2 if bias is None else bias)
        ).sum()

    if is_compiled:
        ours = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in (5, 6):
        inputs = tracked((2, rows, 3), (3, 4), *([] if bias is None else [bias]))
        assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (ours, theirs)))


@pytest.fixture(scope="module")
def orders():
    return ow.load(Path(__file__).parents[1] / "autodiff" / "order_ops.yaml")


@pytest.mark.parametrize("seed", [torch.zeros_like, torch.rand_like])
@pytest.mark.parametrize("name", ["tanh", "product", "scaled", "blend", "dense", "transposed"])
def test_a_gradient_is_differentiated_again(nests, orders, name, seed):
    function, shapes = {
        "tanh": (op("Tanh"), [(3,)]),
        "product": (op("Mul"), [(2, 1), (3,)]),
        "scaled": (lambda x: op("Mul")(x.sin(), 0.5), [(2, 3)]),
        "blend": (op(orders.blend), [(2, 3), (3,), ()]),
        "dense": (op(nests.dense), [(2, 2, 3), (3, 2)]),
        "transposed": (lambda x: op("Mul")(x.T, torch.ones(3, 2).double()).T ** 2, [(2, 3)]),
    }[name]
    inputs = tracked(*shapes)
    seeds = [seed(y).requires_grad_() for y in leaves(function(*inputs))]
    torch.autograd.gradgradcheck(function, inputs, seeds)


def test_higher_orders_agree_with_pytorch():
    (x,) = tracked((4,))

    def derivatives(function):
        found = [torch.autograd.functional.jvp(function, x, x)[1], function(x)]
        for _ in range(3):
            found += torch.autograd.grad(found[-1].sum(), x, create_graph=True)
        return found

    assert_close(derivatives(op("Tanh")), derivatives(torch.tanh))


def test_an_order_that_is_missing_is_an_error_only_where_it_is_used(orders):
    (x,) = tracked((3,))
    (slope,) = torch.autograd.grad(op(orders.log_gamma)(x).sum(), x, create_graph=True)
    assert_close(slope, x.digamma())
    with pytest.raises(ow.NotFoundError, match=r"trigamma.*LogGammaGrad"):
        slope.sum().backward()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_terms_of_a_broadcast_inputs_gradient_are_never_held_whole():
    """They would take 256 MB for each input."""
    code = """if True:
        from pathlib import Path
        import torch, opwright.torch

        def peak_after(rows):
            a, b = torch.ones(rows, 1, 64), torch.full((1, rows, 64), 3.0)
            y = opwright.torch.op("Mul")(a.requires_grad_(), b.requires_grad_())
            peak = lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
            before = peak()
            y.backward(y.detach())
            assert (a.grad == 9 * rows).all() and (b.grad == 3 * rows).all()
            return peak() - before

        peak_after(2)
        print(peak_after(1024) // 1024)
    """
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 64
