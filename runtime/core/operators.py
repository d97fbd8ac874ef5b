"""Python's operators and NumPy's ufuncs on operands."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from .diversion import recording
from .errors import InvalidDataTypeError

if TYPE_CHECKING:
    from .aliases import BoolLike, TensorLike
    from .environment import ExecutionEnvironment
    from .operand import Operand, Output

T = TypeVar("T", bound=np.generic)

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


class Operators(Generic[T]):
    """The part of `Operand` in which each operator builds an op."""

    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that `series * operand` calls __rmul__

    if TYPE_CHECKING:

        @property
        def env(self) -> ExecutionEnvironment: ...
        @property
        def rank(self) -> int | None: ...
        def _readable_output(self) -> Output[T]: ...

    @abstractmethod
    def _apply(self, op_type: str, *inputs: object) -> Operand[Any]:
        """Build a built-in op in the current scope."""

    def __add__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("AddV2", self, other)

    def __radd__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("AddV2", other, self)

    def __sub__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Sub", self, other)

    def __rsub__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Sub", other, self)

    def __mul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Mul", self, other)

    def __rmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Mul", other, self)

    def __truediv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("RealDiv", self, other)

    def __rtruediv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("RealDiv", other, self)

    def __floordiv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("FloorDiv", self, other)

    def __rfloordiv__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("FloorDiv", other, self)

    def __mod__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("FloorMod", self, other)

    def __rmod__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("FloorMod", other, self)

    def __divmod__(self, other: TensorLike[T]) -> tuple[Operand[T], Operand[T]]:
        return self // other, self % other

    def __rdivmod__(self, other: TensorLike[T]) -> tuple[Operand[T], Operand[T]]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __pow__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Pow", self, other)

    def __rpow__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply("Pow", other, self)

    def __matmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply(_product_op(self, other), self, other)

    def __rmatmul__(self, other: TensorLike[T]) -> Operand[T]:
        return self._apply(_product_op(other, self), other, self)

    def __neg__(self) -> Operand[T]:
        return self._apply("Neg", self)

    def __pos__(self) -> Operand[T]:
        return self._apply("Identity", self)

    def __abs__(self) -> Operand[T]:
        return self._apply("Abs", self)

    def __lt__(self, other: TensorLike[T]) -> Operand[np.bool_]:
        return self._apply("Less", self, other)

    def __le__(self, other: TensorLike[T]) -> Operand[np.bool_]:
        return self._apply("LessEqual", self, other)

    def __gt__(self, other: TensorLike[T]) -> Operand[np.bool_]:
        return self._apply("Greater", self, other)

    def __ge__(self, other: TensorLike[T]) -> Operand[np.bool_]:
        return self._apply("GreaterEqual", self, other)

    def __and__(self, other: BoolLike) -> Operand[np.bool_]:
        return self._apply("LogicalAnd", self, other)

    def __or__(self, other: BoolLike) -> Operand[np.bool_]:
        return self._apply("LogicalOr", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Operand[np.bool_]:
        return self._apply("LogicalNot", self)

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
        if written and self.env in recording.get():
            raise InvalidDataTypeError(
                f"np.{ufunc.__name__} would put an operand into an array, where no gradient or trace"
                " can follow it; write `a = a + x` for `a += x`, or use `x.numpy()`"
            )
        options = {name: _value(option) for name, option in options.items()}
        return getattr(ufunc, method)(*map(_value, inputs), **options)


def _value(given: object) -> object:
    return given._readable_output()._live_array() if isinstance(given, Operators) else given


def _product_op(*factors: Any) -> str:
    ranks = [each.rank if isinstance(each, Operators) else np.ndim(each) for each in factors]
    return "BatchMatMulV2" if any(rank is None or rank > 2 for rank in ranks) else "MatMul"
