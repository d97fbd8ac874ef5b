"""Compiled groups of random built-in ops give the bits of those ops, for special values too."""

import io

import ml_dtypes
import numpy as np
import pytest

import opwright as ow
from opwright.ops._pack import PACK
from opwright.runtime.core import RowKernel
from opwright.runtime.execution import compiling


def is_map_of_floats(op_def):
    kernel, args = op_def.body, (*op_def.inputs, *op_def.outputs)
    return (
        isinstance(kernel, RowKernel)
        and not (kernel.whole_rows or op_def.is_update or op_def.requires)
        and all((arg.type, arg.shape) == ("T", None) for arg in args)
        and all(attr.role != "required" for attr in op_def.attrs)
        and "bfloat16" in (op_def.attrs[0].choices or ["bfloat16"])
    )


MAPS = [cls for cls in map(ow.op_class, PACK.ops) if is_map_of_floats(cls.DEFINITION)]
SPECIAL = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 1e-7, 6e4, 1e9, -1e30]


def chain(tf, inputs, seed):
    random, values = np.random.default_rng(seed), list(inputs)
    for cls in (MAPS[k] for k in random.integers(len(MAPS), size=8)):
        picked = [values[-1], *(values[k] for k in random.integers(len(values), size=2))]
        values.append(cls.create(tf.scope, *picked[: len(cls.DEFINITION.inputs)]))
    slopes = [each for each in ow.gradients(values[-1], inputs) if each is not None]
    return [values[5], values[-1], *slopes]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
def test_a_compiled_chain_gives_the_bits_of_its_ops(monkeypatch, seed, examples, dtype):
    monkeypatch.delenv("OPWRIGHT_CFLAGS", raising=False)
    monkeypatch.setattr(compiling, "WORK_BEFORE_COMPILING", 1)
    monkeypatch.setattr(compiling, "_MOST_COST_PER_OP", 1000)
    monkeypatch.setattr(compiling, "_SECONDS_PER_RUN", 1000)
    for number in range(examples // 12):
        random = np.random.default_rng(key := [int(seed), np.dtype(dtype).num, number])
        arrays = random.normal(size=(2, 3000))
        arrays[:, 2000:] = random.choice(SPECIAL, (2, 1000))
        tf = ow.Ops.create(graph := ow.Graph())
        with np.errstate(over="ignore"):
            feeds = {tf.placeholder(dtype, [3000]): each.astype(dtype) for each in arrays}
        fetches, session = chain(tf, list(feeds), key), ow.Session(graph)
        expected = ow.Session(graph, fuse=False).run(fetches, feeds)
        session.run(fetches, feeds)
        found = session.run(fetches, feeds)
        session.explain(fetches, feeds, file=(text := io.StringIO()))
        assert "C, compiled" in text.getvalue() and "C, fused" not in text.getvalue()
        for ours, theirs in zip(found, expected, strict=True):
            # Which NaN an operation gives depends on the order of its operands in registers.
            same = ours.view(f"u{ours.itemsize}") == theirs.view(f"u{ours.itemsize}")
            assert (same | (np.isnan(ours) & np.isnan(theirs))).all(), text.getvalue()
