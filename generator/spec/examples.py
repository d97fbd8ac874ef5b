"""The dtypes in which an example can be run, since it gives only literal values."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from ..ir.dtypes import DTYPES, DType
from .model import Example, Op

# The largest finite and the least normal number.
_FLOAT_RANGES = {
    "float16": (65504.0, 2.0**-14),
    "bfloat16": (3.38e38, 2.0**-126),
    "float32": (3.4e38, 2.0**-126),
    "float64": (math.inf, 0.0),
}


def example_dtypes(op: Op, example: Example) -> dict[str, tuple[str, ...]]:
    """For each type variable, the dtypes that hold the example's values as they are written."""
    values, attrs = dict(example.inputs + example.outputs), dict(example.attrs)
    found: dict[str, tuple[str, ...]] = {}
    for name, attr in op.signature.type_attrs.items():
        if name in attrs or attr.role == "option":
            found[name] = (attrs.get(name, attr.default),)
            continue
        tensors = [values.get(arg.name, ()) for arg in op.signature.args if arg.type == name]
        items = list(leaves(tensors))
        found[name] = tuple(
            dtype for dtype in attr.choices or () if all(holds(DTYPES[dtype], x) for x in items)
        )
    return found


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def holds(dtype: DType, value: object) -> bool:
    """A float may round a value, but not to zero or infinity, nor if it is written as an integer.

    `2.0` asks for a float, since integers may well behave otherwise.
    """
    if isinstance(value, bool):
        return dtype.kind == "bool"
    if not isinstance(value, int | float):
        return dtype.kind == "string"
    if dtype.kind == "int":
        return isinstance(value, int) and dtype.limits[0] <= value <= dtype.limits[1]
    if dtype.kind != "float":
        return False
    largest, least = _FLOAT_RANGES[dtype.name]
    if isinstance(value, int):
        return abs(value) <= 1 << dtype.precision
    return value == 0 or not math.isfinite(value) or least <= abs(value) <= largest
