"""Combines an environment's seed with an op's into the two integers of a stateless op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from ...core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    Graph,
    Operand,
    PartitionInfo,
    Scope,
    ledger_of,
    scope_of,
)
from ...core.dtypes import Array
from ...core.operand import build_operand
from ..integers import as_int64
from ..keys import BaseKeys

DEFAULT_STREAM = "random_state"  # the name of the default generator's variable


class _Positions:
    """Numbers the random ops since `set_random_seed`. The parts of a variable count as one."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._numbers = count(1)
        self._calls: Counter[PartitionInfo] = Counter()
        self._of_wholes: dict[tuple[str, int], int] = {}

    def take(self, block: PartitionInfo | None) -> int:
        if block is not None:
            self._calls[block] += 1  # an initializer may draw several times
            key = block.full_name, self._calls[block]
            if key not in self._of_wholes:
                self._of_wholes[key] = self.take(None)
            return self._of_wholes[key]
        return next(self._numbers)


def set_random_seed(seed: int | None, env: ExecutionEnvironment | None = None) -> None:
    """Make the random ops that are built from now on repeatable. `None` undoes that.

    Eagerly it also restarts the default generator.
    """
    env = env or scope_of().env
    seeds = [] if seed is None else [as_int64(seed, "the random seed")]
    env.clear_collection(BaseKeys.RANDOM_SEEDS)
    for each in seeds:
        env.add_to_collection(BaseKeys.RANDOM_SEEDS, each)
    ledger_of(env).attachment(_Positions).restart()
    if env.is_eager and (state := ledger_of(env).variables.get(DEFAULT_STREAM)) is not None:
        state.assign(stream_start(env.current_scope, None, position=0))


def op_seed(
    scope: Scope, seed: int | None, block: PartitionInfo | None = None, offsets: Sequence[int] = ()
) -> Operand[Any] | Array:
    """The seed of one op: the environment's, then the op's own or else its position.

    All blocks of a partitioned variable get the same. Parts that draw apart give their `offsets`.
    """
    pair = _seed_pair(scope.env, seed, None, block)
    if pair is None:
        return build_operand(scope, "RandomSeed")
    return np.array([_hashed(*pair, *offsets) if any(offsets) else pair[0], pair[1]], np.int64)


def stream_start(scope: Scope, seed: int | None, position: int | None = None) -> Operand[Any]:
    """The first of a series of seeds, whose second integer counts up. No op's is among them."""
    pair = _seed_pair(scope.env, seed, position)
    if pair is None:
        return build_operand(scope, "RandomSeed")
    return build_operand(scope, "Const", value=[_hashed(*pair, seed is None), 0], dtype=np.int64)


def _seed_pair(
    env: ExecutionEnvironment,
    seed: int | None,
    position: int | None,
    block: PartitionInfo | None = None,
) -> tuple[int, int] | None:
    """None where there is neither seed."""
    shared = env.get_collection(BaseKeys.RANDOM_SEEDS)
    if len(shared) > 1:
        raise FailedPreconditionError(f"{env!r} may have one random seed, but has {shared}")
    if seed is not None:
        return (shared[0] if shared else 0), as_int64(seed, "seed")
    if not shared:
        return None
    # Negative, so that a position never gives the numbers of a small seed that another op has.
    return shared[0], ~(_next_position(env, block) if position is None else position)


def _next_position(env: ExecutionEnvironment, block: PartitionInfo | None) -> int:
    # The ops of an imported graph have taken positions of their own.
    imported = len(ledger_of(env).imported) if isinstance(env, Graph) else 0
    return (imported << 32) + ledger_of(env).attachment(_Positions).take(block)


def _hashed(*integers: int) -> int:
    digest = blake2b(np.array(integers, "<i8").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
