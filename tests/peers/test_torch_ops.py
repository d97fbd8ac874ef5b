"""What `opwright.torch.op` promises, for built-in ops and a user's pack."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close

import opwright as ow
from opwright.runtime.core import errors
from opwright.torch import op
from opwright.torch.tensors import as_array

SPECS = Path(__file__).with_name("torch_ops.yaml")


@pytest.fixture(scope="module")
def mine():
    return ow.load(SPECS)


def tracked(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.manual_seed(len(shape))).requires_grad_()


def test_a_function_a_class_and_a_type_name_one_op():
    sources = (ow.ops.nn.gelu, ow.ops.nn.Gelu, "Gelu")
    assert {op(source).overload for source in sources} == {torch.ops.opwright.Gelu.default}


def test_ops_of_one_name_stay_apart(mine, tmp_path):
    (tmp_path / SPECS.name).write_text(SPECS.read_text().split("\n\n")[0].replace("2 *", "3 *"))
    x = torch.randn(5)
    for factor, source in enumerate(["Mish", mine.mish, ow.load(tmp_path / SPECS.name).mish], 1):
        assert_close(op(source)(x), factor * F.mish(x))


def test_a_pack_passes_pytorchs_checks(mine):
    function, inputs = op(mine.scaled_moments), (tracked(2, 3, 4), tracked(4), tracked())
    options = {"lambda_": 2, "mode": "squared"}
    y, total = function(*inputs, **options)
    assert_close(y, inputs[0] * inputs[1] * inputs[2] + 2)
    assert_close(total, y.square().sum(-1))
    torch.library.opcheck(function.overload, function.pack(*inputs, **options))
    torch.autograd.gradcheck(lambda *given: function(*given, **options), inputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_input_is_not_copied(dtype):
    x = torch.zeros(4, 6, dtype=dtype).T[::2]
    assert as_array(x, "x").ctypes.data == x.data_ptr()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("scale", [0.3, torch.tensor(0.3)], ids=["number", "float32"])
def test_narrow_and_strided_tensors(mine, dtype, scale):
    x, gain = tracked(8, 6, dtype=dtype), torch.ones(8, dtype=dtype)
    y, _ = op(mine.scaled_moments)(x.T[::2], gain, scale)
    assert_close(y, (x.T[::2].float() * 0.3 + 0.5).to(dtype))
    y.backward(torch.full_like(y, 2))
    assert_close(x.grad, torch.tensor([0.6, 0] * 3, dtype=dtype).expand(8, 6))


def test_an_output_may_be_changed_in_place():
    x = tracked(3, dtype=torch.bfloat16)
    op("Neg")(x).mul_(2).sum().backward()
    assert x.grad.tolist() == [-2] * 3


def test_broadcasting_is_summed_and_lists_may_hold_numbers():
    a, b = tracked(3, 1), tracked(4)
    torch.autograd.gradcheck(op("Mul"), (a, b))
    torch.autograd.gradcheck(lambda b: op("ConcatV2")([b, [1, 2.5], b], axis=0), (b,))
    assert op("Range")(0, 3, 1).tolist() == [0, 1, 2]
    assert op("Cast")(b, torch.int8).dtype == op("Cast")(b, "int8").dtype == torch.int8


def test_only_what_the_gradient_reads_is_saved():
    x, y, saved = tracked(3), torch.randn(3, dtype=torch.float64), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        op("Sum")(op("Reshape")(op("AddV2")(op("Mul")(x, y), x), [1, 3]), 1).backward()
    assert [tensor.data_ptr() for tensor in saved] == [y.data_ptr()]
    assert_close(x.grad, y + 1)


def test_a_leaf_may_get_a_sparse_gradient():
    table, ids = tracked(5, 2), torch.tensor([[3, 1], [3, 0]], dtype=torch.int32)
    gather = op("GatherV2", sparse_grad=True)
    (expected,) = torch.autograd.grad(table[ids].square().sum(), table)
    (sparse,) = torch.autograd.grad(gather(table, ids, 0).square().sum(), table)
    (dense,) = torch.autograd.grad(gather(table.view(5, 2), ids, 0).square().sum(), table)
    assert sparse._indices().tolist() == [[3, 1, 3, 0]]
    assert_close([sparse.to_dense(), dense], [expected, expected])


def test_a_packs_lookup_may_give_a_sparse_gradient():
    lookup = ow.load(Path(__file__).parents[1] / "specs" / "lookups.yaml").weighted
    table, weights, ids = tracked(5, 2), tracked(2, 2), torch.tensor([[3, 1], [3, 4]])
    y = (table[ids] * weights[..., None]).sum(1)
    expected = torch.autograd.grad(y.square().sum(), (table, weights))
    for is_sparse in (False, True):
        y = op(lookup, sparse_grad=is_sparse)(table, ids, weights)
        found = torch.autograd.grad(y.square().sum(), (table, weights))
        assert found[0].is_sparse == is_sparse
        assert_close([each.to_dense() for each in found], list(expected))


def test_a_gradient_that_does_not_exist_is_an_error(mine):
    y = op(mine.doubled)(tracked(3, dtype=torch.float32))
    with pytest.raises(errors.NotFoundError, match="Doubled has no gradient for its input 'x'"):
        y.sum().backward()
    x = tracked(3)
    assert not op("StopGradient")(x).requires_grad
    torch.autograd.gradgradcheck(op("MatMul"), (tracked(2, 3), tracked(3, 2)))


def test_an_update_is_a_mutation_that_autograd_sees():
    descend, w = op("ApplyGradientDescent"), torch.ones(2, requires_grad=True)
    loss = (w * w).sum()
    with pytest.raises(errors.FailedPreconditionError, match="no_grad"):
        descend(w, 0.5, [1, 2])
    with torch.no_grad():
        assert descend(w, 0.5, [1, 2]) is w
    assert w.tolist() == [0.5, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: op("Mul")(x, 2**63), "beyond int64; give it as a tensor"),
        (lambda x: op("Assign")(torch._neg_view(x), x), "ref is state.*negated view"),
        (lambda x: op("Exp")(x.to_sparse()), "Exp: x has layout torch.sparse_coo"),
        (lambda x: op("Exp")(x.cfloat()), "Exp: x.*complex64"),
        (lambda x: op("Exp")(np.ones(2)), "Exp: x must be a tensor"),
        (lambda x: op("Exp")(), "Exp needs the argument 'x'"),
        (lambda x: op("Exp")(x, base=2), "Exp has no argument 'base'"),
        (lambda x: op("Mul")(x, x.double()), "Mul: y has dtype float64"),
        (lambda x: op("Mul")(x, [[1], [1, 2]]), "Mul: y is not a rectangular list"),
        (lambda x: op("Mul")(x, torch.ones(3)), "do not broadcast"),
        (lambda x: op("RmsNorm")(x, x, epsilon="small"), "RmsNorm: epsilon must be a number"),
        (lambda x: op("Assign")([1.0, 2.0], x), "Assign: ref is state"),
        (lambda x: op("Assign")(x[:1].expand(2), x), "overlaps itself"),
        (lambda x: op("Placeholder"), "it has no kernel"),
        (lambda x: op("ScalarSummary"), "has dtype string"),
        (lambda x: op(len), "expected an op's function"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ow.OpwrightError, match=message):
        call(torch.ones(2))


def test_tracing_refuses_another_device():
    with FakeTensorMode(), pytest.raises(ow.OpwrightError, match="x is on the device cuda"):
        op("Exp")(torch.empty(2, device="cuda"))


def test_one_compiled_graph_serves_every_batch_size(mine):
    names = ("GatherV2", "Reshape", "Sum", "Unique", "MergeSlices", "AssignAdd", "Mul")
    gather, reshape, total, unique, merge, assign_add, multiply = map(op, names)
    moments = op(mine.scaled_moments)

    def model(table, gain, ids, count):
        assign_add(count, 1)
        y, sums = moments(gather(table, ids, 0), gain, 0.5, mode="squared")
        rows = multiply(total(reshape(y, [ids.shape[0], -1]), [1]), sums[:, 0])
        distinct = unique(ids[:, 0])[0]
        merged = merge(ids[:, 0], rows)[1]
        return rows.sum() + gather(table, distinct, 0).sum() + multiply(merged, merged).sum()

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    weights, count = (tracked(11, 4), tracked(4)), torch.tensor(0)
    for batch in (5, 7, 9):
        ids = torch.randint(11, (batch, 3))
        with torch.compiler.set_stance("default" if batch == 5 else "fail_on_recompile"):
            losses = [function(*weights, ids, count) for function in (compiled, model)]
        assert_close(*losses)
        assert_close(*(torch.autograd.grad(loss, weights) for loss in losses))
    assert count == 6
