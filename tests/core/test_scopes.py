import threading

import pytest

import opwright as ow
from opwright import InvalidArgumentError


def names(*ops):
    return [op.op.name for op in ops]


def test_a_scope_is_immutable_and_copies_keep_the_rest(lazy):
    first = lazy.no_op()
    scope = lazy.scope.with_device("/cpu:1").with_control_dependencies([first]).with_sub_scope("a")
    assert (scope.device, scope.control_inputs, scope.prefix) == ("/cpu:1", (first.op,), "a/")
    assert (lazy.scope.device, lazy.scope.control_inputs, lazy.scope.prefix) == ("", (), "")
    with pytest.raises(AttributeError):
        scope.prefix = "b/"


def test_sub_scopes_are_unique_and_clear_the_op_name(tf):
    a, again = tf.with_sub_scope("a"), tf.with_name("x").with_sub_scope("a")
    nested = a.with_sub_scope("b"), a.with_sub_scope("b")
    assert names(*(inner.no_op() for inner in (a, again, *nested))) == [
        "a/NoOp",
        "a_1/NoOp",
        "a/b/NoOp",
        "a/b_1/NoOp",
    ]


def test_with_name_names_every_op(lazy):
    named = lazy.with_name("x")
    variable = lazy.variable([1.0])
    ops = named.assign(variable, [2.0]), named.no_op(), lazy.with_name("x").constant(1)
    assert names(*ops) == ["x", "x_1", "x_2"]


def test_eager_calls_reserve_no_names(eager):
    assert names(eager.no_op(), eager.no_op(), eager.with_name("x").no_op()) == ["NoOp"] * 2 + ["x"]
    assert eager.scope.make_op_name("NoOp") == "NoOp"


def test_with_name_as_sub_scope_appends_one_segment(tf):
    outer = tf.scope.with_sub_scope("a")
    assert outer.with_name_as_sub_scope("Dense").prefix == "a/Dense/"
    assert outer.with_name("mine").with_name_as_sub_scope("Dense").prefix == "a/mine/"


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("a a a_1 a", "a a_1 a_1_1 a_2"),
        ("a_1 a a a_2", "a_1 a a_2 a_2_1"),
        ("a a a_0 a_01", "a a_1 a_0 a_01"),
    ],
)
def test_names_never_collide(tf, asked, given):
    assert [tf.with_device(n).scope.make_op_name(n) for n in asked.split()] == given.split()


def test_ops_and_sub_scopes_share_names(lazy):
    lazy.with_sub_scope("NoOp")
    assert lazy.no_op().op.name == "NoOp_1"
    assert lazy.scope.with_sub_scope("NoOp").prefix == "NoOp_2/"


@pytest.mark.parametrize("name", ["", "_a", "-a", "a/b", "a:0", "a b", "a\n", "é", None])
def test_an_illegal_name_is_refused_at_once(tf, name):
    assert not ow.Scope.is_valid_op_name(name)
    assert ow.Scope.is_valid_op_name(".0a_b-C")
    for method in ("with_name", "with_sub_scope", "with_name_as_sub_scope", "make_op_name"):
        with pytest.raises(InvalidArgumentError, match="must match"):
            getattr(tf.scope, method)(name)


def test_control_dependencies_accumulate_until_cleared(lazy):
    a, b = lazy.no_op(), lazy.constant(1)
    nested = lazy.with_control_dependencies([a]).with_control_dependencies([b.as_output(), a.op])
    assert nested.no_op().op.control_inputs == (a.op, b.op)
    assert nested.with_control_dependencies([]).scope.control_inputs == (a.op, b.op)
    assert nested.with_control_dependencies(None).scope.control_inputs == ()


def test_control_dependencies_are_ops_of_the_same_environment(tf):
    for wrong in (ow.Ops.create(ow.Graph()).no_op(), ow.Ops.create().no_op(), "NoOp"):
        with pytest.raises(InvalidArgumentError, match="NoOp"):
            tf.with_control_dependencies([wrong])
    assert tf.with_control_dependencies([tf.no_op()]).no_op().op.type == "NoOp"


def test_init_scopes_keep_initializers_and_steps_apart(lazy, graph):
    step = lazy.no_op()
    init = lazy.with_control_dependencies([step]).with_init_scope()
    first = init.no_op()
    assert init.scope.is_init and first.op.control_inputs == ()
    assert graph.is_initializer(first) and not graph.is_initializer(step)
    assert lazy.with_control_dependencies([first, step]).scope.control_inputs == (step.op,)
    assert init.with_control_dependencies([first]).scope.control_inputs == (first.op,)
    with pytest.raises(InvalidArgumentError, match="only for initializers"):
        init.with_control_dependencies([step])


def test_eager_initializers_simply_run(eager):
    variable = eager.variable(1)
    eager.with_init_scope().assign_add(variable, 1)
    assert int(variable) == 2


def test_a_device_replaces_and_colocation_overrides(tf):
    on_one = tf.with_device("/job:a/cpu:0").with_device("/cpu:1").no_op()
    on_two = tf.with_device("/cpu:2").variable(0)
    assert on_one.op.device == "/cpu:1"
    together = tf.colocate_with([on_one]).with_device("/cpu:3")
    assert (together.no_op().op.device, together.no_op().op.colocation) == ("/cpu:1", (on_one.op,))
    assert together.colocate_with([on_two]).scope.colocation == (on_one.op, on_two.op)
    alone = together.colocate_with([on_two], ignore_existing=True).scope
    assert (alone.colocation, alone.device) == ((on_two.op,), "/cpu:2")


def test_the_current_scope_nests_and_belongs_to_its_thread(tf):
    env, seen = tf.scope.env, []
    with tf.with_sub_scope("a") as outer:
        with pytest.raises(KeyError), outer.scope.with_sub_scope("b") as inner:
            assert env.current_scope is inner
            raise KeyError
        assert env.current_scope is outer.scope
        thread = threading.Thread(target=lambda: seen.append(env.current_scope))
        thread.start()
        thread.join()
    assert seen == [env.base_scope] == [env.current_scope]
