"""Optimizers from rules that reduce whole tensors, or keep slots of other shapes."""

import numpy as np
import pytest
from gallery_calls import GALLERY
from numpy.testing import assert_allclose
from optimizers.harness import densified, first_weights, make_batches
from optimizers.test_partitioning import table_of, trained

import opwright as ow

from_op = ow.optimizers.from_op


@pytest.fixture(scope="module")
def mine():
    return ow.load(GALLERY.with_name("sized_ops.yaml"))


@pytest.fixture(scope="module")
def rules(mine):
    gallery = ow.load(GALLERY)
    return {
        "trust": from_op(gallery.ApplyTrustRatio, beta=0.5),
        "factored": from_op(gallery.ApplyFactored, beta=0.5),
        "columns": from_op(mine.ApplyColumnScaled),
        "counting": from_op(mine.ApplyFirstColumn),
        "blocked": from_op(mine.ApplyBlocked),
        "renamed": from_op(mine.SparseApplyBlocked, names={"rate": "learning_rate"}),
    }


def trust(w, grad, m=0):
    m = 0.5 * m + np.linalg.norm(w) / np.linalg.norm(grad) * grad
    return w - 0.1 * m, m


def factored(w, grad, rows=0, cols=0):
    squares = grad**2 + 1e-30
    rows, cols = (rows + squares.mean(1)) / 2, (cols + squares.mean(0)) / 2
    step = grad / np.sqrt(np.outer(rows, cols) / rows.mean())
    return w - 0.1 * step / max(1, np.sqrt(np.mean(step**2))), rows, cols


def columns(w, grad, peak=0):
    peak = np.maximum(peak, abs(grad).max(0))
    return w - 0.1 * grad / (peak + 0.125), peak


def blocked(w, grad, total=0):
    total = total + np.add.reduceat(grad**2, [0, 2], axis=1)
    return w - 0.1 * grad / np.sqrt(total[:, [0, 0, 1]] + 1), total


STEPS = {each.__name__: each for each in (trust, factored, columns, blocked)} | {"renamed": blocked}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_steps_follow_the_formula(mode, rules, name, is_sparse):
    w, slots, batches = first_weights((5, 3)), [], make_batches((5, 3), 3, is_sparse)
    steps = mode.train(rules[name](0.1), mode.tf.variable(w), batches)
    for actual, batch in zip(steps, batches, strict=True):
        w, *slots = STEPS[name](w, densified(batch, w.shape), *slots)
        assert_allclose(actual, w, rtol=1e-9)


def test_a_rule_that_keeps_rows_apart_takes_its_sparse_form(graph, rules):
    graph.train(
        rules["blocked"](0.1), graph.tf.variable(np.ones((5, 3))), make_batches((5, 3), 1, True)
    )
    assert "SparseApplyBlocked" in {node.type for node in graph.env.operations}


@pytest.mark.parametrize(("name", "axis"), [("columns", 1), ("blocked", 0)])
def test_parts_along_an_axis_that_is_kept_apart_get_the_whole_step(mode, rules, name, axis):
    w = first_weights((5, 4))
    split = trained(mode, rules[name](0.1), table_of("split", w, 2, axis))
    assert_allclose(split, trained(mode, rules[name](0.1), table_of("whole", w, 1)), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("trust", 0),
        ("trust", 1),
        ("factored", 0),
        ("factored", 1),
        ("columns", 0),
        ("blocked", 1),
        ("counting", 0),
    ],
)
def test_parts_along_any_other_are_refused(eager, rules, name, axis):
    with pytest.raises(ow.InvalidArgumentError, match=f"is split along axis {axis}"):
        rules[name](0.1).create_slots([table_of("split", np.ones((4, 4)), 2, axis)])


def test_a_variable_of_another_rank_is_refused(eager, rules):
    with pytest.raises(ow.ShapeMismatchError, match="ApplyFactored updates the shape"):
        rules["factored"](0.1).create_slots([eager.tf.variable(np.ones(4))])


def test_a_slot_of_unknown_size_is_refused(eager, mine):
    with pytest.raises(ow.InvalidArgumentError, match="does not give every size of basis"):
        from_op(mine.ApplyLowRank)().create_slots([eager.tf.variable(np.ones((4, 4)))])
