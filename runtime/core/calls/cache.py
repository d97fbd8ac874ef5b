"""The one cache of all ops' calls, and the two ways into it.

Checked arrays lead to a `PreparedCall`. A caller's raw arguments lead to a `Shortcut`, which C
follows with no Python. A key first says only which sizes are equal, and a row kernel's shortcut
needs no more. For any other call it leads to a list of the inputs whose values matter, and the key
with the sizes and those values appended leads on from there.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import STRING, Array, DType
from ..fast_path import held
from ..op_def import OpDef, RowKernel
from .library import library
from .prepared import PreparedCall
from .signature import Arrays, Inputs, flatten

_CAPACITY = 2**14  # entries


class Shortcut(NamedTuple):
    """What `run_known` needs. dispatch.c reads the members by position."""

    attrs: Mapping[str, Any]
    address: int
    dtypes: tuple[DType, ...]
    in_python: Callable[[Arrays], Arrays] | None  # runs a call that C cannot run alone
    sources: tuple[int, ...]  # the slots of the operands that a gradient could reach
    sizes: Array | None  # the distinct ones above 1, if C may put others in their place
    op_def: OpDef  # these two keep the addresses valid: that in the key, and the call's
    memory: object


class RawCall(NamedTuple):
    """An eager call's arguments, as the caller gave them."""

    inputs: Sequence[object]
    attrs: Mapping[str, Any]
    env: object
    sources: tuple[int, ...]  # as in `Shortcut`


def run_op(
    op_def: OpDef, inputs: Inputs, attrs: Mapping[str, Any], raw: RawCall | None = None
) -> Arrays:
    """Check and run an op on arrays of the right dtypes, and return its flattened outputs.

    They are fresh and writable, except that a `ref` output is the state itself. From now on
    `run_known` serves calls like `raw`, if it can.
    """
    attrs = dict(attrs)
    known: PreparedCall | None = library().dispatch.find(op_def, inputs, attrs)
    call = known or PreparedCall(op_def, inputs, attrs)
    # A prepared call is far larger than a shortcut, so is kept only where that does not serve.
    if not (raw and _add_shortcut(call, raw, inputs)) and not known:
        _store(op_def, inputs, attrs, None, call.signature.value_slots, call)
    return call.run(flatten(inputs))


def _add_shortcut(call: PreparedCall, raw: RawCall, inputs: Inputs) -> bool:
    """False if there can be none, or if there was one and C has declined it."""
    op_def, record = call.signature.op_def, call.record
    spans = []  # of each tensor among the inputs that C finds, where every number is one
    start = 0
    for arg, given, arrays in zip(op_def.inputs, raw.inputs, inputs, strict=True):
        items = given if arg.length_attr else (given,)
        if not isinstance(items, tuple | list) or not items:
            return False
        for item, array in zip(items, flatten([arrays]), strict=True):
            if not _stands_for(item, array):
                return False
            count = array.size if isinstance(item, tuple | list) else 1
            spans.append(range(start, start + count))
            start += max(count, 1)  # an empty list takes a place, but has no value
    positions = [at for slot in call.signature.value_slots for at in spans[slot]]
    in_python = call.run if call.needs_python else None
    has_lists = any(isinstance(given, tuple | list) for given in raw.inputs)
    sizes = None if has_lists or in_python or positions else _free_sizes(op_def, flatten(inputs))
    found = (call.signature.attrs, record.address, record.dtypes, in_python, raw.sources, sizes)
    shortcut = Shortcut(*found, op_def, record.memory)
    slots = positions if sizes is None else None
    return _store(op_def, raw.inputs, raw.attrs, raw.env, slots, shortcut)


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


def _stands_for(raw: object, given: Array) -> bool:
    """Whether C, by itself, would make of `raw` what the slow path made."""
    if found := held(raw):
        return found[1] is given
    if raw is given:
        return given.dtype != STRING  # whose elements need checking on every call
    if isinstance(raw, np.generic) and raw.dtype == given.dtype:
        return True
    return _holds_only_numbers(raw) or (isinstance(raw, tuple | list) and not raw)


def _holds_only_numbers(raw: object) -> bool:
    if isinstance(raw, tuple | list):
        return bool(raw) and all(map(_holds_only_numbers, raw))
    return type(raw) in (bool, int, float, np.float64)


def _store(
    op_def: OpDef,
    inputs: Sequence[object],
    attrs: Mapping[str, Any],
    env: object,
    value_slots: list[int] | None,
    entry: PreparedCall | Shortcut,
) -> bool:
    """Whether it got a new place. With `value_slots` None the entry serves other sizes too."""
    make_key, calls = library().dispatch.make_key, library().dispatch.calls
    key = make_key(op_def, inputs, attrs, env, None)
    if key is not None and value_slots is not None:
        earlier = calls.get(key)
        calls[key] = slots = sorted({*value_slots, *(earlier if isinstance(earlier, list) else ())})
        key = make_key(op_def, inputs, attrs, env, slots)
    is_new = key is not None and calls.setdefault(key, entry) is entry
    if len(calls) > _CAPACITY:
        # Old and new alike: dropping the oldest would leave a cycle of too many shapes no hit.
        for each in list(calls)[1::8]:
            calls.pop(each, None)
    return is_new
