"""Whole training steps on tables, against TensorFlow's graph mode, PyTorch and FBGEMM."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow

from ..batches import BATCH, FIELDS, ClickLog
from ..harness import CHECKED_CALLS, OURS, THREADS, Case, Side
from ..models import pooled_step
from ..tensorflow_peer import tensorflow

TENSORFLOW, PYTORCH, FBGEMM = "TensorFlow", "PyTorch", "FBGEMM"
GATHER = "Built-in gather"
RATE, ACCUMULATOR, L1, L2 = 0.05, 0.1, 0.01, 0.01


class Work:
    """The data of one case. Every side makes its own table from it."""

    def __init__(
        self,
        table: NDArray[np.float32],
        examples: int = BATCH,
        fields: int = FIELDS,
        exponent: float = 1.1,
    ) -> None:
        self.table, self.examples, self.fields = table, examples, fields
        self._log = ClickLog(len(table), fields, exponent)

    def batch(self, number: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        return self._log.batch(number, self.table.shape[1], self.examples)

    def torch_batch(self, number: int) -> tuple[Any, ...]:
        return tuple(map(_torch().from_numpy, self.batch(number)))


def _torch() -> Any:
    return importlib.import_module("torch")


def _traced_bags(work: Work, stack: ExitStack, optimizer: Any, loss: Callable[..., Any]) -> Side:
    env = stack.enter_context(ow.EagerSession())
    table = ow.Ops.create(env).variable(work.table)
    step = pooled_step(env, optimizer, table, loss, work.fields)
    return Side(OURS, step, lambda: [table], work.batch)


def _graph_gather(
    work: Work,
    stack: ExitStack,
    optimizer: Any,
    loss: Callable[..., Any],
    gather: Callable[..., Any] = lambda table, ids: ow.ops.gather(table, ids, 0),
) -> Side:
    tf = ow.Ops.create(graph := ow.Graph())
    table = tf.variable(work.table)
    ids = tf.placeholder(np.int64, [work.examples * work.fields])
    labels = tf.placeholder(np.float32, [work.examples, work.table.shape[1]])
    rows = gather(table, tf.reshape(ids, [work.examples, work.fields]))
    total = tf.sum(loss(labels, tf.sum(rows, 1)), [0, 1])
    step = optimizer.minimize(total)
    session = stack.enter_context(ow.Session(graph))
    call = session.make_callable([total, step], [ids, labels])
    return Side(OURS, call, lambda: [session.run(table)], work.batch)


def _tensorflow(
    work: Work, stack: ExitStack, optimizer: Callable[[], Any], loss: Callable[..., Any]
) -> Iterator[Side]:
    tf = tensorflow()
    v1 = tf.compat.v1

    def gathered(table: Any, ids: Any) -> Any:
        return tf.reduce_sum(tf.gather(table, tf.reshape(ids, [work.examples, work.fields])), 1)

    def distinct_first(table: Any, ids: Any) -> Any:
        distinct, positions = tf.unique(ids)
        bags = np.repeat(np.arange(work.examples, dtype=np.int32), work.fields)
        return tf.sparse.segment_sum(tf.gather(table, distinct), positions, bags)

    def side(form: str, pool: Callable[..., Any]) -> Side:
        with tf.Graph().as_default() as graph:
            initial = v1.placeholder(tf.float32, work.table.shape)
            table = tf.Variable(initial)
            ids, labels = (v1.placeholder(each.dtype, each.shape) for each in work.batch(0))
            total = tf.reduce_sum(loss(labels, pool(table, ids)))
            step = optimizer().minimize(total, var_list=[table])
            initializer = v1.global_variables_initializer()
        config = v1.ConfigProto(
            intra_op_parallelism_threads=THREADS, inter_op_parallelism_threads=-1
        )
        session = v1.Session(graph=graph, config=config)
        stack.callback(session.close)
        session.run(initializer, {initial: work.table})
        # Given feeds, `make_callable` goes through all the Python of `run`.
        call = session._make_callable_from_options(
            importlib.import_module("tensorflow.core.protobuf.config_pb2").CallableOptions(
                feed=[ids.name, labels.name], fetch=[total.name], target=[step.name]
            )
        )
        return Side(TENSORFLOW, call, lambda: [session.run(table)], work.batch, form)

    yield side("gather", gathered)
    yield side("unique", distinct_first)


def _pytorch(work: Work, loss: Callable[..., Any]) -> Side:
    torch = _torch()
    torch.set_num_threads(THREADS)
    torch.sparse.check_sparse_tensor_invariants.disable()
    table = torch.tensor(work.table, requires_grad=True)
    optimizer = torch.optim.Adagrad([table], RATE, initial_accumulator_value=ACCUMULATOR)
    offsets = torch.arange(0, work.examples * work.fields, work.fields)

    def step(ids: Any, labels: Any) -> None:
        optimizer.zero_grad()
        sums = torch.nn.functional.embedding_bag(ids, table, offsets, mode="sum", sparse=True)
        loss(sums, labels, reduction="sum").backward()
        optimizer.step()

    return Side(PYTORCH, step, lambda: [table.detach()], work.torch_batch, "sparse Adagrad")


def _fbgemm(work: Work) -> Side:
    torch = _torch()
    fbgemm = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    bags = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*work.table.shape, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)],
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=RATE,
        eps=0.0,
        stochastic_rounding=False,
    )
    (table,) = bags.split_embedding_weights()
    table.copy_(torch.from_numpy(work.table))
    bags.split_optimizer_states()[0][0].fill_(ACCUMULATOR)
    offsets = torch.arange(0, work.examples * work.fields + 1, work.fields)

    def step(ids: Any, labels: Any) -> None:  # the backward pass updates the table
        torch.nn.functional.mse_loss(bags(ids, offsets), labels, reduction="sum").backward()

    return Side(FBGEMM, step, lambda: [table], work.torch_batch, "fused Adagrad")


def _logistic_adagrad(work: Work) -> list[NDArray[np.float64]]:
    """What PyTorch must compute, since it has no FTRL."""
    weights = work.table.ravel().astype(np.float64)
    squares = np.full_like(weights, ACCUMULATOR)
    for number in range(CHECKED_CALLS):
        ids, labels = work.batch(number)
        errors = (
            1 / (1 + np.exp(-weights[ids].reshape(work.examples, work.fields).sum(1)))
            - labels.ravel()
        )
        gradient = np.bincount(ids, np.repeat(errors, work.fields), len(weights))
        squares += gradient**2
        weights -= RATE * gradient / np.sqrt(squares)
    return [weights.reshape(work.table.shape)]


@contextmanager
def _logistic_regression(build: Callable[..., Side], exponent: float) -> Iterator[list[Side]]:
    tf, work = tensorflow(), Work(np.zeros((4_000_000, 1), np.float32), 2048, 26, exponent)
    ours = ow.optimizers.Ftrl(RATE, initial_accumulator_value=ACCUMULATOR, l1=L1, l2=L2)

    def theirs() -> Any:
        return tf.compat.v1.train.FtrlOptimizer(RATE, -0.5, ACCUMULATOR, L1, L2)

    pytorch = _pytorch(work, _torch().nn.functional.binary_cross_entropy_with_logits)
    with ExitStack() as stack:
        yield [
            build(work, stack, ours, ow.ops.nn.sigmoid_cross_entropy_with_logits),
            *_tensorflow(work, stack, theirs, tf.nn.sigmoid_cross_entropy_with_logits),
            replace(pytorch, expected=lambda: _logistic_adagrad(work)),
        ]


@contextmanager
def _pooled_embedding() -> Iterator[list[Side]]:
    tf = tensorflow()
    work = Work((np.random.default_rng(0).random((2**20, 16), np.float32) - 0.5) / 10)
    ours = ow.optimizers.AdaGrad(RATE, initial_accumulator_value=ACCUMULATOR)

    def theirs() -> Any:
        return tf.compat.v1.train.AdagradOptimizer(RATE, ACCUMULATOR)

    with ExitStack() as stack:
        yield [
            _traced_bags(work, stack, ours, ow.ops.math.squared_difference),
            _fbgemm(work),
            *_tensorflow(work, stack, theirs, tf.math.squared_difference),
            _pytorch(work, _torch().nn.functional.mse_loss),
        ]


@contextmanager
def _own_lookup() -> Iterator[list[Side]]:
    work = Work((np.random.default_rng(0).random((2**20, 16), np.float32) - 0.5) / 10)
    lookup = ow.load(Path(__file__).parents[1] / "lookup.yaml").lookup
    with ExitStack() as stack:

        def side(*gather: Any) -> Side:
            optimizer = ow.optimizers.AdaGrad(RATE, initial_accumulator_value=ACCUMULATOR)
            return _graph_gather(work, stack, optimizer, ow.ops.math.squared_difference, *gather)

        yield [side(lookup), replace(side(), name=GATHER)]


CASES = [
    Case(
        "Logistic regression, FTRL, Zipf(1.1), traced bags",
        partial(_logistic_regression, _traced_bags, 1.1),
        {TENSORFLOW: 10, PYTORCH: 10},
    ),
    Case(
        "Logistic regression, FTRL, Zipf(1.3), gather in a graph",
        partial(_logistic_regression, _graph_gather, 1.3),
        {TENSORFLOW: 10, PYTORCH: 10},
    ),
    Case(
        "Pooled embedding, Adagrad, 2^20 x 16",
        _pooled_embedding,
        {FBGEMM: 4, TENSORFLOW: 4, PYTORCH: 4},
    ),
    Case("The same in a graph, with a lookup written in YAML", _own_lookup, {}),
]
