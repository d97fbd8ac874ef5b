"""What arguments may be, for annotations. The generic aliases take a NumPy scalar type."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ...generator.ir.dim import Dim
from .dtypes import DTypeLike as DTypeLike
from .dtypes import T
from .operand import Operand
from .operators import ArrayOf as ArrayOf
from .operators import Bools, Numbers, Row, Scalar

RefLike: TypeAlias = Operand[T] | ArrayOf[T]
TensorLike: TypeAlias = Operand[T] | Numbers[T]
IntLike: TypeAlias = RefLike[T] | Scalar[T] | int | Sequence[Scalar[T] | int | ArrayOf[T] | Row]
IndexLike: TypeAlias = IntLike[np.int32] | IntLike[np.int64]
BoolLike: TypeAlias = Operand[np.bool_] | Bools
StringLike: TypeAlias = RefLike[np.object_] | ArrayOf[np.str_] | str | Sequence[str | Row]

ShapeLike: TypeAlias = Sequence[int | np.integer[Any] | str | Dim | None] | None
