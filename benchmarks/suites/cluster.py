"""A pooled embedding step on a local Ray, against the same step in one process."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import opwright as ow
from opwright.ray import Cluster

from ..batches import BATCH, FIELDS, ClickLog
from ..report import duration, megabytes, row

ROWS, WIDTH = 2**22, 16
ROUNDS, STEPS = 5, 40  # the steps of one timed pass


class Setting(NamedTuple):
    shards: int
    workers: int = 0
    batch: int = BATCH  # the examples of one update, over all workers
    synchronous: bool = True

    def __str__(self) -> str:
        mode = "" if self.synchronous else " asynchronous"
        return f"{self.shards}, {self.workers}{mode}, {self.batch}"


SETTINGS = [
    *(Setting(shards, batch=16) for shards in (1, 16)),
    *(Setting(shards) for shards in (1, 2, 4)),
    Setting(2, batch=16 * BATCH),
    Setting(2, 2, 2 * BATCH),
    Setting(2, 2, synchronous=False),
]
HEADER = (
    "| Shards, workers, batch | Step | One process | Requests | Sent (unmerged)"
    " | CPU here, in shards |\n|---|--:|--:|--:|--:|--:|"
)


class _Model:
    """The graph, and a trainer of it. In one process the table is whole, which is fastest."""

    def __init__(self, cluster: Cluster | None) -> None:
        with ow.Ops.create(graph := ow.Graph()) as tf:
            self.ids = tf.placeholder("int64", [None])
            self.labels = tf.placeholder("float32", [None, WIDTH])
            offsets = tf.range(0, tf.size(self.ids), FIELDS)
            start: Any = {"shape": [ROWS, WIDTH], "initializer": ow.initializers.Constant(0.01)}
            sums: ow.Operand[Any]
            if cluster is None:
                sums = tf.nn.embedding_bag(ow.get_variable("table", **start), self.ids, offsets)
            else:
                by_shard = ow.partitioners.fixed_size_partitioner(cluster.shards)
                table = ow.get_partitioned_variable("table", partitioner=by_shard, **start)
                sums = table.embedding_bag(self.ids, offsets)
            loss = tf.math.mean(tf.math.squared_difference(sums, self.labels), [0, 1])
            ow.optimizers.AdaGrad(0.05).minimize(loss, iteration=ow.training.global_step())
            self.saver = ow.Saver()
        self.trainer = ow.training.Trainer(graph, loss=loss, progress=False, cluster=cluster)
        self.session: Any = self.trainer.session
        self.loss: float | None = None

    def seconds_per_step(self, batches: list[tuple[Any, Any]]) -> float:
        feeds = [{self.ids: ids, self.labels: labels} for ids, labels in batches]
        start = time.perf_counter()
        self.loss = self.trainer.train(feeds).loss
        return (time.perf_counter() - start) / STEPS

    def totals(self) -> Any:
        """The shards' requests, bytes in both directions, and CPU seconds so far."""
        usage = self.session.usage()
        return np.sum(
            [(u.requests, u.bytes_received + u.bytes_sent, u.cpu_seconds) for u in usage], 0
        )


def _step_row(setting: Setting, log: ClickLog) -> str:
    whole = [log.batch(number, WIDTH, setting.batch) for number in range(STEPS)]
    pieces = setting.workers if setting.synchronous and setting.workers else 1
    split = [
        piece
        for ids, labels in whole
        for piece in zip(np.split(ids, pieces), np.split(labels, pieces), strict=True)
    ]
    with Cluster(setting.shards, setting.workers, synchronous=setting.synchronous) as cluster:
        one, many = _Model(None), _Model(cluster)
        times, costs = [], []
        for _ in range(1 + ROUNDS):
            alone = one.seconds_per_step(whole)
            before, cpu = many.totals(), time.process_time()
            times.append((many.seconds_per_step(split), alone, (time.process_time() - cpu) / STEPS))
            costs.append((many.totals() - before) / STEPS)
    # Asynchronous steps read rows that are a step old.
    if not np.isclose(many.loss or 0, one.loss or 1, 1e-3 if setting.synchronous else 0.2):
        raise ValueError(f"{setting}: the loss is {many.loss}, but {one.loss} in one process.")
    ours, alone, cpu = np.median(times[1:], 0)
    requests, sent, shard_cpu = np.median(costs[1:], 0)
    unmerged = 2 * setting.batch * FIELDS * (8 + WIDTH * 4)
    return row(
        [
            str(setting),
            *map(duration, (ours, alone)),
            f"{requests:.0f}",
            f"{sent / 1e3:,.0f} ({unmerged / 1e3:,.0f}) kB",
            ", ".join(map(duration, (cpu, shard_cpu))),
        ]
    )


def _sizes(shards: int, log: ClickLog) -> str:
    with Cluster(shards) as cluster, TemporaryDirectory() as folder:
        model = _Model(cluster)
        model.seconds_per_step([log.batch(number, WIDTH) for number in range(STEPS)])
        saves, restores = [], []
        for _ in range(3):
            start = time.perf_counter()
            prefix = model.saver.save(model.session, Path(folder, "model"))
            saves.append(time.perf_counter() - start)
            model.saver.restore(model.session, prefix)
            restores.append(time.perf_counter() - start - saves[-1])
        usage = model.session.usage()
    sizes = max(sum(u.variables.values()) for u in usage), max(u.peak_memory for u in usage)
    held, peak = map(megabytes, sizes)
    save, restore = (duration(statistics.median(each)) for each in (saves, restores))
    return f"- {shards} x {held} of variables: peak {peak} each, save {save}, restore {restore}."


def table() -> Iterator[str]:
    """The lines of a table and a list, each as soon as it is measured."""
    log = ClickLog(ROWS)
    with Cluster(max(each.shards for each in SETTINGS)):  # so that Ray starts only once
        yield HEADER
        yield from (_step_row(setting, log) for setting in SETTINGS)
        yield ""
        yield from (_sizes(shards, log) for shards in (1, 2, 4))
