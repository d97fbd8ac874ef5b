"""Checks of arguments that are integers."""

from reprlib import repr as brief

import numpy as np

from ..core import InvalidArgumentError, InvalidDataTypeError


def as_int64(value: object, what: str) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool):
        raise InvalidDataTypeError(f"{what} must be an integer, but is {brief(value)}")
    if not -(2**63) <= int(value) < 2**63:
        raise InvalidArgumentError(f"{what} must fit in 64 bits, but is {value}")
    return int(value)


def as_count(value: object, what: str, least: int = 0) -> int:
    value = value[()] if isinstance(value, np.ndarray) else value
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InvalidArgumentError(f"{what} must be an integer from {least}, but is {brief(value)}")
    return as_int64(value, what)
