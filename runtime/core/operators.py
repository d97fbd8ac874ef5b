"""Python's operators and NumPy's ufuncs on operands."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from reprlib import repr as brief
from typing import Any, Generic, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from .convertible import Convertible
from .dtypes import T
from .errors import InvalidDataTypeError
from .fast_path import held

_Element = TypeVar("_Element", bound=np.generic, covariant=True)
_Same = TypeVar("_Same")
_Mask = TypeVar("_Mask")


class Scalar(Protocol[_Element]):
    """A NumPy scalar. As a bare type variable, it would capture any operand of unknown dtype."""

    @property
    def dtype(self) -> np.dtype[_Element]: ...

    def item(self) -> Any: ...


ArrayOf: TypeAlias = np.ndarray[Any, np.dtype[T]]
# Not a Sequence: a str is a sequence of sequences to any depth, and would pass for numbers.
Row: TypeAlias = list[Any] | tuple[Any, ...]
# What an operator takes besides an operand.
Numbers: TypeAlias = ArrayOf[T] | Scalar[T] | float | Sequence[Scalar[T] | float | ArrayOf[T] | Row]
Bools: TypeAlias = ArrayOf[np.bool_] | np.bool_ | bool | Sequence[np.bool_ | bool | Row]

# `array - operand` arrives as a ufunc. Each has the method that Python would have called next.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


class Operators(Convertible, Generic[T, _Same, _Mask]):
    """The part of `Operand` in which each operator builds an op.

    `_Same` is an operand of the same dtype, and `_Mask` one of bools.
    """

    __slots__ = ()
    # Given a built-in op's type and its inputs, these build it in the current scope.
    _apply: Callable[..., _Same]
    _apply_test: Callable[..., _Mask]

    __pandas_priority__ = 5000  # above a DataFrame's, so that `series * operand` calls __rmul__

    @abstractmethod
    def _is_recording(self) -> bool:
        """Whether an op that took this now would be recorded or traced."""

    def __add__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("AddV2", self, other)

    def __radd__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("AddV2", other, self)

    def __sub__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Sub", self, other)

    def __rsub__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Sub", other, self)

    def __mul__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Mul", self, other)

    def __rmul__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Mul", other, self)

    def __truediv__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("RealDiv", self, other)

    def __rtruediv__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("RealDiv", other, self)

    def __floordiv__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("FloorDiv", self, other)

    def __rfloordiv__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("FloorDiv", other, self)

    def __mod__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("FloorMod", self, other)

    def __rmod__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("FloorMod", other, self)

    def __divmod__(self, other: _Same | Numbers[T]) -> tuple[_Same, _Same]:
        return self // other, self % other

    def __rdivmod__(self, other: _Same | Numbers[T]) -> tuple[_Same, _Same]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __pow__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Pow", self, other)

    def __rpow__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply("Pow", other, self)

    def __matmul__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply(_product_op(self, other), self, other)

    def __rmatmul__(self, other: _Same | Numbers[T]) -> _Same:
        return self._apply(_product_op(other, self), other, self)

    def __neg__(self) -> _Same:
        return self._apply("Neg", self)

    def __pos__(self) -> _Same:
        return self._apply("Identity", self)

    def __abs__(self) -> _Same:
        return self._apply("Abs", self)

    def __lt__(self, other: _Same | Numbers[T]) -> _Mask:
        return self._apply_test("Less", self, other)

    def __le__(self, other: _Same | Numbers[T]) -> _Mask:
        return self._apply_test("LessEqual", self, other)

    def __gt__(self, other: _Same | Numbers[T]) -> _Mask:
        return self._apply_test("Greater", self, other)

    def __ge__(self, other: _Same | Numbers[T]) -> _Mask:
        return self._apply_test("GreaterEqual", self, other)

    def __and__(self, other: _Mask | Bools) -> _Mask:
        return self._apply_test("LogicalAnd", self, other)

    def __or__(self, other: _Mask | Bools) -> _Mask:
        return self._apply_test("LogicalOr", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> _Mask:
        return self._apply_test("LogicalNot", self)

    def __getitem__(self, rows: SupportsIndex | slice) -> _Same:
        """One row or a slice of rows. Python iterates with this too."""
        is_scalar = getattr(rows, "shape", ()) == () and not isinstance(rows, bool)
        if not is_scalar or not (hasattr(rows, "__index__") or isinstance(rows, slice)):
            raise InvalidDataTypeError(
                f"a subscript must be an integer or a slice, but is {brief(rows)}; use gather or slice"
            )
        try:
            ids = range(len(self))[rows]
        except IndexError:
            raise IndexError(f"there is no row {rows} among {len(self)}") from None
        indices = np.arange(ids.start, ids.stop, ids.step) if isinstance(ids, range) else ids
        return self._apply("GatherV2", self, indices, 0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`array * operand` builds an op. Any other call is NumPy's own, on the values."""
        is_operator = method == "__call__" and not options and ufunc in _REFLECTED
        if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
            # A NumPy scalar that is compared arrives as an array, and would no longer adapt.
            left = np.asanyarray(inputs[0])
            return getattr(self, _REFLECTED[ufunc])(left if left.ndim else left[()])
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(target, Operators) for target in written):
            raise InvalidDataTypeError(f"np.{ufunc.__name__} cannot write to an operand")
        if written and self._is_recording():
            raise InvalidDataTypeError(
                f"np.{ufunc.__name__} would put an operand into an array, where no gradient or trace"
                " can follow it; write `a = a + x` for `a += x`, or use `x.numpy()`"
            )
        options = {name: _value(option) for name, option in options.items()}
        return getattr(ufunc, method)(*map(_value, inputs), **options)


def _value(given: object) -> object:
    return given._readable_array() if isinstance(given, Operators) else given


def _product_op(left: Any, right: Any) -> str:
    for factor in (left, right):
        if found := held(factor):  # which is much quicker than `rank`
            rank: int | None = found[1].ndim
        else:
            rank = factor.rank if isinstance(factor, Operators) else np.ndim(factor)
        if rank is None or rank > 2:
            return "BatchMatMulV2"
    return "MatMul"
