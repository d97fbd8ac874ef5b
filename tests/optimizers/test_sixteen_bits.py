"""What goes with a float16 or bfloat16 variable is float32."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from optimizers.harness import first_weights, make_batches

import opwright as ow

opt = ow.optimizers
CLASSES = [
    *(each for each in map(vars(opt).get, opt.__all__) if hasattr(each, "rule")),
    opt.from_op(ow.ops.train.ApplyAddSign, alpha=1, sign_decay=1, beta=0.9),
]
for_both_dtypes = pytest.mark.parametrize("dtype", [np.float16, bfloat16])


def slots_of(optimizer):
    return [each for each in optimizer.state if each.name.startswith("Variable")]


@for_both_dtypes
@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_step_is_that_of_float32_with_only_the_weights_rounded(eager, cls, dtype):
    w = first_weights((6, 3), dtype)
    for is_sparse in (False, True):
        batches = make_batches(w.shape, 1, is_sparse, dtype)
        narrow, wide = cls(0.1), cls(0.1)
        (found,) = eager.train(narrow, eager.tf.variable(w), batches, eager.tf.variable(0))
        batches = [(rows.astype("f4"), *ids) for rows, *ids in batches]
        variable = eager.tf.variable(w.astype("f4"))
        (expected,) = eager.train(wide, variable, batches, eager.tf.variable(0))
        assert_array_equal(found, expected.astype(dtype))
        for ours, theirs in zip(slots_of(narrow), slots_of(wide), strict=True):
            assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-6, strict=True)


def test_only_the_variable_of_an_update_decides_its_dtype(eager):
    half, single = (eager.tf.variable(np.ones(1, each)) for each in ("f2", "f4"))
    assert eager.tf.train.apply_momentum(half, single, 1, np.float32([1e-6]), 1).dtype == "f2"
    assert single.numpy() == np.float32(1 + 1e-6)
    with pytest.raises(ow.InvalidDataTypeError):
        eager.tf.train.apply_momentum(single, half, 1, np.float32([1]), 1)


@pytest.mark.parametrize("name", ["GradientDescent", "Momentum"])
@pytest.mark.parametrize("lookup", ["gather", "bag", "parts", "bag of parts"])
def test_the_sum_for_a_repeated_id_does_not_overflow(mode, name, lookup):
    table = ow.get_partitioned_variable(
        "table",
        shape=[2, 1],
        dtype="float16",
        initializer=ow.initializers.Zeros(),
        partitioner=ow.partitioners.fixed_size_partitioner(2 if "parts" in lookup else 1),
    )
    tf, ids, (whole, *_) = mode.tf, np.ones(4096, "int32"), table
    look_up = {
        "gather": lambda: whole.gather(ids),
        "bag": lambda: tf.nn.embedding_bag(whole, ids, [0]),
        "parts": lambda: table.gather(ids),
        "bag of parts": lambda: table.embedding_bag(ids, [0]),
    }[lookup]
    optimizer = getattr(opt, name)(2.0**-10)

    def step(scale):
        return optimizer.minimize(tf.dtypes.cast(look_up(), "float32") * scale)

    list(mode.repeat(step, [(np.float32(64),)]))
    assert mode.value(table).tolist() == [[0], [-256]]


@pytest.mark.parametrize("aggregation", ow.Aggregation)
def test_the_terms_of_a_gradient_are_added_in_float32(eager, aggregation):
    w = eager.tf.variable(np.ones(1, bfloat16))
    with eager.env.record():
        ys = [-w for _ in range(300)]
    gradient = ow.gradients(ys, w, aggregation=aggregation)
    assert (gradient.dtype, float(gradient)) == (bfloat16, -300)


def test_a_float32_gradient_is_not_rounded_on_its_way_to_the_slots(eager):
    w, optimizer = eager.tf.variable(np.ones(1, "f2")), opt.Momentum()
    optimizer.apply_gradients([(np.float32([1e-9]), w)])
    assert optimizer.state[0].numpy() == np.float32(1e-9)


def test_a_subclass_gets_float32_slots_and_gradients(mode):
    class Summing(opt.Optimizer):
        def create_slots(self, variables):
            self.total = self._zeros_slot("total", variables[0], self.name)

        def apply_dense(self, gradient, variable, iteration):
            return variable.assign(self.total.assign(self.total + gradient))

        apply_sparse = None

    w = mode.tf.variable(np.zeros(1, bfloat16))
    batches = [(np.array([each], bfloat16),) for each in (256, 1, 1)]
    assert mode.train(Summing(), w, batches)[-1] == 258


@for_both_dtypes
def test_moving_averages_take_small_steps(mode, dtype):
    w, average = mode.tf.variable(np.ones(1, dtype)), opt.ExponentialMovingAverage(1 - 2**-14)
    updates = [average.compute_for_variables([w]), average.compute_for_values({"w": -w})]
    mode.run(w.assign([2]))
    mode.run(average.compute_for_variables([w]) if mode.env.is_eager else updates[0])
    assert mode.value(average.average(w)) == np.float32(1 + 2**-14)
    assert average.average("w").dtype == np.float32


def test_a_rule_in_c_whose_state_would_be_16_bit_is_refused(eager, tmp_path):
    (tmp_path / "rule.yaml").write_text(
        "{op: ApplyNothing, summary: S., attrs: {T: [float16, float32]},"
        " inputs: {var: ref T, total: ref T, grad: T}, c: 'return OW_BODY_OK;'}"
    )
    optimizer = opt.from_op(ow.load(tmp_path / "rule.yaml").ApplyNothing)()
    optimizer.create_slots([eager.tf.variable([1.0])])
    with pytest.raises(ow.InvalidDataTypeError, match="would keep total in float16"):
        optimizer.create_slots([eager.tf.variable(np.float16([1]))])


@pytest.mark.parametrize("name", ["Ftrl", "AdaGradDA"])
def test_weights_that_are_solved_from_sums_take_small_steps(eager, name):
    narrow, wide = (
        eager.train(getattr(opt, name)(0.01), eager.tf.variable(w), [(w + 1,)] * 600)[-1]
        for w in (np.zeros(1, bfloat16), np.zeros(1, "f4"))
    )
    assert_allclose(narrow.astype("f4"), wide, rtol=2**-8)
