"""`ow.function` does what the undecorated Python does, or says why it cannot."""

import copy
import gc
import sys
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from doc_blocks import run_blocks

import opwright as ow
from opwright.runtime.transforms.tracing.function import EXACT_TRACES, MAX_TRACES


@pytest.fixture
def env():
    with ow.EagerSession() as session:
        yield session


@pytest.fixture
def tf(env):
    return ow.Ops.create(env)


def floats(*values):
    return np.array(values, "float32")


def listed(operand):
    return operand.numpy().tolist()


def test_python_runs_once_for_each_signature(tf):
    seen = []

    @ow.function
    def scale(x, factor=2):
        seen.append((x.dtype.name, x.shape, factor))
        return tf.math.mul(x, factor)

    assert listed(scale(floats(1, 2))) == [2, 4]
    assert listed(scale(floats(3, 4))) == [6, 8]
    assert listed(scale(floats(3, 4), factor=3)) == [9, 12]
    assert listed(scale(np.array([5]))) == [10]
    assert seen == [("float32", (2,), 2), ("float32", (2,), 3), ("int64", (1,), 2)]
    assert scale.trace_count == 3


def test_values_that_compare_equal_but_differ_get_their_own_traces():
    describe = ow.function(repr)
    values = [1, 1.0, True, 0.0, -0.0, (1,), [1], {"a": 1}, {"b": 1}, np.float32, float("nan")]
    assert [describe(each) for each in values] == list(map(repr, values))
    assert describe(float("nan")) == "nan"
    assert describe.trace_count == len(values)


def test_nests_go_in_and_come_out(tf):
    Pair = namedtuple("Pair", "first second")
    constant = tf.constant(7.0)

    @ow.function
    def swap(pair, *, extra):
        return {"pair": Pair(pair.second, pair.first + extra["x"][0]), "rest": [None, constant]}

    for value in (1, 2):
        extra = {"x": [np.float32(value)]}
        result = swap(Pair(floats(1), tf.constant(floats(value))), extra=extra)
        assert [listed(each) for each in result["pair"]] == [[value], [1 + value]]
        assert result["pair"].first.env is tf.scope.env
        assert result["rest"] == [None, constant]
    assert swap.trace_count == 1


def test_results_are_read_only_and_independent_of_later_calls(tf):
    same = ow.function(lambda x: (x, tf.math.neg(x)))
    x = floats(1)
    first = same(x)
    x[0] = 2
    same(x)
    assert [listed(each) for each in first] == [[1], [-1]]
    assert not any(each.numpy().flags.writeable for each in first)
    assert x.flags.writeable


def test_strings_slices_and_ops_with_several_outputs(tf):
    same = ow.function(lambda x: x)
    assert [listed(same(np.array([word]))) for word in ("a", "bcd")] == [["a"], ["bcd"]]
    assert same.trace_count == 1
    slices = ow.IndexedSlices(tf.constant(floats(4)), tf.constant([1]), (2,))
    assert listed(same(slices).to_dense()) == [0, 4]
    found = ow.function(tf.unique)(np.array([3, 3, 5]))
    assert (listed(found.y), listed(found.idx)) == ([3, 5], [0, 0, 1])


def test_updates_run_in_program_order_on_the_eager_storage(tf):
    v = tf.variable(floats(1))

    @ow.function
    def step(x):
        before = v.read()
        v.assign_add(x)
        between = v * 1
        v.assign(v * 10)
        return before, between

    assert [listed(each) for each in step(floats(2))] == [[1], [3]]
    assert listed(v) == [30]
    v.assign([0])
    assert [listed(each) for each in step(floats(5))] == [[0], [5]]
    assert listed(v) == [50]


def test_variables_are_arguments_by_identity(tf):
    add = ow.function(lambda v, x: v.assign_add(x))
    first, second = tf.variable(floats(0)), tf.variable(floats(10))
    for v in (first, second, first):
        assert add(v, floats(1)) == v.handle
    assert (listed(first), listed(second), add.trace_count) == ([2], [11], 2)


def test_a_partitioned_variable_is_never_joined(tf):
    halves = ow.partitioners.fixed_size_partitioner(2)
    with tf:
        table = ow.get_partitioned_variable("t", shape=[4, 2], partitioner=halves)
    look_up = ow.function(lambda table, ids: (table, table.gather(ids)))
    for ids in ([3, 0], [1, 2]):
        same, rows = look_up(table, np.array(ids))
        assert same is table
        assert listed(rows) == table.numpy()[ids].tolist()
    assert look_up.trace_count == 1


def test_init_scope_work_runs_once_and_for_real(tf):
    state = []

    @ow.function
    def count(x):
        if not state:
            state.append(tf.variable(tf.ones_like(tf.constant(floats(0))) * 2))
            tf.with_init_scope().assign_add(state[0], tf.constant(floats(3)) + 1)
        return state[0].assign_add(x) * 1

    assert [listed(count(floats(1))) for _ in range(2)] == [[7], [8]]


def test_gradients_inside_reach_variables_arguments_and_constants(env, tf):
    table, scale = tf.variable(floats(1, 2, 3)), tf.constant(2.0)

    @ow.function
    def differentiate(ids, x):
        with env.record():
            loss = tf.sum(table.gather(ids) * x * scale, 0)
        return ow.gradients(loss, [table, x, scale])

    rows, dx, dscale = differentiate(np.array([2, 2]), floats(1, 10))
    assert isinstance(rows, ow.IndexedSlices)
    assert (listed(rows.to_dense()), listed(dx), listed(dscale)) == ([0, 0, 22], [6, 6], 33)


@pytest.mark.parametrize("name", ["GradientDescent", "AdaGrad", "Adam", "Ftrl", "Adafactor"])
def test_an_optimizer_steps_as_it_does_eagerly(env, tf, name):
    def train(wrap):
        table, bias = tf.variable(np.ones((5, 2), "float32")), tf.variable(floats(1, 2))
        iteration = tf.variable(0)
        optimizer = getattr(ow.optimizers, name)(0.1)

        @wrap
        def step(ids):
            with env.record():
                loss = tf.math.square(table.gather(ids) + bias)
            optimizer.minimize(loss, variables=[table, bias], iteration=iteration)

        for count in range(1, 8):
            step(np.arange(count) % 4)
        return listed(table), listed(bias), int(iteration)

    assert train(ow.function) == train(lambda step: step)


def test_array_arguments_join_the_session_of_the_closure(tf):
    v, optimizer = tf.variable(floats(1)), ow.optimizers.GradientDescent(1.0)
    ow.function(lambda x: optimizer.apply_gradients([(x * 2, v)]))(floats(3))
    assert listed(v) == [-5]


def test_random_ops_and_variable_scopes_work_as_they_do_eagerly(tf):
    @ow.function
    def draw():
        with tf, ow.variable_scope("layer", reuse=ow.Reuse.REUSE_OR_CREATE_NEW):
            weights = ow.get_variable("w", shape=[8])
        return weights * 1, tf.random.random_seed()

    (weights, seed), (same_weights, other_seed) = draw(), draw()
    assert listed(weights) == listed(same_weights) != [0] * 8
    assert listed(seed) != listed(other_seed)


def test_a_changing_batch_stops_retracing(tf):
    total = ow.function(lambda x: tf.sum(x, 0))
    for rows in range(1, 20):
        assert listed(total(np.ones((rows, 2), "float32"))) == [rows] * 2
    assert total.trace_count == EXACT_TRACES + 1
    assert total.graph_for(np.ones((50, 2), "float32")).output("argument").shape == (None, 2)
    assert listed(total(np.ones((4, 3), "float32"))) == [4] * 3


def test_a_training_step_on_a_changing_batch_stops_retracing(tf):
    table, w = tf.variable(np.ones((9, 2), "float32")), tf.variable(np.ones((2, 2), "float32"))
    optimizer = ow.optimizers.AdaGrad(0.1)

    @ow.function
    def step(ids):
        with tf.scope.env.record():
            rows = tf.gather(table, ids, 0)
            scores = tf.nn.softmax(tf.train.batch_mat_mul(rows, w) * rows.shape[-1]) * rows
            loss = tf.math.mean(tf.concat([scores, rows], 0), [0, 1, 2])
        optimizer.minimize(loss)

    for count in range(2, 9):
        step(np.ones((count, 3), "int32"))
    before = step.trace_count
    step(np.ones((20, 3), "int32"))
    assert step.trace_count == before


def test_python_that_needs_sizes_keeps_getting_them(tf):
    mean = ow.function(lambda x: tf.sum(x, 0) / float(x.shape[0]))
    assert [float(mean(np.full(n, 2, "float32"))) for n in range(1, 9)] == [2] * 8


def test_a_declared_signature_traces_once_and_checks(tf):
    @ow.function(signature=[("float32", [None, 2]), None, ("float32", [])])
    def total(x, axis, factor=1):
        return tf.sum(x, axis) * factor

    assert listed(total([[1, 2]], 0)) == [1, 2]
    assert listed(total(np.ones((5, 2), "float32"), factor=0.5, axis=0)) == [2.5, 2.5]
    assert total.trace_count == 1
    with pytest.raises(ow.ShapeMismatchError, match=r"argument 0 has shape \(2,\)"):
        total(floats(1, 2), 0)
    with pytest.raises(ow.InvalidDataTypeError, match="argument 0 has dtype float64"):
        total(np.ones((1, 2)), 0)
    with pytest.raises(ow.InvalidArgumentError, match=r"\(dtype, shape\)"):
        ow.function(abs, signature=["float32"])


def test_a_signature_converts_and_checks_an_inlined_call_too():
    times = ow.function(lambda a, b: a * b, signature=[("float32", ["n"])] * 2)
    assert listed(ow.function(lambda a: times(a, [3, 4]))(floats(1, 2))) == [3, 8]
    with ow.EagerSession.default().record():
        assert listed(times([1, 2], [3, 4])) == [3, 8]
        with pytest.raises(ow.ShapeMismatchError, match="n is 2"):
            times([1, 2], [3])
    x = ow.Ops.create(ow.Graph()).placeholder("float32", [None])
    assert ow.Session(x.env).run(times([3, 4], x), {x: [1, 2]}).tolist() == [3, 8]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: isinstance(x.shape[0], int),
        lambda x: x.symbolic_shape[0] == 7,
        lambda x: x.symbolic_shape[0] > 4,
        lambda x: x.symbolic_shape[0] % 2,
    ],
)
def test_no_use_of_a_changing_size_goes_unnoticed(use):
    scale = ow.function(lambda x: x * float(use(x)))
    for length in (2, 3, 4, 7):
        x = ow.Ops.create().constant(np.ones(length, "float32"))
        assert listed(scale(x)) == [float(use(x))] * length


def test_the_cache_is_bounded(tf):
    add = ow.function(tf.math.add)
    oldest = weakref.ref(add.graph_for(floats(0), 0))
    with pytest.warns(UserWarning, match="NumPy scalars"):
        for number in range(1, MAX_TRACES + 1):
            assert listed(add(floats(1), number)) == [number + 1]
    gc.collect()
    assert oldest() is None


@pytest.mark.parametrize("read", [float, bool, np.asarray, np.from_dlpack, listed])
def test_python_cannot_read_what_changes(tf, read):
    v = tf.variable(1.0)
    for symbolic in (lambda x: x + 1, lambda _: v, lambda _: v.read(), lambda _: v * 2):
        with pytest.raises(ow.FailedPreconditionError, match="is traced"):
            ow.function(lambda x, symbolic=symbolic: read(symbolic(x)))(np.float32(1))
    assert float(v + 1) == 2  # a failed trace diverts nothing any more


def test_python_can_read_what_does_not_change(tf):
    assert ow.function(lambda: float(tf.constant(2.0) * 3))() == 6


def test_a_variable_cannot_be_frozen_into_a_constant(tf):
    v = tf.variable(1.0)
    with pytest.raises(ow.FailedPreconditionError, match="is traced"):
        ow.function(lambda: tf.constant(v))()


def test_an_escaped_operand_is_refused(tf):
    kept = []
    ow.function(lambda x: kept.append(tf.math.neg(x)))(floats(1))
    uses = [listed, lambda x: x + 1, ow.function(tf.math.neg), lambda x: ow.function(lambda: -x)()]
    for use in uses:
        with pytest.raises(ow.FailedPreconditionError, match="outside that trace"):
            use(kept[0])


def test_bad_calls_are_refused(env, tf):
    same = ow.function(lambda *xs: xs)
    with pytest.raises(ow.InvalidArgumentError, match="unhashable type: 'set'"):
        same({1})
    with pytest.raises(ow.InvalidArgumentError, match="operands of both"):
        same(tf.constant(1), ow.Ops.create().constant(1))
    with pytest.raises(ow.InvalidArgumentError, match="must be a Variable"):
        ow.function(tf.assign)(floats(1), floats(2))
    negate = ow.function(tf.math.neg)
    negate(floats(1))
    env.close()
    with pytest.raises(ow.FailedPreconditionError, match="closed"):
        negate(floats(1))


def test_nested_functions_inline(tf):
    inner = ow.function(lambda x: x * 2)
    outer = ow.function(lambda x: inner(inner(x)))
    assert (listed(outer(tf.constant(1.0))), inner.trace_count) == (4, 0)


def test_each_object_has_its_own_traces_which_go_with_it(tf):
    class Scaler:
        def __init__(self, factor):
            self.factor = tf.variable(factor)

        @ow.function
        def apply(self, x):
            return x * self.factor

    double = Scaler(2.0)
    assert listed(double.apply(floats(1))) == [2]
    triple = copy.copy(double)
    triple.factor = tf.variable(3.0)
    assert [listed(each.apply(floats(2))) for each in (double, triple)] == [[4], [6]]
    assert double.apply.trace_count == 1
    graph = weakref.ref(double.apply.graph_for(floats(1)))
    del double
    gc.collect()
    assert graph() is None


def test_in_a_graph_the_python_builds_nodes():
    square = ow.function(lambda x: x * x, signature=[("float32", None)])
    graph = ow.Graph()
    x = ow.Ops.create(graph).placeholder("float32", [])
    with ow.Session(graph) as session:
        assert session.run(ow.gradients(square(x), x), {x: 3}) == 6
        assert session.run(ow.function(lambda xs: -xs[0])([x]), {x: 3}) == -3


def test_gradients_are_never_silently_lost(env, tf):
    w, other, x = tf.variable(3.0), tf.variable(5.0), tf.constant(2.0)
    model = ow.function(lambda x: x * w + tf.stop_gradient(other))
    with env.record():
        assert [float(each) for each in ow.gradients(model(x), [w, x])] == [2, 3]
    y = model(x)
    with env.record():
        loss = y * other
    for source in (w, x):
        with pytest.raises(ow.FailedPreconditionError, match="not recorded"):
            ow.gradients(loss, source)
    assert float(ow.gradients(loss, other)) == 11


def test_an_update_makes_recorded_reads_stale(env, tf):
    w = tf.variable(3.0)
    with env.record():
        loss = w * w
    ow.function(lambda: w.assign(1.0))()
    with pytest.raises(ow.FailedPreconditionError, match="updated after it was read"):
        ow.gradients(loss, w)


def test_threads_share_one_trace_and_are_not_diverted_by_it(tf):
    with ThreadPoolExecutor(8) as pool, ThreadPoolExecutor(1) as bystander:

        @ow.function
        def shift(x):
            return tf.math.add(x, bystander.submit(lambda: float(v + 1)).result())

        v = tf.variable(1.0)
        results = pool.map(lambda number: float(shift(np.float32(number))), range(200))
        assert list(results) == list(range(2, 202))
    assert shift.trace_count == 1


def test_the_page(tmp_path):
    page = Path(__file__).parents[2] / "docs/function.md"
    assert run_blocks(page.read_text(), tmp_path, Path(sys.executable).parent) == 2


def is_five_or_fails(x):
    try:
        return range(x.shape[0]) == range(5)
    except TypeError:
        return False


@pytest.mark.parametrize(
    "is_five",
    [
        lambda x: x.shape[0] == 5,
        lambda x: x.size == 5,
        lambda x: len(x) == 5,
        lambda x: x.shape[0] * 2 == 10,
        is_five_or_fails,
    ],
)
def test_a_branch_on_a_size_is_right_however_many_sizes_came_before(is_five):
    traced = ow.function(lambda x: x * (2.0 if is_five(x) else 3.0))
    firsts = [traced(np.ones(size, "float32")).numpy()[0] for size in range(1, 7)]
    assert firsts == [3, 3, 3, 3, 2, 3]
