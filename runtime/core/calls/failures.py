"""Turns an `ow_error` into the exception that explains it."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ..op_def import Nest, Requires, RowKernel
from .library import library
from .signature import Arrays, CallSignature


def explain(error: Any, signature: CallSignature, arrays: Arrays) -> Exception:
    """The exception for `error`, with which a call on `arrays` has failed."""
    ffi, lib = library().ffi, library().lib
    match error.status:
        case lib.OW_CONDITION_FALSE:
            problem = _false_condition(signature, arrays, error.index, error.position)
        case lib.OW_ID_OUT_OF_RANGE:
            problem = _bad_id(signature, arrays, error.position)
        case lib.OW_KERNEL_FAULT:
            faults = cast(RowKernel, signature.op_def.body).faults
            problem = "; ".join(text for bit, text in enumerate(faults) if error.index >> bit & 1)
        case lib.OW_BODY_REFUSED:
            problem = ffi.string(error.message).decode(errors="replace")
        case lib.OW_OUTPUT_UNSET:
            problem = f"the body never allocated its output {signature.slots[error.index].arg.name}"
        case lib.OW_OUTPUT_MISSHAPEN:
            name = signature.slots[error.index].arg.name
            problem = f"the body gave its output {name} {ffi.string(error.message).decode()}"
        case _:
            return MemoryError(f"{signature.op_def.name}: not enough memory to run")
    return signature.invalid(problem)


def _false_condition(signature: CallSignature, arrays: Arrays, index: int, position: int) -> str:
    condition = cast(Requires, signature.op_def.requires).conditions[index]
    facts = []
    if condition.each is not None:
        array = arrays[signature.first_slots[condition.each]]
        where = ", ".join(map(str, np.unravel_index(position, array.shape)))
        label = f"{condition.each}[{where}]" if where else condition.each
        facts.append(f"{label} is {array.flat[position]}")
    for name in condition.names:
        if name in signature.first_slots:
            facts.append(f"{name} is {arrays[signature.first_slots[name]][()]!s}")
        else:
            facts.append(
                f"{name} is {signature.attrs.get(name, signature.shapes.dims.get(name))!r}"
            )
    return f"requires {condition.text}, but {' and '.join(facts) or 'that is false'}"


def _bad_id(signature: CallSignature, arrays: Arrays, position: int) -> str:
    name = cast(str, cast(RowKernel | Nest, signature.op_def.body).indices)
    bad_id = arrays[signature.first_slots[name]][position]
    state = signature.state_slots[0]
    rows = len(arrays[state])
    return (
        f"{name}[{position}] is {bad_id}, which is not in [0, {rows}): "
        f"{signature.slots[state].arg.name} has {rows} rows"
    )
