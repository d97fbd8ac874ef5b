"""OperationBuilder, ExecutionEnvironment, Graph and EagerSession."""

import gc
import threading
import weakref

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow
from opwright import FailedPreconditionError, InvalidArgumentError
from opwright.ops import AssignAdd
from opwright.runtime.core.versions import lent


def test_a_builder_infers_attributes_and_applies_its_scope(tf, evaluate):
    variable = tf.variable([1.0])
    builder = tf.with_device("/cpu:1").with_sub_scope("a").scope.op_builder("AssignAdd", "step")
    builder.add_input(variable).add_input([2.0])
    operation = builder.set_attr("use_locking", False).set_attr("use_locking", True).build()
    assert (operation.name, operation.device) == ("a/step", "/cpu:1")
    assert operation.attrs == {"T": np.float32, "use_locking": True}
    assert evaluate(AssignAdd(operation)) == [3]
    for again in (builder.build, lambda: builder.add_input(1)):
        with pytest.raises(FailedPreconditionError, match="used already"):
            again()


def test_a_builder_takes_lists_devices_and_control_inputs(lazy, extra):
    a, b = lazy.no_op(), lazy.no_op()
    builder = lazy.with_control_dependencies([a]).scope.op_builder(extra.Reverse.DEFINITION, "r")
    builder.add_input_list(iter([1, 2, 3])).add_control_input(b).set_device("/cpu:4")
    operation = builder.build()
    assert (operation.num_outputs, len(operation.inputs)) == (3, 3)
    assert (operation.control_inputs, operation.device) == ((a.op, b.op), "/cpu:4")


def test_a_builder_holds_its_name_unless_it_fails(tf):
    first, second = tf.scope.op_builder("NoOp", "n"), tf.scope.op_builder("NoOp", "n")
    assert (second.build().name, first.build().name) == ("n_1", "n")
    with pytest.raises(InvalidArgumentError, match="takes the 0 inputs"):
        tf.scope.op_builder("NoOp", "n").add_input(1).build()
    assert tf.scope.make_op_name("n") == "n_2"


def test_a_builder_checks_attributes(tf):
    def assign():
        return tf.scope.op_builder("Assign", "a").add_input(tf.variable(1.0)).add_input(2.0)

    with pytest.raises(InvalidArgumentError, match="no 'colour'"):
        assign().set_attr("colour", 1).build()
    with pytest.raises(ow.InvalidDataTypeError, match="ref has dtype float32, but must be int32"):
        assign().set_attr("T", "int32").build()
    with pytest.raises(InvalidArgumentError, match="value is required"):
        tf.scope.op_builder("Const", "c").set_attr("dtype", "int32").build()


def test_the_environment_builds_under_an_exact_name(graph, lazy):
    assert graph.op_builder("NoOp", "a/NoOp", graph.base_scope).build().name == "a/NoOp"
    assert lazy.with_sub_scope("a").no_op().op.name == "a/NoOp_1"
    with pytest.raises(InvalidArgumentError, match="named 'a/NoOp' already"):
        graph.op_builder("NoOp", "a/NoOp", graph.base_scope).build()
    with pytest.raises(InvalidArgumentError, match="the scope of 'b'"):
        graph.op_builder("NoOp", "b", ow.Graph().base_scope)


def test_a_failed_build_adds_nothing(graph, lazy):
    var, other = lazy.variable(f32(1, 2)), lazy.variable(0.5)
    unknown = lazy.placeholder("float32", [None])
    before = graph.operations
    with pytest.raises(ow.ShapeMismatchError, match=r"delta has shape \(3,\), but var .* \(2,\)"):
        lazy.train.apply_gradient_descent(var, other, [1, 2, 3])
    with pytest.raises(InvalidArgumentError, match="fully known"):
        lazy.variable(unknown, name="w")
    assert graph.operations == before
    assert lazy.train.apply_gradient_descent(var, other, [1, 2]).op.name == "ApplyGradientDescent"
    assert lazy.variable(1, name="w").name == "w"


def test_a_constant_input_decides_a_static_shape(lazy, extra):
    assert extra.count(lazy.constant(3)).shape == extra.Count.create(lazy.scope, 3).shape == (3,)
    assert extra.count(lazy.placeholder("int32", [])).shape == (None,)


def test_which_ops_are_enabled(tf):
    env = tf.scope.env
    assert env.is_eager != env.is_graph and env.is_graph == isinstance(env, ow.Graph)
    assert env.is_op_enabled("ApplyAdam") and not env.is_op_enabled("Missing")
    assert env.is_op_enabled("Placeholder") == env.is_graph
    with pytest.raises(InvalidArgumentError, match="'Missing'"):
        tf.scope.op_builder("Missing", "m")


def test_placeholders_need_a_graph(eager):
    with pytest.raises(InvalidArgumentError, match="needs a Graph"):
        eager.placeholder("float32")
    with pytest.raises(InvalidArgumentError, match="needs a Graph"):
        eager.scope.op_builder("Placeholder", "p")


@pytest.mark.parametrize("other", [ow.EagerSession, ow.Graph])
def test_tensors_never_cross_environments(tf, other):
    variable, foreign = tf.variable([1.0]), ow.Ops.create(other()).constant([1.0])
    variable.assign(tf.constant([1.0]))
    for use in (variable.assign, tf.scope.env.check_input, tf.variable, tf.constant):
        with pytest.raises(InvalidArgumentError, match=other.__name__):
            use(foreign)


def test_a_closed_environment_refuses_use(tf):
    with tf.scope.env as env:
        variable = tf.variable(1.0)
        variable.assign(2.0)
    uses = [
        lambda: variable.assign(2.0),
        lambda: tf.variable(1.0),
        lambda: tf.with_sub_scope("a"),
        lambda: env.op_builder("NoOp", "n", tf.scope),
    ]
    for use in uses:
        with pytest.raises(FailedPreconditionError, match="is closed"):
            use()


def test_the_default_eager_session_stays_open():
    with pytest.raises(FailedPreconditionError, match="cannot be closed"):
        ow.EagerSession.default().close()
    assert int(ow.Ops.create().constant(1)) == 1


def test_a_graph_finds_nodes_by_name(graph, lazy, extra):
    x = lazy.constant([1.5])
    halves = extra.halves(x)
    assert graph.operations == (x.op, halves.op)
    assert graph.operation("Halves") is halves.op
    assert (graph.output("Halves:1"), graph.output("Halves")) == (halves.fraction, halves.whole)
    for name in ("Missing:0", "Halves:2", "Halves:-1", "Halves:"):
        with pytest.raises(ow.NotFoundError):
            graph.output(name)


def test_a_frozen_graph_runs_but_takes_no_nodes(graph, lazy, session):
    variable = lazy.variable(1)
    graph.freeze()
    for add in (lazy.no_op, variable.read, lambda: lazy.variable(1)):
        with pytest.raises(FailedPreconditionError, match="frozen"):
            add()
    assert session.run(variable) == 1
    graph.unfreeze()
    assert lazy.no_op().op.name == "NoOp"


def test_an_eager_call_keeps_neither_inputs_nor_cycles(eager, extra):
    gc.disable()
    try:
        x = extra.neg(eager.constant([1.0]))
        memory = weakref.ref(x.numpy())
        y = extra.neg(x.as_output())
        del x
        assert memory() is None
    finally:
        gc.enable()
    assert not y.op.is_recorded
    with pytest.raises(FailedPreconditionError, match=r"env\.record\(\)"):
        extra.Neg.Inputs(y.op)


class TestRecording:
    def test_numbers_and_arrays_become_constants(self, eager, extra):
        array, x = f32(1), eager.constant([2.0])
        with eager.scope.env.record():
            y = extra.add_v2(x, array)
            z = extra.mul(y, 3)
        array[0] = 9
        first, second = extra.AddV2.Inputs(y.op), extra.Mul.Inputs(z.op)
        assert (first.x, second.x) == (x.as_output(), y.as_output())
        assert (first.y.op.type, first.y.numpy().tolist()) == ("Const", [1])
        assert (second.y.dtype, float(z)) == (np.float32, 9)
        order = [op.op.sequence for op in (x, first.y, y, second.y, z)]
        assert order == sorted(set(order))

    def test_it_belongs_to_one_block_thread_and_environment(self, eager, extra):
        x, made = eager.constant(1), []
        with eager.scope.env.record() as env:
            with env.record():
                pass
            assert extra.neg(x).op.is_recorded
            thread = threading.Thread(target=lambda: made.append(extra.neg(x)))
            thread.start()
            thread.join()
            made.append(extra.neg(f32(1)))
        made.append(extra.neg(x))
        assert [y.op.is_recorded for y in made] == [False] * 3

    @pytest.mark.parametrize("through", [lambda v: v, np.asarray, lambda v: v.handle])
    def test_a_read_is_uncopied_and_goes_stale(self, eager, extra, through):
        variable, other = eager.variable([1.0]), eager.variable([1.0])
        eager.assign(through(variable), f32(2))
        with eager.scope.env.record():
            read = extra.neg(variable).op.inputs[0]
            kept = variable.read()
        assert (read.op.type, read.op.inputs) == ("ReadVariableOp", (variable.handle,))
        assert np.shares_memory(read, variable)
        other.assign(f32(3))
        with pytest.raises(ow.ShapeMismatchError):
            variable.assign([1, 2])
        snapshot = read.numpy()
        assert not read.op.is_stale
        eager.assign(through(variable), f32(3))
        assert read.op.is_stale and not kept.op.is_stale
        assert snapshot.tolist() == kept.numpy().tolist() == [2]
        for use in (np.asarray, extra.neg):
            with pytest.raises(FailedPreconditionError, match="updated after it was read"):
                use(read)
        with eager.scope.env.record():
            assert not extra.neg(variable).op.inputs[0].op.is_stale

    @pytest.mark.parametrize("adopts", [False, True])
    def test_an_update_by_any_way_reaches_memory_too_large_to_compare(self, eager, extra, adopts):
        array = np.zeros(2**18 + 1, np.float32)
        variable = eager.variable(array, copy=not adopts)
        view = array if adopts else np.asarray(variable)
        out = eager.assign(view[:1], f32(1))
        for state in (variable, view[1:], eager.variable(view, copy=False), out):
            with eager.scope.env.record():
                read = extra.neg(variable).op.inputs[0]
            assert not read.op.is_stale
            eager.assign(state, np.ones(state.shape, np.float32))
            assert read.op.is_stale

    def test_an_update_records_its_state(self, eager):
        variable, array = eager.variable([1.0]), f32(1)
        with eager.scope.env.record():
            doubled = AssignAdd.Inputs(variable.assign_add(variable).op)
            in_place = AssignAdd.Inputs(eager.assign_add(array, [1]).op)
        assert doubled.ref == variable.handle and doubled.value.op.is_stale
        assert np.shares_memory(in_place.ref, array) and array.tolist() == [2]

    def test_only_lent_memory_is_listed_and_only_while_it_lives(self, eager, extra):
        gc.collect()
        before, variable = len(lent), eager.variable([1.0])
        with eager.scope.env.record():
            y = extra.neg(variable)
        assert len(lent) == before
        np.asarray(variable)
        assert len(lent) == before + 1
        del variable
        del y
        assert len(lent) == before
