"""Training steps in opwright, as a user would write them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import opwright as ow

from .batches import FIELDS


def training_step(
    env: ow.EagerSession, optimizer: Any, variables: list[Any], loss_of: Callable[..., Any]
) -> Callable[..., Any]:
    """A traced function of a batch, which updates `variables` and returns the loss."""

    @ow.function
    def step(*batch: Any) -> Any:
        with env.record():
            loss = loss_of(*batch)
        optimizer.minimize(loss, variables=variables)
        return loss

    return step


def pooled_step(
    env: ow.EagerSession,
    optimizer: Any,
    table: ow.Variable[Any],
    loss: Callable[..., Any],
    fields: int = FIELDS,
) -> Callable[..., Any]:
    """Sums each example's rows, and minimises the total of `loss(labels, sums)`."""
    tf = ow.Ops.create(env)

    def loss_of(ids: Any, labels: Any) -> Any:
        sums = tf.nn.embedding_bag(table, ids, np.arange(0, ids.shape[0], fields))
        return tf.sum(loss(labels, sums), [0, 1])

    return training_step(env, optimizer, [table], loss_of)
