"""How long `ow.load` takes for one op, and how long fusion delays a step, in a new process."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..report import marked

ROUNDS = 7
SPEC = """
op: Mish
summary: Self-gated activation.
attrs: {T: float}
inputs: {x: T}
outputs: {y: T}
kernel: y = x * tanh(softplus(x))
"""
TIMED = """
import sys, time, numpy, opwright as ow
start = time.perf_counter()
ow.load(sys.argv[1]).mish(numpy.ones(1))
print(time.perf_counter() - start)
"""
CHAIN = """
import time, numpy, opwright as ow
m = ow.ops.math
step = ow.function(lambda x, y: m.maximum(m.sqrt(abs(m.tanh(x * y + 0.5) * 1.5 - y)), 0.25) * 0.5 + y)
x, times = numpy.ones(2**22, "float32"), []
for _ in range(20):
    start = time.perf_counter()
    step(x, x)
    times.append(time.perf_counter() - start)
print(max(times[1:]))
"""
TARGETS = {"Cold": 2000, "Cached": 50}  # milliseconds, in the order that they run


def table() -> Iterator[str]:
    samples: dict[str, list[float]] = {name: [] for name in TARGETS}
    delays = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            spec = Path(folder, "mish.yaml")
            spec.write_text(SPEC)
            env = {**os.environ, "OPWRIGHT_CACHE_DIR": folder}
            for times in samples.values():
                printed = subprocess.check_output([sys.executable, "-c", TIMED, spec], env=env)
                times.append(float(printed) * 1000)
            delays.append(float(subprocess.check_output([sys.executable, "-c", CHAIN], env=env)))
    for name, target in TARGETS.items():
        taken = statistics.median(samples[name])
        figure = marked(f"{taken:,.0f} ms", taken <= target)
        yield f"- {name} load of one op: {figure} ({target:,} ms)."
    delay, cold = statistics.median(delays) * 1000, statistics.median(samples["Cold"])
    figure = marked(f"{delay:,.0f} ms", delay <= cold)
    yield f"- The step that compiles ten chained maps: {figure} (the cold load)."
