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
from ..report import duration, marked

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
    specs = {spec.split()[2]: spec for spec in re.split(r"(?m)^(?=- op:)", GALLERY.read_text())[1:]}
    times = {name: _cold(FIRST_CALL, spec, snake_case(name)) for name, spec in specs.items()}
    name = max(times, key=times.__getitem__)
    slowest = marked(duration(times[name]), times[name] <= COLD_LIMIT)
    yield (
        f"- Cold load of a gallery op: from {duration(min(times.values()))} to {name}'s {slowest}"
        f" ({duration(COLD_LIMIT)})."
    )
    for name, count, lines in KERNELS:
        texts = (HEAD + "".join(f"  {line}\n" for line in lines(n)) for n in (count, 3 * count))
        short, long = (_cold(FIRST_GRADIENT, text) for text in texts)
        ratio = marked(f"{long / short:.2f}x", long / short <= GROWTH_LIMIT)
        yield f"- {count} {name}: {duration(short)}; {3 * count} take {ratio} ({GROWTH_LIMIT:g}x)."
