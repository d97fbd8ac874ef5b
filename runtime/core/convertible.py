"""Gives an operand's value to Python and, through DLPack, to other libraries."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from .dtypes import Array, DType
from .errors import InvalidDataTypeError
from .fast_path import held
from .shaped import Shaped


class Convertible(Shaped):
    """The part of `Operand` that `float`, `len`, `from_dlpack` and their like use."""

    __slots__ = ()

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @abstractmethod
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array: ...

    @abstractmethod
    def _readable_array(self) -> Array:
        """The value, for Python to read."""

    @abstractmethod
    def _only_element(self) -> Any: ...

    def __dlpack__(self, **options: Any) -> Any:
        array = self.__array__(copy=options.get("copy") or None)
        # PyTorch ignores the mark of read-only memory, and aborts on a negative stride. NumPy is
        # known by naming no device where the others leave the keyword out.
        is_numpy = options.get("dl_device", ()) is None
        if not is_numpy and (not array.flags.writeable or min(array.strides, default=0) < 0):
            if options.get("copy") is False:
                raise BufferError(f"{self!r} is read-only or reversed, so DLPack must copy it")
            array = array.copy()
        return array.__dlpack__(**{**options, "copy": None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._readable_array().__dlpack_device__()

    def __float__(self) -> float:
        return float(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __index__(self) -> int:
        if self.shape != () or self.dtype.kind not in "iu":
            raise InvalidDataTypeError(f"only an integer scalar is an index, but got {self!r}")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._only_element(), digits)

    def __len__(self) -> int:
        shape = found[1].shape if (found := held(self)) else self.shape  # the first is quicker
        if not shape or shape[0] is None:
            raise InvalidDataTypeError(f"{self!r} has no first axis of a known size")
        length: int = shape[0]
        return length
