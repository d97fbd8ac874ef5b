import copy
import pickle

import numpy as np
import pytest
from core_helpers import f32

import opwright as ow


def test_a_variable_describes_itself(tf, evaluate):
    variable = tf.with_sub_scope("a").variable([[1, 2]], np.int64, name="b/w")
    assert (variable.name, variable.dtype, variable.shape) == ("a/b/w", np.int64, (1, 2))
    assert repr(variable).startswith("<Variable 'a/b/w' shape=(1, 2) dtype=int64")
    assert variable.handle.op.type == "VarHandleOp"
    assert tf.scope.env.is_initializer(variable.initializer)
    assert evaluate(variable.is_initialized) is True
    assert evaluate(variable.value) == [[1, 2]]
    assert {variable, ow.Variable(variable.handle.op, variable.initializer)} == {variable}
    assert variable != tf.variable([[1, 2]], np.int64)


def test_an_augmented_assignment_cannot_pass_for_an_update(tf):
    variable = tf.variable([1.0])
    with pytest.raises(ow.InvalidArgumentError, match=r"'Variable'.*assign_sub"):
        variable -= 1.0


def test_names_are_unique(tf):
    made = tf.variable(0), tf.variable(0), tf.with_name("w").variable(0), tf.variable(0, name="w")
    assert [variable.name for variable in made] == ["Variable", "Variable_1", "w", "w_1"]
    with pytest.raises(ow.InvalidArgumentError, match="'a//b'"):
        tf.variable(0, name="a//b")


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("assign", [[1, 2]], [1, 2]),
        ("assign_add", [[1, 2]], [5, 8]),
        ("assign_sub", [[1, 2]], [3, 4]),
        ("assign_scatter", [[1, 1], [2, 7]], [4, 7]),
        ("assign_scatter_add", [[1, 1], [2, 7]], [4, 15]),
        ("assign_scatter_sub", [[1, 1], [2, 7]], [4, -3]),
        ("assign_scatter_mul", [[1, 1], [2, 7]], [4, 84]),
        ("assign_scatter_min", [[1, 1], [2, 7]], [4, 2]),
        ("assign_scatter_max", [[1, 1], [7, 2]], [4, 7]),
        ("assign_scatter_add", [[], []], [4, 6]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_updates_yield_the_new_value(tf, evaluate, method, arguments, expected, dtype):
    variable = tf.variable([4, 6], dtype)
    assert evaluate(getattr(variable, method)(*arguments)) == expected
    assert evaluate(variable) == expected


def test_an_updates_output_and_the_handle_are_state_too(tf, evaluate):
    variable = tf.variable(1)
    last = tf.assign_add(tf.assign_add(variable.handle, 2), 4)
    assert evaluate(variable, last) == 7


def test_a_variable_may_update_itself(tf, evaluate):
    variable = tf.variable([1, 2])
    assert evaluate(variable.assign_scatter([1, 0], variable)) == [2, 1]


def test_a_read_outlasts_an_update(tf, evaluate):
    variable = tf.variable(1)
    before = variable.read()
    assert evaluate(before, variable.assign(2)) == 1


def test_the_initial_value_is_copied(tf, evaluate):
    array = f32(1)
    first = tf.variable(array)
    second = tf.variable(first)
    array[0] = 5
    assert evaluate(second, first.assign([3])) == [1]


@pytest.mark.parametrize("shape", [(), (0, 3), (3,), (70_000, 16)])
def test_storage_is_aligned_and_contiguous(eager, shape):
    storage = np.asarray(eager.variable(np.ones(shape, "float32", order="F")))
    assert storage.shape == shape and storage.flags.c_contiguous and (storage == 1).all()
    assert storage.size == 0 or storage.ctypes.data % 64 == 0


def test_references_are_copied_by_numpy_and_viewed_by_asarray(eager):
    variable = eager.variable([1.0])
    for reference in (variable, variable.handle, variable.assign([1.0])):
        copies = reference.numpy(), reference.as_tensor()
        views = np.asarray(reference), np.from_dlpack(reference)
        old = float(variable)
        variable.assign_add([1])
        assert [array[0] for array in copies + views] == [old, old, old + 1, old + 1]


def test_an_eager_variable_can_adopt_an_array(eager):
    array = f32(1, 2, 3)
    eager.variable(array[::2], copy=False).assign_add([10, 10])
    assert array.tolist() == [11, 2, 13]
    for wrong in ([1.0], eager.constant([1.0]), np.broadcast_to(array, (2, 3))):
        with pytest.raises(ow.InvalidArgumentError, match="variable 'Variable'"):
            eager.variable(wrong, copy=False)


def test_a_graph_never_writes_to_an_uncopied_initial_value(lazy, session):
    array = f32(1)
    assert session.run(lazy.variable(array, copy=False).assign_add([1])).tolist() == [2]
    assert array.tolist() == [1] and array.flags.writeable


def test_the_dtype_is_checked(tf):
    for initial in (np.ones(1), tf.constant(np.ones(1))):
        with pytest.raises(ow.InvalidDataTypeError, match="float64, but must be float32"):
            tf.variable(initial, "float32")
    with pytest.raises(ow.InvalidDataTypeError, match="string"):
        tf.variable("text")


def test_a_graph_read_waits_for_the_control_inputs(lazy, session, extra):
    variable = lazy.variable(1)
    step = variable.assign_add(1)
    with lazy.with_control_dependencies([step]):
        y = extra.neg(variable)
        assert lazy.with_control_dependencies([step]).variable(0).initializer.control_inputs == ()
    read = y.op.inputs[0].op
    assert (read.type, read.inputs) == ("ReadVariableOp", (variable.handle,))
    assert read.control_inputs == (step.op,)
    assert session.run(y) == -2


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_what_belongs_to_a_graph_says_how_to_keep_it(lazy, duplicate):
    variable, optimizer = lazy.variable([1.0], name="w"), ow.optimizers.Adam()
    optimizer.create_slots([variable])
    with pytest.raises(ow.InvalidDataTypeError, match=r"'w'.* cannot be pickled.*numpy\(\)"):
        duplicate({"weights": variable})
    for owned in (variable * 2.0, optimizer, lazy, lazy.scope.env):
        with pytest.raises(ow.InvalidDataTypeError, match=r"cannot be pickled.*Saver"):
            duplicate(owned)
