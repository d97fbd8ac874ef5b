"""Runs prepared calls on Python objects. It is private, and trusts the addresses it is given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

_Arrays: TypeAlias = tuple[np.ndarray[Any, np.dtype[Any]], ...]

_Create = TypeVar("_Create", bound=Callable[..., Any])

calls: dict[bytes, object]  # the cache of all ops: see core/calls/cache.py

class Lineage:
    """What one eager operation was computed from, without the values."""

    array: Callable[[], object]  # its first output, or None once that is gone
    sources: Sequence[Lineage]

def bind(address: int, /) -> None:
    """Set the address of the `ow_exports`."""

def bind_objects(
    classes: tuple[type, ...],
    default_scope: object,
    get_entered_scopes: Callable[[], tuple[object, ...]],
    get_recording: Callable[[], tuple[object, ...]],
    next_sequence: Callable[[], int],
    lent_version: Callable[[Any], object],
    /,
) -> None:
    """Show it the eager objects. dispatch_objects.c lists the classes, and the slots that it uses."""

def held(operand: object, /) -> tuple[Any, np.ndarray[Any, np.dtype[Any]]] | None:
    """The environment and the array of an eager operand that has a value. It builds nothing."""

def lineage_of(operation: object, /) -> Lineage:
    """That of an `EagerOperation`. It is made when first asked for."""

def make_key(
    op_def: object, inputs: object, attrs: object, env: object, slots: list[int] | None, /
) -> bytes | None:
    """The call's signature, or None if it has none.

    With `slots` None it says only which sizes are equal. Otherwise it has the sizes, and the values
    of those inputs. With `env` None the inputs are checked arrays, and else raw arguments.
    """

def find(op_def: object, inputs: Sequence[object], attrs: Mapping[str, Any], /) -> Any:
    """What `calls` holds for these checked arrays, or None."""

def run(address: int, dtypes: tuple[np.dtype[Any], ...], arrays: _Arrays, /) -> _Arrays | bytes:
    """Run the `ow_call` at `address`. Returns its outputs, or the bytes of an `ow_error`."""

def run_known(
    scope: object,
    op_def: object,
    inputs: Sequence[object],
    attrs: Mapping[str, Any],
    keeps_inputs: bool,
    /,
) -> Any:
    """Run a remembered call on raw arguments. None if it is unknown or fails its checks.

    Otherwise this gives its `EagerOperation`, whose kept inputs are operands and arrays. An update
    is a step of its session, and counts the change of its state.
    """

def accelerated(create: _Create, /) -> _Create:
    """Run in C the remembered calls of `create(cls, scope, inputs, attrs[, options])`.

    Those that are recorded or have options are left to `create`, as are all others.
    """

def as_operator(
    create: Callable[..., Any], op_class: Callable[[str], type], /
) -> Callable[..., Any]:
    """`lambda op_type, *inputs: create(op_class(op_type), None, inputs, {})`, which binds no self."""

def set_allocator(function: object, /) -> None:
    """Make this thread get large outputs from `function(shape, dtype)`, until it sets None.

    The function must return a new contiguous array, and the caller must keep it alive.
    """

# A run of the `ow_plan` at the address `plan` keeps its locations at the address `locations`.

def find_strided(arrays: Sequence[object], first_state: int, /) -> tuple[int, ...]:
    """The positions of arrays that are strided or unaligned, or else read-only state."""

def start_plan(plan: int, locations: int, arrays: Sequence[object], /) -> None:
    """Set up the locations, and lend `arrays` to the first of them."""

def run_steps(plan: int, locations: int, position: int, times: int, /) -> int:
    """Run steps from `position` on, up to the end or to one that Python must run. Returns which.

    Signals are handled on the way. `times` is 0, or the address of two int64 for each step.
    """

def put(locations: int, location: int, array: object, /) -> None:
    """Lend an array to a location."""

def take(
    locations: int, location: int, dtype: np.dtype[Any], shape: tuple[int | None, ...], /
) -> Any:
    """An array of what C wrote in a location, to which it is then lent. None is its length."""

def release(locations: int, count: int, /) -> None:
    """Free the buffers that the first `count` locations own."""

def nanoseconds() -> int:
    """The clock that times the steps."""
