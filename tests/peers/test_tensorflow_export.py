"""Exported graphs of built-in ops, run by TensorFlow."""

import sys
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
from opwright.tensorflow.counterparts import COUNTERPARTS

RANDOM = np.random.default_rng(0)
KERNELS = [(f, op) for f in analyse(read_specs(SPECS)) if f.program for op in f.ops]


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
    x, ids = tf.placeholder(np.float64, [None, 5]), tf.placeholder(np.int64, [None])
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
    if op.form.is_sparse and op.name not in COUNTERPARTS:
        call = call.mapped(
            lambda k, v: np.int64([2, 0]) if k == "indices" else v[:2] if v.shape[:1] == (4,) else v
        )
    graph = ow.Graph()
    tf = Accessor.create(graph)
    call = (
        call.with_variables(tf) if op.signature.refs else call.mapped(lambda _, v: tf.constant(v))
    )
    built, results = call.build(tf)
    if op.signature.refs:
        assert_same_in_both(graph, [variable.read() for variable in results.values()], [built])
        return
    ys = [y for y in results.values() if y.dtype.kind == "f"][:1]
    xs = [call.inputs[k] for k in family.gradients if call.inputs[k].dtype.kind == "f"]
    slopes = [g for g in ow.gradients(ys[0] * ys[0], xs) if g is not None] if ys and xs else []
    assert_same_in_both(graph, [*results.values(), *slopes])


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


def test_a_users_op_is_expanded_though_tensorflow_has_one_of_its_name(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "op: Exp\nsummary: S.\nattrs: {T: [float64]}\ninputs: {a: 'T[m]', b: 'T[n]'}\n"
        "outputs: {y: 'T[m, n]', total: 'T[m]'}\nkernel: y, total = a * arange(n), sum(a + b) / m"
    )
    graph = ow.Graph()
    a = ow.Ops.create(graph).constant(np.float64([1, 2]))
    op = ow.load(tmp_path).exp(a, np.float64([3, 4, 5]))
    assert_same_in_both(graph, [op.y, op.total, ow.gradients([op.y, op.total], a)])


def test_an_expanded_sparse_update_refuses_repeated_ids():
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    state = [tf.variable(np.ones(3)) for _ in range(2)]
    step = tf.train.resource_sparse_apply_lion(*state, np.ones(2), [1, 1], 0.1, 0.9, 0.9)
    with (
        tensorflow_session(graph) as session,
        pytest.raises(tensorflow.errors.OpError, match="distinct"),
    ):
        session.run(step.op.name)


def test_the_page_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tensorflow.md").read_text()
    assert run_blocks(page, tmp_path, Path(sys.executable).parent, kinds=("python",)) == 1
