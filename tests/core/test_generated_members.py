"""What generated classes inherit: Options, Inputs and the Ops accessor."""

from pathlib import Path

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow
from opwright.ops import train
from opwright.ops.train import ApplyAdagradDa, ResourceSparseApplyFtrl
from opwright.runtime.core import scope_of

Ftrl = ResourceSparseApplyFtrl


def ftrl(tf, *options, **keywords):
    state = [tf.variable(np.full((3, 1), value, "float32")) for value in (0, 1, 0)]
    arguments = ([[3.0]], [1], 1.0, 0.0, 0.0, 0.0, -1.0)
    return state[0], Ftrl.create(tf.scope, *state, *arguments, *options, **keywords)


def adagrad_da(tf):
    state = [tf.variable(f32(value)) for value in (7, 0, 0)]
    return state[0], tf.train.apply_adagrad_da(*state, [4.0], 0.5, 0.0, 0.0, 1)


def test_an_op_with_one_output_is_an_operand(tf, evaluate):
    var, update = adagrad_da(tf.with_sub_scope("train"))
    assert repr(update).startswith("<ApplyAdagradDA 'train/ApplyAdagradDa'")
    assert isinstance(update, ow.Operand) and update.as_output() == update.out
    assert evaluate(update) == evaluate(var) == [-0.5]


def test_an_op_without_outputs_is_only_an_op(tf, evaluate):
    var, update = ftrl(tf)
    assert (update.OP_NAME, update.op.name) == ("ResourceSparseApplyFtrlV2", Ftrl.__name__)
    assert isinstance(update, ow.Op) and not hasattr(update, "as_output")
    assert evaluate(var, update) == [[0], [pytest.approx(-0.3)], [0]]


def test_an_op_with_several_outputs_is_no_input(tf, extra):
    extra.neg(tf.constant([1.5]))
    with pytest.raises(ow.InvalidDataTypeError, match="Neg: x must be an operand"):
        extra.neg(extra.halves(tf.constant([1.5])))


def test_one_list_output_is_iterable_and_serves_as_a_list(tf, extra, evaluate):
    once = extra.reverse([[1], tf.constant([2])])
    assert [evaluate(y) for y in once] == [[2], [1]]
    assert [evaluate(y) for y in extra.reverse(once)] == [[1], [2]]
    with pytest.raises(ow.InvalidArgumentError, match="xs must be a list"):
        extra.reverse(tf.constant([1, 2]))


def test_setters_chain_on_one_object():
    options = Ftrl.use_locking(True)
    assert options.to_dict() == {"use_locking": True}
    assert options.multiply_linear_by_lr(False) is options
    assert options.to_dict() == {"use_locking": True, "multiply_linear_by_lr": False}
    assert Ftrl.Options().to_dict() == {}
    assert repr(Ftrl.Options(use_locking=True)).endswith("Ftrl.Options(use_locking=True)")


@pytest.mark.parametrize(
    ("options", "keywords", "expected"),
    [
        ([], {}, (False, False)),
        ([Ftrl.use_locking(True), Ftrl.multiply_linear_by_lr(True)], {}, (True, True)),
        ([Ftrl.use_locking(True), Ftrl.use_locking(False)], {}, (False, False)),
        ([Ftrl.use_locking(True), Ftrl.Options()], {"use_locking": None}, (True, False)),
        ([Ftrl.use_locking(True)], {"use_locking": False}, (False, False)),
    ],
)
def test_options_merge_left_to_right_then_keywords(tf, options, keywords, expected):
    attrs = ftrl(tf, *options, **keywords)[1].op.attrs
    assert (attrs["use_locking"], attrs["multiply_linear_by_lr"]) == expected


def test_foreign_options_and_keywords_are_type_errors(tf):
    with pytest.raises(TypeError, match=r"Ftrl\.Options, but got ApplyAdagradDa\.Options"):
        ftrl(tf, ApplyAdagradDa.use_locking(True))
    with pytest.raises(TypeError, match="use_nesterov"):
        ftrl(tf, use_nesterov=True)


def test_inputs_views_a_graph_node(lazy, session):
    var, update = ftrl(lazy, use_locking=True)
    view = Ftrl.Inputs(update.op)
    assert (view.var, view.outputs) == (var.handle, update)
    assert session.run(view.indices).tolist() == [1]
    assert (view.T, view.Tindices, view.use_locking) == (np.float32, np.int32, True)
    assert set(view.attribute_names) == {"T", "Tindices", "use_locking", "multiply_linear_by_lr"}
    assert view.attribute_values == {n: view.attribute_value(n) for n in view.attribute_names}
    assert {view, Ftrl.Inputs(update.op)} == {view} and view != update
    assert repr(view) == "Inputs of <ResourceSparseApplyFtrlV2 'ResourceSparseApplyFtrl'>"
    with pytest.raises(AttributeError, match="read-only"):
        view.var = None
    with pytest.raises(ow.InvalidArgumentError, match="'lr'"):
        view.attribute_value("lr")
    with pytest.raises(ow.InvalidArgumentError, match="ApplyAdagradDA"):
        ApplyAdagradDa.Inputs(update.op)


def test_a_list_field_is_a_tuple(lazy, extra):
    xs = lazy.constant([1]), lazy.constant([2])
    view = extra.Shift.Inputs(extra.shift(xs, 0).op)
    assert view.xs == tuple(x.as_output() for x in xs)
    assert view.offset.shape == ()


def test_ops_wraps_the_base_scope(graph):
    assert ow.Ops is ow.ops.Ops
    assert ow.Ops.create().scope is ow.EagerSession.default().base_scope
    tf = ow.Ops.create(graph)
    assert tf.scope is graph.base_scope and tf.train.ops is tf
    with pytest.raises(ow.InvalidArgumentError, match="Session"):
        ow.Ops.create(ow.Session(graph))


def test_ops_mirrors_every_with_method(lazy):
    anchor = lazy.with_device("/cpu:2").no_op()
    tf = (
        lazy.with_init_scope()
        .with_name("a")
        .with_name_as_sub_scope("unused")
        .with_sub_scope("b")
        .with_control_dependencies(None)
        .colocate_with([anchor])
    )
    assert type(tf) is ow.Ops and tf.train.scope is tf.scope
    assert (tf.scope.prefix, tf.scope.device, tf.scope.is_init) == ("a/b/", "/cpu:2", True)


def test_module_functions_find_their_scope(lazy, eager):
    array, variable = f32(1), lazy.variable(f32(1))
    assert train.apply_gradient_descent(array, 1, [1]).env is ow.EagerSession.default()
    assert array.tolist() == [0]
    with eager.with_sub_scope("e"):
        assert train.apply_gradient_descent(array, 1, [1]).op.name.startswith("e/")
        assert train.apply_gradient_descent(variable, 1, [1]).op.name == "ApplyGradientDescent"
    with lazy.with_sub_scope("g"):
        assert train.apply_gradient_descent(variable, 1, [1]).op.name.startswith("g/")
        assert scope_of(array, 1.0).prefix == "g/"


def test_op_class_looks_up_the_op_type():
    assert ow.op_class("ApplyAdagradDA") is ApplyAdagradDa
    with pytest.raises(ow.NotFoundError, match="did you mean 'ApplyAdagradDA'"):
        ow.op_class("ApplyAdagradDa")


def test_every_public_name_loads():
    assert all(getattr(ow, name) is not None for name in ow.__all__)
    assert "ApplyAdam" in dir(train) and "Graph" in dir(ow)
    assert not hasattr(ow, "missing") and not hasattr(train, "missing")


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "runtime.md").read_text(encoding="utf-8")
    exec(page.split("```")[1].removeprefix("python"), {})


def test_what_is_mistaken_for_a_scope_says_where_its_scope_is(tf):
    for mistaken, advice in ((tf, "scope"), (tf.math, "scope"), (tf.scope.env, "base_scope")):
        message = f"Identity.create .* not the {type(mistaken).__name__}; pass its `{advice}`"
        with pytest.raises(ow.InvalidDataTypeError, match=message):
            ow.op_class("Identity").create(mistaken, 1.0)


def test_that_advice_hides_no_op_named_apply(tf):
    class PackOps(ow.Ops):
        def apply(self, x):
            return x

    assert PackOps(tf.scope).apply(3) == 3
