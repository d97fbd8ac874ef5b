"""Several workers take the step that one process would, on their batches joined."""

from functools import partial

import numpy as np
import pytest
from cluster_models import Recommender, assert_same_state, state_of, trained
from in_process_cluster import InProcessCluster

import opwright as ow
from opwright.runtime.train import optimizers as o

SIZES = [5, 9, 2, 7, 1, 4, 6, 6, 6, 3]  # unequal, and the last step has one batch
OPTIMIZERS = {
    "descent": partial(o.GradientDescent, 0.02),
    "duplicates": partial(o.AdaGrad, 0.1, ignore_duplicate_sparse_indices=True),
    "ftrl": partial(o.Ftrl, 0.1, l1=0.01),
    "adam": partial(o.Adam, 0.01),
    "lazy adam": partial(o.Adam, 0.01, lazy=True),
    "schedule": partial(o.AdaGrad, 0.1, decay=o.ExponentialDecay(0.5, 2)),
    "adafactor": o.Adafactor,
}


def check_matches(make, shards=2, workers=3):
    one, many = make(), make()
    expected, state = trained(one, one.batches(SIZES, joined=workers), epochs=2)
    cluster = InProcessCluster(shards, workers)
    result, ours = trained(many, many.batches(SIZES), epochs=2, cluster=cluster)
    assert_same_state(ours, state, 1e-11)
    assert result.step == expected.step and result.loss == pytest.approx(expected.loss, 1e-11)


@pytest.mark.parametrize("reduce", ["mean", "sum"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimizers(optimizer, reduce):
    check_matches(lambda: Recommender(OPTIMIZERS[optimizer](), reduce=reduce))


@pytest.mark.parametrize("reduce", ["mean", "sum", "none"])
@pytest.mark.parametrize("clip", [None, 0.1])
@pytest.mark.parametrize("regularizer", [None, ow.regularizers.L2(0.1)])
def test_clipping_and_penalties_apply_once(reduce, clip, regularizer):
    check_matches(partial(Recommender, reduce=reduce, clip=clip, regularizer=regularizer))


@pytest.mark.parametrize(("shards", "workers"), [(1, 1), (1, 2), (3, 2), (5, 4)])
def test_any_counts(shards, workers):
    check_matches(Recommender, shards, workers)


@pytest.mark.parametrize("optimizer", ["adam", "schedule", "ftrl"])
@pytest.mark.parametrize("regularizer", [None, ow.regularizers.L2(0.1)])
def test_a_shard_gets_a_request_from_each_worker_and_one_update(optimizer, regularizer):
    model, cluster = Recommender(
        OPTIMIZERS[optimizer](), regularizer=regularizer
    ), InProcessCluster(3, 2)
    counts = []

    def batches():
        for batch in model.batches([4] * 6):
            counts.append(cluster.requests())
            yield batch

    trained(model, batches(), cluster=cluster)
    assert counts[2] == counts[4] == [0, 1, 2] * 3


class Custom(Recommender):
    """`build(tf, table, ids, labels)` gives the loss, and may train as it likes."""

    def __init__(self, build):
        self.graph = ow.Graph()
        with ow.Ops.create(self.graph) as tf:
            ow.set_random_seed(1)
            self.ids = tf.placeholder("int64", [None, 3])
            self.labels = tf.placeholder("float64", [None])
            halves = ow.partitioners.fixed_size_partitioner(2)
            table = ow.get_partitioned_variable(
                "table", shape=[60, 4], dtype="float64", partitioner=halves
            )
            self.loss = build(tf, table, self.ids, self.labels)
            if not self.graph.get_collection(ow.Keys.TRAIN_OP):
                o.AdaGrad(0.1).minimize(self.loss, iteration=ow.training.global_step())


def errors_of(tf, table, ids, labels):
    return tf.math.squared_difference(tf.sum(table.gather(ids), [1, 2]), labels)


def weighted_means(tf, *data):
    errors = errors_of(tf, *data)
    return 0.5 * tf.math.mean(errors, 0) - tf.math.mean(tf.math.tanh(errors), 0) / 3


def bags(tf, table, ids, labels):
    whole = ow.get_variable("whole", shape=[60, 4], dtype="float64")
    flat = tf.reshape(ids, [-1])
    offsets = tf.range(0, tf.size(flat), 3)
    weights = ow.get_variable("weights", shape=[60], dtype="float64").gather(flat)
    pooled = table.embedding_bag(flat, offsets) * tf.nn.embedding_bag(whole, flat, offsets)
    pooled += tf.nn.weighted_embedding_bag(whole, flat, offsets, weights)
    return tf.math.mean(tf.math.squared_difference(tf.sum(pooled, 1), labels), 0)


def statistics(tf, table, ids, labels):
    errors = errors_of(tf, table, ids, labels)
    counts, average, peak = (
        tf.variable(np.zeros(shape), trainable=False) for shape in (60, (), ())
    )
    flat = tf.reshape(ids, [-1])
    updates = [
        counts.assign_scatter_add(flat, tf.ones_like(tf.dtypes.cast(flat, "float64"))),
        average.assign_add(tf.math.sqrt(tf.math.mean(errors, 0))),
        peak.assign_add(tf.max(errors - tf.math.mean(errors, 0), 0)),
    ]
    with tf.with_control_dependencies(updates) as waiting:
        return waiting.math.mean(errors, 0)


def gradient_by_hand(tf, table, ids, labels):
    whole = ow.get_variable("whole", shape=[60, 4], dtype="float64")
    first = tf.gather(ids, 0, 1)
    rows = whole.gather(first)
    loss = tf.math.mean(tf.math.squared_difference(tf.sum(rows, 1), labels), 0)
    slices = ow.IndexedSlices(ow.gradients(loss, rows), first, whole.shape)
    o.AdaGrad(0.1).apply_gradients([(slices, whole)], iteration=ow.training.global_step())
    return loss


def chained_gradients(tf, table, ids, labels):
    rows = table.gather(ids)
    loss = tf.math.mean(tf.math.squared_difference(tf.sum(rows, [1, 2]), labels), 0)
    gradients = ow.gradients(rows, table, output_gradients=ow.gradients(loss, rows))
    pairs = zip(gradients, table, strict=True)
    o.AdaGrad(0.1).apply_gradients(pairs, iteration=ow.training.global_step())
    return loss


def examples_along_other_axes(tf, table, ids, labels):
    fields = tf.stack([table.gather(tf.gather(ids, field, 1)) for field in range(3)])
    errors = tf.math.squared_difference(tf.sum(tf.sum(fields, 0), 1), labels)
    return tf.sum(tf.math.mean(tf.stack([errors, errors * labels]), 1), 0)


def classes(tf, table, ids, labels):
    logits, wanted = tf.sum(table.gather(ids), 1), tf.math.floor_mod(tf.gather(ids, 0, 1), 4)
    return tf.math.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(logits, wanted).loss, 0)


def bags_after_the_update(tf, table, ids, labels):
    loss = tf.math.mean(errors_of(tf, table, ids, labels), 0)
    o.AdaGrad(0.1).minimize(loss, iteration=ow.training.global_step())
    flat = tf.reshape(ids, [-1])
    return tf.math.mean(table.embedding_bag(flat, tf.range(0, tf.size(flat), 3)), [0, 1])


def gradient_of_columns(tf, table, ids, labels):
    columns = tf.linalg.transpose(tf.sum(table.gather(ids), 1), [1, 0])
    loss = tf.math.mean(tf.math.squared_difference(tf.sum(columns, 0), labels), 0)
    seen = tf.variable(np.zeros(4), trainable=False)
    update = seen.assign_add(tf.sum(ow.gradients(loss, columns) * labels, 1))
    o.AdaGrad(0.1).minimize(loss, iteration=ow.training.global_step())
    tf.scope.env.add_to_collection(ow.Keys.TRAIN_OP, update)
    return loss


def loss_from_a_gradient(tf, table, ids, labels):
    rows = tf.sum(table.gather(ids), 1)
    slopes = tf.stop_gradient(ow.gradients(tf.sum(tf.math.tanh(rows), [0, 1]), rows))
    return tf.math.mean(tf.sum(slopes * rows, 1) * labels, 0)


def gradient_penalty(tf, table, ids, labels):
    rows = tf.sum(table.gather(ids), 1) @ tf.variable(np.eye(4) + 0.1)
    slopes = ow.gradients(tf.sum(tf.math.tanh(rows), [0, 1]), rows)
    return tf.math.mean(tf.sum(slopes * slopes, 1) * labels, 0)


def tangent_penalty(tf, table, ids, labels):
    def layer(x):
        return tf.math.tanh(ow.random.dropout(x, 0.3))

    _, tangent = ow.jvp(layer, (errors_of(tf, table, ids, labels),), (labels,))
    return tf.math.mean(tangent * tangent, 0)


def counted_before_the_loss(tf, *data):
    count = tf.variable(np.float64(1), trainable=False)
    before = count.read()
    after = tf.identity(count.assign_add(1))
    return tf.math.mean(errors_of(tf, *data) * before / after, 0)


def kept_examples(tf, table, ids, labels):
    is_kept = tf.dtypes.cast(labels > -1, "int32")
    _, kept = tf.dynamic_partition(errors_of(tf, table, ids, labels), is_kept, 2).outputs
    return tf.sum(kept, 0)


def pairwise_penalties(tf, table, ids, labels):
    w = tf.variable(np.float64(2))
    return 0.5 * (tf.sum(errors_of(tf, table, ids, labels) * w, 0) + w * w) + w * w * w


def update_ops(tf, *data):
    errors = errors_of(tf, *data)
    count, mean, first = (tf.variable(np.float64(0), trainable=False) for _ in range(3))
    for update in (
        count.assign_add(1),
        mean.assign(0.9 * mean + 0.1 * tf.math.mean(errors, 0)),
        first.assign_add(tf.gather(ow.random.dropout(errors, 0.5), tf.size(errors) - 1, 0)),
    ):
        tf.scope.env.add_to_collection(ow.Keys.UPDATE_OPS, update)
    return tf.math.mean(ow.random.dropout(errors, 0.5) * count, 0)


def moving_average(tf, table, ids, labels):
    loss = tf.math.mean(errors_of(tf, table, ids, labels), 0)
    step = o.Adam(0.1).minimize(loss, iteration=ow.training.global_step(), gating=ow.Gating.GRAPH)
    with tf.with_control_dependencies([step]):
        averaged = o.ExponentialMovingAverage(0.9).compute_for_variables()
    tf.scope.env.add_to_collection(ow.Keys.TRAIN_OP, averaged)
    return loss


def squared_norm_of_errors(tf, *data):
    return tf.train.squared_norm(errors_of(tf, *data))


@pytest.mark.parametrize(
    "build",
    [
        weighted_means,
        bags,
        statistics,
        gradient_by_hand,
        chained_gradients,
        examples_along_other_axes,
        classes,
        bags_after_the_update,
        gradient_of_columns,
        loss_from_a_gradient,
        gradient_penalty,
        tangent_penalty,
        counted_before_the_loss,
        kept_examples,
        pairwise_penalties,
        update_ops,
        moving_average,
        squared_norm_of_errors,
    ],
)
def test_other_models(build):
    check_matches(partial(Custom, build))


@pytest.mark.parametrize("shape", [(), None])
def test_a_fed_setting_and_a_fixed_batch_size(shape):
    def state(size, cluster):
        with ow.Ops.create(graph := ow.Graph()) as tf:
            x, rate = tf.placeholder("float64", [size, 2]), tf.placeholder("float64", shape)
            w, peak = tf.variable(np.ones(2)), tf.variable(np.float64(0), trainable=False)
            errors = tf.math.square(tf.sum(x * w, 1))
            loss = tf.sum(tf.math.mean(tf.stack([errors, errors, errors]), 1), 0)
            graph.add_to_collection(ow.Keys.TRAIN_OP, peak.assign_add(tf.max(errors, 0)))
            o.GradientDescent(rate).minimize(loss, iteration=ow.training.global_step())
        rows = np.random.default_rng(0).normal(size=(16, 2)).reshape(-1, size, 2)
        with ow.training.Trainer(graph, loss=loss, cluster=cluster) as trainer:
            trainer.train([{x: each, rate: 0.01} for each in rows])
            return state_of(trainer.session)

    assert_same_state(state(4, InProcessCluster(2, 2)), state(8, None), 1e-12)


def root_mean(tf, *data):
    return tf.math.sqrt(tf.math.mean(errors_of(tf, *data), 0))


def normalised(tf, *data):
    errors = errors_of(tf, *data)
    return tf.math.mean(tf.math.square(errors - tf.math.mean(errors, 0)), 0)


def mean_and_sum(tf, *data):
    errors = errors_of(tf, *data)
    return tf.math.mean(errors, 0) + tf.sum(errors, 0)


def worst(tf, *data):
    return tf.max(errors_of(tf, *data), 0)


def unlike_means(tf, table, ids, labels):
    errors = errors_of(tf, table, ids, labels)
    _, low = tf.dynamic_partition(errors, tf.dtypes.cast(labels < 1, "int32"), 2).outputs
    return tf.math.mean(errors, 0) + tf.math.mean(low, 0)


def distinct_rows(tf, table, ids, labels):
    return tf.sum(tf.math.square(table.gather(tf.unique(tf.reshape(ids, [-1])).y)), [0, 1])


def total_for_each(tf, *data):
    errors = errors_of(tf, *data)
    return tf.sum(errors + tf.sum(errors, 0), 0)


def by_size(tf, *data):
    errors = errors_of(tf, *data)
    return tf.sum(errors / tf.dtypes.cast(tf.size(errors), "float64"), 0)


def by_count(tf, table, ids, labels):
    count = tf.dtypes.cast(tf.math.count_nonzero(labels), "float64")
    return tf.sum(errors_of(tf, table, ids, labels) / count, 0)


def in_batch_pairs(tf, table, ids, labels):
    rows = tf.sum(table.gather(ids), 1)
    return tf.math.mean(tf.linalg.mat_mul(rows, rows, transpose_b=True), [0, 1])


def softmax_of_examples(tf, table, ids, labels):
    return tf.sum(tf.nn.softmax(errors_of(tf, table, ids, labels)) * labels, 0)


def penalty_behind_another(tf, table, ids, labels):
    start = {"shape": [], "dtype": "float64", "regularizer": ow.regularizers.L2(0.1)}
    scale = tf.math.exp(ow.get_variable("log_scale", **start))
    return ow.total_loss(tf.sum(errors_of(tf, table, ids, labels) * scale, 0) + scale)


def scaled_constant(tf, *data):
    return (tf.sum(errors_of(tf, *data), 0) + 1) * tf.variable(np.float64(1))


def hidden_penalty(tf, table, ids, labels):
    scale = tf.math.exp(tf.variable(np.float64(0)))
    return tf.sum(errors_of(tf, table, ids, labels) * scale, 0) + scale


def slopes_of_a_mean(tf, *data):
    errors = errors_of(tf, *data)
    return ow.gradients(tf.math.mean(tf.math.tanh(errors), 0), errors)


def slopes_passed_on(tf, *data):
    slopes, errors = slopes_of_a_mean(tf, *data), errors_of(tf, *data)
    return tf.math.mean(errors * ow.gradients(errors + 1, errors, output_gradients=slopes), 0)


def slopes_that_mix(tf, table, ids, labels):
    errors = errors_of(tf, table, ids, labels)
    return ow.gradients(tf.math.cumulative_sum(errors * errors), errors)


def alternating(tf, *data):
    o.AdaGrad(0.1).minimize(tf.math.mean(errors_of(tf, *data), 0))
    loss = tf.math.mean(errors_of(tf, *data), 0)
    o.AdaGrad(0.1).minimize(loss, iteration=ow.training.global_step())
    return loss


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (root_mean, "'Sqrt', whose Sqrt mixes the examples"),
        (normalised, "'Sub', whose Sub mixes the examples"),
        (worst, "whose Max mixes the examples"),
        (mean_and_sum, "both a mean of 'SquaredDifference' and a sum"),
        (distinct_rows, "whose Sum mixes"),
        (total_for_each, "whose AddV2 mixes"),
        (by_size, "whose Cast mixes"),
        (by_count, "whose CountNonzero mixes"),
        (in_batch_pairs, "whose MatMul mixes"),
        (softmax_of_examples, "mixes the examples"),
        (penalty_behind_another, "penalty on 'Exp' cannot be told apart"),
        (scaled_constant, "penalty on 'Variable' cannot be told apart"),
        (unlike_means, "sizes vary differently"),
        (hidden_penalty, "penalty on '(Variable|Exp)' cannot be told apart"),
        (slopes_of_a_mean, "a gradient that no one batch gives"),
        (slopes_passed_on, "a gradient that no one batch gives"),
        (slopes_that_mix, "whose CumulativeSum mixes"),
        (alternating, "a gradient depends on what 'Minimize/Update.*' writes"),
    ],
)
def test_a_step_that_cannot_match_is_refused_and_changes_nothing(build, reason):
    model = Custom(build)
    with model.trainer(cluster=InProcessCluster(2, 2)) as trainer:
        before = state_of(trainer.session)
        with pytest.raises(ow.FailedPreconditionError, match=reason):
            trainer.train(model.batches(SIZES))
        assert_same_state(state_of(trainer.session), before)
    check_matches(partial(Custom, build), workers=1)


def test_an_imported_graph(tmp_path):
    def imported():
        model = Recommender()
        ow.export_graph(model.graph, tmp_path / "graph.json")
        model.graph = ow.import_graph(tmp_path / "graph.json")
        for name in ("ids", "labels", "loss"):
            setattr(model, name, model.graph.output(getattr(model, name).as_output().name))
        return model

    check_matches(imported, workers=1)
    with pytest.raises(ow.FailedPreconditionError, match="imported"):
        check_matches(imported)


def test_an_empty_batch_counts_for_nothing():
    one, many = Recommender(), Recommender()
    _, expected = trained(one, one.batches([0, 5, 4, 0], joined=2))
    _, state = trained(many, many.batches([0, 5, 4, 0]), cluster=InProcessCluster(2, 2))
    assert_same_state(state, expected, 1e-12)


def test_a_bad_batch_at_one_worker_changes_nothing():
    model = Recommender()
    good, bad = model.batches([4, 4])
    bad[model.ids][2, 1] = 60
    with model.trainer(cluster=InProcessCluster(2, 2)) as trainer:
        before = state_of(trainer.session)
        with pytest.raises(ow.InvalidArgumentError, match=r"is 60.*PartitionedGather"):
            trainer.train([good, bad])
        with pytest.raises(ow.ShapeMismatchError, match="must have shape"):
            trainer.train([good, good | {model.labels: np.zeros((4, 1))}])
        with pytest.raises(ow.InvalidArgumentError, match="must feed the same operands"):
            trainer.train([good, {model.ids: good[model.ids]}])
        assert_same_state(state_of(trainer.session), before)
