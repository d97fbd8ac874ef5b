"""Graphs that TensorFlow could run to other results are refused, and simple ones stay simple."""

import numpy as np
import pytest

import opwright as ow
from opwright.tensorflow import protos, to_graph_def


@pytest.fixture
def tf():
    return ow.Ops.create(ow.Graph())


def exported(tf):
    return {node.name: node for node in protos.GraphDef.FromString(to_graph_def(tf.scope.env)).node}


@pytest.mark.parametrize("second", ["update", "read"])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_two_uses_of_a_variable_that_one_node_needs_must_be_ordered(tf, second, is_ordered):
    variable = tf.variable(np.float32(1))
    first = tf.with_name("first").assign_add(variable, 1)
    later = tf.with_control_dependencies([first] if is_ordered else []).with_name("second")
    use = later.assign(variable, 5) if second == "update" else later.identity(variable)
    assert ("^first" in exported(tf)["second"].input) == is_ordered  # alone, it runs nothing else
    tf.with_control_dependencies([first, use]).with_name("both").no_op()
    if is_ordered:
        assert "both" in exported(tf)
        return
    with pytest.raises(ow.FailedPreconditionError, match=r"'second.*'both' needs both.*'first'"):
        exported(tf)


def test_a_read_that_runs_more_than_itself_is_not_waited_for(tf):
    variable, count = tf.variable(np.float32(1)), tf.variable(np.int32(0))
    read = tf.with_control_dependencies([tf.assign_add(count, 1)]).identity(variable)
    update = tf.with_name("update").assign_variable_op(variable, 2)
    assert not any(name.startswith("^") for name in exported(tf)["update"].input)
    tf.with_control_dependencies([read, update]).no_op()
    with pytest.raises(ow.FailedPreconditionError, match="'update' cannot be exported"):
        exported(tf)


def test_more_axes_than_tensorflow_broadcasts(tf):
    x = tf.placeholder("float32", [2] * 6)
    tf.linalg.transpose(tf.math.exp(x) + x * 2, [5, 4, 3, 2, 1, 0])
    exported(tf)
    tf.with_name("wide").math.add(x, np.ones((2, 1, 2, 1, 2, 1), "float32"))
    with pytest.raises(ow.FailedPreconditionError, match=r"'wide'.* at most 5 axes"):
        exported(tf)


def test_only_tensorflows_devices_are_kept(tf):
    devices = ["/job:ps/task:0", "/gpu:1", "/shard:2", "/worker", "cache"]
    names = [tf.with_device(device).no_op().op.name for device in devices]
    assert [exported(tf)[name].device for name in names] == [*devices[:2], "", "", ""]
