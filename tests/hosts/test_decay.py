"""Zero gradients never leave denormal state, on which arithmetic can be a hundred times slower."""

from pathlib import Path

import numpy as np
import pytest
from train import cases, catalog

from opwright import load, ops

STEPS = 2000
RULES = [op for op in catalog.ALL if not op.is_resource]


def decay(step, states):
    history = [np.empty((STEPS, *state.shape), state.dtype) for state in states]
    for number in range(STEPS):
        step()
        for past, state in zip(history, states, strict=True):
            past[number] = state
    for past in history:
        # 16-bit state is computed on as float32, in which all of float16 is normal.
        values = np.abs(past.astype("float64" if past.itemsize == 8 else "float32"))
        assert not ((values > 0) & (values < np.finfo(values.dtype).tiny)).any()


def smallness(dtype):
    """A start from which decay soon reaches the bottom of the range."""
    return {"float64": 1e-290, "float16": 1e-3}.get(dtype.name, 1e-20)


@cases.for_each(RULES)
@cases.for_dtypes(cases.FLOATS)
def test_kernels(op, dtype):
    overrides = dict.fromkeys(op.state, smallness(dtype)) | {op.gradient: 0}
    inputs = cases.make_inputs(op, dtype, shape=(1, 9), ids=(0,), **overrides)
    update, arguments = getattr(ops.train, op.function_name), list(inputs.values())
    decay(lambda: update(*arguments), [inputs[name] for name in op.state])


@pytest.mark.parametrize("dtype", cases.FLOATS[2:], ids=str)
def test_a_c_body(dtype):
    rule = load(Path(__file__).with_name("rule_in_c.yaml")).apply_decay_in_c
    state = np.full(9, smallness(dtype), dtype)
    decay(lambda: rule(state, 0.0, 0.9), [state])


@pytest.mark.parametrize("dtype", cases.FLOATS[2:], ids=str)
def test_a_nest(dtype):
    states = [np.full(shape, smallness(dtype), dtype) for shape in [(2, 9), 2, 9, (2, 9)]]
    arguments = (*states, np.zeros((2, 9), dtype), 0.1, 0.9, 1.0, 1e-30, 1e-3, 0.9)
    decay(lambda: ops.train.apply_adafactor_with_momentum(*arguments), states)
