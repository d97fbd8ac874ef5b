"""The shapes that users declare for what they will feed, in which sizes may have names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from keyword import iskeyword
from reprlib import repr as brief
from typing import Any

from ...generator.ir.dim import Dim
from .errors import InvalidArgumentError
from .shapes import Dims, as_shape, symbolic, wrong_shape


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
    if size is None or (type(size) is int and size >= 0):
        return size
    if not isinstance(size, str):
        return size if isinstance(size, Dim) and size.names else (as_shape([size]) or ())[0]
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", size) or iskeyword(size):
        raise InvalidArgumentError(
            f"{where} has the size {brief(size)}, but a size's name is a letter and then at most"
            " 63 letters, digits or underscores, and is no keyword of Python"
        )
    return Dim(size)


def check_declared(
    shapes: Sequence[Dims | None], declared: Sequence[Dims | None], where: Callable[[int], str]
) -> None:
    """Refuse `shapes` unless each fits its declaration, with one number for each name in all."""
    named: list[tuple[int, int, Dim]] = []
    for at, expected in enumerate(declared):
        if expected is None or (shape := shapes[at]) is None:
            continue
        if len(shape) != len(expected):
            raise wrong_shape(where(at), shape, expected)
        for axis, dim in enumerate(expected):
            if dim is None or type(size := shape[axis]) is not int:
                continue
            if type(dim) is Dim:
                if dim.is_named:
                    named.append((at, size, dim))
            elif dim != size:
                raise wrong_shape(where(at), shape, expected)
    if not named:
        return
    firsts = {dim.names[0]: (size, at) for at, size, dim in reversed(named) if dim.is_name}
    sizes = {name: size for name, (size, _) in firsts.items()}
    for at, size, dim in named:
        try:
            fits = (sizes[dim.names[0]] if dim.is_name else dim.evaluate(sizes)) in (None, size)
        except ArithmeticError:
            fits = False
        if not fits:
            given = [
                f", and {n} is {sizes[n]} in {where(firsts[n][1])}" for n in dim.names if n in sizes
            ]
            raise wrong_shape(where(at), shapes[at], declared[at], *given)
