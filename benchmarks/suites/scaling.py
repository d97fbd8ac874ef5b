"""How time and peak memory grow with ten times the work. Each figure has a process to itself."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import opwright as ow

from ..batches import BATCH, ClickLog
from ..models import pooled_step
from ..processes import alone, resident_bytes
from ..report import duration, megabytes, row, verdict

ROWS, WIDTH, NODES = 2**20, 16, 10_000
STEPS, DISTINCT_BATCHES = 100, 20
GROWTH_LIMIT = 12  # ten times, and a fifth for noise
MEMORY_LIMIT = 1.1
HEADER = "| Check | Base | Measured | Ratio | At most | Result |\n|---|--:|--:|--:|--:|---|"


class Cost(NamedTuple):
    seconds: dict[str, float]  # by phase
    peak_bytes: int  # above what the process held just before the work


def _seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def _embedding_step(rows: int) -> Callable[..., Any]:
    env = ow.EagerSession()
    with ow.Ops.create(env):
        table = ow.get_variable("table", shape=(rows, WIDTH))
    return pooled_step(env, ow.optimizers.AdaGrad(0.05), table, ow.ops.math.squared_difference)


def _train(rows: int, folder: Path) -> Cost:
    batches = list(zip(np.load(folder / "ids.npy"), np.load(folder / "labels.npy"), strict=True))
    ids, labels = batches[0]
    _embedding_step(8)(np.zeros_like(ids[: len(ids) // len(labels)]), labels[:1])  # loads the code
    before = resident_bytes(peak=False)
    step = _embedding_step(rows)
    times = [_seconds(step, *batches[number % len(batches)]) for number in range(STEPS)]
    return Cost({"time per step": statistics.median(times)}, resident_bytes(peak=True) - before)


def _chain(nodes: int) -> Cost:
    before, marks = resident_bytes(peak=False), [time.perf_counter()]
    graph = ow.Graph()
    tf = ow.Ops.create(graph)
    x = y = tf.placeholder("float64", [16])
    for _ in range(nodes):
        y = tf.math.sin(y)
    marks.append(time.perf_counter())
    gradient = ow.gradients(y, x)
    marks.append(time.perf_counter())
    with ow.Session(graph) as session:
        value = np.linspace(0.1, 1, 16)
        found = session.run(gradient, {x: value})
        marks.append(time.perf_counter())
        again = statistics.median(_seconds(session.run, gradient, {x: value}) for _ in range(3))
    peak = resident_bytes(peak=True) - before
    expected = np.ones(16)
    for _ in range(nodes):
        expected, value = expected * np.cos(value), np.sin(value)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    phases = dict(zip(("building", "differentiating", "first run"), np.diff(marks), strict=True))
    return Cost({**phases, "later runs": again}, peak)


def _training_cost(rows: int, size: int) -> Cost:
    log = ClickLog(rows)
    ids, labels = zip(*(log.batch(n, WIDTH, size) for n in range(DISTINCT_BATCHES)), strict=True)
    # Making or unpickling the batches there would itself raise the peak.
    with TemporaryDirectory() as folder:
        np.save(Path(folder, "ids.npy"), ids)
        np.save(Path(folder, "labels.npy"), labels)
        return alone(_train, rows, Path(folder))


def _check(
    name: str, base: float, measured: float, show: Callable[[float], str], limit: float
) -> str:
    ratio = measured / base
    met = verdict(ratio <= limit)
    return row([name, show(base), show(measured), f"{ratio:.2f}", f"{limit:g}", met])


def _growth(name: str, base: Cost, grown: Cost) -> Iterator[str]:
    for phase, seconds in base.seconds.items():
        yield _check(f"{name}: {phase}", seconds, grown.seconds[phase], duration, GROWTH_LIMIT)
    peaks = base.peak_bytes, grown.peak_bytes
    yield _check(f"{name}: peak memory", *peaks, megabytes, GROWTH_LIMIT)


def table() -> Iterator[str]:
    """The lines of the table, each as soon as it is measured."""
    yield HEADER
    base, large = _training_cost(ROWS, BATCH), _training_cost(10 * ROWS, BATCH)
    yield from _growth("10x the batch", base, _training_cost(ROWS, 10 * BATCH))
    yield from _growth("10x the table", base, large)
    for rows, cost in ((ROWS, base), (10 * ROWS, large)):
        name, state = f"Peak memory over table and slot, {rows:,} rows", 2 * rows * WIDTH * 4
        yield _check(name, state, cost.peak_bytes, megabytes, MEMORY_LIMIT)
    yield from _growth("10x the nodes", alone(_chain, NODES), alone(_chain, 10 * NODES))
