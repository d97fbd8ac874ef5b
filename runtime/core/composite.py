"""Values that are made of several operands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from .errors import InvalidDataTypeError


class Composite(ABC):
    """A value made of several operands, which `Session.run` fetches together."""

    @abstractmethod
    def _map_operands(self, function: Callable[[Any], Any]) -> object:
        """This value with `function(operand)` in place of each operand."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number | np.ndarray):
            raise InvalidDataTypeError(f"compare the operands of {type(self).__name__}, not itself")
        return other is self

    __hash__ = object.__hash__


def map_operands(composite: Composite, function: Callable[[Any], Any]) -> object:
    return composite._map_operands(function)
