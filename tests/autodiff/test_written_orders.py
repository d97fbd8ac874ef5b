"""The built-in gradients that are written by hand have gradients in turn, to any order."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from orders import dense

import opwright as ow
from opwright import ops
from opwright.generator.analysis import analyse
from opwright.generator.spec.files import read_specs
from opwright.generator.spec.model import CBody, PythonBody
from opwright.runtime.core import class_in
from opwright.runtime.spec_tests.calls import Subject
from opwright.runtime.spec_tests.examples import example_call, widest_types

FAMILIES = analyse(read_specs(Path(ow.__file__).with_name("opdefs")))
STEP = 1e-5


def calls_of_examples():
    for family in FAMILIES:
        if isinstance(family.rule.body, CBody | PythonBody) and any(family.gradients.values()):
            op = family.ops[0]
            subject = Subject(family, op, class_in(ops._pack.PACK, op.name), ())
            for example in op.examples:
                types, choices = widest_types(subject, example), op.signature.type_choices
                floats = {name: "float64" for name in types if "float64" in choices[name]}
                yield pytest.param(example_call(subject, example, types | floats), id=op.name)


def orders(tf, call, tensors, new_seed):
    """For orders 1 to 3: what is differentiated, its seeds, and its gradient for each source.

    The sources are the inputs and the earlier seeds, so each gradient is asked for all it has.
    """
    flows = call.subject.family.gradients
    xs = [x for label, x in tensors.items() if flows.get(label.partition("[")[0])]
    outputs = call.mapped(lambda label, array: tensors.get(label, array)).build(tf)[1]
    ys = [y for y in outputs.values() if y.dtype == np.float64]
    for _ in range(3):
        seeds = [new_seed(dense(y)) for y in ys]
        found = ow.gradients(ys, xs, output_gradients=seeds)
        yield list(map(dense, ys)), seeds, dict(zip(xs, map(dense, found), strict=True))
        ys, xs = [each for each in found if each is not None], xs + seeds


def floats_of(call):
    return {label: x for label, x in call.tensors.items() if x.dtype == np.float64}


def waves(shape, number):
    return np.cos(number + np.arange(np.prod(shape, dtype=int))).reshape(shape)


@pytest.mark.parametrize("call", list(calls_of_examples()))
def test_three_orders_are_the_finite_differences(call):
    graph = ow.Graph()
    tf, session, feeds = ow.Ops.create(graph), ow.Session(graph), {}

    def fed(array):
        feeds[placeholder := tf.placeholder("float64", [None] * array.ndim)] = array
        return placeholder

    def new_seed(y):
        return fed(waves(session.run(y, feeds).shape, len(feeds)))

    tensors = {label: fed(array) for label, array in floats_of(call).items()}
    for ys, seeds, gradients in orders(tf, call, tensors, new_seed):

        def total(x, change, ys=ys, seeds=seeds):
            values = session.run(ys, {**feeds, x: feeds[x] + change})
            return sum(
                np.sum(value * feeds[seed]) for value, seed in zip(values, seeds, strict=True)
            )

        for x, gradient in gradients.items():
            direction = np.cos(3 * feeds[x])  # equal elements stay equal
            slope = (total(x, STEP * direction) - total(x, -STEP * direction)) / (2 * STEP)
            found = 0 if gradient is None else np.sum(session.run(gradient, feeds) * direction)
            assert found == pytest.approx(slope, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("call", list(calls_of_examples()))
def test_eager_and_traced_orders_are_those_of_a_graph(call):
    def every_gradient(tf, *arrays):
        seeds = iter(range(1000))

        def new_seed(y):
            return tf.ones_like(y) * (1.5 + next(seeds))

        tensors = dict(zip(floats_of(call), map(tf.identity, arrays), strict=True))
        found = [each for *_, by_x in orders(tf, call, tensors, new_seed) for each in by_x.values()]
        return [each for each in found if each is not None]

    def recorded(*arrays):
        with eager.scope.env.record():
            return every_gradient(eager, *arrays)

    arrays, graph, eager = floats_of(call).values(), ow.Graph(), ow.Ops.create()
    expected = ow.Session(graph).run(every_gradient(ow.Ops.create(graph), *arrays))
    for function in (recorded, ow.function(recorded)):
        for found, wanted in zip(function(*arrays), expected, strict=True):
            np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-12)


@pytest.mark.parametrize("factors", [[2, 3, 5, 7], [0, 3, 5, 7], [0, 3, 0, 7], [0, 0, 0, 0]])
def test_a_product_has_every_order_at_zeros(factors):
    tf = ow.Ops.create()
    x = tf.constant(np.array([factors, [1, 1, 1, 1]], np.float64))
    for order in range(1, 5):
        for chosen in combinations(range(4), order):
            with tf.scope.env.record():
                y, seed = tf.prod(x, 1), np.array([1.0, 0.0])
                for position in chosen:
                    y, seed = ow.gradients(y, x, output_gradients=seed), np.zeros((2, 4))
                    seed[0, position] = 1
            assert np.sum(y.numpy() * seed) == np.prod(np.delete(factors, chosen))


def test_ties_share_the_second_order_too():
    tf = ow.Ops.create()
    x = tf.constant(np.array([3.0, 1.0, 3.0]))
    with tf.scope.env.record():
        top = tf.max(x, 0)
        first = ow.gradients(top * top, x)
    second = ow.gradients(first, x, output_gradients=[1.0, 5.0, 0.0])
    assert (first.numpy().tolist(), second.numpy().tolist()) == ([3, 0, 3], [0.5, 0, 0.5])


def test_the_seed_of_slices_has_their_dense_shape():
    tf = ow.Ops.create()
    table, weights = tf.variable(np.zeros((3, 1))), tf.constant(np.ones((2, 1)))
    with tf.scope.env.record():
        slices = ow.gradients(table.gather([2, 0]), table, output_gradients=weights)
    found = ow.gradients(slices, weights, output_gradients=[[4.0], [5.0], [6.0]])
    assert found.numpy().tolist() == [[6], [4]]
    assert ow.gradients(slices, weights).numpy().tolist() == [[1], [1]]
    with pytest.raises(ow.ShapeMismatchError, match=r"must have shape \(3, 1\)"):
        ow.gradients(slices, weights, output_gradients=weights)


def test_every_float_input_of_a_built_in_op_has_a_gradient_or_none():
    for family in FAMILIES:
        signature = family.rule.signature
        is_written = isinstance(family.rule.body, CBody | PythonBody) and not signature.refs
        if is_written and any(map(signature.can_be_float, signature.outputs)):
            floats = {arg.name for arg in signature.inputs if signature.can_be_float(arg)}
            assert floats == set(family.gradients), family.rule.name
