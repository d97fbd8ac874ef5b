"""Runs prepared calls on Python objects. It is private, and trusts the addresses it is given."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

_Arrays: TypeAlias = tuple[np.ndarray[Any, np.dtype[Any]], ...]

def bind(address: int, /) -> None:
    """Set the address of the `ow_exports`."""

def make_key(
    inputs: Sequence[object], attrs: Mapping[str, Any], env: object, slots: list[int], /
) -> bytes | None:
    """The call's signature, with the values of the inputs in `slots`; None if it has none.

    With `env` None the inputs are checked arrays, and otherwise a caller's raw arguments.
    """

def retire_keys() -> None:
    """Make every later key differ from every earlier one."""

def find(op_def: object, inputs: Sequence[object], attrs: Mapping[str, Any], /) -> Any:
    """What `op_def.calls` holds for these checked arrays, or None."""

def run(address: int, dtypes: tuple[np.dtype[Any], ...], arrays: _Arrays, /) -> _Arrays | bytes:
    """Run the `ow_call` at `address`. Returns its outputs, or the bytes of an `ow_error`."""

def run_known(
    op_def: object, inputs: Sequence[object], attrs: Mapping[str, Any], env: object, /
) -> tuple[Mapping[str, Any], _Arrays] | None:
    """Run a remembered call on raw arguments. None if it is unknown or fails its checks."""

def set_allocator(function: object, /) -> None:
    """Make this thread get large outputs from `function(shape, dtype)`, until it sets None.

    The function must return a new contiguous array, and the caller must keep it alive.
    """

# A run of the `ow_plan` at the address `plan` keeps its cells at the address `cells`.

def find_awkward(arrays: Sequence[object], first_state: int, /) -> tuple[int, ...]:
    """The positions of arrays that are strided or unaligned, or else read-only state."""

def start_plan(plan: int, cells: int, arrays: Sequence[object], /) -> None:
    """Set up the cells, and lend `arrays` to the first of them."""

def run_steps(plan: int, cells: int, position: int, times: int, /) -> int:
    """Run steps from `position` on, up to the end or to one that Python must run. Returns which.

    Signals are handled on the way. `times` is 0, or the address of two int64 for each step.
    """

def put(cells: int, cell: int, array: object, /) -> None:
    """Lend an array to a cell."""

def take(cells: int, cell: int, dtype: np.dtype[Any], shape: tuple[int | None, ...], /) -> Any:
    """An array of what C wrote in a cell, to which it is then lent. None is the cell's length."""

def release(cells: int, count: int, /) -> None:
    """Free the buffers that the first `count` cells own."""

def nanoseconds() -> int:
    """The clock that times the steps."""
