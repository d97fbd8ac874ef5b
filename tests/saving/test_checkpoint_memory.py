"""Neither direction holds a second copy of a table. Peak resident memory counts mapped files."""

import pytest
from saving_helpers import run_python

MEASURE = """
import resource, sys
from pathlib import Path
import numpy as np, safetensors.numpy
import opwright as ow
from saving_helpers import Model

def peak():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss starts from that of the parent process.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

action, layout, prefix = sys.argv[1:]
shape, model, Saver = (1 << 18, 64), Model("graph" if layout == "graph" else "eager"), ow.Saver
with model.tf:
    if layout == "strided":
        table = model.tf.variable(np.ones(shape[::-1], "float32").T, name="w", copy=False)
    else:
        split = ow.partitioners.fixed_size_partitioner(2, axis=int(layout == "columns"))
        first = ow.initializers.RandomUniform()
        table = ow.get_partitioned_variable("w", shape=shape, partitioner=split, initializer=first)
if action == "save" and model.session:
    model.session.initialize()
before = peak()
getattr(Saver([table]), action)(model.session, prefix)
if model.session:
    model.session.initialize()
print((peak() - before) / (4 * np.prod(shape)))
"""


@pytest.mark.parametrize(
    ("old", "new", "allocated"), [("strided", "graph", 1), ("rows", "columns", 0)]
)
def test_peak_memory(old, new, allocated, tmp_path):
    assert float(run_python(MEASURE, "save", old, tmp_path / "m")) < 0.15
    assert float(run_python(MEASURE, "restore", new, tmp_path / "m")) < allocated + 0.15
