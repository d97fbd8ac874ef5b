"""What `gradients` takes, builds and returns."""

import numpy as np
import pytest
from autodiff_helpers import assert_close

import opwright as ow


def test_results_are_laid_out_as_xs(mode):
    x, unused = mode.input([3]), mode.input([1])
    y = x * x
    assert isinstance(ow.gradients(y, x), ow.Operand)
    assert ow.gradients(y, unused) is None
    assert ow.gradients(y, (unused,)) == (None,)
    assert ow.gradients(y, []) == []
    first, none, again = mode.run(ow.gradients([y, y, unused * 0], [x, mode.input(0), x]))
    assert (first, none, again) == (12, None, 12)


def test_xs_may_be_intermediate_results_or_ys(mode):
    x = mode.input([3])
    middle = x * 2
    y = middle * middle + x
    assert_close(mode.run(ow.gradients(y, [x, middle, y])), [[25], [12], [1]])


def test_an_integer_stops_the_flow(mode):
    x = mode.input([1.5])
    assert (
        ow.gradients(mode.tf.dtypes.cast(mode.tf.dtypes.cast(x, np.int32), np.float64), x) is None
    )


def test_output_gradients_may_be_operands_arrays_or_lists(mode):
    x = mode.input([1, 2])
    seeds = [
        mode.input([1, 0]),
        np.array([0.0, 10]),
        [100, 100],
        mode.tf.variable([0.5, 0], "float64"),
    ]
    assert_close(mode.run(ow.gradients([x * 2] * 4, x, output_gradients=seeds)), [203, 220])


def test_bad_arguments(graph):
    x, count = graph.input([1, 2]), graph.input(1, np.int32)
    y = x * x
    for error, message, arguments in [
        (ow.InvalidDataTypeError, "xs must be floats.*int32", {"xs": count}),
        (ow.InvalidDataTypeError, "ys must be floats.*int32", {"ys": count}),
        (ow.InvalidArgumentError, "xs takes operands", {"xs": np.ones(2)}),
        (ow.InvalidArgumentError, "ys is empty", {"ys": []}),
        (ow.InvalidArgumentError, "not of <Graph", {"xs": ow.Ops.create().constant(1.0)}),
        (ow.InvalidArgumentError, "Gating.OP", {"gating": True}),
        (ow.InvalidArgumentError, "each of the 2 ys", {"ys": [y, y], "output_gradients": [None]}),
        (ow.ShapeMismatchError, r"\(3,\).*\(2,\)", {"output_gradients": [1, 2, 3]}),
        (ow.InvalidDataTypeError, "float32", {"output_gradients": np.ones(2, np.float32)}),
    ]:
        with pytest.raises(error, match=message):
            ow.gradients(**{"ys": y, "xs": x, **arguments})
    assert graph.gradient_types() == []


def test_only_the_paths_from_xs_are_built(graph):
    a, b = graph.input(2), graph.input(3)
    y = graph.pack.times(a, graph.pack.square(b))
    ow.gradients([y, graph.pack.square(b)], a)
    assert graph.gradient_types() == ["Const", "TimesGrad"]


def test_a_long_chain_needs_no_recursion(eager):
    x = y = eager.input(1)
    with eager.env.record():
        for _ in range(3000):
            y = y + 1
    assert float(ow.gradients(y, x)) == 1


def test_shared_results_are_differentiated_once(graph):
    x = y = graph.input(1)
    for _ in range(100):
        y = y + y
    assert graph.run(ow.gradients(y, x)) == 2.0**100
    assert len(graph.gradient_types()) == 101


@pytest.mark.parametrize("aggregation", ow.Aggregation)
@pytest.mark.parametrize("gating", ow.Gating)
def test_options_change_no_result(mode, gating, aggregation):
    a, b = mode.input([2]), mode.tf.variable([[3], [5]], np.float64)
    y = a * a * mode.tf.gather(b, [1], 0) + a
    slopes = ow.gradients(y, [a, b], gating=gating, aggregation=aggregation, colocate=True)
    assert_close(mode.run(slopes[0]), [21])
    assert_close(mode.run(slopes[1].to_dense()), [[0], [4]])


@pytest.mark.parametrize(
    ("aggregation", "sums"),
    [(ow.Aggregation.ADD, ["AddN"]), (ow.Aggregation.ACCUMULATE, ["AddV2", "AddV2"])],
)
def test_aggregation_chooses_the_sum(graph, aggregation, sums):
    x = graph.input(1)
    ow.gradients(x + x + x, x, aggregation=aggregation)
    assert graph.gradient_types() == ["Const", *sums]


def waits_for(operand):
    found, pending = set(), [operand.op]
    while pending:
        node = pending.pop()
        found.add(node.type)
        pending += [*node.control_inputs, *(each.op for each in node.inputs)]
    return {name for name in found if "Grad" in name or name == "Times"}


@pytest.mark.parametrize(
    ("gating", "expected"),
    [
        (ow.Gating.NONE, {"Times"}),
        (ow.Gating.OP, {"Times", "ComposedGrad"}),
        (ow.Gating.GRAPH, {"Times", "ComposedGrad", "SquareGrad"}),
    ],
)
def test_gating_orders_the_gradients(graph, gating, expected):
    a, b = graph.input(2), graph.input(3)
    y = graph.pack.composed(a, graph.pack.square(b))
    assert waits_for(ow.gradients(y, [a, b], gating=gating)[0]) == expected


@pytest.mark.parametrize(("colocate", "device"), [(False, "/cpu:2"), (True, "/cpu:1")])
def test_colocation_and_the_current_scope(graph, colocate, device):
    x = graph.input(2)
    y = graph.pack.with_device("/cpu:1").square(x)
    with graph.tf.with_sub_scope("train").with_device("/cpu:2"):
        slope = ow.gradients(y, x, colocate=colocate)
    assert (slope.op.name, slope.op.device) == ("train/gradients/Square_grad/SquareGrad", device)


def test_an_op_with_several_outputs_is_not_taken_for_their_sum(mode):
    logits = mode.input([[1, 2]])
    both = ow.ops.nn.softmax_cross_entropy_with_logits(logits, mode.input([[0, 1]]))
    with pytest.raises(ow.InvalidArgumentError, match="ys takes operands"):
        ow.gradients(both, logits)
