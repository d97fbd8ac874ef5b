from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from opwright import Keys, Reuse, VariableScope, VariableStore, get_variable, variable_scope
from opwright.runtime.state.variables import create_variable

Constant = ow.initializers.Constant
L1, L2, L1L2 = ow.regularizers.L1, ow.regularizers.L2, ow.regularizers.L1L2
halves = ow.partitioners.fixed_size_partitioner(2)
EITHER, EXISTING = Reuse.REUSE_OR_CREATE_NEW, Reuse.REUSE_EXISTING_ONLY
Invalid = ow.InvalidArgumentError


def test_the_root_scope(env):
    expected = ("", "", Reuse.CREATE_NEW_ONLY, np.float32, None, None, None, None, None)
    assert astuple(VariableScope.current()) == expected


def test_names_repeat_and_name_scopes_do_not(tf):
    seen = []
    for _ in range(2):
        with variable_scope("a", reuse=EITHER), variable_scope("b/c") as scope:
            op = ow.ops.identity(1.0).op
            seen.append((scope.name, scope.name_scope, op.name, get_variable("w", shape=[])))
    assert seen[0] == ("a/b/c", "a/b/c/", "a/b/c/Identity", seen[1][3])
    assert seen[1][:3] == ("a/b/c", "a_1/b/c/", "a_1/b/c/Identity")
    with tf.with_sub_scope("ops"), variable_scope("p", is_pure=True):
        assert ow.ops.identity(1.0).op.name == "ops/Identity"
        assert get_variable("w", shape=[]).name == "p/w"
    assert get_variable("a", shape=[]).name == "a"  # which a sub scope has too


def test_settings_are_inherited_unless_given(env, value):
    settings = {
        "reuse": EXISTING,
        "dtype": np.dtype("float64"),
        "initializer": Constant(3),
        "regularizer": L2(),
        "partitioner": halves,
        "caching_device": "/cpu:1",
    }
    with variable_scope("a", **settings), variable_scope("b") as scope:
        assert {name: getattr(scope, name) for name in settings} == settings
        with variable_scope("c", reuse=EITHER, regularizer=ow.regularizers.no_regularizer):
            w = get_variable("w", shape=[2])
    assert (type(w), w.dtype, value(w).tolist()) == (ow.Variable, np.float64, [3, 3])
    assert env.get_collection(Keys.REGULARIZATION_LOSSES) == []


def test_the_current_scope_is_per_environment_and_thread_and_survives_errors(env):
    with pytest.raises(KeyError), variable_scope("a"):
        with ow.Graph().base_scope:
            assert VariableScope.current().name == ""
        with ThreadPoolExecutor() as pool:
            assert pool.submit(VariableScope.current, env).result().name == ""
        assert VariableScope.current().name == "a"
        raise KeyError
    assert VariableScope.current().name == ""


def _default_name():
    with variable_scope("layer", is_default_name=True) as scope:
        return scope.name


def test_default_names_repeat_on_a_second_pass(env):
    for _ in range(2):
        with variable_scope("net"):
            assert [_default_name(), _default_name()] == ["net/layer", "net/layer_1"]
    with pytest.raises(Invalid), variable_scope("x", is_default_name=True, reuse=EXISTING):
        pass


def test_a_scope_object_is_a_jump(env):
    with variable_scope("far", dtype="float64") as far:
        pass
    with variable_scope("near", initializer=Constant(1)):
        assert _default_name() == "near/layer"
        with variable_scope(far, reuse=EITHER) as scope:
            assert (scope.name, scope.dtype, scope.initializer) == ("far", np.float64, None)
            assert _default_name() == "far/layer"
        assert _default_name() == "near/layer_1"


def test_getters_run_innermost_first_and_on_reuse(env, value):
    calls = []

    def outer(next_getter, name, **settings):
        calls.append(("outer", name, settings["dtype"]))
        return next_getter(name, **settings) * 2

    def inner(next_getter, name, **settings):
        calls.append(("inner", name, settings["dtype"]))
        return next_getter(name, **{**settings, "dtype": "int32"}) + 1

    with variable_scope("a", custom_getter=outer), variable_scope("b", custom_getter=inner):
        for _ in range(2):
            assert value(get_variable("w", initializer=Constant(5), reuse=EITHER)) == 11
    assert calls == [("inner", "a/b/w", np.float32), ("outer", "a/b/w", "int32")] * 2
    with variable_scope("c", custom_getter=lambda _, name, **settings: name):
        assert get_variable("w") == "c/w"
    assert list(VariableStore.current()) == ["a/b/w"]


def test_a_caching_device_gives_one_read(graph):
    tf = ow.Ops.create(graph)
    with tf.with_device("/cpu:0"):
        w = get_variable("w", initializer=Constant(1), caching_device=" ".join)
    assert w.value == w.value
    assert (w.value.op.device, w.op.device) == ("w VarHandleOp /cpu:0", "/cpu:0")
    update = w.assign(2.0)
    assert ow.Session(graph).run([w.value, w.read()], targets=update) == [1, 2]


def test_a_caching_device_is_ignored_eagerly(eager):
    w = get_variable("w", initializer=Constant(1), caching_device="/cpu:1")
    w.assign(2.0)
    assert float(w.value) == 2


def test_stores_are_separate(env, value):
    scope, store = VariableScope("s"), VariableStore()
    first = scope.get_variable(VariableStore.current(), "w", initializer=Constant(1))
    second = scope.get_variable(store, "w", initializer=Constant(2))
    assert (value(first), value(second), dict(store)) == (1, 2, {"s/w": second})
    with ow.Graph().base_scope, pytest.raises(Invalid, match="not of"):
        scope.get_variable(store, "w", reuse=EXISTING)


def test_creation_ignores_control_inputs(graph):
    tf = ow.Ops.create(graph)
    with tf.with_control_dependencies([tf.placeholder("float32")]):
        w = get_variable("w", initializer=Constant(3), regularizer=L2(1), caching_device="")
    assert ow.Session(graph).run([w.value, ow.total_loss()]) == [3, 9]


def test_which_collections_a_variable_joins(env):
    w = get_variable("w", shape=[], collections=[Keys.WEIGHTS])
    fixed = get_variable("fixed", shape=[], trainable=False)
    local = ow.local_variable("local", shape=[], collections=[Keys.BIASES])
    assert get_variable("w", reuse=EXISTING, collections=[Keys.BIASES], regularizer=L2()) is w
    assert {name: env.get_collection(Keys.from_name(name)) for name in env.collection_names} == {
        "variables": [w, fixed],
        "trainable_variables": [w],
        "weights": [w],
        "local_variables": [local],
        "biases": [local],
    }


def test_internal_state_bypasses_the_scope(env, tf):
    with variable_scope("a", reuse=EXISTING, regularizer=L2()):
        scope = tf.with_sub_scope("x").with_device("/cpu:2").scope
        slot = create_variable(scope, "w/m", dtype="float32", shape=[2], initializer=Constant(1))
    assert (slot.name, slot.op.device, env.collection_names) == ("w/m", "/cpu:2", ["variables"])


def _part(counts, name="new", **settings):
    settings = {"shape": [4, 2], "partitioner": lambda *_: counts, **settings}
    return lambda: ow.get_partitioned_variable(name, **settings)


def _plain(name, **settings):
    return lambda: get_variable(name, **settings)


def _fails_for_the_second_part(shape, dtype, info):
    return np.zeros((1, 1) if info.offsets[0] else shape, dtype)


# Each call also has the faults that are checked after its own, where it can.
REFUSALS = [
    (_plain("table", shape=[9]), Invalid, "Variable was asked for"),
    (_part([9], "w"), Invalid, "PartitionedVariable was asked for"),
    (_part([], "table", partitioner=None), Invalid, "needs a partitioner"),
    (_part([2], "table"), Invalid, "one for each axis"),
    (_part([0, 1]), Invalid, "from 1 to"),
    (_part([5, 1]), Invalid, "from 1 to"),
    (_part([2, 2]), Invalid, "only one axis"),
    (_part([2.0, 1]), Invalid, "integers"),
    (_part([], shape=[]), Invalid, "scalar"),
    (_plain("w", shape=[9], dtype="int32"), Invalid, "exists already"),
    (_part([2, 1], "table"), Invalid, "exists already"),
    (_plain("w", shape=[9], dtype="int32", reuse=EITHER), ow.ShapeMismatchError, r"\(2,\).*\(9,\)"),
    (_part([2, 1], "table", shape=[6, 2], reuse=EITHER), ow.ShapeMismatchError, "6, 2"),
    (_plain("w", shape=[None], reuse=EITHER), ow.InvalidDataTypeError, "float64.*float32"),
    (_part([4, 1], "table", dtype="int32", reuse=EITHER), ow.InvalidDataTypeError, "int32"),
    (_part([4, 1], "table", reuse=EITHER), Invalid, r"\(2, 1\).*\(4, 1\)"),
    (_part([2, 1], "stray", reuse=EITHER), Invalid, r"2 parts.*\[1\]"),
    (_plain("new", reuse=EXISTING), Invalid, "does not exist"),
    (_part([2, 1], reuse=EXISTING), Invalid, "does not exist"),
    (_plain("new", shape=[None], dtype="string"), Invalid, "full shape"),
    (_plain("new", shape=[None], initializer=Constant(1)), Invalid, "full shape"),
    (_plain("new", shape=[1], dtype="string"), Invalid, "no default"),
    (_plain("new", shape=[3], initializer=Constant([1, 2])), ow.ShapeMismatchError, "2,.*3,"),
    (_part([2, 1], initializer=_fails_for_the_second_part), ow.ShapeMismatchError, "part_1"),
    (_plain("new", shape=[3], regularizer=lambda w: w), ow.ShapeMismatchError, "scalar"),
    (_plain("new", shape=[3], regularizer=L2), TypeError, "such as"),
    (_plain("new", shape=[3], initializer=0.0), TypeError, "such as"),
    (_plain("new", shape=[3], collections=[Keys.LOSSES]), TypeError, "losses"),
    (_plain("new", shape=[3], reuse=True), Invalid, "reuse must be"),
    (_plain("new", shape=[-1]), Invalid, "sizes"),
    (_plain("new", shpe=[3]), TypeError, "shpe"),
    (_plain("new:0", shape=[3]), Invalid, "must match"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS)
def test_a_refusal_changes_nothing(env, call, error, message):
    def state():
        listed = {
            name: len(env.get_collection(Keys.from_name(name))) for name in env.collection_names
        }
        return dict(VariableStore.current()), listed, getattr(env, "operations", None)

    get_variable("w", shape=[2], dtype="float64")
    get_variable("stray/part_1", shape=[2, 2])
    ow.get_partitioned_variable("table", shape=[4, 2], partitioner=halves)
    before = state()
    with pytest.raises(error, match=message):
        call()
    assert state() == before
    assert [part.name for part in _part([2, 1])()] == ["new/part_0", "new/part_1"]


@pytest.mark.parametrize(
    ("regularizer", "expected"), [(L1(), 0.07), (L2(), 0.25), (L1L2(), 0.32), (L1L2(1, 2), 57)]
)
def test_a_penalty_is_listed_once_beside_its_variable(env, tf, value, regularizer, expected):
    with tf.with_device("/cpu:3"):
        get_variable("w", initializer=Constant([[3, -4]]), regularizer=regularizer)
    (loss,) = env.get_collection(Keys.REGULARIZATION_LOSSES)
    assert value(loss) == pytest.approx(expected)
    assert loss.name.startswith("w/Regularizer/")
    assert loss.op.device == "/cpu:3"


def test_a_penalty_follows_the_variable_and_has_a_gradient(tf, value, recording):
    w = get_variable("w", initializer=Constant([1, 1]), regularizer=L2(1))
    value(w.assign([3, 4]))
    loss = ow.total_loss()
    assert (value(loss), value(ow.gradients(loss, w)).tolist()) == (25, [6, 8])


def test_the_example_in_the_docs_runs(eager):
    page = (Path(__file__).parents[2] / "docs/variables.md").read_text(encoding="utf-8")
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert "model/table/part_2" in VariableStore.current()


def test_a_getter_that_fails_takes_back_all_that_it_did(env, value):
    def getter(next_getter, name, **settings):
        made = next_getter(name, **settings)
        env.add_to_collection(Keys.LOSSES, ow.random.dropout(made, 0.5))
        ow.set_random_seed(2)
        raise KeyError

    ow.set_random_seed(1)
    with pytest.raises(KeyError), variable_scope("a", custom_getter=getter, is_pure=True):
        get_variable("w", shape=[2], regularizer=L2())
    assert env.collection_names == ["random_seeds"] and env.get_collection(Keys.RANDOM_SEEDS) == [1]
    assert not VariableStore.current() and not getattr(env, "operations", ())
    assert get_variable("a/w", shape=[2]).name == "a/w"
    assert value(ow.random.uniform([2])).shape == (2,)
    assert [each.name for each in ow.collections.global_variables()] == ["a/w", "random_state"]
