"""A cluster's session gives what a plain one does, and sends little to get it."""

import gc
import io

import numpy as np
import pytest
from cluster_models import Recommender, assert_same_state, trained
from in_process_cluster import InProcessCluster

import opwright as ow
from opwright.runtime.cluster.cutting import Cutting
from opwright.runtime.core.dtypes import as_dtype

ROWS, WIDTH = 3000, 8
PART_BYTES = ROWS // 3 * WIDTH * 4


def partitioned(name="table", parts=3, **options):
    partitioner = ow.partitioners.fixed_size_partitioner(parts)
    options.setdefault("initializer", ow.initializers.RandomNormal(seed=1))
    return ow.get_partitioned_variable(
        name, shape=[ROWS, WIDTH], partitioner=partitioner, **options
    )


def traffic(session):
    return np.array([(each.bytes_received, each.bytes_sent) for each in session.usage()])


def traffic_of(session, *arguments, **keywords):
    """The bytes into and out of each shard, in one run."""
    before = traffic(session)
    session.run(*arguments, **keywords)
    return traffic(session) - before


def test_parts_and_their_slots_are_created_on_their_shards(tf, cluster):
    table = partitioned(initializer=ow.initializers.GlorotUniform())
    ow.optimizers.Adam().minimize(tf.sum(table.gather([1]), [0, 1]))
    session = cluster.session(tf.scope.env)
    session.run()
    for part in range(3):
        own = {f"table/part_{part}{slot}": PART_BYTES for slot in ("", "/Adam/m", "/Adam/v")}
        assert own.items() <= session.usage()[part].variables.items()
    assert sum(len(shard.variables) for shard in session.usage()) == 11
    assert not traffic(session).any()
    assert len({each.tobytes() for each in session.run(list(table))}) == 3


def test_a_step_sends_each_shard_its_distinct_ids_and_then_their_merged_gradients(tf, cluster):
    table, ids = partitioned(), tf.placeholder("int64", [None])
    loss = tf.sum(table.gather(ids) * table.gather(tf.ones_like(ids)), [0, 1])
    step = ow.optimizers.Adam(lazy=False).minimize(loss, iteration=ow.training.global_step())
    session = cluster.session(tf.scope.env)
    session.run()
    cluster.requests()
    sent = traffic_of(session, loss, {ids: [1, 5, 5, 1001, 1001, 1001, 5]}, step)
    assert cluster.requests() == [0, 1, 2, 0, 1, 2]
    row, powers = WIDTH * 4, 8
    assert sent[:, 0].tolist() == [count * (8 + 8 + row) + powers for count in (2, 1, 0)]
    assert sent[:, 1].tolist() == [2 * row + 16, row, 0]


@pytest.mark.parametrize("optimizer", ["Adam", "AMSGrad", "Nadam", "AdaGradDA"])
def test_shared_state_costs_no_further_request(cluster, optimizer):
    model = Recommender(getattr(ow.optimizers, optimizer)())
    session = cluster.session(model.graph)
    session.run()
    cluster.requests()
    session.run(model.loss, model.batches([5])[0], model.step)
    assert cluster.requests() == [0, 1, 2, 0, 1, 2]


def test_a_lookup_fetches_only_rows_wherever_it_is_built(tf, cluster):
    table, whole = partitioned(), ow.get_variable("whole", shape=[ROWS, WIDTH])
    with tf.with_device("/shard:1"):
        pinned = table.gather([1, 2999])
    frozen = tf.gather(tf.stop_gradient(tf.identity(whole)), [5], 0)
    session = cluster.session(tf.scope.env)
    assert traffic_of(session, [pinned, frozen]).max() < 100
    assert np.array_equal(session.run(frozen), session.run(whole)[[5]])


@pytest.mark.parametrize("clip", [False, True])
def test_a_penalty_is_computed_where_the_table_is(tf, cluster, clip):
    table = partitioned(regularizer=ow.regularizers.L1L2())
    loss = ow.total_loss(tf.sum(table.gather([4, 2999]), [0, 1]))
    gradients = ow.gradients(loss, table)
    if clip:
        gradients, _ = ow.optimizers.clip_by_global_norm(gradients, 1)
    step = ow.optimizers.AdaGrad().apply_gradients(zip(gradients, table, strict=True))
    ours, plain = cluster.session(tf.scope.env), ow.Session(tf.scope.env)
    assert traffic_of(ours, loss, targets=step).max() < 200
    plain.run(targets=step)
    assert np.array_equal(ours.run(table), plain.run(table))


def test_checking_and_saving_move_no_table(tf, cluster, tmp_path):
    loss = tf.sum(partitioned(caching_device="/worker").gather([1]), [0, 1])
    ow.optimizers.Ftrl().minimize(loss, iteration=ow.training.global_step())
    settings = {"loss": loss, "cluster": cluster, "checkpoint_dir": tmp_path}
    with ow.training.Trainer(tf.scope.env, **settings) as trainer:
        assert trainer.train([{}]).checkpoint
        assert traffic(trainer.session).max() < 300


@pytest.mark.parametrize("optimizer", ["Ftrl", "Adam", "Adafactor", "YellowFin", "AdaGradDA"])
def test_one_client_gives_the_bits_of_one_process(cluster, optimizer):
    one, many = (Recommender(getattr(ow.optimizers, optimizer)(), parts=4) for _ in range(2))
    _, expected = trained(one, one.batches([5, 1, 8]))
    assert_same_state(trained(many, many.batches([5, 1, 8]), cluster=cluster)[1], expected)


def test_devices_colocation_and_shared_updates_decide_the_shard(tf, cluster):
    def variable(ops, name):
        return ops.variable(np.ones((4, 2), "float32"), name=name)

    pinned, free = variable(tf.with_device("/shard:2"), "pinned"), variable(tf, "free")
    variable(tf.colocate_with([pinned]), "beside")
    w, other, accum = (variable(tf, name) for name in ("w", "other", "accum"))
    step = tf.train.resource_sparse_apply_adagrad(w, accum, 1.0, np.ones((1, 2), "float32"), [3])
    tf.variable(1.0, name="scalar")
    session = cluster.session(tf.scope.env)
    assert session.run(accum, targets=step)[3].tolist() == [2, 2]
    held = [set(shard.variables) for shard in session.usage()]
    assert held == [{"free", "scalar"}, {"w", "accum"}, {"pinned", "beside", "other"}]
    late = tf.train.apply_adagrad(free, other, 1.0, np.ones((4, 2), "float32"))
    with pytest.raises(ow.InvalidArgumentError, match=r"different shards, \{'free': 0, 'other': 2"):
        session.run(targets=late)


def test_a_device_beyond_the_last_shard_starts_nothing(tf, cluster):
    tf.with_device("/shard:3").variable(1.0)
    with pytest.raises(ow.InvalidArgumentError, match="last shard is '/shard:2'"):
        cluster.session(tf.scope.env)
    assert cluster.living() == []


@pytest.mark.parametrize("device", [None, "/worker"])
def test_a_cached_variable_is_sent_only_when_it_has_changed(tf, cluster, device, tmp_path):
    w = ow.get_variable("w", shape=[100, 10], caching_device=device)
    x, saver = tf.placeholder("float32", [None, 100]), ow.Saver()
    y, doubled = (x @ w) * (x @ w.value), w.assign_add(w)
    session, feeds = cluster.session(tf.scope.env), {x: np.eye(100, dtype="float32")}
    first, prefix = session.run(w), saver.save(session, tmp_path / "w")
    assert [traffic_of(session, y, feeds).sum() for _ in range(3)] == [
        4000,
        *[4000 * (not device)] * 2,
    ]
    assert np.array_equal(session.run(y, feeds, doubled), first**2)
    assert np.array_equal(session.run(y, feeds), (2 * first) ** 2)
    saver.restore(session, prefix)
    assert np.array_equal(session.run(y, feeds), first**2)


def test_lookups_in_a_cached_value_need_no_further_request(tf, cluster):
    successors = ow.initializers.Constant(np.arange(1, 11) % 10)
    chain = ow.get_variable(
        "chain", dtype="int64", initializer=successors, caching_device="/worker"
    )
    remote = cached = tf.constant(np.int64([7]))
    for _ in range(4):
        remote, cached = chain.gather(remote), tf.gather(chain.value, cached, 0)
    session = cluster.session(tf.scope.env)
    session.run()
    for fetch, count in ((remote, 4), (cached, 1)):
        cluster.requests()
        assert session.run(fetch).tolist() == [1] and len(cluster.requests()) == count


def test_a_vocabulary_is_sent_once(tf, cluster, tmp_path):
    (tmp_path / "words").write_text("a\nb\nc\n")
    words = tf.placeholder("string", [None])
    ids = ow.training.VocabularyTable(tmp_path / "words").lookup(words)
    session = cluster.session(tf.scope.env)
    assert session.run(ids, {words: ["c", "x"]}).tolist() == [2, -1]
    assert traffic_of(session, ids, {words: ["a"]}).sum() == 0


def test_using_a_whole_table_for_a_lookup_is_refused(tf, cluster):
    table = partitioned()
    session = cluster.session(tf.scope.env)
    with pytest.raises(ow.InvalidArgumentError, match=r"'Gather' would fetch all of 'table'"):
        session.run(tf.gather(table, [1], 0))
    assert np.array_equal(session.run(-table), -session.run(table))


def test_initializers_run_as_in_one_process(tf, cluster):
    start = tf.placeholder("float32", [2])
    w = tf.variable(start)
    session = cluster.session(tf.scope.env, auto_init=False)
    assert not session.run(w.is_initialized)
    with pytest.raises(ow.FailedPreconditionError, match="'Variable' is not initialised"):
        session.run(w * 2)
    session.initialize({start: [1, 2]})
    later = tf.variable(w.assign_add([1, 1]) * 10)
    session.initialize()
    assert (session.run(w).tolist(), session.run(later).tolist()) == ([2, 3], [20, 30])
    session.force_initialize({start: [0, 0]})
    assert session.run(w).tolist() == [1, 1]


def test_results_are_the_callers_own(tf, cluster):
    w = ow.get_variable("w", shape=[2], initializer=ow.initializers.Ones(), caching_device="/w")
    session, fetches = cluster.session(tf.scope.env), [w.value, w.value, w]
    for array in session.run(fetches):
        array += 1
        assert array.tolist() == [2, 2]
    assert np.array(session.run(fetches)).tolist() == [[1, 1]] * 3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32", "bool"])
def test_other_dtypes_and_ids_of_both_widths(tf, cluster, dtype):
    values = np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH) % 7
    table = partitioned(
        dtype=dtype, initializer=ow.initializers.Constant(values.astype(as_dtype(dtype)))
    )
    lookups = [table.gather(ids) for ids in (np.int32([[9], [2000]]), np.int64(1500), np.int32([]))]
    ours, plain = cluster.session(tf.scope.env), ow.Session(tf.scope.env)
    for actual, expected in zip(ours.run(lookups), plain.run(lookups), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()


def test_a_users_ops_and_their_gradients_run_on_the_shards(tf, cluster, tmp_path, monkeypatch):
    (tmp_path / "cluster_host.py").write_text("def halve(w, use_locking):\n    w /= 2\n")
    (tmp_path / "mine.yaml").write_text(
        "- {op: Cube, summary: Cube., attrs: {T: float}, inputs: {x: T}, outputs: {y: T},"
        " kernel: y = x * x * x}\n"
        "- {op: Halve, summary: Halve., attrs: {T: float}, inputs: {w: ref T},"
        " python: 'cluster_host:halve'}\n"
    )
    mine = ow.load(tmp_path / "mine.yaml")
    (tmp_path / "mine.yaml").unlink()
    (tmp_path / "cluster_host.py").unlink()
    w = tf.variable(np.float32([2, 4]))
    step = ow.optimizers.GradientDescent(0.25).minimize(mine.cube(w))
    assert cluster.session(tf.scope.env).run(w, targets=[step, mine.halve(w)]).tolist() == [
        -0.5,
        -4,
    ]

    def from_another_build(*arguments, cut=Cutting._subgraph):
        subgraph = cut(*arguments)
        return subgraph._replace(packs=dict.fromkeys(subgraph.packs, "0" * 16))

    monkeypatch.setattr(Cutting, "_subgraph", from_another_build)
    with pytest.raises(ow.FailedPreconditionError, match="here are not those of the program"):
        cluster.session(tf.scope.env).run(targets=[step])


def test_explain_lists_the_requests(tf, cluster):
    session = cluster.session(tf.scope.env)
    rows = partitioned().gather([1])
    session.explain(rows, file=(text := io.StringIO()))
    assert "request 1 to shard 2: GatherV2\n  takes int32[?]" in text.getvalue()
    with pytest.raises(ow.FailedPreconditionError, match="cannot be profiled"):
        session.profile(rows)


def test_processes_end_with_their_session_or_cluster(tf, cluster):
    w = tf.variable(1.0)
    closed, kept = (cluster.session(tf.scope.env) for _ in range(2))
    assert [each.run(w) for each in (closed, kept)] == [1, 1]
    closed.close()
    assert len(cluster.living()) == 3
    cluster.close()
    assert cluster.living() == []
    with pytest.raises(ow.FailedPreconditionError, match="Cluster is closed"):
        kept.run(w)
    with pytest.raises(ow.FailedPreconditionError, match="Cluster is closed"):
        cluster.session(tf.scope.env)


def test_shards_forget_the_plans_that_the_session_has(tf, cluster):
    w = tf.variable(np.ones(2))
    session = cluster.session(tf.scope.env)
    for number in range(200):
        assert session.run(w * number)[0] == number
    gc.collect()
    session.run(-w)
    calls = [method for _, method, _ in cluster.calls]
    assert calls.count("install") - calls.count("forget") <= 2 * 64


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        ((0,), {}, "shards must be an integer of at least 1, but is 0"),
        ((1, 1.5), {}, "workers must be"),
        ((1,), {"max_restarts": -1}, "max_restarts must be"),
        ((1,), {"synchronous": False}, "asynchronous training needs workers"),
    ],
)
def test_bad_settings(counts, settings, message):
    with pytest.raises(ow.InvalidArgumentError, match=message):
        InProcessCluster(*counts, **settings)


def test_an_eager_model_is_refused(cluster):
    with pytest.raises(ow.InvalidArgumentError, match="takes a Graph and a Cluster"):
        ow.training.Trainer(lambda batch: 0.0, cluster=cluster)
