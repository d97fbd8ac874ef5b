"""Exported graphs of built-in ops, run by TensorFlow."""

import sys
from inspect import isabstract
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from doc_blocks import run_blocks
from tensorflow_runs import tensorflow_session

import opwright as ow
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.packs.builtin import SPECS
from opwright.runtime.spec_tests.calls import Accessor, Subject
from opwright.runtime.spec_tests.inputs import Inputs, Scenario, generator_for
from opwright.tensorflow import protos, to_graph_def
from opwright.tensorflow.recipes import RECIPES

RANDOM = np.random.default_rng(0)
KERNELS = [(f, op) for f in analyse(read_specs(SPECS)) if f.program for op in f.ops]
KERNELS = [(family, op) for family, op in KERNELS if not op.signature.refs]


def names(*operands):
    return [operand.as_output().name for operand in operands]


def assert_same_in_both(graph, fetches, targets=()):
    with ow.Session(graph) as ours, tensorflow_session(graph) as theirs:
        ours.run([], targets=targets)
        theirs.run([target.op.name for target in targets])
        for got, wanted in zip(theirs.run(names(*fetches)), ours.run(fetches), strict=True):
            assert (np.shape(got), np.asarray(got).dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ow.optimizers.Adam(0.01),
        lambda: ow.optimizers.Ftrl(0.1),
        lambda: ow.optimizers.Lion(0.003),
        lambda: ow.optimizers.AdaGrad(0.05, decay=ow.optimizers.ExponentialDecay(0.5, 10)),
    ],
    ids=["Adam", "Ftrl", "Lion", "AdaGrad"],
)
def test_the_loss_of_a_training_graph_follows_ours_for_20_steps(make):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    x, ids = tf.placeholder(np.float64, ["batch", 5]), tf.placeholder(np.int64, [None])
    table, w1, b1, gain, w2 = (
        tf.variable(RANDOM.normal(size=shape)) for shape in [(7, 3), (8, 6), (6,), (6,), (6, 3)]
    )
    hidden = tf.nn.gelu(tf.concat([x, table.gather(ids)], 1) @ w1 + b1)
    logits = tf.nn.rms_norm(hidden, gain) @ w2
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(logits, tf.math.floor_mod(ids, 3)).loss
    loss = tf.math.mean(losses, 0)
    step = make().minimize(loss, iteration=tf.variable(np.int64(0), trainable=False))
    batch = [RANDOM.normal(size=(16, 5)), RANDOM.integers(0, 7, 16)]
    with ow.Session(graph) as ours, tensorflow_session(graph) as theirs:
        feeds = dict(zip(names(x, ids), batch, strict=True))
        wanted = [ours.run(loss, feeds=feeds, targets=[step]) for _ in range(20)]
        got = [theirs.run([*names(loss), step.op.name], feeds)[0] for _ in range(20)]
    assert wanted[-1] < 0.9 * wanted[0]
    np.testing.assert_allclose(got, wanted, rtol=1e-9)


@pytest.mark.parametrize(("family", "op"), KERNELS, ids=[op.name for _, op in KERNELS])
def test_every_kernel_and_its_gradients(family, op):
    preferred = ("float64", "int64")
    types = {
        name: next((dtype for dtype in preferred if dtype in attr.choices), attr.choices[0])
        for name, attr in op.signature.type_attrs.items()
    }
    subject = Subject(family, op, ow.op_class(op.name), ())
    call = Inputs(subject, generator_for(op.name)).draw(types, Scenario((4, 3), "fractions"))
    graph = ow.Graph()
    tf = Accessor.create(graph)
    call = call.mapped(lambda _, v: tf.constant(v))
    _, results = call.build(tf)
    ys = [y for y in results.values() if y.dtype.kind == "f"][:1]
    xs = [call.inputs[k] for k in family.gradients if call.inputs[k].dtype.kind == "f"]
    if family.program.is_nest and op.name in RECIPES:
        assert_same_in_both(graph, list(results.values()))
    slopes = [g for g in ow.gradients(ys[0] * ys[0], xs) if g is not None] if ys and xs else []
    has_backward_kernel = ow.op_class(op.name).DEFINITION.backward is not None
    if not family.program.is_nest or (op.name in RECIPES and not has_backward_kernel):
        assert_same_in_both(graph, [*results.values(), *slopes])
    elif slopes or op.name not in RECIPES:
        lacking = f"{op.name}Grad" if op.name in RECIPES else op.name
        with pytest.raises(ow.NotFoundError, match=rf"{lacking} \(at"):
            to_graph_def(graph)


def test_the_gradients_of_array_ops():
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    x = tf.constant(RANDOM.normal(size=(2, 3, 4)))
    ys = [
        tf.linalg.transpose(x, [2, 0, -2]),
        tf.slice(x, [0, 1, 1], [2, 2, -1]),
        tf.pad(x, [[0, 1], [2, 0], [0, 0]]),
        tf.reshape(x, [4, 6]),
        tf.broadcast_to(x, [2, 2, 3, 4]),
        tf.math.mean(x, [0, -1]),
        tf.concat([x, x * 2], -1),
    ]
    assert_same_in_both(graph, [ow.gradients(y * y, x) for y in ys])


def test_random_initializers_run_in_order():
    graph = ow.Graph()
    with ow.Ops.create(graph) as tf:
        first = ow.get_variable(
            "a", shape=(50, 50), initializer=ow.initializers.RandomUniform(2, 3)
        )
        zeros = ow.get_variable("b", shape=(2,), initializer=ow.initializers.Zeros())
        reads = [first.read(), tf.variable(first).read(), zeros.read()]
    with tensorflow_session(graph) as session:
        a, copy, b = session.run(names(*reads))
    assert 2 <= a.min() < 2.1 < 2.9 < a.max() <= 3
    assert (copy == a).all()
    assert b.tolist() == [0, 0]


def test_seeded_parts_start_as_ours_do():
    with ow.Ops.create(graph := ow.Graph()):
        start = ow.initializers.TruncatedNormal(stddev=0.5, seed=1)
        thirds = ow.partitioners.fixed_size_partitioner(3)
        settings = {"dtype": "float64", "initializer": start, "partitioner": thirds}
        reads = [
            part.read() for part in ow.get_partitioned_variable("t", shape=[99, 7], **settings)
        ]
        settings |= {"dtype": "int64", "initializer": ow.initializers.RandomUniform(0, 99, seed=1)}
        reads += [x.read() for x in ow.get_partitioned_variable("n", shape=[99, 7], **settings)]
    assert_same_in_both(graph, reads)


def test_a_users_op_is_expanded_though_tensorflow_has_one_of_its_name(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "op: Exp\nsummary: S.\nattrs: {T: [float64]}\ninputs: {a: 'T[m]', b: 'T[n]'}\n"
        "outputs: {y: 'T[m, n]', total: 'T[m]'}\nkernel: y, total = a * arange(n), sum(a + b) / m"
    )
    graph = ow.Graph()
    a = ow.Ops.create(graph).constant(np.float64([1, 2]))
    op = ow.load(tmp_path).exp(a, np.float64([3, 4, 5]))
    assert_same_in_both(graph, [op.y, op.total, ow.gradients([op.y, op.total], a)])


def test_an_optional_scalar_is_expanded_and_a_nest_is_refused_by_name():
    nests = ow.load(Path(__file__).parents[1] / "autodiff" / "nest_ops.yaml")
    tf = ow.Ops.create(graph := ow.Graph())
    x, rate = (tf.constant(RANDOM.normal(size=shape)) for shape in [(2, 3), ()])
    y = nests.softened(nests.softened(x), rate)
    assert_same_in_both(graph, [y, *ow.gradients(y, [x, rate]), ow.gradients(y, rate)])
    ow.gradients(nests.delayed(x), x)
    with pytest.raises(ow.NotFoundError, match=r"Delayed \(at 'Delayed'\), DelayedGrad"):
        to_graph_def(graph)


def test_backward_kernels_sum_what_was_broadcast_and_released_ones_do_not():
    folder = Path(__file__).parents[1] / "saving" / "release_0_1_gradients"
    pack, shapes = ow.load(folder / "ops.yaml"), [(2, 3), (3,), (2,), (), (2, 1)]
    values = [RANDOM.uniform(0.5, 1, shape).astype("float32") for shape in shapes]
    graph = ow.import_graph(folder / "graph.json", packs=[pack])
    feeds = dict(zip(["x:0", "gain:0", "weight:0", "rate:0", "column:0"], values, strict=True))
    x, gain, weight, rate, column = inputs = list(map(graph.output, feeds))
    y = pack.scaled(x * column, gain, weight, rate, x > 0.7).y / column
    slopes = [*ow.gradients(y, inputs), *ow.gradients(y, [gain, rate])]
    released = (x for x in graph.operations if "Grad" in x.type and x.type[-4:] != "Grad")
    fetches = [*(x.as_output().name for x in slopes), *(f"{x.name}:0" for x in released)]
    with tensorflow_session(graph) as theirs:
        pairs = zip(theirs.run(fetches, feeds), ow.Session(graph).run(fetches, feeds), strict=True)
    for got, wanted in pairs:
        assert np.shape(got) == wanted.shape
        np.testing.assert_allclose(np.float32(got), np.float32(wanted), rtol=1e-4, atol=1e-5)


def test_backward_kernels_of_the_second_order_sum_what_was_broadcast():
    tf = ow.Ops.create(graph := ow.Graph())
    x, column, gain = xs = [tf.constant(RANDOM.uniform(1, 2, s)) for s in [(2, 3), (2, 1), (3,)]]
    y = tf.nn.rms_norm(tf.math.tanh(x / column), gain)
    slopes = ow.gradients(y * y, xs)
    assert_same_in_both(graph, [ow.gradients(slope * slope, x) for slope in slopes for x in xs])


def test_a_gradient_of_six_axes_is_exported_if_nothing_broadcasts():
    tf = ow.Ops.create(graph := ow.Graph())
    a, b = (tf.constant(RANDOM.normal(size=(2,) * 6)) for _ in range(2))
    assert_same_in_both(graph, [*ow.gradients(a * b, [a, b]), ow.gradients(a / b, a)])


OPTIMIZERS = [
    each
    for each in vars(ow.optimizers).values()
    if isinstance(each, type) and issubclass(each, ow.optimizers.Optimizer)
    if not isabstract(each) and each.__name__ not in ("Adafactor", "RuleOptimizer", "YellowFin")
]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_with_repeated_ids_and_a_seeded_start(optimizer, dtype):
    with ow.Ops.create(graph := ow.Graph()) as tf:
        ow.set_random_seed(1)
        start = ow.initializers.TruncatedNormal(stddev=0.5)
        table, w = (ow.get_variable(n, shape=(4, 3), dtype=dtype, initializer=start) for n in "tw")
        rows = ow.random.dropout(table.gather([1, 3, 1, 1]), 0.2)
        loss = tf.sum(tf.dtypes.cast(tf.math.square(rows * w), "float32"), [0, 1])
        step = optimizer(0.05).minimize(loss, iteration=ow.training.global_step())
        reads = [table.read(), w.read()]
    with ow.Session(graph) as ours, tensorflow_session(graph) as theirs:
        for _ in range(3):
            ours.run(targets=[step])
            theirs.run(step.op.name)
        tolerance = 10 * np.finfo(dtype).eps
        np.testing.assert_allclose(theirs.run(names(*reads)), ours.run(reads), atol=tolerance)


def test_requires_is_checked_before_anything_is_written():
    tf = ow.Ops.create(graph := ow.Graph())
    state = [tf.variable(np.ones(3)) for _ in range(2)]
    count = tf.placeholder("int64", [])
    step = tf.train.apply_debiased_moving_average(*state, np.zeros(3), 0.5, count)
    reads = names(*(each.read() for each in state))
    with tensorflow_session(graph) as session:
        with pytest.raises(tensorflow.errors.InvalidArgumentError, match="requires step > 0"):
            session.run(step.op.name, {names(count)[0]: 0})
        assert np.all(np.equal(session.run(reads), 1))


def test_a_division_by_zero_that_is_not_taken_and_narrowing_casts(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "op: Share\nsummary: S.\ninputs: {a: int32, b: int32}\noutputs: {y: int32, z: float32}\n"
        "kernel: y, z = round(a // b if b != 0 else 2 ** (b - 1) if b > 0 else 7), cast(a, float16)"
    )
    graph = ow.Graph()
    op = ow.load(tmp_path).share(ow.Ops.create(graph).constant([2049, -(2**31), 5]), [2, -1, 0])
    assert_same_in_both(graph, [op.y, op.z])


def test_casts_to_sixteen_bits_round_once():
    tf = ow.Ops.create(graph := ow.Graph())
    ties = np.array([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65520, 2**-25])
    near = [sign * ties * (1 + off) for sign in (1, -1) for off in (0, 2**-40, -(2**-40))]
    doubles = np.concatenate([*near, [0, 1e300, -1e-300, np.inf, np.nan]])
    integers = np.int32([2**30 + 2**22 + 1, 2**30 + 2**22, -(2**31)])
    dtypes = ("float16", "bfloat16")
    narrow = [tf.dtypes.cast(x, dtype) for x in (doubles, integers) for dtype in dtypes]
    assert_same_in_both(graph, [tf.dtypes.cast(each, "float32") for each in narrow])


def test_draws_that_one_node_needs_keep_their_order():
    with ow.Ops.create(graph := ow.Graph()) as tf:
        ow.set_random_seed(1)
        own, hidden = ow.random.Generator(5), tf.constant(np.ones(64, "float32"))
        for _ in range(4):
            hidden = ow.random.dropout(hidden, 0.25) + own.uniform([64])
    assert_same_in_both(graph, [hidden], targets=[hidden])


def test_an_assignment_waits_for_an_earlier_read():
    tf = ow.Ops.create(graph := ow.Graph())
    variable = tf.variable(np.float32(1))
    read, assign = variable.read(), tf.assign_variable_op(variable, np.float32(2))
    by_name = {node.name: node for node in protos.GraphDef.FromString(to_graph_def(graph)).node}
    assert f"^{read.op.name}" in by_name[assign.op.name].input
    with tensorflow_session(graph) as session:
        assert session.run([assign.op.name, *names(read)])[1] == 1


def test_a_graph_that_a_trainer_and_a_cluster_have_used(tmp_path):
    with ow.Ops.create(graph := ow.Graph()) as tf:
        weight = tf.with_device("/shard:1").variable(np.float32(3))
        loss = tf.with_device("/device:CPU:0").math.square(weight)
        ow.optimizers.GradientDescent(0.25).minimize(loss, iteration=ow.training.global_step())
    with ow.training.Trainer(graph, loss=loss, checkpoint_dir=tmp_path) as trainer:
        trainer.train([{}])
    (ready,) = graph.get_collection(ow.Keys.READY_OP)
    with tensorflow_session(graph) as session:
        assert session.run(names(loss)) == [9] and session.run(ready.name).size == 0
        assert session.graph.get_operation_by_name(loss.op.name).device == "/device:CPU:0"


def test_the_page_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tensorflow.md").read_text()
    assert run_blocks(page, tmp_path, Path(sys.executable).parent, kinds=("python",)) == 1
