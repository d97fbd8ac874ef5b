"""Random numbers that differ at each run, from a counter that checkpoints keep.

The functions use the current environment's default generator.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import (
    DTypeLike,
    ExecutionEnvironment,
    FailedPreconditionError,
    Operand,
    Scope,
    TensorLike,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.aliases import IndexLike
from ...core.diversion import lock_runs_of
from ...core.operand import T, build_operand
from .creation import create_variable
from .draws import draw
from .seeds import DEFAULT_STREAM, stream_start

__all__ = [
    "Generator",
    "default_generator",
    "dropout",
    "next_seed",
    "normal",
    "truncated_normal",
    "uniform",
]

_STEP = np.array([0, 1], np.int64)


class Generator:
    """A series of seeds in the current environment."""

    def __init__(self, seed: int | None = None, *, name: str = "generator") -> None:
        self._state = _new_state(scope_of(), name, seed, None)

    @property
    def state(self) -> Variable[np.int64]:
        """A global variable of two integers: a key, and a count of the seeds taken."""
        return self._state

    def next_seed(self) -> Operand[np.int64]:
        """A seed for a stateless op, which is another each time that it is computed."""
        scope = self._scope
        # Locked, or another thread might advance it before the read.
        with ledger_of(scope.env).step(is_locked=True):
            advanced = self._state.assign_add(_STEP)
            lock_runs_of(advanced)
            # A copy, since a gradient may need this seed after the next has been taken.
            return build_operand(scope, "ReadVariableOp", advanced)

    def uniform(
        self,
        shape: IndexLike,
        minval: float = 0,
        maxval: float = 1,
        dtype: DTypeLike[Any] = "float32",
    ) -> Operand[Any]:
        """From `minval` up to `maxval`: floats, or int32 or int64."""
        return draw(self._scope, "uniform", (minval, maxval), shape, dtype, self.next_seed())

    def normal(
        self,
        shape: IndexLike,
        mean: float = 0,
        stddev: float = 1,
        dtype: DTypeLike[Any] = "float32",
    ) -> Operand[Any]:
        return draw(self._scope, "normal", (mean, stddev), shape, dtype, self.next_seed())

    def truncated_normal(
        self,
        shape: IndexLike,
        mean: float = 0,
        stddev: float = 1,
        dtype: DTypeLike[Any] = "float32",
    ) -> Operand[Any]:
        """Normal, with what lies beyond two standard deviations drawn again."""
        return draw(self._scope, "truncated_normal", (mean, stddev), shape, dtype, self.next_seed())

    def dropout(self, x: TensorLike[T], rate: TensorLike[T]) -> Operand[T]:
        """`nn.dropout` with a new mask each time."""
        return build_operand(self._scope, "Dropout", x, rate, self.next_seed())

    @property
    def _scope(self) -> Scope:
        return self._state.env.current_scope


class _DefaultGenerator(Generator):
    def __init__(self) -> None:
        scope = scope_of().env.base_scope
        # An imported graph may have brought it.
        state = ledger_of(scope.env).variables.get(DEFAULT_STREAM)
        if state is None:
            state = _new_state(scope, DEFAULT_STREAM, None, 0)
        elif (state.dtype, state.shape) != (_STEP.dtype, _STEP.shape):
            raise FailedPreconditionError(
                f"{state!r} has the name of the default generator's state"
            )
        self._state = state


def default_generator(env: ExecutionEnvironment | None = None) -> Generator:
    """The generator whose variable is `random_state`, which is created on first use."""
    env = env or scope_of().env
    with ledger_of(env).lock, env.base_scope:
        return ledger_of(env).attachment(_DefaultGenerator)


def next_seed() -> Operand[np.int64]:
    return default_generator().next_seed()


def uniform(
    shape: IndexLike, minval: float = 0, maxval: float = 1, dtype: DTypeLike[Any] = "float32"
) -> Operand[Any]:
    return default_generator(scope_of(shape).env).uniform(shape, minval, maxval, dtype)


def normal(
    shape: IndexLike, mean: float = 0, stddev: float = 1, dtype: DTypeLike[Any] = "float32"
) -> Operand[Any]:
    return default_generator(scope_of(shape).env).normal(shape, mean, stddev, dtype)


def truncated_normal(
    shape: IndexLike, mean: float = 0, stddev: float = 1, dtype: DTypeLike[Any] = "float32"
) -> Operand[Any]:
    return default_generator(scope_of(shape).env).truncated_normal(shape, mean, stddev, dtype)


def dropout(x: TensorLike[T], rate: TensorLike[T]) -> Operand[T]:
    return default_generator(scope_of(x, rate).env).dropout(x, rate)


def _new_state(
    scope: Scope, name: str, seed: int | None, position: int | None
) -> Variable[np.int64]:
    def start(*_: object) -> Operand[Any]:
        return stream_start(scope_of(), seed, position)

    return create_variable(scope, name, dtype=np.int64, shape=(2,), initializer=start)
