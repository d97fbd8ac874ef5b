"""`opwright.torch.optim` against PyTorch's optimizers, and against the rules written out."""

import copy
import io
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import opwright as ow
from opwright.torch import optim

CLASSES = [getattr(optim, name) for name in optim.__all__[:7]]
ADAM = {"lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01}
ADAGRAD = {"lr": 0.1, "lr_decay": 0.2, "eps": 0.01, "initial_accumulator_value": 0.3}

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


def weights(dtype=torch.float64):
    values = torch.randn(2, 6, 3, generator=torch.manual_seed(0)).to(dtype)
    return [torch.nn.Parameter(values[0].clone()), torch.nn.Parameter(values[1].T.contiguous().T)]


def gradient(param, kind, step):
    generator = torch.manual_seed(step)
    if kind == "dense":
        return torch.randn(param.shape, generator=generator).to(param.dtype)
    axes = 1 if kind == "rows" else 2
    ids = torch.stack([torch.randint(n, (8,), generator=generator) for n in param.shape[:axes]])
    values = torch.randn(8, *param.shape[axes:], generator=generator).to(param.dtype)
    return torch.sparse_coo_tensor(ids, values, param.shape, check_invariants=True)


def train(optimizer, kind, steps, scheduler=None):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for step in steps:
        for param in params:
            param.grad = gradient(param, kind, step)
        optimizer.step()
        if scheduler:
            scheduler.step()
    return params


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "kind", "settings"),
    [
        (optim.Adagrad, torch.optim.Adagrad, "dense", {**ADAGRAD, "weight_decay": 0.1}),
        (optim.Adagrad, torch.optim.Adagrad, "rows", ADAGRAD),
        (optim.Adagrad, torch.optim.Adagrad, "rows", {}),
        (optim.LazyAdam, torch.optim.SparseAdam, "rows", ADAM),
        (optim.LazyAdam, torch.optim.SparseAdam, "rows", {}),
        (optim.AdamW, torch.optim.AdamW, "dense", {**ADAM, "weight_decay": 0.3}),
        (optim.AdamW, torch.optim.AdamW, "dense", {"lr": torch.tensor(0.1, dtype=torch.float64)}),
    ],
)
def test_pytorchs_trajectory_with_groups_and_a_schedule(ours, theirs, kind, settings, maximize):
    results = []
    for cls in (ours, theirs):
        first, second = weights()
        groups = [{"params": [first]}, {"params": [second], "lr": 0.05, "eps": 0.1}]
        optimizer = cls(groups, maximize=maximize, **copy.deepcopy(settings))
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
        results.append(train(optimizer, kind, range(10), scheduler))
    assert_close(*results, rtol=1e-11, atol=1e-11)

    successor = ours([{"params": [param]} for param in results[0]])
    successor.load_state_dict(optimizer.state_dict())
    assert_close(train(successor, kind, [10, 11]), train(optimizer, kind, [10, 11]))


def second_step(cls, **settings):
    """The start, the two gradients, and the result."""
    (start, _), (param, _) = weights(), weights()
    train(cls([param], **settings), "dense", range(2))
    return start, gradient(param, "dense", 0), gradient(param, "dense", 1), param


def test_lion():
    w, g, h, result = second_step(optim.Lion, lr=0.1, betas=(0.9, 0.5), weight_decay=2)
    assert_close(result, 0.8 * (0.8 * w - 0.1 * g.sign()) - 0.1 * (0.45 * g + 0.1 * h).sign())
    assert_close(second_step(optim.Lion, lr=0)[3], w)


def test_rowwise_adagrad():
    w, g, h, result = second_step(optim.RowwiseAdagrad, lr=0.1, eps=0)
    first, second = (x.square().mean(1, keepdim=True) for x in (g, h))
    assert_close(result, w - 0.1 * (g / first.sqrt() + h / (first + second).sqrt()))
    vectors = [cls([w[0].detach().clone()]) for cls in (optim.RowwiseAdagrad, torch.optim.Adagrad)]
    assert_close(*(train(optimizer, "dense", range(2)) for optimizer in vectors))


def test_adagrad_da():
    _, g, h, result = second_step(optim.AdagradDA, lr=0.1, l1=0.3, l2=4, warm_start=False)
    shrunk = torch.nn.functional.softshrink(g + h, 0.6)
    assert_close(result, -0.1 * shrunk / (0.8 + (0.1 + g * g + h * h).sqrt()))


def test_ftrl():
    w, g, h, result = second_step(
        optim.Ftrl, lr=0.1, l1=2, l2=3, l2_shrinkage=0.5, warm_start=False
    )
    accum, linear = torch.full_like(w, 0.1), 0
    for grad in (g, h):
        linear = linear + grad + w - ((accum + grad**2).sqrt() - accum.sqrt()) / 0.1 * w
        accum = accum + grad**2
        w = -torch.nn.functional.softshrink(linear, 2) / (accum.sqrt() / 0.1 + 6)
    assert_close(result, w)


@pytest.mark.parametrize("cls", CLASSES)
def test_a_sparse_step_is_the_dense_one_on_its_rows(cls, monkeypatch):
    (start, _), (dense, _), (sparse, _) = weights(), weights(), weights()
    sparse.grad = gradient(sparse, "rows", 0)
    dense.grad, versions = sparse.grad.to_dense(), sparse._version
    monkeypatch.setattr(torch.Tensor, "coalesce", None)
    cls([dense, sparse], lr=0.1).step()
    is_listed = dense.grad.any(1, keepdim=True)
    assert not is_listed.all()
    assert_close(sparse, torch.where(is_listed, dense, start))
    assert sparse._version > versions


def averaged():
    mine = ow.load(Path(__file__).with_name("torch_ops.yaml"))
    return optim.from_op(mine.apply_averaged, powers={"beta_power": "beta"}, beta=0.5)


def test_an_optimizer_from_a_users_rule():
    w, g, h, result = second_step(averaged(), lr=0.1)
    assert_close(result, w - 0.1 * g - 0.1 * (g / 4 + h / 2) / 0.75, atol=1e-6, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("cls", [*CLASSES, None])
def test_a_saved_state_continues_exactly(cls, dtype):
    make = partial(cls or averaged(), lr=0.01)
    optimizer, file = make(weights(dtype)), io.BytesIO()
    params = train(optimizer, "rows", range(3))
    torch.save(optimizer.state_dict(), file)
    restored = make([torch.nn.Parameter(param.detach().clone()) for param in params], lr=5.0)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    copies = [optimizer, restored, copy.deepcopy(optimizer)]
    expected, *others = (train(each, "rows", range(3, 6)) for each in copies)
    assert_close(others, [expected] * 2, rtol=0, atol=0)


def test_a_closure_runs_with_gradients():
    w = torch.nn.Parameter(torch.ones(2))

    def closure():
        loss = w.square().sum()
        loss.backward()
        return loss

    with torch.no_grad():
        assert optim.Lion([w], lr=0.25).step(closure) == 2
    assert w.tolist() == [0.75, 0.75]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(optim.AdamW, amsgrad=True), "AdamW does not support amsgrad=True"),
        (partial(optim.AdamW, betas=(0.9, 1)), "beta2 must be at least 0 and below 1"),
        (partial(optim.Adagrad, lr=-1), "lr must be at least 0"),
        (partial(optim.Adagrad, momentum=1), "no argument 'momentum'"),
        (optim.from_op("ApplyLion", lr=1), r"needs a value for each of \['beta1', 'beta2'\]"),
        (lambda _: optim.from_op("Exp"), "an op with a `ref` input"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ow.OpwrightError, match=message):
        make(weights())


def test_a_refused_step_changes_nothing():
    first, second = weights()
    first.grad, second.grad = gradient(first, "dense", 0), gradient(second, "rows", 0)
    with pytest.raises(ow.OpwrightError, match="must be 0 for a sparse gradient"):
        optim.Adagrad([first, second], weight_decay=0.1).step()
    assert_close([first, second], weights())
    elsewhere = torch.nn.Parameter(torch.ones(2, device="meta"))
    elsewhere.grad = torch.ones_like(elsewhere)
    with pytest.raises(ow.OpwrightError, match="Lion: a parameter is on the device meta"):
        optim.Lion([elsewhere]).step()
