"""The keys of collections, and their standard writers and readers.

`env` defaults to the current environment.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from ..core import (
    ExecutionEnvironment,
    FailedPreconditionError,
    Graph,
    InvalidArgumentError,
    InvalidDataTypeError,
    Op,
    Operand,
    Operation,
    OpsBase,
    Variable,
    ledger_of,
    scope_of,
)
from ..core.dtypes import dtype_name
from ..core.operand import build_operand
from .keys import BaseKeys
from .kinds import (
    IntCollectionKey,
    Key,
    OpCollectionKey,
    OutputCollectionKey,
    Resource,
    ResourceCollectionKey,
    StringCollectionKey,
    VariableCollectionKey,
)
from .variables import create_variable, initializers
from .variables.regularizers import sum_of_all
from .variables.seeds import set_random_seed

if TYPE_CHECKING:
    from .saving.saver import Saver

__all__ = [
    "IntCollectionKey",
    "Key",
    "Keys",
    "OpCollectionKey",
    "OutputCollectionKey",
    "Resource",
    "ResourceCollectionKey",
    "SaverCollectionKey",
    "StringCollectionKey",
    "VariableCollectionKey",
    "get_or_create_counter",
    "global_variables",
    "global_variables_initializer",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "model_variables_initializer",
    "register_resource",
    "set_random_seed",
    "total_loss",
    "train_ops",
    "trainable_variables",
    "variables_initializer",
]

Environment = ExecutionEnvironment | None


class SaverCollectionKey(Key["Saver", "Saver"]):
    """Holds savers. Their module is slow to import, so that waits until there is one."""

    _LIST_TYPE, _ITEMS = "bytes_list", list[dict[str, Any]]

    def _element(self, value: Saver, env: ExecutionEnvironment) -> Saver:
        from .saving.saver import Saver

        self._check(value, Saver, "savers", env)
        if value.env is not env:
            raise InvalidArgumentError(f"{value!r} is of {value.env!r}, not of {env!r}")
        return value

    def _exported(self, value: Saver, scope: str | None) -> list[Any]:
        return [value.to_record(scope)]

    def _imported(self, items: list[Any], graph: Graph, scope: str | None) -> Iterable[Saver]:
        from .saving.saver import Saver

        return (Saver.from_record(record, graph, scope) for record in items)


class Keys(BaseKeys):
    """The standard collection keys, the kinds of key, and the process-wide table of names."""

    SaverCollectionKey = SaverCollectionKey
    SAVERS: Final = SaverCollectionKey("savers")


def global_variables(env: Environment = None) -> list[Variable[Any]]:
    return _resolved(env).get_collection(Keys.GLOBAL_VARIABLES)


def local_variables(env: Environment = None) -> list[Variable[Any]]:
    return _resolved(env).get_collection(Keys.LOCAL_VARIABLES)


def trainable_variables(env: Environment = None) -> list[Variable[Any]]:
    return _resolved(env).get_collection(Keys.TRAINABLE_VARIABLES)


def model_variables(env: Environment = None) -> list[Variable[Any]]:
    return _resolved(env).get_collection(Keys.MODEL_VARIABLES)


def train_ops(env: Environment = None) -> list[Operation]:
    return _resolved(env).get_collection(Keys.TRAIN_OP)


def variables_initializer(
    variables: Iterable[Variable[Any]], env: Environment = None, *, name: str = "init"
) -> Op:
    """An op that gives `variables` their first values. Eager ones have them, and stay as they are.

    Unlike the initializers that it waits for, it runs only when asked to.
    """
    listed = list(variables)
    env = env or scope_of(listed).env
    scope = env.current_scope.with_init_scope()
    waiting = scope.with_control_dependencies(variable.initializer for variable in listed)
    return OpsBase(replace(waiting, is_init=False)).with_name(name).no_op()


def global_variables_initializer(env: Environment = None) -> Op:
    return variables_initializer(global_variables(env), env)


def local_variables_initializer(env: Environment = None) -> Op:
    return variables_initializer(local_variables(env), env)


def model_variables_initializer(env: Environment = None) -> Op:
    return variables_initializer(model_variables(env), env)


def get_or_create_counter(
    key: VariableCollectionKey, local: bool = False, *, env: Environment = None
) -> Variable[np.int64]:
    """The one variable of `key`. If there is none, an int64 zero named after it, in no scope."""
    env = _resolved(env)
    if not isinstance(key, VariableCollectionKey):
        raise InvalidDataTypeError(f"a counter needs a VariableCollectionKey, but got {key!r}")
    with ledger_of(env).lock:
        found = env.get_collection(key)
        if not found:
            keys = (key, Keys.LOCAL_VARIABLES) if local else (key,)
            return create_variable(
                env.base_scope,
                key.name,
                dtype=np.int64,
                shape=(),
                initializer=initializers.Zeros(),
                collections=keys,
            )
    if len(found) > 1:
        raise FailedPreconditionError(f"{key.name!r} must hold one counter, but has {found}")
    if "int" not in dtype_name(found[0].dtype) or found[0].shape != ():
        raise FailedPreconditionError(
            f"the counter of {key.name!r} must be an integer scalar, but is {found[0]}"
        )
    return found[0]


def register_resource(
    handle: Operand[Any],
    initialize_op: Op,
    is_initialized: Operand[np.bool_],
    *,
    shared: bool = True,
) -> Resource:
    """Have training initialise a resource: once for all users if `shared`, else in each Session."""
    resource = Resource(handle, initialize_op, is_initialized)
    handle.env.add_to_collection(
        Keys.SHARED_RESOURCES if shared else Keys.LOCAL_RESOURCES, resource
    )
    return resource


def total_loss(*losses: Operand[Any], env: Environment = None) -> Operand[Any]:
    """The sum of all elements of `losses`, `LOSSES` and `REGULARIZATION_LOSSES`, each once.

    It has the widest of their dtypes. Eager `LOSSES` that pile up from step to step are refused.
    """
    env = env or scope_of(*losses).env
    given = [Keys.LOSSES._element(loss, env) for loss in losses]
    if env.is_eager:
        _check_not_piling_up(env)
    stored = [*env.get_collection(Keys.LOSSES), *env.get_collection(Keys.REGULARIZATION_LOSSES)]
    terms: list[Operand[Any]] = list(dict.fromkeys([*given, *stored]))
    if not terms:
        raise InvalidArgumentError(f"total_loss: {env!r} has no losses")
    for term in terms:
        if "float" not in dtype_name(term.dtype):
            raise InvalidDataTypeError(f"total_loss: a loss must be a float, but one is {term!r}")
    dtype = max((term.dtype for term in terms), key=lambda dtype: dtype.itemsize)
    scope = env.current_scope.with_name_as_sub_scope("total_loss")
    scalars = []
    for term in terms:
        if term.dtype != dtype:
            term = build_operand(scope, "Cast", term, DstT=dtype)
        scalars.append(term if term.shape == () else sum_of_all(scope, term))
    return build_operand(scope, "AddN", scalars)


class _Totalled:
    """Which of an eager environment's `LOSSES` its last total had."""

    losses: frozenset[int] = frozenset()


def _check_not_piling_up(env: ExecutionEnvironment) -> None:
    last = ledger_of(env).attachment(_Totalled)
    losses = frozenset(loss.op.sequence for loss in env.get_collection(Keys.LOSSES))
    if losses & last.losses and losses - last.losses:
        raise FailedPreconditionError(
            "total_loss: LOSSES has new losses, and still those of an earlier total; call"
            " clear_collection(Keys.LOSSES) at each eager step, or pass the losses as arguments"
        )
    last.losses = losses


def _resolved(env: Environment) -> ExecutionEnvironment:
    return env or scope_of().env
