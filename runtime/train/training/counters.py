"""The variables that say how far training has come."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...core import ExecutionEnvironment, Variable, scope_of
from ...state.collections import Keys, get_or_create_counter
from ...state.variables.creation import InternalVariable, OptionalVariable, create_variable
from ...state.variables.initializers import Zeros
from .checksums import Mark
from .passes import Passes
from .runners import Runner


class Counters(NamedTuple):
    step: Variable[Any]
    epoch: Variable[Any]
    batch: Variable[Any]  # how many of this epoch's batches are done
    data: Variable[Any]  # the `Mark` of the newest pass's batches


class Position(Passes):
    """The counters' values, as the loop advances them."""

    def __init__(self, runner: Runner, counters: Counters) -> None:
        super().__init__()
        self.env = counters.step.env
        self.step = 0
        self.is_unsaved = False
        self._read = runner.function(lambda tf: list(counters))
        self._set_epoch, self._set_batch, self._set_data = map(runner.setter, counters[1:])

    def load(self) -> None:
        self.step, epoch, done, mark = (np.asarray(each).tolist() for each in self._read())
        self.move_to(epoch, done, Mark(*mark))

    def store(self) -> None:
        """The batch and the data, since the other counters never lag."""
        self._set_batch(self.done)
        self._set_data(list(self.mark))

    def next_epoch(self) -> None:
        self.epoch, self.done, self.is_unsaved = self.epoch + 1, 0, True
        self.ahead.clear()
        self._set_epoch(self.epoch)


def global_step() -> Variable[Any]:
    """The current environment's `GLOBAL_STEP`, to give an optimizer as `iteration`.

    The loop's other counters are made with it, so that a list of the global variables has them too.
    """
    return get_counters(scope_of().env).step


def get_counters(env: ExecutionEnvironment) -> Counters:
    step = get_or_create_counter(Keys.GLOBAL_STEP, env=env)
    epoch = get_or_create_counter(Keys.GLOBAL_EPOCH, env=env)
    batch, data = _beside(epoch, "batch", ()), _beside(epoch, "data", (3,), kind=OptionalVariable)
    return Counters(step, epoch, batch, data)


def _beside(
    epoch: Variable[Any],
    name: str,
    shape: tuple[int, ...],
    kind: type[Variable[Any]] = InternalVariable,
) -> Variable[Any]:
    # Found by name: a key of its own would be unknown where this module has not been imported.
    name = f"{epoch.name}/{name}"
    for variable in epoch.env.get_collection(Keys.GLOBAL_VARIABLES):
        if variable.name == name:
            return variable
    return create_variable(
        epoch.env.base_scope,
        name,
        dtype="int64",
        shape=shape,
        initializer=Zeros(),
        collections=[Keys.GLOBAL_VARIABLES],  # named, so that an eager environment keeps it
        kind=kind,
    )
