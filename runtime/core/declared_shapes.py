"""The shapes that users declare for what they will feed, in which sizes may have names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from keyword import iskeyword
from reprlib import repr as brief
from typing import Any

from ...generator.ir.dim import Dim
from .errors import InvalidArgumentError, ShapeMismatchError
from .shape_rules import Dims, as_shape, symbolic


def as_declared_shape(value: Any, where: str) -> Any:
    """Each size may be a number, None, a name or a `Dim`."""
    try:
        if isinstance(value, str):
            raise TypeError
        return None if value is None else symbolic(tuple([_size(n, where) for n in value]))
    except InvalidArgumentError:
        raise
    except (TypeError, ValueError):
        raise InvalidArgumentError(
            f"{where} must be a sequence of sizes, each at least 0, a name or None, but is"
            f" {brief(value)}"
        ) from None


def _size(size: Any, where: str) -> Any:
    if not isinstance(size, str):
        return size if isinstance(size, Dim) and size.names else (as_shape([size]) or ())[0]
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", size) or iskeyword(size):
        raise InvalidArgumentError(
            f"{where} has the size {brief(size)}, but a size's name is a letter and then at most"
            " 63 letters, digits or underscores, and is no keyword of Python"
        )
    return Dim(size)


def check_declared(
    shapes: Sequence[tuple[int, ...]], declared: Sequence[Dims | None], where: Callable[[int], str]
) -> None:
    """Refuse `shapes` unless each fits its declaration, with one size for each name in all."""

    def mismatch(at: int, reason: str = "") -> ShapeMismatchError:
        return ShapeMismatchError(
            f"{where(at)} has shape {shapes[at]}, but must have shape {declared[at]}{reason}"
        )

    sizes: dict[str, int] = {}
    sources: dict[str, int] = {}
    named: list[tuple[int, int, Dim]] = []
    for at, (shape, expected) in enumerate(zip(shapes, declared, strict=True)):
        if expected is not None and len(shape) != len(expected):
            raise mismatch(at)
        for size, dim in zip(shape, expected or (), strict=False):
            if type(dim) is not Dim:
                if dim is not None and dim != size:
                    raise mismatch(at)
            elif dim.is_named:
                named.append((at, size, dim))
                if dim.is_name and dim.names[0] not in sizes:
                    sizes[dim.names[0]], sources[dim.names[0]] = size, at
    for at, size, dim in named:
        try:
            fits = (sizes[dim.names[0]] if dim.is_name else dim.evaluate(sizes)) in (None, size)
        except ArithmeticError:
            fits = False
        if not fits:
            given = (f"{n} is {sizes[n]} in {where(sources[n])}" for n in dim.names if n in sizes)
            raise mismatch(at, f", and {' and '.join(given)}")
