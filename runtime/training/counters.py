"""The variables that say how far training has come."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..collections import Keys, get_or_create_counter
from ..core import ExecutionEnvironment, Variable, scope_of
from ..variables import create_variable
from ..variables.initializers import Zeros


class Counters(NamedTuple):
    step: Variable[Any]
    epoch: Variable[Any]
    batch: Variable[Any]  # how many of this epoch's batches are done


def global_step() -> Variable[Any]:
    """The current environment's `GLOBAL_STEP`, to give an optimizer as `iteration`.

    The loop's other counters are made with it, so that any later `Saver` covers them too.
    """
    return get_counters(scope_of().env).step


def get_counters(env: ExecutionEnvironment) -> Counters:
    step = get_or_create_counter(Keys.GLOBAL_STEP, env=env)
    epoch = get_or_create_counter(Keys.GLOBAL_EPOCH, env=env)
    # Found by name: a key of its own would be unknown where this module has not been imported.
    name = f"{epoch.name}/batch"
    for variable in env.get_collection(Keys.GLOBAL_VARIABLES):
        if variable.name == name:
            return Counters(step, epoch, variable)
    keys = [Keys.GLOBAL_VARIABLES]  # named, so that an eager environment keeps it
    batch = create_variable(
        env.base_scope, name, dtype="int64", shape=(), initializer=Zeros(), collections=keys
    )
    return Counters(step, epoch, batch)
