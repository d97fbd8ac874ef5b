"""Runs an update op in TensorFlow. Ref variables exist only in v1 graphs, so all forms use one."""

import functools

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def _session(graph):
    # One thread, because TensorFlow's sparse Adagrad loses updates to repeated ids on more.
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(graph=graph, config=config)


def _variable(op, value):
    """Returns the op's input, the assignment of `value` to it, and a function that reads it."""
    if op.is_resource:
        handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=None, shared_name=value.op.name)
        assign = tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        return handle, assign, lambda: tf.raw_ops.ReadVariableOp(resource=handle, dtype=value.dtype)
    ref = tf.raw_ops.VariableV2(dtype=value.dtype, shape=None)
    assign = tf.raw_ops.Assign(ref=ref, value=value, validate_shape=False)
    return ref, assign, lambda: tf.identity(ref)


@functools.lru_cache(maxsize=8)
def _compile(op, dtypes, options):
    """A function from the inputs to the new state. Shapes are left open, so it serves any."""
    with tf.Graph().as_default() as graph:
        fed = {name: v1.placeholder(dtype) for name, dtype in zip(op.inputs, dtypes, strict=True)}
        variables, assigns, reads = zip(*(_variable(op, fed[x]) for x in op.state), strict=True)
        arguments = fed | dict(zip(op.state, variables, strict=True)) | dict(options)
        with tf.control_dependencies(assigns):
            step = getattr(tf.raw_ops, op.type)(**arguments)
        with tf.control_dependencies([step]):
            state = [read() for read in reads]
    return _session(graph).make_callable(state, list(fed.values()))


def run_tensorflow(op, inputs, **options):
    dtype = inputs["var"].dtype
    # Copies, since TensorFlow may adopt a fed buffer as the variable's own.
    arrays = [
        np.array(inputs[name], dtype if name in op.scalars and name != "global_step" else None)
        for name in op.inputs
    ]
    function = _compile(op, tuple(array.dtype for array in arrays), tuple(options.items()))
    return dict(zip(op.state, map(np.array, function(*arrays)), strict=True))
