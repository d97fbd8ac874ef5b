"""The variables that an optimizer keeps for itself."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain, count
from typing import Any, cast

from ...core import (
    ExecutionEnvironment,
    NotFoundError,
    Op,
    Operand,
    PartitionInfo,
    Scope,
    Shape,
    ShapeLike,
    Variable,
    ledger_of,
    scope_of,
)
from ...core.conversion import to_array
from ...core.dtypes import compute_dtype
from ...core.names import NameTable, check_name
from ...core.shapes import as_shape
from ...state.collections import Keys
from ...state.remainders import waiting_names
from ...state.variables import create_variable
from ...state.variables.initializers import Initializer, Zeros


class _OptimizerNames(NameTable):
    """Apart from the names of ops, so that the names in a checkpoint do not depend on those."""


class StateOwner:
    """Slots, which belong to one trained variable each, and variables that all of them share."""

    def __init__(self, name: str) -> None:
        self.name = check_name(name)
        self._slots: dict[str, dict[Variable[Any], Variable[Any]]] = {}
        self._non_slot_variables: dict[tuple[str, ExecutionEnvironment], Variable[Any]] = {}
        self._unique_names: dict[ExecutionEnvironment, str] = {}

    @property
    def state(self) -> list[Variable[Any]]:
        """The slots and the non-slot variables of the current environment, sorted by name."""
        slots = [slot for by_variable in self._slots.values() for slot in by_variable.values()]
        env = scope_of().env
        found = [each for each in slots + self._get_non_slot_variables() if each.env is env]
        return sorted(found, key=lambda variable: variable.name)

    @property
    def _slot_names(self) -> set[str]:
        return set(self._slots)

    def _get_slot(self, name: str, variable: Variable[Any]) -> Variable[Any] | None:
        return self._slots.get(name, {}).get(variable)

    def _get_or_create_slot(
        self,
        name: str,
        variable: Variable[Any],
        dtype: object,
        initializer: Initializer,
        shape: ShapeLike,
        variable_scope: str,
    ) -> Variable[Any]:
        """The slot `<variable>/<variable_scope>/<name>`. The scope is normally `self.name`."""
        slot = self._get_slot(name, variable)
        if slot is None:
            is_own = variable_scope == self.name
            path = f"{self._name_in(variable.env, [variable]) if is_own else variable_scope}/{name}"
            slot = create_companion(variable, path, dtype, shape, initializer)
            self._slots.setdefault(name, {})[variable] = slot
        return slot

    def _zeros_slot(self, name: str, variable: Variable[Any], variable_scope: str) -> Variable[Any]:
        """A slot shaped as `variable`. It is float32 if that is a 16-bit float."""
        return self._get_or_create_slot(
            name, variable, compute_dtype(variable.dtype), Zeros(), variable.shape, variable_scope
        )

    def _get_or_create_non_slot_variable(
        self,
        name: str,
        initial_value: object,
        colocation_ops: Iterable[Op] = (),
        ignore_existing: bool = False,
    ) -> Variable[Any]:
        """The variable `<optimizer>/<name>`. `ignore_existing` drops the scope's own colocation."""
        beside = list(colocation_ops)
        scope = scope_of(beside)
        if (name, scope.env) not in self._non_slot_variables:
            value: Any = initial_value
            if not isinstance(value, Operand):
                value = to_array(value, None, f"{self.name}: {name}", copy=False)
            self._non_slot_variables[name, scope.env] = create_variable(
                scope.colocate_with(beside, ignore_existing=ignore_existing),
                f"{self._name_in(scope.env)}/{name}",
                dtype=value.dtype,
                shape=value.shape,
                initializer=lambda *_: value,
            )
        return self._non_slot_variables[name, scope.env]

    def _get_non_slot_variable(
        self, name: str, graph: ExecutionEnvironment | None = None
    ) -> Variable[Any]:
        env = graph or scope_of().env
        if (name, env) not in self._non_slot_variables:
            raise NotFoundError(f"{self.name} has no non-slot variable {name!r} in {env!r}")
        return self._non_slot_variables[name, env]

    def _get_non_slot_variables(self) -> list[Variable[Any]]:
        return list(self._non_slot_variables.values())

    def _name_in(self, env: ExecutionEnvironment, trained: Iterable[Variable[Any]] = ()) -> str:
        """`name`, numbered if another optimizer has state under it, as an imported one may.

        After a restore it is the name under which slots of `trained` are waiting, since optimizers
        may now take their first steps in another order.
        """
        if env not in self._unique_names:
            names = ledger_of(env).attachment(_OptimizerNames)
            existing = env.get_collection(Keys.GLOBAL_VARIABLES)
            taken = {v.name.split("/")[-2] for v in existing if "/" in v.name and not v.trainable}
            ours, others = self._waiting_owners(env, trained)
            numbered = (names.reserve(self.name) for _ in count())
            candidates = chain(sorted(ours, key=lambda each: (len(each), each)), numbered)
            name = next(each for each in candidates if each not in taken | others)
            names.claim(name)
            self._unique_names[env] = name
        return self._unique_names[env]

    def _waiting_owners(
        self, env: ExecutionEnvironment, trained: Iterable[Variable[Any]]
    ) -> tuple[set[str], set[str]]:
        """The numberings of `name` that a restore has slots of `trained` under, and other slots."""
        primaries = {v.partition_info.full_name if v.partition_info else v.name for v in trained}
        slot = re.compile(rf"(.+?)(?:/part_\d+)?/({re.escape(self.name)}(?:_\d+)?)/[^/]+")
        found = [
            match for name in waiting_names(env) if primaries and (match := slot.fullmatch(name))
        ]
        ours = {match[2] for match in found if match[1] in primaries}
        return ours, {match[2] for match in found} - ours


def create_companion(
    primary: Variable[Any], path: str, dtype: object, shape: ShapeLike, initializer: Initializer
) -> Variable[Any]:
    """The variable `<primary>/<path>`, beside it, and partitioned alike where it can be."""
    info = primary.partition_info
    if info is not None:
        info = _partition_like(info, f"{info.full_name}/{path}", as_shape(shape))
    scope: Scope = primary.env.current_scope.colocate_with([primary])
    return create_variable(
        scope,
        f"{primary.name}/{path}",
        dtype=dtype,
        shape=shape,
        initializer=initializer,
        partition_info=info,
    )


def _partition_like(info: PartitionInfo, name: str, shape: Shape) -> PartitionInfo | None:
    """The block of a companion that has the leading axes of the part, the split one included."""
    sizes = cast("tuple[int, ...]", shape or ())
    rank = len(sizes)
    if info.split_axis is None:
        return PartitionInfo(name, sizes, (0,) * rank, sizes)
    if info.split_axis < rank and sizes == info.shape[:rank]:
        return PartitionInfo(name, info.full_shape[:rank], info.offsets[:rank], sizes)
    return None
