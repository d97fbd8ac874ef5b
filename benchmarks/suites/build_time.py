"""How long a kernel takes to build: each op of the gallery, and long ones of three times the size."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from opwright.generator.names import snake_case

from ..gallery import GALLERY
from ..report import duration, row, verdict

COLD_LIMIT = 3  # seconds
GROWTH_LIMIT = 3.6  # three times, and a fifth for noise

FIRST_CALL = """
import sys, time, numpy, opwright as ow
from gallery_calls import UPDATES, calls
name = sys.argv[2]
inputs, attrs = calls(3)[name]
start = time.perf_counter()
state = [ow.Ops.create().variable(x) for x in inputs[: UPDATES.get(name, 0)]]
getattr(ow.load(sys.argv[1]), name)(*state, *inputs[len(state) :], **attrs)
print(time.perf_counter() - start)
"""
FIRST_GRADIENT = """
import sys, time, numpy, opwright as ow
start = time.perf_counter()
tf = ow.Ops.create(graph := ow.Graph())
inputs = [tf.constant(numpy.ones(shape, "float32")) for shape in [(3, 4), (4,)]]
y = ow.load(sys.argv[1]).long(*inputs)
ow.Session(graph).run([y, *ow.gradients(y, inputs)])
print(time.perf_counter() - start)
"""
HEAD = """
op: Long
summary: A long kernel.
attrs: {T: float}
inputs: {x: "T[m, d]", w: "T[d]"}
outputs: {y: "T[m, d]"}
kernel: |
"""


def _branches(value: str) -> Callable[[int], list[str]]:
    return lambda count: [
        "y = x",
        *(f"{'elif' if k else 'if'} x < {k}: y = {value.format(k=k)}" for k in range(count)),
    ]


def _statements(value: str) -> Callable[[int], list[str]]:
    return lambda count: ["y = x", *(f"y = {value.format(k=k)}" for k in range(count))]


# What is repeated, and how often in the shorter kernel.
KERNELS = [
    ("`elif` branches", 30, _branches("x * w * {k} + 1")),
    ("`elif` branches with a subscript", 30, _branches("x * w[{{d: min({k}, d - 1)}}]")),
    ("`elif` branches with a reduction", 10, _branches("x * sum(x * w + {k}, m)")),
    ("statements", 30, _statements("y * w + {k}")),
    ("statements with a reduction", 10, _statements("y * w + mean(y, m)")),
]


def _cold(code: str, spec: str, *arguments: str) -> float:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "op.yaml")).write_text(spec)
        env = {**os.environ, "OPWRIGHT_CACHE_DIR": folder, "CCACHE_DISABLE": "1"}
        command = [sys.executable, "-c", code, str(path), *arguments]
        return float(subprocess.check_output(command, env=env, cwd=GALLERY.parents[1]))


def table() -> Iterator[str]:
    yield "| Op | Cold load and first call | At most | Result |\n|---|--:|--:|---|"
    for spec in re.split(r"(?m)^(?=- op:)", GALLERY.read_text())[1:]:
        name = spec.split()[2]
        seconds = _cold(FIRST_CALL, spec, snake_case(name))
        yield row([name, duration(seconds), duration(COLD_LIMIT), verdict(seconds <= COLD_LIMIT)])
    yield "\n| Kernel | Shorter | Longer | Ratio | At most | Result |"
    yield "|---|--:|--:|--:|--:|---|"
    for name, count, lines in KERNELS:
        specs = (HEAD + "".join(f"  {line}\n" for line in lines(n)) for n in (count, 3 * count))
        short, long = (_cold(FIRST_GRADIENT, spec) for spec in specs)
        ratios = f"{long / short:.2f}", f"{GROWTH_LIMIT:g}"
        met = verdict(long / short <= GROWTH_LIMIT)
        yield row(
            [f"{count} and {3 * count} {name}", duration(short), duration(long), *ratios, met]
        )
