"""Sizes that only a run tells, as a graph follows and checks them."""

import numpy as np
import pytest

import opwright as ow


@pytest.fixture
def tf():
    return ow.Ops.create(ow.Graph())


def fed(tf, *shape, dtype="float32"):
    return tf.placeholder(dtype, shape)


def size(tf, x, axis):
    return tf.gather(tf.shape(x), axis, 0)


SHAPES = {
    "[batch, 6]": lambda tf, x: x * tf.sum(x, 0, keep_dims=True),
    "[2 * batch, 6]": lambda tf, x: tf.concat([x, x], 0),
    "[batch - 1, 6]": lambda tf, x: tf.slice(x, [1, 0], [-1, -1]),
    "[batch + 3, 6]": lambda tf, x: tf.pad(x, [[1, 2], [0, 0]]),
    "[3 * batch, 2]": lambda tf, x: tf.reshape(x, [-1, 2]),
    "[batch // 2, 6]": lambda tf, x: tf.split(0, x, 2)[1],
    "[batch, batch]": lambda tf, x: x @ tf.linalg.transpose(x, [1, 0]),
    "[batch, 2, 3]": lambda tf, x: tf.reshape(
        x, tf.concat([tf.slice(tf.shape(x), [0], [1]), [2, -1]], 0)
    ),
    "[6, 2 * batch + 1]": lambda tf, x: tf.fill(
        tf.stack([tf.unstack(tf.shape(x), 2)[1], size(tf, x, 0) * 2 + 1]), 1.0
    ),
    "[2 * batch]": lambda tf, x: tf.range(0, tf.size(x), 3),
    "[6 * batch]": lambda tf, x: tf.reshape(x, tf.prod(tf.shape(x), 0, keep_dims=True)),
    "[min(3, batch)]": lambda tf, x: tf.range(0, tf.math.minimum(size(tf, x, 0), 3), 1),
}


@pytest.mark.parametrize("text", SHAPES)
def test_a_graph_follows_a_name_to_the_shape_that_a_run_gives(tf, text):
    x = fed(tf, "batch", 6)
    y = SHAPES[text](tf, x)
    assert str(y.symbolic_shape) == text and f"shape={text}" in repr(y.as_output())
    assert y.shape == tuple(None if isinstance(n, ow.Dim) else n for n in y.symbolic_shape)
    result = ow.Session(tf.scope.env).run(y, {x: np.ones((4, 6), "float32")})
    assert list(result.shape) == eval(text, {"batch": 4})


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda tf, x, y: x + y, ["[batch, 6]", "[time, 6]"]),
        (lambda tf, x, y: x * tf.pad(x, [[1, 0], [0, 0]]), ["[batch, 6]", "[batch + 1, 6]"]),
        (lambda tf, x, y: tf.concat([x, y], 1), ["[batch, 6]", "[time, 6]"]),
        (lambda tf, x, y: tf.math.add_n([x, y]), ["[batch, 6]", "[time, 6]"]),
        (lambda tf, x, y: tf.linalg.transpose(x, [1, 0]) @ y, ["batch columns meet time rows"]),
        (lambda tf, x, y: tf.reshape(x, tf.shape(y)), ["6 * batch elements", "[time, 6]"]),
    ],
)
def test_names_that_must_agree_are_checked_as_the_graph_is_built(tf, build, words):
    with pytest.raises(ow.ShapeMismatchError) as caught:
        build(tf, fed(tf, "batch", 6), fed(tf, "time", 6))
    assert all(word in str(caught.value) for word in words)


def test_a_size_without_a_name_goes_with_any_and_may_be_one(tf):
    x, y, named = fed(tf, None), fed(tf, None), fed(tf, "batch")
    (size,) = (x + y).symbolic_shape
    assert size not in (*x.symbolic_shape, *y.symbolic_shape)
    assert ((y + x) * x).symbolic_shape == (size,)
    assert str((x + named).symbolic_shape) == "(None,)"
    assert str(tf.math.add_n([x, named]).symbolic_shape) == "[batch]"
    assert (named + np.ones(3, "float32")).shape == (3,)
    longer = tf.concat([x, x], 0) + x
    session = ow.Session(tf.scope.env)
    assert session.run(x + y, {x: [1], y: [1, 2]}).tolist() == [2, 3]
    assert session.run(longer, {x: [1]}).tolist() == [2, 2]


def test_sizes_from_different_scalars_are_different(tf):
    a, b = (tf.range(0, fed(tf, dtype="int32"), 1) for _ in range(2))
    assert a.symbolic_shape != b.symbolic_shape


def test_what_constants_give_may_still_be_fed(tf):
    count = tf.identity(tf.constant(3))
    y = tf.range(0, count, 1)
    assert y.shape == (None,)
    assert ow.Session(tf.scope.env).run(y, {count: 2}).tolist() == [0, 1]


def test_a_size_that_wraps_around_is_left_to_the_run(tf):
    count = tf.size(fed(tf, 2**16)) * 2**16
    assert tf.range(0, count, 1).shape == (None,)


@pytest.mark.parametrize("name", ["", "2x", "batch-size", "a b", "_1", "if", "é", "n" * 65])
def test_a_bad_name_is_refused(tf, name):
    with pytest.raises(ow.InvalidArgumentError, match="a size's name is a letter and then"):
        fed(tf, name, 2)


def test_a_name_is_no_shape(tf):
    with pytest.raises(ow.InvalidArgumentError, match="must be a sequence of sizes"):
        tf.placeholder("float32", "batch")
