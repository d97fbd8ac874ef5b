import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow

Average = ow.optimizers.ExponentialMovingAverage
BATCHES = [(np.array(x),) for x in (4.0, 8.0, 2.0)]


def test_a_variables_shadow_starts_at_its_value_and_is_never_debiased(mode):
    w, average = mode.tf.variable(np.float64(4), name="w"), Average(0.75, zero_debias=True)

    def step(x):
        with mode.tf.with_control_dependencies([w.assign(x)]):
            return average.compute_for_variables()

    assert [mode.value(average.average(w)) for _ in mode.repeat(step, BATCHES)] == [4, 5, 4.25]
    assert average.average_name(w) == "w/ExponentialMovingAverage"
    assert mode.env.get_collection(ow.Keys.MOVING_AVERAGE_VARIABLES) == [w]
    assert mode.env.get_collection(ow.Keys.TRAINABLE_VARIABLES) == [w]


def test_an_eager_call_before_training_starts_the_shadow_as_a_graph_does(mode):
    w, average = mode.tf.variable(np.float64(0)), Average(0.75)
    if mode.env.is_eager:
        average.compute_for_variables()

    def step(x):
        with mode.tf.with_control_dependencies([w.assign(x)]):
            return average.compute_for_variables()

    assert [mode.value(average.average(w)) for _ in mode.repeat(step, BATCHES[:2])] == [1, 2.75]


@pytest.mark.parametrize(
    ("zero_debias", "expected"), [(False, [2, 5, 3.5]), (True, [4, 5 / 0.75, 3.5 / 0.875])]
)
def test_a_values_shadow_starts_at_zero(mode, zero_debias, expected):
    average, values = Average(0.5, zero_debias=zero_debias), []

    def step(x):
        values[:] = x * 1.0, x * 2.0
        return average.compute_for_values(values)

    found = [[mode.value(average.average(x)) for x in values] for _ in mode.repeat(step, BATCHES)]
    assert_allclose(found, np.outer(expected, [1, 2]))
    assert len(mode.env.get_collection(ow.Keys.GLOBAL_VARIABLES)) == (6 if zero_debias else 2)


def test_values_can_be_given_names(mode):
    average, x = Average(0.5, name="mean"), mode.tf.constant(4.0)
    mode.run(average.compute_for_values({"a": x}))
    mode.run(average.compute_for_values({"b": x * 2.0}))
    assert [mode.value(average.average(name)) for name in "ab"] == [2, 4]
    assert average.average_name(x) == "a/mean"
    assert average.average("c") is average.average_name(x * 3.0) is None


def test_the_ramp_follows_an_operand(mode):
    count = mode.tf.variable(0)
    average = Average(0.2, num_updates=count)

    def step(x):
        with mode.tf.with_control_dependencies([average.compute_for_values({"x": x})]):
            return count.assign_add(1)

    shadow = 0
    for (x,), decay, _ in zip(BATCHES, [0.1, 2 / 11, 0.2], mode.repeat(step, BATCHES), strict=True):
        shadow += (1 - decay) * (x - shadow)
        assert_allclose(mode.value(average.average("x")), shadow)


def test_shadows_are_restored_into_their_sources(mode, tmp_path):
    partitioner, ones = ow.partitioners.fixed_size_partitioner(2), ow.initializers.Ones()
    table = ow.get_partitioned_variable("t", shape=[3], partitioner=partitioner, initializer=ones)
    w, other = mode.tf.variable(1.0, name="w"), mode.tf.variable(7, name="other")
    average = Average(0.5, name="mean")
    mode.run(average.compute_for_variables([w, table]))
    for variable in (w, *table):
        mode.run(variable.assign(variable * 3.0))
    prefix = ow.Saver().save(mode.session, tmp_path / "model")
    restored = average.variables_to_restore()
    assert set(restored) == {"t/part_0/mean", "t/part_1/mean", "w/mean", "other"}
    assert restored["other"] == other
    ow.Saver(restored).restore(mode.session, prefix)
    assert (mode.value(w), mode.value(table).tolist()) == (1, [1, 1, 1])


def test_refusals(graph):
    w, average = graph.tf.variable(1.0), Average(0.5)
    with pytest.raises(ow.InvalidDataTypeError, match="must be a float, not int32"):
        average.compute_for_variables([w, graph.tf.variable(1)])
    assert average.average(w) is None
    with pytest.raises(ow.InvalidArgumentError, match="known shape"):
        average.compute_for_values([graph.tf.placeholder("float32", [None])])
    for compute, source in (
        (average.compute_for_variables, w),
        (average.compute_for_values, w * w),
    ):
        compute([source])
        with pytest.raises(ow.InvalidArgumentError, match="has an average already"):
            compute([source])
    with pytest.raises(ow.InvalidArgumentError, match="decay must be from 0 to 1"):
        Average(1.5)


def test_a_default_name_does_not_pass_a_shadow_to_another_value(eager):
    average, x = Average(0.5), eager.tf.constant(4.0)
    first = x * 1.0
    average.compute_for_values([first])
    with pytest.raises(ow.InvalidArgumentError, match="another value named 'Mul'"):
        average.compute_for_values([x * 100.0])
    average.compute_for_values([first])
    assert float(average.average(first)) == 3


@pytest.mark.parametrize("wrap", [lambda step: step, ow.function])
def test_a_loop_continues_the_average_of_an_unnamed_value(eager, wrap):
    average, kept = Average(0.5), []

    @wrap
    def step(x):
        loss = eager.tf.math.mean(x, 0)
        average.compute_for_values([loss])
        return loss

    for size in range(1, 6):
        kept.append(step(np.full(size, 32, "float32")))
    assert float(average.average("Mean")) == 31


def test_values_that_one_line_passes_do_not_share_a_shadow(eager):
    x = eager.tf.constant(4.0)

    def track(value):
        average.compute_for_values([value])

    average = Average(0.5)
    with pytest.raises(ow.InvalidArgumentError, match="another value"):
        list(map(track, [x * 1.0, x * 100.0]))
    average = Average(0.5)
    track(x * 1.0)
    with pytest.raises(ow.InvalidArgumentError, match="another value"):
        track(x * 100.0)


def test_debiasing_follows_a_decay_that_ramps_up(mode):
    count = mode.tf.variable(np.int64(0))
    average = Average(0.9, num_updates=count, zero_debias=True)
    batches = [(np.float32([5, value]),) for value in (3, -1, 8, 2, 6)]
    steps = mode.repeat(lambda x: average.compute_for_values({"x": x * 1.0}), batches)
    total, weight = 0, 0
    for number, _ in enumerate(steps):
        decay = (1 + number) / (10 + number)
        total, weight = decay * total + (1 - decay) * batches[number][0], decay * weight + 1 - decay
        np.testing.assert_allclose(mode.value(average.average("x")), total / weight, rtol=1e-5)
        mode.run(count.assign_add(1))
