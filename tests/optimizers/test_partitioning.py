"""How a variable is stored changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimizers.harness import first_weights, make_batches

import opwright as ow

opt = ow.optimizers


def table_of(name, w, count, axis=0, **keywords):
    return ow.get_partitioned_variable(
        name,
        shape=w.shape,
        dtype=w.dtype,
        initializer=ow.initializers.Constant(w),
        partitioner=ow.partitioners.fixed_size_partitioner(count, axis),
        **keywords,
    )


def trained(mode, optimizer, table):
    def step(values):
        return optimizer.minimize(table * values, variables=table)

    list(mode.repeat(step, make_batches(table.shape, 3, False)))
    return mode.value(table)


@pytest.mark.parametrize(
    "make",
    [
        lambda: opt.Adafactor(0.1, 0.8, beta1=0.5, clipping_threshold=0.5),
        lambda: opt.YellowFin(0.1, beta=0.5),
        lambda: opt.AdamW(0.1, weight_decay=0.5, exclude_from_weight_decay=["_1"]),
    ],
    ids=["Adafactor", "YellowFin", "AdamW"],
)
@pytest.mark.parametrize("axis", range(3))
def test_along_any_axis(mode, make, axis):
    w = first_weights((3, 5, 4))
    split = trained(mode, make(), table_of("split", w, 3, axis))
    assert_allclose(split, trained(mode, make(), table_of("whole", w, 1)), rtol=1e-10)


def test_adafactor_needs_every_part(eager):
    first, _ = table_of("t", np.ones((2, 2)), 2)
    with pytest.raises(ow.InvalidArgumentError, match="every part needs a gradient"):
        opt.Adafactor(0.1, 0.8).apply_gradients([(np.ones((1, 2)), first)])


def test_a_rule_for_rows_refuses_rows_that_are_split(eager):
    optimizer = opt.RowwiseAdaGrad()
    with pytest.raises(ow.InvalidArgumentError, match="'t' is split along axis 1"):
        optimizer.create_slots([table_of("t", np.ones((2, 2)), 2, axis=1)])
    assert optimizer.state == []


@pytest.mark.parametrize("make", [opt.RowwiseAdaGrad, lambda: opt.Adafactor(0.1, 0.8, beta1=0.5)])
@pytest.mark.parametrize(("before", "after"), [(3, 2), (3, 1), (1, 2)])
def test_training_resumes_in_another_partitioning(tmp_path, make, before, after):
    w = first_weights((7, 3))

    def run(count, gradients, prefix=None):
        with ow.Ops.create(ow.EagerSession()):
            table, optimizer = table_of("t", w, count), make()
            optimizer.create_slots([table])
            if prefix:
                ow.Saver().restore(None, prefix)
            for (gradient,) in gradients:
                optimizer.apply_gradients([(gradient, table)])
            return table.numpy(), ow.Saver().save(None, tmp_path / f"after{len(gradients)}")

    batches = make_batches(w.shape, 3, False)
    resumed, _ = run(after, batches[2:], run(before, batches[:2])[1])
    assert_allclose(resumed, run(1, batches)[0], rtol=1e-10)


def test_a_list_of_gradients_is_clipped_and_applied_as_one(mode):
    table = table_of("t", np.zeros((4, 1)), 2)

    def step(weights):
        gradients = ow.gradients(table.gather([3, 0, 3]) * weights, [table])
        (clipped,), _ = opt.clip_by_global_norm(gradients, 2.5)
        return opt.GradientDescent(1).apply_gradients([(opt.clip_by_norm(clipped, 1.25), table)])

    list(mode.repeat(step, [(np.array([[1.0], [4], [2]]),)]))
    assert_allclose(mode.value(table).ravel(), [-1, 0, 0, -0.75])


def test_the_average_of_a_table_is_a_table(mode):
    table, average = table_of("t", np.arange(3.0), 2), opt.ExponentialMovingAverage(0.5, name="a")
    assert average.average(table) is None
    mode.run(average.compute_for_variables(table))
    assert average.average_name(table) == "t/a"
    assert mode.value(average.average(table).gather([2, 1])).tolist() == [2, 1]


def test_a_penalty_that_makes_a_table_dense_is_warned_of(mode):
    table = table_of("t", np.ones((4, 500)), 2, regularizer=ow.regularizers.L2(0.5))
    optimizer = opt.GradientDescent(0.5)

    def step(ids):
        return optimizer.minimize(ow.total_loss(table.gather(ids)))

    with pytest.warns(RuntimeWarning, match="the gradient of 't' is dense"):
        list(mode.repeat(step, [(np.array([3]),)]))
    assert mode.value(table)[:, 0].tolist() == [0.5, 0.5, 0.5, 0]


@pytest.mark.filterwarnings("error")
def test_a_tiny_table_may_be_dense(eager):
    table = table_of("t", np.ones((4, 1)), 2, regularizer=ow.regularizers.L2(0.5))
    with eager.env.record():
        loss = ow.total_loss(eager.tf.sum(table.gather([3]), [0, 1]))
    assert ow.gradients(loss, table)[1].numpy().ravel().tolist() == [1, 2]


def test_a_rule_that_reduces_the_whole_refuses_parts(eager):
    rates = dict.fromkeys(["lr", "decay_rate", "clipping_threshold", "epsilon1", "epsilon2"], 0.5)
    optimizer = opt.from_op(ow.ops.train.ApplyUnfactoredAdafactor, **rates)()
    optimizer.create_slots([table_of("whole", np.ones(2), 1)])
    with pytest.raises(ow.InvalidArgumentError, match="'t' is split along axis 0"):
        optimizer.create_slots([table_of("t", np.ones(2), 2)])


def test_a_rule_in_c_takes_parts_only_if_it_is_declared_elementwise(eager, tmp_path):
    (tmp_path / "rule.yaml").write_text(
        "{op: ApplyPlain, summary: S., inputs: {var: 'ref float32[n]', grad: 'float32[n]'},"
        " c: 'for (int64_t i = 0; i < n; i++) var[i] -= grad[i];'}"
    )
    rule, table = ow.load(tmp_path / "rule.yaml").ApplyPlain, table_of("t", np.ones(4, "f"), 2)
    with pytest.raises(ow.InvalidArgumentError, match="'t' is split along axis 0"):
        opt.from_op(rule)().create_slots([table])
    optimizer = opt.from_op(rule, elementwise=True)()
    optimizer.apply_gradients([(np.float32([1, 2, 3, 4]), table)])
    assert eager.value(table).tolist() == [0, -1, -2, -3]


def test_a_regularizer_sees_the_whole_table(mode):
    table_of("t", np.arange(4.0), 2, regularizer=lambda w: mode.tf.math.mean(w, 0))
    assert mode.value(ow.total_loss()) == 1.5
