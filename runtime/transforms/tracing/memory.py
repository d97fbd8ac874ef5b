"""Finds arrays that view the variables which a trace updates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...core import InvalidArgumentError, Output
from ...core.dtypes import Array
from ...core.operand import live_array
from ...core.versions import owner_of


class UpdatedMemory:
    """A plan orders the uses of a variable around its updates, but not the uses of an array."""

    def __init__(self, function: str, references: Sequence[Output[Any]]) -> None:
        self._function = function
        self._references = references
        self.arrays = [live_array(reference) for reference in references]
        owners = list(map(owner_of, self.arrays))
        self._owners = set(map(id, owners))
        self._is_all_owned = all(owner.base is None for owner in owners)

    def refuse_views(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            owner = array if array.base is None else owner_of(array)
            if owner.base is None and self._is_all_owned and id(owner) not in self._owners:
                continue
            for reference, storage in zip(self._references, self.arrays, strict=True):
                if np.may_share_memory(array, storage) and np.shares_memory(array, storage):
                    raise InvalidArgumentError(
                        f"{self._function} updates the variable {reference.op.name!r}, and also"
                        " uses a live view of its memory; give it the Variable, or a copy such as"
                        " `read()` makes"
                    )
