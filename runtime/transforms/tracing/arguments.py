"""Splits a call's arguments into the tensors to feed and a key for all the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from ...core import (
    ExecutionEnvironment,
    InvalidArgumentError,
    Op,
    Operand,
    Output,
    RawOp,
    Shape,
)
from ...core.attributes import check_type
from ...core.composite import Composite, map_operands
from ...core.conversion import check_dtype, to_array
from ...core.declared_shapes import as_declared_shape, check_declared
from ...core.dtypes import Array, DType
from ...core.fast_path import held
from ...core.operand import live_array
from ...core.shapes import plain
from .values import ATOMS


class Declared(NamedTuple):
    """What a signature says of one parameter."""

    dtype: DType
    shape: Shape
    where: str

    @staticmethod
    def parse(entry: Any, where: str) -> Declared:
        try:
            dtype, sizes = entry
        except (TypeError, ValueError):
            raise InvalidArgumentError(
                f"{where} must be declared as (dtype, shape) or None, but is {brief(entry)}"
            ) from None
        shape = as_declared_shape(sizes, f"{where}: the declared shape")
        return Declared(check_type(dtype, None, where), shape, where)


class Declarations:
    """What is declared of a function's leading parameters."""

    def __init__(self, name: str, entries: Sequence[object]) -> None:
        self.entries = [
            None if entry is None else Declared.parse(entry, f"{name}: argument {position}")
            for position, entry in enumerate(entries)
        ]
        declared = [each for each in self.entries if each]
        shapes, places = [each.shape for each in declared], [each.where for each in declared]
        self._check = lru_cache(256)(
            partial(check_declared, declared=shapes, where=places.__getitem__)
        )

    def checked(self, args: Sequence[object]) -> list[Any]:
        """`args`, with an operand or an array that fits for each that is declared."""
        tensors: list[Any] = list(args)
        shapes = []
        for at, declared in enumerate(self.entries):
            if declared is None:
                continue
            if type(tensor := tensors[at]) is not np.ndarray and isinstance(tensor, Operand):
                check_dtype(tensor.dtype, declared.dtype, declared.where)
                shapes.append(plain(tensor.symbolic_shape))
            else:
                tensors[at] = to_array(tensor, declared.dtype, declared.where, copy=False)
                shapes.append(tensors[at].shape)
        self._check(tuple(shapes))
        return tensors


def is_tensor(leaf: object) -> bool:
    """Whether an argument is fed. A variable is not: it is traced by identity."""
    if isinstance(leaf, Operand):
        return isinstance(leaf, Output | RawOp)
    kind = type(leaf)
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


class Arguments:
    """One call. Calls with equal keys differ only in their tensors' sizes and elements."""

    __slots__ = ("arrays", "call", "env", "key", "name", "objects", "operands", "shapes")

    def __init__(
        self,
        name: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        declared: Sequence[Declared | None],
    ) -> None:
        self.name = name
        self.key: list[object] = []
        self.shapes: list[Shape] = []
        self.arrays: list[Array] = []
        self.operands: dict[int, Operand[Any]] = {}  # by position in `arrays`
        self.objects: list[object] = []  # those in the key that may change all the same
        self.env: ExecutionEnvironment | None = None
        self.call = args, kwargs  # with a tensor for each of `arrays`, in order
        if declared:
            self.call = (args := list(args)), kwargs
            for at, each in enumerate(declared):
                if each is None:
                    self._add(args[at : at + 1])
                else:
                    args[at] = self._add_tensor(args[at], each)
            args = args[len(declared) :]
        self._add(args)
        if kwargs:
            self.key.append(tuple(kwargs))
            self._add(kwargs.values())

    def _add(self, items: Iterable[Any]) -> None:
        key = self.key
        for item in items:
            kind = type(item)
            if kind is np.ndarray and item.dtype.kind != "U":
                key += (item.dtype, item.ndim)
                self.shapes.append(item.shape)
                self.arrays.append(item)
            elif (kind is Output or isinstance(item, RawOp)) and self._add_result(item):
                pass
            elif isinstance(item, (list, tuple)):
                key += (kind, len(item))
                self._add(item)
            elif isinstance(item, dict):
                key += (kind, tuple(item))
                self._add(item.values())
            elif isinstance(item, float) and not isinstance(item, np.generic):
                key += (kind, item.hex())  # tells the zeros apart, and makes NaN equal itself
            elif is_tensor(item):
                self._add_tensor(item)
            elif isinstance(item, Composite) and not isinstance(item, Operand):
                self._add_composite(item)
            else:
                if isinstance(item, Op):
                    self._add_env(item.env)
                elif not isinstance(item, ATOMS):
                    self.objects.append(item)
                key += (kind, item)

    def _add_result(self, item: Any) -> bool:
        """The short way for the usual operand, an eager result. False for any other."""
        env, array = held(item) or (None, None)
        if env is None or array is None or array.flags.writeable:
            return False
        if env is not self.env:
            self._add_env(env)
        self.operands[len(self.arrays)] = item
        self.key += (array.dtype, array.ndim)
        self.shapes.append(array.shape)
        self.arrays.append(array)
        return True

    def _add_tensor(self, tensor: Any, declared: Declared | None = None) -> Array | None:
        """One that is declared is traced with the declared shape."""
        array: Array = tensor
        if type(tensor) is not np.ndarray and isinstance(tensor, Operand):
            self._add_env(tensor.env)
            if tensor.env.is_graph:
                return None
            self.operands[len(self.arrays)] = tensor
            output = tensor.as_output()
            array = live_array(output) if output.is_reference else tensor.as_tensor()
        elif declared is None:
            array = to_array(tensor, None, f"an argument of {self.name}", copy=False)
        self.key += (array.dtype, None if declared else array.ndim)
        self.shapes.append(declared.shape if declared else array.shape)
        self.arrays.append(array)
        return array

    def _add_composite(self, item: Composite) -> None:
        parts: list[object] = []
        self.key += (type(item), tuple(vars(map_operands(item, parts.append)).items()))
        self._add(parts)

    def _add_env(self, env: ExecutionEnvironment) -> None:
        if self.env is not None and env is not self.env:
            raise InvalidArgumentError(f"{self.name} got operands of both {self.env!r} and {env!r}")
        self.env = env
