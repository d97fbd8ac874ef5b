"""Combines an environment's seed with an op's into the two integers of a stateless op."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

import numpy as np

from ..core import ExecutionEnvironment, FailedPreconditionError, Graph, Operand, Scope, scope_of
from ..core.dtypes import Array
from ..core.operand import build_operand
from .keys import Keys
from .kinds import as_int64

DEFAULT_STREAM = "random_state"  # the name of the default generator's variable


class _EagerDraws:
    """Eager ops have no position in a graph, so they are counted from `set_random_seed`."""

    count = 0


def set_random_seed(seed: int | None, env: ExecutionEnvironment | None = None) -> None:
    """Make the random ops that are built from now on repeatable. `None` undoes that.

    Eagerly it also restarts the default generator.
    """
    env = env or scope_of().env
    seeds = [] if seed is None else [as_int64(seed, "the random seed")]
    env.clear_collection(Keys.RANDOM_SEEDS)
    for each in seeds:
        env.add_to_collection(Keys.RANDOM_SEEDS, each)
    env._attachment(_EagerDraws).count = 0
    if env.is_eager and (state := env._variables.get(DEFAULT_STREAM)) is not None:
        state.assign(stream_start(env.current_scope, None, position=0))


def op_seed(scope: Scope, seed: int | None, offsets: tuple[int, ...] = ()) -> Operand[Any] | Array:
    """The seed of one op: the environment's, then the op's own or else its position.

    Each block of a partitioned variable, at its `offsets`, gets another.
    """
    pair = _seed_pair(scope.env, seed, None)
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
    env: ExecutionEnvironment, seed: int | None, position: int | None
) -> tuple[int, int] | None:
    """None where there is neither seed."""
    shared = env.get_collection(Keys.RANDOM_SEEDS)
    if len(shared) > 1:
        raise FailedPreconditionError(f"{env!r} may have one random seed, but has {shared}")
    if seed is not None:
        return (shared[0] if shared else 0), as_int64(seed, "seed")
    if not shared:
        return None
    # Negative, so that a position never gives the numbers of a small seed that another op has.
    return shared[0], ~(_next_position(env) if position is None else position)


def _next_position(env: ExecutionEnvironment) -> int:
    if isinstance(env, Graph):
        return len(env._nodes)
    draws = env._attachment(_EagerDraws)
    draws.count += 1
    return draws.count


def _hashed(*integers: int) -> int:
    digest = blake2b(np.array(integers, "<i8").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
