"""The cache in `OpDef.calls`, and the two ways into it.

Checked arrays lead to a `PreparedCall`. A caller's raw arguments lead to a `Shortcut`, which C
follows with no Python. A key first says only which sizes are equal, and a row kernel's shortcut
needs no more. For any other call it leads to a list of the inputs whose values matter, and the key
with the sizes and those values appended leads on from there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import STRING, Array, DType
from ..fast_path import held
from ..op_def import OpDef, RowKernel
from .library import library
from .prepared import PreparedCall
from .signature import Arrays, Inputs, flatten

_CAPACITY = 2**14  # entries for each op; a call that does not serve other sizes takes two


class Shortcut(NamedTuple):
    """What `run_known` needs. dispatch.c reads the members by position."""

    attrs: Mapping[str, Any]
    address: int
    dtypes: tuple[DType, ...]
    detour: Callable[[Arrays], Arrays] | None
    sources: tuple[int, ...]  # the slots of the operands that a gradient could reach
    sizes: Array | None  # the distinct ones above 1, if C may put others in their place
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
    sources: tuple[int, ...],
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
    has_lists = any(isinstance(raw, tuple | list) for raw in raw_inputs)
    sizes = None if has_lists or detour or positions else _free_sizes(op_def, flatten(inputs))
    shortcut = Shortcut(
        attrs, call.record.address, call.record.dtypes, detour, sources, sizes, call
    )
    _store(op_def, raw_inputs, raw_attrs, env, positions if sizes is None else None, shortcut)


def _free_sizes(op_def: OpDef, arrays: Arrays) -> Array | None:
    """The call's sizes, if it would be checked and prepared alike for any that are equal alike."""
    body, args = op_def.body, op_def.inputs + op_def.outputs
    if not isinstance(body, RowKernel) or op_def.dims or any(arg.shape_function for arg in args):
        return None
    given = {arg.name for arg in op_def.inputs} | {attr.name for attr in op_def.attrs}
    axes = [*body.axes, *(axis for arg in args for axis in arg.shape or ())]
    if not all(isinstance(axis, str) and axis not in given for axis in axes):
        return None
    if not all(array.size and array.flags.c_contiguous for array in arrays):
        return None
    return np.array([*dict.fromkeys(n for each in arrays for n in each.shape if n > 1)], np.int64)


def _stands_for(raw: object, given: Array, is_state: bool) -> bool:
    """Whether C, by itself, would make of `raw` what the slow path made."""
    if _holds_only_numbers(raw) or (isinstance(raw, tuple | list) and not raw):
        return True
    if isinstance(raw, np.generic):
        return raw.dtype == given.dtype
    if isinstance(raw, np.ndarray) and given.dtype == STRING:
        return False  # its elements need checking on every call
    array = found[1] if (found := held(raw)) else raw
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
    value_slots: list[int] | None,
    entry: PreparedCall | Shortcut,
) -> None:
    """With `value_slots` None the entry serves other sizes too."""
    make_key, calls = library().dispatch.make_key, op_def.calls
    key = make_key(inputs, attrs, env, None)
    if key is None:
        return
    if len(calls) >= _CAPACITY:
        # Old and new alike: dropping the oldest would leave a cycle of too many shapes no hit.
        for each in list(calls)[1::8]:
            calls.pop(each, None)
    if value_slots is not None:
        earlier = calls.get(key)
        calls[key] = slots = sorted({*value_slots, *(earlier if isinstance(earlier, list) else ())})
        key = make_key(inputs, attrs, env, slots)
    if key is not None:
        calls[key] = entry
