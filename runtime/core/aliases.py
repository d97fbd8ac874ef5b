"""What arguments may be, for annotations. The generic aliases take a NumPy scalar type."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from .operand import Operand, T

_Element = TypeVar("_Element", bound=np.generic, covariant=True)


class Scalar(Protocol[_Element]):
    """A NumPy scalar. As a bare type variable, it would capture any operand of unknown dtype."""

    @property
    def dtype(self) -> np.dtype[_Element]: ...

    def item(self) -> Any: ...


ArrayOf: TypeAlias = np.ndarray[Any, np.dtype[T]]
# Not a Sequence: a str is a sequence of sequences to any depth, and would pass for numbers.
_Row: TypeAlias = list[Any] | tuple[Any, ...]

RefLike: TypeAlias = Operand[T] | ArrayOf[T]
TensorLike: TypeAlias = (
    RefLike[T] | Scalar[T] | float | Sequence[Scalar[T] | float | ArrayOf[T] | _Row]
)
IntLike: TypeAlias = RefLike[T] | Scalar[T] | int | Sequence[Scalar[T] | int | ArrayOf[T] | _Row]
IndexLike: TypeAlias = IntLike[np.int32] | IntLike[np.int64]
BoolLike: TypeAlias = RefLike[np.bool_] | np.bool_ | bool | Sequence[np.bool_ | bool | _Row]
StringLike: TypeAlias = RefLike[np.object_] | ArrayOf[np.str_] | str | Sequence[str | _Row]

DTypeLike: TypeAlias = type[T] | np.dtype[T] | str
ShapeLike: TypeAlias = Sequence[int | np.integer[Any] | None] | None
