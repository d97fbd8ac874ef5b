"""The drivers and the built-in kernels, through cffi. cdef.h declares what `lib` holds."""

from typing import Any

ffi: Any
lib: Any
