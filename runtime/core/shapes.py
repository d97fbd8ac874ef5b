"""Shapes whose sizes may be unknown or symbolic, and how two of them agree or broadcast."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import zip_longest
from operator import index
from types import NoneType
from typing import Any, TypeAlias, TypeGuard

from ...generator.ir.dim import Dim, assume, stretched
from .dtypes import Array, DType, dtype_name
from .errors import ShapeMismatchError

Sizes: TypeAlias = tuple[int | None, ...]
Shape: TypeAlias = Sizes | None  # None: even the rank is unknown
# The same where a size may also be a `Dim`, or a symbol that computes as an int does.
Dims: TypeAlias = tuple[Any, ...]

MAX_RANK = 64  # NumPy's


class SymbolicShape(tuple[Any, ...]):
    """Sizes of which some are `Dim`s. It prints as `[batch, ?, 16]`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"[{', '.join('?' if size is None else str(size) for size in self)}]"


def symbolic(shape: Any) -> Any:
    """A tuple of sizes, or None, as a `SymbolicShape` if it has symbols."""
    return shape and (SymbolicShape if Dim in map(type, shape) else tuple)(shape)


def plain(shape: Dims | None) -> Shape:
    """With None for each `Dim`."""
    return shape and tuple([None if isinstance(size, Dim) else size for size in shape])


def wrong_shape(where: str, shape: Any, expected: Any, *reasons: str) -> ShapeMismatchError:
    """Both are spelled in one way."""
    if SymbolicShape in (type(symbolic(shape)), type(symbolic(expected))):
        shape, expected = SymbolicShape(shape), SymbolicShape(expected)
    return ShapeMismatchError(
        f"{where} has shape {shape}, but must have shape {expected}{''.join(reasons)}"
    )


def is_fixed(shape: Dims | None) -> TypeGuard[tuple[int, ...]]:
    """Whether every size is a number."""
    return shape is not None and {int}.issuperset(map(type, shape))


def names_in(shapes: Iterable[Iterable[Any] | None]) -> set[str]:
    """Those of all the symbols, the unknown ones too."""
    sizes = (size for shape in shapes if shape is not None for size in shape)
    return {name for size in sizes if type(size) is Dim for name in size.names}


def with_symbols(shape: Dims | None) -> Dims | None:
    """With a new `Dim` for each None."""
    if shape is None or NoneType not in map(type, shape):
        return shape
    return tuple([Dim.unknown() if size is None else size for size in shape])


class TensorInfo:
    """What is known of a tensor before the op that takes it runs.

    A `value` that was computed from shapes is an array of objects: ints, `Dim`s and None.
    """

    __slots__ = ("_value", "dtype", "shape", "value_was_read")

    def __init__(self, dtype: DType, shape: Dims | None, value: Array | None = None) -> None:
        self.dtype = dtype
        self.shape: Dims | None = symbolic(shape)
        self._value = value
        self.value_was_read = False

    @property
    def value(self) -> Array | None:
        """The elements, if known. Shapes that depend on them cannot be cached by signature."""
        self.value_was_read = True
        return self._value

    @property
    def has_sizes(self) -> bool:
        """Whether it has a value that was computed from shapes."""
        return self._value is not None and self._value.dtype != self.dtype

    def __repr__(self) -> str:
        return f"TensorInfo({self.dtype}, {self.shape})"


InputInfos: TypeAlias = Sequence[TensorInfo | tuple[TensorInfo, ...]]


def differ(a: Any, b: Any) -> bool:
    """Whether two sizes that must agree are to be refused.

    A name stands for any size, so it is no other name and no number. A run checks any other.
    """
    if a is None or b is None:
        return False
    if not isinstance(a, Dim) and not isinstance(b, Dim):
        return bool(a != b)
    assume(a, b, "zero")
    symbols = [size for size in (a, b) if isinstance(size, Dim)]
    if not all(size.is_named for size in symbols):
        return False
    gap = a - b
    if not isinstance(gap, Dim):
        return bool(gap)
    # One that rounds may be 0 for all the sizes that get this far.
    return gap.is_polynomial or set(symbols[0].names) != set(symbols[-1].names)


def most_known(a: Any, b: Any) -> Any:
    """Of two sizes that agree, the one that says more."""
    if a is None or (type(a) is Dim and b is not None and (type(b) is not Dim or not a.is_named)):
        return b
    return a


def is_compatible(first: Dims | None, second: Dims | None) -> bool:
    """Whether one tensor could have both shapes."""
    if first is None or second is None:
        return True
    return len(first) == len(second) and not any(map(differ, first, second))


def describe_tensor(dtype: DType, shape: Dims | None) -> str:
    """As `float32[batch, ?, 3]`."""
    return dtype_name(dtype) + ("[...]" if shape is None else repr(SymbolicShape(shape)))


def as_shape(value: Any, symbols: Container[type] = ()) -> Shape:
    """`value` as a tuple of sizes. Raises `TypeError` or `ValueError` if it is no shape."""
    if value is None:
        return None
    shape: Any = tuple(n if n is None or type(n) in symbols else index(n) for n in value)
    if any(size is not None and size < 0 for size in shape):
        raise ValueError(f"{shape} has a negative size")
    return tuple(shape)


def unify(first: Dims, second: Dims) -> Dims | None:
    """All that two shapes say of one tensor, or None if it cannot have both."""
    return tuple(map(most_known, first, second)) if is_compatible(first, second) else None


def broadcast(first: Dims, second: Dims) -> Dims | None:
    """The shape that the two broadcast to, or None if they do not."""
    sizes = []
    for a, b in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if a == 1 or b == 1:
            sizes.append(b if a == 1 else a)
        elif differ(a, b):
            return None
        elif a is None or b is None:
            sizes += plain((b if a is None else a,)) or ()
        else:
            sizes.append(stretched(a, b))
    return tuple(reversed(sizes))
