"""The base class: its sequence, its state and its refusals."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimizers.harness import Mode

import opwright as ow

opt = ow.optimizers
ONE = np.ones(1, "float32")


class Spy(opt.Optimizer):
    """Gradient descent at rate 1, written with the hooks."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.calls = []

    def create_slots(self, variables):
        self.calls.append(("create_slots", variables[0].env.current_scope.is_init))
        for variable in variables:
            self._zeros_slot("last", variable, self.name)
        self._get_or_create_non_slot_variable("count", 0)

    def prepare(self, iteration):
        self.calls.append(("prepare", iteration))

    def apply_dense(self, gradient, variable, iteration):
        self.calls.append(("dense", gradient.dtype))
        return variable.assign_sub(self._get_slot("last", variable).assign(gradient))

    def apply_sparse(self, gradient, variable, iteration):
        self.calls.append(("sparse", gradient.dtype))
        self.slices = gradient
        return variable.assign_scatter_sub(gradient.indices, gradient.values)

    def finish(self, update_ops, name_scope):
        self.calls.append((name_scope, len(update_ops)))
        return super().finish(update_ops, name_scope)


def names(variables):
    return [variable.name for variable in variables]


def slices(mode, values, ids, rows, **keywords):
    return ow.IndexedSlices(mode.tf.constant(values), mode.tf.constant(ids), (rows,), **keywords)


def test_hooks_run_in_order_on_gradients_of_the_variables_dtype(mode):
    a, b, c = (mode.tf.variable(np.zeros(3), name=name) for name in "abc")
    step, spy = mode.tf.variable(5), Spy()
    pairs = [(mode.tf.constant([1.0, 2, 3]), a), (slices(mode, [1.0], [2], 3), b), (None, c)]
    mode.run(spy.apply_gradients(pairs, iteration=step))
    hooks = [("create_slots", True), ("prepare", step), ("dense", "f8"), ("sparse", "f8")]
    assert spy.calls == [*hooks, ("Finish", 2)]
    assert [mode.value(each).tolist() for each in (a, b, step)] == [[-1, -2, -3], [0, 0, -1], 6]
    assert names(spy.state) == ["Spy/count", "a/Spy/last", "b/Spy/last"]
    assert spy._slot_names == {"last"} and spy._get_slot("last", c) is None


def test_rows_are_summed_in_the_order_first_seen_unless_that_is_needless(mode):
    w, spy = mode.tf.variable(np.zeros(8, "float32")), Spy()
    repeated = slices(mode, [1.0, 2, 4], [7, 2, 7], 8)
    spy.apply_gradients([(repeated, w)])
    assert mode.value(spy.slices.indices).tolist() == [7, 2]
    assert mode.value(spy.slices.values).tolist() == [5, 2]
    distinct = slices(mode, [1.0], [7], 8, is_merged=True)
    spy.apply_gradients([(distinct, w)])
    assert spy.slices is distinct
    spy.ignore_duplicate_sparse_indices = True
    spy.apply_gradients([(repeated, w)])
    assert spy.slices is repeated


def test_only_plain_descent_and_adafactor_skip_the_summing():
    classes = [getattr(opt, name) for name in opt.__all__ if hasattr(getattr(opt, name), "rule")]
    skipping = [cls for cls in classes if cls().ignore_duplicate_sparse_indices]
    assert skipping == [opt.Adafactor, opt.GradientDescent]
    assert not opt.GradientDescent(momentum=0.5).ignore_duplicate_sparse_indices


def test_the_graph_of_a_step(graph):
    with graph.tf.with_device("/cpu:1") as elsewhere:
        w = elsewhere.variable([1.0], name="layer/w")
    step = graph.tf.with_device("/cpu:2").variable(0)
    adam = opt.Adam(use_locking=True)
    last = adam.minimize(w * w, iteration=step, name="Train")
    (update,) = (op for op in graph.env.operations if op.type == "ResourceApplyAdam")
    assert update.name.startswith("Train/Update/layer/w/") and update.attrs["use_locking"]
    assert {each.op.device for each in (update, *adam.state)} == {"/cpu:1"}
    assert last.op.device == "/cpu:2"
    (finish,) = last.op.control_inputs
    assert finish.name == "Train/Finish"
    powers = [op for op in finish.control_inputs if op.type == "AssignMul"]
    assert [op.control_inputs for op in powers] == [(update,), (update,)]
    assert graph.env.get_collection(ow.Keys.TRAIN_OP) == [last.op]


def test_schedules_see_the_step_before_it_advances(mode):
    w, step = mode.tf.variable([0.0]), mode.tf.variable(0)
    optimizer = opt.GradientDescent(8.0, decay=opt.ExponentialDecay(0.5, 1))
    assert mode.train(optimizer, w, [(ONE,)] * 3, step) == [-8, -12, -14]


def test_a_hyperparameter_can_be_fed(graph):
    w, rate = graph.tf.variable([0.0]), graph.tf.placeholder("float32", [])
    op = opt.AdaGrad(rate, 0).minimize(w * 3.0)
    assert graph.session.run(w, feeds={rate: 0.5}, targets=[op]) == -0.5


@pytest.mark.parametrize("gating", ow.Gating)
@pytest.mark.parametrize("aggregation", ow.Aggregation)
def test_gating_and_aggregation_change_no_result(mode, gating, aggregation):
    a, b = mode.tf.variable([1.0, 2.0]), mode.tf.variable([3.0, 4.0])

    def step(x):
        return opt.GradientDescent(1).minimize(
            a * b + a.gather([0, 0]) * x,
            loss_gradients=[1.0, 2.0],
            gating=gating,
            aggregation=aggregation,
            colocate_gradients_with_ops=True,
        )

    list(mode.repeat(step, [(ONE,)]))
    assert [mode.value(each).tolist() for each in (a, b)] == [[-5, -6], [2, 0]]


def test_compute_gradients_covers_trainable_floats_and_streaming_ports(mode):
    used, unused = mode.tf.variable([2.0]), mode.tf.variable([2.0])
    frozen, port = (mode.tf.variable([3.0], trainable=False) for _ in range(2))
    counter, optimizer = mode.tf.variable(0), opt.AdaGrad(1.0)
    mode.env.add_to_collection(ow.Keys.STREAMING_MODEL_PORTS, port)

    def step(x):
        loss = used * frozen * port * x
        pairs = optimizer.compute_gradients(loss)
        assert [variable for _, variable in pairs] == [used, unused, port]
        assert [gradient is None for gradient, _ in pairs] == [False, True, False]
        assert [v for _, v in optimizer.compute_gradients(loss, variables=[frozen])] == [
            frozen,
            port,
        ]
        return optimizer.apply_gradients(pairs, iteration=counter)

    list(mode.repeat(step, [(ONE,)]))
    assert [mode.value(each) for each in (used, unused, frozen, port)] == [1, 2, 3, 3]
    assert len(optimizer.state) == 1


def test_state_is_named_by_the_optimizer_alone(mode):
    b, a = mode.tf.variable([1.0], name="b"), mode.tf.variable([1.0], name="a")
    first, second = opt.Adam(), opt.Adam()
    assert first.state == []
    settings = {"reuse": ow.Reuse.REUSE_EXISTING_ONLY, "regularizer": ow.regularizers.L2()}
    with ow.variable_scope("Adam", **settings):
        first.apply_gradients([(ONE, b), (ONE, a)], name="Other")
    first.apply_gradients([(ONE, a)])
    second.apply_gradients([(ONE, a)])
    powers = ["Adam/beta1_power", "Adam/beta2_power"]
    assert names(first.state) == [*powers, "a/Adam/m", "a/Adam/v", "b/Adam/m", "b/Adam/v"]
    assert names(second.state)[1:3] == ["Adam_1/beta2_power", "a/Adam_1/m"]
    assert set(first.state) <= set(mode.env.get_collection(ow.Keys.GLOBAL_VARIABLES))
    assert mode.env.get_collection(ow.Keys.TRAINABLE_VARIABLES) == [b, a]
    assert not mode.env.get_collection(ow.Keys.REGULARIZATION_LOSSES)


def test_one_optimizer_keeps_separate_state_in_each_environment():
    spy, modes = Spy(), [Mode("graph"), Mode("eager")]
    for mode in modes:
        with pytest.raises(ow.NotFoundError, match="count"):
            spy._get_non_slot_variable("count", mode.env)
        spy.apply_gradients([(ONE, mode.tf.variable([1.0], name="w"))])
    for mode in modes:
        with mode.tf:
            assert names(spy.state) == ["Spy/count", "w/Spy/last"]
            assert {each.env for each in spy.state} == {mode.env}
            assert spy._get_non_slot_variable("count") == spy.state[0]
    assert len(spy._get_non_slot_variables()) == 2


def test_a_non_slot_variable_can_ignore_the_scopes_colocation(graph):
    a, b, spy = graph.tf.with_device("/cpu:1").variable(0.0), graph.tf.variable(0.0), Spy()
    with graph.tf.colocate_with([a]):
        joined = spy._get_or_create_non_slot_variable("joined", 0, [b])
        apart = spy._get_or_create_non_slot_variable("apart", 0, [b], ignore_existing=True)
    assert (joined.op.device, apart.op.device) == ("/cpu:1", "")
    assert spy._get_or_create_non_slot_variable("joined", 1, [b], ignore_existing=True) is joined


def test_the_slots_of_parts(mode):
    partitioner = ow.partitioners.fixed_size_partitioner(2)
    table = ow.get_partitioned_variable("t", shape=[3, 2], partitioner=partitioner)
    before, whole, rowwise = mode.value(table), opt.Momentum(1), opt.RowwiseAdaGrad()
    gradient = np.arange(6, dtype="float32").reshape(3, 2)
    mode.run(whole.apply_gradients([(gradient, table)]))
    assert_allclose(mode.value(table), before - gradient)
    info = whole.state[1].partition_info
    assert (info.full_name, info.full_shape, info.offsets) == (
        "t/Momentum/momentum",
        (3, 2),
        (2, 0),
    )
    rowwise.create_slots([table])
    assert [str(slot.partition_info) for slot in rowwise.state] == ["3 0,2", "3 2,1"]


def test_variables_of_several_dtypes_share_a_step(mode):
    variables = [mode.tf.variable(np.ones(1, dtype)) for dtype in ("f2", "f4", "f8")]
    mode.run(opt.Adam(0.25, epsilon=0).apply_gradients([(ONE, each) for each in variables]))
    for variable, tolerance in zip(variables, (1e-3, 1e-5, 1e-14), strict=True):
        assert_allclose(mode.value(variable), 0.75, tolerance)


def test_threads_can_share_an_optimizer(eager):
    both_prepared = Barrier(2, timeout=30)

    class Meeting(opt.Momentum):
        def prepare(self, iteration):
            super().prepare(iteration)
            both_prepared.wait()

    w, optimizer = eager.tf.variable([0.0]), Meeting(1)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(optimizer.apply_gradients, [[(ONE, w)]] * 2))
    assert w.numpy() == -2 and len(optimizer.state) == 1


INVALID, DTYPE, SHAPE = ow.InvalidArgumentError, ow.InvalidDataTypeError, ow.ShapeMismatchError
REFUSED_PAIRS = [
    (lambda w, v: (ONE, w), INVALID, "'w' is listed twice"),
    (lambda w, v: ("text", v), INVALID, "gradient of 'v' must be an operand"),
    (lambda w, v: (ONE, ONE), INVALID, "expected a Variable"),
    (lambda w, v: v, INVALID, "pair"),
    (lambda w, v: (np.ones(1, int), v), DTYPE, "int64"),
    (lambda w, v: (np.ones(2), v), SHAPE, r"\(2,\), but the variable has \(1,\)"),
    (lambda w, v: (ow.IndexedSlices(ONE, np.zeros(2, int), (1,)), v), SHAPE, "not rows"),
    (lambda w, v: (Mode("eager").tf.constant(ONE), v), INVALID, "not of"),
    (lambda w, v: (ONE, Mode("eager").tf.variable(ONE)), INVALID, "not of"),
]


@pytest.mark.parametrize(("pair", "error", "message"), REFUSED_PAIRS)
def test_a_bad_pair_changes_nothing(mode, pair, error, message):
    w, v, adam = mode.tf.variable(ONE, name="w"), mode.tf.variable(ONE, name="v"), opt.Adam()
    with pytest.raises(error, match=message):
        adam.apply_gradients([(ONE, w), pair(w, v)])
    assert mode.value(w) == 1 and adam.state == []


@pytest.mark.parametrize("name", ["Adam", "Ftrl", "YellowFin"])
def test_an_id_out_of_range_changes_nothing(mode, name):
    w, optimizer = mode.tf.variable([1.0, 1.0]), getattr(opt, name)()
    mode.train(optimizer, w, [(np.ones(2, "float32"),)])
    before = [mode.value(each).tolist() for each in (w, *optimizer.state)]
    with pytest.raises(INVALID):
        mode.train(optimizer, w, [(np.ones(2, "float32"), np.array([0, 2]))])
    assert [mode.value(each).tolist() for each in (w, *optimizer.state)] == before


def test_other_refusals(graph):
    tf, adam = graph.tf, opt.Adam()
    with pytest.raises(INVALID, match="no variables to optimize"):
        adam.minimize(tf.constant(1.0))
    w = tf.variable([1.0])
    with pytest.raises(INVALID, match="no variable has a gradient"):
        adam.minimize(tf.constant(1.0))
    with pytest.raises(DTYPE, match="float32 or float64, but is float16"):
        adam.minimize(tf.dtypes.cast(w, "float16"))
    with pytest.raises(ow.NotFoundError):
        adam.minimize(tf.variable([0.0]).assign_add(w), variables=[w])
    for iteration in (0, tf.variable(0.0), tf.variable([0])):
        with pytest.raises(INVALID, match="iteration must be a scalar int32 or int64"):
            adam.minimize(w * w, iteration=iteration)
    for needy in (opt.Adafactor(), opt.Adafactor(0.1), opt.Adam(decay=opt.CosineDecay(3))):
        with pytest.raises(INVALID, match="`iteration`"):
            needy.minimize(w * w)
    with pytest.raises(ow.FailedPreconditionError, match="prepare"):
        adam.apply_dense(w, w, None)


def test_an_eager_loss_must_be_recorded(eager):
    w = eager.tf.variable([1.0])
    with pytest.raises(ow.FailedPreconditionError, match="record"):
        opt.Adam().minimize(w * w)


@pytest.mark.parametrize(
    ("name", "keywords", "error", "message"),
    [
        ("Adam", {"beta1": 1}, INVALID, "beta1 must be at least 0 and below 1, but is 1"),
        ("Adam", {"learning_rate": "0.1"}, DTYPE, "learning_rate must be a number"),
        ("Adam", {"learning_rate": float("nan")}, INVALID, "NaN"),
        ("Adam", {"learning_rate": np.ones(2)}, SHAPE, "scalar"),
        ("Adam", {"beta_1": 0.5}, INVALID, "no hyper-parameter 'beta_1'"),
        ("Adam", {"lr": 0.5}, INVALID, "no hyper-parameter 'lr'"),
        ("Adam", {"decay": 0.5}, DTYPE, "schedule"),
        ("Adam", {"name": "a b"}, INVALID, "name"),
        ("AdaGrad", {"lazy": False}, INVALID, "lazy"),
        ("GradientDescent", {"momentum": -1}, INVALID, "momentum"),
        ("AdaDelta", {"epsilon": 0}, INVALID, "above 0"),
        ("AdaGradDA", {"l1": -1}, INVALID, "l1"),
        ("Ftrl", {"learning_rate_power": 0.5}, INVALID, "at most 0"),
        ("Ftrl", {"l2_shrinkage": -1}, INVALID, "l2_shrinkage"),
        ("YellowFin", {"curvature_window_width": 0}, INVALID, "curvature_window_width"),
    ],
)
def test_bad_hyperparameters(name, keywords, error, message):
    with pytest.raises(error, match=message):
        getattr(opt, name)(**keywords)


def test_optimizers_find_their_restored_state_in_any_order(tmp_path):
    def run(turns, prefix=None):
        with ow.Ops.create(ow.EagerSession()) as tf:
            nets = {name: (tf.variable([1.0], name=name), opt.Adam(0.1)) for name in "abc"}
            if prefix:
                ow.Saver().restore(None, prefix)
            for w, optimizer in map(nets.get, turns):
                optimizer.apply_gradients([(w * w, w)])
            weights = [float(w) for w, _ in nets.values()]
            return weights, ow.Saver().save(None, tmp_path / turns)

    _, prefix = run("aaab")
    assert run("cba", prefix)[0] == run("aaabcba")[0]
