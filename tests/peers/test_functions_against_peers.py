"""The functions without a built-in op, against PyTorch, and as TensorFlow runs their export."""

from pathlib import Path

import numpy as np
import pytest
import torch
from tensorflow_runs import tensorflow_session

import opwright as ow
from opwright.tensorflow import to_graph_def

X = np.array([0, -0.0, 0.3, -0.7, 1, -3, -4.5, 9.25, 30, 1e9, 1e300, np.inf, -np.inf, np.nan])
NAMES = [
    "exp2",
    "log2",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "erfc",
    "lgamma",
    "digamma",
    "isinf",
]


@pytest.fixture(scope="module")
def ops():
    return ow.load(Path(__file__).parents[1] / "math/function_ops.yaml")


@pytest.mark.parametrize("name", NAMES)
def test_a_function_equals_pytorchs(ops, name):
    args = [torch.tensor(X), torch.tensor(X).flip(0)][: 1 + (name == "atan2")]
    got = getattr(ops.floats(X, X[::-1]), name).numpy()
    np.testing.assert_allclose(got, getattr(torch, name)(*args), rtol=1e-14)


def test_the_export_gives_our_results(ops):
    tf = ow.Ops.create(graph := ow.Graph())
    floats = ops.floats(tf.constant(X), X[::-1])
    fetches = [getattr(floats, name) for name in [*NAMES, "held"]]
    for dtype in ("int8", "uint16", "int32", "uint64"):
        values = np.arange(-70, 70).astype(dtype)
        op = ops.bits(tf.constant(values[:, None]), values)
        fetches += [op.both, op.either, op.one, op.left, op.right]
    with ow.Session(graph) as ours, tensorflow_session(graph) as theirs:
        exported = theirs.run([each.as_output().name for each in fetches])
        for got, wanted in zip(exported, ours.run(fetches), strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=1e-13, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


def test_the_export_of_uniform_is_refused(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "op: Jitter\nsummary: S.\ninputs: {x: 'float32[n]'}\noutputs: {y: 'float32[n]'}\n"
        "kernel: y = x + uniform(7, n)"
    )
    graph = ow.Graph()
    ow.load(tmp_path).jitter(ow.Ops.create(graph).constant(np.float32([1, 2])))
    with pytest.raises(ow.OpwrightError, match="'uniform'"):
        to_graph_def(graph)
