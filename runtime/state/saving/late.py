"""Keeps a restored checkpoint open for the state that the program has yet to make."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, cast

from ...core import ExecutionEnvironment, OpwrightError, ShapeMismatchError, Variable
from ..collections import Keys
from ..collections.assets import ASSETS, Asset, unmatched
from ..variables.late import Restores
from .blocks import Block
from .files import storage_errors
from .reader import Reader
from .saveables import Saveable, saveables
from .shards import Part
from .storage import Holder, load


class Remainder:
    """What a restore left over. Its files are open, so they outlast being pruned or replaced."""

    def __init__(self, reader: Reader, assets: list[Asset], reshape: bool) -> None:
        self.assets = assets  # those that the model lacks so far
        self._reader = reader
        self._reshape = reshape
        self._sizes: dict[str, int] = {}  # how many elements of each tensor still wait
        self._taken: dict[str, list[Block]] = {}
        self._filled: weakref.WeakSet[Variable[Any]] = weakref.WeakSet()
        self._close = weakref.finalize(self, reader.close)

    @staticmethod
    def of(env: ExecutionEnvironment, holder: Holder) -> Remainder | None:
        return cast("Remainder | None", env._attachment(Restores).get(holder))

    @property
    def names(self) -> Iterable[str]:
        return list(self._sizes)

    def keep_all_but(self, restored: Iterable[Saveable]) -> None:
        for name, slices in self._reader.index.tensors.items():
            if size := sum(each.block.size for each in slices):
                self._sizes[name] = size
        for each in restored:
            self._take(each)

    def attach(self, env: ExecutionEnvironment, holder: Holder) -> None:
        """Take the place of what an earlier restore left."""
        self._reader.hold(self._sizes)
        self._close_if_done()
        env._attachment(Restores)[holder] = self
        env._collections.before_add = partial(_before_add, env)

    def fill(self, holder: Holder, variable: Variable[Any]) -> None:
        if not self._sizes or variable in self._filled:
            return
        (each,) = saveables([variable])
        if holder._is_closed or not self._has(each):
            return
        try:
            with storage_errors(f"restore {str(self._reader.prefix)!r}"):
                load(self._reader, holder, [each], reshape=self._reshape, is_late=True)
        except OpwrightError as error:
            error.add_note(
                f"{variable.name!r} is being made after a default Saver restored that checkpoint."
                " To restore some variables alone, give the Saver a list of them."
            )
            raise
        self._filled.add(variable)

    def parts(self, saved: Sequence[Saveable]) -> Iterator[Part]:
        """What still waits, mapped from its files, for a new checkpoint that has `saved` too."""
        kinds = {each.name: (each.variable.dtype, each.full_shape) for each in saved}
        for name in self.names:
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
                    yield Part(name, shape, block.offsets, array.astype(dtype, copy=False))

    def _has(self, each: Saveable) -> bool:
        slices = self._reader.overlapping(each.name, each.full_shape, each.block)
        return any(each.name in self._sizes or found.name in self._sizes for found in slices)

    def _take(self, each: Saveable) -> None:
        name, slices = each.name, self._reader.slices_of(each.name)
        if name not in self._taken:  # it may be joined from entries of other names
            stored = sum(self._sizes.pop(key, 0) for key in {found.name for found in slices})
            self._sizes[name] = min(stored, prod(each.full_shape))
        self._taken.setdefault(name, []).append(each.block)
        size = self._sizes.pop(name, 0) - each.block.size
        if size > 0:
            self._sizes[name] = size

    def _see(self, holder: Holder, key: str, value: Any) -> None:
        if key == ASSETS.name:
            self.assets = unmatched(self.assets, [Asset.decode(value)], str(self._reader.prefix))
        elif key == Keys.GLOBAL_VARIABLES.name:
            self.fill(holder, value)
            if value in self._filled:
                self._take(*saveables([value]))
                self._close_if_done()

    def _close_if_done(self) -> None:
        if not self._sizes:
            self._close()


def _before_add(env: ExecutionEnvironment, key: str, value: object) -> None:
    for holder, remainder in list(env._attachment(Restores).items()):
        if not holder._is_closed:
            cast(Remainder, remainder)._see(holder, key, value)
