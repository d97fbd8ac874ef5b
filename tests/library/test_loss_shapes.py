"""A loss never pairs each example's prediction with every example's label."""

import numpy as np
import pytest

import opwright as ow

CLASSES = 4


def ones(shape, dtype="float32"):
    return np.ones(shape, dtype)


# Each gives the loss, and its two arguments for the given shapes of examples.
LOSSES = {
    "sigmoid": (
        lambda tf, a, b: tf.nn.sigmoid_cross_entropy_with_logits(a, b),
        lambda a, b: (ones(a), ones(b)),
    ),
    "squared": (lambda tf, a, b: tf.nn.squared_error(a, b), lambda a, b: (ones(a), ones(b))),
    "softmax": (
        lambda tf, a, b: tf.nn.softmax_cross_entropy_with_logits(a, b).loss,
        lambda a, b: (ones((*a, CLASSES)), ones((*b, CLASSES))),
    ),
    "sparse": (
        lambda tf, a, b: tf.nn.sparse_softmax_cross_entropy_with_logits(a, b).loss,
        lambda a, b: (ones((*a, CLASSES)), ones(b, "int64")),
    ),
    "cross entropy": (
        lambda tf, a, b: tf.nn.cross_entropy(a, b),
        lambda a, b: (ones((*a, CLASSES)), ones(b, "int64")),
    ),
}
each_loss = pytest.mark.parametrize(("loss", "arguments"), LOSSES.values(), ids=LOSSES)


@each_loss
@pytest.mark.parametrize("shapes", [((3,), (3, 1)), ((3, 1), (1, 3)), ((3, 3, 1), (3, 3))])
def test_a_square_is_refused(loss, arguments, shapes):
    for a, b in (shapes, shapes[::-1]):
        with pytest.raises(ow.ShapeMismatchError, match="each example with every other"):
            loss(ow.Ops.create(), *arguments(a, b))


@each_loss
@pytest.mark.parametrize("shapes", [((), (3,)), ((3, 1), (3, 2)), ((2,), (3, 2)), ((1,), (1, 1))])
def test_one_side_may_repeat(loss, arguments, shapes):
    for a, b in (shapes, shapes[::-1]):
        assert loss(ow.Ops.create(), *arguments(a, b)).shape == np.broadcast_shapes(a, b)


@each_loss
def test_a_graph_of_unknown_batch_size_is_refused_as_it_is_built(loss, arguments):
    tf = ow.Ops.create(ow.Graph())
    held = [tf.placeholder(x.dtype, (None, *x.shape[1:])) for x in arguments((3, 1), (3,))]
    with pytest.raises(ow.ShapeMismatchError):
        loss(tf, *held)


@each_loss
@pytest.mark.parametrize("knows_rank", [True, False])
def test_a_square_is_refused_when_the_graph_runs(loss, arguments, knows_rank):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    held = [
        tf.placeholder(x.dtype, (None,) * x.ndim if knows_rank else None)
        for x in arguments((3, 1), (3,))
    ]
    losses = loss(tf, *held)
    with ow.Session(graph) as session:
        for rows in (1, 1, 3, 5):  # a plan that was made for one example must not serve three
            feeds = dict(zip(held, arguments((rows, 1), (rows,)), strict=True))
            if rows == 1:
                assert session.run(losses, feeds).shape == (1, 1)
            else:
                with pytest.raises(ow.ShapeMismatchError):
                    session.run(losses, feeds)


def test_arithmetic_still_broadcasts_both_ways():
    assert ow.ops.math.squared_difference(ones((3, 1)), ones(3)).shape == (3, 3)
