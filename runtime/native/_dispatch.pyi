"""Runs prepared calls on Python objects. It is private, and trusts the addresses it is given."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

_Arrays: TypeAlias = tuple[np.ndarray[Any, np.dtype[Any]], ...]

def bind(address: int, /) -> None:
    """Set the address of the `ow_exports`."""

def make_key(
    inputs: Sequence[object], attrs: Mapping[str, Any] | None, env: object, slots: list[int], /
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
    op_def: object, inputs: Sequence[object], attrs: Mapping[str, Any] | None, env: object, /
) -> tuple[Mapping[str, Any], _Arrays] | None:
    """Run a remembered call on raw arguments. None if it is unknown or fails its checks."""
