"""Our optimizers under PyTorch's hooks, schedulers, checkpoints, sharding and copying."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from test_torch_optimizers import CLASSES, averaged, train, weights
from torch.distributed.checkpoint import state_dict as dcp
from torch.optim import lr_scheduler
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import opwright as ow
from opwright.torch import optim

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")
each_class = pytest.mark.parametrize("cls", CLASSES)


def slots(optimizer):
    states = optimizer.state_dict()["state"].values()
    return [value for state in states for name, value in state.items() if name != "step"]


def test_hooks_run_once_and_keep_what_they_set():
    source, target = (optim.AdamW(weights(torch.bfloat16)) for _ in range(2))
    steps = []
    source.register_step_pre_hook(lambda *_: steps.append("before"))
    source.register_step_post_hook(lambda *_: steps.append("after"))
    train(source, "dense", [0])
    assert steps == ["before", "after"]

    def swap(_, saved):
        return saved | {"state": {0: saved["state"][1], 1: saved["state"][0]}}

    def halve(optimizer):
        for state in optimizer.state.values():
            state["exp_avg"] = state["exp_avg"] / 2

    slots(source)[0].add_(1e-4)  # which bfloat16 cannot hold
    source.register_state_dict_post_hook(lambda _, saved: {"wrapped": saved})
    target.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    target.register_load_state_dict_pre_hook(swap)
    target.register_load_state_dict_post_hook(halve)
    target.load_state_dict(source.state_dict())
    loaded, saved = target.state_dict()["state"][1], source.state_dict()["wrapped"]["state"][0]
    assert_close(loaded, saved | {"exp_avg": saved["exp_avg"] / 2}, rtol=0, atol=0)
    assert loaded["exp_avg_sq"].data_ptr() != saved["exp_avg_sq"].data_ptr()


@pytest.mark.parametrize(
    ("cls", "message"),
    [(optim.AdamW, "needs the state 'exp_avg'"), (optim.RowwiseAdagrad, r"'sum' has shape \(6, 3")],
)
def test_another_optimizers_state_is_refused_and_changes_nothing(cls, message):
    other, optimizer = optim.Adagrad(weights(), lr=5.0), cls(weights())
    for each in (other, optimizer):
        train(each, "dense", [0])
    before = copy.deepcopy(optimizer.state_dict())
    with pytest.raises(ow.OpwrightError, match=message):
        optimizer.load_state_dict(other.state_dict())
    assert_close(optimizer.state_dict(), before)


@pytest.mark.parametrize("rate", [0.1, torch.tensor(0.1, dtype=torch.float64)])
@pytest.mark.parametrize(
    "schedule",
    [
        lambda each: lr_scheduler.OneCycleLR(each, 0.1, total_steps=12),
        lambda each: lr_scheduler.CyclicLR(each, 0.0, 0.1, step_size_up=3),
        lambda each: lr_scheduler.CosineAnnealingLR(each, 5),
        lambda each: lr_scheduler.LambdaLR(each, lambda step: min(step, 1)),
    ],
)
def test_a_schedule_gives_pytorchs_trajectory(schedule, rate):
    both = [cls(weights(), lr=copy.copy(rate) * 1) for cls in (optim.AdamW, torch.optim.AdamW)]
    assert_close(*(train(each, "dense", range(11), schedule(each)) for each in both))


@each_class
@pytest.mark.parametrize("kind", ["dense", "rows"])
@pytest.mark.parametrize("rate", [0.0, -5e-18])
def test_a_rate_of_zero_holds_the_weights_and_training_goes_on(cls, kind, rate):
    optimizer = cls(weights(), lr=0.01)
    learnt = copy.deepcopy(train(optimizer, kind, [0]))
    assert_close(learnt, weights(), rtol=0, atol=0.1)  # Ftrl and AdagradDA too
    optimizer.param_groups[0]["lr"] = rate
    assert_close(train(optimizer, kind, [1]), learnt, rtol=0, atol=0)
    optimizer.param_groups[0]["lr"] = 0.01
    assert 0 < (train(optimizer, kind, [2])[0] - learnt[0]).abs().max() < 0.1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("cls", CLASSES)
def test_zeros_in_a_divisor_give_no_nan(cls, dtype):
    w = torch.nn.Parameter(torch.ones(2, 2, dtype=dtype))
    zeroed = cls([w]).defaults.keys() & {"eps", "initial_accumulator_value", "weight_decay"}
    w.grad = torch.tensor([[0, 0], [1, 1]], dtype=dtype)
    cls([w], lr=0.125, **dict.fromkeys(zeroed, 0.0)).step()
    assert w.tolist() == [[1, 1], [pytest.approx(0.875)] * 2]


@each_class
def test_state_and_repeated_ids_of_a_narrow_parameter_are_float32(cls):
    results = []
    for dtype in (torch.bfloat16, torch.float32):
        w = torch.nn.Parameter(torch.zeros(2, 1, dtype=dtype))
        w.grad = torch.sparse_coo_tensor([[1] * 1001], torch.ones(1001, 1, dtype=dtype), w.shape)
        optimizer, resumed = cls([w]), cls([w])
        optimizer.step()
        resumed.load_state_dict(optimizer.state_dict())
        results.append(slots(pickle.loads(pickle.dumps(copy.deepcopy(resumed)))))
    assert_close(*results, rtol=0, atol=0)


def test_a_pickled_optimizers_narrow_state_is_widened():
    optimizer = optim.Lion(weights(torch.bfloat16))
    for param in train(optimizer, "dense", [0]):
        optimizer.state[param]["exp_avg"] = torch.ones_like(param)
    assert_close(slots(pickle.loads(pickle.dumps(optimizer))), [torch.ones(6, 3)] * 2)


def test_state_that_version_0_1_0_saved_continues():
    saved = torch.load(Path(__file__).with_name("torch_optimizers_0_1_0.pt"))
    for case in saved["cases"]:
        w = torch.nn.Parameter(case["weights"])
        optimizer = getattr(optim, case["name"])([w])
        optimizer.load_state_dict(case["state_dict"])
        state = case["state_dict"]["state"][0]
        widened = {name: x if name == "step" else x.float() for name, x in state.items()}
        assert_close(optimizer.state[w], widened, rtol=0, atol=0)
        for gradient in saved["later_gradients"]:
            w.grad = gradient.to(w.dtype).to_sparse(1)
            optimizer.step()
        tolerance = 4 * torch.finfo(w.dtype).eps
        assert_close(w.data, case["later_weights"], rtol=tolerance, atol=tolerance)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_of_version_0_1_0_opens_whole(tmp_path):
    cases = torch.load(Path(__file__).with_name("torch_optimizers_0_1_0.pt"))["cases"]
    for number, case in enumerate(cases):
        folder, saved = tmp_path / str(number), case["state_dict"]
        torch.distributed.checkpoint.save(saved, checkpoint_id=folder)
        w = torch.nn.Parameter(case["weights"].clone())
        optimizer = getattr(optim, case["name"])([w])
        w.grad = torch.ones_like(w)
        optimizer.step()
        loaded = optimizer.state_dict()
        torch.distributed.checkpoint.load(loaded, checkpoint_id=folder)
        optimizer.load_state_dict(loaded)
        loaded = optimizer.state_dict()
        assert loaded["param_groups"] == saved["param_groups"]
        assert_close(loaded["state"], saved["state"], rtol=0, atol=0, check_dtype=False)


def moved(cls, dtype, rates, **settings):
    """A weight of 1 after a gradient of 1 at each rate."""
    w = torch.nn.Parameter(torch.ones(1, dtype=dtype))
    optimizer = pickle.loads(pickle.dumps(cls([w], **settings)))
    (w,) = optimizer.param_groups[0]["params"]
    for rate in rates:
        optimizer.param_groups[0]["lr"], w.grad = rate, torch.ones_like(w)
        optimizer.step()
    return w.item()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_small_ftrl_steps_add_up_in_a_narrow_weight(dtype):
    expected = moved(optim.Ftrl, torch.float32, [0.002] * 300)
    assert expected < 0.95
    assert moved(optim.Ftrl, dtype, [0.002] * 300) == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize("cls", [optim.Ftrl, optim.AdagradDA])
def test_a_narrow_weight_does_not_shrink_with_the_rate(cls):
    rates = [0.002 * 0.997**step for step in range(300)]
    assert moved(cls, torch.bfloat16, rates) > 0.94


@pytest.mark.parametrize("cls", [optim.Ftrl, optim.AdagradDA])
def test_a_copy_keeps_a_cold_start(cls):
    assert moved(cls, torch.float32, [0.001], warm_start=False) < 0.8
    assert moved(cls, torch.float32, [0.001]) > 0.99


def small_model(dtype=torch.float32):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(3, 2)).to(dtype)


def fit(model, optimizer, steps=2):
    for _ in range(steps):
        model(torch.ones(2, 4, dtype=model[0].weight.dtype)).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict()


def raw_ftrl():
    """Its rule divides by the rate."""
    settings = {"l1": 0.0, "l2": 0.0, "lr_power": -0.5}
    return optim.from_op("ApplyFtrl", initial={"accum": 0.1}, **settings)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize("cls", [*CLASSES, raw_ftrl()])
def test_a_distributed_checkpoint_resumes_exactly(cls, flatten, tmp_path):
    options = dcp.StateDictOptions(flatten_optimizer_state_dict=flatten)
    model, again = small_model(torch.bfloat16), small_model(torch.bfloat16)
    optimizer, resumed = cls(model.parameters(), lr=0.1), cls(again.parameters(), lr=0.5)
    fit(model, optimizer)

    def state_of(*pair):
        return dict(
            zip(("model", "optim"), dcp.get_state_dict(*pair, options=options), strict=True)
        )

    torch.distributed.checkpoint.save(state_of(model, optimizer), checkpoint_id=tmp_path)
    for _ in range(2):  # an optimizer that has been loaded must still fit the checkpoint
        before = copy.deepcopy(again.state_dict())
        loaded = state_of(again, resumed)
        assert_close(again.state_dict(), before, rtol=0, atol=0)
        torch.distributed.checkpoint.load(loaded, checkpoint_id=tmp_path)
        dcp.set_optimizer_state_dict(again, resumed, loaded["optim"], options=options)
    assert_close(fit(again, resumed), fit(model, optimizer), rtol=0, atol=0)
    assert_close(slots(resumed), slots(optimizer), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "settings"), [("AdamW", {}), ("Adagrad", {"lr_decay": 0.5, "weight_decay": 0.5})]
)
def test_asking_for_state_before_training_gives_pytorchs_trajectory(name, settings):
    results = []
    for library in (optim, torch.optim):
        model = small_model()
        optimizer = getattr(library, name)(model.parameters(), lr=0.1, **settings)
        dcp.get_optimizer_state_dict(model, optimizer)
        results.append(fit(model, optimizer))
    assert_close(*results)


@pytest.fixture(scope="module")
def mesh():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield torch.distributed.init_device_mesh("cpu", (1,))
    torch.distributed.destroy_process_group()


@each_class
def test_a_fully_sharded_model_trains_and_resumes(cls, mesh):
    from torch.distributed.fsdp import fully_shard

    plain, sharded = small_model(), fully_shard(small_model(), mesh=mesh)
    first, second = (cls(sharded.parameters(), lr=0.1) for _ in range(2))
    fit(sharded, first)
    dcp.set_optimizer_state_dict(sharded, second, dcp.get_optimizer_state_dict(sharded, first))
    result = {name: x.full_tensor() for name, x in fit(sharded, second).items()}
    assert_close(result, dict(fit(plain, cls(plain.parameters(), lr=0.1), steps=4)))


def test_a_parameter_that_a_rule_cannot_reach_is_refused(mesh):
    from torch.distributed.tensor import Shard, distribute_tensor

    x = torch.ones(2, 2)
    for tensor, message in [
        (distribute_tensor(x, mesh, [Shard(1)]), "sharded along axis 1"),
        (TwoTensor(x, x), "is a TwoTensor"),
        (torch._neg_view(x), "negated view"),
    ]:
        tensor.grad = torch.ones_like(tensor)
        with pytest.raises(ow.OpwrightError, match=message):
            optim.RowwiseAdagrad([tensor]).step()


@each_class
def test_channels_last_parameters_and_resizable_storage(cls):
    x = torch.randn(2, 3, 4, 5)
    params = [
        torch.nn.Parameter(x.clone(memory_format=f))
        for f in (torch.contiguous_format, torch.channels_last)
    ]
    optimizer = cls(params, lr=0.1)
    assert_close(*train(optimizer, "dense", range(2)))
    assert all(
        each.stride() == params[1].stride() for each in slots(optimizer)[-1:] if each.ndim == 4
    )
    for tensor in (*params, params[0].grad, *slots(optimizer)):
        assert tensor.untyped_storage().resizable()


def test_a_parameter_need_not_be_contiguous_for_a_gradient_sparse_in_every_axis():
    classes = (optim.Adagrad, torch.optim.Adagrad)
    assert_close(*(train(cls(weights()), "elements", range(3)) for cls in classes))


def test_the_optimizer_of_a_users_rule_is_pickled_whole():
    optimizer, file = averaged()(weights(), lr=0.1), io.BytesIO()
    train(optimizer, "dense", [0])
    torch.save(optimizer, file)
    twin = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for each in (optimizer, twin):
        each.add_param_group({"params": weights(), "beta": 0.25})
    assert_close(train(twin, "dense", [1]), train(optimizer, "dense", [1]), rtol=0, atol=0)


def test_a_gradient_scaler_skips_an_overflow():
    w, scaler = torch.nn.Parameter(torch.ones(1)), torch.amp.GradScaler("cpu")
    optimizer = optim.Adagrad([w], lr=0.5, fused=True)
    for factor in (torch.inf, 3.0):
        optimizer.zero_grad()
        scaler.scale(w * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (w.item(), slots(optimizer)[0].item()) == (0.5, 9)
