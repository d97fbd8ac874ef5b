"""Which ops synchronous workers may use on their examples, and what a batch's feeds may be."""

from pathlib import Path

import numpy as np
import pytest
from cluster_models import assert_same_state, state_of
from in_process_cluster import InProcessCluster

import opwright as ow

SIZES = [3, 1, 4, 2, 5]
SPECS = """
- op: Bend
  summary: Element by element.
  attrs: {T: [float64]}
  inputs: {x: T, by: T}
  outputs: {y: T}
  kernel: y = tanh(x) * by
- op: Centre
  summary: Along each row.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[..., n]"}
  kernel: y = x - mean(x)
- op: PerRow
  summary: Divide by the number of rows.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]", scale: "T[m]"}
  outputs: {y: "T[m, n]"}
  kernel: y = x * scale / m
- op: PerColumn
  summary: Divide by the number of columns.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]", scale: "T[m]"}
  outputs: {y: "T[m, n]"}
  kernel: y = x * scale / n
- op: Through
  summary: A straight-through estimator.
  attrs: {T: [float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = floor(x)
  gradient: {x: {surrogate: "-grad_y / 2 + tanh(x) * grad_y if abs(x) <= 1 else 0"}}
- op: Clipped
  summary: Clip the gradient.
  attrs: {T: [float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = x
  gradient: {x: {surrogate: "min(grad_y, 0.1)"}}
- op: Gated
  summary: Pass only positive gradients.
  attrs: {T: [float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = x
  gradient: {x: {surrogate: grad_y if grad_y > 0.1 else 0}}
- op: Shared
  summary: Share the gradient among the rows.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]"}
  outputs: {y: "T[m, n]"}
  kernel: y = x
  gradient: {x: {surrogate: grad_y / m}}
- op: Weighed
  summary: Weigh the gradient by the mean row.
  attrs: {T: [float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = x
  gradient: {x: {surrogate: "grad_y * Mean(x, 0)"}}
- op: Flip
  summary: Reverse the first axis.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[..., n]"}
  python: numpy:flipud
  gradient: {x: Flip(grad_y)}
- op: Backwards
  summary: Reverse all the elements.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[..., n]"}
  c: for (int64_t i = 0; i < x_size; i++) y[i] = x[x_size - 1 - i];
  gradient: {x: Backwards(grad_y)}
- op: Mirror
  summary: Reverse each row.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]"}
  outputs: {y: {type: T, shape: "mixing_host:same"}}
  facts: {apart: m}
  python: numpy:fliplr
  gradient: {x: Mirror(grad_y)}
- op: MeanError
  summary: A loss that averages, and has its own penalty.
  attrs: {T: [float64]}
  inputs: {x: "T[...]", wanted: "T[...]", w: "T[n]"}
  outputs: {y: "T[]"}
  kernel: y = mean((x - wanted) ** 2, ...) + 0.1 * sum(w * w, n)
- op: SumError
  summary: A loss that adds up.
  attrs: {T: [float64]}
  inputs: {x: "T[m]", wanted: "T[m]"}
  outputs: {y: "T[]"}
  kernel: y = sum(abs(x - wanted), m) / 2
- op: RootError
  summary: A loss that is no total.
  attrs: {T: [float64]}
  inputs: {x: "T[m]"}
  outputs: {y: "T[]"}
  kernel: y = sqrt(mean(x * x, m))
- op: Blend
  summary: Scale one loss, and add another.
  attrs: {T: [float64]}
  inputs: {x: T, by: T, other: T}
  outputs: {y: T}
  kernel: y = x * by + other + 1
- op: Average
  summary: A mean that says so.
  attrs: {T: [float64]}
  inputs: {x: "T[m]"}
  outputs: {y: "T[]"}
  facts: {averages: m}
  python: numpy:mean
  gradient: {x: "SpreadLike(grad_y, x, 0, divide=True)"}
"""


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pack") / "ops.yaml").write_text(SPECS)
    path.with_name("mixing_host.py").write_text("def same(x):\n    return x.shape\n")
    return ow.load(path)


def rows(tf, x):
    return tf.gather(tf.shape(x), 0, 0)


def turned(tf, x):
    return tf.linalg.transpose(x, [1, 0])


def signs(tf, x):
    return tf.dtypes.cast(tf.sum(x, 1) > 0, "int32")


def by_distinct(tf, x):
    found = tf.unique(signs(tf, x))
    return x * tf.expand_dims(tf.gather(tf.dtypes.cast(found.y, "float64") + 1, found.idx, 0), 1)


def as_floats(tf, x):
    return tf.expand_dims(tf.dtypes.cast(x, "float64"), -1)


def through_sequences(tf, x):
    x, w = tf.reshape(x, [-1, 2, 2]), tf.variable(np.float64([[0.5, -0.2], [0.1, 0.3]]))
    x = tf.nn.attention(tf.nn.rope(x, ROW[:, :2].T, ROW[:, 2:].T), x, x, causal=True)
    x = tf.nn.causal_conv(x, w, silu=True)
    return tf.reshape(tf.nn.selective_scan(x, tf.math.sigmoid(x), w, x, x).y, [-1, 4])


def through_images(tf, x):
    x, w = tf.reshape(x, [-1, 2, 2, 1]), tf.variable(ROW.reshape(2, 2, 1, 1) / 4)
    x = tf.nn.max_pool2d(tf.nn.convolution2d(x, w, padding=1), 2, stride=1)
    x = tf.reshape(tf.nn.avg_pool2d(x, 3, stride=1, padding=1), [-1, 4])
    return tf.nn.batch_norm_inference(x, ROW[0], ROW[0], tf.variable(ROW[0]), ROW[0])


ROW = np.float64([[1, 2, 3, 4]])
# Each maps a row of four for each example to another.
APART = {
    "reshaped by its own size": lambda tf, m, x: tf.reshape(
        tf.nn.softmax(tf.reshape(x, tf.stack([rows(tf, x) * 2, 2]))), tf.shape(x)
    ),
    "as wide as only a run tells": lambda tf, m, x: tf.reshape(
        tf.reshape(x, tf.stack([rows(tf, x), tf.variable(np.int32(2)), -1])), tf.shape(x)
    ),
    "sliced by its own size": lambda tf, m, x: tf.pad(
        tf.slice(x, [0, 1], tf.stack([rows(tf, x), 3])), [[0, 0], [0, 1]]
    ),
    "a row for each": lambda tf, m, x: tf.tile(ROW, tf.stack([rows(tf, x), 1])) * x
    + tf.broadcast_to(ROW, tf.shape(x)),
    "by its width": lambda tf, m, x: x / tf.dtypes.cast(tf.gather(tf.shape(x), 1, 0), "float64"),
    "columns swapped": lambda tf, m, x: tf.concat(list(tf.split(1, x, 2).output)[::-1], -1),
    "columns picked": lambda tf, m, x: turned(tf, tf.gather(turned(tf, x), [3, 3, 0, 1], 0)),
    "squeezed": lambda tf, m, x: x * tf.sum(tf.squeeze(tf.expand_dims(x, 2)), 1, keep_dims=True),
    "one hot": lambda tf, m, x: x * tf.one_hot(tf.math.arg_max(x, 1), 4, np.float64(2), 1),
    "outer products": lambda tf, m, x: tf.sum(tf.expand_dims(x, 2) @ tf.expand_dims(x, 1), 1),
    "by way of distinct values": lambda tf, m, x: by_distinct(tf, x),
    "dropout": lambda tf, m, x: ow.random.dropout(ow.random.dropout(x, 0.3) + x, 0.5),
    "dropout of columns": lambda tf, m, x: turned(tf, ow.random.dropout(turned(tf, x), 0.3)),
    "dropout of one mask": lambda tf, m, x: x * ow.random.dropout(ROW, 0.5),
    "dropout of a fixed seed": lambda tf, m, x: tf.reshape(
        tf.nn.dropout(tf.reshape(x, [-1]), 0.5, [1, 2]), [-1, 4]
    ),
    "noise": lambda tf, m, x: x * ow.random.truncated_normal(tf.shape(x), dtype="float64"),
    "ordered": lambda tf, m, x: tf.math.cumulative_sum(tf.math.sort(x).values)
    * tf.nn.top_k(x, 1).values,
    "sequence layers": lambda tf, m, x: through_sequences(tf, x),
    "image layers": lambda tf, m, x: through_images(tf, x),
    "a loss": lambda tf, m, x: x * tf.expand_dims(tf.nn.cross_entropy(x, signs(tf, x)), 1),
    "a user's kernels": lambda tf, m, x: m.per_column(m.centre(m.bend(x, ROW)), tf.sum(x, 1)),
    "a user's python that says so": lambda tf, m, x: m.mirror(x),
    "a linear surrogate": lambda tf, m, x: m.through(x),
    "a surrogate by the width": lambda tf, m, x: turned(tf, m.shared(turned(tf, x))),
    "a surrogate that is not used": lambda tf, m, x: x * m.clipped(tf.constant(ROW)),
    "a user's python on a constant": lambda tf, m, x: x * m.flip(tf.constant(ROW)),
}
MIXING = {
    "GatherV2": lambda tf, m, x: x - tf.gather(x, 0, 0),
    "GatherV2 by example": lambda tf, m, x: tf.gather(x, signs(tf, x), 0),
    "GatherV2 of first values": lambda tf, m, x: x
    * tf.dtypes.cast(tf.gather(tf.unique(signs(tf, x)).y, 0, 0), "float64"),
    "Slice": lambda tf, m, x: x - tf.slice(x, [0, 0], [1, 4]),
    "Slice of positions": lambda tf, m, x: x * tf.slice(np.eye(20, 4), [0, 0], tf.shape(x)),
    "Pad": lambda tf, m, x: tf.slice(tf.pad(x, [[1, 0], [0, 0]]), [0, 0], tf.shape(x)),
    "ConcatV2": lambda tf, m, x: tf.reshape(tf.concat([x, x], 0), [-1, 2, 4]),
    "Tile": lambda tf, m, x: tf.sum(tf.reshape(tf.tile(x, [2, 1]), [-1, 2, 4]), 1),
    "Reshape": lambda tf, m, x: turned(tf, tf.reshape(x, [4, -1])),
    "Reshape of columns": lambda tf, m, x: tf.reshape(turned(tf, x), [-1, 4]),
    "Reshape to pairs": lambda tf, m, x: tf.reshape(tf.nn.softmax(tf.reshape(x, [-1, 8])), [-1, 4]),
    "Mul of each pair": lambda tf, m, x: tf.sum(tf.expand_dims(x, 0) * tf.expand_dims(x, 1), 1),
    "UnsortedSegmentSum": lambda tf, m, x: tf.gather(
        tf.math.unsorted_segment_sum(x, signs(tf, x), 2), signs(tf, x), 0
    ),
    "Cast of places": lambda tf, m, x: x * as_floats(tf, tf.unique(signs(tf, x)).idx),
    "Cast of positions": lambda tf, m, x: x * as_floats(tf, tf.range(0, rows(tf, x), 1)),
    "Mul by the size": lambda tf, m, x: x * as_floats(tf, signs(tf, x) * rows(tf, x)),
    "Fill": lambda tf, m, x: x * as_floats(tf, tf.fill([1], rows(tf, x))),
    "BatchNorm": lambda tf, m, x: tf.nn.batch_norm(x, ROW[0], ROW[0]).y,
    "CausalConv": lambda tf, m, x: tf.nn.causal_conv(x, np.ones((2, 4))),
    "Attention": lambda tf, m, x: tf.nn.attention(x, x, x),
    "Sort": lambda tf, m, x: turned(tf, tf.math.sort(turned(tf, x)).values),
    "Centre": lambda tf, m, x: turned(tf, m.centre(turned(tf, x))),
    "PerRow": lambda tf, m, x: m.per_row(x, tf.sum(x, 1)),
    "Mirror": lambda tf, m, x: turned(tf, m.mirror(turned(tf, x))),
    "MatMul by itself": lambda tf, m, x: x @ x,
    "Slice as wide as the batch": lambda tf, m, x: x
    + turned(tf, tf.slice(x, [0, 0], tf.stack([1, rows(tf, x)]))),
    "Fill of one more": lambda tf, m, x: x
    * tf.sum(tf.fill(tf.stack([rows(tf, x) + 1]), np.float64(1)), 0),
    "Dropout seeded by the size": lambda tf, m, x: tf.nn.dropout(x, 0.5, tf.shape(x)),
    "Shared": lambda tf, m, x: m.shared(x),
    "Weighed": lambda tf, m, x: m.weighed(x),
    "Flip": lambda tf, m, x: m.flip(x),
    "Backwards": lambda tf, m, x: m.backwards(x),
}


def mean_error(tf, x, labels, w):
    return tf.math.mean(tf.math.square(x - labels), 0)


def trained(layer, cluster, shapes=([None, 4], [None]), loss_of=mean_error):
    """Workers get `SIZES`, and one process gets each three of them joined."""
    with ow.Ops.create(graph := ow.Graph()) as tf:
        ow.set_random_seed(1)
        x, labels = (tf.placeholder("float64", shape) for shape in shapes)
        hidden = layer(tf, x * (w := tf.variable(ROW[0] / 4)))
        loss = loss_of(tf, tf.sum(hidden * ROW, -1), labels, w)
        ow.optimizers.AdaGrad(0.1).minimize(loss, iteration=ow.training.global_step())
    cuts = np.cumsum(SIZES[:-1] if cluster else [sum(SIZES[:3])])
    data = np.split(np.random.default_rng(0).normal(size=(sum(SIZES), 5)), cuts)
    with ow.training.Trainer(graph, loss=loss, cluster=cluster) as trainer:
        result = trainer.train([{x: each[:, :4], labels: each[:, 4]} for each in data], epochs=2)
        return state_of(trainer.session) | {"loss": result.loss}


@pytest.mark.parametrize("name", APART)
def test_ops_that_keep_examples_apart_give_the_result_of_one_process(name, mine):
    one, many = (
        trained(lambda tf, x: APART[name](tf, mine, x), cluster)
        for cluster in (None, InProcessCluster(1, 3))
    )
    assert_same_state(many, one, 1e-12)


@pytest.mark.parametrize("name", MIXING)
def test_any_other_op_is_named(name, mine):
    op = name.split()[0]
    with pytest.raises(ow.FailedPreconditionError, match=rf"whose {op} mixes|'{op}.*' would"):
        trained(lambda tf, x: MIXING[name](tf, mine, x), InProcessCluster(1, 3))


LOSSES = {
    "a mean": lambda m, x, labels, w: m.mean_error(x, labels, w),
    "a sum": lambda m, x, labels, w: m.sum_error(x, labels),
    "blended sums": lambda m, x, labels, w: m.blend(m.sum_error(x, labels), 2, m.sum_error(x, -x)),
    "a trained scale": lambda m, x, labels, w: m.blend(m.average(x * labels), w, w * w),
}


def trained_on(loss, mine, cluster):
    def loss_of(tf, *data):
        return tf.sum(tf.reshape(loss(mine, *data), [-1]), 0)

    return trained(lambda tf, x: x, cluster, loss_of=loss_of)


@pytest.mark.parametrize("name", LOSSES)
def test_a_users_loss_gives_the_result_of_one_process(name, mine):
    one, many = (trained_on(LOSSES[name], mine, each) for each in (None, InProcessCluster(1, 3)))
    assert_same_state(many, one, 1e-12)


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (lambda m, x, y, w: m.root_error(x), "whose RootError mixes"),
        (lambda m, x, y, w: m.blend(m.average(x), m.average(x), 0), "whose Blend mixes"),
        (lambda m, x, y, w: m.blend(m.sum_error(x, y), w, 0), "penalty on 'Variable'"),
        (lambda m, x, y, w: m.blend(m.sum_error(x, y), 1, m.average(x)), "both a mean"),
        (lambda m, x, y, w: m.through(m.average(x)), "whose Through mixes"),
    ],
)
def test_a_users_loss_that_cannot_be_split_is_refused(loss, reason, mine):
    with pytest.raises(ow.FailedPreconditionError, match=reason):
        trained_on(loss, mine, InProcessCluster(1, 3))


def weights_after(cluster, shapes, batches, hidden):
    with ow.Ops.create(graph := ow.Graph()) as tf:
        ow.set_random_seed(1)
        feeds = [tf.placeholder("float64", shape) for shape in shapes]
        w = tf.variable(np.float64(1))
        loss = tf.math.mean(tf.reshape(tf.math.tanh(hidden(tf, *feeds) * w), [-1]), 0)
        ow.optimizers.GradientDescent(1).minimize(loss, iteration=ow.training.global_step())
    with ow.training.Trainer(graph, loss=loss, cluster=cluster) as trainer:
        trainer.train([dict(zip(feeds, batch, strict=True)) for batch in batches])
        return trainer.session.run(w)


SQUARE = np.random.default_rng(0).normal(size=(4, 4))


@pytest.mark.parametrize("shapes", [([4, 4], [4, 4]), ([None, None], [None, 4])])
def test_an_axis_as_long_as_the_batch_is_not_taken_for_it(shapes):
    with pytest.raises(ow.FailedPreconditionError, match="whose MatMul mixes"):
        weights_after(InProcessCluster(1, 2), shapes, [[SQUARE] * 2] * 2, lambda tf, a, x: a @ x)


def test_a_feed_has_its_examples_where_it_has_the_batchs_name():
    def weight(cluster, *cuts):
        batches = [(SQUARE[:, cut], SQUARE[0, cut]) for cut in cuts]
        shapes = [[4, "batch"], ["batch"]]
        return weights_after(cluster, shapes, batches, lambda tf, x, y: tf.sum(x, 0) * y)

    many = weight(InProcessCluster(1, 2), slice(1), slice(1, 4))
    assert many == pytest.approx(weight(None, slice(4)), 1e-12)


@pytest.mark.parametrize("size", [2, None])
def test_the_size_of_the_batch_in_a_reshape_may_be_written_out_or_another_feeds(size):
    def hidden(tf, x, y, size):
        count = tf.gather(tf.shape(y), 0, 0) if size is None else size
        return tf.sum(tf.reshape(x, tf.stack([count, -1]) if size is None else [count, -1]), 1) * y

    def weight(cluster, size, *cuts):
        batches = [(SQUARE[cut].reshape(-1, 2, 2), SQUARE[0, cut]) for cut in cuts]
        shapes = [[size, 2, 2], [size]]
        return weights_after(cluster, shapes, batches, lambda *given: hidden(*given, size))

    many = weight(InProcessCluster(1, 2), size, slice(2), slice(2, 4))
    assert many == pytest.approx(weight(None, size and 4, slice(4)), 1e-12)


def flattened(tf, x, y):
    return tf.nn.softmax(tf.reshape(x, [-1, 2])) * tf.reshape(y, [-1, 1])


def scaled_offsets(tf, x, y):
    ids = tf.dtypes.cast(tf.reshape(x, [-1]) > 0, "int32")
    offsets = tf.dtypes.cast(tf.range(0, rows(tf, y) + 1, 1) * 4, "int64")
    table = tf.variable(SQUARE[:2, :2])
    return tf.nn.embedding_bag(table, ids, offsets, include_last_offset=True) * y


def narrow_dropout(tf, x, y):
    return tf.dtypes.cast(ow.random.dropout(tf.dtypes.cast(x, "float16"), 0.5), "float64")


@pytest.mark.parametrize("hidden", [flattened, scaled_offsets, narrow_dropout])
def test_feeds_of_unknown_width(hidden):
    def weight(cluster, *cuts):
        batches = [(SQUARE[cut], SQUARE[cut, :2]) for cut in cuts]
        return weights_after(cluster, [[None, None], [None, None]], batches, hidden)

    many = weight(InProcessCluster(1, 2), slice(1), slice(1, 4))
    assert many == pytest.approx(weight(None, slice(4)), 1e-12)


@pytest.fixture(scope="module")
def nests():
    return ow.load(Path(__file__).parents[1] / "autodiff" / "nest_ops.yaml")


def through_nests(tf, nests, x):
    w, bias, others = (tf.variable(each) for each in (np.eye(4) + 0.1, ROW[0], np.eye(3, 4)))
    dense = nests.dense(nests.nearness(nests.gained(x), others), w, bias)
    return ow.random.dropout(dense.y, 0.2) * tf.expand_dims(dense.energy, 1)


def test_nests_that_keep_examples_apart_give_the_result_of_one_process(nests):
    one, many = (
        trained(lambda tf, x: through_nests(tf, nests, x), cluster)
        for cluster in (None, InProcessCluster(1, 3))
    )
    assert_same_state(many, one, 1e-12)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("Delayed", lambda nests, x: nests.delayed(x)),
        ("Whitened", lambda nests, x: nests.whitened(x)),
        ("Nearness", lambda nests, x: nests.nearness(x, x)),
    ],
)
def test_a_nest_that_mixes_examples_is_named(name, layer, nests):
    with pytest.raises(ow.FailedPreconditionError, match=f"whose {name} mixes"):
        trained(lambda tf, x: layer(nests, x), InProcessCluster(1, 3))


@pytest.mark.parametrize("name", ["Clipped", "Gated"])
def test_a_surrogate_that_is_not_linear_is_named(name, mine):
    with pytest.raises(ow.FailedPreconditionError, match=f"whose {name} has a surrogate"):
        trained(lambda tf, x: getattr(mine, name.lower())(x), InProcessCluster(1, 3))


def test_feeds_of_unknown_rank():
    one, many = (
        trained(lambda tf, x: tf.nn.softmax(tf.reshape(x, [-1, 4])), cluster, [None, None])
        for cluster in (None, InProcessCluster(1, 3))
    )
    assert_same_state(many, one, 1e-12)
    with pytest.raises(ow.FailedPreconditionError, match="whose GatherV2 mixes"):
        trained(lambda tf, x: x - tf.gather(x, 0, 0), InProcessCluster(1, 3), [None, None])


def weight_after(cluster, shape, settings, examples):
    with ow.Ops.create(graph := ow.Graph()) as tf:
        x = tf.placeholder("float64", [None])
        setting = tf.with_name("setting").placeholder("float64", shape)
        scale = tf.sum(setting, 0) if shape == [2] else setting
        weight = tf.variable(np.float64(1))
        loss = tf.math.mean(x * weight * scale, 0)
        ow.optimizers.GradientDescent(1).minimize(loss, iteration=ow.training.global_step())
    with ow.training.Trainer(graph, loss=loss, cluster=cluster) as trainer:
        trainer.train([{x: a, setting: b} for a, b in zip(examples, settings, strict=True)])
        return trainer.session.run(weight)


@pytest.mark.parametrize(("shape", "value"), [([], 3), ([1], [3]), ([2], [1, 2])])
def test_a_setting_counts_once_and_must_be_the_same_for_all(shape, value):
    cluster, examples = InProcessCluster(1, 2), [[1, 2], [3, 6]]
    assert weight_after(cluster, shape, [value, value], examples) == 1 - 3 * 3
    with pytest.raises(ow.FailedPreconditionError, match="'setting' differs between the batches"):
        weight_after(cluster, shape, [value, np.multiply(value, 2.0)], examples)


def test_one_row_does_not_stand_for_all_of_a_batch():
    with pytest.raises(ow.FailedPreconditionError, match="'Mul_1' would repeat one row"):
        weight_after(InProcessCluster(1, 2), [None], [[1], [2]], [[1, 2], [3, 6]])


def test_feeds_of_unequal_lengths_are_a_mistake_as_in_one_process():
    with pytest.raises(ow.ShapeMismatchError, match="'Mul_1' meets 2 examples and 3"):
        weight_after(InProcessCluster(1, 2), [None], [[1, 2, 3], [1, 2]], [[1, 2], [3, 6, 9]])


@pytest.mark.parametrize("has_last", [False, True])
def test_fed_bags(has_last):
    def state(cluster, *batches):
        with ow.Ops.create(graph := ow.Graph()) as tf:
            ow.set_random_seed(1)
            ids, offsets, labels = (
                tf.placeholder(t, [None]) for t in ("int64", "int64", "float64")
            )
            table = tf.variable(np.arange(12.0).reshape(4, 3))
            pooled = tf.nn.embedding_bag(table, ids, offsets, include_last_offset=has_last)
            loss = tf.math.mean(tf.sum(ow.random.dropout(pooled, 0.5), 1) * labels, 0)
            ow.optimizers.AdaGrad(0.1).minimize(loss, iteration=ow.training.global_step())
        with ow.training.Trainer(graph, loss=loss, cluster=cluster) as trainer:
            trainer.train(
                [{ids: a, offsets: b + [len(a)] * has_last, labels: c} for a, b, c in batches]
            )
            return state_of(trainer.session)

    many = state(InProcessCluster(1, 2), ([0, 1, 1], [0], [1]), ([2, 1, 3], [0, 1], [2, 3]))
    assert_same_state(many, state(None, ([0, 1, 1, 2, 1, 3], [0, 3, 4], [1, 2, 3])), 1e-12)


def test_repeated_ids_are_not_applied_one_by_one_in_another_order():
    with ow.Ops.create(graph := ow.Graph()) as tf:
        ids, table = tf.placeholder("int64", [None]), tf.variable(np.ones(4))
        loss = tf.math.mean(table.gather(ids) * table.gather(3 - ids), 0)
        optimizer = ow.optimizers.AdaGrad(0.1, ignore_duplicate_sparse_indices=True)
        optimizer.minimize(loss, iteration=ow.training.global_step())
    with (
        ow.training.Trainer(graph, loss=loss, cluster=InProcessCluster(1, 2)) as trainer,
        pytest.raises(ow.FailedPreconditionError, match="applies repeated ids one by one"),
    ):
        trainer.train([{ids: [0, 1]}, {ids: [3]}])
