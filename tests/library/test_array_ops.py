"""The ops that make, reshape, cut and join arrays, against NumPy."""

import itertools
import tracemalloc

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core import InvalidArgumentError, ShapeMismatchError

tf = ow.Ops.create()
ONE_OF_EACH_SIZE = ["uint8", "float16", "float32", "int64"]
SHAPES = [(), (5,), (3, 0, 2), (2, 3, 1, 4), (67, 3, 130), (70, 66, 2), (2, 9000)]


def random_values(shape, dtype):
    return np.asarray(np.random.default_rng(0).integers(0, 250, shape)).astype(dtype)


def check(result, expected):
    if isinstance(expected, list):
        for part, wanted in zip(result, expected, strict=True):
            check(part, wanted)
    else:
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.fixture(params=itertools.product(SHAPES, ONE_OF_EACH_SIZE), ids=str)
def x(request):
    return random_values(*request.param)


def test_transposes(x):
    for perm in itertools.permutations(range(x.ndim)):
        check(tf.linalg.transpose(x, perm), x.transpose(perm))
        check(tf.linalg.inverse_transpose(x.transpose(perm), perm), x)


def test_reshaping(x):
    check(tf.shape(x), np.array(x.shape, np.int32))
    check(tf.size(x, out_type="int64"), np.int64(x.size))
    check(tf.reshape(x.T, [-1]), x.T.ravel())
    check(tf.reshape_like(x.ravel(), x), x)
    check(tf.squeeze(x), x.squeeze())
    for axis in range(-x.ndim - 1, x.ndim + 1):
        check(tf.expand_dims(x, axis), np.expand_dims(x, axis))
        check(tf.squeeze(np.expand_dims(x, axis), squeeze_dims=[axis]), x)


def test_joining_and_cutting(x):
    for axis in range(-x.ndim, x.ndim):
        parts = np.split(x, [0, x.shape[axis] // 3], axis)
        check(tf.concat(parts, axis), x)
        check(tf.split_v(x, [0, -1, parts[2].shape[axis]], axis, 3), parts)
        check(tf.split_like(x, parts, axis), parts)
        check(tf.split(axis, np.concatenate([x, x + 1], axis), 2), [x, x + 1])
    for axis in range(-x.ndim - 1, x.ndim + 1):
        check(tf.stack([x, x + 1], axis=axis), np.stack([x, x + 1], axis))
        check(tf.unstack(np.stack([x, x + 1], axis), 2, axis=axis), [x, x + 1])


def test_padding_and_slicing(x):
    paddings = np.array([[1, 2], [0, 0], [3, 0], [0, 1]])[: x.ndim]
    padded = np.pad(x, paddings) if x.ndim else x
    check(tf.pad(x, paddings), padded)
    check(tf.pad_like(x, padded, paddings[:, 0]), padded)
    check(tf.slice(padded, paddings[:, 0], x.shape), x)
    check(tf.slice_like(padded, x, paddings[:, 0]), x)
    check(tf.slice(np.pad(x[None], (1, 0)), [1] * (x.ndim + 1), [-1] * (x.ndim + 1)), x[None])


def test_repeating(x):
    for multiples in ([2, 1, 3, 2], [1, 2, 1, 1], [0, 1, 1, 1]):
        multiples = multiples[: x.ndim]
        tiled = np.tile(x, multiples)
        check(tf.tile(x, multiples), tiled)
        check(tf.sum_tiles(tiled, x, multiples), x * x.dtype.type(np.prod(multiples)))
    shape = (2, *x.shape, 3)
    check(tf.broadcast_to(x[..., None], shape), np.broadcast_to(x[..., None], shape))
    check(tf.broadcast_like(x, np.stack([x, x])), np.stack([x, x]))
    check(tf.fill(x.shape, x.dtype.type(7)), np.full_like(x, 7))


def test_large_copies_share_the_work(threads):
    x = random_values((3, 301, 1025), "float32")
    check(tf.linalg.transpose(x, [2, 0, 1]), x.transpose(2, 0, 1))
    check(tf.concat([x, x], 1), np.concatenate([x, x], 1))
    check(tf.reshape(x, [-1]), x.ravel())


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "int8"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_ignores_indices_out_of_range(axis, dtype):
    indices = np.array([[0, 3, 4], [-1, 2, 100]]).astype(dtype)
    expected = np.moveaxis(indices[..., None] == np.arange(4), -1, axis)
    check(tf.one_hot(indices, 4, True, False, axis=axis), expected)


def test_ranges():
    for bounds in [(0, 0, 1), (3, 10, 2), (5, -4, -3), (-(2**31), 2**31 - 1, 2**30)]:
        check(tf.range(*bounds), np.array(range(*bounds), np.int32))
    check(tf.range(2**62, 2**62 + 3, 2), np.array([2**62, 2**62 + 2]))
    check(tf.range(0.0, 0.3, 0.1), np.arange(3, dtype=np.float32) * np.float32(0.1))
    assert tf.range(*np.float16([0, 1024, 2**-7])).shape == (2**17,)


def test_a_tensor_that_gives_only_its_shape_is_not_copied():
    huge = np.broadcast_to(np.float32(0), (2**12, 2**12))
    tf.shape(huge[:1])
    tracemalloc.start()
    try:
        assert tf.shape(huge).numpy().tolist() == [2**12, 2**12]
        assert tracemalloc.get_traced_memory()[1] < huge.size
    finally:
        tracemalloc.stop()


def test_gradients_that_need_only_a_shape_outlive_an_update():
    w = tf.variable(np.ones((2, 3), np.float32))
    with tf.scope.env.record():
        ys = [tf.math.mean(w, 0), tf.reshape(w, [6]), tf.concat([w, w], 1), tf.tile(w, [2, 1])]
    tf.assign_add(w, np.ones((2, 3), np.float32))
    check(ow.gradients(ys, w), np.full((2, 3), 5.5, np.float32))


def test_sizes_beyond_int32_are_refused_unless_asked_for():
    huge = np.broadcast_to(False, (2**31,))
    assert int(tf.size(huge, out_type="int64")) == 2**31
    for function in (tf.shape, tf.size):
        with pytest.raises(InvalidArgumentError, match="needs out_type int64"):
            function(huge)


def test_shapes_follow_from_what_a_graph_knows():
    g = ow.Ops.create(ow.Graph())
    x, anything = g.placeholder("float32", (None, 4, 6)), g.placeholder("float32", None)
    axis, pair = g.placeholder("int32", ()), g.placeholder("int32", (2,))
    for operand, shape in [
        (g.reshape(x, [-1, 24]), (None, 24)),
        (g.reshape(anything, [2, 3]), (2, 3)),
        (g.reshape(x, pair), (None, None)),
        (g.fill([2, 3], 0.0), (2, 3)),
        (g.shape(x), (3,)),
        (g.sum(x, [0, -1]), (4,)),
        (g.sum(x, axis), (None, None)),
        (g.sum(x, pair, keep_dims=True), (None, None, None)),
        (g.sum(anything, 0), None),
        (g.math.add_n([anything, x]), (None, 4, 6)),
        (g.concat([x, x], 1), (None, 8, 6)),
        (g.concat([x, anything], 1), (None, None, 6)),
        (g.concat([x, x], axis), (None, None, None)),
        (g.stack([x, anything], axis=-1), (None, 4, 6, 2)),
        (list(g.split_v(x, [1, -1], 2, 2))[1], (None, 4, 5)),
        (g.slice(x, [1, 1, 0], [-1, -1, 2]), (None, 3, 2)),
        (g.pad(x, [[1, 1], [1, 0], [0, 0]]), (None, 5, 6)),
        (g.tile(x, [0, 2, 1]), (0, 8, 6)),
        (g.linalg.transpose(x, [2, 0, 1]), (6, None, 4)),
        (g.squeeze(x), None),
        (g.one_hot(pair, axis, 1.0, 0.0), (2, None)),
        (g.range(0, axis, 1), (None,)),
        (g.linalg.mat_mul(anything, np.ones((3, 5), np.float32)), (None, 5)),
        (g.train.batch_mat_mul(x, np.ones((7, 1, 6, 2), np.float32)), (7, None, 4, 2)),
    ]:
        assert operand.as_output().shape == shape, operand


def test_fed_shapes_are_checked_at_every_run():
    graph = ow.Graph()
    g = ow.Ops.create(graph)
    sizes = g.placeholder("int32", (2,))
    y = g.reshape(np.arange(6), sizes)
    with ow.Session(graph) as session:
        assert session.run(y, {sizes: [2, 3]}).shape == (2, 3)
        assert session.run(y, {sizes: [6, -1]}).shape == (6, 1)
        with pytest.raises(ShapeMismatchError, match="6 elements do not fit"):
            session.run(y, {sizes: [2, 4]})


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: tf.reshape(X, [4, -1]), "Reshape: .* 6 elements do not fit"),
        (lambda: tf.reshape(X, [-1, -1]), "only one size may be -1"),
        (lambda: tf.reshape(X[:0], [0, -1]), "could be any size"),
        (lambda: tf.reshape(X, 6), "shape must be a vector"),
        (lambda: tf.reshape_like(X, X[0]), "differ in size"),
        (lambda: tf.expand_dims(X, 3), "ExpandDims: dim has the axis 3"),
        (lambda: tf.squeeze(X, squeeze_dims=[0]), "axis 0 must have size 1"),
        (lambda: tf.linalg.transpose(X, [0, 0]), "Transpose: perm .* repeats"),
        (lambda: tf.linalg.transpose(X, [0]), "x has 2, perm has 1"),
        (lambda: tf.broadcast_to(X, [2, 1]), "does not broadcast to"),
        (lambda: tf.tile(X, [1, -1]), "multiples must be at least 0"),
        (lambda: tf.sum_tiles(X, X, [1, 2]), r"must have shape \(2, 6\)"),
        (lambda: tf.concat([X, X.T], 0), r"ConcatV2: values\[1\] has shape \(3, 2\)"),
        (lambda: tf.concat([1.0, 2.0], 0), "out of range for rank 0"),
        (lambda: tf.stack([X, X[0]]), r"Pack: values\[1\]"),
        (lambda: tf.unstack(X, 3), r"must have shape \(3, 3\)"),
        (lambda: tf.split(1, X, 2), "does not divide into 2"),
        (lambda: tf.split(1, X, 0), "num_split is 0, but must be at least 1"),
        (lambda: tf.split_v(X, [4, -1], 1, 2), "is not the sum of"),
        (lambda: tf.split_v(X, [1, 2], 1, 3), "size_splits has shape"),
        (lambda: tf.slice(X, [0, 2], [1, 2]), "outside the shape"),
        (lambda: tf.slice(X, [0, 2**63 - 1], [1, 2]), "outside the shape"),
        (lambda: tf.slice(X, [-1, 0], [1, 1]), "begin must be at least 0"),
        (lambda: tf.pad(X, [[0, 1]]), "input has 2, paddings has 1"),
        (lambda: tf.pad(X, [[0, -1], [0, 0]]), "paddings must be at least 0"),
        (lambda: tf.pad_like(X, X, [0, 1]), "outside the shape"),
        (lambda: tf.fill([-2], 0.0), "dims must be at least 0"),
        (lambda: tf.range(0, 3, 0), "delta is 0"),
        (lambda: tf.range(0, 3, -1), "leads away"),
        (lambda: tf.range(0.0, np.inf, 1.0), "must be finite"),
        (lambda: tf.one_hot([0], -1, 1, 0), "depth must be at least 0"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((InvalidArgumentError, ShapeMismatchError), match=message):
        call()


def test_a_size_that_overflows_is_refused():
    with pytest.raises(MemoryError, match="Fill"):
        tf.fill([2**40, 2**40], 0.0)
