"""What arguments may be, for annotations. The generic aliases take a NumPy scalar type."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .operand import Operand, T

ArrayOf: TypeAlias = np.ndarray[Any, np.dtype[T]]
# Not a Sequence: a str is a sequence of sequences to any depth, and would pass for numbers.
_Row: TypeAlias = list[Any] | tuple[Any, ...]

RefLike: TypeAlias = Operand[T] | ArrayOf[T]
TensorLike: TypeAlias = RefLike[T] | T | float | Sequence[T | float | ArrayOf[T] | _Row]
IntLike: TypeAlias = RefLike[T] | T | int | Sequence[T | int | ArrayOf[T] | _Row]
BoolLike: TypeAlias = RefLike[np.bool_] | np.bool_ | bool | Sequence[np.bool_ | bool | _Row]
StringLike: TypeAlias = RefLike[np.object_] | ArrayOf[np.str_] | str | Sequence[str | _Row]

DTypeLike: TypeAlias = type[T] | np.dtype[T] | str
ShapeLike: TypeAlias = Sequence[int | np.integer[Any] | None] | None
