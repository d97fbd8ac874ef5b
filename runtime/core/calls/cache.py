"""The cache in `OpDef.calls`, and the two ways into it.

Checked arrays lead to a `PreparedCall`. A caller's raw arguments lead to a `Shortcut`, which C
follows with no Python. Where shapes depend on values, the key of the layouts leads to a list of
those inputs, and the key with their values appended leads on from there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import STRING, Array, DType
from ..op_def import OpDef
from .library import library
from .prepared import PreparedCall
from .signature import Arrays, Inputs, flatten

__all__ = ["remember", "run_known", "run_op"]

try:
    from ...native._dispatch import run_known
except ImportError:

    def run_known(
        op_def: object, inputs: Sequence[object], attrs: Mapping[str, Any], env: object, /
    ) -> tuple[Mapping[str, Any], Arrays] | None:
        """Nothing is compiled. Graphs can still be built, and `run_op` says what is missing."""
        return None


_CAPACITY = 512  # entries for each op


class Shortcut(NamedTuple):
    """What `run_known` needs. dispatch.c reads the members by position."""

    attrs: Mapping[str, Any]
    address: int
    dtypes: tuple[DType, ...]
    detour: Callable[[Arrays], Arrays] | None
    owner: PreparedCall  # keeps the address valid


def run_op(op_def: OpDef, inputs: Inputs, attrs: Mapping[str, Any]) -> Arrays:
    """Check and run an op on arrays of the right dtypes, and return its flattened outputs.

    They are fresh and writable, except that a `ref` output is the state itself.
    """
    attrs = dict(attrs)
    call: PreparedCall | None = library().dispatch.find(op_def, inputs, attrs)
    if call is None:
        call = PreparedCall(op_def, inputs, attrs)
        _store(op_def, inputs, attrs, None, call.signature.value_slots, call)
    return call.run(flatten(inputs))


def remember(
    op_def: OpDef,
    raw_inputs: Sequence[object],
    raw_attrs: Mapping[str, Any],
    inputs: Inputs,
    attrs: Mapping[str, Any],
    env: object,
) -> None:
    """Let `run_known` serve calls like one that `run_op` has just run, if it can."""
    call: PreparedCall | None = library().dispatch.find(op_def, inputs, dict(attrs))
    if call is None:
        return
    spans = []  # of each tensor among the inputs that C finds, where every number is one
    start = 0
    for arg, raw, given in zip(op_def.inputs, raw_inputs, inputs, strict=True):
        items = raw if arg.length_attr else (raw,)
        if not isinstance(items, tuple | list) or not items:
            return
        for item, array in zip(items, flatten([given]), strict=True):
            if not _stands_for(item, array, arg.is_ref):
                return
            count = array.size if isinstance(item, tuple | list) else 1
            spans.append(range(start, start + count))
            start += max(count, 1)  # an empty list takes a place, but has no value
    positions = [at for slot in call.signature.value_slots for at in spans[slot]]
    detour = call.run if call.needs_python else None
    shortcut = Shortcut(attrs, call.record.address, call.record.dtypes, detour, call)
    _store(op_def, raw_inputs, raw_attrs, env, positions, shortcut)


def _stands_for(raw: object, given: Array, is_state: bool) -> bool:
    """Whether C, by itself, would make of `raw` what the slow path made."""
    if _holds_only_numbers(raw) or (isinstance(raw, tuple | list) and not raw):
        return True
    if isinstance(raw, np.generic):
        return raw.dtype == given.dtype
    if isinstance(raw, np.ndarray) and given.dtype == STRING:
        return False  # its elements need checking on every call
    held = getattr(raw, "_held", None)
    array = held[1] if held else raw
    return array is given or (
        isinstance(array, np.ndarray) and not is_state and _layout(array) == _layout(given)
    )


def _holds_only_numbers(raw: object) -> bool:
    if isinstance(raw, tuple | list):
        return bool(raw) and all(map(_holds_only_numbers, raw))
    return type(raw) in (bool, int, float, np.float64)


def _layout(array: Array) -> tuple[object, ...]:
    return (array.dtype, array.shape, array.strides, array.flags.aligned)


def _store(
    op_def: OpDef,
    inputs: Sequence[object],
    attrs: Mapping[str, Any],
    env: object,
    value_slots: list[int],
    entry: PreparedCall | Shortcut,
) -> None:
    make_key, calls = library().dispatch.make_key, op_def.calls
    key = make_key(inputs, attrs, env, [])
    if key is None:
        return
    if len(calls) >= _CAPACITY:
        calls.clear()  # one step, so other threads need no lock
    if isinstance(earlier := calls.get(key), list):
        value_slots = sorted({*value_slots, *earlier})
    if value_slots:
        calls[key] = value_slots
        key = make_key(inputs, attrs, env, value_slots)
    if key is not None:
        calls[key] = entry
