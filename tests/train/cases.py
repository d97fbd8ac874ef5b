"""Inputs for any update op, and the ways to get its new state.

Inputs and states are dicts by input name. No function here changes the arrays it is given,
except `call`.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest

import opwright as ow

HALVES = [np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)]
FLOATS = [*HALVES, np.dtype("float32"), np.dtype("float64")]

# All different, so that swapping two shows, and large enough to move a bfloat16.
SCALARS = {
    "alpha": 0.45,
    "beta": 0.6437,  # not a simple ratio, or 16-bit averages cancel to a zero of either sign
    "beta1": 0.8,
    "beta1_power": 0.512,
    "beta2": 0.9,
    "beta2_power": 0.729,
    "epsilon": 0.11,
    "global_step": 3,
    "l1": 0.25,
    "l2": 0.15,
    "l2_shrinkage": 0.2,
    "logbase": 0.55,
    "lr": 0.35,
    "lr_power": -0.5,
    "momentum": 0.7,
    "rho": 0.85,
    "sign_decay": 0.6,
}
# Values that send a rule down another branch.
BRANCHES = {"l1": (0.25, 0.0), "lr_power": (-0.5, -0.3, 0.0)}
SECOND_MOMENTS = {"accum", "accum_update", "gradient_squared_accumulator", "ms", "v", "vhat"}
# Out of order, with row 4 three times and rows 1 and 5 never.
IDS = (4, 0, 4, 6, 2, 3, 0, 4)


def for_each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.type)


def for_dtypes(dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def _product(choices):
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def option_settings(op):
    """Every combination of the options."""
    return _product(dict.fromkeys(op.options, (False, True)))


def branch_settings(op):
    """Every combination of the scalars on which the rule branches."""
    return _product({name: values for name, values in BRANCHES.items() if name in op.inputs})


def index_dtypes(op):
    return ("int32", "int64") if op.is_sparse else (None,)


def make_inputs(op, dtype="float32", shape=(7, 5), ids=IDS, index_dtype="int64", **overrides):
    """Random, well-conditioned inputs. A number given for a tensor fills it."""
    random = np.random.default_rng(0)
    inputs = {}
    for name in op.inputs:
        if name in op.scalars:
            inputs[name] = overrides.get(name, SCALARS[name])
        elif name == "indices":
            inputs[name] = np.array(ids, index_dtype)
        else:
            size = (len(ids), *shape[1:]) if op.is_sparse and name == op.gradient else shape
            low, high = (1.5, 3) if name in SECOND_MOMENTS else (-1, 1)
            values = overrides[name] if name in overrides else random.uniform(low, high, size)
            inputs[name] = np.full(size, values, dtype)
    return inputs


def state_of(op, inputs):
    return {name: inputs[name].copy() for name in op.state}


def call(op, inputs, **options):
    """Call the op's module function on exactly these arguments."""
    function = getattr(ow.ops.train, op.function_name)
    return function(*(inputs[name] for name in op.inputs), **options)


def run_on_arrays(op, inputs, **options):
    state = state_of(op, inputs)
    call(op, inputs | state, **options)
    return state


def build(tf, op, inputs, *options, **keywords):
    """Make variables of the state and apply the op to them. Returns the op and the variables."""
    variables = {name: tf.variable(inputs[name]) for name in op.state}
    arguments = [(inputs | variables)[name] for name in op.inputs]
    return getattr(tf.train, op.function_name)(*arguments, *options, **keywords), variables


def run_eagerly(op, inputs, **options):
    with ow.EagerSession() as env:
        _, variables = build(ow.Ops.create(env), op, inputs, **options)
        return {name: variable.numpy() for name, variable in variables.items()}


def run_in_graph(op, inputs, **options):
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    fed = [name for name in (op.gradient, "indices") if name in inputs]
    holders = {name: tf.placeholder(inputs[name].dtype, inputs[name].shape) for name in fed}
    step, variables = build(tf, op, inputs | holders, **options)
    feeds = {holders[name]: inputs[name] for name in fed}
    with ow.Session(graph) as session:
        values = session.run(list(variables.values()), feeds=feeds, targets=[step])
    return dict(zip(op.state, values, strict=True))


def run_oracle(op, inputs, **options):
    """Compute in float64, rounding to the state's type after each application of the rule."""
    state = state_of(op, inputs)
    known = op.options | options | {name: np.float64(inputs[name]) for name in op.scalars}
    del known["use_locking"]

    def apply(rows, gradient):
        tensors = {name: array[rows] for name, array in state.items()} | {op.gradient: gradient}
        wide = {name: array.astype("float64") for name, array in tensors.items()}
        for array, value in zip(state.values(), op.rule(**wide, **known), strict=True):
            array[rows] = value

    if not op.is_sparse:
        apply(..., inputs[op.gradient])
        return state
    # Each round takes the earliest remaining occurrence of every id.
    remaining = np.arange(len(inputs["indices"]))
    while remaining.size:
        rows, earliest = np.unique(inputs["indices"][remaining], return_index=True)
        apply(rows, inputs["grad"][remaining[earliest]])
        remaining = np.delete(remaining, earliest)
    return state


def assert_close(op, actual, expected, context=""):
    for name in op.state:
        dtype = expected[name].dtype
        tolerance = {"float64": 1e-12, "float32": 1e-5}.get(dtype.name)
        tolerance = tolerance or float(ml_dtypes.finfo(dtype).eps)
        assert (actual[name].dtype, actual[name].shape) == (dtype, expected[name].shape)
        ours, theirs = (state[name].astype("float64") for state in (actual, expected))
        if not np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True):
            # Several times slower than allclose, but it explains the failure.
            np.testing.assert_allclose(
                ours, theirs, tolerance, tolerance, err_msg=f"{name} {context}"
            )


def assert_same_bits(op, actual, expected, context=""):
    for name in op.state:
        assert actual[name].dtype == expected[name].dtype
        same = actual[name].tobytes() == expected[name].tobytes()
        assert same, f"{name} {context}\n{actual[name]!r}\n{expected[name]!r}"
