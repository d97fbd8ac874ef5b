"""What operands and sparse gradients share."""

from __future__ import annotations

from abc import abstractmethod
from math import prod
from typing import Any, cast

from .shapes import Shape


class Shaped:
    """Something with a shape. Whatever is not known yet is `None`."""

    __slots__ = ()

    @property
    @abstractmethod
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def symbolic_shape(self) -> tuple[Any, ...] | None:
        """As `shape`, with a `Dim` for each size that only a run tells."""
        return self.shape

    @property
    def rank(self) -> int | None:
        """The number of axes."""
        shape = self.symbolic_shape
        return None if shape is None else len(shape)

    @property
    def size(self) -> int | None:
        """The number of elements."""
        shape = self.shape
        return None if shape is None or None in shape else prod(cast("tuple[int, ...]", shape))
