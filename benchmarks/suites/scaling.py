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
from ..report import duration, marked, megabytes

ROWS, WIDTH, NODES = 2**20, 16, 10_000
STEPS, DISTINCT_BATCHES = 100, 20
GROWTH_LIMIT = 12  # ten times, and a fifth for noise
MEMORY_LIMIT = 1.1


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
    return Cost({"step": statistics.median(times)}, resident_bytes(peak=True) - before)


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


def _ratio(base: float, measured: float, limit: float) -> str:
    return marked(f"{measured / base:.2f}x", measured / base <= limit)


def _growth(name: str, base: Cost, grown: Cost) -> str:
    figures = [
        (phase, each, grown.seconds[phase], duration) for phase, each in base.seconds.items()
    ]
    parts = (
        f"{what} {_ratio(before, after, GROWTH_LIMIT)} from {show(before)}"
        for what, before, after, show in [
            *figures,
            ("memory", base.peak_bytes, grown.peak_bytes, megabytes),
        ]
    )
    return f"- 10x the {name}: {', '.join(parts)} ({GROWTH_LIMIT}x)."


def table() -> Iterator[str]:
    """The lines of a list, each as soon as it is measured."""
    base, large = _training_cost(ROWS, BATCH), _training_cost(10 * ROWS, BATCH)
    yield _growth("batch", base, _training_cost(ROWS, 10 * BATCH))
    yield _growth("table", base, large)
    ratios = (
        _ratio(2 * rows * WIDTH * 4, cost.peak_bytes, MEMORY_LIMIT)
        for rows, cost in ((ROWS, base), (10 * ROWS, large))
    )
    yield f"- Memory over the bytes of table and slot: {' and '.join(ratios)} ({MEMORY_LIMIT}x)."
    yield _growth("nodes", alone(_chain, NODES), alone(_chain, 10 * NODES))
