"""Predict clicks from a CSV file: logistic regression on hashed, crossed features, with FTRL.

Every cell is a category, and so is every pair of cells in a row. Rows are streamed, so memory does
not depend on how many there are.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from click_data import LABELS, DataError, column_name, read_rows

import opwright as ow

AUC_BINS = 2**16  # equal steps of the logit, so that rare clicks are ranked as finely as any
MAX_LOGIT = 20
HELD_OUT = 5  # with no split column and no test file, one row in so many is for testing
SPLITS = {"train": 0.0, "test": 1.0}


class Model(NamedTuple):
    cells: ow.Operand[Any]  # strings, one row for each example
    labels: ow.Operand[np.float32]
    logits: ow.Operand[np.float32]
    loss: ow.Operand[np.float32]


def build_model(graph: ow.Graph, column_count: int, args: argparse.Namespace) -> Model:
    with ow.Ops.create(graph) as tf:
        cells = tf.placeholder("string", [None, column_count])
        labels = tf.placeholder(np.float32, [None])

        # Each column is crossed with every later one, and with itself, which is the plain feature.
        ids = tf.sparse.string_hash_bucket(cells, 2**62)
        pairs = [tf.gather(ids, side, 1) for side in np.triu_indices(column_count)]
        features = tf.sparse.cross_hash_bucket(pairs, 2**args.bits)

        zeros = ow.initializers.Zeros()
        by_shard = ow.partitioners.fixed_size_partitioner(args.shards or 1)
        weights: ow.PartitionedVariable[np.float32] = ow.get_partitioned_variable(
            "weights", shape=[2**args.bits], initializer=zeros, partitioner=by_shard
        )
        bias: ow.Variable[np.float32] = ow.get_variable("bias", shape=[], initializer=zeros)
        logits = tf.sum(weights.gather(features), 1) + bias
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

        # The gradient is that of the sum, so the settings mean the same at any batch size.
        optimizer = ow.optimizers.Ftrl(args.learning_rate, l1=args.l1, l2=args.l2)
        optimizer.minimize(losses, iteration=ow.training.global_step())
        return Model(cells, labels, logits, tf.math.mean(losses, 0))


def feature_columns(args: argparse.Namespace) -> list[str]:
    others = [name for name in (args.label, args.split_column, *args.ignore) if name]
    first = next(read_rows(args.data, others, args.encoding), None)
    if first is None:
        raise DataError(f"{args.data} has no rows under its header")
    if columns := sorted(first.cells.keys() - set(others)):
        return columns
    raise DataError(f"{args.data} has no column left to learn from")


def examples(
    args: argparse.Namespace, columns: list[str], *, testing: bool
) -> Iterator[tuple[list[str], float]]:
    path = args.test if args.test and testing else args.data
    for number, row in enumerate(read_rows(path, [args.label, *columns], args.encoding), 1):
        if args.split_column:
            is_test = bool(row.choice(args.split_column, SPLITS))
        else:
            is_test = testing if args.test else number % HELD_OUT == 0
        if is_test == testing:
            yield [f"{name}={row.cells[name]}" for name in columns], row.choice(args.label, LABELS)


def report(session: ow.Session, model: Model, batches: Iterator[dict[Any, Any]]) -> str:
    """The test results. The AUC comes from a histogram for each class, so no score is kept."""
    counts, loss_sum = np.zeros((2, AUC_BINS + 1)), 0.0
    for feeds in batches:
        logits, loss = session.run([model.logits, model.loss], feeds)
        bins = np.interp(logits, [-MAX_LOGIT, MAX_LOGIT], [0, AUC_BINS]).astype(int)
        np.add.at(counts, (feeds[model.labels].astype(int), bins), 1)
        loss_sum += float(loss) * len(logits)
    negatives, positives = counts
    if not negatives.any() or not positives.any():
        raise DataError(
            f"the test rows must have both labels, but {negatives.sum():.0f} have 0"
            f" and {positives.sum():.0f} have 1"
        )
    beaten = negatives.cumsum() - negatives / 2  # a tie counts as half
    auc = positives @ beaten / (positives.sum() * negatives.sum())
    return f"test AUC {auc:.4f}, log loss {loss_sum / counts.sum():.4f}, {counts.sum():.0f} rows"


def cluster_for(args: argparse.Namespace) -> AbstractContextManager[Any]:
    if not (args.shards or args.workers or args.address or args.asynchronous):
        return nullcontext()
    from opwright.ray import Cluster

    return Cluster(
        args.shards or 1, args.workers or 0, address=args.address, synchronous=not args.asynchronous
    )


def run(args: argparse.Namespace) -> None:
    columns = feature_columns(args)
    graph = ow.Graph()
    model = build_model(graph, len(columns), args)

    def batches(*, testing: bool) -> Iterator[dict[Any, Any]]:
        remaining = examples(args, columns, testing=testing)
        while batch := list(islice(remaining, args.batch_size)):
            cells, labels = zip(*batch, strict=True)
            yield {model.cells: np.array(cells, object), model.labels: np.array(labels, "float32")}

    for kind in ("training", "test"):  # find out now, and not after hours of training
        if next(batches(testing=kind == "test"), None) is None:
            raise DataError(f"there are no {kind} rows")
    with (
        cluster_for(args) as cluster,
        ow.training.Trainer(
            graph, loss=model.loss, checkpoint_dir=args.checkpoints, cluster=cluster
        ) as trainer,
    ):
        result = trainer.train(lambda epoch: batches(testing=False), epochs=args.epochs)
        if result.reason == "interrupted":
            sys.exit(f"interrupted after step {result.step}")
        print(f"{result.step} steps on {len(columns)} columns")
        print(report(trainer.session, model, batches(testing=True)))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, add_split = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("data", type=Path, help="a CSV file with a header, which may be gzipped (.gz)")
    add("--label", type=column_name, default="label", help="the column of 0s and 1s")
    add("--ignore", type=column_name, nargs="+", action="extend", default=[], help="unused columns")
    add_split("--split-column", type=column_name, help="a column that says 'train' or 'test'")
    add_split("--test", type=Path, help=f"a file of test rows; with neither, 1 in {HELD_OUT} is")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16")
    add("--bits", type=int, choices=range(1, 33), default=22, metavar="N", help="2^N weights")
    add("--epochs", type=positive, default=1, help="passes over the training rows")
    add("--batch-size", type=positive, default=64, help="rows in a step, for each worker")
    add("--learning-rate", type=float, default=0.05, help="FTRL's rate")
    add("--l1", type=float, default=1.0, help="more leaves fewer weights that are not zero")
    add("--l2", type=float, default=0.0, help="more leaves smaller weights")
    add("--checkpoints", type=Path, help="a folder to save to, and to resume from")
    add("--shards", type=positive, help="hold the weights in so many processes, on Ray")
    add("--workers", type=positive, help="train in so many processes, on Ray")
    add("--asynchronous", action="store_true", help="let each worker step on its own")
    add("--address", help="that of a running Ray; without one, a local Ray is started")
    try:
        run(parser.parse_args())
    except (DataError, ImportError, ow.OpwrightError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
