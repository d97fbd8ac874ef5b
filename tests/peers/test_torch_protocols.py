"""Our ops under PyTorch's export, compiler, storage, memory formats, tracers and transforms."""

import copy
import io
import pickle
import textwrap

import pytest
import torch
import torch.nn.functional as F
from test_torch_ops import SPECS, tracked
from test_torch_processes import run_python
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import opwright as ow
from opwright.torch import op

square, multiply, total, gelu, concat, reshape, assign_add, bag, unique = map(
    op,
    ["Square", "Mul", "Sum", "Gelu", "ConcatV2", "Reshape", "AssignAdd", "EmbeddingBag", "Unique"],
)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def slope(function, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def test_a_saved_program_keeps_every_kind_of_python_number():
    select, count, fill = map(op, ("SelectV2", "Range", "Fill"))

    def function(x):
        picked = select([True, False, True], count(0, 1.5, 0.5), fill([3], 1 / x.shape[0]))
        return assign_add(reshape(gelu(x), [x.shape[0], 1]), x[:, None]) * picked

    sizes, file = ({0: torch.export.Dim("n")},), io.BytesIO()
    program = torch.export.export(Calling(function), (torch.ones(2),), dynamic_shapes=sizes)
    torch.export.save(program, file)
    x = torch.randn(5)
    assert_close(torch.export.load(io.BytesIO(file.getvalue())).module()(x), function(x))


def test_a_new_process_opens_a_program_and_a_pickled_module(tmp_path):
    mish, x = op(ow.load(SPECS).mish), torch.tensor([1.0, 2.0])
    program = torch.export.export(Calling(lambda x: total(mish(x), 0)), (x,))
    torch.export.save(program, tmp_path / "program.pt2")
    torch.save(torch.nn.ParameterDict({"op": mish}), tmp_path / "module.pt")
    result = run_python(textwrap.dedent(f"""
        import torch, opwright.torch
        x = torch.tensor([1.0, 2.0])
        print(torch.load({str(tmp_path / "module.pt")!r}, weights_only=False)["op"](x).sum().item())
        print(torch.export.load({str(tmp_path / "program.pt2")!r}).module()(x).item())
    """))
    assert result.returncode == 0, result.stderr
    assert list(map(float, result.stdout.split())) == pytest.approx([mish(x).sum().item()] * 2)


def test_a_copy_of_an_op_keeps_its_sparse_gradient():
    model = Calling(op("GatherV2", sparse_grad=True))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert slope(lambda x, gather=twin.function: gather(x, [0], 0), torch.ones(2, 2)).is_sparse


def test_the_compilers_cache_key_follows_the_built_in_ops(monkeypatch):
    from opwright.ops._pack import PACK
    from opwright.torch.schema import Schema

    def traced():
        schema = Schema(ow.load(SPECS).Mish.DEFINITION)
        return schema.pack([torch.ones(1)], [None])[1:]

    before = traced()
    monkeypatch.setattr(PACK, "digest", "1" * 16)
    assert traced() != before


def test_a_gradient_with_sizes_that_depend_on_data_compiles_as_one_graph():
    def function(table):
        return bag(table.exp(), torch.tensor([0, 2, 2]), torch.tensor([0, 2])).sin()

    counter, table = CompileCounterWithBackend("aot_eager"), tracked(3, 2)
    assert_close(slope(torch.compile(function, backend=counter), table), slope(function, table))
    assert counter.frame_count == 1


def test_ops_and_their_gradients_run_after_a_graph_break():
    def function(x):
        return slope(lambda x: square(unique(x)[0]), x)

    assert torch.compile(function, backend="eager")(torch.tensor([3.0, 1, 3])).tolist() == [3, 2, 3]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_changing_float_is_not_compiled_in(dtype):
    counter, x = CompileCounterWithBackend("aot_eager"), tracked(4, dtype=dtype)
    compiled = torch.compile(lambda x, scale: multiply(x, scale), backend=counter, fullgraph=True)
    for scale in (0.1, 0.2, 0.3, 0.4):
        assert torch.equal(compiled(x, scale), multiply(x, scale))
    assert counter.frame_count == 2


@pytest.mark.parametrize("size", [4, 2**20])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_storage_stays_resizable(size, dtype):
    x = torch.full((size,), 3, dtype=dtype, requires_grad=True)
    y = square(x)
    y.sum().backward()
    assert y.data.resize_(2 * size)[:size].eq(9).all()
    for tensor in (x, y, x.grad):
        tensor.untyped_storage().resize_(0)
    with pytest.raises(ow.OpwrightError, match="but its storage was freed"):
        square(x)


def test_a_large_output_is_not_copied():
    with torch.profiler.profile(profile_memory=True) as profile:
        y = square(torch.ones(1).expand(2**16))
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == y.nbytes + 4


def test_a_huge_outputs_memory_is_reused_once_nothing_leads_to_it():
    x, y = (torch.full((1,), value).expand(2**23) for value in (2.0, 3.0))
    for hold in (torch.detach, torch.Tensor.untyped_storage, torch.Tensor.numpy, torch.to_dlpack):
        output = square(x)
        address, held = output.data_ptr(), hold(output)
        del output
        assert square(y).data_ptr() != address
        del held
    square(x).untyped_storage().resize_(0)
    first = torch.multiprocessing.reductions.StorageWeakRef(square(x).untyped_storage())
    outputs = [square(y) for _ in range(4)]
    assert first.cdata in [each.untyped_storage()._cdata for each in outputs]
    assert all(each.eq(9).all() and each.untyped_storage().resizable() for each in outputs)


def test_what_a_python_body_returns_is_never_written_through(tmp_path):
    (tmp_path / "bodies.py").write_text(
        "import numpy as np\nKEPT = np.arange(2**16, dtype='float32')\n"
        "def views(x): return KEPT, KEPT[::-1], x, np.broadcast_to(KEPT[1], x.shape)\n"
    )
    (tmp_path / "ops.yaml").write_text(
        "op: Views\nsummary: Returns memory that is not its own.\ninputs: {x: 'float32[n]'}\n"
        "outputs: {a: 'float32[n]', b: 'float32[n]', c: 'float32[n]', d: 'float32[n]'}\n"
        "python: bodies:views\n"
    )
    views, x = op(ow.load(tmp_path / "ops.yaml").views), torch.zeros(2**16)
    for _ in range(2):
        assert [y.add_(1)[0].item() for y in views(x)] == [1, 2**16, 1, 2]


@pytest.mark.parametrize("batch", [2, 512], ids=["small", "large"])
@pytest.mark.parametrize("order", [(0, 3, 1, 2), (2, 0, 3, 1)], ids=["channels_last", "other"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (gelu, F.gelu),
        (lambda x: multiply(x[0, :, :1, :1], x), lambda x: x[0, :, :1, :1] * x),
        (lambda x: square(x[:, :, ::2]), lambda x: x[:, :, ::2].square()),
        (lambda x: op("BiasAdd")(x, x[0, 0, 0]), lambda x: x + x[0, 0, 0]),
        (lambda x: op("Dropout")(x, 0.0, [1, 2]), torch.clone),
    ],
)
def test_an_output_is_laid_out_as_pytorchs_is(ours, theirs, order, batch):
    x = tracked(batch, 3, 4, 5).permute(order)
    assert_close(ours(x), theirs(x), check_stride=True)
    assert_close(*(slope(lambda x, f=f: f(x).relu_(), x) for f in (ours, theirs)))
    assert ours(x.to("meta")).stride() == theirs(x).stride()


def test_fake_tensors_have_the_real_layout():
    x = tracked(2, 3, 4, 5).permute(0, 3, 1, 2).detach().requires_grad_()
    torch.library.opcheck(multiply.overload, multiply.pack(x, tracked(5, 1, 1)))


def test_the_meta_device_gives_shapes_or_says_why_not():
    table, ids = torch.ones(5, 3, device="meta"), torch.zeros(4, dtype=torch.int64, device="meta")
    assert bag(table, ids, ids[:2]).shape == (2, 3)
    assert_close(slope(lambda table: bag(table, ids, ids[:2]), table), table)
    with pytest.raises(ow.OpwrightError, match="the meta device has none"):
        unique(ids)
    with pytest.raises(ow.OpwrightError, match="both the CPU and the meta device"):
        assign_add(torch.ones(5, 3), table)


def test_lazy_signs_and_zeros_are_read_right():
    x = torch.tensor([1.0, 2.0])
    negated, zeros = (x * 1j).conj().imag, torch._efficientzerotensor(99)
    assert concat([negated, zeros], 0).tolist() == [-1, -2, *[0] * 99]
    assert multiply(negated, 2).tolist() == [-2, -4]


def test_autocast_widens_only_what_disagrees():
    x, weight = torch.randn(4, 3), torch.randn(3)
    with torch.autocast("cpu"):
        hidden = F.linear(x, torch.eye(3))
        assert gelu(hidden).dtype == torch.bfloat16
        assert_close(multiply(hidden, weight), hidden * weight)
        assert_close(slope(lambda weight: multiply(hidden, weight), weight), hidden.float().sum(0))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(use_reentrant):
    x = tracked(3)
    checkpoint(lambda x: gelu(square(x)), x, use_reentrant=use_reentrant).sum().backward()
    assert_close(x.grad, slope(lambda x: F.gelu(x * x), x))


def test_inference_mode_and_subclasses():
    x = tracked(3)
    with torch.inference_mode():
        assert_close(assign_add(square(x), x), x * x + x)
    pair = slope(square, TwoTensor(x.detach(), 2 * x.detach()))
    assert_close([pair.a, pair.b], [2 * x, 4 * x])


@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
def test_fx_and_jit_record_a_call():
    def function(x):
        return total(multiply(x, 0.5), [0], keep_dims=True)

    x = torch.tensor([1.0, 2.0])
    for traced in (torch.fx.symbolic_trace(function), torch.jit.trace(function, x)):
        assert traced(4 * x).tolist() == [6]
    with pytest.raises(ow.OpwrightError, match="values is a list"):
        torch.jit.trace(lambda x: concat([x, x], 0), x)


def along(function, x):
    return torch.func.jvp(function, (x,), (torch.ones_like(x),))[1]


@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: along(lambda x: square(x) + x, x), "no forward-mode derivative"),
        (lambda x: along(lambda a: along(lambda b: square(a) * b, x), x), "forward-mode"),
        (lambda x: along(lambda x: concat([x, [1.0]], 0), x), "values has a tangent"),
        (lambda x: along(lambda x: assign_add(torch.ones(2), x), x), "value has a tangent"),
        (lambda x: torch.func.jacrev(square)(x), "cannot be differentiated by torch.func"),
        (lambda x: torch.vmap(lambda x: concat([x, x], 0))(x[None]), "no rule for vmap"),
    ],
)
def test_a_derivative_that_we_lack_is_never_zero(call, message):
    with pytest.raises(ow.OpwrightError, match=message):
        call(torch.ones(2))


@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
def test_transforms_pass_what_needs_no_derivative():
    greater, stop, x = op("Greater"), op("StopGradient"), torch.tensor([1.0, 3.0])

    def function(t):
        return t * greater(t, 2.0) * stop(t) + square(x)

    assert along(function, x).tolist() == [0, 3]
    assert torch.func.grad(lambda t: function(t).sum())(x).tolist() == [0, 3]


BRANCHING = """
- op: Twice
  summary: Has a shape function that compares and computes with sizes.
  inputs: {x: float32}
  outputs: {y: {type: float32, shape: 'rules:twice'}}
  python: rules:repeat
- op: Leading
  summary: Has a size that is chosen by another.
  inputs: {x: 'float32[n]'}
  dims: {m: n - 2 if n > 4 else 1}
  outputs: {y: 'float32[m]'}
  python: rules:leading
"""


def test_a_shape_rule_that_branches_on_a_size_stays_symbolic(tmp_path):
    (tmp_path / "rules.py").write_text(
        "def twice(x): return (None if x.shape[0] is None else max(2 * x.shape[0], 1),)\n"
        "def repeat(x): return x.repeat(2)\n"
        "def leading(x): return x[: len(x) - 2 if len(x) > 4 else 1]\n"
    )
    (tmp_path / "ops.yaml").write_text(BRANCHING)
    pack = ow.load(tmp_path / "ops.yaml")
    twice, leading, squeeze = op(pack.twice), op(pack.leading), op("Squeeze")

    def function(x, axis):
        return total(squeeze(x[None]), axis) + torch.cat([x, x]) * twice(x), leading(x) * x[2:]

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=counter, dynamic=True)
    for size in (6, 7, 9):
        x = torch.rand(size)
        assert_close(compiled(x, -1), function(x, -1))
    assert counter.frame_count == 1
