"""A pack's lookups get sparse gradients, and need only the rows of a table, wherever that is."""

import io
from pathlib import Path

import numpy as np
import pytest
from cluster_models import Recommender, assert_same_state
from cluster_models import trained as trained_on
from in_process_cluster import InProcessCluster
from orders import check_order

import opwright as ow
from opwright.cli import main
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs

SPECS = Path(__file__).with_name("lookups.yaml")
ROWS, WIDTH = 3000, 32
RANDOM = np.random.default_rng(0)
TABLE, COLUMN = RANDOM.normal(size=(ROWS, WIDTH)), RANDOM.normal(size=ROWS)
WEIGHTS = RANDOM.normal(size=(2, 3))
# The inputs, and for each table the rows that count.
CASES = {
    "plain": ([TABLE, [[7, 2999], [7, 1]]], [{1, 7, 2999}]),
    "padded": ([TABLE, np.int32([-1, 1500, -9, 4])], [{4, 1500}]),
    "weighted": ([TABLE, [[5, 0, 2000], [0, 5, 9]], WEIGHTS], [{5, 9, 2000}]),
    "ragged": ([TABLE, [-5, 8, 1200, 8, 10**9], [1, 3, 3, 4]], [{8, 1200}]),
    "pairs": ([TABLE, COLUMN, [100, 4], [4, 2500]], [{4, 100, 2500}, {104, 2624}]),
    "recurrent": ([TABLE, [[3, -1, 2100], [-1, -1, 3]]], [{3, 2100}]),
    "centred": ([TABLE, COLUMN, [6, 2222]], [None, {6, 2222}]),
}


@pytest.fixture(scope="module")
def pack():
    return ow.load(SPECS)


def loss_of(tf, pack, name, inputs):
    outputs = getattr(pack, name)(*inputs).op.outputs
    return sum(tf.sum(tf.math.sin(tf.reshape(y, [-1])), 0) for y in outputs)


def with_variables(make, name):
    inputs = [make(x) if x is TABLE or x is COLUMN or x is WEIGHTS else x for x in CASES[name][0]]
    return inputs, [x for x in inputs if isinstance(x, ow.Operand)]


def in_parts(array):
    return ow.get_partitioned_variable(
        f"rank_{array.ndim}_of_{len(array)}",
        shape=array.shape,
        dtype=array.dtype,
        initializer=ow.initializers.Constant(array),
        partitioner=ow.partitioners.fixed_size_partitioner(3 if len(array) == ROWS else 1),
    )


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_has_just_the_rows_that_count(pack, name):
    tf = ow.Ops.create()
    inputs, xs = with_variables(tf.variable, name)
    with tf.scope.env.record():
        loss = loss_of(tf, pack, name, inputs)
    for x, gradient, rows in zip(xs, ow.gradients(loss, xs), [*CASES[name][1], None], strict=False):
        assert isinstance(gradient, ow.IndexedSlices) == (rows is not None)
        if rows is not None:
            assert set(gradient.indices.numpy().tolist()) == rows
            gradient = gradient.to_dense()
        way = RANDOM.normal(size=x.shape)
        moved = [[x + step * way if x is y else y for y in inputs] for step in (1e-6, -1e-6)]
        above, below = (float(loss_of(tf, pack, name, each)) for each in moved)
        assert np.sum(gradient.numpy() * way) == pytest.approx((above - below) / 2e-6, 1e-5)


def test_the_second_order_is_right(pack):
    def bags(table, weights):
        return pack.weighted(table, [[1, 0, 2], [0, 1, 3]], weights)

    check_order(bags, [TABLE[:4, :2], WEIGHTS], 2)


def trained(pack, name, make, new_session):
    with ow.Ops.create(ow.Graph()) as tf:
        inputs, xs = with_variables(make or tf.variable, name)
        loss = loss_of(tf, pack, name, inputs)
        step = ow.optimizers.AdaGrad(0.5).minimize(loss)
    session = new_session(tf.scope.env)
    session.run()
    losses = [session.run(loss, targets=step) for _ in range(2)]
    return session, step, losses, xs


@pytest.mark.parametrize("make", [None, in_parts])
@pytest.mark.parametrize("name", [name for name in CASES if name != "centred"])
def test_shards_send_only_rows_and_train_as_one_process_does(pack, name, make):
    alone, _, expected, originals = trained(pack, name, None, ow.Session)
    with InProcessCluster(3) as cluster:
        session, _, losses, xs = trained(pack, name, make, cluster.session)
        assert sum(x.bytes_sent + x.bytes_received for x in session.usage()) < COLUMN.nbytes / 2
        np.testing.assert_allclose(losses, expected, rtol=1e-12)
        for found, wanted in zip(session.run(xs), alone.run(originals), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-12)


@pytest.mark.parametrize("make", [None, in_parts])
@pytest.mark.parametrize("ids", [[-1, 7, -1], [-1, -1], []])
def test_padding_touches_no_row(pack, make, ids):
    with ow.Ops.create(ow.Graph()) as tf:
        table = (make or tf.variable)(TABLE)
        gradient = ow.gradients(pack.padded(table, np.int32(ids)), table)
    found = ow.Session(tf.scope.env).run(gradient if make else [gradient])
    assert [k for part in found for k in part.indices] == [k for k in ids if k >= 0]


def test_a_lookup_that_leaves_nothing_out_filters_nothing(pack):
    table = ow.Ops.create(graph := ow.Graph()).placeholder("float64", TABLE.shape)
    ow.gradients(pack.plain(table, [1, 2]), table)
    assert "DynamicPartition" not in {node.type for node in graph.operations}


@pytest.mark.parametrize("is_in_parts", [False, True])
def test_several_workers_take_the_step_of_one_process(pack, is_in_parts):
    def bags(table, ids):
        return pack.weighted(table if is_in_parts else next(iter(table)), ids, pad=7)

    def batches(model, joined):
        """In the second step one worker has only padding, and no example has row 0."""
        found = model.batches([5, 9, 2, 7], joined)
        found[0][model.ids][0] = 0
        for batch in found[2 // joined :]:
            batch[model.ids][batch[model.ids] == 0] = 1
        found[2 // joined][model.ids][:2] = 7
        return found

    one, many = (
        Recommender(ow.optimizers.Momentum(0.1, 0.9), parts=3 if is_in_parts else 1, bags=bags)
        for _ in range(2)
    )
    _, expected = trained_on(one, batches(one, 2))
    _, state = trained_on(many, batches(many, 1), cluster=InProcessCluster(2, 2))
    assert_same_state(state, expected, 1e-11)


@pytest.mark.parametrize("make", [None, in_parts])
def test_an_exported_step_and_a_traced_one_train_alike(pack, make, tmp_path):
    session, step, losses, _ = trained(pack, "weighted", make, ow.Session)
    ow.export_graph(session.graph, tmp_path / "graph")
    copy = ow.import_graph(tmp_path / "graph", packs=[pack])
    again, name = (
        ow.Session(copy),
        next(x for x in session.graph.operations if x.type == "Sum").name,
    )
    again.run(targets=copy.operation(step.op.name))
    assert again.run(copy.operation(name).output(0)) == losses[1]

    with ow.Ops.create(ow.EagerSession()) as tf:
        inputs, xs = with_variables(make or tf.variable, "weighted")
        optimizer = ow.optimizers.AdaGrad(0.5)

        @ow.function
        def traced_step():
            with tf.scope.env.record():
                loss = loss_of(tf, pack, "weighted", inputs)
            optimizer.minimize(loss, variables=xs)
            return loss

        assert [float(traced_step()) for _ in losses] == losses


def test_forward_mode_passes_through_a_lookup(pack):
    ids = CASES["padded"][0][1]
    _, tangent = ow.jvp(lambda table: pack.padded(table, ids), [TABLE], [TABLE + 1])
    np.testing.assert_array_equal(tangent.numpy(), pack.padded(TABLE + 1, ids).numpy())


@pytest.mark.parametrize("make", [None, in_parts])
def test_a_step_runs_in_c_and_holds_nothing_like_the_table(pack, make):
    session, step, *_ = trained(pack, "ragged", make, ow.Session)
    session.explain(targets=step, file=(text := io.StringIO()))
    assert "0 in Python" in text.getvalue()
    results = [line for line in text.getvalue().splitlines() if "Apply" not in line]
    assert not any(f"[{rows}, " in line for line in results for rows in (ROWS, ROWS // 3))


def test_a_large_16_bit_table_is_not_converted(pack):
    table = ow.Ops.create().variable(TABLE.astype(np.float16))
    with table.env.record():
        y = pack.padded(table, [5, -1, 2999])
    assert isinstance(y, pack.Padded) and y.op.inputs[0].shape == (3, WIDTH)
    np.testing.assert_array_equal(y.numpy(), table.numpy()[[5, 0, 2999]] * [[1], [0], [1]])
    assert set(ow.gradients(y, table).indices.numpy().tolist()) == {5, 2999}


@pytest.mark.parametrize("make", [None, in_parts])
def test_errors_are_those_of_the_op(pack, make):
    with InProcessCluster(3) as cluster, ow.Ops.create(ow.Graph()) as tf:
        table, ids = (make or tf.variable)(TABLE), tf.placeholder("int64", [None, None])
        y = pack.weighted(table, ids)
        slices, refused = ow.gradients(y, table), pack.weighted(table, ids, pad=ROWS)
        for session in (ow.Session(tf.scope.env), cluster.session(tf.scope.env)):
            session.run()
            for fetch in (y, slices):
                with pytest.raises(
                    ow.InvalidArgumentError, match=r"position 3000 .* 'rows', of size"
                ):
                    session.run(fetch, {ids: [[1, ROWS]]})
            with pytest.raises(ow.InvalidArgumentError, match="pad < rows"):
                session.run(refused, {ids: [[1, 2]]})


def test_a_table_that_was_updated_since_is_needed_only_if_the_gradient_reads_it(pack):
    tf = ow.Ops.create()
    table, weights = tf.variable(TABLE), tf.variable(WEIGHTS)
    with tf.scope.env.record():
        y = pack.weighted(table, CASES["weighted"][0][1], weights)
    table.assign(TABLE + 1)
    assert ow.gradients(y, table).values.numpy()[0, 0] == WEIGHTS[0, 0]
    with pytest.raises(ow.FailedPreconditionError, match="was updated"):
        ow.gradients(y, weights)


@pytest.mark.parametrize("shape", [[None, WIDTH], ["rows", None]])
def test_a_table_of_unknown_size_has_a_sparse_gradient(pack, shape):
    table = ow.Ops.create(graph := ow.Graph()).placeholder("float64", shape)
    gradient, session = ow.gradients(pack.padded(table, [3, -1]), table), ow.Session(graph)
    found = session.run(gradient, {table: TABLE})
    assert (found.indices.tolist(), found.values.sum(), found.shape) == ([3], WIDTH, TABLE.shape)
    with pytest.raises(ow.InvalidArgumentError, match="3"):
        session.run(gradient, {table: TABLE[:3]})


@pytest.mark.parametrize("shape, fed", [(None, TABLE), ([0, WIDTH], TABLE[:0])])
def test_an_empty_table_and_one_of_unknown_rank_stay_dense(pack, shape, fed):
    table = ow.Ops.create(graph := ow.Graph()).placeholder("float64", shape)
    gradient = ow.gradients(pack.padded(table, [-1, -1]), table)
    np.testing.assert_array_equal(ow.Session(graph).run(gradient, {table: fed}), 0 * fed)


@pytest.mark.parametrize(
    "code, more",
    [
        ("sum(table[{rows: ids, d: ids}], k) + arange(d)", ""),  # elements
        ("table[{rows: 0}]", ""),  # the data chooses nothing
        ("sum(table[{rows: ids}], k) + sum(table, rows)", ""),
        ("sum(table[{rows: ids + ids[{k: arange(j)}]}], k, j)", "dims: {j: k}"),  # too many
        ("sum(table[{rows: ids}], k)", "gradient: {table: 'grad_y + 0 * table'}"),
        ("sum(table[{rows: ids}], k)", "\n- {op: BagIds, summary: A name that is taken.}"),
    ],
)
def test_other_subscripts_are_no_lookups(tmp_path, code, more):
    (file := tmp_path / "bag.yaml").write_text(
        "- op: Bag\n  summary: A bag.\n  attrs: {T: float}\n  outputs: {y: 'T[d]'}\n"
        f"  inputs: {{table: 'T[rows, d]', ids: 'int64[k]'}}\n  kernel: 'y = {code}'\n  {more}\n"
    )
    assert not analyse(read_specs(file))[0].tables


def test_explain_says_which_gradients_are_sparse(capsys):
    main(["explain", "Centred", str(SPECS)])
    text = capsys.readouterr().out
    assert "# table: derived from the formula\n" in text
    assert "# scale: derived from the formula, and sparse" in text


def test_a_traced_gradient_stays_sparse_as_the_table_grows(pack):
    @ow.function
    def gradient(table, ids):
        with ow.EagerSession.default().record():
            rows = pack.plain(table, ids)
        return ow.gradients(rows, table)

    for count in range(2, 8):
        assert isinstance(gradient(TABLE[:count], np.array([[1]])), ow.IndexedSlices)
