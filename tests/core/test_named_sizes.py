"""Sizes that only a run tells, as a graph follows and checks them."""

from io import StringIO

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
    assert str(y.symbolic_shape) == text and f"shape={text}" in repr(y)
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
        (lambda tf, x, y: x + np.ones((32, 6), "float32"), ["[batch, 6]", "[32, 6]"]),
        (lambda tf, x, y: tf.reshape(x, [32, 6]), ["6 * batch elements", "[batch, 6]"]),
        (lambda tf, x, y: np.ones((2, 32), "float32") @ x, ["[2, 32]", "32 columns meet batch"]),
        (lambda tf, x, y: x + fed(tf, None, 5), ["[batch, 6]", "[?, 5]"]),
        (lambda tf, x, y: ow.gradients(-x, x, output_gradients=[1]), ["[1]", "[batch, 6]"]),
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
    assert str((x + named).symbolic_shape) == "[?]"
    assert str(tf.math.add_n([x, named]).symbolic_shape) == "[batch]"
    assert (x + np.ones(3, "float32")).shape == (3,)
    longer = tf.concat([x, x], 0) + x
    session = ow.Session(tf.scope.env)
    assert session.run(x + y, {x: [1], y: [1, 2]}).tolist() == [2, 3]
    assert session.run(longer, {x: [1]}).tolist() == [2, 2]


def test_a_number_that_an_unknown_size_has_met_is_still_refused_for_a_name(tf):
    three = fed(tf, 3)
    assert (fed(tf, None) + three).shape == (3,)
    with pytest.raises(ow.ShapeMismatchError):
        fed(tf, "batch") + three
    assert (tf.split(0, fed(tf, "batch"), 2)[0] + three).shape == (3,)


@pytest.mark.parametrize("shape", [(None, 2), ("batch", 2)])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "maximum"])
def test_a_tensor_that_is_fed_one_row_gets_the_gradient_of_one_row(tf, shape, name):
    x = fed(tf, *shape)
    many, one = tf.pad(x, [[1, 0], [0, 0]]), tf.pad(-x, [[0, 1], [0, 0]])
    slope = ow.gradients(getattr(tf.math, name)(one, many), one)
    feeds = {many: np.ones((3, 2), "float32"), one: [[5, 5]]}
    assert ow.Session(tf.scope.env).run(slope, feeds).tolist() == [[3, 3]]


def test_a_variable_needs_numbers(tf):
    with pytest.raises(ow.InvalidArgumentError, match=r"but is \[batch, 16\]"):
        tf.variable(fed(tf, "batch", 16))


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


def test_feeds_that_share_a_name_must_agree(tf):
    x, y = fed(tf, "batch", 2), fed(tf, "batch")
    longer = tf.pad(y, [[0, 1]])
    run = ow.Session(tf.scope.env).make_callable([-x, -y, -longer], [x, y, longer])
    for count in range(1, 9):  # also once one table serves all lengths
        ones = np.ones(count, "float32")
        assert run([[1, 1]] * count, ones, [0, *ones])[2].shape == (count + 1,)
        with pytest.raises(ow.ShapeMismatchError) as caught:
            run([[1, 1]] * count, [0, *ones], [0, *ones])
        assert str(caught.value) == (
            f"the feed for 'Placeholder_1:0' has shape [{count + 1}], but must have shape [batch],"
            f" and batch is {count} in the feed for 'Placeholder:0'"
        )
        with pytest.raises(ow.ShapeMismatchError, match=r"must have shape \[batch \+ 1\]"):
            run([[1, 1]] * count, ones, ones)


def test_a_drawing_and_a_plan_show_names(tf):
    x = fed(tf, "batch", 16)
    y = -tf.concat([x, x], 0)
    assert "float32[2 * batch, 16]" in tf.scope.env.to_dot()
    ow.Session(tf.scope.env).explain(y, {x: np.ones((3, 16), "float32")}, file=(text := StringIO()))
    assert text.getvalue().count("float32[2 * batch, 16]") == 2


def test_a_signature_takes_names():
    @ow.function(signature=[("float32", ["batch", 2]), ("float32", ["batch", 1])])
    def scale(x, factors):
        assert x.shape == (None, 2) and str(x.symbolic_shape) == "[batch, 2]"
        return x * factors

    assert scale([[1, 2]], [[3]]).numpy().tolist() == [[3, 6]]
    assert scale([[1, 2]] * 3, [[2]] * 3).shape == (3, 2) and scale.trace_count == 1
    with pytest.raises(ow.ShapeMismatchError, match=r"argument 1 .* batch is 2 in .* argument 0"):
        scale([[1, 2]] * 2, [[3]])
    with pytest.raises(ow.InvalidArgumentError, match=r"argument 0: .* a size's name is"):
        ow.function(abs, signature=[("float32", ["2x"])])


def test_a_feed_cannot_contradict_the_sizes_that_a_gradient_was_built_for(tf):
    x = fed(tf, None, 3)
    ones = tf.fill(sizes := tf.shape(x), 1.0)
    gradient, session = ow.gradients(ones + x, ones), ow.Session(tf.scope.env)
    rows = np.ones((2, 3), "float32")
    assert session.run(gradient, {x: rows, sizes: [1, 3]}).tolist() == [[2, 2, 2]]
    with pytest.raises(ow.InvalidArgumentError, match=r"is \[2, 1\].*built for the sizes"):
        session.run(gradient, {x: rows, sizes: [2, 1]})
