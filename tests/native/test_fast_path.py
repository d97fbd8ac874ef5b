"""A remembered call behaves exactly as a first one does."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from native_helpers import FLOATS, HALVES, host_behaviours

import opwright as ow
from opwright import ops
from opwright.runtime.core import RowKernel, calls, ledger_of
from opwright.runtime.core.calls import cache
from opwright.runtime.native._dispatch import calls as cached


@pytest.fixture
def slow_calls(monkeypatch):
    """Grows by one for each call that does not take the fast path."""
    seen, flatten = [], cache.flatten
    monkeypatch.setattr(cache, "flatten", lambda inputs: seen.append(1) or flatten(inputs))
    return seen


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options).numpy()
    except Exception as error:
        return type(error), str(error)
    return result.dtype, result.shape, result.tobytes()


def assert_paths_agree(function, warm_up, *arguments):
    cached.clear()
    cold = outcome(function, *arguments)
    function(*warm_up)
    assert outcome(function, *arguments) == cold
    return cold


def test_arrays_operands_and_numbers_all_take_it(slow_calls):
    tf = ow.Ops.create()
    var, grad = tf.variable(np.zeros(4, np.float32)), tf.constant(np.ones(4, np.float32))
    for delta in (grad, np.ones(8, np.float32)[::2], [1, 1.0, True, np.float64(1)]):
        for alpha in (1, 1.0, np.float32(1), np.float64(1), np.ones((), np.float32)):
            tf.train.apply_gradient_descent(var, alpha, delta)
            slow_calls.clear()
            tf.train.apply_gradient_descent(var, alpha, delta)
            assert not slow_calls
    assert var.numpy().tolist() == [-30] * 4


def test_an_operand_of_another_environment_is_still_refused():
    tf, other = ow.Ops.create(ow.EagerSession()), ow.Ops.create(ow.EagerSession())
    var = tf.variable(np.zeros(2))
    tf.assign_add(var, tf.constant(np.ones(2)))
    with pytest.raises(ow.OpwrightError):
        tf.assign_add(var, other.constant(np.ones(2)))
    assert var.numpy().tolist() == [1, 1]


TIES = [1 + 2.0**-bits + nudge for bits in (8, 11) for nudge in (0, 2.0**-40, -(2.0**-40))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, *HALVES, np.int8, np.uint64])
@pytest.mark.parametrize(
    "number",
    [0.1, -0.0, 1e-7, 7e4, 1e39, np.inf, *TIES, True, -1, 127, 128, 2**31, 2**53 + 1, 2**63, 2**70],
)
def test_numbers_convert_alike(pack, dtype, number):
    x = np.zeros(2, dtype)
    known = 1.0 if isinstance(number, float) and dtype in FLOATS else 1
    assert_paths_agree(pack.plus, (x, known), x, number)
    assert_paths_agree(pack.plus, (x, [1, known]), x, [1, number])


def test_numbers_that_nothing_fixes_keep_their_own_dtypes():
    for _ in range(2):
        assert ops.identity([1, 2**31]).dtype == ops.identity(2**31).dtype == np.int64
        assert ops.identity([1, 2]).dtype == ops.identity(2).dtype == np.int32
        assert ops.identity(0.1).dtype == ops.identity([0.1]).dtype == np.float32
        assert ops.identity(np.float64(0.1)).numpy() == 0.1


@pytest.mark.parametrize(
    "change",
    [
        {"lr": -0.1},
        {"lr": float("nan")},
        {"indices": np.array([0, 3])},
        {"indices": np.array([0.0, 1.0])},
        {"grad": np.ones((2, 2))},
        {"grad": np.ones((2, 3), np.float32)},
        {"grad": np.ones((2, 2), np.dtype(np.float32).newbyteorder())},
        {"use_locking": 1},
    ],
)
def test_errors_are_alike_and_change_nothing(change):
    def update(change):
        state = np.ones((3, 3, 2), np.float32)
        arguments = {"grad": np.ones((2, 2), np.float32), "indices": np.array([0, 1]), "lr": 0.1}
        arguments |= {"l1": 0.0, "l2": 0.0, "lr_power": -0.5, "use_locking": True}
        try:
            return ops.train.sparse_apply_ftrl_v1(*state, **arguments | change)
        except ow.OpwrightError:
            assert (state == 1).all()
            raise

    error, message = assert_paths_agree(update, ({},), change)
    assert issubclass(error, ow.OpwrightError)
    assert next(iter(change)) in message


def test_attributes_that_python_holds_equal_are_told_apart(pack):
    x = np.float32([1])
    for by in (0.0, -0.0, 0.0, -0.0):
        assert pack.scale(x, by=by).numpy().tobytes() == np.float32(by).tobytes()


def test_a_shape_that_depends_on_a_value_follows_it(pack, slow_calls):
    for _ in range(2):
        slow_calls.clear()
        for n in (3, 5, 0, np.int32(4), np.array(2, np.int32), np.array(6, np.int32)):
            assert pack.count(n).numpy().tolist() == list(range(n))
    assert not slow_calls


def test_lists_of_numbers_and_of_tensors_take_it_and_follow_their_values(pack, slow_calls):
    array, operand = np.float32([1, 2]), ow.Ops.create().constant(4.0)
    for step in (0, 8):
        slow_calls.clear()
        for sizes in ([2, 3], [3, 2], (2, 1), [4], []):
            for xs in ([array, operand, step], ([[1, 2], [4.0, step]],), [[7], [], [step]]):
                np.testing.assert_array_equal(
                    pack.spread(xs, sizes).numpy(),
                    np.full(sizes, 7 + step, np.float32),
                    strict=True,
                )
    assert not slow_calls


def test_lists_that_it_cannot_read_still_work(pack):
    for step in (0, 8):
        for xs in (
            [[[], []], step],
            [[np.float32(step), 0]],
            [[0] * 300 + [step]],
            [range(step, step + 1)],
        ):
            assert pack.spread(xs, [2]).numpy().tolist() == [step, step]
        assert pack.spread([], [step]).numpy().tolist() == [0] * step


def test_a_list_reaches_a_python_body(pack):
    for first in (1.0, 5.0):
        host_behaviours.append(lambda x: (x, -x))
        assert pack.host_([first, 2.0]).b.numpy().tolist() == [-first, -2]


def test_changing_the_instruction_set_retires_prepared_calls(set_isa, slow_calls):
    state = np.zeros(3)
    ops.assign(state, np.ones(3))
    slow_calls.clear()
    set_isa(calls.available_isas()[0])
    ops.assign(state, np.ones(3))
    assert slow_calls


def test_the_cache_is_bounded_holds_no_arrays_and_keeps_most_of_a_cycle(monkeypatch, slow_calls):
    monkeypatch.setattr(cache, "_CAPACITY", 100)
    cached.clear()
    array = np.ones(112)
    references = sys.getrefcount(array)
    for _ in range(3):
        missed = 0
        for size in range(2, 112):
            slow_calls.clear()
            assert float(ops.sum(array[:size], 0)) == size
            missed += bool(slow_calls)
    assert 0 < missed < 70
    assert len(cached) <= 100
    assert sys.getrefcount(array) == references


def test_a_call_is_kept_whole_only_if_its_shortcut_does_not_serve():
    def kinds():
        return {type(each).__name__ for each in cached.values()}

    cached.clear()
    array = np.ones(4)
    ops.assign_add(array[1:], array[:-1])  # which C declines, since they overlap
    assert kinds() == {"Shortcut"}
    ops.assign_add(array[1:], array[:-1])
    assert kinds() == {"Shortcut", "list", "PreparedCall"}
    assert array.tolist() == [1, 3, 4, 4]


def test_an_interrupt_while_the_arguments_are_read_is_not_lost(monkeypatch):
    tf = ow.Ops.create()
    w = tf.variable(np.ones(2))
    with tf.scope.env.record():
        (read,) = (-w).op.inputs
    interrupts = [KeyboardInterrupt()]

    def is_stale(_):
        if interrupts:
            raise interrupts.pop()
        return False

    monkeypatch.setattr(type(read.op), "is_stale", property(is_stale))
    with pytest.raises(KeyboardInterrupt):
        tf.math.neg(read)


@pytest.mark.parametrize("through", ["variable", "out", "view"])
def test_a_remembered_update_makes_recorded_reads_stale(through, slow_calls):
    tf = ow.Ops.create()
    w, ones = tf.variable(np.ones(2)), np.ones(2)
    state = {"variable": w, "out": tf.assign(w, ones), "view": np.asarray(w)}[through]
    for _ in range(2):
        with tf.scope.env.record():
            (read,) = (-w).op.inputs
        assert not read.op.is_stale
        slow_calls.clear()
        state = tf.assign(state, ones)  # the same bytes, so that only the count tells
        assert read.op.is_stale
    assert not slow_calls


def test_a_remembered_update_that_fails_ends_its_step():
    tf = ow.Ops.create(ow.EagerSession())
    w = tf.variable(np.ones(2))
    w.assign_scatter_add([1], [1.0])
    with pytest.raises(ow.InvalidArgumentError):
        w.assign_scatter_add([2], [1.0])
    with ledger_of(w.env).gate.paused("a save"):  # which refuses within a step
        assert w.numpy().tolist() == [1, 2]


def test_an_output_may_be_chosen_by_a_numpy_integer():
    ids = ops.unique([5, 5, 7]).op.output(np.int64(1))
    assert "value=[0, 0, 1]" in repr(ids)


def sparse_update(a, b, c):
    table = np.arange(a * b, dtype=np.float32).reshape(a, b)
    ops.scatter_add(table, np.arange(c) * 7 % a, np.ones((c, b), np.float32))
    return ops.identity(table)


def gradient_of_product(a, b, c):
    tf = ow.Ops.create()
    x, y = tf.constant(drawn(a, 1, c)), tf.constant(drawn(b, c))
    with tf.scope.env.record():
        z = tf.math.squared_difference(x, y)
    return ow.gradients(z, x)


def row_entries():
    shortcuts = [each for each in cached.values() if isinstance(each, cache.Shortcut)]
    return sum(isinstance(each.op_def.body, RowKernel) for each in shortcuts)


def drawn(*shape, dtype=np.float32):
    return np.random.default_rng(shape).random(shape).astype(dtype)


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b, c: ops.math.add(drawn(a, b, c), drawn(a, b, c)),
        lambda a, b, c: ops.math.add(drawn(a, 1, c), drawn(b, 1)),
        lambda a, b, c: ops.math.mul(drawn(a, b, dtype="f2"), 0.5),
        lambda a, b, c: ops.nn.softmax(drawn(a, b, c)),
        lambda a, b, c: ops.nn.layer_norm(drawn(a, b, c), drawn(c), drawn(c)),
        sparse_update,
        gradient_of_product,
    ],
)
def test_a_row_kernel_is_prepared_once_for_all_sizes(call):
    sizes = [*itertools.permutations((2, 3, 37)), (300, 5, 129), (4, 1100, 6)]
    cold = []
    for each in sizes:
        cached.clear()
        cold.append(outcome(call, *each))
    entries = row_entries()
    assert [outcome(call, *each) for each in sizes] == cold
    assert row_entries() == entries > 0
    assert all(isinstance(found[0], np.dtype) for found in cold)


def test_other_sizes_are_still_checked():
    ops.math.add(drawn(3), drawn(3))
    with pytest.raises(ow.ShapeMismatchError):
        ops.math.add(drawn(4), drawn(5))
    ops.scatter_add(drawn(9, 2), np.arange(3) + 6, drawn(3, 2))
    with pytest.raises(ow.InvalidArgumentError, match="has 7 rows"):
        ops.scatter_add(drawn(7, 2), np.arange(3) + 6, drawn(3, 2))
    ops.nn.sparse_softmax_cross_entropy_with_logits(drawn(2, 9), np.array([8, 0]))
    with pytest.raises(ow.InvalidArgumentError, match="n is 5"):
        ops.nn.sparse_softmax_cross_entropy_with_logits(drawn(2, 5), np.array([8, 0]))


def files_entered_by(call):
    files = []

    def note(frame, event, _):
        if event == "call" and frame.f_code is not call.__code__:
            files.append(Path(frame.f_code.co_filename).name)

    call()
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return [name for name, _ in itertools.groupby(files)]


def test_a_warm_call_crosses_few_files_and_comes_back_to_none(pack):
    tf, array = ow.Ops.create(), np.ones(3, np.float32)
    x, w = tf.constant(array), tf.variable(array)
    assert files_entered_by(lambda: tf.math.add(x, w)) == ["_ops.py"]
    assert files_entered_by(lambda: tf.sum(x, 0, keep_dims=True)) == ["_ops.py"]
    assert files_entered_by(lambda: ops.math.add(array, 1)) == ["_add.py"]
    assert files_entered_by(lambda: ops.math.Add.create(tf.scope, x, x)) == ["_add.py"]
    assert files_entered_by(lambda: pack.scale(x, by=2.0)) == ["_scale.py"]
    assert files_entered_by(lambda: -(x + x)) == ["operators.py"]
    assert files_entered_by(lambda: tf.assign(w, x)) == ["_ops.py", "steps.py"]


def test_a_recorded_call_takes_it_and_keeps_the_same_inputs(slow_calls):
    tf = ow.Ops.create()
    array = np.float16([1, 2])
    x, w = tf.constant(array), tf.variable(array)
    cached.clear()
    found = []
    for _ in range(2):
        slow_calls.clear()
        with tf.scope.env.record():
            made = [x + 0.1, x * [3, 4], array + w, tf.math.add_n([w, x, array])]
        inputs = [each for result in made for each in result.op.inputs]
        found.append([(each.op.type, each.dtype, each.numpy().tolist()) for each in inputs])
        assert all(x.op.sequence < y.op.sequence for y in made for x in y.op.inputs)
        assert inputs[0] == x.as_output() and not np.shares_memory(inputs[4], array)
    assert found[0] == found[1] and not slow_calls


@pytest.mark.real_allocator
def test_large_outputs_are_aligned_and_reused_only_once_freed(pack):
    x = np.ones(100_000, np.float32)
    kept = np.asarray(pack.scale(x, by=2.0))[10:]
    freed = np.asarray(pack.scale(x, by=3.0)).ctypes.data
    bystander = np.empty_like(x)
    again = np.asarray(pack.scale(x[5:], by=4.0))
    assert again.ctypes.data == freed != bystander.ctypes.data
    assert freed % 64 == 0
    assert not again.flags.writeable
    assert (kept == 2).all()
