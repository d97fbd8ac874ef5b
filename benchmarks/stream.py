"""The yardstick for memory-bound updates: stream.c, compiled when first needed."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from numpy.typing import NDArray

from opwright.generator.build.compiler import Compiler
from opwright.runtime.core.calls import get_isa

from .harness import THREADS, Side

BARE_LOOP = "Bare loop"

_ffi = cffi.FFI()
_ffi.cdef("bool stream(float *, float *, float *, const float *, size_t, bool, float, size_t);")


def bare_loop(arrays: Sequence[NDArray[np.float32]], *, reads_var: bool) -> Side:
    """Stream `var`, two more state arrays and a gradient."""
    stream = _library().stream
    pointers = [_ffi.from_buffer("float[]", array.data) for array in arrays]

    def call() -> None:
        if not stream(*pointers, arrays[0].size, reads_var, 0.0, THREADS):
            raise OSError("The bare loop could not start its threads.")

    return Side(BARE_LOOP, call, results=None)


@functools.cache
def _library() -> Any:
    compiler = Compiler.find()
    flags = next(isa.flags for isa in compiler.instruction_sets if isa.name == get_isa())
    with tempfile.TemporaryDirectory() as folder:
        compiled, linked = Path(folder, "stream.o"), Path(folder, "stream.so")
        compiler.compile(Path(__file__).with_suffix(".c"), compiled, flags)
        compiler.link([compiled], linked, is_extension=True)  # which brings in pthreads
        return _ffi.dlopen(str(linked))
