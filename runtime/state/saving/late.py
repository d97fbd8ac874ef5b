"""Keeps a restored checkpoint open for the state that the program has yet to make."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, MutableMapping
from functools import partial
from math import prod
from typing import Any

from ...core import ExecutionEnvironment, OpwrightError, ShapeMismatchError, Variable, ledger_of
from ...core.dtypes import Array
from ...execution.values import Holder, is_closed
from ..keys import BaseKeys
from ..remainders import Remainders
from .assets import ASSETS, Asset, unmatched
from .blocks import Block, Part
from .files import storage_errors
from .reader import Reader
from .saveables import Saveables, part_of
from .storage import load


class Remainder:
    """What a restore left over. Its files are open, so they outlast being pruned or replaced."""

    def __init__(
        self, reader: Reader, assets: list[Asset], restored: Iterable[Part] | None, reshape: bool
    ) -> None:
        """All tensors wait but what was `restored`. If that is None, only `assets` do."""
        self.assets = assets  # those that the model lacks so far
        self.sizes: dict[str, int] = {}  # how many elements of each tensor still wait
        self._reader = reader
        self._reshape = reshape
        self._taken: dict[str, list[Block]] = {}
        self._close = weakref.finalize(self, reader.close)
        if restored is not None:
            for name, slices in reader.index.tensors.items():
                if size := sum(each.block.size for each in slices):
                    self.sizes[name] = size
        self._take(*restored or ())
        reader.hold(self.sizes)

    def fill(self, holder: Holder, variable: Variable[Any]) -> None:
        """Give a new variable its entry, which goes on waiting if the variable is not made."""
        if not self.sizes or not self._has(part := part_of(variable, variable.name)):
            return
        try:
            with storage_errors(f"restore {str(self._reader.prefix)!r}"):
                load(self._reader, holder, {variable: part}, reshape=self._reshape, is_late=True)
        except OpwrightError as error:
            error.add_note(
                f"{variable.name!r} is being made after a default Saver restored that checkpoint."
                " To restore some variables alone, give the Saver a list of them."
            )
            raise
        ledger_of(variable.env).journal.on_success(self._take, part)

    def arrays(self, saved: Saveables) -> dict[Part, Array]:
        """What still waits, mapped from its files, for a new checkpoint that has `saved` too."""
        kinds = {part.name: (variable.dtype, part.full_shape) for variable, part in saved.items()}
        arrays = {}
        for name in self.sizes:
            slices = self._reader.slices_of(name)
            dtype, shape = kinds.get(name, (slices[0].dtype, slices[0].full_shape))
            if shape != slices[0].full_shape:
                raise ShapeMismatchError(f"{name!r} was reshaped, so make all its parts, then save")
            self._reader.verify(slices)
            for each in slices:
                blocks = [each.block]
                for taken in self._taken.get(name, ()):
                    blocks = [rest for block in blocks for rest in block.without(taken)]
                for block in blocks:
                    array = block.within(each.block).view(self._reader.mapped(each))
                    arrays[Part(name, shape, *block)] = array.astype(dtype, copy=False)
        return arrays

    def note(self, asset: Asset) -> None:
        self.assets = unmatched(self.assets, [asset], str(self._reader.prefix))

    def _has(self, part: Part) -> bool:
        slices = (
            [] if part.block in self._taken.get(part.name, ()) else self._reader.overlapping(part)
        )
        return any(part.name in self.sizes or each.name in self.sizes for each in slices)

    def _take(self, *parts: Part) -> None:
        for part in parts:
            name, slices = part.name, self._reader.slices_of(part.name)
            if name not in self._taken:  # it may be joined from entries of other names
                stored = sum(self.sizes.pop(key, 0) for key in {each.name for each in slices})
                self.sizes[name] = min(stored, prod(part.full_shape))
            self._taken.setdefault(name, []).append(part.block)
            if (size := self.sizes.pop(name, 0) - part.block.size) > 0:
                self.sizes[name] = size
        if not self.sizes:
            self._close()


def remainders(env: ExecutionEnvironment) -> MutableMapping[Holder, Remainder]:
    """They hear of all that joins its collections from now on."""
    found = ledger_of(env).attachment(Remainders)
    ledger_of(env).collections.before_add = partial(_before_add, found)
    return found


def _before_add(found: Remainders, key: str, value: Any) -> None:
    for holder, remainder in list(found.items()):
        if key == ASSETS.name and not is_closed(holder):
            remainder.note(Asset.decode(value))
        elif key == BaseKeys.GLOBAL_VARIABLES.name and not is_closed(holder):
            remainder.fill(holder, value)
